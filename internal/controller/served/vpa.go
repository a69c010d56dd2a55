// Package served holds the VPAs that the recommender serves. It is all that the controller's parts share.
package served

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
)

const (
	// Resource is the plural by which the API server knows VPAs.
	Resource = "verticalpodautoscalers"
	// RequestTimeout is how long a request about one object may take.
	RequestTimeout = 30 * time.Second
	// QuietPasses is how many passes apart samples are saved that have changed nothing.
	QuietPasses = 180
)

// VPA is a VerticalPodAutoscaler that this recommender serves. Its lock guards all that follows it,
// and is never held across a request or together with another VPA's.
type VPA struct {
	Key    types.NamespacedName
	UID    types.UID
	Serial uint32 // counts the VPAs as they are met, to spread work evenly over the passes

	// Spec is the engine's VPA, for those who hold another VPA's lock.
	Spec atomic.Pointer[vpav1.VerticalPodAutoscaler]

	sync.Mutex
	Engine           *engine.Engine
	Version          string        // its latest resourceVersion
	Target           kuberules.Ref // zero if it has none
	SpecProblem      string        // why its spec cannot be used
	Created          bool          // --create-vpas made it, and still sets its mode
	Ownership        cluster.Ownership
	PolicyUnrecorded bool // its mode has been changed, and it lacks cluster.PolicyLabel
	SetsValues       bool // see cluster.SetsValues
	Opened           bool // its checkpoints have been read; nothing is counted or written before
	Gone             bool // deleted, or no longer ours

	Found   *Status // what the API server has
	Want    *Status // what it should have; nil until the first evaluation
	Events  []Event // to make when Want is written
	Moves   []Move  // to announce once the status is current, oldest first
	Queued  bool    // the writer has had its first result
	Written bool    // this process has written its status

	// Relieved is when a failing pod was last resized, in Unix seconds.
	Relieved int64

	Silent uint8 // passes since its last sample
	Pods   int32 // as of the last evaluation
	Stuck  []engine.Stuck
	Sizes  []Size           // of its containers, for the metrics
	Freed  resource.Amounts // against its template
}

// Event is a Kubernetes event about a VPA.
type Event struct {
	Type, Reason, Message string
	// Condition is the condition that it announces, if any.
	Condition vpav1.VerticalPodAutoscalerConditionType
}

// Move is a change of targets that will move pods.
type Move struct {
	Time    time.Time
	Message string
}

// SetOwnership notes how much of the VPA is the recommender's.
func (v *VPA) SetOwnership(object *vpav1.VerticalPodAutoscaler) {
	v.Ownership = cluster.OwnershipOf(object)
	v.Created = v.Ownership >= cluster.Edited
	v.SetsValues = cluster.SetsValues(object)
	v.PolicyUnrecorded = v.Created && cluster.PolicyUnrecorded(object)
}

// Latest returns the status that the VPA has or is about to get.
func (v *VPA) Latest() *Status { return cmp.Or(v.Want, v.Found) }

// InSync reports whether the API server has the wanted status.
func (v *VPA) InSync() bool {
	if v.Want == nil {
		return true
	}
	found := *v.Found
	if found.Generation == 0 && v.Written {
		found.Generation = v.Want.Generation // an older CRD drops it, which must not cause a write in every pass
	}
	return v.Want.Equal(&found)
}

// Do calls f with the lock held, unless the VPA is gone.
func (v *VPA) Do(f func()) {
	v.Lock()
	defer v.Unlock()
	if !v.Gone {
		f()
	}
}
