package nodetest

import (
	"context"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/node"
	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

// The workloads here declare declaredMemory, and use steadyMemory until they are told otherwise.
const declaredMemory, steadyMemory = 600 * sim.Mi, 120 * sim.Mi

// shrinkSingleReplicas leaves each workload with one shrunk pod, which the updater skips. Every interval is at its default.
// Its container uses the steady memory, takes the step start, and then does as it is told.
func (f *fixture) shrinkSingleReplicas(steady int64, start string, names ...string) {
	f.t.Helper()
	f.allowResizes()
	defaultMinReplicas := func(_ *appsv1.Deployment, vpa *vpav1.VerticalPodAutoscaler) { vpa.Spec.UpdatePolicy.MinReplicas = nil }
	for _, name := range names {
		script := node.Script("app", fmt.Sprint(declaredMemory), node.Use(steady), start, "follow")
		f.deploy(name, vpav1.UpdateModeInPlaceOrRecreate, script, defaultMinReplicas)
	}
	inUse := func(c node.Cgroups) bool { return c.Current >= steady }
	for _, name := range names {
		f.awaitCgroups(name, inUse)
	}
	f.recommender("--recommender-interval=1m", "--require-way-back", "--warm-up=0s", "--pod-recommendation-min-memory-mb=10")
	f.updater("--updater-interval=1m")
	for _, name := range names {
		f.awaitTarget(name, steady, 2*steady)
	}
	f.kubectl("delete", "pods", "--all", "--wait=false")
	for _, name := range names {
		f.awaitCgroups(name, func(c node.Cgroups) bool { return inUse(c) && c.Max <= 2*steady })
	}
}

// leaveNoOtherWayBack gives a single replica a budget and a full node.
func (f *fixture) leaveNoOtherWayBack(name string, request int64) {
	f.t.Helper()
	f.kubectl("create", "poddisruptionbudget", name, "--selector="+sim.WorkloadLabel+"="+name, "--min-available=1")
	f.create(node.Deployment("neighbour", node.Script("app", fmt.Sprint(shared.Allocatable.Memory().Value()-request))))
	f.running("neighbour")
}

func TestKilledSingleReplicaUnderABudgetOnAFullNodeGetsItsLimitBack(t *testing.T) {
	f := newSerialFixture(t)
	f.shrinkSingleReplicas(steadyMemory, "sleep=3s", "web")
	first, shrunk := f.running("web")
	f.leaveNoOtherWayBack("web", shrunk.Max)

	const need = 2 * steadyMemory
	f.tell("web", node.Use(need))
	killed := f.awaitMoment(func(ctx context.Context) bool {
		cgroups, err := shared.Cgroups(ctx, first) // of the container's first instance
		return err != nil || cgroups.Current < steadyMemory/2
	})
	raised := f.awaitMoment(func(ctx context.Context) bool {
		limit, err := shared.PodMemoryMax(ctx, first)
		return err == nil && limit >= declaredMemory
	})
	last, cgroups := f.awaitCgroups("web", func(c node.Cgroups) bool { return c.Current >= need })
	afterKill := func(at time.Time) time.Duration { return at.Sub(killed).Round(100 * time.Millisecond) }
	writes, err := shared.Requests(sandbox.Filter{Writes: true, Namespace: f.namespace, Since: killed})
	noError(t, err)
	for _, write := range writes {
		if write.Name == first.Name && write.Time.Before(raised) {
			t.Logf("%s after the kill, %s wrote %s.", afterKill(write.Time), write.User, write.Resource)
		}
	}
	t.Logf("Its memory.max rose from %dMi %s after the kill. After %d restarts it has %s.", shrunk.Max/sim.Mi, afterKill(raised), restarts(last), cgroups)
	f.awaitEvent("Relieved", first.Name, "OOM-killed")
	if last.UID != first.UID || restarts(last) > 2 || f.writes("", "pods/eviction") > 0 {
		t.Errorf("pod %s became %s, with %d restarts", first.Name, last.Name, restarts(last))
	}
}

// On a kubelet with the cgroup bug, only a resize of a running container helps.
func TestContainerThatIsKilledAsItStartsGetsItsLimitBack(t *testing.T) {
	const steady, need = 24 * sim.Mi, 200 * sim.Mi
	f := newSerialFixture(t)
	f.shrinkSingleReplicas(steady, "sleep=0s", "web")
	first, shrunk := f.running("web")
	f.leaveNoOtherWayBack("web", shrunk.Max)

	told := time.Now()
	f.tell("web", node.Use(need))
	last, cgroups := f.awaitCgroups("web", func(c node.Cgroups) bool { return c.Current >= need })
	t.Logf("After %s, %d restarts and %d resizes it has %s.", time.Since(told).Round(time.Second), restarts(last), f.writes("", "pods/resize"), cgroups)
	if last.UID != first.UID {
		t.Errorf("pod %s became %s", first.Name, last.Name)
	}
}

// awaitMoment returns when something first holds. It looks far more often than eventually.
func (f *fixture) awaitMoment(holds func(context.Context) bool) time.Time {
	f.t.Helper()
	noError(f.t, wait.PollUntilContextTimeout(f.t.Context(), 200*time.Millisecond, node.Timeout, true,
		func(ctx context.Context) (bool, error) { return holds(ctx), nil }))
	return time.Now()
}

// The ramps start some seconds apart, so that they meet the samples at different phases.
func TestSteadyGrowthGetsRoomBeforeAKill(t *testing.T) {
	f := newSerialFixture(t)
	const promised, lasts, apart = 25, 2 * time.Minute, 4 * time.Second
	percentsAMinute := []int64{15, promised, promised, promised, promised, 40, 40, 60}
	var names []string
	for i := range percentsAMinute {
		names = append(names, fmt.Sprint("web", i))
	}
	f.shrinkSingleReplicas(steadyMemory, "sleep=0s", names...)
	// Only the ramps may bring the limits back, and not the growth of a start, which takes up to a pass to show.
	time.Sleep(90 * time.Second)
	for _, name := range names {
		if _, cgroups := f.running(name); cgroups.Max >= declaredMemory {
			t.Fatalf("%s has its limit back before it grows: %s", name, cgroups)
		}
	}
	end := func(percent int64) int64 { return steadyMemory * (100 + percent*int64(lasts/time.Minute)) / 100 }
	for i, percent := range percentsAMinute {
		f.tell(names[i], fmt.Sprintf("ramp=%d:%s", end(percent)/sim.Mi, lasts))
		time.Sleep(apart)
	}
	for i, percent := range percentsAMinute {
		pod, cgroups := f.awaitCgroups(names[i], func(c node.Cgroups) bool { return c.Current >= end(percent) })
		t.Logf("At %d%% a minute: %d kills, and %s.", percent, restarts(pod), cgroups)
		if percent <= promised && restarts(pod) > 0 {
			t.Errorf("growth of %d%% a minute was killed", percent)
		}
	}
}
