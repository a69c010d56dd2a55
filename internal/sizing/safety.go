package sizing

import (
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// addSafety adds the floors that failures, the template and a short history call for.
func (h *History) addSafety(s *settings.Settings, p *Present, n *Need, r resource.Kind) {
	of, u := s.Of(r), h.usage(r)
	atLeast := func(b Bound) {
		b.Resource, b.Value = r, resource.RoundUp(b.Value, of.Step)
		if b.Value > 0 {
			n.add(b)
		}
	}
	atLeast(Bound{Reason: RolledBack, Value: n.Rollback.Least.Get(r), Until: n.Rollback.Until})
	if at := h.templateRose[r]; !s.Advisory && at > 0 && h.left(at, raiseLasts) > 0 {
		atLeast(Bound{Reason: TemplateRaised, Value: h.declared.target(p).Get(r), Left: seconds(h.left(at, raiseLasts))})
	}

	n.Warm[r] = h.warm(s, u, p)
	n.LowConfidence = n.LowConfidence || !n.Warm[r]
	if r == resource.Memory {
		u.held.highest = max(u.held.highest, h.ceiling.granted)
	} else {
		u.held.highest = max(u.held.highest, u.held.target)
	}
	if !of.NeverShrink {
		u.held.highest = 0
	}
	if s.Pin() == settings.PinDeclared { // the rest only keeps the present size
		return
	}
	if r == resource.Memory {
		h.addShapedFloor(s, p, n)
	}
	present := p.Request.Get(r)
	if r == resource.CPU {
		present = resource.RoundUp(present, of.Step)
	}
	if left := h.left(h.inherited.at, day); r == resource.Memory && !s.Advisory && left > 0 {
		atLeast(Bound{Reason: Takeover, Value: h.inherited.value, Left: seconds(left)})
	}
	if of.NeverShrink {
		n.add(Bound{Reason: NeverShrink, Resource: r, Value: max(present, u.held.highest)})
	}
	if s.Advisory {
		present = 0
	}
	if hours := u.clock.hours; !n.Warm[r] {
		left := max(s.WarmUpSeconds-hours*hour, min(s.WarmUpSeconds, hour))
		n.add(Bound{Reason: WarmUp, Resource: r, Value: present, Base: float64(hours), Left: seconds(left)})
	}
}

// warm reports whether warm-up is over. A CronJob's runs stand in for the hours of one day, and a longer warm-up must also have passed.
func (h *History) warm(s *settings.Settings, u *usage, p *Present) bool {
	observed := u.clock.now() - u.clock.first()
	switch {
	case s.WarmUpSeconds == 0:
		return true
	case p.Loading:
		return false
	case p.CronJob && h.runs[warmUpRuns-1] != 0 && (s.WarmUpSeconds <= day || observed >= s.WarmUpSeconds):
		return true
	}
	return u.clock.hours*hour >= s.WarmUpSeconds && observed >= min(s.WarmUpSeconds, hour)
}
