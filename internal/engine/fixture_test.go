package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	mi     = 1 << 20
	absent = corev1.ConditionStatus("")
)

type tester interface {
	Helper()
	Fatal(...any)
	Errorf(string, ...any)
}

// fixture is a Deployment of two replicas with a VPA in InPlaceOrRecreate. Without margins or warm-up, a need equals its usage.
type fixture struct {
	Snapshot
	VPA       *vpav1.VerticalPodAutoscaler
	FitNodes  bool
	Previous  []kuberules.Recommendation
	t         tester
	flags     map[string]string
	histories map[string]*sizing.History
}

func newFixture(t tester, containers ...corev1.Container) *fixture {
	s := &fixture{
		t: t, histories: map[string]*sizing.History{},
		flags: map[string]string{"warm-up": "0s", "memory-margin-fraction": "0", "memory-peak-guard": "false"},
	}
	s.FitNodes = true
	s.VPA = &vpav1.VerticalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: vpav1.VerticalPodAutoscalerSpec{
			TargetRef:    &autoscalingv1.CrossVersionObjectReference{Kind: "Deployment", Name: "web"},
			UpdatePolicy: &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateModeInPlaceOrRecreate)},
		}}
	s.Snapshot = Snapshot{
		Kind: "Deployment", Replicas: 2, Cluster: &kuberules.Cluster{}, Now: time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC),
	}
	s.Reach.Rollout = &kuberules.Rollout{}
	s.MayResize = true
	return s.run(podtest.Pod(containers...))
}

func app(requests, limits string) corev1.Container { return podtest.Container("app", requests, limits) }

func amounts(text string) resource.Amounts { return resource.FromList(podtest.List(text)) }

// run makes the template and every replica from a pod.
func (s *fixture) run(pod *corev1.Pod) *fixture {
	s.Template = kuberules.NewTemplate(&corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec})
	s.Pods = nil
	for i := range s.Replicas {
		pod.Name = fmt.Sprint("web-", i)
		s.Pods = append(s.Pods, kuberules.NewPod(pod))
	}
	return s
}

// withoutSurge leaves no rollout to keep room for.
func (s *fixture) withoutSurge() *fixture {
	s.Reach.Rollout = nil
	return s
}

func (s *fixture) mode(mode vpav1.UpdateMode) *fixture {
	s.VPA.Spec.UpdatePolicy.UpdateMode = &mode
	return s
}

func (s *fixture) policy(policy vpav1.ContainerResourcePolicy) *fixture {
	policy.ContainerName = "*"
	s.VPA.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{policy}}
	return s
}

func (s *fixture) requestsOnly() *fixture {
	return s.policy(vpav1.ContainerResourcePolicy{ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)})
}

// node makes the pods' node, and a spare one like it.
func (s *fixture) node(allocatable string) *fixture {
	s.Cluster.SetNode("spare", kuberules.NewNode(podtest.Node("spare", allocatable, "")))
	s.Cluster.SetNode("node", kuberules.NewNode(podtest.Node("node", allocatable, "")))
	return s
}

func (s *fixture) limitRange(l kuberules.LimitRange) *fixture {
	s.Cluster.SetLimitRange("shop", "limits", &l)
	return s
}

func (s *fixture) settings(container string) *settings.Settings {
	settings, err := settings.Parse(s.flags)
	if err != nil {
		s.t.Fatal(err)
	}
	return settings.For(s.VPA, container)
}

func (s *fixture) history(container string) *sizing.History {
	if s.histories[container] == nil {
		s.histories[container] = &sizing.History{}
	}
	return s.histories[container]
}

// use adds a sample a minute after the last.
func (s *fixture) use(container, usage string) *fixture {
	s.Now = s.Now.Add(time.Minute)
	used := amounts(usage)
	sample := sizing.Sample{Time: s.Now, Span: time.Minute, CPU: float64(used.CPU) / 1000, Memory: float64(used.Memory)}
	if len(s.Pods) > 0 && s.Pods[0].Container(container) != nil {
		sample.Limit = s.Pods[0].Container(container).ActualLimit
	}
	s.history(container).Add(s.settings(container), sample)
	return s
}

func (s *fixture) kill(limit string) *fixture {
	s.Now = s.Now.Add(time.Minute)
	at := amounts(limit)
	s.Failures = append(s.Failures, kuberules.Failure{Container: "app", Time: s.Now, Limit: amounts(limit)})
	s.history("app").AddFailure(s.settings("app"), sizing.Failure{ID: uint64(s.Now.Unix()), Killed: true, Time: s.Now, Request: at, Limit: at})
	return s
}

// engine returns an engine that has the fixture's histories and published targets.
func (s *fixture) engine() *Engine {
	options, err := NewOptions(Flags{Sizing: s.flags, IgnoreNodeSize: !s.FitNodes})
	if err != nil {
		s.t.Fatal(err)
	}
	e := New(options, s.VPA)
	for name, history := range s.histories {
		r := e.record(name)
		r.history, r.active = *history, true
	}
	for _, published := range s.Previous {
		e.published = append(e.published, Published{Recommendation: published})
	}
	return e
}

// advise runs one pass, and publishes its targets.
func (s *fixture) advise() Result {
	e := s.engine()
	e.declare(&s.Snapshot)
	a := e.evaluate(&s.Snapshot, true)
	for _, r := range e.records {
		*s.histories[r.name] = r.history
	}
	s.Previous = nil
	for _, c := range a.Containers {
		s.Previous = append(s.Previous, kuberules.Recommendation{Container: c.Name, Target: c.Target, Lower: c.Lower, Upper: c.Upper})
	}
	return a
}

// apply resizes one pod to the published targets.
func (s *fixture) apply(pod int) {
	s.Pods[pod] = (&kuberules.Updater{VPA: s.VPA, Recommendations: s.Previous, Cluster: s.Cluster}).Apply(s.Pods[pod])
}

// wantTargets checks each container's target, in the order of their names.
func (s *fixture) wantTargets(targets ...string) *fixture {
	s.t.Helper()
	var got, want []resource.Amounts
	for _, c := range s.advise().Containers {
		got = append(got, c.Target)
	}
	for _, target := range targets {
		want = append(want, amounts(target))
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("got targets %v, want %v", got, want)
	}
	return s
}

func (a Result) condition(kind vpav1.VerticalPodAutoscalerConditionType) Condition {
	for _, c := range a.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

func (s *fixture) want(kind vpav1.VerticalPodAutoscalerConditionType, status corev1.ConditionStatus, reason string,
	phrases ...string) *fixture {
	s.t.Helper()
	got := s.advise().condition(kind)
	if got.Status != status || got.Reason != reason ||
		slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(got.Message, p) }) {
		s.t.Errorf("got %+v, want %s %s %s with %q", got, kind, status, reason, phrases)
	}
	return s
}

func (s *fixture) wantWarning(kind vpav1.VerticalPodAutoscalerConditionType, want bool) *fixture {
	s.t.Helper()
	if got := s.advise().condition(kind); got.Warn != want {
		s.t.Errorf("got %+v, want Warn %t", got, want)
	}
	return s
}
