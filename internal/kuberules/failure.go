package kuberules

import (
	"hash/fnv"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// FailureKind says how a container ended.
type FailureKind uint8

// The kinds of failure.
const (
	OOMKill  FailureKind = iota
	Eviction             // by the kubelet, for memory
	Crash                // any other end with an error
)

// Failure is an end of a container that it did not choose, or an exit with an error.
type Failure struct {
	ID             uint64 // the same whenever, and in whichever shape, the failure is seen
	Kind           FailureKind
	Pod, Container string
	PodUID         types.UID // empty for an eviction, and for a kill that only Prometheus knows
	Revision       Revision  // of its pod
	Time           time.Time // never later than the moment it was first seen
	// Started is when the instance that failed had started; zero if unknown.
	Started  time.Time
	ExitCode int32
	// Request and Limit are those that were in force, which for a kill in a stale pod cgroup are lower than the status shows.
	// They are zero if the pod was resized before the failure was first seen, but for a request that a kill is known to have had.
	Request, Limit resource.Amounts
	// Usage is the memory that the kubelet saw at an eviction, and otherwise the last sample, or 0.
	Usage int64
	// Resized tells that a Request or Limit of zero is unknown, and not that the container has none.
	Resized bool
	// Unnamed tells that the kubelet named no container in an eviction. Container is then a guess, and Usage its last sample.
	Unnamed bool
	// Live tells that the failure was seen as it happened, whatever its node's clock says.
	Live bool
}

// KillID makes the ID of an OOM kill or a crash. Its upper half depends on the pod's name alone,
// so that a source which knows no more than that can recognise the kill.
func KillID(pod string, instance uint32) uint64 { return Hash(pod)&^math.MaxUint32 | uint64(instance) }

// RunID identifies a run by the name of its Job, or of its pod if it has none.
func RunID(job string) uint64 { return Hash(job) | 1 }

// RefusedShrink is a lower memory limit that a kubelet would not apply. The updater evicts such a pod, often between two passes.
type RefusedShrink struct {
	Pod  *Pod // as it was then
	Time time.Time
}

// Hash is the hash that IDs are made of. They are stored, so it never changes.
func Hash(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text))
	return h.Sum64()
}
