package patch

import (
	"math"

	"github.com/rightsizer/rightsizer/internal/sizing"
)

// KeepSmallChanges sets each amount that changes by less than MinChange back to the cluster's. A patch
// still names it, since it replaces an earlier one. Write compares with the checkout's amounts instead.
func (p *Plan) KeepSmallChanges() {
	for _, change := range p.Changes {
		for i, c := range change.Containers {
			change.Containers[i].To = withoutSmall(c.From, c.To, p.minChange(change))
		}
	}
}

// minChange is zero where an HPA's new target is worked out from the exact requests.
func (p *Plan) minChange(change Change) float64 {
	if len(change.Scalers) > 0 {
		return 0
	}
	return p.options.MinChange
}

// withoutSmall returns the new size with the old amounts where they differ by less than a share. Setting or
// removing an amount is never small. Memory's request and limit stay or change together.
func withoutSmall(from, to sizing.Size, share float64) sizing.Size {
	small := func(a, b int64) bool { return a == b || a > 0 && b > 0 && math.Abs(float64(b-a)) < share*float64(a) }
	if small(from.Request.Memory, to.Request.Memory) && small(from.Limit.Memory, to.Limit.Memory) {
		to.Request.Memory, to.Limit.Memory = from.Request.Memory, from.Limit.Memory
	}
	if small(from.Request.CPU, to.Request.CPU) && (to.Limit.CPU == 0 || from.Request.CPU <= to.Limit.CPU) {
		to.Request.CPU = from.Request.CPU
	}
	if small(from.Limit.CPU, to.Limit.CPU) && from.Limit.CPU >= to.Request.CPU {
		to.Limit.CPU = from.Limit.CPU
	}
	return to
}
