package engine

import (
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
)

func TestHealthyUpdaterIsNotBlamedForKillsBetweenItsLoops(t *testing.T) {
	r := newReplay(t, "oom-loop", fixedKubelet, "InPlaceOrRecreate")
	for len(r.updates) > 0 {
		if c := r.until(r.updates[0].Seen.UTC().Format(time.TimeOnly)).result.condition(Capped); c.Reason == "ResizeNotApplied" {
			t.Errorf("at %s: got %+v", r.now, c)
		}
	}
}

func TestPodsThatCannotStartForLackOfMemoryAreNamed(t *testing.T) {
	play := func(capture, until string) *replay {
		return newReplay(t, capture, buggyKubelet, "InPlaceOrRecreate").until(until)
	}
	play("init-oom", "07:06:00").want(OutOfMemory, "True", "InitContainerKilled", "Init container init", "32Mi", "in the template")
	play("start-error", "07:00:00").want(OutOfMemory, "True", "StartError", "Container app", "2Mi").wantMemory(102)
	play("sandbox-oom", "06:56:30").want(OutOfMemory, absent, "").until("06:58:00").want(OutOfMemory, "True", "SandboxKilled", "2Mi")
	play("sidecar-oom", "07:06:00").want(OutOfMemory, absent, "")

	r := newReplay(t, "init-oom", buggyKubelet, "InPlaceOrRecreate")
	r.updates[0].Pod.Status.InitContainerStatuses[0].State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed"}
	r.until("07:06:00").want(OutOfMemory, absent, "")
}

func TestEvictionThatNamesNoContainerIsReportedForAnHour(t *testing.T) {
	s := needing(t, "1/1Gi", "")
	s.Failures = []kuberules.Failure{{Kind: kuberules.Eviction, Container: "app", Time: s.Now, Unnamed: true}}
	s.want(OutOfMemory, "True", "Evicted", "named no container").wantWarning(OutOfMemory, true)
	s.Now = s.Now.Add(time.Hour)
	s.want(OutOfMemory, absent, "")
}

func TestRefusedShrinkIsReportedAndHoldsAfterItsPodIsGone(t *testing.T) {
	r := newReplay(t, "shrink-refused", buggyKubelet, "InPlaceOrRecreate")
	refused, at := r.updates[0].Pod, r.updates[0].Seen
	replica := func(name, size string) *corev1.Pod {
		pod := podtest.Pod(app("10m/"+size, "/"+size))
		pod.Name, pod.Namespace, pod.OwnerReferences = name, refused.Namespace, refused.OwnerReferences
		return pod
	}
	r.now = at.Add(-48 * time.Hour)
	r.cache.Put(replica("other", "400Mi"))
	for ; r.now.Before(at); r.now = r.now.Add(10 * time.Minute) {
		r.use(50)
	}
	r.wantMemory(100)

	r.cache.Put(refused)
	r.evaluate(at).wantMemory(400).want(ResizeStuck, "True", "Error", "unless the kubelet succeeds within an hour")
	evicted := refused.DeepCopy()
	evicted.Status = corev1.PodStatus{Phase: corev1.PodSucceeded}
	r.cache.Put(evicted)
	r.cache.Put(replica("replacement", "100Mi"))
	r.evaluate(at.Add(time.Minute)).wantMemory(400).want(ResizeStuck, "True", "ShrinkRefused").want(Capped, "True", "ShrinkRefused")
	same(t, "lowerBound, so that the replacement gets its cache back", r.result.Container("app").Lower.Memory, 400*mi)
	r.evaluate(at.Add(time.Hour)).wantMemory(400).want(ResizeStuck, absent, "")
}

func TestMemoryBackedVolumeGetsRoom(t *testing.T) {
	with := func(limit, sizeLimit string, readOnly bool) *fixture {
		return needing(t, "500m/2Gi", limit, func(p *corev1.Pod) {
			dir := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
			if sizeLimit != "" {
				dir.SizeLimit = new(apiresource.MustParse(sizeLimit))
			}
			p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: dir}}}
			p.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", ReadOnly: readOnly}}
		})
	}
	s := with("/2Gi", "500Mi", false).wantTargets("500m/1700Mi").want(Capped, "True", "MemoryVolume", "500Mi")
	s.apply(0)
	s.apply(1)
	s.wantTargets("500m/1700Mi")
	with("/2Gi", "64Gi", false).wantTargets("500m/3248Mi")
	with("/2Gi", "500Mi", true).wantTargets("500m/1200Mi")
	with("", "500Mi", false).wantTargets("500m/1200Mi")
	with("/2Gi", "", false).wantTargets("500m/1200Mi").want(InPlaceReady, "True", "MemoryShrink", "will not grow")
}

func TestTargetTooLargeForThePodsOwnNode(t *testing.T) {
	s := newFixture(t, app("1/1Gi", "/1Gi")).withoutSurge().node("4/2Gi").use("app", "1/3600Mi")
	s.wantTargets("1/2Gi").want(InPlaceReady, "True", "InPlace")
	s.Cluster.SetNode("large", kuberules.NewNode(podtest.Node("large", "4/8Gi", "")))
	s.Pods[0].Node = "large"
	s.wantTargets("1/3600Mi").want(InPlaceReady, "False", "NodeTooSmall", "evicts").want(ResizeStuck, absent, "")
	s.mode("InPlace").wantTargets("1/2Gi").want(Capped, "True", "FreeRoom") // since no pod moves
}

func TestDeferredResizeIsNotReady(t *testing.T) {
	newReplay(t, "deferred", buggyKubelet, "InPlaceOrRecreate").until("07:40:00").use(500).
		want(InPlaceReady, "False", "Deferred", "after 5 minutes")
	newReplay(t, "deferred", buggyKubelet, "InPlace").until("07:40:00").use(500).
		want(InPlaceReady, "False", "Deferred", "nothing at all").want(ResizeStuck, "True", "Deferred", "starved")
}

func TestStartUpBoostEndsBesideAnHPA(t *testing.T) {
	s := needing(t, "200m/1Gi", "/1Gi")
	s.Cluster.SetHPA("shop", "web", kuberules.NewHPA(&autoscalingv2.HorizontalPodAutoscaler{Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: "web"},
		Metrics: []autoscalingv2.MetricSpec{{Resource: &autoscalingv2.ResourceMetricSource{
			Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{AverageUtilization: new(int32(70))},
		}}},
	}}))
	s.wantTargets("/1200Mi")
	s.VPA.Spec.StartupBoost = &vpav1.StartupBoost{CPU: &vpav1.GenericStartupBoost{Type: "Factor", Factor: new(int32(3))}}
	s.wantTargets("200m/1200Mi").want(HPAConflict, "True", "LeftOut", "boost can end")

	boosted := podtest.Pod(app("600m/1Gi", "/1Gi"))
	boosted.Annotations = map[string]string{"vpaCpuStartupBoost/app": "{}"}
	s.Pods = []*kuberules.Pod{kuberules.NewPod(boosted)}
	s.wantTargets("200m/1200Mi")
}

func TestQuotaKeepsRoomOnlyForTheSurgeThatCanHappen(t *testing.T) {
	check := func(surge *intstr.IntOrString, want string) {
		t.Helper()
		s := newFixture(t, app("1/512Mi", "/512Mi")).use("app", "1/1100Mi")
		s.Replicas, s.Pods, s.Reach.Rollout = 1, s.Pods[:1], &kuberules.Rollout{MaxSurge: surge}
		quota := &kuberules.Quota{Name: "memory"}
		quota.Requests[1] = kuberules.Allowance{Set: true, Hard: 2048 * mi, Used: 512 * mi}
		s.Cluster.SetQuota("shop", quota.Name, quota)
		s.wantTargets(want)
	}
	check(nil, "1/1Gi")
	check(new(intstr.FromInt32(0)), "1/1100Mi")
	check(new(intstr.FromInt32(10)), "1/1Gi")
}

func TestOldKillOfAPodThatWasSinceResizedDoesNotCountAtTodaysLimit(t *testing.T) {
	r := newReplay(t, "resized-in-back-off", fixedKubelet, "Off")
	last := r.updates[len(r.updates)-1] // killed at 300Mi, and then resized to 450Mi
	r.now = last.Seen.Add(9 * 24 * time.Hour)
	r.cache.Put(last.Pod)
	r.use(300).wantMemory(360)
}
