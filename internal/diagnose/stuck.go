package diagnose

import (
	"cmp"
	"slices"
	"strings"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// gravity lists the reasons for being stuck from the least grave to the gravest. Any other is less grave still.
var gravity = [...]string{
	string(kuberules.NotInForce), string(kuberules.InProgress), string(kuberules.Deferred), string(kuberules.Failed),
	kuberules.NodeTooSmall, string(kuberules.Infeasible), string(StalePodCgroup),
}

// Stuck counts the pods whose update is stuck for one reason.
type Stuck struct {
	Reason string
	Pods   int
}

// StuckResizes counts the pods whose resize does not take effect, and those that the updater
// would update but does not. The gravest reason comes first.
func (w *Workload) StuckResizes() (stuck []Stuck) {
	for _, p := range w.Live {
		reason := w.whyStuck(p)
		if i := slices.IndexFunc(stuck, func(s Stuck) bool { return s.Reason == reason }); i >= 0 {
			stuck[i].Pods++
		} else if reason != "" {
			stuck = append(stuck, Stuck{Reason: reason, Pods: 1})
		}
	}
	slices.SortFunc(stuck, func(a, b Stuck) int {
		return cmp.Or(slices.Index(gravity[:], b.Reason)-slices.Index(gravity[:], a.Reason), cmp.Compare(a.Reason, b.Reason))
	})
	return stuck
}

// whyStuck returns the reason for which a pod is stuck, or "".
func (w *Workload) whyStuck(p *kuberules.Pod) string {
	switch {
	case p.Stuck(w.Now):
		return string(p.Resize.State)
	case slices.Contains(w.Stale, p):
		return string(StalePodCgroup)
	case !w.updatesPods() || w.RunsToEnd:
		return ""
	}
	reason, _ := w.Updater.Skips(p)
	if reason == "" && w.Mode != vpav1.UpdateModeInPlace {
		return ""
	}
	if due, _ := w.Updater.Due(p, w.Now); !due {
		return ""
	}
	if reason != "" {
		return reason
	}
	// A resize that the API server refuses leaves no trace on the pod, and this mode does not evict instead.
	if verdict := w.Updater.Cluster.Resizing(p, w.Updater.Apply(p)); verdict.Effect == kuberules.Refused {
		return verdict.Reason
	}
	return ""
}

// ResizeStuck words what StuckResizes has counted.
func (w *Workload) ResizeStuck(stuck []Stuck) Condition {
	return w.stuckFindings(stuck).Condition("ResizeStuck")
}

func (w *Workload) stuckFindings(stuck []Stuck) (all Findings) {
	for _, s := range stuck {
		if s.Reason == string(StalePodCgroup) { // it has a finding of its own
			all.Add(s.Reason, true, "A resize did not reach a pod's cgroup. InPlaceReady names the pod and the fix.")
			continue
		}
		pod := w.Live[slices.IndexFunc(w.Live, func(p *kuberules.Pod) bool { return w.whyStuck(p) == s.Reason })]
		all = append(all, Finding{
			Kind: StuckResize, Severity: Warning, Reason: s.Reason, Pod: pod.Name, Node: pod.Node,
			Evidence: w.describeStuck(s.Reason), Detail: w.stuckDetail(s, pod), Fix: stuckFix(s.Reason),
		})
	}
	if w.ShrinkPaused {
		all.Add(sizing.ShrinkRefused.Capped(), true, "In the last hour a kubelet refused to lower a memory limit below usage and file cache. "+
			"The condition RolledBack says what is kept, and until when.")
	}
	return all
}

func (w *Workload) stuckDetail(s Stuck, pod *kuberules.Pod) string {
	detail := "It concerns " + units.Count(s.Pods, "pod") + ", such as " + pod.Name
	if pod.Resize != nil && !pod.Resize.Since.IsZero() {
		detail += ", for " + units.Duration(w.Now.Sub(pod.Resize.Since))
	}
	if pod.Resize != nil && pod.Resize.Message != "" {
		detail += ": " + strings.TrimSuffix(pod.Resize.Message, ".")
	}
	return detail + "."
}

func stuckFix(reason string) string {
	switch kuberules.ResizeState(reason) {
	case kuberules.Infeasible, kuberules.Deferred:
		return "Request less, make room on the node, or delete the pod so that its replacement is scheduled elsewhere."
	default:
		return "A pod that replaces it starts at the target."
	}
}

func (w *Workload) describeStuck(reason string) string {
	_, skipped := w.Updater.Skips(w.Live[0])
	var what, evicts string
	switch kuberules.ResizeState(reason) {
	case kuberules.NotInForce:
		return "A pod's spec differs from the resources in force, and its kubelet has not said why."
	case kuberules.Infeasible:
		what, evicts = "A resize is Infeasible: the pod's node can never grant it.", "at once"
	case kuberules.Failed:
		what, evicts = "A resize has failed with an Error, as it does when a memory limit is lowered below usage and file cache.", "at once"
		if w.ShrinkPaused {
			evicts = "unless the kubelet succeeds within an hour"
		}
	case kuberules.Deferred:
		what, evicts = "A resize is Deferred: the pod's node has no room for it now.", "after 5 minutes"
	case kuberules.InProgress:
		what, evicts = "A resize has been in progress for more than 5 minutes.", "after an hour"
	default:
		if skipped != "" {
			return "An update is due, but " + skipped + "."
		}
		what = "An update is due, but it cannot be made in place (" + reason + ")."
	}
	switch {
	case w.Mode == vpav1.UpdateModeInPlace:
		what += " Mode InPlace never evicts, so the pod is starved until this clears."
	case w.updatesPods() && skipped == "" && evicts != "":
		what += " The updater evicts such a pod " + evicts + "."
	}
	return what
}
