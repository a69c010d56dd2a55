package engine

import (
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	// briefRun is too short for a container's status to say that it runs, and for a write that answers that to arrive in time.
	briefRun = 3 * time.Second
	// mostRefreshes bounds the writes to one pod that are made without seeing its container run.
	mostRefreshes = 100
	// A kubelet looks at its containers once a second. The pause between two tries varies, so that each starts at another point of that second.
	// It outlasts the syncs that follow a try, since a kubelet that has just synced a pod waits for its next look before it syncs it again.
	refreshPause, pauseStep = 6 * time.Second, 130 * time.Millisecond
)

// refreshCgroup raises a memory limit by one unit while its container runs, which makes the kubelet update a stale pod cgroup.
func (z *podResizer) refreshCgroup(c *candidate) (sizing.Size, ResizeCause) {
	if z.pod.Resize != nil || !z.isStale(z.pod) || !z.manages(c) && z.engine.writes[z.pod.Name].at.IsZero() {
		return sizing.Size{}, ""
	}
	if !z.isSeenRunning(c) && !z.mayBeStarting(c) {
		return sizing.Size{}, ""
	}
	size := c.held
	size.Limit.Memory += unit(resource.Memory)
	_, most := z.most(c, resource.Memory, sizing.Size{})
	if m := c.member; m != nil && m.Need.Ceiling.Most > 0 && !z.addedLimit(c) {
		most = min(most, m.Need.Ceiling.MostLimit())
	}
	if size.Limit.Memory > most { // any change will do
		size.Limit.Memory -= 2 * unit(resource.Memory)
	}
	return size, StaleCgroup
}

// isSeenRunning reports whether a running container is due a refresh: once for each start, and again once that has lasted.
func (z *podResizer) isSeenRunning(c *candidate) bool {
	if c.Started.IsZero() {
		return false
	}
	if c.Restarts[resource.Memory] && z.Now.Sub(c.Started) >= steadyAfter && !c.WasOOMKilled() { // it has more to lose by a restart
		return false
	}
	writes := z.engine.writes[z.pod.Name]
	return writes.last.Cause != StaleCgroup || z.Now.Sub(writes.at) >= steadyAfter || c.Started.After(writes.at)
}

// mayBeStarting reports whether a container that is killed too soon to be seen running is due a refresh. A try is two writes.
// The first ends its back-off. The second follows once the kubelet has taken that, and finds it running if the kubelet's next look does.
func (z *podResizer) mayBeStarting(c *candidate) bool {
	writes := z.engine.writes[z.pod.Name]
	if !c.Started.IsZero() || c.Limit != c.ActualLimit || writes.refreshes >= mostRefreshes || !z.ranBriefly(c) {
		return false
	}
	if writes.refreshes%2 == 1 {
		return true
	}
	pause := refreshPause + time.Duration(writes.refreshes/2)*pauseStep%time.Second
	if left := pause - z.Now.Sub(writes.at); left > 0 {
		z.resizeDueIn = left
		return false
	}
	return true
}

// ranBriefly reports whether a container's last failure is an OOM kill just after its start.
func (z *podResizer) ranBriefly(c *candidate) bool {
	var last *kuberules.Failure
	for _, f := range z.podFailures() {
		if f.Container == c.Name && (last == nil || !f.Time.Before(last.Time)) {
			last = f
		}
	}
	return last != nil && last.Kind == kuberules.OOMKill && last.Time.Sub(last.Started) < briefRun
}
