package advice

import (
	"maps"
	"sync"
	"time"

	"github.com/rightsizer/rightsizer/internal/podrules"
)

// claimLifetime frees the claim of a VPA that is no longer served.
const claimLifetime = 15 * time.Minute

// charge is what counts against a quota.
type charge struct{ request, limit podrules.Resources }

func (a charge) plus(b charge) charge {
	return charge{a.request.Plus(b.request), a.limit.Plus(b.limit)}
}
func (a charge) minus(b charge) charge {
	return charge{a.request.Minus(b.request), a.limit.Minus(b.limit)}
}

// Claims remembers the growth that has been published and not yet applied, so that two VPAs are not both
// given the last room in a quota. The zero value is ready, and it is safe for concurrent use.
type Claims struct {
	mu     sync.Mutex
	claims map[claimant]claim
	totals map[string]charge // by namespace
	swept  time.Time
}

type claimant struct{ namespace, vpa string }

type claim struct {
	charge
	made time.Time
}

// ofOthers returns what the other VPAs of a namespace have claimed.
func (c *Claims) ofOthers(who claimant) charge {
	if c == nil {
		return charge{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.totals[who.namespace].minus(c.claims[who].charge)
}

func (c *Claims) set(who claimant, growth charge, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.claims == nil {
		c.claims, c.totals = map[claimant]claim{}, map[string]charge{}
	}
	c.add(who.namespace, growth.minus(c.claims[who].charge))
	if c.claims[who] = (claim{growth, now}); growth == (charge{}) {
		delete(c.claims, who)
	}
	if now.Sub(c.swept) < time.Minute {
		return
	}
	c.swept = now
	maps.DeleteFunc(c.claims, func(who claimant, old claim) bool {
		expired := now.Sub(old.made) > claimLifetime
		if expired {
			c.add(who.namespace, charge{}.minus(old.charge))
		}
		return expired
	})
}

func (c *Claims) add(namespace string, change charge) {
	if c.totals[namespace] = c.totals[namespace].plus(change); c.totals[namespace] == (charge{}) {
		delete(c.totals, namespace)
	}
}

// charged returns what the workload's own pods count for now.
func (w *workload) charged() (own charge) {
	for _, p := range w.Pods {
		if !p.Finished() {
			own = own.plus(charge{p.Request(), p.Limit()})
		}
	}
	return own
}

// fitQuotas divides what the rest of the namespace leaves of each quota among the replicas. The workload's own
// use is taken out, so the result does not move as its pods are resized.
func (w *workload) fitQuotas() {
	quotas := w.Cluster.Quotas(w.VPA.Namespace)
	if len(quotas) == 0 {
		return
	}
	pods := int64(max(w.replicas, 1))
	if w.Kind == "Deployment" { // a rollout needs room for the default maxSurge of 25%
		pods += (pods + 3) / 4
	}
	own, claimed, t := w.charged(), w.Claims.ofOthers(claimant{w.VPA.Namespace, w.VPA.Name}), w.shape.Traits()
	for _, q := range quotas {
		if !q.Counts(w.shape) {
			continue
		}
		why := cause{"ResourceQuota", "ResourceQuota " + q.Name}
		for r := range podrules.NumResources {
			fit := func(a podrules.Allowance, counted measure, own, claimed, podLevel podrules.Resources) {
				if a.Set && podLevel.Get(r) == 0 {
					room := a.Hard - max(a.Used-own.Get(r), 0) - claimed.Get(r)
					w.share(r, room/pods-t.Overhead.Get(r), counted, why)
				}
			}
			fit(q.Requests[r], requests, own.request, claimed.request, t.PodRequest)
			fit(q.Limits[r], limits, own.limit, claimed.limit, t.PodLimit)
		}
	}
}

// claim records how much more the workload will take once its targets are applied.
func (w *workload) claim() {
	if w.Claims == nil {
		return
	}
	var growth charge
	if w.applies() && w.shape != nil && len(w.Cluster.Quotas(w.VPA.Namespace)) > 0 {
		after := w.updater.Apply(w.shape)
		request, limit, n := after.Request(), after.Limit(), int64(w.replicas)
		for r := range podrules.NumResources {
			growth.request.Set(r, n*request.Get(r))
			growth.limit.Set(r, n*limit.Get(r))
		}
		growth = growth.minus(w.charged())
		growth = charge{growth.request.Max(podrules.Resources{}), growth.limit.Max(podrules.Resources{})}
	}
	w.Claims.set(claimant{w.VPA.Namespace, w.VPA.Name}, growth, w.Now)
}
