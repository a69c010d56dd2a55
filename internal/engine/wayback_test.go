package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
)

// unpermitted is four replicas of 4Gi that use 600Mi, under a recommender that may not resize them.
func unpermitted(t *testing.T) *fixture {
	s := newFixture(t)
	s.Replicas, s.MayResize = 4, false
	return s.run(podtest.Pod(app("1/4Gi", "/4Gi"))).use("app", "100m/600Mi")
}

func (s *fixture) scale(replicas int32) *fixture {
	s.Replicas, s.Pods = replicas, s.Pods[:replicas]
	return s
}

func (s *fixture) job(policy corev1.RestartPolicy) *fixture {
	pod := podtest.Pod(app("1/4Gi", "/4Gi"))
	pod.Spec.RestartPolicy, s.Kind = policy, kuberules.CronJob
	return s.run(pod)
}

func TestNoWayBackNoShrink(t *testing.T) {
	check := func(name string, change func(*fixture), reason, why string) {
		t.Run(name, func(t *testing.T) {
			s := unpermitted(t)
			change(s)
			if reason == "" {
				s.wantTargets("100m/600Mi").want(Braked, absent, "")
				return
			}
			same(t, "decided", s.advise().Containers[0].Sizes.Target.Request, amounts("100m/4Gi"))
			s.want(Braked, "True", reason, why, "pods/resize would free 3.41Gi of memory in each pod")
			same(t, "withheld", s.advise().Withheld.Memory, int64(len(s.Pods))*3496*mi)
			s.flags["require-way-back"] = "false"
			s.wantTargets("100m/600Mi")
			s.flags["require-way-back"], s.MayResize = "true", true
			s.wantTargets("100m/600Mi").want(Braked, absent, "")
		})
	}
	minReplicas := func(s *fixture, count int32) { s.VPA.Spec.UpdatePolicy.MinReplicas = &count }
	check("the updater reaches every pod", func(*fixture) {}, "", "")
	check("mode Off", func(s *fixture) { s.scale(1).mode("Off") }, "", "")
	check("mode Initial", func(s *fixture) { s.mode("Initial") }, NoWayBack, "Initial")
	check("a single replica", func(s *fixture) { s.scale(1) }, "SingleReplica", "minReplicas to 1")
	check("one with minReplicas", func(s *fixture) { minReplicas(s.scale(1), 1) }, "", "")
	check("too few", func(s *fixture) { minReplicas(s, 5) }, NoWayBack, "fewer than 5")
	check("the first pod of a rollout", func(s *fixture) { s.scale(3) }, NoWayBack, "first pod of a rollout")
	check("a StatefulSet has no such pod", func(s *fixture) { s.scale(3).Reach.Rollout = nil }, "", "")
	check("a budget", func(s *fixture) { s.mode("Recreate").Reach.Budget = "web" }, NoWayBack, "PodDisruptionBudget web")
	check("which a resize ignores", func(s *fixture) { s.Reach.Budget = "web" }, "", "")
	check("a Job that restarts in place", func(s *fixture) { s.job(corev1.RestartPolicyOnFailure) }, NoWayBack, "Job")
	check("a Job that gets a new pod", func(s *fixture) { s.job(corev1.RestartPolicyNever).mode("Initial") }, "", "")
	check("the cgroup bug", func(s *fixture) {
		node := podtest.Node("node", "64/64Gi", "")
		node.Status.NodeInfo.KubeletVersion = "v1.34.3"
		s.Cluster.SetNode("node", kuberules.NewNode(node))
	}, NoWayBack, "bug of the kubelet")
	check("full nodes", func(s *fixture) { s.crowded("64/64Gi", "/45Gi") }, NoWayBack, "no room for one more")
	check("room for one more pod", func(s *fixture) { s.crowded("64/64Gi", "/44Gi") }, "", "")
	check("full nodes and an autoscaler", func(s *fixture) { s.crowded("64/64Gi", "/45Gi").Cluster.NoteScaleUp() }, "", "")
	check("evictionRequirements", func(s *fixture) {
		s.VPA.Spec.UpdatePolicy.EvictionRequirements = []*vpav1.EvictionRequirement{{ChangeRequirement: vpav1.TargetLowerThanRequests}}
	}, NoWayBack, "evictionRequirements")
	check("no limit to lower", func(s *fixture) { s.run(podtest.Pod(app("1/4Gi", ""))).mode("Initial") }, "", "")
	check("a limit that stays", func(s *fixture) { s.requestsOnly().mode("Initial") }, "", "")
}

func TestThePermissionIsNoWayBackForPodsThatCannotBeResized(t *testing.T) {
	s := unpermitted(t).mode("Initial")
	s.MayResize = true
	s.Cluster.SetServer("v1.32.0", false)
	s.wantTargets("100m/").want(Braked, "True", NoWayBack)
	same(t, "withheld", s.advise().Withheld, amounts(""))
}

func TestThePermissionIsNoWayBackForAGuaranteedPodOnFullNodes(t *testing.T) {
	s := unpermitted(t).run(podtest.Pod(app("500m/4Gi", "500m/4Gi"))).crowded("64/64Gi", "/45Gi")
	s.MayResize = true
	s.wantTargets("500m/4Gi").want(Braked, "True", NoWayBack, "no room")
}

func TestFullNodesAreNoWayBackAlsoAfterModeOff(t *testing.T) {
	s := unpermitted(t).crowded("8/17Gi", "")
	s.mode("Off").wantTargets("100m/600Mi")
	s.mode("Recreate").wantTargets("100m/4Gi").want(Braked, "True", NoWayBack, "no room")
}

func TestAReleaseGetsWhatItDeclaresWhereThereIsNoWayBack(t *testing.T) {
	check := func(name, request, usage string, change func(*fixture), published string) {
		s := newFixture(t)
		s.MayResize = false
		s.run(podtest.Pod(app(request, "/4Gi"))).use("app", usage)
		change(s)
		same(t, name, s.advise().Status[0].Target, amounts(published))
	}
	asItIs := func(*fixture) {}
	check("held", "1/4Gi", "100m/600Mi", asItIs, "100m/")
	check("warming up", "1/4Gi", "100m/600Mi", func(s *fixture) { s.flags["warm-up"] = "24h" }, "1/")
	check("a small raise under an ample limit", "1/1Gi", "100m/1500Mi", asItIs, "100m/")
	check("a large raise", "1/1Gi", "100m/2Gi", asItIs, "100m/2Gi")
	check("near the limit", "1/3Gi", "100m/3800Mi", asItIs, "100m/3800Mi")
	check("with a way back", "1/1Gi", "100m/1500Mi", func(s *fixture) { s.MayResize = true }, "100m/1500Mi")
	check("pods that were sized before", "1/4Gi", "100m/600Mi", func(s *fixture) {
		s.Pods[0] = kuberules.NewPod(podtest.Pod(app("1/6Gi", "/6Gi")))
	}, "100m/4Gi")
}

func TestAJobWhoseProbeMayHideAFailureKeepsItsLimits(t *testing.T) {
	s := unpermitted(t).job(corev1.RestartPolicyNever)
	s.Template.Containers[0].Probed = true
	s.wantTargets("100m/").want(Braked, "True", NoWayBack, "probe")
}

func TestAHoldRaisesNoPodThatIsAlreadySmaller(t *testing.T) {
	s := unpermitted(t).mode("Initial")
	declared := s.Template
	s.run(podtest.Pod(app("1/1Gi", "/1Gi"))).Template = declared
	s.wantTargets("100m/1Gi")
}

func TestWhenACreatedVPAMayHaveMinReplicasOfOne(t *testing.T) {
	check := func(name string, replicas int32, c corev1.Container, mode vpav1.UpdateMode, mayResize, want bool) {
		r := oversized(t).scaleTo(replicas, c).inMode(mode)
		r.Created, r.MayResize = true, mayResize
		same(t, name, r.serves(5*time.Minute, "100m/500Mi").result.ResizesAlone, want)
	}
	const inPlace = vpav1.UpdateModeInPlaceOrRecreate
	burstable := app("1/4Gi", "/4Gi")
	check("a single replica in place", 1, burstable, inPlace, false, true)
	check("one that would be evicted", 1, burstable, vpav1.UpdateModeRecreate, true, false)
	check("one with pinned cores", 1, app("2/4Gi", "2/4Gi"), inPlace, true, false)
	check("for a rollout's first pod", 3, burstable, vpav1.UpdateModeRecreate, false, true)
	check("which the relief reaches", 3, burstable, inPlace, true, false)
}

func TestTargetsThatUpstreamCannotFollowAreNotApplied(t *testing.T) {
	for reason, reach := range map[string]kuberules.Reach{"NoSelector": {NoSelector: true}, "BuiltInName": {BuiltInName: true}} {
		r := oversized(t).inMode(vpav1.UpdateModeOff)
		r.Reach = reach
		r.serves(time.Hour, "100m/500Mi").wantReason(NotApplied, reason)
		same(t, reason, r.e.Plan(&r.Snapshot, vpav1.UpdateModeRecreate).Pods[0].Outcome, Stranded)
	}
}
