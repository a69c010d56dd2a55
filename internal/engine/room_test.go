package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
)

// crowded leaves the pods a single node, of which a neighbour requests some.
func (s *fixture) crowded(allocatable, neighbour string) *fixture {
	s.Cluster.SetNode("node", kuberules.NewNode(podtest.Node("node", allocatable, "")))
	s.Cluster.CountPod(nil, kuberules.NewPod(podtest.Pod(app(neighbour, ""))))
	for _, p := range s.Pods {
		s.Cluster.CountPod(nil, p)
	}
	return s
}

// hungry is two replicas of 1Gi that use 2Gi, and never fail.
func hungry(t *testing.T) *fixture {
	return newFixture(t, app("1/1Gi", "")).use("app", "1/2Gi").withoutSurge()
}

func pending(requests string) *kuberules.Pod {
	pod := podtest.Pod(app(requests, ""))
	pod.Spec.NodeName, pod.Status.Phase = "", corev1.PodPending
	return kuberules.NewPod(pod)
}

func TestNoRunningPodIsTradedForAPendingOne(t *testing.T) {
	hungry(t).crowded("8/8Gi", "/6Gi").wantTargets("1/1Gi").want(Capped, "True", "FreeRoom", "usage calls for 2Gi")
	hungry(t).crowded("8/8Gi", "/5Gi").wantTargets("1/1536Mi").mode("Off").wantTargets("1/2Gi")

	s := hungry(t).crowded("8/8Gi", "/6Gi")
	s.Cluster.SetNode("other", kuberules.NewNode(podtest.Node("other", "8/2Gi", "")))
	s.wantTargets("1/2Gi").mode("InPlace").wantTargets("1/1Gi")
}

func TestGrowthLeavesARolloutTheRoomThatItHad(t *testing.T) {
	rolling := func(neighbour string) *fixture {
		s := hungry(t).crowded("8/8Gi", neighbour)
		s.Reach.Rollout = &kuberules.Rollout{}
		return s
	}
	rolling("/2Gi").wantTargets("1/2Gi")
	rolling("/3584Mi").wantTargets("1/1536Mi").want(Capped, "True", "FreeRoom", "a rollout")
	rolling("/5632Mi").wantTargets("1/1280Mi") // it had none

	killed := rolling("/3584Mi")
	killed.MayResize = false
	for _, p := range killed.Pods {
		killed.Failures = append(killed.Failures, kuberules.Failure{Pod: p.Name, Container: "app", Kind: kuberules.OOMKill, Time: killed.Now})
	}
	killed.wantTargets("1/2Gi")

	crashing := rolling("/3584Mi")
	crashing.MayResize = false
	for _, p := range crashing.Pods {
		p.Containers[0].Looping = true
	}
	crashing.wantTargets("1/1536Mi")
}

func TestADeferredResizeMakesNoRoom(t *testing.T) {
	s := hungry(t)
	for _, p := range s.Pods {
		p.Containers[0].Request.Memory, p.Resize = 2048*mi, &kuberules.Resize{State: kuberules.Deferred}
	}
	s.crowded("8/8Gi", "/5Gi").wantTargets("1/1536Mi")
}

func TestNoContainerGrowsIntoTheQuotaThatAnotherNeedsBack(t *testing.T) {
	s := newFixture(t, app("1/1Gi", "/1Gi"), podtest.Container("proxy", "1/1Gi", "/1Gi")).withoutSurge()
	s.use("app", "1/2Gi").use("proxy", "1/200Mi")
	quota("", "/4Gi", s)
	s.wantTargets("1/1Gi", "1/200Mi")
}

func TestARunGrowsNoFurtherThanItCouldBeScheduled(t *testing.T) {
	s := hungry(t).scale(0).crowded("8/8Gi", "/6656Mi")
	s.Kind, s.Replicas = kuberules.CronJob, 1
	s.wantTargets("1/1536Mi")
}

func TestTheCapStandsWhileAnEvictedPodAwaitsItsSuccessor(t *testing.T) {
	s := hungry(t).scale(1).crowded("8/8Gi", "/6656Mi").wantTargets("1/1536Mi")
	s.Cluster.CountPod(s.Pods[0], nil)
	s.Pods = nil
	s.wantTargets("1/1536Mi")
}

func TestTwoWorkloadsAreNotGivenTheSameRoom(t *testing.T) {
	a, b := hungry(t).crowded("8/8Gi", "/1Gi"), hungry(t)
	b.Cluster, b.VPA.Name, a.Claims = a.Cluster, "other", &Claims{}
	b.Claims = a.Claims
	for _, p := range b.Pods {
		b.Cluster.CountPod(nil, p)
	}
	a.wantTargets("1/2Gi")
	b.wantTargets("1/1536Mi")
	a.wantTargets("1/2Gi").mode("Off").advise()
	b.wantTargets("1/2Gi")
}

func TestGrowthForANewNodeIsTakenBackIfNoneComes(t *testing.T) {
	s := hungry(t).mode("Recreate").crowded("8/8Gi", "/6Gi")
	s.Cluster.NoteScaleUp()
	s.wantTargets("1/2Gi")

	evicted := s.Pods[0]
	s.Cluster.CountPod(evicted, nil)
	s.Pods[0] = pending("1/2Gi")
	s.Reach.Unplaced = kuberules.Replacement{Evicted: evicted, Successor: s.Pods[0], Time: s.Now}
	s.Now = s.Now.Add(4 * time.Minute)
	s.wantTargets("1/2Gi")
	s.Now = s.Now.Add(time.Minute)
	s.wantTargets("1/1Gi")

	s.Pods[0], s.Reach.GaveUp = evicted, s.Now
	s.Cluster.CountPod(nil, evicted)
	s.Now = s.Now.Add(23 * time.Hour)
	s.wantTargets("1/1Gi")
	s.Now = s.Now.Add(time.Hour)
	s.wantTargets("1/2Gi")
}

func TestGrowthIsTakenBackFromAllIfANeighbourTookTheLastReplicasRoom(t *testing.T) {
	s := hungry(t).mode("Recreate")
	evicted := s.Pods[0]
	s.Pods = []*kuberules.Pod{kuberules.NewPod(podtest.Pod(app("1/2Gi", ""))), pending("1/2Gi")}
	s.Reach.Unplaced = kuberules.Replacement{Evicted: evicted, Successor: s.Pods[1], Time: s.Now}
	s.crowded("8/8Gi", "/5Gi").wantTargets("1/1536Mi")
	s.Pods, s.Reach.GaveUp = s.Pods[:1], s.Now // the updater evicts the Pending pod
	s.wantTargets("1/1536Mi")
}

func TestAPendingReplicaShrinksNoRunningOne(t *testing.T) {
	s := hungry(t).crowded("8/8Gi", "/6Gi")
	s.Replicas, s.Pods = 3, append(s.Pods, pending("1/1Gi"))
	s.wantTargets("1/1Gi")
}

func TestARollbackGivesWhatFits(t *testing.T) {
	r := newClosedLoop(t, app("1/4Gi", "/4Gi")).uses(500*mi, 48*time.Hour).wantTarget("100m/600Mi")
	r.crowded("8/16Gi", "/12Gi")
	r.Cluster.SetNode("far", kuberules.NewNode(podtest.Node("far", "8/16Gi", "")))
	r.fails(3, kuberules.Crash, 1)
	result := r.e.Advance(&r.Snapshot)
	same(t, "first, what its own node has", result.Status[0].Target, amounts("1/2Gi"))
	if c := result.condition(RolledBack); c.Status != "False" || c.Reason != "CrashLoop" {
		t.Errorf("got %+v", c)
	}
	wantPhrase(t, result.condition(RolledBack).Message, "Only a part of that fits")
}

func TestRolledBackIsTrueOnlyOnceTheSizeIsInForce(t *testing.T) {
	r := shrunk(t)
	r.fails(3, kuberules.Crash, 1)
	r.wantCondition(Condition{Type: RolledBack, Status: "False", Reason: "CrashLoop", Warn: true, Message: "not in force yet"})
	r.Pods[1] = kuberules.NewPod(podtest.Pod(app("100m/420Mi", "/1Gi")))
	r.wantCondition(Condition{Type: RolledBack, Status: "False", Reason: "CrashLoop", Warn: true, Message: "limits are in force"})
	r.Pods[1] = r.Pods[0]
	r.wantCondition(Condition{Type: RolledBack, Status: "True", Reason: "CrashLoop", Warn: true, Message: "is back"})
}

func TestARolloutsSurgeHoldsNobodyBelowTheDeclaredSize(t *testing.T) {
	r := newClosedLoop(t, app("1/4Gi", "/4Gi")).scaleTo(4, app("1/4Gi", "/4Gi")).uses(500*mi, 48*time.Hour).wantTarget("100m/600Mi")
	quota("/16Gi", "", r.fixture)
	r.fails(3, kuberules.Crash, 1)
	r.wantTarget("1/4Gi")

	r = oversized(t).scaleTo(4, app("1/4Gi", "/4Gi")).serves(time.Hour, "100m/500Mi")
	quota("/16Gi", "", r.fixture)
	r.annotate("pin=declared").wantTarget("1/4Gi")
}

func TestOneRunawayLeavesAllReplicasSchedulable(t *testing.T) {
	r := newClosedLoop(t, app("100m/256Mi", "")).scaleTo(3, app("100m/256Mi", "")).uses(200*mi, 48*time.Hour)
	r.crowded("8/16Gi", "")
	eviction := r.failure(kuberules.Eviction, 0)
	eviction.Usage = 14 << 30
	r.e.AddFailure(eviction, r.Now)
	if target := r.pass().result.Status[0].Target.Memory; target <= 256*mi || target > 1024*mi {
		t.Errorf("the target is %dMi", target/mi)
	}
}

func TestEvictionsStopWhileSuccessorsComeWithoutTheTarget(t *testing.T) {
	r := oversized(t).inMode(vpav1.UpdateModeRecreate)
	unsized := r.Pods[0]
	r.serves(time.Hour, "100m/500Mi")
	miss := func(successor kuberules.Pod, want string) {
		t.Helper()
		r.Reach.Unchanged = kuberules.Replacement{Evicted: unsized, Successor: &successor, Time: r.Now}
		r.Reach.Misses++
		r.wantTarget(want)
	}
	miss(*r.Pods[0], "100m/600Mi")
	miss(*r.Pods[0], "100m/600Mi") // a drain replaces pods that have their target
	r.Reach.Misses = 0
	miss(*unsized, "100m/600Mi")
	miss(*unsized, "")
	miss(*unsized, "") // one that was on its way
	r.wantReason(NotApplied, UpdatesFail, "webhook did not see them")
	r.Now = r.Now.Add(retryAfter)
	r.wantTarget("100m/600Mi")
	miss(*unsized, "")

	r.Reach.Replacements = kuberules.Replacements{} // the webhook has seen a pod
	r.wantTarget("100m/600Mi").wantReason(NotApplied, "")

	r.inMode(vpav1.UpdateModeInPlaceOrRecreate) // which needs no webhook
	miss(*unsized, "100m/600Mi")
	miss(*unsized, "100m/600Mi")
}

func TestGrowthIsTakenBackIfNoSuccessorCanBeCreated(t *testing.T) {
	r := newClosedLoop(t, app("1/4Gi", "/4Gi")).uses(500*mi, 48*time.Hour).wantTarget("100m/600Mi")
	r.fails(3, kuberules.Crash, 1)
	target := func() int64 { return r.e.Advance(&r.Snapshot).Status[0].Target.Memory }
	same(t, "the rollback", target(), 4096*mi)
	small := r.Pods[0]
	r.Reach.Unreplaced = kuberules.Replacement{Evicted: small, Time: r.Now}
	r.Pods = []*kuberules.Pod{kuberules.NewPod(podtest.Pod(app("1/4Gi", "/4Gi")))} // the other replica took what the quota had
	same(t, "at first", target(), 4096*mi)
	r.Now = r.Now.Add(podDue)
	same(t, "once the successor is overdue", target(), 600*mi)
	r.Reach.Unreplaced, r.Pods = kuberules.Replacement{}, append(r.Pods, small)
	r.Now = r.Now.Add(time.Hour)
	r.wantTarget("550m/2348Mi").wantTarget("550m/2348Mi").wantReason(Capped, "PodRefused")
}

func TestAControllerThatCannotCreatePodsGoesBackToItsTemplate(t *testing.T) {
	grown := func() *closedLoop {
		return newClosedLoop(t, app("100m/1Gi", "")).uses(1500*mi, 48*time.Hour).wantTarget("100m/1800Mi")
	}
	r := grown()
	r.Reach.OverQuota = true
	same(t, "upperBound, so that the grown pods make room", r.wantTarget("100m/1Gi").result.Status[0].Upper.Memory, 1024*mi)
	r.Reach.OverQuota, r.Now = false, r.Now.Add(23*time.Hour)
	r.wantTarget("100m/1Gi")
	r.Now = r.Now.Add(time.Hour)
	r.wantTarget("100m/1800Mi").Reach.OverQuota = true
	r.wantTarget("100m/1Gi").Reach.OverQuota = false
	r.Now = r.Now.Add(47 * time.Hour) // the second pause is twice as long
	r.wantTarget("100m/1Gi")

	r = grown()
	r.Kind, r.Pods, r.Reach.Podless = kuberules.CronJob, nil, r.Now
	r.wantTarget("100m/1800Mi")
	r.Now = r.Now.Add(podDue)
	r.wantTarget("100m/1Gi").wantReason(Capped, "PodRefused")
}

func TestFailingPodsLeaveAMissingReplicaItsRoom(t *testing.T) {
	r := newClosedLoop(t, app("1/4Gi", "/4Gi")).uses(500*mi, 48*time.Hour).wantTarget("100m/600Mi")
	r.crowded("8/16Gi", "/10Gi")
	r.fails(3, kuberules.Crash, 1)
	r.Replicas = 3
	same(t, "a third of the room", r.e.Advance(&r.Snapshot).Status[0].Target, amounts("1/2Gi"))
}

func TestLargerReleaseIsNotHeldToAnEarlierRefusal(t *testing.T) {
	r := newClosedLoop(t, app("100m/1Gi", "")).uses(2500*mi, 48*time.Hour).wantTarget("100m/3000Mi")
	r.Reach.OverQuota = true
	r.wantTarget("100m/1Gi").Reach.OverQuota = false
	r.run(podtest.Pod(app("100m/2Gi", "")))
	r.wantTarget("100m/2Gi")
}
