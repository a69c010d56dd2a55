package nodetest

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/node"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

// fillMemory leaves the guest 200Mi, which is less than the kubelet evicts at. It does so from outside any pod.
const fillMemory = `mkdir -p /ballast && mount -t tmpfs -o size=100% ballast /ballast && ` +
	`fallocate -l $(awk '/^MemAvailable/ { print $2 - 200 * 1024 }' /proc/meminfo)k /ballast/file`

// N6. The pod is within its request, so the kubelet has no container to blame, as when its statistics miss a fast jump.
func TestEvictionThatNamesNoContainerIsReported(t *testing.T) {
	f := newSerialFixture(t)
	f.recommender()
	f.deploy("web", vpav1.UpdateModeInPlaceOrRecreate, node.Script("app", "128Mi", "memory=50"))
	pod, _ := f.running("web")
	f.awaitTarget("web", 128*sim.Mi, 128*sim.Mi)

	defer f.relieveNode()
	_, err := shared.Shell(t.Context(), fillMemory)
	noError(t, err)
	f.awaitEvent("Evicted Pod/"+pod.Name, "The node was low on resource: memory")
	f.awaitCondition("web", "OutOfMemory=True Evicted", "named no container")
}

// relieveNode undoes fillMemory, and waits until pods can be scheduled again.
func (f *fixture) relieveNode() {
	f.t.Helper()
	_, err := shared.Shell(f.t.Context(), "umount /ballast")
	noError(f.t, err)
	f.eventually(func(ctx context.Context) error {
		n, err := shared.Kube.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, c := range n.Status.Conditions {
			if c.Type == corev1.NodeMemoryPressure && c.Status != corev1.ConditionFalse || len(n.Spec.Taints) > 0 {
				return fmt.Errorf("the node has %s=%s and the taints %v", c.Type, c.Status, n.Spec.Taints)
			}
		}
		return nil
	})
}

// N6. The updater loops far more often than the recommender, so the refusal and the eviction fall within one pass.
func TestRefusedShrinkIsReportedAndNotTriedAgain(t *testing.T) {
	f := newFixture(t)
	f.deploy("web", vpav1.UpdateModeInPlaceOrRecreate, node.Script("app", "512Mi", "memory=50", "write=/data/file:250"))
	f.awaitLog("web", "did write")
	first, _ := f.running("web")
	f.recommender("--warm-up=0s", "--recommender-interval=1m")
	updater := f.updater()

	f.awaitPod("web", func(pod *corev1.Pod) bool { return pod.UID != first.UID })
	f.awaitCondition("web", "ResizeStuck=True ShrinkRefused")
	f.awaitLog("web", "did write")
	f.awaitLimit("web", 512*sim.Mi, 512*sim.Mi) // The replacement has room for its cache, even if it was admitted with less.
	resizes := f.writes("", "pods/resize")
	f.awaitLoops(updater, 3)
	if evictions, more := f.writes("", "pods/eviction"), f.writes("", "pods/resize")-resizes; evictions != 1 || more != 0 {
		t.Errorf("got %d evictions and %d further resizes, want 1 and 0", evictions, more)
	}
}
