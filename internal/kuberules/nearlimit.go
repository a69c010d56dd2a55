package kuberules

import (
	"slices"
	"time"
)

const (
	// A container is near its memory limit from nearShare of it. From risingShare on it is so too
	// if its present growth would reach the limit within lookAhead, which is about how old a sample can be.
	nearShare, risingShare = 0.9, 0.7
	lookAhead              = 30 * time.Second
	// Above unusualShare it has left the usage that its limit was set for, and the next sample may come too late.
	unusualShare, lookFarAhead = 0.85, 75 * time.Second
)

// MemoryUse is a sample of a container's working set.
type MemoryUse struct {
	Time  time.Time
	Bytes int64
}

// Nearing reports whether a container's last two samples put it near its memory limit.
func (c *Container) Nearing(before, now MemoryUse) bool {
	limit, usage := float64(c.ActualLimit.Memory), float64(now.Bytes)
	if c.MayNear(now.Bytes) && before.Bytes > 0 && before.Time.After(c.Started) && now.Time.After(before.Time) {
		ahead := lookAhead
		if usage >= unusualShare*limit {
			ahead = lookFarAhead
		}
		usage += max(float64(now.Bytes-before.Bytes), 0) * float64(ahead) / float64(now.Time.Sub(before.Time))
		return usage >= limit || float64(now.Bytes) >= nearShare*limit
	}
	return limit > 0 && usage >= nearShare*limit
}

// IsNearLimit reports whether steady usage counts as near a memory limit.
func IsNearLimit(bytes, limit int64) bool { return float64(bytes) >= nearShare*float64(limit) }

// MayNear reports whether a container that uses that much memory is worth watching closely.
func (c *Container) MayNear(bytes int64) bool {
	return c.ActualLimit.Memory > 0 && float64(bytes) >= risingShare*float64(c.ActualLimit.Memory)
}

// WithNearLimit returns the pod with NearLimit set for one container. It is the same pod if that changes nothing.
func (p *Pod) WithNearLimit(container int, near bool) *Pod {
	if p.Containers[container].NearLimit == near {
		return p
	}
	changed := *p
	changed.Containers = slices.Clone(p.Containers)
	changed.Containers[container].NearLimit = near
	return &changed
}

// TurnedDown reports whether the kubelet has deferred or refused the resize that the pod's spec asks for, or has failed to lower a memory limit.
// A raise can fail too, if its container dies at that moment, but the kubelet then tries again.
func (p *Pod) TurnedDown() bool {
	lowers := func(c Container) bool {
		return c.Limit.Memory > 0 && (c.ActualLimit.Memory == 0 || c.Limit.Memory < c.ActualLimit.Memory)
	}
	return p.Resize.pending() || p.Resize != nil && p.Resize.State == Failed && slices.ContainsFunc(p.Containers, lowers)
}

// ResizeStepSince reports whether something has happened to the pod on which its next resize may wait:
// it has been admitted or has started, a resize has moved on, a container has gone into back-off, or one has started under a stale cgroup.
// before is nil for a new pod.
func (p *Pod) ResizeStepSince(before *Pod) bool {
	if before == nil || p.Phase != before.Phase {
		return p.SizedByVPA && !p.Finished()
	}
	if p.TurnedDown() != before.TurnedDown() || (p.Resize == nil) != (before.Resize == nil) {
		return true
	}
	return !slices.EqualFunc(p.Containers, before.Containers, func(is, was Container) bool {
		resized := is.Request != was.Request || is.Limit != was.Limit || is.ActualLimit != was.ActualLimit
		started := is.Started.After(was.Started) && p.StaleLimit() != 0
		return !resized && !started && (was.Looping || !is.Looping)
	})
}
