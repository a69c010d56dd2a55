package engine

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	// reliefLasts is how long after a failure its container's limits are kept up, whoever lowers them.
	reliefLasts = time.Hour
	// A limit that was too small grows at least leastBump times after a kill, and for its ratio's sake at most mostRaise times.
	leastBump, mostRaise = 1.5, 2
	// sameLimit allows for the rounding of a limit that is scaled with its request.
	sameLimit = 1.01
	// excessFrom is how far above its due a limit must be to be lowered again.
	excessFrom = 1.1
)

// relieve gives a container that has failed, or is about to, its declared limits, and more memory if it needs more.
func (z *podResizer) relieve(c *candidate) (sizing.Size, ResizeCause) {
	if !z.manages(c) {
		return sizing.Size{}, ""
	}
	cause := z.distress(c)
	if cause == "" {
		return sizing.Size{}, ""
	}
	size := z.withDeclaredLimits(c)
	if needed := z.neededLimit(c); cause != CrashLoop && float64(needed) > sameLimit*float64(size.Limit.Memory) {
		size.Limit.Memory = needed
	}
	for r := range resource.Kinds {
		if cause == NearLimit && c.Restarts[r] { // it is healthy, and may stay so
			size.Limit.Set(r, c.held.Limit.Get(r))
		}
	}
	if size != c.held && !z.pod.TurnedDown() && z.wouldOvershoot(c, size) {
		size.Request.Memory = c.member.Target.Memory
	}
	return size, cause
}

// wouldOvershoot reports whether the updater would scale a memory limit past the ceiling, if it came before the request could follow.
func (z *podResizer) wouldOvershoot(c *candidate, size sizing.Size) bool {
	m := c.member
	if kuberules.RequestsOnly(z.VPA, c.Name) || !z.updaterMoves(c, resource.Memory) {
		return false
	}
	return m.grownLimit(size.Request.Memory, size.Limit.Memory) > float64(m.Need.Ceiling.MostLimit())
}

// manages reports whether the VPA applies targets to a container.
func (z *podResizer) manages(c *candidate) bool { return z.applies() && c.member != nil }

// distress says how a container has failed or is about to. It is empty for one that is well.
func (z *podResizer) distress(c *candidate) ResizeCause {
	crashes := 0
	for _, f := range z.podFailures() {
		switch {
		case f.Container != c.Name || f.PodUID != "" && z.pod.UID != "" && f.PodUID != z.pod.UID:
		case f.Kind == kuberules.OOMKill && (z.isRecent(c, f) || f.Limit.Memory == c.ActualLimit.Memory):
			return OOMKilled
		case f.Kind == kuberules.Crash && z.isRecent(c, f):
			crashes++
		}
	}
	switch {
	case crashes > 1 || c.Looping:
		return CrashLoop
	case c.NearLimit:
		return NearLimit
	}
	return ""
}

func (z *podResizer) podFailures() []*kuberules.Failure {
	if z.failures == nil && len(z.Failures) > 0 {
		z.failures = map[string][]*kuberules.Failure{}
		for i := range z.Failures {
			f := &z.Failures[i]
			z.failures[f.Pod] = append(z.failures[f.Pod], f)
		}
	}
	return z.failures[z.pod.Name]
}

// isRecent goes by our clock and by the samples', since the node's may be wrong.
func (z *podResizer) isRecent(c *candidate, f *kuberules.Failure) bool {
	last := c.member.record.LastSample()
	return z.Now.Sub(f.Time) < reliefLasts || !last.IsZero() && last.Sub(f.Time) < reliefLasts
}

// withDeclaredLimits returns the size that a container holds, with no limit below the declared one.
func (z *podResizer) withDeclaredLimits(c *candidate) sizing.Size {
	size, declared := c.held, c.declared.Limit
	if z.addedLimit(c) {
		declared.Memory = z.wholeNode().Memory
	}
	for r := range resource.Kinds {
		if limit := size.Limit.Get(r); limit > 0 && float64(limit)*sameLimit < float64(declared.Get(r)) {
			size.Limit.Set(r, declared.Get(r))
		}
	}
	return size
}

// neededLimit returns the memory limit that a container's need and its kills call for, under its ceiling.
// It is 0 if the VPA leaves that limit to its owner.
func (z *podResizer) neededLimit(c *candidate) int64 {
	m := c.member
	if m.Target.Memory == 0 || m.Present.Limits.Policy == "" {
		return 0
	}
	var killedAt int64
	for _, f := range z.podFailures() {
		if f.Kind == kuberules.OOMKill && f.Container == c.Name {
			killedAt = max(killedAt, f.Limit.Memory)
		}
	}
	tooSmall := killedAt
	if c.NearLimit {
		tooSmall = max(tooSmall, c.ActualLimit.Memory)
	}
	limit := min(z.scaledLimit(c, resource.Memory, m.Uncapped.Memory), mostRaise*tooSmall)
	limit = roundUp(resource.Memory, max(float64(max(limit, m.Uncapped.Memory)), leastBump*float64(killedAt)))
	if _, maxAllowed := m.settings.Allowed(); maxAllowed.Memory > 0 {
		limit = min(limit, z.scaledLimit(c, resource.Memory, maxAllowed.Memory))
	}
	if m.Need.Ceiling.Most > 0 {
		limit = min(limit, m.Need.Ceiling.Most)
	}
	return limit
}

// withdraw takes back our last write if the kubelet has turned it down, before the updater evicts the pod for it.
// A limit that waits for room together with its request stays, since nothing else would bring it.
func (z *podResizer) withdraw(c *candidate) (sizing.Size, ResizeCause) {
	if !z.pod.TurnedDown() {
		return sizing.Size{}, ""
	}
	last := z.engine.writes[z.pod.Name].last
	ours := slices.ContainsFunc(last.Containers, func(written ContainerResize) bool { return written.Name == c.Name && written.To == c.spec() })
	waits := z.pod.Resize.State == kuberules.Deferred && (last.Cause == OOMKilled || last.Cause == CrashLoop || last.Cause == Leaving)
	if m := c.member; !ours && m != nil && z.pod.ShrinkRefused() && m.Need.Trial.Harm != 0 { // the updater's
		return z.withoutLowerLimit(c), Withdrawn
	}
	if !ours || waits || last.Cause == Withdrawn {
		return sizing.Size{}, ""
	}
	return c.held, Withdrawn
}

// withoutLowerLimit returns what a container's spec is to keep of a shrink whose limit the kubelet has refused: the request, if that can go alone.
func (z *podResizer) withoutLowerLimit(c *candidate) sizing.Size {
	size := c.spec()
	size.Limit.Memory = max(size.Limit.Memory, c.held.Limit.Memory)
	if z.tiedRatio(resource.Memory) > 0 || c.member.Target.Memory > size.Request.Memory {
		size.Request.Memory = c.held.Request.Memory
	}
	return size
}

// followRequest raises the requests of a relieved container to their targets. The updater would scale the limits with them.
func (z *podResizer) followRequest(c *candidate) (sizing.Size, ResizeCause) {
	if !z.manages(c) || c.Sidecar || c.Injected || c.Boosted || !z.limitsInForce() || !z.relieved(c) && !z.wouldOvershoot(c, c.held) {
		return sizing.Size{}, ""
	}
	if due, _ := z.updater.Due(z.pod, z.Now); !due || z.pod.Phase == corev1.PodPending {
		return sizing.Size{}, ""
	}
	action, _ := z.updater.Plan(z.pod, z.Now)
	size := c.held
	for r := range resource.Kinds {
		target := c.member.Target.Get(r)
		if action == kuberules.Nothing { // its owner wants no updates, so it only gets back what was taken
			target = min(target, c.declared.Request.Get(r))
		}
		if target > size.Request.Get(r) && (action != kuberules.Nothing || !c.Restarts[r]) {
			size.Request.Set(r, target)
			size.Limit.Set(r, max(size.Limit.Get(r), z.scaledLimit(c, r, target)))
		}
	}
	return size, RequestFollows
}

// limitsInForce reports whether the kubelet has taken all that was written. It would defer a limit together with a request that follows too soon.
func (z *podResizer) limitsInForce() bool {
	waits := func(c kuberules.Container) bool {
		return float64(c.Limit.Memory) > sameLimit*float64(c.ActualLimit.Memory) || float64(c.Limit.CPU) > sameLimit*float64(c.ActualLimit.CPU)
	}
	return z.pod.Resize == nil && !slices.ContainsFunc(z.pod.Containers, waits)
}

// fitPending lowers to its targets a pod that a VPA has sized and no node has taken. In place, the updater leaves such a pod alone.
func (z *podResizer) fitPending(c *candidate) (sizing.Size, ResizeCause) {
	if z.pod.Phase != corev1.PodPending || z.pod.Node != "" || !z.pod.SizedByVPA || !z.manages(c) || c.Sidecar || c.Injected || c.Boosted {
		return sizing.Size{}, ""
	}
	size := c.held
	for r := range resource.Kinds {
		target, declared := c.member.Target.Get(r), c.declared.Request.Get(r)
		if declared > 0 && declared < min(target, size.Request.Get(r)) && z.findsNoRoom() {
			target = declared
		}
		if target > 0 && target < size.Request.Get(r) {
			size.Request.Set(r, target)
		}
		if z.tiedRatio(r) > 0 {
			size.Limit.Set(r, min(size.Limit.Get(r), int64(z.tiedRatio(r)*float64(size.Request.Get(r)))))
		}
	}
	return size, NoRoom
}

// findsNoRoom reports whether the pod at hand would fit beside the others only as its template has it, as when growth has taken a rollout's room.
func (z *podResizer) findsNoRoom() bool {
	if z.template == nil || z.Reach.Rollout == nil || len(z.live) <= int(z.replicas) || z.nodesAreAdded() {
		return false
	}
	g := kuberules.Growth{Pods: z.Pods, Next: z.pod, Least: z.template.Request().Least(z.pod.Request()), Want: z.pod.Request()}
	room, bounded := z.Cluster.FreeRoom(&g)
	return bounded && !room.Holds(g.Want)
}

// followWithRoom also lowers the pod's other requests, as the updater is about to, where a request must not wait for it.
func (z *podResizer) followWithRoom(c *candidate) (sizing.Size, ResizeCause) {
	size, cause := z.followRequest(c)
	urgent := func(other candidate) bool { return z.manages(&other) && z.wouldOvershoot(&other, other.held) }
	if !z.manages(c) || c.Sidecar || c.Injected || c.Boosted || !z.inPlace() || !z.limitsInForce() || !slices.ContainsFunc(z.candidates, urgent) {
		return size, cause
	}
	if cause == "" {
		size = c.held
	}
	if target := c.member.Target.Memory; target > 0 && !c.Restarts[resource.Memory] {
		size.Request.Memory = min(size.Request.Memory, target)
	}
	return size, RequestFollows
}

// trimExcess lowers a limit that the updater has multiplied before the request could follow.
func (z *podResizer) trimExcess(c *candidate) (sizing.Size, ResizeCause) {
	if !z.manages(c) || c.Started.IsZero() || z.pod.Resize != nil || z.Revision != 0 && z.pod.Revision != z.Revision || !z.relieved(c) {
		return sizing.Size{}, ""
	}
	size := c.held
	for r := range resource.Kinds {
		due := max(c.declared.Limit.Get(r), z.scaledLimit(c, r, c.Request.Get(r)))
		if r == resource.Memory {
			due = max(due, z.neededLimit(c))
		}
		if c.declared.Limit.Get(r) > 0 && c.member.Present.Ratio[r] > 0 && !c.Restarts[r] && !c.NearLimit && float64(c.Limit.Get(r)) > excessFrom*float64(due) {
			size.Limit.Set(r, due)
		}
	}
	return size, ExcessLimit
}

// scaledLimit returns the limit that goes with a request.
func (z *podResizer) scaledLimit(c *candidate, r resource.Kind, request int64) int64 {
	declaredRequest := c.declared.Request.Get(r)
	declaredLimit, limits := c.declared.Limit.Get(r), c.member.Present.Limits
	switch {
	case limits.Policy == "":
		return declaredLimit
	case declaredRequest == 0, limits.Owned && limits.Policy == settings.Guaranteed && r == resource.Memory:
		return request
	case limits.Owned && (c.member.Present.Ratio[r] == 0 || limits.Policy == settings.Template):
		return max(declaredLimit, request)
	}
	limit := int64(min(float64(declaredLimit)*float64(request)/float64(declaredRequest), resource.MaxAmount))
	if ceiling := c.member.Need.Ceiling; r == resource.Memory && ceiling.Most > 0 {
		limit = min(limit, max(ceiling.MostLimit(), request))
	}
	if excess := c.member.Need.Steps.Find(r, sizing.LimitExcess); excess.Reason != 0 {
		limit = min(limit, max(excess.Value, request))
	}
	return limit
}

// relieved reports whether a container has a higher limit than a new pod would get with its request, because it was given back.
func (z *podResizer) relieved(c *candidate) bool {
	for r := range resource.Kinds {
		limit := c.Limit.Get(r)
		higher := float64(limit) > sameLimit*float64(z.scaledLimit(c, r, c.Request.Get(r))+1)
		if higher && c.member.Present.Ratio[r] > 0 && (limit == c.declared.Limit.Get(r) || z.hadRelief(c.member)) {
			return true
		}
	}
	return false
}

// hadRelief reads a container's journal, once for all pods.
func (z *podResizer) hadRelief(m *member) bool {
	had, known := z.reliefs[m]
	if !known {
		had = slices.ContainsFunc(m.record.journal.Entries(), func(e journal.Entry) bool { return e.Kind == journal.Relieved })
		if z.reliefs == nil {
			z.reliefs = map[*member]bool{}
		}
		z.reliefs[m] = had
	}
	return had
}

// restoreLimits gives the declared limits back to a container that a VPA has sized and no longer does, or that is pinned at its declared size.
func (z *podResizer) restoreLimits(c *candidate) (sizing.Size, ResizeCause) {
	switch {
	case z.undone(c):
		return z.withDeclaredLimits(c), Undo
	case z.pod.SizedByVPA && (z.mode == vpav1.UpdateModeOff || c.member == nil):
		return z.withDeclaredLimits(c), Leaving
	case z.manages(c) && z.missedRaise(c):
		return z.withDeclaredLimits(c), Limits
	}
	return sizing.Size{}, ""
}

// missedRaise reports whether a container has only just started, in a pod that was admitted before the targets followed a higher template.
func (z *podResizer) missedRaise(c *candidate) bool {
	raised := c.member.Need.Steps.Find(resource.Memory, sizing.TemplateRaised).Reason != 0
	return raised && z.pod.Revision == z.Revision && z.Now.Sub(c.Started) < steadyAfter
}

// restoreRequests gives the declared requests back to a container that is pinned at its declared size.
func (z *podResizer) restoreRequests(c *candidate) (sizing.Size, ResizeCause) {
	if !z.undone(c) || c.Boosted || !z.limitsInForce() {
		return sizing.Size{}, ""
	}
	size := c.held
	for r := range resource.Kinds {
		wanted := c.declared.Request.Get(r)
		if target := c.member.Target.Get(r); z.applies() && target > 0 { // more would find no room, or be taken back by the updater
			wanted = min(wanted, target)
		}
		size.Request.Set(r, max(wanted, c.member.WithoutGrowth(r, size.Request.Get(r))))
	}
	return size, Undo
}

func (z *podResizer) undone(c *candidate) bool {
	return c.member != nil && c.member.settings.Pin() == settings.PinDeclared && (z.applies() || z.pod.SizedByVPA)
}
