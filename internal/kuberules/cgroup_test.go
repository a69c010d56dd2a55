package kuberules

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
)

// staleLimits follows a pod through its updates, and returns each value that its stale limit took, in Mi.
func staleLimits(updates []podtest.Update, change func(*corev1.Pod)) (limits []int64) {
	var before *Pod
	for _, u := range updates {
		change(u.Pod)
		p := NewPod(u.Pod)
		if before != nil {
			p.Follow(before, u.Pod)
		}
		before, limits = p, append(limits, p.StaleLimit()>>20)
	}
	return slices.Compact(limits)
}

func TestStaleCgroupIsFollowed(t *testing.T) {
	check := func(name string, updates []podtest.Update, change func(*corev1.Pod), want ...int64) {
		if got := staleLimits(updates, change); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
	same := func(*corev1.Pod) {}
	loop := func() []podtest.Update { return podtest.Capture("oom-loop") }
	check("every resize in a loop misses", loop(), same, 0, 128)
	check("a CPU resize does not heal, and a memory resize does", podtest.Capture("resized-in-back-off"), same, 0, 100, 0)
	check("a shrink while it runs reaches the cgroup, and later raises do not", podtest.Capture("spikes"), same, 0, 101)
	check("without managed fields", loop(), func(p *corev1.Pod) { p.ManagedFields = nil }, 0, 128)
	check("a container without a limit leaves the pod without one", loop(), func(p *corev1.Pod) {
		p.Spec.Containers = append(p.Spec.Containers, podtest.Container("proxy", "", ""))
	}, 0)
	check("so does an init container", loop(), func(p *corev1.Pod) { p.Spec.InitContainers = []corev1.Container{{Name: "init"}} }, 0)
	check("a large init container leaves room", loop(), func(p *corev1.Pod) {
		p.Spec.InitContainers = []corev1.Container{podtest.Container("init", "", "/1Gi")}
	}, 0, 1024)
	check("a pod-level limit is not resized", loop(), func(p *corev1.Pod) {
		p.Spec.Resources = &corev1.ResourceRequirements{Limits: podtest.List("/4Gi")}
	}, 0)
}

func TestStaleCgroupIsFoundAfterARestartAtAnyMoment(t *testing.T) {
	same := func(*corev1.Pod) {}
	updates := podtest.Capture("oom-loop")
	first := slices.IndexFunc(updates, func(u podtest.Update) bool { return NewPod(u.Pod).Containers[0].ActualLimit.Memory > 128*mi })
	for i := first; i < len(updates) && updates[i].Pod.DeletionTimestamp == nil; i++ {
		if got := staleLimits(updates[i:], same); got[len(got)-1] == 0 {
			t.Errorf("from update %d: got %v", i, got)
		}
	}
	for i, u := range podtest.Capture("spikes")[:10] { // until it is in a loop
		if limit := NewPod(u.Pod).StaleLimit(); limit != 0 {
			t.Errorf("update %d of a pod that was resized while running has the stale limit %d", i, limit)
		}
	}
}

func TestResizeOfAPendingPodReachesTheCgroupOnlyBeforeItHasANode(t *testing.T) {
	state := func(phase corev1.PodPhase, node, limit string) podtest.Update {
		pod := podtest.Pod(podtest.Container("app", "", limit))
		pod.Status, pod.Spec.NodeName = corev1.PodStatus{Phase: phase}, node
		return podtest.Update{Pod: pod}
	}
	admitted, running := state(corev1.PodPending, "", "/100Mi"), state(corev1.PodRunning, "node", "/1Gi")
	check := func(name string, want []int64, between ...podtest.Update) {
		updates := slices.Concat([]podtest.Update{admitted}, between, []podtest.Update{running})
		if got := staleLimits(updates, func(*corev1.Pod) {}); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
	check("before", []int64{0}, state(corev1.PodPending, "", "/1Gi"), state(corev1.PodPending, "node", "/1Gi"))
	check("after", []int64{0, 100}, state(corev1.PodPending, "node", "/100Mi"), state(corev1.PodPending, "node", "/1Gi"))
}

func TestRestartForAResizeReachesTheCgroup(t *testing.T) {
	at := func(second int64) metav1.Time { return metav1.Unix(1e9+second, 0) }
	pod := podtest.Pod(podtest.Container("app", "", "/200Mi"))
	pod.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.RestartContainer}}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "app", Resources: new(podtest.Container("app", "", "/100Mi").Resources),
		State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: Sigkill, StartedAt: at(0), FinishedAt: at(60)}},
	}}
	for resized, want := range map[int64]int64{59: 0, 65: 100 * mi} {
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{
			Subresource: "resize", Time: new(at(resized)), FieldsV1: metav1.NewFieldsV1(`{"k:{\"name\":\"app\"}":{"f:memory":{}}}`),
		}}
		inForce := pod.DeepCopy()
		inForce.Status.ContainerStatuses[0].Resources = nil
		p := NewPod(inForce)
		p.Follow(NewPod(pod), inForce)
		if p.StaleLimit() != want {
			t.Errorf("a resize at %d s leaves the stale limit %d, want %d", resized, p.StaleLimit(), want)
		}
	}
}

func TestKubeletsWithTheCgroupBug(t *testing.T) {
	for _, version := range []string{"v1.33.13", "v1.34.7-eks-1", "v1.35.4", "v1.36.3+k3s1"} {
		if !hasCgroupBug(version) {
			t.Errorf("%s has the bug", version)
		}
	}
	for _, version := range []string{"v1.35.11", "v1.36.7-gke.100", "v1.37.0", "v1.38.0", "", "unknown"} {
		if hasCgroupBug(version) {
			t.Errorf("%s is not known to have the bug", version)
		}
	}
}
