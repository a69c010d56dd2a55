package cluster

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

const (
	// successorTimeout is how long after an eviction a new pod counts as the successor. A StatefulSet waits for the old pod to end.
	successorTimeout = 10 * time.Minute
	// evictionsKept bounds the evictions of one workload that wait for a successor.
	evictionsKept = 16
	// longestJobBackOff is how long the Job controller waits at most before it replaces a failed pod.
	longestJobBackOff = 10 * time.Minute
)

// replacements pairs a workload's evicted pods with the new pods that follow them.
type replacements struct {
	kuberules.Replacements
	evicted []kuberules.Replacement        // without a successor yet, oldest first; Time is that of the eviction
	placing map[*pod]kuberules.Replacement // the successors that have no node yet
}

// noteReplacement takes in an update of a pod. Before is nil for a new one.
func (c *Cache) noteReplacement(p *pod, before *kuberules.Pod, object *corev1.Pod) {
	if p.owner == nil {
		return
	}
	workload := p.owner.maker()
	if before != nil && !p.evicted && kuberules.Evicted(object) {
		p.evicted = true
		if workload.replaced == nil {
			workload.replaced = &replacements{placing: map[*pod]kuberules.Replacement{}}
		}
		workload.replaced.noteEviction(p, c.now())
	}
	if r := workload.replaced; r != nil {
		if before == nil {
			r.noteSuccessor(p, c.now())
		}
		r.notePlacement(p, kuberules.Unschedulable(object), c.now())
	}
}

func (r *replacements) noteEviction(p *pod, now time.Time) {
	evicted := p.InForce()
	if waiting, neverRan := r.placing[p]; neverRan {
		evicted = waiting.Evicted
	}
	r.evicted = append(r.evicted[max(len(r.evicted)+1-evictionsKept, 0):], kuberules.Replacement{Evicted: evicted, Time: now})
}

func (r *replacements) noteSuccessor(p *pod, now time.Time) {
	r.evicted = slices.DeleteFunc(r.evicted, func(e kuberules.Replacement) bool { return now.Sub(e.Time) > successorTimeout })
	if r.Misses > 0 && p.Admitted && !r.Unchanged.Successor.Admitted { // the webhook is reached again
		r.Unchanged, r.Misses = kuberules.Replacement{}, 0
	}
	if len(r.evicted) <= 1 {
		r.Unreplaced = kuberules.Replacement{}
	}
	if len(r.evicted) == 0 {
		return
	}
	next := kuberules.Replacement{Evicted: r.evicted[0].Evicted, Successor: p.Pod, Time: now}
	r.evicted = slices.Delete(r.evicted, 0, 1)
	r.placing[p] = next
	if p.Sized && p.Request() != next.Evicted.Request() {
		r.Unchanged, r.Misses = kuberules.Replacement{}, 0
		return
	}
	r.Unchanged = next
	r.Misses++
}

// noteDeparture takes in that a pod is gone.
func (c *Cache) noteDeparture(p *pod) {
	if p.owner == nil || p.owner.maker().replaced == nil {
		return
	}
	r := p.owner.maker().replaced
	r.notePlacement(p, false, c.now())
	if p.evicted && len(r.evicted) > 0 {
		r.Unreplaced = kuberules.Replacement{Evicted: r.evicted[0].Evicted, Time: c.now()}
	}
}

func (r *replacements) notePlacement(p *pod, unschedulable bool, now time.Time) {
	next, waits := r.placing[p]
	if !waits {
		return
	}
	known := r.Unplaced.Successor == next.Successor
	switch {
	case p.gone || p.Deleting || p.Request() != next.Successor.Request():
		delete(r.placing, p)
		if known {
			r.GaveUp = now
		}
	case p.Node != "":
		delete(r.placing, p)
		if known {
			r.Unplaced = kuberules.Replacement{}
		}
	case unschedulable && !next.Evicted.Request().Covers(p.Request()) && (r.Unplaced.Successor == nil || !r.GaveUp.IsZero()):
		r.Unplaced, r.GaveUp = next, time.Time{}
	}
}

// reach tells what decides whether the updater gets to a workload's pods. The node may be nil.
func (c *Cache) reach(w *Workload, node *controller) kuberules.Reach {
	object := c.objects[w.Ref]
	reach := kuberules.Reach{
		Budget:      c.rules.Budget(w.Ref.Namespace, w.PodLabels),
		NoSelector:  object != nil && object.scalable && w.Scale != nil && w.Scale.Problem == "" && w.Scale.Selector == "",
		BuiltInName: w.Ref.Custom() && kuberules.Ref{Kind: w.Ref.Kind}.BuiltIn(),
	}
	if node == nil {
		return reach
	}
	reach.Uncounted = w.Ref.Custom() && !w.Runs && len(node.pods) > 0
	// An operator's resource has what its controllers have.
	for _, n := range slices.Concat(node.children, []*controller{node}) {
		if n.replaced != nil {
			reach.Replacements = n.replaced.Replacements
		}
		if n.spec != nil {
			reach.Rollout = cmp.Or(n.spec.strategy, reach.Rollout)
			reach.OverQuota = reach.OverQuota || n.spec.rollout.overQuota
		}
		if due := n.podDue(); !due.IsZero() {
			reach.Podless = due
		}
		if n != node && w.Ref.Custom() && n.ref.IsRevision() && reach.Rollout == nil {
			reach.Rollout = kuberules.OneByOne()
		}
	}
	return reach
}

// podDue returns when a Job should have got its first pod, or the next after those that failed. It is zero if it needs none.
func (n *controller) podDue() time.Time {
	if n.spec == nil || n.spec.rollout.podless <= 0 {
		return time.Time{}
	}
	times := []time.Time{time.Unix(n.spec.rollout.podless, 0)}
	for _, p := range n.pods {
		if p.Phase != corev1.PodFailed {
			return time.Time{}
		}
		times = append(times, p.Started.Add(longestJobBackOff))
		for _, failure := range p.failures {
			times = append(times, failure.Time.Add(longestJobBackOff))
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
