package e2e

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// copied is the template that teams copy from each other: limits 16 and 20 times their requests.
func copied() corev1.Container {
	return sim.Container("app", "cpu=100m memory=128Mi", "cpu=2 memory=2Gi")
}

// withoutVPA creates a Deployment of two replicas whose container app uses so many Mi.
func (s *fixture) withoutVPA(name string, mebibytes float64, app corev1.Container, sidecars ...corev1.Container) {
	s.t.Helper()
	d := sim.Deployment(name, 2, app)
	d.Spec.Template.Spec.InitContainers = sidecars
	s.Use(name, "app", sim.Steady(0.2, mebibytes*sim.Mi))
	s.create(d)
	s.pods(name, 2)
}

// switchOn has created VPAs watch some Deployments for two days, and then labels the namespace. It returns the updater.
func (s *fixture) switchOn(names ...string) *sandbox.Process {
	s.t.Helper()
	s.allowCreatingVPAs("namespaces", "list,watch")
	s.allowCreatingVPAs("verticalpodautoscalers", "create,delete,patch")
	s.mayResize()
	s.admissionController()
	s.recommender("--create-vpas")
	for _, name := range names {
		s.awaitVPA(createdName(name), exists)
	}
	s.play(2*sim.Day, 2*time.Hour)
	s.kubectl("", "label", "namespace", s.Name, "rightsizer/mode=InPlaceOrRecreate")
	for _, name := range names {
		s.awaitMode(name, vpav1.UpdateModeInPlaceOrRecreate)
	}
	return s.updater()
}

// sized checks a container's memory in force, in Mi, in both pods of a workload.
func (s *fixture) sized(workload, container string, request, limit int64) error {
	for _, pod := range s.pods(workload, 2) {
		p := kuberules.NewPod(pod)
		if c := p.Container(container); p.Resize != nil || c.ActualRequest.Memory != request*sim.Mi || c.ActualLimit.Memory != limit*sim.Mi {
			return fmt.Errorf("pod %s: %s has %+v < %+v, want %dMi < %dMi", pod.Name, container, c.ActualRequest, c.ActualLimit, request, limit)
		}
	}
	return nil
}

// playUntil moves the clock until check passes, since a limit is lowered only after a time without harm.
func (s *fixture) playUntil(check func() error) {
	s.t.Helper()
	eventually(s.t, func() error {
		s.play(10*time.Minute, 5*time.Minute)
		return check()
	})
}

// wantSteady fails if, as hours pass, anybody writes to a pod's size or a VPA's spec.
func (s *fixture) wantSteady(updater *sandbox.Process) {
	s.t.Helper()
	s.awaitUpdaterLoops(updater)
	since := time.Now()
	s.play(3*time.Hour, 20*time.Minute)
	s.awaitUpdaterLoops(updater)
	for _, resource := range []string{"pods/resize", "pods/eviction", "verticalpodautoscalers"} {
		if got := s.requests(sandbox.Filter{Resource: resource, Writes: true, Since: since}); len(got) > 0 {
			s.t.Errorf("usage is steady, yet: %+v", got)
		}
	}
}

// resizesOf counts the writes of the updater and the recommender to a pod's size.
func (s *fixture) resizesOf(pod *corev1.Pod) int {
	writes := s.requests(sandbox.Filter{Resource: "pods/resize", Writes: true})
	return len(slices.DeleteFunc(writes, func(r sandbox.Request) bool { return r.Name != pod.Name }))
}

func (s *fixture) wantNoRestart(workloads ...string) {
	s.t.Helper()
	for _, name := range workloads {
		if counts := s.Counts(name); counts.Deleted+counts.OOMKills+counts.Crashes > 0 {
			s.t.Errorf("%s was disturbed: %+v", name, counts)
		}
	}
}

func TestTheModeLabelAloneGivesGuaranteedMemoryWithNoFight(t *testing.T) {
	s := newFixture(t)
	s.withoutVPA("large", 1100, copied())
	s.withoutVPA("small", 200, copied())
	s.withoutVPA("outgrown", 1900, copied())
	updater := s.switchOn("large", "small", "outgrown")
	shaped := func() error {
		return errors.Join(s.sized("large", "app", 1320, 1320), s.sized("small", "app", 240, 240), s.sized("outgrown", "app", 2280, 2280))
	}
	s.playUntil(shaped)
	s.wantSteady(updater)
	s.wantNoRestart("large", "small", "outgrown")

	// A later pod starts with its template's limit.
	s.awaitAdmitted("small", "cpu=200m memory=240Mi < cpu=2 memory=2Gi")
	// The simulator measures a pod as it starts. One that was near its limit even before its first write would get a relief, in a write of its own.
	s.Use("outgrown", "app", sim.Steady(0.2, 1000*sim.Mi))
	s.kubectl("", "delete", "pods", "--all")
	s.awaitPods("outgrown", func(p *kuberules.Pod) bool { return p.Containers[0].ActualLimit.Memory > 2*sim.Gi })
	s.Use("outgrown", "app", sim.Steady(0.2, 1900*sim.Mi))
	s.playUntil(shaped)
	s.wantSteady(updater)
	for _, name := range []string{"large", "small", "outgrown"} {
		for _, pod := range s.pods(name, 2) {
			if limit, writes := kuberules.NewPod(pod).Containers[0].ActualLimit.CPU, s.resizesOf(pod); limit < 1000*1000 || writes > 2 {
				t.Errorf("the new pod %s got %d writes, and has a CPU limit of %dm on a node of 1000 cores", pod.Name, writes, limit)
			}
		}
	}
}

func TestAKillUnderAUsersVPAIsNotMultipliedByTheRatio(t *testing.T) {
	s := newFixture(t)
	s.mayResize()
	s.admissionController()
	pods := s.service("web", sim.Steady(0.2, 1100*sim.Mi), []corev1.Container{copied()})
	s.recommender()
	s.play(time.Hour, 30*time.Minute)
	noError(t, s.OOMKill(t.Context(), pods[0].Name, "app", sim.Restarted))
	updater := s.updater() // only now, so that the kill is at the template's size
	// With a request above 2Gi, the next pod would be admitted with a limit above the ceiling.
	s.playUntil(func() error {
		for _, pod := range s.pods("web", 2) {
			if c := kuberules.NewPod(pod).Containers[0]; c.ActualRequest.Memory != 2*sim.Gi || c.ActualLimit.Memory < 3*sim.Gi || c.ActualLimit.Memory > 4*sim.Gi {
				return fmt.Errorf("pod %s has %s", pod.Name, describeResources(pod))
			}
		}
		return nil
	})
	s.wantSteady(updater)
	if vpa := s.vpa("web"); vpa.Generation != 1 {
		t.Errorf("the user's VPA was edited: %+v", vpa.Spec)
	}
}

func TestUndoRestoresRequestAndLimitEachToTheTemplates(t *testing.T) {
	s := newFixture(t)
	s.withoutVPA("web", 500, sim.Container("app", "cpu=1 memory=4Gi", "cpu=2 memory=8Gi"))
	updater := s.switchOn("web")
	s.playUntil(func() error { return s.sized("web", "app", 600, 600) })
	if out := s.cli("undo", "-n", s.Name, "--wait"); out.status != 0 {
		t.Errorf("undo gave %+v", out)
	}
	s.awaitPods("web", func(p *kuberules.Pod) bool { return p.Containers[0].ActualLimit.CPU == 2000 })
	noError(t, s.sized("web", "app", 4096, 8192))
	s.awaitAdmitted("web", "cpu=1 memory=4Gi < cpu=2 memory=8Gi")
	s.wantSteady(updater)
	s.wantNoRestart("web")
}

func TestNoLimitFallsWhilePausedOrOutsideTheShrinkWindow(t *testing.T) {
	s := newFixture(t)
	brakes := map[string]string{"paused": "rightsizer/pin=current", "closed": "rightsizer/shrink-window=0 0 29 2 * for 1m"}
	for name, brake := range brakes {
		s.withoutVPA(name, 200, copied())
		s.kubectl("", "annotate", "deployment", name, brake)
	}
	s.withoutVPA("free", 200, copied())
	updater := s.switchOn("paused", "closed", "free")
	s.kubectl("", "rollout", "restart", "deployment")
	noError(t, s.Settle(t.Context()))
	s.playUntil(func() error { return s.sized("free", "app", 240, 240) })
	s.wantSteady(updater)
	for name := range brakes {
		s.awaitPods(name, func(p *kuberules.Pod) bool { return p.Containers[0].ActualLimit.Memory == 2*sim.Gi })
	}
	eventually(t, func() error {
		out := s.cli("history", "-n", s.Name, "deployment/free")
		return unless(strings.Contains(out.stdout, "memory 2Gi to 240Mi"), "history shows no limit: "+out.stdout+out.stderr)
	})
	s.kubectl("", "annotate", "deployment", "paused", "rightsizer/pin-")
	s.playUntil(func() error { return s.sized("paused", "app", 240, 240) })
}

// inject adds a container to the new pods of a workload after the VPA's webhook has run, as a mesh does.
func (s *fixture) inject(workload string, container corev1.Container) {
	s.t.Helper()
	added, err := json.Marshal(container)
	noError(s.t, err)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{
				UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
				Patch: fmt.Appendf(nil, `[{"op": "add", "path": "/spec/containers/-", "value": %s}]`, added),
			}
			_ = json.NewEncoder(w).Encode(review) // fails only if the API server has gone
		}
	}))
	s.t.Cleanup(server.Close)
	_, err = s.cluster.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(s.t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "zz-injector-" + s.Name}, // webhooks run in the order of these names
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "injector.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Name}},
			ObjectSelector:    sim.Selector(workload),
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, metav1.CreateOptions{})
	noError(s.t, err)
	probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: sim.Selector(workload).MatchLabels}, Spec: sim.Template(workload, copied()).Spec}
	eventually(s.t, func() error {
		pod, err := s.cluster.Kube.CoreV1().Pods(s.Name).Create(s.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return errors.Join(err, unless(len(pod.Spec.Containers) == 2, "the API server does not call the injector yet"))
	})
}

func TestNativeAndInjectedSidecarsAreResizedInPlace(t *testing.T) {
	s := newFixture(t)
	proxy := sim.Container("proxy", "cpu=100m memory=128Mi", "cpu=2 memory=1Gi")
	s.inject("injected", proxy)
	proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	names := []string{"native", "injected"}
	for _, name := range names {
		s.Use(name, "proxy", sim.Steady(0.03, 150*sim.Mi))
	}
	s.withoutVPA("native", 500, copied(), proxy)
	s.withoutVPA("injected", 500, copied())
	updater := s.switchOn(names...)
	shaped := func() (err error) {
		for _, name := range names {
			err = errors.Join(err, s.sized(name, "app", 600, 600), s.sized(name, "proxy", 180, 180))
		}
		return err
	}
	s.playUntil(shaped)
	s.wantSteady(updater)
	s.wantNoRestart(names...)

	s.kubectl("", "delete", "pods", "--all")
	s.playUntil(shaped)
	s.wantSteady(updater)
	for _, name := range names {
		for _, pod := range s.pods(name, 2) {
			if request, writes := kuberules.NewPod(pod).Container("proxy").ActualRequest.CPU, s.resizesOf(pod); request != 30 || writes > 2 {
				t.Errorf("the new pod %s got %d writes, and its proxy requests %dm", pod.Name, writes, request)
			}
		}
	}
}
