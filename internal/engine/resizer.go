package engine

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// podResizer runs the rules for one pod after another, and keeps what they ask for within what the cluster accepts.
type podResizer struct {
	*workload
	template *kuberules.Pod // as declared, with the namespace's defaults; may be nil
	failures map[string][]*kuberules.Failure
	reliefs  map[*member]bool

	taken      sizing.Size // from the quotas, by the writes so far
	restarting bool        // one of those restarts a healthy container

	pod        *kuberules.Pod
	candidates []candidate
}

// candidate is a container of the pod at hand.
type candidate struct {
	*kuberules.Container
	member   *member // nil if the VPA does not size it
	declared sizing.Size
	// held is the size to start from: the spec's, or the one in force if the kubelet has turned the spec down.
	held sizing.Size
}

func (c *candidate) spec() sizing.Size { return sizing.Size{Request: c.Request, Limit: c.Limit} }

// next returns the first write that a rule asks for and the cluster would take.
func (z *podResizer) next(p *kuberules.Pod) (Resize, bool) {
	z.look(p)
	if z.awaitsWrite() {
		return Resize{}, false
	}
	for _, rule := range resizeRules {
		if resize := z.ask(rule); len(resize.Containers) > 0 && z.admit(resize) {
			return resize, true
		}
	}
	return Resize{}, false
}

// awaitsWrite reports whether the pod at hand is from before a write that has just been made.
func (z *podResizer) awaitsWrite() bool {
	writes := z.engine.writes[z.pod.Name]
	if writes.last.UID != z.pod.UID || z.Now.Sub(writes.at) >= watchLag {
		return false
	}
	written := writes.last.Containers[0]
	return slices.ContainsFunc(z.candidates, func(c candidate) bool { return c.Name == written.Name && c.spec() == written.From })
}

func (z *podResizer) look(p *kuberules.Pod) {
	z.pod, z.candidates = p, z.candidates[:0]
	for i := range p.Containers {
		c := candidate{Container: &p.Containers[i], member: z.member(p.Containers[i].Name)}
		c.held = c.spec()
		if p.TurnedDown() {
			c.held = sizing.Size{Request: c.ActualRequest.Or(c.Request), Limit: c.ActualLimit.Or(c.Limit)}
		}
		switch {
		case z.template != nil && z.template.Container(c.Name) != nil:
			declared := z.template.Container(c.Name)
			c.declared = sizing.Size{Request: declared.Request, Limit: declared.Limit}
		case c.member != nil && c.member.Need.Declared.Known:
			c.declared = sizing.Size{Request: c.member.Need.Declared.Request, Limit: c.member.Need.Declared.Limit}
		default:
			c.declared = c.held
		}
		z.candidates = append(z.candidates, c)
	}
}

// ask puts together what one rule wants of each container. The others keep what they hold.
func (z *podResizer) ask(rule resizeRule) Resize {
	resize := Resize{Pod: z.pod.Name, UID: z.pod.UID}
	var grown sizing.Size
	for i := range z.candidates {
		c := &z.candidates[i]
		size, cause := rule(z, c)
		if cause == "" {
			continue
		}
		size = z.fit(c, size, cause, grown)
		// Only a withdrawal is worth a write that changes nothing in force.
		if size == c.spec() || size == c.held && cause != Withdrawn {
			continue
		}
		grown = grown.GrownBy(c.spec(), size)
		resize.Cause = cmp.Or(resize.Cause, cause)
		resize.Containers = append(resize.Containers, ContainerResize{Name: c.Name, Sidecar: c.Sidecar, From: c.spec(), To: size})
	}
	for i := 0; i < len(z.candidates) && resize.Cause != ""; i++ {
		c := &z.candidates[i]
		listed := slices.ContainsFunc(resize.Containers, func(other ContainerResize) bool { return other.Name == c.Name })
		if !listed && c.held != c.spec() { // it would hold up the whole pod
			resize.Containers = append(resize.Containers, ContainerResize{Name: c.Name, Sidecar: c.Sidecar, From: c.spec(), To: c.held})
		}
	}
	return resize
}

// fit cuts a size to what the API server accepts. grown is what the write adds to the pod's other containers.
func (z *podResizer) fit(c *candidate, size sizing.Size, cause ResizeCause, grown sizing.Size) sizing.Size {
	for r := range resource.Kinds {
		heldRequest, heldLimit := c.held.Request.Get(r), c.held.Limit.Get(r)
		request, limit := size.Request.Get(r), size.Limit.Get(r)
		if request == heldRequest && limit == heldLimit {
			continue
		}
		mostRequest, mostLimit := z.most(c, r, grown)
		request, limit = min(request, max(mostRequest, heldRequest)), min(limit, max(mostLimit, heldLimit))
		if heldLimit == 0 && cause != LimitLowered || limit == 0 { // no limit is more than any
			limit = 0
		} else if ratio := z.tiedRatio(r); ratio > 0 {
			// The request has to rise with the limit. It goes no further than the updater would leave it.
			allowed := max(request, min(z.requestAllowed(c, r, cause), mostRequest))
			limit = min(limit, max(int64(float64(allowed)*ratio), heldLimit))
			request = max(request, int64(math.Ceil(float64(limit)/ratio)))
		}
		if limit > 0 {
			request = min(request, limit)
		}
		size.Request.Set(r, request)
		size.Limit.Set(r, limit)
	}
	return size
}

// most returns the largest request and limit that LimitRanges, quotas and the pod's own limit leave to a container.
func (z *podResizer) most(c *candidate, r resource.Kind, grown sizing.Size) (request, limit int64) {
	request, limit = resource.MaxAmount, resource.MaxAmount
	if most := z.limits.Max.Least(z.pod.Traits().PodLimit).Get(r); most > 0 {
		request, limit = most, most
	}
	if most := z.limits.PodMax.Get(r); most > 0 {
		limit = min(limit, c.Limit.Get(r)+most-z.pod.Limit().Get(r)-grown.Limit.Get(r))
	}
	for _, q := range z.quotas {
		if a := q.Requests[r]; a.Set && q.Counts(z.pod) {
			request = min(request, c.Request.Get(r)+max(a.Hard-a.Used-z.taken.Request.Get(r)-grown.Request.Get(r), 0))
		}
		if a := q.Limits[r]; a.Set && q.Counts(z.pod) {
			limit = min(limit, c.Limit.Get(r)+max(a.Hard-a.Used-z.taken.Limit.Get(r)-grown.Limit.Get(r), 0))
			// Above its declared limit a pod gets an equal share at most, or the next one could not be created.
			share := (a.Hard - max(a.Used-z.charged()[slot(r, limits)], 0)) / int64(max(z.replicas, 1))
			for i := range z.candidates {
				if other := &z.candidates[i]; other.Name != c.Name {
					share -= z.admittedLimit(other.Container, r) - other.Limit.Get(r)
				}
			}
			limit = min(limit, max(c.declared.Limit.Get(r), c.Limit.Get(r)+share-z.pod.Limit().Get(r)-grown.Limit.Get(r)))
		}
	}
	return request, limit
}

// tiedRatio returns the most that a limit may be as a multiple of its request, or 0 if it is free.
func (z *podResizer) tiedRatio(r resource.Kind) float64 {
	if z.pod.QoS() == corev1.PodQOSGuaranteed { // a resize cannot change the class
		return 1
	}
	return float64(z.limits.MaxRatio.Least(z.limits.PodMaxRatio).Get(r)) / 1000
}

// requestAllowed returns how far a request may rise for the sake of its limit.
func (z *podResizer) requestAllowed(c *candidate, r resource.Kind, cause ResizeCause) int64 {
	if cause == Undo || cause == Leaving || cause == StaleCgroup || c.member == nil {
		return resource.MaxAmount
	}
	return c.member.Target.Get(r)
}

// admit reports whether to make a write, and counts it if so.
func (z *podResizer) admit(resize Resize) bool {
	// While init containers run, a kubelet leaves the pod's cgroup at the old limits.
	starting := z.pod.Phase == corev1.PodPending && z.pod.Node != ""
	if starting && !resize.Cause.Relief() || z.engine.writes[z.pod.Name].wasRefused(resize, z.Now) {
		return false
	}
	verdict := z.Cluster.Resizing(z.pod, resize.Apply(z.pod))
	if verdict.Effect == kuberules.Refused {
		return false
	}
	if verdict.Effect == kuberules.Restarts && resize.Cause.Urgency() == InTurn {
		if z.restarting || !z.othersAreSteady() { // one replica at a time
			return false
		}
		z.restarting = true
	}
	for _, c := range resize.Containers {
		z.taken = z.taken.GrownBy(c.From, sizing.Size{Request: c.To.Request.Max(c.From.Request), Limit: c.To.Limit.Max(c.From.Limit)})
	}
	return true
}

// othersAreSteady reports whether no other replica is being resized or has just started. One that keeps failing holds nobody up.
func (z *podResizer) othersAreSteady() bool {
	for _, p := range z.live {
		if p == z.pod {
			continue
		}
		if p.Resize != nil && !p.Stuck(z.Now) || z.Now.Sub(z.engine.writes[p.Name].at) < steadyAfter {
			return false
		}
		for i := range p.Containers {
			if z.Now.Sub(p.Containers[i].Started) < steadyAfter {
				return false
			}
		}
	}
	return true
}
