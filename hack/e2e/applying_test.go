package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// service creates a Deployment of two replicas with a VPA in InPlaceOrRecreate. Each container has the given usage.
func (s *fixture) service(
	name string, usage sim.Usage, containers []corev1.Container, edits ...func(*appsv1.Deployment, *vpav1.VerticalPodAutoscaler),
) []*corev1.Pod {
	s.t.Helper()
	d := sim.Deployment(name, 2, containers...)
	vpa := sim.VPA(d, vpav1.UpdateModeInPlaceOrRecreate)
	for _, edit := range edits {
		edit(d, vpa)
	}
	for _, c := range containers {
		s.Use(name, c.Name, usage)
	}
	s.create(d, vpa)
	return s.pods(name, int(*d.Spec.Replicas))
}

// mayRead lets the recommender read one more resource in the fixture than upstream's RBAC does.
func (s *fixture) mayRead(resource string) {
	s.t.Helper()
	s.kubectl("", "create", "role", "reader", "--verb=list,watch", "--resource="+resource)
	s.kubectl("", "create", "rolebinding", "reader", "--role=reader", "--user="+sandbox.RecommenderUser)
}

// awaitReason waits for a condition with that reason, whose message holds all the phrases.
func (s *fixture) awaitReason(name string, kind vpav1.VerticalPodAutoscalerConditionType, reason string, phrases ...string) *vpav1.VerticalPodAutoscaler {
	s.t.Helper()
	return s.awaitVPA(name, func(vpa *vpav1.VerticalPodAutoscaler) bool {
		c := conditionOf(vpa, kind)
		return c.Reason == reason && !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(c.Message, phrase) })
	})
}

// awaitPods waits until both pods of a service run, with no resize under way, and are accepted.
func (s *fixture) awaitPods(name string, accept func(*kuberules.Pod) bool) {
	s.t.Helper()
	eventually(s.t, func() error {
		for _, pod := range s.pods(name, 2) {
			if p := kuberules.NewPod(pod); p.Resize != nil || !accept(p) {
				return fmt.Errorf("pod %s has %s", pod.Name, describeResources(pod))
			}
		}
		return nil
	})
}

// awaitUpdaterLoops waits until the updater has looked at every pod some more times.
func (s *fixture) awaitUpdaterLoops(updater *sandbox.Process) {
	s.t.Helper()
	first := -1
	eventually(s.t, func() error {
		page, err := updater.Get(s.t.Context(), "/metrics")
		_, count, _ := strings.Cut(page, `vpa_updater_execution_latency_seconds_count{step="EvictPods"} `)
		var loops int
		if _, scanErr := fmt.Sscan(count, &loops); scanErr != nil {
			return errors.Join(err, scanErr)
		}
		if first < 0 {
			first = loops
		}
		if loops < first+3 {
			return errors.New("the updater does not loop")
		}
		return nil
	})
}

// wantQuiet fails if, with nothing changing, a pod is resized or evicted or a status is written.
func (s *fixture) wantQuiet(updater *sandbox.Process) {
	s.t.Helper()
	s.awaitUpdaterLoops(updater)
	s.passes(3)
	since := time.Now()
	s.awaitUpdaterLoops(updater)
	s.passes(3)
	for _, resource := range []string{"pods/resize", "pods/eviction", "verticalpodautoscalers/status"} {
		if got := s.requests(sandbox.Filter{Resource: resource, Writes: true, Since: since}); len(got) > 0 {
			s.t.Errorf("nothing changed, yet: %+v", got)
		}
	}
}

func (s *fixture) wantCounts(name string, want sim.Counts) {
	s.t.Helper()
	if got := s.Counts(name); got != want {
		s.t.Errorf("%s: got %+v, want %+v", name, got, want)
	}
}

func twoContainers(requests, limits string) []corev1.Container {
	return []corev1.Container{sim.Container("app", requests, limits), sim.Container("cache", requests, limits)}
}

func javaContainer(options string) []corev1.Container {
	c := appContainer("cpu=500m memory=3Gi", "memory=3Gi")
	c[0].Env = []corev1.EnvVar{{Name: "JAVA_TOOL_OPTIONS", Value: options}}
	return c
}

func TestAppliedTargetsDoWhatTheConditionsSay(t *testing.T) {
	s := newFixture(t)
	s.mayRead("horizontalpodautoscalers")
	s.service("large", sim.Steady(0.1, 5*sim.Gi/1.2), twoContainers("cpu=100m memory=1Gi", ""), func(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) {
		agent := sim.DaemonSet("agent", sim.Container("agent", "memory=1Gi", ""))
		s.ownNode("cpu=4 memory=8Gi", &d.Spec.Template.Spec, &agent.Spec.Template.Spec)
		s.ownNode("cpu=4 memory=8Gi")
		s.create(agent)
		withoutSurge(d)
	})
	s.service("copied", sim.Steady(0.1, sim.Gi), appContainer("cpu=100m memory=128Mi", "memory=2Gi"))
	s.service("scaled", func(m sim.Moment) (cores, bytes float64) { // the HPA holds CPU at 70% of the request
		return 0.7 * m.Pod.Spec.Containers[0].Resources.Requests.Cpu().AsApproximateFloat64(), 500 * sim.Mi
	}, appContainer("cpu=1 memory=4Gi", "memory=4Gi"))
	s.create(&autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Name: "scaled"}, Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "scaled"}, MaxReplicas: 9,
		Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
			Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(70))},
		}}},
	}})
	s.service("best-effort", sim.Steady(0.1, 500*sim.Mi), appContainer("", ""))
	s.service("requests-only", sim.Steady(1, 1000*sim.Mi), appContainer("cpu=100m memory=128Mi", "cpu=500m memory=1Gi"),
		func(_ *appsv1.Deployment, vpa *vpav1.VerticalPodAutoscaler) {
			vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{
				{ContainerName: "*", ControlledValues: new(vpav1.ContainerControlledValuesRequestsOnly)},
			}}
		})
	s.service("pod-level", sim.Steady(0.1, 1200*sim.Mi), twoContainers("cpu=100m memory=512Mi", ""),
		func(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) {
			d.Spec.Template.Spec.Resources = &corev1.ResourceRequirements{Requests: sim.Resources("memory=2Gi"), Limits: sim.Resources("memory=4Gi")}
		})
	s.service("heap", sim.Steady(0.1, 600*sim.Mi), javaContainer("-Xmx2g"))
	for name, share := range map[string]float64{"share-low": 0.5, "share-high": 0.9} {
		s.service(name, func(m sim.Moment) (cores, bytes float64) { return 0.1, share * m.Limit }, javaContainer("-XX:MaxRAMPercentage=75"))
	}
	s.admissionController()
	s.recommender("--warm-up=0s")
	s.play(3*time.Hour, time.Hour)

	large := s.awaitReason("large", "Capped", "NodeSize")
	if need := recommendationOf(large, "app").UncappedTarget[corev1.ResourceMemory]; need.Value() < 5*sim.Gi {
		t.Errorf("uncappedTarget is %s", &need)
	}
	s.awaitReason("copied", "MemoryGuaranteed", "LimitAboveRequest", "becomes 19.2Gi")
	s.awaitReason("scaled", "HPAConflict", "LeftOut")
	s.awaitReason("best-effort", "InPlaceReady", "BestEffort", "recreates each pod once")
	s.awaitReason("requests-only", "InPlaceReady", "QoSChange", "recreates each pod once")
	s.awaitReason("requests-only", "Capped", "RequestsOnly", "cut to its limit of 1Gi")
	s.awaitReason("pod-level", "Capped", "PodResources")
	s.awaitReason("heap", "Capped", "DeclaredHeap")
	s.awaitReason("share-low", "InPlaceReady", "InPlace", "RestartContainer", "disruption budgets")

	updater := s.updater()
	s.awaitPods("large", func(p *kuberules.Pod) bool { return p.Request().Memory == 7*sim.Gi })
	s.awaitPods("copied", func(p *kuberules.Pod) bool { return resource.Memory.Format(p.Limit().Memory) == "19.2Gi" })
	s.awaitPods("scaled", func(p *kuberules.Pod) bool { return p.Request().Memory < sim.Gi })
	s.awaitPods("best-effort", func(p *kuberules.Pod) bool { return p.QoS() == corev1.PodQOSBurstable })
	s.awaitPods("requests-only", func(p *kuberules.Pod) bool { return p.QoS() == corev1.PodQOSGuaranteed })
	s.awaitPods("pod-level", func(p *kuberules.Pod) bool { return p.Containers[0].Request.Memory == sim.Gi })
	s.awaitPods("heap", func(p *kuberules.Pod) bool { return p.Limit().Memory == 2560*sim.Mi })
	s.awaitPods("share-low", func(p *kuberules.Pod) bool { return p.Request().CPU < 500 })
	s.awaitPods("share-high", func(p *kuberules.Pod) bool { return p.Request().CPU < 500 })

	s.play(sim.Day, 2*time.Hour)
	s.wantQuiet(updater)
	s.awaitPods("scaled", func(p *kuberules.Pod) bool { return p.Request().CPU == 1000 })
	for _, name := range []string{"share-low", "share-high"} {
		s.awaitReason(name, "Capped", "HeapFollowsLimit")
		s.awaitPods(name, func(p *kuberules.Pod) bool { return p.Limit().Memory == 3*sim.Gi })
	}
	for _, name := range []string{"large", "copied", "scaled", "heap"} {
		s.wantCounts(name, sim.Counts{Resizes: 2})
	}
	for _, name := range []string{"best-effort", "requests-only"} {
		s.wantCounts(name, sim.Counts{Deleted: 2})
	}
}

func TestTargetsFitLimitRangesAndQuotas(t *testing.T) {
	s := newFixture(t)
	s.mayRead("resourcequotas")
	s.create(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "limits"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypePod, Min: sim.Resources("cpu=200m"), Max: sim.Resources("memory=5Gi")},
		{Type: corev1.LimitTypeContainer, Max: sim.Resources("memory=4Gi")},
	}}}, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: corev1.ResourceQuotaSpec{Hard: sim.Resources("requests.cpu=6")}})
	s.service("pair", sim.Steady(0.02, 1900*sim.Mi), twoContainers("cpu=100m memory=1Gi", "memory=2Gi"))
	s.Use("pair", "cache", sim.Steady(0.06, 500*sim.Mi)) // 50m and 150m make up the minimum, so only the busy ones grow
	s.service("single", sim.Steady(0.2, 1900*sim.Mi), appContainer("cpu=200m memory=1Gi", "memory=2Gi"))
	busy := []string{"busy-a", "busy-b"} // either would take the whole quota
	for _, name := range busy {
		s.service(name, sim.Steady(4, 500*sim.Mi), appContainer("cpu=500m memory=600Mi", "memory=600Mi"))
	}
	s.admissionController()
	recommender := s.recommender("--warm-up=0s")
	s.play(3*time.Hour, time.Hour)
	s.awaitReason("pair", "Capped", "LimitRange")
	s.awaitReason("single", "Capped", "LimitRange")
	for _, name := range busy {
		s.awaitReason(name, "Capped", "ResourceQuota", "team")
	}

	updater := s.updater()
	s.awaitPods("pair", func(p *kuberules.Pod) bool { return p.Limit().Memory > 4900*sim.Mi })
	s.awaitPods("single", func(p *kuberules.Pod) bool { return p.Limit().Memory == 4*sim.Gi })
	for _, name := range busy {
		s.awaitPods(name, func(p *kuberules.Pod) bool {
			return p.Request().CPU >= resource.FromList(recommendationOf(s.vpa(name), "app").LowerBound).CPU
		})
	}
	// For ten seconds after pods have grown, raises wait for the quota to show it. One may be due when that ends.
	eventually(t, func() error {
		since := time.Now().Add(-11 * time.Second)
		if got := s.requests(sandbox.Filter{Resource: "pods/resize", Writes: true, Since: since}); len(got) > 0 {
			return fmt.Errorf("pods are still being resized: %+v", got)
		}
		return nil
	})
	s.wantQuiet(updater)
	for _, name := range append(busy, "pair", "single") {
		if got := s.Counts(name); got.Deleted > 0 {
			t.Errorf("%s: a resize was refused: %+v", name, got)
		}
		next := s.pods(name, 2)[0]
		next.ObjectMeta = metav1.ObjectMeta{Name: "next", Labels: next.Labels, OwnerReferences: next.OwnerReferences}
		if _, err := s.cluster.Kube.CoreV1().Pods(s.Name).Create(t.Context(), next, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
			t.Errorf("%s has no room for a rollout: %v", name, err)
		}
	}
	if log := recommender.Log(); strings.Count(log, "HorizontalPodAutoscalers") != 1 || strings.Contains(log, "ResourceQuotas") {
		t.Errorf("want one line on the one check that is skipped:\n%s", log)
	}
	if got := s.requests(sandbox.Filter{User: sandbox.RecommenderUser, Resource: "horizontalpodautoscalers"}); len(got) > 2 {
		t.Errorf("a refused list was tried %d times", len(got))
	}
}

func TestStuckUpdatesShowAsConditionEventAndMetric(t *testing.T) {
	s := newFixture(t)
	s.SetResizes(sim.ResizeDeferred)
	containers, usage := appContainer("cpu=100m memory=1Gi", "memory=1Gi"), sim.Steady(0.1, 1000*sim.Mi)
	s.service("web", usage, containers)
	s.deploy("alone", 1, vpav1.UpdateModeInPlaceOrRecreate, usage, containers...)
	s.admissionController()
	recommender := s.recommender("--warm-up=0s")
	updater := s.updater()
	s.play(2*time.Hour, time.Hour)

	shows := func(name, reason string) {
		t.Helper()
		message := conditionOf(s.awaitReason(name, "ResizeStuck", reason), "ResizeStuck").Message
		eventually(t, func() error {
			page, err := recommender.Get(t.Context(), "/metrics")
			if want := fmt.Sprintf("rightsizer_resizes_stuck{namespace=%q,vpa=%q,reason=%q} ", s.Name, name, reason); !strings.Contains(page, want) {
				return errors.Join(err, fmt.Errorf("no metric %s", want))
			}
			events, err := s.cluster.Kube.CoreV1().Events(s.Name).List(t.Context(),
				metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + name})
			if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, message) }) {
				err = fmt.Errorf("no event says %q", message)
			}
			return err
		})
	}
	shows("alone", "SingleReplica")
	shows("web", "Deferred")
	s.awaitUpdaterLoops(updater)
	s.wantCounts("alone", sim.Counts{})
	s.wantCounts("web", sim.Counts{})

	updater.Kill() // it would evict before the condition could be read
	s.SetResizes(sim.ResizeInfeasible)
	shows("web", "Infeasible")
	s.SetResizes(sim.ResizeInProgress) // since the fixture's time, which is long ago
	shows("web", "InProgress")
	s.SetResizes(sim.ResizeIgnored)
	s.awaitReason("web", "ResizeStuck", "NotInForce")
	s.SetResizes(sim.ResizeApplied)
	s.awaitReason("web", "ResizeStuck", "")
}
