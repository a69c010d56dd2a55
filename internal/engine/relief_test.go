package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// resizing is a workload whose two pods a VPA has made smaller than their template, under a recommender that may resize them.
type resizing struct {
	*fixture
	e      *Engine
	result Result
}

func newResizing(t *testing.T, declared, running corev1.Container) *resizing {
	s := &resizing{fixture: newFixture(t, running)}
	s.Template, s.MayResize = kuberules.NewTemplate(&corev1.PodTemplateSpec{Spec: podtest.Pod(declared).Spec}), true
	for _, p := range s.Pods {
		p.SizedByVPA, p.Sized, p.Containers[0].Started = true, true, s.Now.Add(-time.Hour)
	}
	s.use("app", "100m/500Mi")
	return s
}

func newBurstable(t *testing.T) *resizing {
	return newResizing(t, app("1/4Gi", "2/4Gi"), app("100m/600Mi", "2/600Mi"))
}

func (s *resizing) open() *Engine {
	if s.e == nil {
		s.e = s.engine()
		s.e.Track(&s.Snapshot)
	}
	return s.e
}

// fail ends the container of the first pod.
func (s *resizing) fail(kind kuberules.FailureKind) *resizing {
	s.Now = s.Now.Add(time.Minute)
	c := s.Pods[0].Containers[0]
	failure := kuberules.Failure{
		ID: uint64(s.Now.Unix()), Kind: kind, Pod: s.Pods[0].Name, Container: c.Name, Time: s.Now, Started: s.Now.Add(-time.Minute),
		Request: c.ActualRequest, Limit: c.ActualLimit, ExitCode: 1, Live: true,
	}
	s.open().AddFailure(failure, s.Now)
	s.Failures = append(s.Failures, failure)
	return s
}

// wants checks the resizes of the next evaluation, each as "POD CAUSE CHANGE".
func (s *resizing) wants(want ...string) *resizing {
	s.t.Helper()
	s.result = s.open().Advance(&s.Snapshot)
	var got []string
	for _, z := range s.result.Resizes {
		got = append(got, fmt.Sprint(z.Pod, " ", z.Cause, " ", z))
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		s.t.Errorf("got resizes %q, want %q", got, want)
	}
	return s
}

// write makes those resizes. The kubelet leaves them in a state, or puts them in force if that is empty.
func (s *resizing) write(state kuberules.ResizeState) *resizing {
	for _, z := range s.result.Resizes {
		s.e.NoteResize(z, false, s.Now)
		for i, before := range s.Pods {
			if before.Name != z.Pod {
				continue
			}
			s.Pods[i] = z.Apply(before)
			if c := &s.Pods[i].Containers[0]; state != "" {
				s.Pods[i].Resize = &kuberules.Resize{State: state, Since: s.Now}
				c.ActualRequest, c.ActualLimit = before.Containers[0].ActualRequest, before.Containers[0].ActualLimit
			}
		}
	}
	return s
}

const limitsBack = "app: memory limit 600Mi to 4Gi"

func TestKilledPodGetsItsLimitsBackInEveryApplyingMode(t *testing.T) {
	for _, mode := range []vpav1.UpdateMode{"InPlaceOrRecreate", "InPlace", "Recreate", "Initial"} {
		s := newBurstable(t)
		s.mode(mode)
		s.wants().fail(kuberules.OOMKill).wants("web-0 OOMKilled " + limitsBack).wants("web-0 OOMKilled " + limitsBack)
	}
}

func TestNothingIsResizedWithoutThePermission(t *testing.T) {
	s := newBurstable(t)
	s.MayResize = false
	s.fail(kuberules.OOMKill).wants()
}

func TestSecondCrashBringsRelief(t *testing.T) {
	newBurstable(t).fail(kuberules.Crash).wants().fail(kuberules.Crash).wants("web-0 CrashLoop " + limitsBack)
}

func TestContainerNearItsLimitGetsRoomUnlessThatRestartsIt(t *testing.T) {
	s := newBurstable(t)
	s.Pods[1] = s.Pods[1].WithNearLimit(0, true)
	s.wants("web-1 NearLimit " + limitsBack)
	s.Pods[1].Containers[0].Restarts = [resource.Kinds]bool{true, true}
	s.wants()
}

func TestKillAtTheDeclaredLimitGetsTheBumpUnlessLimitsAreTheOwners(t *testing.T) {
	s := newResizing(t, app("100m/250Mi", "/1000Mi"), app("100m/250Mi", "/1000Mi"))
	s.fail(kuberules.OOMKill).wants("web-0 OOMKilled app: memory limit 1000Mi to 1.95Gi")
	s = newResizing(t, app("100m/250Mi", "/1000Mi"), app("100m/250Mi", "/1000Mi"))
	s.requestsOnly()
	s.fail(kuberules.OOMKill).wants()
}

// relieved is a workload whose first pod has been killed, and has its declared limits back.
func relieved(t *testing.T, state kuberules.ResizeState) *resizing {
	s := newBurstable(t).fail(kuberules.OOMKill).wants("web-0 OOMKilled " + limitsBack).write(state)
	s.Now = s.Now.Add(watchLag)
	return s
}

const requestFollows = "web-0 RequestFollows app: memory request 600Mi to 900Mi"

func TestRequestFollowsBeforeTheUpdaterMultipliesTheLimit(t *testing.T) {
	relieved(t, "").wants(requestFollows).write("").wants()
}

func TestRequestWaitsUntilItsLimitIsInForce(t *testing.T) {
	s := relieved(t, kuberules.InProgress).wants()
	s.Pods[0].Resize = nil // as while the container is down
	s.wants()
}

func TestRequestThatIsDeferredIsWithdrawn(t *testing.T) {
	s := relieved(t, "").wants(requestFollows).write(kuberules.Deferred)
	s.wants("web-0 Withdrawn app: memory request 900Mi to 600Mi").write("").wants()
}

func TestLimitThatTheUpdaterMultipliedIsLowered(t *testing.T) {
	s := relieved(t, "")
	s.wants(requestFollows)
	s.Pods[0] = s.Pods[0].With(func(*kuberules.Container) (request, limit resource.Amounts) {
		return amounts("100m/900Mi"), amounts("2/6Gi")
	})
	s.wants("web-0 ExcessLimit app: memory limit 6Gi to 4Gi")
}

func TestReliefStaysWithinAQuotaAndALimitRange(t *testing.T) {
	s := newResizing(t, app("1/4Gi", "2/4Gi"), app("100m/600Mi", "200m/600Mi"))
	s.limitRange(kuberules.LimitRange{Max: amounts("1/")})
	quota := &kuberules.Quota{Name: "team"}
	quota.Limits[resource.Memory] = kuberules.Allowance{Set: true, Hard: 2000 * mi, Used: 1200 * mi}
	s.Cluster.SetQuota("shop", "team", quota)
	s.fail(kuberules.OOMKill).wants("web-0 OOMKilled app: cpu limit 200m to 1, memory limit 600Mi to 1.37Gi", "web-1 Limits app: cpu limit 200m to 1")
}

func TestGuaranteedPodGetsItsDeclaredMemoryAtItsFirstKill(t *testing.T) {
	s := newResizing(t, app("1/4Gi", "1/4Gi"), app("1/600Mi", "1/600Mi"))
	s.fail(kuberules.OOMKill).wants("web-0 OOMKilled app: memory request 600Mi to 4Gi, memory limit 600Mi to 4Gi")
}

func TestPodThatFindsNoNodeIsLoweredToItsTarget(t *testing.T) {
	s := newResizing(t, app("1/4Gi", "/4Gi"), app("100m/2Gi", "/2Gi"))
	s.Pods[1].Phase, s.Pods[1].Node = corev1.PodPending, ""
	s.wants("web-1 NoRoom app: memory request 2Gi to 500Mi")
}

func TestSurgePodForWhichGrowthHasLeftNoRoomGetsItsTemplatesRequest(t *testing.T) {
	surging := func(neighbour string) *resizing {
		s := newResizing(t, app("100m/200Mi", ""), app("100m/500Mi", ""))
		s.Replicas, s.Reach.Rollout = 1, &kuberules.Rollout{}
		s.Pods[1].Phase, s.Pods[1].Node = corev1.PodPending, ""
		s.crowded("8/1000Mi", neighbour)
		return s
	}
	surging("/200Mi").wants("web-1 NoRoom app: memory request 500Mi to 200Mi")
	surging("").wants()
}

func TestRequestComesWithALimitThatTheUpdaterWouldMultiplyPastTheCeiling(t *testing.T) {
	s := newResizing(t, app("100m/16Gi", "/16Gi"), app("100m/600Mi", "/600Mi")).fail(kuberules.Crash).fail(kuberules.Crash)
	s.wants("web-0 CrashLoop app: memory request 600Mi to 16Gi, memory limit 600Mi to 16Gi").write(kuberules.Deferred)
	s.wants("web-0 CrashLoop app: memory request 16Gi to 600Mi")
}

func TestLimitAboveTheDeclaredOneLeavesTheOtherReplicasTheirShareOfAQuota(t *testing.T) {
	s := newResizing(t, app("100m/250Mi", "/1000Mi"), app("100m/250Mi", "/1000Mi"))
	quota := &kuberules.Quota{Name: "team"}
	quota.Limits[resource.Memory] = kuberules.Allowance{Set: true, Hard: 2048 * mi, Used: 1000 * mi}
	s.Cluster.SetQuota("shop", "team", quota)
	s.Pods = s.Pods[:1]
	s.fail(kuberules.OOMKill).wants("web-0 OOMKilled app: memory limit 1000Mi to 1Gi")
}

// missCgroup has the kubelet take the last write while the container does not run, which leaves the pod's cgroup stale.
func (s *resizing) missCgroup() *resizing {
	before := s.Pods[0]
	before.Phase, before.Containers[0].Started = corev1.PodRunning, time.Time{}
	s.write("").Pods[0].Follow(before, &corev1.Pod{})
	return s
}

func withCgroupBug(t *testing.T) *resizing {
	s, node := newBurstable(t), podtest.Node("node", "16/64Gi", "")
	node.Status.NodeInfo.KubeletVersion = buggyKubelet
	s.Cluster.SetNode(node.Name, kuberules.NewNode(node))
	return s
}

func TestStalePodThatIsNeverSeenRunningIsResizedAsItStarts(t *testing.T) {
	s := withCgroupBug(t).fail(kuberules.OOMKill).wants("web-0 OOMKilled " + limitsBack).missCgroup()
	s.wants("web-0 RequestFollows app: memory request 600Mi to 900Mi").missCgroup()
	s.wants() // a container that runs for a minute will be seen
	s.fail(kuberules.OOMKill).Failures[1].Started = s.Now
	s.Failures[1].Limit.Memory = 600 * mi
	writes := 0
	for range 2 * mostRefreshes {
		s.Now = s.Now.Add(s.result.ResizeDueIn)
		s.result = s.e.Advance(&s.Snapshot)
		if len(s.result.Resizes) > 0 && s.result.Resizes[0].Cause == StaleCgroup {
			writes++
		}
		same(t, "a pause comes only before a pair of writes", s.result.ResizeDueIn > 0 && writes%2 == 1, false)
		s.missCgroup()
	}
	same(t, "refreshes", writes, mostRefreshes)
}

func TestStalePodIsEvictedIfANewOneStartsWithItsTemplatesLimit(t *testing.T) {
	s := withCgroupBug(t)
	s.requestsOnly().VPA.Annotations = annotations("limits=guaranteed")
	s.Replicas, s.Pods = 1, s.Pods[:1]
	s.fail(kuberules.OOMKill).wants("web-0 OOMKilled " + limitsBack).missCgroup()
	s.Now, s.Pods[0].Containers[0].Looping = s.Now.Add(time.Minute), true
	same(t, "the pods to evict", s.e.Advance(&s.Snapshot).Evict, []string{"web-0"})
}
