package diagnose

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
)

const inPlaceReady ConditionType = "InPlaceReady"

// InPlaceReady says what the next update will do, whether or not one is due. In modes that
// resize nothing it says what InPlaceOrRecreate would do, so that it can be read before switching.
func (w *Workload) InPlaceReady() Condition {
	if len(w.Updates) == 0 {
		return Condition{}
	}
	if len(w.Stale) > 0 {
		c := w.staleCgroups().Condition(inPlaceReady)
		c.Status = corev1.ConditionFalse
		return c
	}
	c := Condition{Type: inPlaceReady, Status: corev1.ConditionFalse}
	reason, skipped := w.IgnoredReason, w.IgnoredWhy
	if reason == "" {
		reason, skipped = w.Updater.Skips(w.Updates[0].Before)
	}
	verdict := w.WorstResize()
	var lead, next, notes string
	switch {
	case skipped != "":
		c.Reason, next = reason, "next update does nothing at all: "+skipped
	case verdict.Effect == kuberules.Refused && w.Mode == vpav1.UpdateModeInPlace:
		c.Reason, next = verdict.Reason, "next update does nothing at all, since mode InPlace never evicts and "+verdict.Why
	case verdict.Effect == kuberules.Refused && (verdict.Reason == "BestEffort" || verdict.Reason == "QoSChange"):
		c.Reason, next = verdict.Reason, "next update evicts and recreates each pod once: "+verdict.Why
	case verdict.Reason == string(kuberules.Deferred):
		c.Reason, next = verdict.Reason, "next update evicts after 5 minutes: "+verdict.Why
	case verdict.Effect == kuberules.Refused:
		c.Reason, next = verdict.Reason, "next update evicts: "+verdict.Why
	case verdict.Effect == kuberules.Restarts:
		c.Reason, next = verdict.Reason, "next update resizes in place, and restarts a container if it changes that resource: "+verdict.Why
		notes = " Such restarts ignore disruption budgets."
	case verdict.Why == "":
		c.Status, c.Reason, next = corev1.ConditionTrue, verdict.Reason, "next update resizes in place, with no restart"
	default:
		c.Status, c.Reason, next = corev1.ConditionTrue, verdict.Reason, "next update tries to resize in place, but "+verdict.Why
		if verdict.Effect == kuberules.Uncertain {
			c.Status = corev1.ConditionUnknown
		}
		if w.Mode != vpav1.UpdateModeInPlace {
			notes = " If it is refused, the updater evicts the pod."
		}
	}
	c.Warn = c.Status == corev1.ConditionFalse && (w.inPlace() || w.updatesPods() && skipped != "") && !w.RunsToEnd

	lead = "The "
	switch {
	case !w.updatesPods():
		lead = "Mode " + string(w.Mode) + " does nothing to running pods. In InPlaceOrRecreate the "
	case !w.inPlace() && skipped == "":
		c.Status, c.Reason = corev1.ConditionFalse, "ModeEvicts"
		lead = "In mode Recreate every update evicts. In InPlaceOrRecreate the "
	case w.Mode == vpav1.UpdateModeInPlace:
		c.Warn = true
		if c.Reason == "InPlace" {
			c.Reason = "MayStarve"
		}
		notes += " Mode InPlace can starve a pod: one whose resize is refused keeps its old size for good. InPlaceOrRecreate does not."
	}
	c.Message = lead + next + "." + notes + w.resizeNotes()
	return c
}

// pendingResize is the verdict of a kubelet that has turned a resize down, or the zero Verdict.
func (w *Workload) pendingResize() (verdict kuberules.Verdict) {
	for _, p := range w.Live {
		switch {
		case p.Resize == nil:
		case p.Resize.State == kuberules.Infeasible:
			return kuberules.Verdict{
				Effect: kuberules.Refused, Reason: string(kuberules.Infeasible), Why: "a pod's node can never grant its resize",
			}
		case p.Resize.State == kuberules.Deferred:
			verdict = kuberules.Verdict{
				Effect: kuberules.Refused, Reason: string(kuberules.Deferred), Why: "a pod's node has no room for its resize",
			}
		}
	}
	return verdict
}

// WorstResize judges, for each kind of pod, the resize to the present targets and a later one that raises them all.
// Without the second, the verdict would change each time the pods caught up with their targets.
func (w *Workload) WorstResize() kuberules.Verdict {
	later := w.Updater
	later.Recommendations = make([]kuberules.Recommendation, len(w.Containers))
	for i := range w.Containers {
		m := &w.Containers[i]
		rec := &later.Recommendations[i]
		rec.Container = m.Name
		for r := range resource.Kinds {
			if m.Target.Get(r) > 0 || !m.HasNumber {
				rec.Target.Set(r, max(m.Target.Get(r), m.Request.Get(r))+1)
			}
		}
	}
	worst := w.pendingResize()
	// No target goes past the template's pod-level resources. At that bound, judge a change of no given size.
	atBound := w.Next.Traits().HasPodLevel() && later.Apply(w.Next).ExceedsPodLevel()
	for _, u := range w.Updates {
		var raised *kuberules.Pod
		if !atBound && !slices.ContainsFunc(u.Before.Containers, awaitsLowerLimit) {
			raised = later.Apply(u.Before)
			raised.Node = "" // a target that fills the node is not raised either
		}
		for _, after := range [...]*kuberules.Pod{u.After, raised} {
			v := w.Updater.Cluster.Resizing(u.Before, after)
			if worst.Reason == "" || v.Effect > worst.Effect || v.Effect == worst.Effect && v.Why > worst.Why {
				worst = v
			}
		}
	}
	return worst
}

// resizeNotes names what a resize leaves behind.
func (w *Workload) resizeNotes() string {
	var notes strings.Builder
	for i := range w.Shape.Containers {
		c := &w.Shape.Containers[i]
		if sized := w.container(c.Name); c.Sidecar && sized != nil && !sized.Limits.Owned {
			notes.WriteString(" The updater skips the native sidecar " + c.Name + ".")
		} else if f, found := w.heap(c); found {
			notes.WriteString(" " + f.Evidence + " " + f.Fix)
		}
		if c.UnsizedVolume && c.Limit.Memory > 0 {
			notes.WriteString(" Container " + c.Name + " has a memory-backed emptyDir without a sizeLimit, which keeps the size of the " +
				"memory limit that its pod was created with and will not grow with a resize. Give it a sizeLimit.")
		}
	}
	return notes.String()
}

// heap finds a runtime that a resize in place leaves with its old heap.
func (w *Workload) heap(c *kuberules.Container) (f Finding, found bool) {
	if c.Restarts[resource.Memory] || !c.Runtime.WantsRestart() || c.Limit.Memory == 0 || w.RunsToEnd {
		return f, false
	}
	if sized := w.container(c.Name); sized == nil || sized.HasNumber && sized.Target.Memory == 0 {
		return f, false
	}
	return Finding{
		Kind: RuntimeNeedsRestart, Severity: WarnIf(w.inPlace()), Container: c.Name, Fix: kuberules.RestartAdvice,
		Evidence: "Container " + c.Name + " runs " + c.Runtime.Kind.String() + ", which sizes its heap by the memory limit only at start.",
		Detail:   "The heap is " + c.Runtime.DescribeShare() + ".",
	}, true
}

func (w *Workload) heaps() (all Findings) {
	for i := 0; w.Shape != nil && i < len(w.Shape.Containers); i++ {
		if f, found := w.heap(&w.Shape.Containers[i]); found {
			all = append(all, f)
		}
	}
	return all
}

// podsNamed bounds the pods that one message names.
const podsNamed = 10

// staleCgroups reads the same whether the pods are running or not.
func (w *Workload) staleCgroups() Findings {
	if len(w.Stale) == 0 {
		return nil
	}
	var names []string
	for _, p := range w.Stale[:min(len(w.Stale), podsNamed)] {
		names = append(names, p.Name)
	}
	fix := "To fix it, run: kubectl delete pod -n " + w.Updater.VPA.Namespace + " " + strings.Join(names, " ")
	if w.MayEvict {
		fix += "\nIf such a pod is in a crash loop, rightsizer evicts it itself when it has create on pods/eviction."
	}
	return Findings{{
		Kind: StalePodCgroup, Severity: Critical, Reason: string(StalePodCgroup), Pod: w.Stale[0].Name, Fix: fix,
		Evidence: "A resize reached a pod while its container was not running, so the pod's cgroup kept its old memory limit, " +
			"whatever the status shows. This is a bug of the kubelet (kubernetes/kubernetes#138760).",
	}}
}

// awaitsLowerLimit reports whether a container's spec has a memory limit that is not in force yet, and that no raise would be cut to.
func awaitsLowerLimit(c kuberules.Container) bool {
	return c.Limit.Memory > 0 && (c.ActualLimit.Memory == 0 || c.Limit.Memory < c.ActualLimit.Memory)
}
