package e2e

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

func recreating(_ *appsv1.Deployment, vpa *vpav1.VerticalPodAutoscaler) {
	vpa.Spec.UpdatePolicy.UpdateMode = new(vpav1.UpdateModeRecreate)
}

// withoutSurge leaves no rollout to keep room for.
func withoutSurge(d *appsv1.Deployment) {
	d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
}

func requesting(bytes int64) func(*kuberules.Pod) bool {
	return func(p *kuberules.Pod) bool { return p.Containers[0].ActualRequest.Memory == bytes }
}

func TestGrowthOnAFullNodeLeavesNoPodPending(t *testing.T) {
	s := newFixture(t)
	s.admissionController()
	other := s.fixture(t) // whose pods the recommender does not serve
	neighbour := sim.Deployment("neighbour", 1, sim.Container("app", "cpu=100m memory=5Gi", ""))
	s.service("web", sim.Steady(0.1, 2*sim.Gi), appContainer("cpu=100m memory=1Gi", ""), recreating, func(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) {
		s.ownNode("cpu=4 memory=8Gi", &d.Spec.Template.Spec, &neighbour.Spec.Template.Spec)
		withoutSurge(d)
	})
	other.create(neighbour)
	other.pods("neighbour", 1)
	s.recommender("--warm-up=0s")
	s.updater()
	s.awaitPods("web", requesting(1536*sim.Mi))
	s.awaitReason("web", engine.Capped, "FreeRoom", "1.5Gi")
}

func TestExitsWithZeroBringGrowthOnAFullNodeAsFarAsItFits(t *testing.T) {
	s := newFixture(t)
	s.admissionController()
	containers := appContainer("cpu=100m memory=4Gi", "memory=4Gi")
	containers[0].LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
	neighbour := sim.Deployment("neighbour", 1, sim.Container("app", "cpu=100m memory=12Gi", ""))
	s.service("web", sim.Steady(0.1, 500*sim.Mi), containers, func(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) {
		s.ownNode("cpu=4 memory=16Gi", &d.Spec.Template.Spec, &neighbour.Spec.Template.Spec)
	})
	s.recommender("--warm-up=0s")
	s.updater()
	s.awaitPods("web", requesting(600*sim.Mi))
	s.create(neighbour)
	s.pods("neighbour", 1)

	pod := s.pods("web", 2)[0]
	for range 3 {
		s.Skip(20 * time.Second)
		noError(t, s.Exit(t.Context(), pod.Name, "app", 0, sim.Restarted))
	}
	s.awaitPods("web", requesting(2*sim.Gi))
	vpa := s.awaitReason("web", engine.Capped, "FreeRoom")
	if c := conditionOf(vpa, engine.RolledBack); c.Status != corev1.ConditionFalse {
		t.Errorf("half of the declared size gives %+v", c)
	}
	if evictions := s.requests(sandbox.Filter{Verb: "create", Resource: "pods/eviction"}); len(evictions) > 0 {
		t.Errorf("got the evictions %+v", evictions)
	}
}

func TestEvictionsStopWhileTheWebhookIsUnreachable(t *testing.T) {
	s := newFixture(t)
	s.admissionController() // which goes on renewing its lease
	webhooks := s.cluster.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	webhook, err := webhooks.Get(t.Context(), "vpa-webhook-"+s.Name, metav1.GetOptions{})
	noError(t, err)
	noError(t, webhooks.Delete(t.Context(), webhook.Name, metav1.DeleteOptions{}))
	s.service("web", sim.Steady(0.1, 500*sim.Mi), appContainer("cpu=100m memory=4Gi", ""), recreating)
	s.recommender("--warm-up=0s")
	s.awaitMemory("web", "app", 600*sim.Mi, 600*sim.Mi)
	s.updater()
	vpa := s.awaitReason("web", engine.NotApplied, engine.UpdatesFail, "did not see them")
	if target := recommendationOf(vpa, "app").Target; len(target) > 0 {
		t.Errorf("the target is still %v", target)
	}

	// A second workload shows that the updater has made several more loops.
	s.service("later", sim.Steady(0.1, 500*sim.Mi), appContainer("cpu=100m memory=4Gi", ""), recreating)
	s.awaitReason("later", engine.NotApplied, engine.UpdatesFail)
	evictions := s.requests(sandbox.Filter{Verb: "create", Resource: "pods/eviction"})
	if len(evictions) < 4 || len(evictions) > 10 {
		t.Errorf("two workloads had %d evictions", len(evictions))
	}
	t.Logf("two workloads had %d evictions", len(evictions))

	webhook.ResourceVersion = ""
	_, err = webhooks.Create(t.Context(), webhook, metav1.CreateOptions{})
	noError(t, err)
	eventually(t, func() error { // until the API server calls it again
		pod := s.pods("web", 2)[0]
		if kuberules.NewPod(pod).Admitted {
			return nil
		}
		return fmt.Errorf("the webhook did not see pod %s (%w)", pod.Name, s.cluster.Delete(t.Context(), pod))
	})
	s.awaitPods("web", requesting(600*sim.Mi))
}

func TestARolloutsFirstPodKeepsItsLimitUntilTheUpdaterCanReachIt(t *testing.T) {
	s := newFixture(t)
	s.admissionController()
	s.service("web", sim.Steady(0.1, 500*sim.Mi), appContainer("cpu=100m memory=4Gi", "memory=4Gi"), func(_ *appsv1.Deployment, vpa *vpav1.VerticalPodAutoscaler) {
		vpa.Spec.UpdatePolicy.MinReplicas = nil
	})
	s.recommender("--warm-up=0s")
	s.updater()
	vpa := s.awaitReason("web", engine.Braked, engine.NoWayBack, "first pod of a rollout", "pods/resize would free 3.41Gi")
	if target := recommendationOf(vpa, "app").Target; !target.Memory().IsZero() {
		t.Errorf("the target is %s, which would bind a release that declares more", target.Memory())
	}
	s.update(vpa, func() { vpa.Spec.UpdatePolicy.MinReplicas = new(int32(1)) })
	s.awaitPods("web", requesting(600*sim.Mi))
}

func TestUndoFillsAQuotaThatLeavesNoRoomForARollout(t *testing.T) {
	s := newFixture(t)
	s.admissionController()
	s.mayRead("resourcequotas")
	s.create(&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: corev1.ResourceQuotaSpec{Hard: sim.Resources("requests.memory=8Gi")}})
	s.service("web", sim.Steady(0.1, 500*sim.Mi), appContainer("cpu=100m memory=4Gi", "memory=4Gi"))
	s.recommender("--warm-up=0s")
	s.updater()
	s.awaitPods("web", requesting(600*sim.Mi))
	s.kubectl("", "annotate", "vpa/web", "rightsizer/pin=declared")
	s.awaitPods("web", requesting(4*sim.Gi))
}
