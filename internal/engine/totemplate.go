package engine

import (
	"slices"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// A release's first pod is admitted before the targets can follow its template. So any target that a limit follows
// can shrink it, and where there is no way back it stays down. This file publishes no such target without need.

// worthRaising is how many times its declared request a container must need, while its limit is ample, to get a target anyway.
const worthRaising = 2

// skipSmallRaises keeps memory at the declared request while that is neither far from the need nor in danger.
func (w *workload) skipSmallRaises() {
	const memory = resource.Memory
	for i := range w.members {
		m := &w.members[i]
		declared, need := m.Need.Declared, m.Uncapped.Memory
		if need <= declared.Request.Memory || need >= worthRaising*declared.Request.Memory {
			continue
		}
		peak := max(m.Need.Steps.Find(memory, sizing.Peak).Base, m.Need.Steps.Find(memory, sizing.Percentile).Base)
		inDanger := m.Need.KillFloor > 0 || kuberules.IsNearLimit(int64(peak), declared.Limit.Memory)
		if !inDanger && w.mayLeaveToTemplate(m, memory) {
			m.bound(sizing.Bound{Reason: sizing.NotRaised, Resource: memory, Value: declared.Request.Memory})
		}
	}
}

// leaveToTemplate publishes no target that only repeats the template.
func (w *workload) leaveToTemplate() {
	for i := range w.members {
		m := &w.members[i]
		for r := range resource.Kinds {
			declared, target := m.Need.Declared.Request.Get(r), m.Target.Get(r)
			if declared <= target && target <= resource.RoundUp(declared, m.settings.Of(r).Step) && w.mayLeaveToTemplate(m, r) {
				w.obstacle, w.leftToTemplate = w.wayBack(), true
				m.bound(sizing.Bound{Reason: sizing.LeftToTemplate, Resource: r})
			}
		}
	}
}

// mayLeaveToTemplate reports whether a limit follows a request that all pods have as declared, with no way back.
func (w *workload) mayLeaveToTemplate(m *member, r resource.Kind) bool {
	if m.Target.Get(r) == 0 || m.requestAtDeclaredLimit(r) == 0 || !w.needsWayBack() || !w.guardsWayBack(m) {
		return false
	}
	if r == resource.CPU && kuberules.BoostsCPU(w.VPA, m.Name) { // only a target ends the boost
		return false
	}
	differs := func(p *kuberules.Pod) bool {
		c := p.Container(m.Name)
		return c != nil && (c.Request.Get(r) != m.Need.Declared.Request.Get(r) || c.ActualRequest.Get(r) != c.Request.Get(r))
	}
	return !slices.ContainsFunc(w.live, differs) && w.wayBack().reason != ""
}
