package served

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// Size is what a container uses and has, each at its highest among the pods. An amount that is unknown is zero.
type Size struct {
	Container             string
	Usage, Request, Limit resource.Amounts
	// TargetLimit is the limit that its pods are to have.
	TargetLimit resource.Amounts
	FailedTrial *engine.FailedTrial // nil without one
	// Gathering is the usage of the pass that is under way.
	Gathering resource.Amounts
}

// Size returns a container's Size, or nil if the last evaluation gave it no recommendation.
func (v *VPA) Size(container string) *Size {
	if i := slices.IndexFunc(v.Sizes, func(s Size) bool { return s.Container == container }); i >= 0 {
		return &v.Sizes[i]
	}
	return nil
}

// SetSizes takes the requests and limits from an evaluation.
func (v *VPA) SetSizes(containers []engine.Container) {
	if !slices.EqualFunc(v.Sizes, containers, func(s Size, c engine.Container) bool { return s.Container == c.Name }) {
		sizes := make([]Size, len(containers))
		for i := range containers {
			sizes[i] = ptr.Deref(v.Size(containers[i].Name), Size{Container: containers[i].Name})
		}
		v.Sizes = sizes
	}
	for i := range containers {
		v.Sizes[i].Request, v.Sizes[i].Limit = containers[i].Present.Request, containers[i].Present.Limit
		v.Sizes[i].TargetLimit = containers[i].Sizes.Target.Limit
		v.Sizes[i].FailedTrial = containers[i].FailedTrial()
	}
}

// Use notes a container's usage in the pass that is under way.
func (v *VPA) Use(container string, usage resource.Amounts) {
	if s := v.Size(container); s != nil {
		s.Gathering = s.Gathering.Max(usage)
	}
}

// EndPass makes the usage that has been gathered the current one. A container without a
// new sample keeps its last, unless its pods are gone or samples have stopped coming.
func (v *VPA) EndPass() {
	for i := range v.Sizes {
		if s := &v.Sizes[i]; s.Gathering != (resource.Amounts{}) || v.Pods == 0 || v.Latest().Is(MetricsUnavailable) {
			s.Usage, s.Gathering = s.Gathering, resource.Amounts{}
		}
	}
}
