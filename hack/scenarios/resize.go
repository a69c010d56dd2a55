package main

import (
	"slices"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// applyResize does what the kubelet does with a pod whose spec has changed. It applies all of a resize or none.
func (w *world) applyResize(p *pod) {
	before := p.resize
	p.resize = w.obstacle(p)
	if p.resize != "" {
		w.stuck = true
		if p.resize != before {
			w.logf("the resize of %s is stuck: %s", p, p.resize)
			w.reportResizeState(p)
		}
		return
	}
	if p.staleLimit == 0 && w.cgroupBug && p.began {
		p.staleLimit = p.cgroupLimit()
	}
	reachesCgroup := false
	for _, c := range p.containers {
		if c.size == c.wanted {
			continue
		}
		memory := c.size.request.Memory != c.wanted.request.Memory || c.size.limit.Memory != c.wanted.limit.Memory
		live := c.state != waiting && c.state != ended
		reachesCgroup = reachesCgroup || memory && live
		if memory && live && w.mode == restartContainer {
			w.scoreRestart(c)
			w.stop(c, stopForResize)
		}
		c.size, c.backOff, c.repeats = c.wanted, 0, 0
		if !c.unlimited() {
			w.scoreMemory(c.index, c.size.limit.Memory)
		}
		if c.state == waiting && p.began {
			c.next, c.backOff = w.now+restartTime, firstBackOff
		}
	}
	if reachesCgroup || p.staleLimit >= p.cgroupLimit() {
		p.staleLimit = 0
	} else if p.staleLimit > 0 {
		w.logf("the cgroup of %s is stale", p)
	}
	w.reportResizeState(p)
	for _, c := range p.containers {
		w.reprieve(c)
	}
}

// obstacle returns what keeps a resize from taking effect, if anything does.
func (w *world) obstacle(p *pod) kuberules.ResizeState {
	if p.node == nil {
		return ""
	}
	wanted, _ := p.sums()
	room := p.node.allocatable.Minus(p.node.neighbours)
	for _, other := range w.pods {
		if other != p && other.node == p.node {
			_, inForce := other.sums()
			room = room.Minus(inForce.request)
		}
	}
	belowUsage := func(c *container) bool {
		return c.wanted.limit.Memory > 0 && c.usage+c.strain.unseen > float64(c.wanted.limit.Memory)
	}
	switch {
	case !p.node.allocatable.Covers(wanted.request):
		return kuberules.Infeasible
	case !room.Covers(wanted.request):
		return kuberules.Deferred
	case w.mode != restartContainer && slices.ContainsFunc(p.containers, belowUsage):
		return kuberules.Failed
	}
	return ""
}

// cgroupLimit is the memory limit that the pod's cgroup should have, or 0 for none.
func (p *pod) cgroupLimit() (sum int64) {
	for _, c := range p.containers {
		if c.size.limit.Memory == 0 {
			return 0
		}
		sum += c.size.limit.Memory
	}
	return sum
}
