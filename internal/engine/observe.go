package engine

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// observe reads what the container is like now from its pods, and from the template where they are silent.
func (w *workload) observe(m *member) {
	m.Present = sizing.Present{
		Containers: len(w.members) + w.OtherContainers, LimitScales: w.scalesLimits(m),
		CronJob: w.runs(), Loading: w.Loading, Manifest: w.forManifest, InPlace: w.inPlace(),
	}
	seen := w.observePods(m)
	w.observeTemplate(m, seen)
	m.Present.Restarts = m.restartsFor[resource.Memory] && w.inPlace()
	if declared := cmp.Or(w.template, w.Declared); declared != nil && declared.CgroupLimit() > 0 {
		m.Present.Volumes = min(m.Present.Volumes, declared.CgroupLimit()) // the kubelet makes no volume larger than its pod
	}
	limits := w.limitsOf(m)
	m.Present.Limits = limits
	if w.forManifest {
		m.Present.Cache = w.cacheOf(m)
	}
	if w.forManifest && limits.Policy == settings.Guaranteed {
		m.Present.Ratio[resource.Memory], m.ratio[resource.Memory] = 1, 1
		return
	}
	for r := range resource.Kinds {
		follows := m.Present.LimitScales
		if limits.Owned {
			follows = r == resource.Memory && limits.Policy == settings.Ratio && (follows || w.forManifest)
		}
		if follows {
			m.Present.Ratio[r] = w.keptRatio(m, r, m.Present.Request.Get(r), m.Present.Limit.Get(r))
		}
	}
}

func (w *workload) observePods(m *member) (seen bool) {
	for _, p := range w.live {
		c := p.Container(m.Name)
		if c == nil {
			continue
		}
		w.learn(m, c)
		request := c.ActualRequest
		if c.Boosted {
			request.CPU = 0
		}
		seen = true
		limit := c.ActualLimit
		for r := range resource.Kinds {
			if m.history.Declared().Limit.Get(r) == 0 && w.lifted(p, r, limit.Get(r)) {
				limit.Set(r, 0)
			}
		}
		m.note(request, limit)
		// A pod that no node has taken may be too large for all of them.
		if p.Node != "" || p.Phase == corev1.PodRunning {
			m.running, m.floor = true, m.floor.Max(request)
		}
	}
	return seen
}

func (w *workload) observeTemplate(m *member, seen bool) {
	if w.template == nil {
		if !m.running {
			m.floor = m.Present.Request
		}
		return
	}
	c := w.template.Container(m.Name)
	if c == nil {
		return
	}
	w.learn(m, c)
	switch {
	case !seen:
		m.note(c.Request, c.Limit)
	case m.Present.Request.CPU == 0 && w.boosting(m.Name):
		m.note(resource.Amounts{CPU: c.Request.CPU}, c.Limit)
		m.floor.CPU = c.Request.CPU
	}
	if !m.running {
		m.floor = c.Request
	}
}

// learn takes the most demanding of each of a container's traits, since old and new pods get the same target.
func (w *workload) learn(m *member, c *kuberules.Container) {
	m.Present.Runtime = m.Present.Runtime.Merge(c.Runtime)
	m.restartsFor, m.Present.Volumes = c.Restarts, max(m.Present.Volumes, c.MemoryVolumes)
	for r := range resource.Kinds {
		m.ratio[r] = max(m.ratio[r], w.keptRatio(m, r, c.ActualRequest.Get(r), c.ActualLimit.Or(w.limits.DefaultLimit).Get(r)))
	}
}

// keptRatio returns the limit ÷ request that an update keeps, or 0 without a limit. A resize rounds a limit, and a relief raises
// it for a while, and neither may move a target. So the template's ratio stands in for such a pod's.
func (w *workload) keptRatio(m *member, r resource.Kind, request, limit int64) float64 {
	if limit == 0 || request == 0 {
		return float64(min(limit, 1))
	}
	ratio, declared := float64(limit)/float64(request), m.history.Declared()
	if declared.Request.Get(r) == 0 || declared.Limit.Get(r) == 0 {
		return ratio
	}
	own := float64(declared.Limit.Get(r)) / float64(declared.Request.Get(r))
	rounded := math.Abs(ratio-own) <= own*(sameLimit-1+1/float64(limit))
	if rounded || w.MayResize && m.Present.LimitScales && ratio > own {
		return own
	}
	return ratio
}

func (w *workload) boosting(container string) bool {
	for _, p := range w.live {
		if c := p.Container(container); c != nil && c.Boosted {
			return true
		}
	}
	return false
}

// note keeps the largest request of each resource, with its limit.
func (m *member) note(request, limit resource.Amounts) {
	for r := range resource.Kinds {
		if have := m.Present.Request.Get(r); request.Get(r) > have || request.Get(r) == have && limit.Get(r) > m.Present.Limit.Get(r) {
			m.Present.Request.Set(r, request.Get(r))
			m.Present.Limit.Set(r, limit.Get(r))
		}
	}
}
