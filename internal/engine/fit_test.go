package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	upstream "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
	"pgregory.net/rapid"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
)

func pair(t tester) *fixture {
	return newFixture(t, app("1/1Gi", "/1Gi"), podtest.Container("cache", "1/1Gi", "/1Gi")).use("app", "1/5Gi").use("cache", "1/5Gi")
}

func TestWarmUpKeepsThePresentRequest(t *testing.T) {
	s := newFixture(t, app("1/2Gi", ""))
	s.flags["warm-up"] = "24h"
	s.use("app", "100m/200Mi").wantTargets("1/2Gi").want(vpav1.LowConfidence, "True", "WarmingUp", "24h")

	boosted := podtest.Pod(app("4/2Gi", ""))
	boosted.Annotations = map[string]string{"vpaCpuStartupBoost/app": "{}"}
	s.Pods = []*kuberules.Pod{kuberules.NewPod(boosted)}
	s.wantTargets("1/2Gi")
	s.Pods = nil
	s.wantTargets("1/2Gi").mode("Off").wantTargets("100m/200Mi")
}

func TestPodFitsItsLargestNode(t *testing.T) {
	s := pair(t).withoutSurge().node("4/8Gi").wantTargets("1/4Gi", "1/4Gi").want(Capped, "True", "NodeSize", "usage calls for 5Gi")
	s.Cluster.SetDaemonSet("system", "logs", kuberules.NewPod(podtest.Pod(app("/1Gi", ""))))
	s.wantTargets("1/3584Mi", "1/3584Mi")

	pod := podtest.Pod(app("1/1Gi", "/1Gi"), podtest.Container("cache", "1/1Gi", "/1Gi"))
	pod.Spec.Overhead, pod.Spec.InitContainers = podtest.List("/512Mi"), []corev1.Container{podtest.Sidecar("proxy", "/512Mi", "")}
	s.run(pod).wantTargets("1/3Gi", "1/3Gi")
	s.node("1/1Gi").wantTargets("1/1Gi", "1/1Gi")
	s.policy(vpav1.ContainerResourcePolicy{MinAllowed: podtest.List("/2Gi")}).wantTargets("1/2Gi", "1/2Gi")
	s.FitNodes = false
	s.wantTargets("1/5Gi", "1/5Gi").want(Capped, absent, "")
}

func TestUnschedulablePodIsNoFloor(t *testing.T) {
	s := newFixture(t, app("1/1Gi", "")).use("app", "1/20Gi").withoutSurge().node("4/8Gi")
	pending := podtest.Pod(app("1/20Gi", ""))
	pending.Spec.NodeName, pending.Status.Phase = "", corev1.PodPending
	s.Pods = []*kuberules.Pod{kuberules.NewPod(pending)}
	s.wantTargets("1/8Gi")
}

func TestDaemonSetFitsItsSmallestNode(t *testing.T) {
	s := newFixture(t, app("1/1Gi", "")).use("app", "1/20Gi").node("4/8Gi")
	s.Kind = "DaemonSet"
	s.Cluster.SetNode("large", kuberules.NewNode(podtest.Node("large", "4/64Gi", "")))
	s.Cluster.SetDaemonSet("shop", "web", s.Template)
	s.wantTargets("1/8Gi")
}

func TestLimitRangeAndPodResources(t *testing.T) {
	one := func() *fixture { return newFixture(t, app("1/1Gi", "/2Gi")).use("app", "100m/3Gi") }
	one().limitRange(kuberules.LimitRange{Max: amounts("/4Gi"), Min: amounts("250m")}).wantTargets("250m/2Gi").
		want(Capped, "True", "LimitRange")
	one().limitRange(kuberules.LimitRange{Max: amounts("/1Gi")}).wantTargets("100m/1Gi")
	newFixture(t, app("1/1Gi", "/2Gi")).requestsOnly().
		use("app", "1/200Mi").limitRange(kuberules.LimitRange{MaxRatio: resource.Amounts{Memory: 4000}}).wantTargets("1/512Mi")
	pair(t).limitRange(kuberules.LimitRange{PodMax: amounts("/6Gi"), PodMin: amounts("3")}).wantTargets("1500m/3Gi", "1500m/3Gi")
	newFixture(t, app("1/1Gi", "/4Gi"), podtest.Container("cache", "1/4Gi", "/4Gi")).use("app", "1/3Gi").use("cache", "1/1Gi").
		limitRange(kuberules.LimitRange{PodMaxRatio: resource.Amounts{Memory: 2000}}).wantTargets("1/1Gi", "1/4Gi")

	pod := podtest.Pod(app("1/1Gi", "/4Gi"), podtest.Container("cache", "1/1Gi", ""))
	pod.Spec.Resources = &corev1.ResourceRequirements{Requests: podtest.List("/7Gi"), Limits: podtest.List("/8Gi")}
	pair(t).run(pod).wantTargets("1/2Gi", "1/5Gi").want(Capped, "True", "PodResources")
	pod.Spec.Resources.Requests = podtest.List("/2Gi")
	pair(t).run(pod).wantTargets("1/1Gi", "1/1Gi")
}

// quota sets a quota on memory requests, of which the fixtures' pods and others use their part.
func quota(hard, others string, fixtures ...*fixture) {
	used := amounts(others)
	for _, s := range fixtures {
		for _, p := range s.Pods {
			used = used.Plus(p.Request())
		}
	}
	q := &kuberules.Quota{Name: "team"}
	q.Requests[resource.Memory] = kuberules.Allowance{Set: true, Hard: amounts(hard).Memory, Used: used.Memory}
	fixtures[0].Cluster.SetQuota("shop", "team", q)
}

func TestQuotaCapHoldsStillWhilePodsAreResized(t *testing.T) {
	s := newFixture(t, app("1/1Gi", "/1Gi")).use("app", "1/5Gi")
	quota("/10Gi", "/4Gi", s) // two replicas and one for a rollout share 6Gi
	s.wantTargets("1/2Gi").want(Capped, "True", "ResourceQuota", "team")
	for pod := range s.Pods {
		s.apply(pod)
		quota("/10Gi", "/4Gi", s)
		s.wantTargets("1/2Gi")
	}
	quota("/10Gi", "/3900Mi", s)
	s.wantTargets("1/2Gi")
	quota("/10Gi", "/6Gi", s)
	s.wantTargets("1/2Gi")
	quota("/10Gi", "/1Gi", s)
	s.wantTargets("1/3Gi")
}

func TestQuotaThatTrailsThePodsRaisesNothing(t *testing.T) {
	s := newFixture(t, app("1/1Gi", "/1Gi")).use("app", "1/5Gi")
	s.Claims = &Claims{}
	quota("/10Gi", "/4Gi", s)
	s.wantTargets("1/2Gi").apply(0)
	s.wantTargets("1/2Gi").apply(1)
	s.wantTargets("1/2Gi")
	quota("/10Gi", "/1Gi", s)
	s.Now = s.Now.Add(time.Minute)
	s.wantTargets("1/3Gi")
}

func TestQuotaOnLimitsCountsTheRatio(t *testing.T) {
	s := newFixture(t, app("1/1Gi", "/4Gi")).use("app", "1/5Gi")
	s.Cluster.SetQuota("shop", "team", kuberules.NewQuota(&corev1.ResourceQuota{
		Spec:   corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"limits.memory": apiresource.MustParse("24Gi")}},
		Status: corev1.ResourceQuotaStatus{Used: corev1.ResourceList{"limits.memory": apiresource.MustParse("8Gi")}},
	}))
	s.wantTargets("1/2Gi")
}

func TestTwoVPAsAreNotGivenTheSameRoom(t *testing.T) {
	a, b := rivals(t)
	a.wantTargets("1/3Gi")
	b.wantTargets("1/1Gi") // 6Gi for the first one's replicas, 3Gi for its rollout
	quota("/11Gi", "/10Mi", a, b)
	b.wantTargets("1/1Gi")
	quota("/12Gi", "", a, b)
	b.wantTargets("1/1536Mi")
	b.Now = b.Now.Add(time.Hour) // the first VPA is gone, and its claim runs out
	b.advise()
	b.wantTargets("1/3413Mi")
}

func TestHPAResourceIsLeftOut(t *testing.T) {
	s := newFixture(t, app("1/1Gi", "")).use("app", "700m/500Mi")
	s.Cluster.SetHPA("shop", "h", kuberules.NewHPA(&autoscalingv2.HorizontalPodAutoscaler{Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: "web"},
		Metrics: []autoscalingv2.MetricSpec{{Resource: &autoscalingv2.ResourceMetricSource{
			Name: "cpu", Target: autoscalingv2.MetricTarget{AverageUtilization: new(int32(70))},
		}}},
	}}))
	s.wantTargets("/500Mi").want(HPAConflict, "True", "LeftOut").want(Capped, absent, "")
	if c := s.advise().Containers[0]; c.Uncapped.CPU != 700 || c.Lower.CPU != 0 || c.Upper.CPU != 0 {
		t.Errorf("got %+v", c.Recommendation)
	}
	s.mode("Off").wantTargets("1/500Mi").want(HPAConflict, "True", "ShownOnly")
	s.VPA.Annotations = map[string]string{"rightsizer/ignore-hpa": "true"}
	s.mode("Recreate").wantTargets("700m/500Mi").want(HPAConflict, "True", "Overridden")
}

func TestDeclaredMemoryIsRespected(t *testing.T) {
	with := func(env corev1.EnvVar) *fixture {
		c := app("1/3Gi", "/3Gi")
		c.Env = []corev1.EnvVar{env}
		return newFixture(t, c).use("app", "1/600Mi")
	}
	with(corev1.EnvVar{Name: "JAVA_OPTS", Value: "-Xmx2g"}).wantTargets("1/2560Mi").
		want(Capped, "True", "DeclaredHeap", "heap of 2Gi")
	with(corev1.EnvVar{Name: "JAVA_HOME", Value: "/opt/java"}).wantTargets("1/2400Mi").want(Capped, "True", "DefaultHeap")
	with(corev1.EnvVar{Name: "GOMEMLIMIT", Value: "1000MiB"}).wantTargets("1/1100Mi")
	fromLimit := &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"}}
	with(corev1.EnvVar{Name: "GOMEMLIMIT", ValueFrom: fromLimit}).
		wantTargets("1/3Gi").mode("Recreate").wantTargets("1/600Mi")

	s := with(corev1.EnvVar{Name: "JAVA_TOOL_OPTIONS", Value: "-XX:MaxRAMPercentage=75"}).wantTargets("1/3Gi").
		want(Capped, "True", "HeapFollowsLimit")
	s.flags["memory-margin-fraction"] = "0.2"
	s.use("app", "1/3000Mi").wantTargets("1/3Gi")
	if got := s.kill("/3Gi").advise().Containers[0].Target.Memory; got < 3600*mi {
		t.Errorf("after a kill the target is %d", got)
	}
}

// podRange gives the upstream capping code a Pod-type LimitRange.
type podRange struct{ item *corev1.LimitRangeItem }

func (podRange) GetContainerLimitRangeItem(string) (*corev1.LimitRangeItem, error) { return nil, nil }
func (p podRange) GetPodLimitRangeItem(string) (*corev1.LimitRangeItem, error)     { return p.item, nil }

func list(r resource.Amounts) corev1.ResourceList {
	return podtest.List(fmt.Sprintf("%dm/%d", r.CPU, r.Memory))
}

// Whatever the caps, pods that fitted still fit, upstream's own scaling changes nothing, and applying the targets does not move them.
func TestCapsFitAndStandOnceApplied(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(name string, most int64) resource.Amounts {
			return resource.Amounts{
				CPU: rapid.Int64Range(20, most).Draw(t, name+" cpu"), Memory: mi * rapid.Int64Range(100, most).Draw(t, name+" memory"),
			}
		}
		pod, s := podtest.Pod(), newFixture(t)
		s.flags["memory-growth-cap"] = "false"
		for i := range rapid.IntRange(1, 3).Draw(t, "containers") {
			c, request, ratio := podtest.Container(fmt.Sprint("c", i), "", ""), draw("request", 2000),
				rapid.Int64Range(2, 8).Draw(t, "halves")
			c.Resources = corev1.ResourceRequirements{
				Requests: list(request), Limits: list(resource.Amounts{CPU: request.CPU * ratio / 2, Memory: request.Memory * ratio / 2}),
			}
			pod.Spec.Containers = append(pod.Spec.Containers, c)
			used := draw("usage", 6000)
			s.use(c.Name, fmt.Sprintf("%dm/%d", used.CPU, used.Memory))
		}
		s.run(pod)
		request, limit := s.Pods[0].Request(), s.Pods[0].Limit()
		room, most, hard := request.Plus(draw("node", 8000)), limit.Plus(draw("maximum", 8000)), 3*request.Plus(draw("quota", 8000)).Memory
		least := resource.Amounts{CPU: request.CPU / 2, Memory: request.Memory / 2}
		s.node(fmt.Sprintf("%dm/%d", room.CPU, room.Memory)).limitRange(kuberules.LimitRange{PodMin: least, PodMax: most})
		quota(fmt.Sprint("/", hard), "", s)
		if rapid.Bool().Draw(t, "on one node") {
			s.node(fmt.Sprintf("%dm/%d", 2*room.CPU, 2*room.Memory)).Cluster.SetNode("spare", nil)
		} else {
			s.Pods[1].Node = "spare"
		}

		first := s.advise()
		status := &vpav1.RecommendedPodResources{}
		for _, c := range first.Containers {
			if !c.Target.Covers(c.Lower) || !c.Upper.Covers(c.Target) {
				t.Fatalf("bounds out of order: %+v", c.Recommendation)
			}
			status.ContainerRecommendations = append(status.ContainerRecommendations,
				vpav1.RecommendedContainerResources{
					ContainerName: c.Name, Target: list(c.Target), LowerBound: list(c.Lower), UpperBound: list(c.Upper),
				})
		}
		scaled, _, err := upstream.NewCappingRecommendationProcessor(podRange{&corev1.LimitRangeItem{Min: list(least), Max: list(most)}}).
			Apply(&vpav1.VerticalPodAutoscaler{Status: vpav1.VerticalPodAutoscalerStatus{Recommendation: status}}, pod)
		if diff := cmp.Diff(status, scaled); err != nil || diff != "" {
			t.Fatalf("upstream scales the status (%v):\n%s", err, diff)
		}

		for i := range s.Pods {
			s.apply(i)
			quota(fmt.Sprint("/", hard), "", s)
			p := s.Pods[i]
			if !room.Covers(p.Request()) || !most.Covers(p.Limit()) || !p.Request().Covers(least) || 3*p.Request().Memory > hard {
				t.Fatalf("a pod of %v and %v does not fit", p.Request(), p.Limit())
			}
			for j, c := range s.advise().Containers {
				if c.Target != first.Containers[j].Target {
					t.Fatalf("%s moved from %v to %v", c.Name, first.Containers[j].Target, c.Target)
				}
			}
		}
	})
}

func BenchmarkAdvance(b *testing.B) {
	run := func(name string, edit func(*fixture)) {
		b.Run(name, func(b *testing.B) {
			s := newFixture(b)
			s.Replicas = 3
			s.run(podtest.Pod(app("1/1Gi", "/1Gi"), podtest.Container("proxy", "50m/64Mi", "/64Mi"))).node("16/64Gi")
			s.use("app", "1/1Gi").use("proxy", "50m/64Mi")
			edit(s)
			s.advise()
			e := s.engine()
			b.ReportAllocs()
			for b.Loop() {
				e.Advance(&s.Snapshot)
			}
		})
	}
	run("settled", func(*fixture) {})
	run("capped, with limits to fix", func(s *fixture) {
		s.run(podtest.Pod(app("100m/128Mi", "2/2Gi"), podtest.Container("proxy", "50m/64Mi", "1/1Gi")))
		s.Claims = &Claims{}
		quota("/2Gi", "", s)
	})
}
