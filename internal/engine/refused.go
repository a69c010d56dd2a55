package engine

import (
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	// A controller creates a pod within seconds. A successor that is missing for much longer than that was not meant to come.
	podDue, successorForgotten = time.Minute, 30 * time.Minute
	// longestRetry ends the doubling of the pause after each refusal, since each try costs a pod.
	longestRetry = 32 * retryAfter
)

// refusal is a growth for which no pod could be created, as under a quota that may not be read. It is not changed once made.
type refusal struct {
	refused []Published // the status at that time
	// creatable is a size that a new pod can have, and share an equal part of what all replicas are known to be allowed.
	creatable, share *kuberules.Pod
	declared         resource.Amounts // the template's requests at that time
	at               time.Time
	lasts            time.Duration
}

// takeBackRefusedGrowth caps the targets after a refusal. Where a rollback has asked for more than usage calls for, it first tries that.
func (w *workload) takeBackRefusedGrowth() {
	if !w.applies() || w.forManifest {
		return
	}
	w.noteRefusedPod(w.findRefusal())
	last := w.engine.refusal
	if last == nil || w.Now.Sub(last.at) >= last.lasts {
		return
	}
	missing := w.awaitsPod()
	for i := range w.members {
		m := &w.members[i]
		c, share := last.creatable.Container(m.Name), last.share.Container(m.Name)
		if c == nil {
			continue
		}
		most := c.Request
		if !missing { // the missing pod comes first, and only then can the replicas even out
			most = share.Request
		}
		if !missing && last.share != last.creatable {
			most = most.Max(w.smallestRequest(m))
		}
		if !last.declared.Covers(w.declaredRequest()) { // a release that asks for more is not held to what the one before could get
			most = most.Max(m.Need.Declared.Request)
		}
		refused, _ := Find(last.refused, m.Name)
		for r := range resource.Kinds {
			if need := m.Uncapped.Get(r); need < refused.Target.Get(r) {
				most.Set(r, max(most.Get(r), need))
			}
			if c.Request.Get(r) > 0 && most.Get(r) < m.Target.Get(r) {
				m.bound(sizing.Bound{Reason: sizing.PodRefused, Resource: r, Value: most.Get(r), Until: last.at.Add(last.lasts)})
			}
		}
	}
}

// noteRefusedPod takes in a refusal, if creatable is not nil. It leaves each take-back time to work.
func (w *workload) noteRefusedPod(creatable *kuberules.Pod) {
	last := w.engine.refusal
	if creatable == nil || last != nil && w.Now.Sub(last.at) < podDue {
		return
	}
	next := &refusal{
		refused: w.engine.published, creatable: creatable, share: w.equalShare(creatable), declared: w.declaredRequest(), at: w.Now, lasts: retryAfter,
	}
	if creatable == w.template { // what the replicas have now leaves no room for a rollout
		next.share = creatable
	}
	if last != nil {
		next.lasts = last.lasts
		if w.Now.Sub(last.at) >= last.lasts {
			next.lasts = min(2*last.lasts, longestRetry)
		}
	}
	w.engine.refusal = next
}

// findRefusal returns a smaller pod to go back to if the published targets keep one from being created, and else nil.
func (w *workload) findRefusal() *kuberules.Pod {
	grows := func(p *kuberules.Pod) bool {
		return !p.Request().Covers(w.publishedUpdater().Apply(p).Request())
	}
	gone := w.Reach.Unreplaced
	waited := w.Now.Sub(gone.Time)
	waitsForOthers := w.Reach.Rollout == nil && slices.ContainsFunc(w.live, looping) // as a StatefulSet does
	overdue := w.lacksSuccessor() && (waited >= podDue || w.Reach.OverQuota) && waited <= successorForgotten && !waitsForOthers
	if overdue && grows(gone.Evicted) {
		return gone.Evicted
	}
	// Running pods that are known to die at less are not shrunk to make room for another.
	killed := func(m member) bool {
		return m.running && m.Need.KillLevel > 0 && m.Need.KillLevel >= m.Need.Declared.Size().Memory
	}
	blocked := w.jobLacksPod() || w.Reach.OverQuota && !slices.ContainsFunc(w.members, killed)
	if blocked && w.template != nil && grows(w.template) {
		return w.template
	}
	return nil
}

func (w *workload) declaredRequest() resource.Amounts {
	if w.template == nil {
		return resource.Amounts{}
	}
	return w.template.Request()
}

func (w *workload) awaitsPod() bool {
	return w.lacksSuccessor() || w.jobLacksPod() || w.Reach.OverQuota
}

func (w *workload) lacksSuccessor() bool {
	return w.Reach.Unreplaced.Evicted != nil && !w.runsToEnd() && len(w.live) < int(w.replicas)
}

func (w *workload) jobLacksPod() bool {
	return !w.Reach.Podless.IsZero() && w.Now.Sub(w.Reach.Podless) >= podDue
}

// equalShare returns a pod with the mean requests of the replicas, of which the missing ones are like creatable.
func (w *workload) equalShare(creatable *kuberules.Pod) *kuberules.Pod {
	replicas := int64(max(int(w.replicas), len(w.live), 1))
	return creatable.With(func(c *kuberules.Container) (request, limit resource.Amounts) {
		for r := range resource.Kinds {
			var more int64
			for _, p := range w.live {
				if other := p.Container(c.Name); other != nil {
					more += max(other.ActualRequest.Get(r)-c.Request.Get(r), 0)
				}
			}
			request.Set(r, c.Request.Get(r)+more/replicas/unit(r)*unit(r))
		}
		return request, c.Limit
	})
}
