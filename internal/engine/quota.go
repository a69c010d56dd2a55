package engine

import (
	"cmp"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// charged returns what the workload's own pods count for now.
func (w *workload) charged() (own charge) {
	for _, p := range w.Pods {
		if !p.Finished() {
			own.add(p, 1)
		}
	}
	return own
}

// surge is how many more pods a rollout runs.
func (w *workload) surge() int64 { return int64(w.Reach.Rollout.Surge(w.replicas)) }

// fitQuotas divides what the rest of the namespace leaves of each quota among the replicas and a rollout.
// The workload's own use is taken out, so the result does not move as its pods are resized.
func (w *workload) fitQuotas() {
	if len(w.quotas) == 0 {
		return
	}
	own := w.charged()
	others, recent, claimed := w.Claims.look(w.VPA.Namespace, w.claimant(), own, w.Now)
	w.divideQuotas(own, others)
	if recent == (charge{}) {
		return
	}
	// Growth that a quota does not show yet would pass for free room. Count it in case, but only against raises.
	for i := range recent {
		others.growth[i] += recent[i]
	}
	for i := range w.members {
		w.members[i].granted = w.previous(&w.members[i])
	}
	for _, target := range claimed {
		if m := w.member(target.Container); m != nil {
			m.granted = m.granted.Max(target.Target)
		}
	}
	w.divideQuotas(own, others)
	for i := range w.members {
		w.members[i].granted = resource.Amounts{}
	}
}

func (w *workload) divideQuotas(own charge, others claim) {
	replicas, t := int64(max(w.replicas, 1)), w.next.Traits()
	for _, q := range w.quotas {
		fit := func(a kuberules.Allowance, r resource.Kind, counted measure, podLevel resource.Amounts) {
			if !a.Set || podLevel.Get(r) > 0 || !q.Counts(w.shape) {
				return
			}
			i := slot(r, counted)
			room := a.Hard - max(a.Used-own[i], 0) - others.growth[i]
			why := cause{reason: sizing.Quota, detail: q.Name}
			w.share(r, room/replicas-t.Overhead.Get(r), counted, why)
			each := room / (replicas + w.surge())
			if 2*(a.Hard-a.Used) >= others.rollout[i] { // a rollout that is far from fitting holds nobody back
				each = min(each, (room-others.rollout[i])/replicas)
			}
			w.shareAboveDeclared(r, each-t.Overhead.Get(r)-w.roomForWayBack(r, counted), counted, why)
		}
		for r := range resource.Kinds {
			fit(q.Requests[r], r, requests, t.PodRequest)
			fit(q.Limits[r], r, limits, t.PodLimit)
		}
	}
}

// roomForWayBack returns what a pod's shrunk containers need of a quota to get their declared limits back. No other may grow into that.
func (w *workload) roomForWayBack(r resource.Kind, counted measure) (room int64) {
	if counted == requests && !w.limitNeedsRoom() {
		return 0
	}
	for i := range w.members {
		if m := &w.members[i]; m.Target.Get(r) > 0 && m.Need.Declared.Limit.Get(r) > 0 {
			room += int64(w.weight(m, r, counted) * float64(max(m.Need.Declared.Request.Get(r)-m.Target.Get(r), 0)))
		}
	}
	return room
}

// shareAboveDeclared is share for room that is only kept in reserve. That denies no container its declared size, nor a rollback.
func (w *workload) shareAboveDeclared(r resource.Kind, budget int64, counted measure, why cause) {
	granted := make([]resource.Amounts, len(w.members))
	for i := range w.members {
		m := &w.members[i]
		granted[i] = m.granted
		m.granted = m.granted.Max(m.Need.Declared.Request).Max(m.Need.Rollback.Least)
	}
	w.share(r, budget, counted, why)
	for i := range w.members {
		w.members[i].granted = granted[i]
	}
}

// claim records how much more the workload will take once its targets are applied.
func (w *workload) claim() {
	var after *kuberules.Pod
	if w.sharesQuotas() && w.applies() && w.Preferred == "" && w.shape != nil {
		after = w.updater.Apply(w.next)
	}
	w.claimFor(after)
}

// claimFor records how much more the workload will take once its pods are like after. Nil claims nothing.
func (w *workload) claimFor(after *kuberules.Pod) {
	if !w.sharesQuotas() {
		return
	}
	own := entry{vpa: w.VPA.Name, used: w.charged(), made: w.Now}
	if after != nil {
		own.targets = w.updater.Recommendations
		own.growth.add(after, int64(w.replicas))
		own.rollout.add(after, w.surge())
		for i := range own.used {
			own.growth[i] = max(own.growth[i]-own.used[i], 0)
		}
	}
	w.Claims.set(w.VPA.Namespace, w.claimant(), own)
}

func (w *workload) claimant() string { return cmp.Or(targetName(w.VPA), w.VPA.Name) }

// sharesQuotas reports whether the workload has Claims to look at, whose lock must then be held.
func (w *workload) sharesQuotas() bool { return w.Claims != nil && len(w.quotas) > 0 }
