package sizing

import (
	"cmp"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

const (
	// The memory target may reach these multiples of the anchor: always, after an OOM kill, and in a loop of kills.
	// The last holds for a limit that follows the target too.
	usageCeiling, killCeiling, loopCeiling = 2, 4, 16
	// Within those, it may reach these multiples of the level of the kill.
	killRaise, loopRaise = 2, 3
	// A probation proves its peak with this much headroom.
	provenHeadroom = 1.2
)

// MemoryCeiling is the bound on the memory target, in bytes.
type MemoryCeiling struct {
	// Anchor is the largest size that rightsizer did not cause: the owner's template, the proven size, a declared heap,
	// minAllowed or the pod's floor.
	Anchor int64
	// Proven is the size that the container has shown to need for itself.
	Proven int64
	// Most is the highest target that is allowed now; 0 if there is no ceiling.
	Most int64
}

// MostLimit is the highest memory limit that may follow from a target.
func (c MemoryCeiling) MostLimit() int64 { return loopCeiling * c.Anchor }

// ceiling bounds every loop in which a higher limit invites higher usage, without having to recognise the loop.
type ceiling struct {
	proven  int64
	granted int64 // the last target, which the ceiling does not take back
	// original is the owner's own size while the template has one that rightsizer recommended, or was never seen; else 0.
	original  int64
	since     int64 // when the first target was given; 0 before that
	limit     mark  // the highest limit of the last hour, since a sample can be older than a shrink
	probation probation
	passed    passed
}

// redeclare follows the template's memory. One that rises to what was recommended is rightsizer's own doing, as after a patch.
// One that stays far below it is the owner's, and lets usage take the target no higher than it is.
func (c *ceiling) redeclare(before, now int64) {
	switch {
	case now > before && now <= scale(c.granted, templateRise) && now*usageCeiling > c.granted:
		c.original = cmp.Or(c.original, max(before, 1))
	case now > before, now <= c.original:
		c.original = 0
	}
}

// RaisedFrom tells the size from which patch has raised the template, if the template says so. Call it after Declare.
func (h *History) RaisedFrom(anchor int64) {
	if anchor = min(anchor, maxAmount); anchor > 0 && anchor != h.ceiling.original {
		h.ceiling.original = anchor
		h.revision++
	}
}

// Published tells a History that was just loaded the memory target of its VPA, which the ceiling then does not take back.
func (h *History) Published(target int64) {
	if target = min(target, maxAmount); target > h.ceiling.granted {
		h.ceiling.granted = target
		h.revision++
	}
}

// addCeiling caps the memory that usage and the program call for. It lowers neither the present request nor the last target.
func (h *History) addCeiling(s *settings.Settings, p *Present, n *Need) {
	const memory = resource.Memory
	n.Add()
	c, wanted := &h.ceiling, n.Size.Request.Memory
	h.prove(s, p, wanted)
	n.Ceiling = MemoryCeiling{Anchor: h.anchor(s, p), Proven: c.proven}
	if !s.GrowthCap || s.MaxAllowed.Memory > 0 {
		c.granted = wanted
		return
	}
	if request := h.mostScaledRequest(s, p, n); request > 0 {
		n.add(Bound{Reason: LimitCeiling, Resource: memory, Value: request})
		if !p.Limits.Owned {
			wanted = min(wanted, request)
		}
	}
	n.Ceiling.Most = h.mostMemory(s, p, n)
	most := max(n.Ceiling.Most, min(c.granted, wanted))
	// A ceiling that has only crept up is not worth a restart, unless the container is short of memory.
	if restarts(s, p) && wanted > c.granted && most < scale(c.granted, firstRaise) && h.killBump(s, p).Value == 0 && !n.nearlyFull(s, c.granted) {
		most = c.granted
	}
	n.add(Bound{Reason: Ceiling, Resource: memory, Value: most, Base: float64(n.Ceiling.Anchor)})
	c.granted = min(wanted, most)
	n.Ceiling.Most = max(n.Ceiling.Most, c.granted)
}

// mostScaledRequest returns the request from which upstream would scale a limit past the ceiling, or 0 if it scales none.
// Where that is corrected at once, the request may at least reach the declared limit.
func (h *History) mostScaledRequest(s *settings.Settings, p *Present, n *Need) int64 {
	ratio, least := p.Ratio[resource.Memory], max(p.Request.Memory, s.Memory.Step)
	if p.Limits.Owned {
		ratio, least = p.Limits.AdmittedRatio, max(least, h.declared.Limit.Memory)
	}
	if ratio <= 1 || s.Advisory {
		return 0
	}
	return max(int64(float64(n.Ceiling.MostLimit())/ratio)/s.Memory.Step*s.Memory.Step, least)
}

// prove updates the proven size. Wanted is the target without a ceiling.
func (h *History) prove(s *settings.Settings, p *Present, wanted int64) {
	c := &h.ceiling
	if c.since == 0 && !h.declared.Known && c.original == 0 { // With no template to go by, trust the pods on first sight.
		peak, _ := h.peak(s)
		c.original = max(p.Request.Memory, resource.Ceil(peak), h.highestKill(s.WindowSeconds()).level)
	}
	if p.Limit.Memory == 0 {
		c.proven = max(c.proven, h.survived(s, c.since == 0))
	}
	c.since = cmp.Or(c.since, future)
	// A container that calls for more than it began with may only be following its limit.
	callsFor := float64(c.passed.peak)*(1+max(s.Memory.Margin, s.PeakMargin)) + float64(p.Volumes)
	if callsFor <= float64(c.passed.request)*memoryRise {
		c.proven = max(c.proven, min(c.passed.request, scale(c.passed.peak, provenHeadroom)))
	}
	c.passed = passed{}
	c.proven = min(c.proven, max(wanted, p.Request.Memory))
}

func (h *History) anchor(s *settings.Settings, p *Present) int64 {
	c := &h.ceiling
	needs := max(c.proven, p.Runtime.Footprint())
	if p.Limit.Memory == 0 && p.setsLimit() { // its first limit will decide its heap
		needs = max(needs, p.Runtime.LimitFor(c.proven))
	}
	declared := cmp.Or(c.original, h.declared.Size().Memory)
	return max(declared, needs+p.Volumes, s.MinAllowed.Memory, resource.Ceil(s.Memory.PodFloor), leastMemory)
}

func (h *History) mostMemory(s *settings.Settings, p *Present, n *Need) int64 {
	anchor := n.Ceiling.Anchor
	most := max(usageCeiling*anchor, min(killRaise*h.highestKill(s.WindowSeconds()).level, killCeiling*anchor))
	for _, e := range h.failures.entries() {
		if e.cannotStay && h.left(e.at, bumpLasts) > 0 {
			most = max(most, min(loopRaise*e.level, loopCeiling*anchor))
		}
	}
	most = max(most-most%s.Memory.Step, s.Memory.Step)
	// Where the target sets no limit, usage within the anchor gets its margins, however large they are set.
	for _, reason := range [...]Reason{Percentile, Peak} {
		term := n.Steps.Find(resource.Memory, reason)
		if (s.Advisory || p.Limit.Memory == 0 || !p.setsLimit()) && term.Base <= float64(anchor) {
			most = max(most, resource.RoundUp(term.Value, s.Memory.Step))
		}
	}
	if p.Manifest {
		most = max(most, h.declared.Limit.Memory)
	}
	return max(most, p.Request.Memory)
}
