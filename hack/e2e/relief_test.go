package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// The workloads here declare 2Gi, and use 350Mi.
const declaredLimit, shrunkLimit = 2 * sim.Gi, 420 * sim.Mi

type serviceEdit = func(*appsv1.Deployment, *vpav1.VerticalPodAutoscaler)

func withReplicas(count int32) serviceEdit {
	return func(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) { d.Spec.Replicas = &count }
}

func withMode(mode vpav1.UpdateMode) serviceEdit {
	return func(_ *appsv1.Deployment, vpa *vpav1.VerticalPodAutoscaler) { vpa.Spec.UpdatePolicy.UpdateMode = &mode }
}

func (s *fixture) mayResize() {
	s.t.Helper()
	s.kubectl("", "create", "role", "resizer", "--verb=patch", "--resource=pods/resize")
	s.kubectl("", "create", "rolebinding", "resizer", "--role=resizer", "--user="+sandbox.RecommenderUser)
}

// shrink deploys workloads, and has their pods replaced by shrunk ones. It returns the recommender, which may resize pods.
func (s *fixture) shrink(services map[string][]serviceEdit, flags ...string) *sandbox.Process {
	s.t.Helper()
	s.mayResize()
	s.admissionController()
	replicas := map[string]int{}
	for name, edits := range services {
		replicas[name] = len(s.service(name, sim.Steady(0.1, 350*sim.Mi), []corev1.Container{limited("2Gi")}, edits...))
	}
	p := s.recommender(flags...)
	s.play(2*sim.Day, 2*time.Hour)
	for name := range services {
		s.awaitMemory(name, "app", shrunkLimit, shrunkLimit)
		s.awaitAdmitted(name, "cpu=100m memory=420Mi < memory=420Mi")
	}
	s.kubectl("", "delete", "pods", "--all", "--wait=false")
	for name, count := range replicas { // the lower limit has not been tried yet
		s.awaitLimits(name, count, declaredLimit, declaredLimit)
	}
	s.play(4*time.Hour, 10*time.Minute)
	for name, count := range replicas {
		s.awaitLimits(name, count, shrunkLimit, shrunkLimit)
	}
	return p
}

// awaitLimits waits until a workload has so many running pods, each with a memory limit in a range, in force and in its cgroup.
func (s *fixture) awaitLimits(name string, count int, least, most int64) (pods []*corev1.Pod) {
	s.t.Helper()
	eventually(s.t, func() error {
		pods = s.pods(name, count)
		for _, pod := range pods {
			p := kuberules.NewPod(pod)
			if limit := p.Containers[0].ActualLimit.Memory; p.Resize != nil || limit < least || limit > most || s.PodMemoryMax(pod) != limit {
				return fmt.Errorf("pod %s has %s, in a cgroup of %dMi", pod.Name, describeResources(pod), s.PodMemoryMax(pod)/sim.Mi)
			}
		}
		return nil
	})
	return pods
}

// awaitRelief waits until a pod's cgroup has the declared limit.
func (s *fixture) awaitRelief(pod *corev1.Pod) {
	s.t.Helper()
	eventually(s.t, func() error {
		return unless(s.PodMemoryMax(pod) >= declaredLimit, "the cgroup of pod "+pod.Name+" is below the declared limit")
	})
}

func (s *fixture) awaitPodEvent(pod *corev1.Pod, reason, text string) {
	s.t.Helper()
	eventually(s.t, func() error {
		selector := "involvedObject.name=" + pod.Name + ",reason=" + reason
		events, err := s.cluster.Kube.CoreV1().Events(s.Name).List(s.t.Context(), metav1.ListOptions{FieldSelector: selector})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }) {
			err = fmt.Errorf("none of the %d %s events of pod %s has %q", len(events.Items), reason, pod.Name, text)
		}
		return err
	})
}

func TestFailingPodGetsItsLimitBackWhereTheUpdaterCannotReach(t *testing.T) {
	s := newFixture(t)
	buggyKubelet := func(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) {
		node := s.ownNode("cpu=4 memory=8Gi", &d.Spec.Template.Spec)
		s.update(node, func() { node.Status.NodeInfo.KubeletVersion = sim.BuggyKubelet }, "status")
		d.Spec.Template.Spec.NodeName = node.Name
	}
	var small *corev1.Node
	smallNode := func(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) {
		small = s.ownNode("cpu=4 memory=2Gi", &d.Spec.Template.Spec)
		d.Spec.Template.Spec.NodeName = small.Name
	}
	p := s.shrink(map[string][]serviceEdit{
		"single": {withReplicas(1)}, "initial": {withMode(vpav1.UpdateModeInitial)}, "recreate": {withMode(vpav1.UpdateModeRecreate)},
		"buggy": {buggyKubelet}, "full": {withReplicas(1), smallNode}, "growing": {withReplicas(1)},
	})
	for _, name := range []string{"recreate", "buggy"} {
		s.kubectl("", "create", "poddisruptionbudget", name, "--selector="+sim.WorkloadLabel+"="+name, "--min-available=2")
		s.kubectl("", "patch", "poddisruptionbudget", name, "--subresource=status", "--type=merge", // as its controller would
			"--patch", `{"status": {"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 2, "expectedPods": 2}}`)
	}
	neighbour := sim.Deployment("neighbour", 1, limited("1628Mi"))
	neighbour.Spec.Template.Spec.NodeName = small.Name
	s.create(neighbour)
	s.pods("neighbour", 1)
	updater := s.updater()

	var failed []*corev1.Pod
	for name, count := range map[string]int{"single": 1, "initial": 2, "recreate": 2, "full": 1} {
		pod := s.pods(name, count)[0]
		noError(t, s.OOMKill(t.Context(), pod.Name, "app", sim.Restarted))
		s.awaitRelief(pod)
		s.awaitPodEvent(pod, "Relieved", "OOM-killed. app: memory limit 420Mi to 2Gi")
		failed = append(failed, pod)
	}

	// The first write lands during the back-off, and misses the pod's cgroup.
	stale := s.pods("buggy", 2)[0]
	noError(t, s.OOMKill(t.Context(), stale.Name, "app", sim.CrashLooping))
	s.awaitPod("buggy", func(p *kuberules.Pod) bool { return p.Containers[0].ActualLimit.Memory >= declaredLimit })
	s.wantPodCgroup(stale, shrunkLimit)
	noError(t, s.Back(t.Context(), stale.Name, "app"))
	s.awaitRelief(stale)

	growing := s.pods("growing", 1)[0]
	s.Use("growing", "app", sim.Steady(0.1, 390*sim.Mi))
	s.play(time.Minute, time.Minute)
	s.awaitRelief(growing)
	s.awaitPodEvent(growing, "Relieved", "close to its memory limit")

	s.awaitUpdaterLoops(updater)
	for _, pod := range append(failed, stale, growing) {
		eventually(t, func() error {
			now, err := s.cluster.Kube.CoreV1().Pods(s.Name).Get(t.Context(), pod.Name, metav1.GetOptions{})
			if limit := s.PodMemoryMax(pod); err == nil && (limit < declaredLimit || limit > declaredLimit*11/10) { // a smaller excess is not worth a write
				err = fmt.Errorf("pod %s was left with %s", pod.Name, describeResources(now))
			}
			return err
		})
	}
	awaitSeries(t, p, `rightsizer_pod_resizes_total{cause="OOMKilled"}`, func(n float64) bool { return n >= 5 })
	eventually(t, func() error {
		out := s.cli("history", "single", "-n", s.Name, "-o", "json")
		return unless(strings.Contains(out.stdout, `"kind": "relief"`), "history shows no relief: "+out.stdout+out.stderr)
	})
}

func TestFirstPodOfARolloutGetsItsLimitBack(t *testing.T) {
	s := newFixture(t)
	s.shrink(map[string][]serviceEdit{"web": nil})
	s.updater()
	// The new pod never becomes ready, so it stays alone in its ReplicaSet, and the updater skips it.
	s.kubectl("", "patch", "deployment", "web", "--patch", `{"spec": {"template": {"spec": {"readinessGates": [{"conditionType": "example.com/warm"}]}}}}`)
	pods := s.awaitLimits("web", 3, shrunkLimit, shrunkLimit)
	first := pods[slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return len(pod.Spec.ReadinessGates) > 0 })]
	noError(t, s.OOMKill(t.Context(), first.Name, "app", sim.Restarted))
	s.awaitRelief(first)
}

func TestKillThatNoRecommenderSawIsRelievedHoursLater(t *testing.T) {
	s := newFixture(t)
	noError(t, s.shrink(map[string][]serviceEdit{"web": nil}).Stop())
	pod := s.pods("web", 2)[0]
	noError(t, s.BackdateResizes(t.Context(), pod.Name))
	noError(t, s.OOMKill(t.Context(), pod.Name, "app", sim.Restarted))
	s.Skip(4 * time.Hour)
	s.recommender()
	s.awaitRelief(pod)
}

func TestLeavingGivesPodsTheirDeclaredLimits(t *testing.T) {
	s := newFixture(t)
	initial := []serviceEdit{withMode(vpav1.UpdateModeInitial)}
	p := s.shrink(map[string][]serviceEdit{"off": nil, "deleted": nil, "missed": nil, "undone": initial, "shared": nil, "uninstalled": nil})
	updater := s.updater()
	other := sim.VPA(sim.Deployment("shared", 2), vpav1.UpdateModeInitial)
	other.Name, other.Spec.Recommenders = "other", []*vpav1.VerticalPodAutoscalerRecommenderSelector{{Name: "other"}}
	s.create(other)
	for _, name := range []string{"shared", "off"} {
		s.kubectl("", "patch", "vpa", name, "--type=merge", "--patch", `{"spec": {"updatePolicy": {"updateMode": "Off"}}}`)
	}
	s.kubectl("", "delete", "vpa", "deleted")
	s.kubectl("", "annotate", "deployment", "undone", "rightsizer/pin=declared")
	s.awaitLimits("off", 2, declaredLimit, declaredLimit)
	s.awaitPodEvent(s.awaitLimits("deleted", 2, declaredLimit, declaredLimit)[0], "Resized", "no VPA sizes the pod")
	s.awaitPods("undone", func(p *kuberules.Pod) bool {
		return p.Containers[0].ActualRequest.Memory == declaredLimit && p.Containers[0].ActualLimit.Memory == declaredLimit
	})

	noError(t, p.Stop())
	s.kubectl("", "delete", "vpa", "missed")
	p = s.recommender()
	s.awaitLimits("missed", 2, declaredLimit, declaredLimit)
	s.awaitUpdaterLoops(updater)
	noError(t, p.Stop())
	s.awaitLimits("uninstalled", 2, shrunkLimit, shrunkLimit)

	if out := s.cli("cleanup", "--recommender-name=default", "-n", s.Name); out.status != 0 || !strings.Contains(out.stdout, "limits of 2 pods") {
		t.Errorf("cleanup gave %+v", out)
	}
	s.awaitLimits("uninstalled", 2, declaredLimit, declaredLimit)
	s.awaitLimits("shared", 2, shrunkLimit, shrunkLimit) // which another recommender's VPA sizes
}

func TestPermissionToResizeIsNoticedWhenItComes(t *testing.T) {
	s := newFixture(t)
	p := s.shrink(map[string][]serviceEdit{"web": nil})
	s.kubectl("", "delete", "rolebinding,role", "resizer")
	eventually(t, func() error {
		return unless(strings.Contains(p.Log(), "Without the verb patch"), "the loss was not noticed")
	})
	pod, lost := s.pods("web", 2)[0], time.Now()
	noError(t, s.OOMKill(t.Context(), pod.Name, "app", sim.Restarted))
	s.awaitMemory("web", "app", shrunkLimit+sim.Mi, declaredLimit)
	if writes := s.requests(sandbox.Filter{Resource: "pods/resize", Since: lost}); len(writes) > 0 {
		t.Errorf("got the writes %+v", writes)
	}
	s.mayResize()
	s.awaitRelief(pod)
}
