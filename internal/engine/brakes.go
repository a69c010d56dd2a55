package engine

import (
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Braked is true while one of the owner's brakes or the lack of a way back holds a target up, or a pin is set. docs/conditions.md lists the reasons.
const Braked vpav1.VerticalPodAutoscalerConditionType = "Braked"

// Pinned is the reason of Braked while a pin is set.
const Pinned = "Pinned"

// brake applies the owner's brakes to a container's need.
func (w *workload) brake(m *member) {
	size := m.floor
	if !m.running && w.applies() { // what the next pod would have got
		size = w.previous(m).Or(size)
	}
	m.history.Brake(m.settings, &m.Present, &m.Need, size, w.Now)
}

// describeBrake words the brake that holds a resource, as the rest of "held by".
func (m *member) describeBrake(r resource.Kind) (reason, what string) {
	brake := m.binding(r)
	until := " until " + brake.Until.Add(time.Minute-time.Second).Format("2006-01-02 15:04 MST")
	switch {
	case brake.Reason == sizing.Pin:
		return Pinned, brake.Cause() + " until the pin is removed"
	case brake.Reason == sizing.ShrinkWindow && brake.Until.IsZero():
		return "ShrinkWindow", brake.Cause() + ", which never opens"
	case brake.Reason == sizing.ShrinkWindow:
		return "ShrinkWindow", brake.Cause() + until
	case brake.Until.IsZero():
		return "MaxShrinkPerDay", brake.Cause() + " until a day after its pods have shrunk to that"
	}
	return "MaxShrinkPerDay", brake.Cause() + until
}

// showsPins reports whether a status has been worked out with the pins that the records have now.
func (e *Engine) showsPins(status *vpav1.VerticalPodAutoscalerStatus, published []Published, s *Snapshot) bool {
	says := slices.ContainsFunc(status.Conditions, func(c vpav1.VerticalPodAutoscalerCondition) bool { return c.Type == Braked && c.Reason == Pinned })
	if says != slices.ContainsFunc(e.records, func(r *Record) bool { return r.Sized() && pinned(r.settings) }) {
		return false
	}
	if !slices.ContainsFunc(e.records, func(r *Record) bool { return r.settings.Pin() == settings.PinDeclared }) {
		return true
	}
	// The reason does not tell one pin from another, but a pin at the declared size shows in the targets.
	result := e.Recommend(s)
	return !slices.ContainsFunc(result.Containers, func(c Container) bool {
		shown, _ := Find(published, c.Name)
		for r := range resource.Kinds {
			if shown.Target.Get(r) < min(c.Target.Get(r), c.Need.Declared.Request.Get(r)) {
				return true
			}
		}
		return false
	})
}

func pinned(s *settings.Settings) bool {
	return s.Pin() == settings.PinCurrent || s.Pin() == settings.PinDeclared
}

func describePin(container string, pin settings.Pin) string {
	return "Container " + container + " is pinned at its " + string(pin) + " size, and can only grow from there."
}

func (w *workload) braked() Condition {
	var f findings
	for i := range w.members {
		if m := &w.members[i]; pinned(m.settings) {
			f.add(Pinned, false, describePin(m.Name, m.settings.Pin()))
		}
	}
	for i := range w.members {
		m := &w.members[i]
		for r := range resource.Kinds {
			if m.binding(r).Reason.IsBrake() {
				reason, what := m.describeBrake(r)
				f.add(reason, false, "Container "+m.Name+": "+r.String()+" is held at "+r.Format(m.Target.Get(r))+" by "+what+".")
			}
		}
	}
	w.describeObstacle(&f)
	return f.condition(Braked)
}
