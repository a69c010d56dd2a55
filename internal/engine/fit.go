package engine

import (
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// A capped target moves only once it has gained room of 5% and 10m or 10Mi. The use of a quota, the size
// of DaemonSets and a limit's ratio all wobble, and each move of a memory target resizes pods.
const capSlack, capSlackUnits = 1.05, 10

// measure is what a budget counts of each container.
type measure uint8

const (
	requests measure = iota
	limits
	// scaledLimits are limits as the upstream components reckon them against a LimitRange: by their
	// ratio, even under RequestsOnly.
	scaledLimits
)

// fit adds floors and caps until a pod with them can be created, scheduled and resized.
func (w *workload) fit() {
	if w.shape == nil {
		return
	}
	for r := range resource.Kinds {
		w.fitLimitRange(r)
		w.fitPod(r)
	}
	w.fitAutopilot()
	w.fitNode()
	w.fitQuotas()
	w.fitFreeRoom()
	for r := range resource.Kinds {
		w.keepStill(r)
		w.holdIfRefused(r)
	}
}

func (w *workload) fitLimitRange(r resource.Kind) {
	l := &w.limits
	for i := range w.members {
		m := &w.members[i]
		m.atLeast(r, l.Min.Get(r), sizing.LimitRangeMin)
		if ratio := l.MaxRatio.Get(r); ratio > 0 && m.Present.Ratio[r] == 0 {
			limit := m.Present.Limit.Get(r)
			if m.Present.Limits.Owned { // a new pod starts with the declared one
				limit = m.Need.Declared.Limit.Get(r)
			}
			m.atLeast(r, roundUp(r, float64(limit)*1000/float64(ratio)), sizing.LimitRangeMin)
		} else if ratio > 0 && w.forManifest && r == resource.Memory { // its limit may have to stay above the request
			m.atLeast(r, roundUp(r, float64(m.Need.Size.Limit.Memory)*1000/float64(ratio)), sizing.LimitRangeMin)
		}
	}
	// The upstream VPA holds a Pod-type minimum against the containers that it sizes at admission, and those alone.
	if least := l.PodMin.Get(r); least > 0 {
		var sum int64
		w.eachAdmitted(r, func(m *member) { sum += m.Target.Get(r) })
		if sum < least {
			w.eachAdmitted(r, func(m *member) {
				m.atLeast(r, roundUp(r, float64(m.Target.Get(r))*float64(least)/float64(sum)), sizing.LimitRangeMin)
			})
		}
	}
	if most := l.Max.Get(r); most > 0 {
		for i := range w.members {
			w.members[i].atMost(r, float64(most)/max(w.members[i].ratio[r], 1), cause{reason: sizing.LimitRangeMax})
		}
	}
	if most := l.PodMax.Get(r); most > 0 {
		for _, counted := range [...]measure{requests, limits, scaledLimits} {
			w.share(r, most, counted, cause{reason: sizing.LimitRangeMax})
		}
	}
}

func (w *workload) fitPod(r resource.Kind) {
	t := w.next.Traits()
	if limit := t.PodLimit.Get(r); limit > 0 {
		for i := range w.members {
			if m := &w.members[i]; m.Present.LimitScales {
				m.atMost(r, float64(limit)/max(m.ratio[r], 1), cause{reason: sizing.PodResources})
			}
		}
	}
	if request := t.PodRequest.Or(t.PodLimit).Get(r); request > 0 {
		w.share(r, request, requests, cause{reason: sizing.PodResources})
	}
}

func (w *workload) fitNode() {
	if w.engine.options.flags.IgnoreNodeSize || w.Cluster.Serverless(w.Pods) {
		return
	}
	t := w.next.Traits()
	var want resource.Amounts
	for r := range resource.Kinds {
		fixed, sized, _ := w.sum(r, requests)
		want.Set(r, int64(fixed+sized))
	}
	var room resource.Amounts
	var ok bool
	why := cause{reason: sizing.NodeSize, detail: "the largest node that the pod may run on, after DaemonSets"}
	if ref := w.VPA.Spec.TargetRef; w.Kind == "DaemonSet" && ref != nil {
		why.detail = "the smallest of its nodes, after other DaemonSets"
		room, ok = w.Cluster.DaemonRoom(w.VPA.Namespace, ref.Name)
	} else {
		room, ok = w.Cluster.Room(t.Placement, want.Plus(t.Overhead))
	}
	for r := range resource.Kinds {
		if left := room.Minus(t.Overhead).Get(r); ok && want.Get(r) > left && t.PodRequest.Get(r) == 0 {
			w.share(r, left, requests, why)
		}
	}
}

// sized returns the member whose target becomes the container's request, or nil if the request stays.
func (w *workload) sized(c *kuberules.Container, r resource.Kind) *member {
	if m := w.member(c.Name); m != nil && (!c.Sidecar || w.MayResize) && m.Target.Get(r) > 0 {
		return m
	}
	return nil
}

func (w *workload) member(name string) *member {
	for i := range w.members {
		if w.members[i].Name == name {
			return &w.members[i]
		}
	}
	return nil
}

// eachAdmitted visits the members that the upstream admission controller sizes.
func (w *workload) eachAdmitted(r resource.Kind, visit func(*member)) {
	for i := range w.shape.Containers {
		if c := &w.shape.Containers[i]; !c.Injected && !c.Sidecar && w.sized(c, r) != nil {
			visit(w.sized(c, r))
		}
	}
}

// weight is how much of a budget one unit of the member's target takes; 0 if its part is fixed.
func (w *workload) weight(m *member, r resource.Kind, counted measure) float64 {
	switch {
	case m == nil || counted == limits && !m.Present.LimitScales && !(w.forManifest && m.Present.Ratio[r] > 0):
		return 0
	case counted == requests:
		return 1
	}
	return m.ratio[r]
}

// sum adds up a pod: what no target changes, what the targets come to, and what their bases do.
func (w *workload) sum(r resource.Kind, counted measure) (fixed, sized, base float64) {
	for i := range w.shape.Containers {
		c := &w.shape.Containers[i]
		m := w.sized(c, r)
		switch weight := w.weight(m, r, counted); {
		case weight > 0:
			sized, base = sized+weight*float64(m.Target.Get(r)), base+weight*float64(m.base(r))
		case counted == requests:
			fixed += float64(c.Request.Get(r))
		default:
			fixed += float64(w.admittedLimit(c, r))
		}
	}
	return fixed, sized, base
}

// admittedLimit returns the limit that a container's successor starts with, or its own if that is higher.
func (w *workload) admittedLimit(c *kuberules.Container, r resource.Kind) int64 {
	if m := w.member(c.Name); m != nil && m.Present.Limits.Owned && !w.forManifest {
		return max(c.Limit.Get(r), m.Need.Declared.Limit.Get(r))
	}
	return c.Limit.Get(r)
}

// share fits a pod into a budget. Each container keeps its base, and all get the same part of the growth that
// they ask for. Once they have it nothing is left, so the result stands when it has been applied.
func (w *workload) share(r resource.Kind, budget int64, counted measure, why cause) {
	fixed, sized, base := w.sum(r, counted)
	if fixed+sized <= float64(budget) || sized <= base {
		return
	}
	part := max(float64(budget)-fixed-base, 0) / (sized - base)
	for i := range w.shape.Containers {
		if m := w.sized(&w.shape.Containers[i], r); w.weight(m, r, counted) > 0 {
			m.atMost(r, float64(m.base(r))+part*float64(m.Target.Get(r)-m.base(r)), why)
		}
	}
}

// previous returns a member's published target.
func (w *workload) previous(m *member) resource.Amounts {
	published, _ := Find(w.engine.published, m.Name)
	return published.Target
}

// keepStill leaves the capped targets where they were, or at the present requests, if none would gain much.
// It holds all or none: room that one declined would go to the others in a second resize.
func (w *workload) keepStill(r resource.Kind) {
	stay := func(m *member) (amount int64, capped bool) {
		by := m.binding(r).Reason
		return max(m.base(r), w.previous(m).Get(r)), m.Target.Get(r) > 0 && by.OfCluster() && by.IsCap()
	}
	for i := range w.members {
		target := w.members[i].Target.Get(r)
		amount, capped := stay(&w.members[i])
		if capped && float64(target) >= float64(amount)*capSlack && target >= amount+capSlackUnits*unit(r) {
			return
		}
	}
	for i := range w.members {
		m := &w.members[i]
		if amount, capped := stay(m); capped {
			by := m.binding(r)
			m.atMost(r, float64(amount), cause{reason: by.Reason, detail: by.Detail})
		}
	}
}

// holdIfRefused keeps the present requests if the targets, after all caps, break a Pod-type minimum or ratio.
func (w *workload) holdIfRefused(r resource.Kind) {
	least, ratio := w.limits.PodMin.Get(r), w.limits.PodMaxRatio.Get(r)
	if least == 0 && ratio == 0 {
		return
	}
	var target, present int64
	w.eachAdmitted(r, func(m *member) { target, present = target+m.Target.Get(r), present+m.floor.Get(r) })
	fixedRequest, request, _ := w.sum(r, requests)
	fixedLimit, limit, _ := w.sum(r, limits)
	if (target >= least || target >= present) && (ratio == 0 || (fixedLimit+limit)*1000 <= (fixedRequest+request)*float64(ratio)) {
		return
	}
	for i := range w.members {
		m := &w.members[i]
		if m.Target.Get(r) > 0 {
			m.bound(sizing.Bound{Reason: sizing.LimitRangeRule, Resource: r, Value: m.floor.Get(r)})
		}
	}
}

// fitBounds keeps the bounds within a Pod-type LimitRange. The upstream VPA would scale each list that is outside it by a
// factor of its own, after which a target can lie outside its bounds and the pod is updated every minute.
func (w *workload) fitBounds(r resource.Kind) {
	least, most := w.limits.PodMin.Get(r), w.limits.PodMax.Get(r)
	if w.shape == nil || least == 0 && most == 0 {
		return
	}
	fixed, target, _ := w.sum(r, scaledLimits)
	var lower, upper float64
	w.eachAdmitted(r, func(m *member) { lower += float64(m.Lower.Get(r)) })
	for i := range w.shape.Containers {
		if m := w.sized(&w.shape.Containers[i], r); m != nil {
			upper += m.ratio[r] * float64(m.Upper.Get(r))
		}
	}
	for i := range w.members {
		m := &w.members[i]
		if most > 0 && fixed+upper > float64(most) {
			m.Upper.Set(r, m.Target.Get(r))
		}
		if lower < float64(least) || most > 0 && fixed+target > float64(most) {
			m.Lower.Set(r, m.Target.Get(r))
		}
	}
}
