package engine

import (
	"math"
	"slices"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// member is a container on its way from need to target.
type member struct {
	Container
	record      *Record
	history     *sizing.History
	settings    *settings.Settings
	restartsFor [resource.Kinds]bool
	onTrial     string // the pod that is first to get a lower limit, once that is known
	running     bool   // a pod has it on a node

	// floor is what its running pods have now, below which no cap of the cluster pushes it.
	floor resource.Amounts
	// granted is a second floor, while a cap may only hold back raises.
	granted resource.Amounts
	// smallest stands in for floor while it is set.
	smallest resource.Amounts
	// ratio is limit ÷ request at its largest, and 0 without a limit.
	ratio  [resource.Kinds]float64
	demand [resource.Kinds]sizing.Demand // of its HPAs
}

// cause is the reason of a bound, with the name of what is behind it.
type cause struct {
	reason sizing.Reason
	detail string
}

// size gives each container the bounds that come from its history, its HPAs and its brakes.
func (w *workload) size() {
	w.room.members = slices.Grow(w.room.members[:0], len(w.engine.records))
	w.members = w.room.members
	for _, r := range w.engine.records {
		if r.Sized() {
			w.members = append(w.members, member{Container: Container{Name: r.name}, record: r, history: &r.history, settings: r.settings})
		}
	}
	for i := range w.members {
		m := &w.members[i]
		w.observe(m)
		w.tryLimit(m)
		m.Need = m.history.Advance(m.settings, m.Present, w.room.stepsOf(i))
	}
	w.scale()
	for i := range w.members {
		m := &w.members[i]
		w.leaveAlone(m)
		w.brake(m)
		m.Recommendation = m.Need.Recommend(m.settings)
	}
}

// bound adds a bound, and decides the size again.
func (m *member) bound(b sizing.Bound) {
	m.Need.Add(b)
	m.Recommendation = m.Need.Recommend(m.settings)
}

// atLeast adds a floor under a request.
func (m *member) atLeast(r resource.Kind, amount int64, reason sizing.Reason) {
	if m.Target.Get(r) > 0 && amount > 0 {
		m.bound(sizing.Bound{Reason: reason, Resource: r, Value: amount})
	}
}

// atMost adds a cap of the cluster on a request, in whole units and not below its base.
// With no room at all and no request today, the resource is left out.
func (m *member) atMost(r resource.Kind, amount float64, why cause) {
	most := max(int64(min(amount+1e-6, math.MaxInt64/2))/unit(r)*unit(r), m.base(r))
	if most < m.Target.Get(r) {
		m.bound(sizing.Bound{Reason: why.reason, Resource: r, Value: most, Detail: why.detail})
	}
}

// base is the part of a target that no cap of the cluster takes away.
func (m *member) base(r resource.Kind) int64 {
	minAllowed, _ := m.settings.Allowed()
	return min(m.Target.Get(r), max(m.smallest.Or(m.floor).Get(r), m.granted.Get(r), minAllowed.Get(r)))
}

// binding returns the step that has the last word on a request, or the zero Step if that is the need itself.
func (c *Container) binding(r resource.Kind) sizing.Step { return c.Need.Steps.Binding(r) }

// unit is the step of what is published.
func unit(r resource.Kind) int64 {
	if r == resource.CPU {
		return 1
	}
	return 1 << 20
}

func roundUp(r resource.Kind, amount float64) int64 {
	return int64(math.Ceil(amount/float64(unit(r)))) * unit(r)
}
