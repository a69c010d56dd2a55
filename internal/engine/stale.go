package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// StalePodCgroup is the reason of the conditions about a pod whose cgroup the kubelet has not resized.
const StalePodCgroup = "StalePodCgroup"

const (
	// steadyAfter is how long a container must have run to be likely still running when the updater resizes it.
	steadyAfter = 30 * time.Second
	// healsWithin is how long our own resizes take to refresh the cgroup of a pod that runs.
	healsWithin = 3 * time.Minute
	// podsNamed bounds the pods that one message names.
	podsNamed = 10
)

// isStale reports whether a pod's cgroup has a lower memory limit than its status shows.
func (w *workload) isStale(p *kuberules.Pod) bool {
	return p.StaleLimit() != 0 && w.Cluster.HasCgroupBug(p.Node)
}

// healing reports whether a stale pod has just been resized by us, so that the refresh of its cgroup is still to come.
func (w *workload) healing(p *kuberules.Pod) bool {
	since := w.Now.Sub(w.engine.writes[p.Name].raisedAt)
	looping := slices.ContainsFunc(p.Containers, func(c kuberules.Container) bool { return c.Looping })
	return w.MayResize && (since < steadyAfter || since < healsWithin && !looping)
}

// findStale returns the live pods that are stale and not healing, by name.
func (w *workload) findStale() (stale []*kuberules.Pod) {
	for _, p := range w.live {
		if w.isStale(p) && !w.healing(p) {
			stale = append(stale, p)
		}
	}
	slices.SortFunc(stale, func(a, b *kuberules.Pod) int { return strings.Compare(a.Name, b.Name) })
	return stale
}

// healStale makes the updater resize the memory of each stale pod that is running, since any such resize updates the cgroup.
// It asks for one unit more than the pod has, and only until the pod has it.
func (w *workload) healStale() {
	if !w.inPlace() {
		return
	}
	for _, p := range w.stale {
		var healer *kuberules.Container
		due := false
		for i := range p.Containers {
			c := &p.Containers[i]
			m := w.sized(c, resource.Memory)
			if m == nil || c.Injected || c.Started.IsZero() || w.Now.Sub(c.Started) < steadyAfter {
				continue
			}
			due = due || c.ActualRequest.Memory < m.Lower.Memory || c.ActualRequest.Memory > m.Upper.Memory
			// The raise reaches every replica, so it is worth their restarts only once the stale limit has killed.
			restarts := c.Restarts[resource.Memory]
			if !restarts || healer == nil && c.WasOOMKilled() {
				healer = c
			}
		}
		if healer == nil || due {
			continue
		}
		m, request := w.member(healer.Name), roundUp(resource.Memory, float64(healer.ActualRequest.Memory+1))
		if m.Need.Ceiling.Most == 0 || float64(request)*m.Present.Ratio[resource.Memory] <= float64(m.Need.Ceiling.MostLimit()) {
			m.atLeast(resource.Memory, request, sizing.StaleCgroup)
		}
	}
}

// mayEvict reports whether the VPA lets pods be recreated, and their replacements get the targets.
func (w *workload) mayEvict() bool {
	reason, _ := w.Ignored()
	return reason == "" && (w.mode == vpav1.UpdateModeInPlaceOrRecreate || w.mode == vpav1.UpdateModeRecreate)
}

// toEvict names the stale pods that are in a crash loop, which no resize heals, if a new pod would get more memory.
// Nor does a resize make a heap larger.
func (w *workload) toEvict() (names []string) {
	for _, p := range w.stale {
		looping := slices.ContainsFunc(p.Containers, func(c kuberules.Container) bool { return c.Looping })
		if looping && w.mayEvict() && p.Traits().OwnerKind != "" && w.replacementIsLarger(p) {
			names = append(names, p.Name)
		}
	}
	if p := w.nextTooSmall(); p != nil && len(names) == 0 && w.mayEvict() {
		names = append(names, p.Name)
	}
	return names
}

func (w *workload) replacementIsLarger(p *kuberules.Pod) bool {
	limitIsSized := slices.ContainsFunc(p.Containers, func(c kuberules.Container) bool {
		m := w.sized(&c, resource.Memory)
		return m != nil && (m.Present.LimitScales || m.Present.Limits.Owned)
	})
	// An unknown stale limit is below the sum that the status shows.
	stale := p.StaleLimit()
	if stale == kuberules.UnknownLimit {
		stale = p.CgroupLimit() - 1
	}
	admitted := w.updater.Apply(cmp.Or(w.template, p))
	return limitIsSized && cmp.Or(admitted.CgroupLimit(), sizing.NoLimit) > stale
}
