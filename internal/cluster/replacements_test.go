package cluster

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// evictions is a cache in which the pods of the StatefulSet web are replaced.
type evictions struct {
	Simulated
	time time.Time
	last *corev1.Pod
}

func newEvictions(memory string) *evictions {
	e := &evictions{time: killTime}
	e.Simulated = NewSimulated(func() time.Time { return e.time })
	e.SetRules(&kuberules.Cluster{})
	e.create("first", memory, "node", true)
	return e
}

func (e *evictions) create(name, memory, node string, sized bool) {
	e.last = ownedPod(name, named(kuberules.StatefulSet, "web"))
	e.last.Spec.NodeName, e.last.Spec.Containers[0].Resources = node, memoryLimit(memory)
	if sized {
		e.last.Annotations = map[string]string{"vpaUpdates": "yes"}
	}
	e.Put(e.last)
}

func (e *evictions) condition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason string) {
	e.last.Status.Conditions = []corev1.PodCondition{{Type: kind, Status: status, Reason: reason}}
	e.Put(e.last)
}

func (e *evictions) evict() {
	e.condition(corev1.DisruptionTarget, corev1.ConditionTrue, "EvictionByEvictionAPI")
	e.Drop(e.last)
}

func (e *evictions) reach() kuberules.Reach {
	return e.Workload(named(kuberules.StatefulSet, "web")).Reach
}

func TestSuccessorsThatComeUnchangedAreCounted(t *testing.T) {
	e := newEvictions("600Mi")
	step := func(name, memory string, sized bool, misses int) {
		t.Helper()
		e.create(name, memory, "node", sized)
		if got := e.reach().Misses; got != misses {
			t.Errorf("after %s there are %d misses, want %d", name, got, misses)
		}
	}
	step("scaled-up", "4Gi", false, 0)
	e.evict()
	step("not-sized", "4Gi", false, 1)
	e.evict()
	step("overridden", "4Gi", true, 2)
	e.evict()
	step("sized", "1Gi", true, 0)
	e.evict()
	e.time = e.time.Add(time.Hour)
	step("unrelated", "1Gi", false, 0)
	e.evict()
	step("missed-again", "4Gi", false, 1)
	seen := ownedPod("seen-by-the-webhook", named(kuberules.StatefulSet, "web"))
	seen.Annotations = map[string]string{"vpaObservedContainers": "app"}
	e.Put(seen)
	step("after-that", "4Gi", false, 0)
}

func TestALargerSuccessorWithoutANodeIsRemembered(t *testing.T) {
	e := newEvictions("1Gi")
	pending := func(name string) {
		e.evict()
		e.create(name, "2Gi", "", true)
		e.condition(corev1.PodScheduled, corev1.ConditionFalse, corev1.PodReasonUnschedulable)
	}
	pending("second")
	if r := e.reach(); r.Unplaced.Evicted == nil || r.Unplaced.Evicted.Name != "first" || !r.GaveUp.IsZero() {
		t.Fatalf("got %+v", r)
	}
	e.evict()
	if r := e.reach(); r.Unplaced.Evicted == nil || !r.GaveUp.Equal(killTime) {
		t.Fatalf("after its deletion: %+v", r)
	}
	e.create("third", "2Gi", "", true)
	e.condition(corev1.PodScheduled, corev1.ConditionFalse, corev1.PodReasonUnschedulable)
	if r := e.reach(); r.Unplaced.Successor.Name != "third" || r.Unplaced.Evicted.Name != "first" {
		t.Fatalf("the pod that last ran is forgotten: %+v", r)
	}
	e.last.Spec.NodeName = "new"
	e.Put(e.last)
	if r := e.reach(); r.Unplaced.Successor != nil {
		t.Errorf("after it got a node: %+v", r)
	}
}

func TestAnEvictedPodIsUnreplacedUntilANewOneComes(t *testing.T) {
	e := newEvictions("1Gi")
	e.evict()
	if r := e.reach().Unreplaced; r.Evicted == nil || !r.Time.Equal(killTime) {
		t.Fatalf("got %+v", r)
	}
	e.time = e.time.Add(time.Hour)
	e.create("late", "1Gi", "node", true)
	if r := e.reach().Unreplaced; r.Evicted != nil {
		t.Errorf("got %+v", r)
	}
}

func TestControllersThatCannotCreatePods(t *testing.T) {
	e := newEvictions("1Gi")
	meta := metav1.ObjectMeta{Namespace: "shop", Name: "one", CreationTimestamp: metav1.NewTime(killTime)}
	for message, want := range map[string]bool{
		"exceeded quota: team, requested: requests.memory=4Gi, used: requests.memory=14Gi, limited: requests.memory=16Gi": true,
		"exceeded quota: team, requested: pods=1, used: pods=9, limited: pods=9":                                          false,
		`serviceaccount "web" not found`: false,
	} {
		failure := appsv1.ReplicaSetCondition{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Message: message}
		e.Put(&appsv1.ReplicaSet{ObjectMeta: meta, Status: appsv1.ReplicaSetStatus{Conditions: []appsv1.ReplicaSetCondition{failure}}})
		if got := e.Workload(named(kuberules.ReplicaSet, "one")).Reach.OverQuota; got != want {
			t.Errorf("%s: got %t", message, got)
		}
	}
	for _, suspended := range []bool{false, true} {
		e.Put(&batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Suspend: &suspended}})
		if got := e.Workload(named(kuberules.Job, "one")).Reach.Podless; got.Equal(killTime) == suspended {
			t.Errorf("suspended %t: got %v", suspended, got)
		}
	}
}

func TestFreeRoomFollowsThePods(t *testing.T) {
	e := newEvictions("1Gi")
	e.Put(podtest.Node("node", "4/8Gi", ""))
	pods := e.Workload(named(kuberules.StatefulSet, "web")).Pods
	expect := func(gi int64) {
		t.Helper()
		g := kuberules.Growth{Pods: pods, Next: pods[0], Least: pods[0].Request(), Want: resource.Amounts{Memory: 100 << 30}}
		if room, _ := e.rules.FreeRoom(&g); room.Largest(g.Least, g.Want).Memory != gi<<30 {
			t.Errorf("the room is %+v, want %dGi", room, gi)
		}
	}
	expect(8)
	e.create("neighbour", "3Gi", "node", false)
	expect(5)
	e.create("neighbour", "2Gi", "node", false)
	expect(6)
	e.last.Status.Phase = corev1.PodSucceeded
	e.Put(e.last)
	expect(8)
	e.Drop(e.last)
	e.create("neighbour", "4Gi", "node", false)
	expect(4)
	e.Drop(e.last)
	e.Drop(e.last)
	expect(8)
}

func TestOnlyABudgetThatKeepsFailingPodsCounts(t *testing.T) {
	e := newEvictions("1Gi")
	check := func(app string, spec policyv1.PodDisruptionBudgetSpec, want string) {
		t.Helper()
		spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
		e.Put(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "budget"}, Spec: spec})
		if got := e.reach().Budget; got != want {
			t.Errorf("%+v gives %q", spec, got)
		}
	}
	one := new(intstr.FromInt32(1))
	check("web", policyv1.PodDisruptionBudgetSpec{MinAvailable: one}, "budget")
	check("other", policyv1.PodDisruptionBudgetSpec{MinAvailable: one}, "")
	check("web", policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(0))}, "")
	check("web", policyv1.PodDisruptionBudgetSpec{MinAvailable: one, UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow)}, "")
}

func TestFirstStepOfARollout(t *testing.T) {
	check := func(replicas int32, strategy appsv1.DeploymentStrategy, want int32) {
		t.Helper()
		e := newEvictions("1Gi")
		e.Put(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: appsv1.DeploymentSpec{Strategy: strategy}})
		if got := e.Workload(named(kuberules.Deployment, "web")).Reach.Rollout.FirstStep(replicas); got != want {
			t.Errorf("%d replicas and %+v give %d", replicas, strategy, got)
		}
	}
	check(3, appsv1.DeploymentStrategy{}, 1)
	check(4, appsv1.DeploymentStrategy{}, 2)
	check(3, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, 3)
	check(50, appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
		MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
	}}, 1)
}

func TestJobIsDueAnotherPodOnceItsBackOffHasPassed(t *testing.T) {
	e, job := newEvictions("1Gi"), named(kuberules.Job, "one")
	meta := metav1.ObjectMeta{Namespace: "shop", Name: "one", CreationTimestamp: metav1.NewTime(killTime.Add(-time.Hour))}
	e.Put(&batchv1.Job{ObjectMeta: meta, Status: batchv1.JobStatus{Failed: 1}})
	pod := ownedPod("one-a", job)
	killed := &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.NewTime(killTime)}
	pod.Status.Phase = corev1.PodFailed
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Terminated: killed}}}
	e.Put(pod)
	if got := e.Workload(job).Reach.Podless; !got.Equal(killTime.Add(longestJobBackOff)) {
		t.Errorf("after the kill: got %v", got)
	}
	e.Put(ownedPod("one-b", job))
	if got := e.Workload(job).Reach.Podless; !got.IsZero() {
		t.Errorf("with another pod: got %v", got)
	}
}
