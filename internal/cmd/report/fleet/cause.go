package fleet

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// nearEnough is how far above its target a request may be without a cause to look for.
const nearEnough = 1.1

// Cause is why pods request more than they need. Two are of one kind if they have the same Reason, or none and the same words.
type Cause struct {
	Reason sizing.Reason
	Words  string
}

// SwitchedOn reports whether a VPA applies its targets to the workload.
func (w *Workload) SwitchedOn() bool { return w.Mode != vpav1.UpdateModeOff }

// Unheld is the target without the floors that only hold it up: safety, brakes and the cluster's.
func (c *Container) Unheld(r resource.Kind) int64 {
	return min(c.Target.Get(r), c.Need.Steps.Before(r, sizing.RolledBack))
}

// findCauses fills in each container's Causes.
func (w *Workload) findCauses() {
	plan := sync.OnceValue(func() engine.Plan { return w.Engine.Plan(w.Snapshot, w.Mode) })
	for _, c := range w.Containers {
		for r := range resource.Kinds {
			switch {
			case !w.SwitchedOn():
				c.Causes[r].Words = "not switched on"
			case c.Unheld(r) < c.Target.Get(r):
				c.Causes[r] = heldBy(c.Need.Steps.Binding(r))
			case c.Target.Get(r) == 0 || float64(w.largestRequest(c.Name, r)) <= nearEnough*float64(c.Target.Get(r)):
				c.Causes[r].Words = "within 10% of the target"
			default:
				c.Causes[r] = plannedCause(new(plan()), c, r)
			}
		}
	}
}

// findPatchOnlyCPU asks what the label would give a Guaranteed pod. A resize keeps that class, and so a CPU limit that follows the request.
func (w *Workload) findPatchOnlyCPU() {
	if w.Manifest.Pod == nil || w.Manifest.Pod.QoS() != corev1.PodQOSGuaranteed {
		return
	}
	allowed := *w.Snapshot
	allowed.MayResize = true
	plan := w.Engine.Plan(&allowed, vpav1.UpdateModeInPlaceOrRecreate)
	for _, c := range w.Containers {
		if resized := plan.Container(c.Name); resized != nil && c.Target.CPU > 0 {
			// Nodes that are too full for a way back will not be once their other pods have shrunk.
			c.CPUOnlyByPatch = max(min(resized.Need.Steps.Before(resource.CPU, sizing.NoWayBack), c.Request.CPU)-c.Target.CPU, 0)
		}
	}
}

func (w *Workload) largestRequest(container string, r resource.Kind) (most int64) {
	for _, pod := range w.Pods {
		if c := pod.Container(container); c != nil {
			most = max(most, c.Request.Get(r))
		}
	}
	return most
}

func heldBy(step sizing.Step) Cause { return Cause{step.Reason, "held by " + step.Cause()} }

// plannedCause asks what the recommender publishes, and what the updater does with it.
func plannedCause(plan *engine.Plan, c *Container, r resource.Kind) Cause {
	published := plan.Container(c.Name)
	if published != nil && (published.Target.Get(r) == 0 || published.Target.Get(r) > c.Target.Get(r)) {
		if by := published.Need.Steps.Binding(r); by.Reason == sizing.HPALeftOut {
			return Cause{by.Reason, "left alone under " + by.Detail + ", unless rightsizer/hpa-policy is fit"}
		} else if by.Reason != 0 {
			return heldBy(by)
		}
		term := published.Need.Steps.Term(r)
		return Cause{term.Reason, "sized for the template's limits, as " + term.String() + "; rightsizer patch changes those too"}
	}
	if c.Sidecar || c.Injected {
		return Cause{Words: "in a sidecar, which upstream's updater skips"}
	}
	for _, p := range plan.Pods {
		switch instance := p.Pod.Container(c.Name); {
		case instance == nil || instance.Request.Get(r) <= c.Target.Get(r):
		case p.Outcome == engine.Stranded || p.Outcome == engine.AtNextStart:
			return Cause{Words: "waiting for new pods, because " + p.Why}
		}
	}
	return Cause{Words: "due to be resized"}
}
