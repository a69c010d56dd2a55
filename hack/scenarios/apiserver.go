package main

import (
	"errors"
	"slices"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// This file has the writes to pods, and the reasons for which the API server refuses them.

// createPod gives a replica a new pod, which the admission controller has sized.
func (w *world) createPod(p *pod) {
	admitted := p.set.template
	if len(w.updater.Recommendations) > 0 {
		admitted = w.updater.Apply(admitted)
	}
	p.exists, p.node, p.began, p.resize, p.staleLimit, p.firstSeenStuck = false, nil, false, "", 0, never
	for i, c := range p.containers {
		c.wanted = sizeOf(&admitted.Containers[i])
		c.state, c.next, c.size = ended, never, c.wanted
		c.backOff, c.repeats, c.usage, c.proving, c.strain = 0, 0, 0, 0, strain{}
	}
	if refused := !w.fitsQuota(p.charge()); refused != p.refused {
		p.refused = refused
		w.reportSet(p.set)
	}
	if p.refused {
		w.wait(p, "is refused by the quota")
		return
	}
	w.controller.pods++
	p.exists, p.created = true, w.now
	for _, c := range p.containers {
		c.state = waiting
		w.scoreMemory(c.index, c.size.limit.Memory)
	}
	w.reportPod(p)
	w.schedulePod(p)
	if p.node == nil {
		w.reportUnschedulable(p)
	}
}

func (w *world) deletePod(p *pod) {
	p.exists, p.node = false, nil
	w.reportDeleted(p)
}

// evict replaces a pod, unless its budget forbids that. The budget has the default policy for pods that are not ready.
func (w *world) evict(p *pod) bool {
	if w.budget && p.began {
		others := w.count(func(other *pod) bool { return other != p && other.ready() })
		if others < max(w.replicas-1, 1) {
			return false
		}
	}
	w.logf("%s is evicted", p)
	p.displaces = p.displaces || p.runs()
	for _, c := range p.containers {
		w.scoreRestart(c)
		c.serving = false
	}
	w.scoreDown()
	w.reportEvicted(p)
	w.deletePod(p)
	w.createPod(p)
	return true
}

// resizePod is a write to pods/resize, with a size for each container.
func (w *world) resizePod(p *pod, manager string, sizes []size) error {
	err := w.checkResize(p, sizes)
	if err != nil {
		w.logf("%s may not resize %s: %s", manager, p, err)
		return err
	}
	w.reportResize(p, manager, sizes)
	for i, c := range p.containers {
		if c.wanted != sizes[i] {
			w.logf("%s resizes %s of %s to %s", manager, c.program.name, p, sizes[i])
			c.wanted = sizes[i]
		}
	}
	w.applyResize(p)
	return nil
}

func (w *world) checkResize(p *pod, sizes []size) error {
	var before []size
	var after size
	for i, c := range p.containers {
		before, after = append(before, c.wanted), after.plus(sizes[i])
		for r := range resource.Kinds {
			request, limit := sizes[i].request.Get(r), sizes[i].limit.Get(r)
			switch {
			case request == 0, limit == 0 && c.wanted.limit.Get(r) > 0:
				return errors.New("a request or limit cannot be removed")
			case limit > 0 && request > limit:
				return errors.New("a request is above its limit")
			}
		}
	}
	charge := p.charge()
	switch {
	case guaranteedClass(before) != guaranteedClass(sizes):
		return errors.New("the QoS class would change")
	case !w.fitsQuota(size{request: after.request.Minus(charge.request), limit: after.limit.Minus(charge.limit)}):
		return errors.New("the quota is exceeded")
	case !w.cgroupBug && p.node != nil && !p.node.allocatable.Covers(after.request): // an older server leaves that to the kubelet
		return errors.New("the node is too small")
	}
	return nil
}

func guaranteedClass(sizes []size) bool {
	return !slices.ContainsFunc(sizes, func(s size) bool { return s.request != s.limit })
}

func sizeOf(c *kuberules.Container) size { return size{request: c.Request, limit: c.Limit} }

func sizesOf(p *kuberules.Pod) (sizes []size) {
	for i := range p.Containers {
		sizes = append(sizes, sizeOf(&p.Containers[i]))
	}
	return sizes
}

// quotaUse returns what the quota allows, and what the pods use of it.
func (w *world) quotaUse() (hard, used size) {
	template := w.largestTemplate()
	hard.request = times(template.request, float64(w.replicas))
	if w.quota == limitQuota {
		hard.limit.Memory = template.limit.Memory * int64(w.replicas)
	}
	for _, p := range w.pods {
		if p.exists && (p.node != nil || !p.began) {
			used = used.plus(p.charge())
		}
	}
	return hard, used
}

func (w *world) fitsQuota(more size) bool {
	if w.quota == noQuota {
		return true
	}
	hard, used := w.quotaUse()
	used = used.plus(more)
	return hard.request.Covers(used.request) && (hard.limit.Memory == 0 || used.limit.Memory <= hard.limit.Memory)
}
