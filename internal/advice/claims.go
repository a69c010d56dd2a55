package advice

import (
	"maps"
	"sync"
	"time"

	"github.com/rightsizer/rightsizer/internal/podrules"
)

// claimLifetime frees the claim of a VPA that is no longer served.
const claimLifetime = 15 * time.Minute

// charge is what counts against a quota: requests, then limits, of each resource.
type charge [2 * podrules.NumResources]int64

func slot(r podrules.Resource, counted measure) int {
	return int(counted)*int(podrules.NumResources) + int(r)
}

// add counts a pod so many times.
func (c *charge) add(pod *podrules.Pod, times int64) {
	request, limit := pod.Request(), pod.Limit()
	for r := range podrules.NumResources {
		c[slot(r, requests)] += times * request.Get(r)
		c[slot(r, limits)] += times * limit.Get(r)
	}
}

// claim is room in a quota that a workload has been promised and does not use yet.
type claim struct {
	growth  charge // until its pods are at their targets
	rollout charge // for the extra pods of a rollout
}

// Claims remembers what has been published and not yet applied, so that two VPAs are not both given
// the last room in a quota. The zero value is ready, and it is safe for concurrent use.
type Claims struct {
	mu         sync.Mutex
	namespaces map[string]*ledger
	swept      time.Time
}

// ledger is a namespace's claims. Growth adds up. Rollouts take turns, so only the largest counts.
type ledger struct {
	entries map[string]entry // by VPA
	total   claim
	largest [len(charge{})]string // whose rollout is in total
}

type entry struct {
	growth charge
	made   time.Time
}

// ofOthers returns what the other VPAs of a namespace have claimed.
func (c *Claims) ofOthers(namespace, vpa string) (others claim) {
	if c == nil {
		return others
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.namespaces[namespace]; l != nil {
		others = l.total
		for i, own := range l.entries[vpa].growth {
			if others.growth[i] -= own; l.largest[i] == vpa {
				others.rollout[i] = 0
			}
		}
	}
	return others
}

func (c *Claims) set(namespace, vpa string, own claim, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.namespaces == nil {
		c.namespaces = map[string]*ledger{}
	}
	if c.namespaces[namespace] == nil {
		c.namespaces[namespace] = &ledger{entries: map[string]entry{}}
	}
	c.namespaces[namespace].set(vpa, own, now)
	if now.Sub(c.swept) < time.Minute {
		return
	}
	c.swept = now
	maps.DeleteFunc(c.namespaces, func(_ string, l *ledger) bool {
		for vpa, e := range l.entries {
			if now.Sub(e.made) > claimLifetime {
				l.set(vpa, claim{}, now)
				delete(l.entries, vpa)
			}
		}
		return len(l.entries) == 0
	})
}

// set replaces a VPA's claim. If the largest rollout shrinks, the next largest takes its place when it is set again.
func (l *ledger) set(vpa string, own claim, now time.Time) {
	for i, old := range l.entries[vpa].growth {
		l.total.growth[i] += own.growth[i] - old
		if l.largest[i] == vpa || own.rollout[i] > l.total.rollout[i] {
			l.largest[i], l.total.rollout[i] = vpa, own.rollout[i]
		}
	}
	l.entries[vpa] = entry{own.growth, now}
}
