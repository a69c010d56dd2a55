package sizing

import (
	"cmp"
	"time"

	"github.com/rightsizer/rightsizer/histogram"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/schedule"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// brakes is what the brakes remember. A copy of a History shares it, so a change replaces it.
type brakes struct {
	pinned resource.Amounts
	size   resource.Amounts                // that the pods had when they were last seen
	ended  [resource.Kinds]histogram.Peaks // the larger sizes before that, by when each ended
}

// Brake adds a floor for each of the owner's brakes that is set. Size is the requests that the pods have now.
// Unlike the rule, brakes run on the clock.
func (h *History) Brake(s *settings.Settings, p *Present, n *Need, size resource.Amounts, now time.Time) {
	size = inRange(size)
	h.watchSize(s, n, size, now)
	steps := len(n.Steps)
	for r := range resource.Kinds {
		if n.Uncapped.Get(r) > 0 {
			h.addBrakes(s, p, n, r, size.Get(r), now)
		}
	}
	if n.Uncapped.Memory > 0 {
		h.brakeLimit(s, p, n)
	}
	if len(n.Steps) > steps {
		n.Add()
	}
}

func (h *History) addBrakes(s *settings.Settings, p *Present, n *Need, r resource.Kind, size int64, now time.Time) {
	switch pin := (Bound{Reason: Pin, Resource: r, Detail: string(s.Pin())}); s.Pin() {
	case settings.PinCurrent:
		pin.Value = h.brakes.pinned.Get(r)
		n.add(pin)
	case settings.PinDeclared:
		pin.Value = cmp.Or(h.declared.target(p).Get(r), size) // no resize removes a request
		if request := h.undoneRequest(s, p, n, r); request > 0 {
			pin.Value = request
			n.add(Bound{Reason: Undone, Resource: r, Value: request, Detail: pin.Detail})
		}
		n.add(pin)
	default:
	}
	holds := s.Pin() == settings.PinNone && !s.Advisory
	if s.ShrinkWindow() != (schedule.Window{}) {
		window := Bound{Reason: ShrinkWindow, Resource: r}
		if open, opens := s.ShrinkWindow().Open(now); holds && !open {
			window.Value, window.Until = size, opens
		}
		n.add(window)
	}
	if s.MaxShrinkPerDay() < 1 {
		step := Bound{Reason: MaxShrink, Resource: r, Base: float64(size)}
		if holds {
			step.Value, step.Until = h.brakes.dailyStep(s, r, size, now)
		}
		n.add(step)
	}
}

// undoneRequest returns the request to which an undo takes growth back, or 0 if growth stays: where a container needs more
// than its template allows, or where a lower request would take its limit along or restart it.
func (h *History) undoneRequest(s *settings.Settings, p *Present, n *Need, r resource.Kind) int64 {
	most := h.declared.Size().Get(r)
	switch {
	case !p.Limits.Owned || p.LimitScales || !p.InPlace || r == resource.Memory && p.Restarts:
		return 0
	case r == resource.CPU && most == 0: // the nearest to none
		return s.CPU.Step
	case n.Steps.Before(r, Undone) > most:
		return 0
	}
	return h.declared.Request.Get(r)
}

// dailyStep returns the least that max-shrink-per-day allows, and until when. That is zero while pods have yet to take the step.
func (b *brakes) dailyStep(s *settings.Settings, r resource.Kind, size int64, now time.Time) (least int64, until time.Time) {
	highest, ended := b.ended[r].Max(now.Add(-seconds(day - 1)))
	if highest > float64(size) {
		until = ended.Add(seconds(day)).UTC()
	}
	least = resource.Ceil(max(highest, float64(size)) * (1 - s.MaxShrinkPerDay()))
	return min(resource.RoundUp(least, s.Of(r).Step), size), until
}

// watchSize keeps what the brakes that are on must remember, and nothing if none is.
func (h *History) watchSize(s *settings.Settings, n *Need, size resource.Amounts, now time.Time) {
	limited := s.MaxShrinkPerDay() < 1 && !s.Advisory
	if s.Pin() != settings.PinCurrent && !limited {
		if h.brakes != nil {
			h.brakes = nil
			h.milestone()
		}
		return
	}
	var before brakes
	if h.brakes != nil {
		before = *h.brakes
	}
	next := brakes{ended: before.ended}
	for r := range resource.Kinds {
		if s.Pin() == settings.PinCurrent { // growth that has been applied is not taken back while the pin lasts
			next.pinned.Set(r, max(before.pinned.Or(size).Get(r), min(n.Steps.Before(r, Pin), size.Get(r))))
		}
		if !limited {
			continue
		}
		if next.size.Set(r, size.Get(r)); size.Get(r) < before.size.Get(r) {
			next.ended[r] = keepIf(&before.ended[r], func(at time.Time) bool { return now.Sub(at) < seconds(day) })
			next.ended[r].Add(now, float64(before.size.Get(r)))
		}
	}
	if h.brakes == nil || next.pinned != before.pinned || next.size != before.size {
		h.brakes = new(next)
		h.milestone()
	}
}
