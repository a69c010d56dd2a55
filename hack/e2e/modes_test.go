package e2e

import (
	"errors"
	"net/http"
	"path"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/front"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

func createdName(deployment string) string { return "rightsizer-deployment-" + deployment }

// oversized creates a Deployment that has 4Gi and uses 500Mi, with a mode label unless that is empty.
func (s *fixture) oversized(name string, replicas int32, mode string) {
	s.t.Helper()
	d := sim.Deployment(name, replicas, limited("4Gi"))
	if mode != "" {
		d.Labels = map[string]string{cluster.ModeLabel: mode}
	}
	s.Use(name, "app", sim.Steady(0.1, 500*sim.Mi))
	s.create(d)
	s.pods(name, int(replicas))
}

// awaitMode waits until a Deployment's created VPA has a mode, is still ours, and has the status that goes with its spec.
func (s *fixture) awaitMode(deployment string, mode vpav1.UpdateMode) *vpav1.VerticalPodAutoscaler {
	s.t.Helper()
	return s.awaitVPA(createdName(deployment), func(vpa *vpav1.VerticalPodAutoscaler) bool {
		observed := vpa.Status.ObservedGeneration
		return kuberules.Mode(vpa) == mode && cluster.Created(vpa) && observed != nil && *observed == vpa.Generation
	})
}

func (s *fixture) awaitMemoryRequest(workload string, replicas int, bytes int64) {
	s.t.Helper()
	eventually(s.t, func() error {
		other := func(pod *corev1.Pod) bool { return kuberules.NewPod(pod).Containers[0].ActualRequest.Memory != bytes }
		return unless(!slices.ContainsFunc(s.pods(workload, replicas), other), "a pod of "+workload+" has another request")
	})
}

func TestALabelSwitchesANamespaceOnWithoutAPass(t *testing.T) {
	s := newFixture(t)
	s.allowCreatingVPAs("namespaces", "list,watch")
	s.allowCreatingVPAs("verticalpodautoscalers", "create,delete,patch")
	s.admissionController()
	s.oversized("web", 2, "")
	s.oversized("single", 1, "")
	s.oversized("evicting", 1, "Recreate")
	s.oversized("kept", 2, "off")
	s.oversized("typo", 2, "Sometimes")
	p := s.recommender("--create-vpas")
	for _, name := range []string{"web", "single", "kept", "typo"} {
		s.awaitMemory(createdName(name), "app", 600*sim.Mi, 600*sim.Mi)
	}
	s.awaitMode("evicting", vpav1.UpdateModeRecreate)
	s.play(2*sim.Day, 2*time.Hour)
	s.awaitCondition(createdName("web"), vpav1.LowConfidence, "")
	noError(t, p.Stop())
	p = s.onePass("--create-vpas")
	updater := s.updater()

	s.kubectl("", "label", "namespace", s.Name, "rightsizer/mode=InPlaceOrRecreate")
	s.awaitMemoryRequest("web", 2, 600*sim.Mi)
	s.awaitMemoryRequest("typo", 2, 600*sim.Mi)
	s.awaitMemoryRequest("single", 1, 600*sim.Mi)
	s.awaitReason(createdName("typo"), "InvalidSettings", "BadMode", "Deployment typo", `"Sometimes"`)
	s.awaitReason(createdName("evicting"), engine.InPlaceReady, "SingleReplica")
	s.awaitMode("kept", vpav1.UpdateModeOff)
	if policy := s.awaitMode("web", vpav1.UpdateModeInPlaceOrRecreate).Spec.UpdatePolicy; policy.MinReplicas == nil {
		t.Error("without minReplicas the updater skips the first pod of a rollout")
	}
	s.awaitVPAEvent(createdName("web"), "ModeChanged", "Off to InPlaceOrRecreate")
	s.awaitVPAEvent(createdName("web"), "TargetChanged", "memory 4Gi to 600Mi")
	awaitLogged(t, p, `workload="Deployment/web" change="app: memory 4Gi to 600Mi`)
	s.awaitUpdaterLoops(updater)
	for name, resizes := range map[string]int{"web": 2, "single": 1, "evicting": 0, "kept": 0} {
		s.wantCounts(name, sim.Counts{Resizes: resizes})
	}

	// A pin works from any level, and leaves the VPA ours.
	s.kubectl("", "annotate", "vpa", createdName("single"), "rightsizer/pin=declared")
	s.kubectl("", "annotate", "deployment", "web", "rightsizer/pin=declared")
	s.awaitMemoryRequest("single", 1, 4*sim.Gi)
	s.awaitMemoryRequest("web", 2, 4*sim.Gi)
	braked := `rightsizer_vpa_braked{namespace="` + s.Name + `",vpa="` + createdName("web") + `",reason="Pinned"}`
	awaitSeries(t, p, braked, func(n float64) bool { return n == 1 })
	s.kubectl("", "annotate", "namespace", s.Name, "rightsizer/pin=declared")
	s.awaitMemoryRequest("typo", 2, 4*sim.Gi)

	// A reset is in the checkpoint at once, so that a crash does not bring the history back.
	s.kubectl("", "annotate", "deployment", "kept", "rightsizer/reset="+time.Now().UTC().Format(time.RFC3339))
	eventually(t, func() error {
		saved, err := s.checkpoints().Get(t.Context(), createdName("kept")+"-app", metav1.GetOptions{})
		return errors.Join(err, unless(saved.Status.TotalSamplesCount == 0, "the checkpoint still has its samples"))
	})

	// A bound and an annotation leave the mode to the label. A VPA whose updatePolicy a user has set keeps it when the label goes.
	s.kubectl("", "annotate", "vpa", createdName("web"), "rightsizer/warm-up=1h")
	s.kubectl("", "patch", "vpa", createdName("web"), "--type=merge",
		`--patch={"spec": {"resourcePolicy": {"containerPolicies": [{"containerName": "*", "minAllowed": {"memory": "1Gi"}}]}}}`)
	taken := s.vpa(createdName("typo"))
	s.update(taken, func() { taken.Spec.UpdatePolicy.MinReplicas = new(int32(2)) })
	s.kubectl("", "label", "namespace", s.Name, "rightsizer/mode-")
	s.awaitMode("web", vpav1.UpdateModeOff)
	if policy := s.awaitMode("single", vpav1.UpdateModeOff).Spec.UpdatePolicy; policy.MinReplicas != nil {
		t.Errorf("mode Off kept minReplicas %d", *policy.MinReplicas)
	}
	if mode := kuberules.Mode(s.vpa(createdName("typo"))); mode != vpav1.UpdateModeInPlaceOrRecreate {
		t.Errorf("the user's VPA went to mode %s", mode)
	}
}

func TestAModeWaitsForItsStatusAcrossACrash(t *testing.T) {
	s := newFixture(t)
	s.allowCreatingVPAs("namespaces", "list,watch")
	s.allowCreatingVPAs("verticalpodautoscalers", "create,delete")
	s.oversized("web", 2, "")
	name := createdName("web")
	noError(t, mirror.Mirror[mirror.Decoded[*vpav1.VerticalPodAutoscaler]]{
		Source: mirror.Custom[vpav1.VerticalPodAutoscaler](s.cluster.VPA.AutoscalingV1().RESTClient(), s.Name, "verticalpodautoscalers"), Drop: func(types.NamespacedName) {},
		Put: func(decoded mirror.Decoded[*vpav1.VerticalPodAutoscaler]) {
			vpa := decoded.Value
			if target := recommendationOf(vpa, "app").Target; kuberules.Mode(vpa) != vpav1.UpdateModeOff && target.Memory().Value() < 4*sim.Gi {
				t.Errorf("during warm-up, mode %s came with the target %s", kuberules.Mode(vpa), target.Memory())
			}
		},
	}.Start(t.Context()))

	// The first recommender's change of the spec never arrives.
	var sent atomic.Bool
	kubeconfig, err := front.Serve(t.Context(), s.cluster, func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPatch || path.Base(r.URL.Path) != name || r.URL.Query().Has("dryRun") {
				apiServer.ServeHTTP(w, r)
				return
			}
			sent.Store(true)
			<-r.Context().Done()
		})
	})
	noError(t, err)
	p := s.recommender("--create-vpas", "--kubeconfig="+kubeconfig)
	s.awaitMemory(name, "app", 600*sim.Mi, 600*sim.Mi)

	s.kubectl("", "label", "deployment", "web", "rightsizer/mode=Recreate")
	refused := s.awaitReason(name, "InvalidSettings", "BadMode", "Recreate", "get and patch")
	if target := recommendationOf(refused, "app").Target; target.Memory().Value() != 600*sim.Mi {
		t.Errorf("a mode that cannot be set changed the target to %s", target.Memory())
	}
	s.kubectl("", "create", "role", "patcher", "--resource=verticalpodautoscalers", "--verb=patch")
	s.kubectl("", "create", "rolebinding", "patcher", "--role=patcher", "--serviceaccount=kube-system:vpa-recommender")
	eventually(t, func() error { return unless(sent.Load(), "the mode has not been sent") })
	p.Kill()
	if target := recommendationOf(s.vpa(name), "app").Target; target.Memory().Value() != 4*sim.Gi {
		t.Errorf("the mode was sent while the target was %s", target.Memory())
	}

	s.recommender("--create-vpas")
	s.awaitMode("web", vpav1.UpdateModeRecreate)
	s.awaitCondition(name, "InvalidSettings", "")
	s.kubectl("", "label", "deployment", "web", "rightsizer/mode-")
	s.awaitMode("web", vpav1.UpdateModeOff)
	s.awaitMemory(name, "app", 600*sim.Mi, 600*sim.Mi)
}
