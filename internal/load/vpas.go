package load

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/standing"
)

// VPA is a VPA with its history.
type VPA struct {
	*vpav1.VerticalPodAutoscaler
	// Err says why it could not be decoded. Only its metadata is sure to be there then.
	Err         error
	Checkpoints []engine.Stored
	// Deleted is set by Refresh.
	Deleted bool

	// Published is Status.Recommendation at a tenth of its size. That one is nil, unless the VPA comes from [Scope.One].
	Published []engine.Published
}

// Key is the VPA's namespace and name.
func (v *VPA) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: v.Namespace, Name: v.Name}
}

// Target is KIND/NAME of its workload, or empty if it has none.
func (v *VPA) Target() string {
	if target := v.Ref(); target != (kuberules.Ref{}) {
		return target.String()
	}
	return ""
}

// Ref names its workload. It is the zero Ref if it has none.
func (v *VPA) Ref() kuberules.Ref { return kuberules.TargetOf(v.VerticalPodAutoscaler) }

// Title is NAMESPACE/KIND/NAME of its workload, or else its own namespace and name.
func (v *VPA) Title() string { return v.Namespace + "/" + cmp.Or(v.Target(), v.Name) }

// Condition returns the published condition of a type, or the zero one.
func (v *VPA) Condition(kind vpav1.VerticalPodAutoscalerConditionType) vpav1.VerticalPodAutoscalerCondition {
	for _, c := range v.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return vpav1.VerticalPodAutoscalerCondition{}
}

func newVPA(object *vpav1.VerticalPodAutoscaler, err error) *VPA {
	v := &VPA{}
	v.set(object, err)
	return v
}

// set trims an object, and keeps it.
func (v *VPA) set(object *vpav1.VerticalPodAutoscaler, err error) {
	v.VerticalPodAutoscaler, v.Err, v.Published = object, err, engine.ReadStatus(&object.Status)
	object.Status.Recommendation = nil
	for i := range object.Status.Conditions { // most VPAs say the same
		c := &object.Status.Conditions[i]
		c.Type, c.Reason, c.Message = kuberules.Intern(c.Type), kuberules.Intern(c.Reason), kuberules.Intern(c.Message)
	}
}

// Object returns the VPA with all of its status.
func (v *VPA) Object() *vpav1.VerticalPodAutoscaler {
	object := *v.VerticalPodAutoscaler
	object.Status.Recommendation = engine.WriteStatus(v.Published)
	return &object
}

// Open restores the VPA's engine, with the flags that the recommender left in its checkpoints. Those in overrides take their place.
func (v *VPA) Open(overrides engine.Flags, snapshot *engine.Snapshot) (*engine.Opened, error) {
	return engine.Open(v.VerticalPodAutoscaler, v.Published, v.Checkpoints, overrides, snapshot)
}

// decode leaves out the histograms in upstream's format where our own state says the same.
func decode(stored checkpoint.Stored) engine.Stored {
	if state := stored.CurrentState(); state != nil {
		return engine.Stored{Container: stored.Key.Container, Contents: checkpoint.Contents{State: state}}
	}
	return feed.Checkpoint(stored)
}

func (v *VPA) putCheckpoint(stored checkpoint.Stored) {
	if stored.Key.Container != "" {
		v.Checkpoints = append(v.Checkpoints, decode(stored))
	}
}

func (v *VPA) replaceCheckpoint(stored engine.Stored) {
	v.Checkpoints = slices.DeleteFunc(v.Checkpoints, func(old engine.Stored) bool { return old.Container == stored.Container })
	v.Checkpoints = append(v.Checkpoints, stored)
}

// leading returns the one that counts among the readable VPAs of a workload, or nil.
func leading(vpas []*VPA) (first *VPA) {
	for _, v := range vpas {
		if v.Err == nil && (first == nil || standing.Precedence(v.VerticalPodAutoscaler, first.VerticalPodAutoscaler) < 0) {
			first = v
		}
	}
	return first
}
