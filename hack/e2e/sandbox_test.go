package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

// With no rightsizer in it, this test tells a fault of the sandbox from one of the product.
func TestSandboxCarriesTheStockVPA(t *testing.T) {
	s := newScene(t)
	s.SetClock(time.Now().Add(-3 * sim.Day))
	pods := s.deploy("web", 2, vpav1.UpdateModeInPlaceOrRecreate, sim.Steady(0.5, 1000*sim.Mi), sim.Container("app", "cpu=100m memory=4Gi", "memory=4Gi"))
	s.stockRecommender()
	s.play(sim.Day, time.Hour)
	s.awaitMemory("web", "app", 1100*sim.Mi, 1300*sim.Mi)

	s.admissionController()
	s.updater()
	eventually(t, func() error { return resizedInPlace(s, "web", pods, 1100*sim.Mi, 1300*sim.Mi) })
	if got := s.requests(sandbox.Filter{Resource: "pods/resize", Writes: true}); len(got) < len(pods) {
		t.Errorf("the audit log has %d resizes of %d pods", len(got), len(pods))
	}

	noError(t, s.OOMKill(t.Context(), pods[0].Name, "app", sim.Restarted))
	s.awaitMemory("web", "app", 1500*sim.Mi, 2000*sim.Mi)
}

// resizedInPlace complains unless the given pods still run, each with a memory
// request in force that is within [least, most] and equals its limit, and no CPU limit.
func resizedInPlace(s *scene, workload string, before []*corev1.Pod, least, most int64) error {
	for _, pod := range s.pods(workload, len(before)) {
		if !slices.ContainsFunc(before, func(old *corev1.Pod) bool { return old.UID == pod.UID }) {
			s.t.Fatalf("pod %s is new", pod.Name)
		}
		inForce := pod.Status.ContainerStatuses[0].Resources
		memory := inForce.Requests.Memory()
		if memory.Value() < least || memory.Value() > most || !memory.Equal(*inForce.Limits.Memory()) || !inForce.Limits.Cpu().IsZero() {
			return fmt.Errorf("pod %s has requests %v and limits %v", pod.Name, inForce.Requests, inForce.Limits)
		}
	}
	return nil
}
