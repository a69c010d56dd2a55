package engine

import (
	"cmp"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// This file brings each pod to the limits that were decided: up at once, and down with care.

// youngFor is how long a pod counts as just admitted.
const youngFor = 10 * time.Minute

// ownsLimits reports whether the policy is ours to carry out for a container now.
func (z *podResizer) ownsLimits(c *candidate) bool {
	return z.manages(c) && c.member.Present.Limits.Owned && c.member.Uncapped != resource.Amounts{} && !c.Boosted && z.pod.Resize == nil
}

// shapeLimits raises a limit before the request that needs it, lifts a CPU limit, and takes back what is above both the decided and the declared limit.
func (z *podResizer) shapeLimits(c *candidate) (sizing.Size, ResizeCause) {
	if !z.ownsLimits(c) {
		return sizing.Size{}, ""
	}
	size := c.held
	size.Limit.CPU = z.cpuLimit(c)
	least, most := z.memoryLimits(c)
	most = max(most, cmp.Or(c.declared.Limit.Memory, sizing.NoLimit))
	switch limit := c.held.Limit.Memory; {
	case limit == 0:
	case least > limit && (least == sizing.NoLimit || float64(least) > float64(limit)*sameLimit || limit < c.member.Target.Memory):
		size.Limit.Memory = z.raisedLimit(c, least)
		if z.wasCutAtAdmission(c) {
			size.Request.Memory = c.member.Target.Memory
		}
	case float64(limit) > sameLimit*float64(most) && !c.Restarts[resource.Memory] && z.mayLower(c) && z.mayTrim(c, most):
		size.Limit.Memory = most
	}
	return size, Limits
}

// admittedWithin reports whether the pod has its size from admission, and has run for less than a time.
func (z *podResizer) admittedWithin(c *candidate, age time.Duration) bool {
	return z.pod.SizedByVPA && (z.pod.Started.IsZero() || c.member.record.LastSample().Sub(z.pod.Started) < age)
}

// wasCutAtAdmission reports whether a new pod's memory request was cut to its declared limit, and the rest needs no room that it lacks.
func (z *podResizer) wasCutAtAdmission(c *candidate) bool {
	limit, target := c.declared.Limit.Memory, c.member.Target.Memory
	if !z.admittedWithin(c, youngFor) || !z.inPlace() || target <= limit || c.held.Request.Memory != limit || c.held.Limit.Memory != limit {
		return false
	}
	free, bounded := z.Cluster.Free(z.pod.Node)
	return !bounded || free.Memory >= target-limit
}

// cpuLimit returns the CPU limit that a container is to have. One that it does not declare is another admission rule's, and stays.
func (z *podResizer) cpuLimit(c *candidate) int64 {
	m, limit := c.member, c.held.Limit.CPU
	if limit == 0 || c.declared.Limit.CPU == 0 {
		return limit
	}
	decided := m.Need.Size.Limit.CPU
	if m.Target.CPU == 0 { // its request is not ours to move
		decided = max(c.declared.Limit.CPU, m.raisedCPULimit())
		if m.liftsCPULimit() && !z.undone(c) {
			decided = 0
		}
	}
	if decided == 0 {
		return max(limit, z.wholeNode().CPU)
	}
	decided = max(decided, c.held.Request.CPU)
	low := limit < min(decided, max(c.declared.Limit.CPU, m.Target.CPU, m.raisedCPULimit())) || float64(limit)*excessFrom < float64(decided)
	high := float64(limit) > excessFrom*float64(decided) && z.pod.Sized && !z.updaterMoves(c, resource.CPU) && z.mayTrim(c, sizing.NoLimit)
	if low || high || z.undone(c) {
		return decided
	}
	return limit
}

// wholeNode is the limit that stands for none, since a resize cannot remove one. It is zero while the node is unknown.
func (z *podResizer) wholeNode() resource.Amounts {
	if node := z.Cluster.Node(z.pod.Node); node != nil && !node.Virtual {
		return node.Whole()
	}
	return resource.Amounts{}
}

// memoryLimits returns the least limit that a container must have, and the one that it may be lowered to.
func (z *podResizer) memoryLimits(c *candidate) (least, most int64) {
	const memory = resource.Memory
	m, request := c.member, c.held.Request.Memory
	if m.Target.Memory == 0 {
		return min(c.declared.Limit.Memory, c.held.Limit.Memory), sizing.NoLimit
	}
	most = cmp.Or(m.Need.Size.Limit.Memory, sizing.NoLimit)
	least = most
	if brake := m.Need.Steps.Find(memory, sizing.LimitBraked); brake.Reason != 0 {
		least = brake.From
	}
	if m.Present.Limits.Policy == settings.Ratio { // the updater moves it, and only its excess is ours
		most = m.Need.Steps.Find(memory, sizing.LimitExcess).Value
		if z.undone(c) {
			most = m.Need.Size.Limit.Memory
		}
		most = max(cmp.Or(most, sizing.NoLimit), m.Need.Size.Limit.Memory)
		least = m.Need.Steps.Find(memory, sizing.LimitTried).Value
		if z.skippedTrial(c) {
			least = max(least, min(cmp.Or(m.Need.Trial.Accepted, sizing.NoLimit), c.declared.Limit.Memory))
		}
	}
	// A request that the updater leaves a little below its target keeps the limit with it.
	if most == m.Target.Memory && request >= m.Lower.Memory {
		return request, request
	}
	return least, max(most, request)
}

// skippedTrial reports whether a new pod was admitted with a memory limit that has not been tried. It gets that limit only once it has
// settled, since a kubelet can refuse a limit only for the file cache that is there.
func (z *podResizer) skippedTrial(c *candidate) bool {
	settles := sizing.Settles(c.member.settings)
	untried := c.member.Need.Trial.Needs(c.held.Limit.Memory, c.declared.Limit.Memory)
	return untried && settles > 0 && z.admittedWithin(c, settles) && !z.runsToEnd()
}

// raisedLimit returns what to write for a memory limit that must be higher.
func (z *podResizer) raisedLimit(c *candidate, least int64) int64 {
	limit, scales := c.held.Limit.Memory, !kuberules.RequestsOnly(z.VPA, c.Name) && !c.Sidecar && !c.Injected
	switch {
	case least == sizing.NoLimit && z.addedLimit(c):
		return max(limit, z.wholeNode().Memory)
	case least == sizing.NoLimit:
		return limit
	case scales && z.updaterMoves(c, resource.Memory): // it would multiply the limit
		return limit
	case !c.Restarts[resource.Memory]:
		return least
	case !scales && limit < c.member.Target.Memory: // one restart must do
		return max(least, c.declared.Limit.Memory)
	}
	return limit
}

// addedLimit reports whether a container has a memory limit that rightsizer gave it, and its template does not.
func (z *podResizer) addedLimit(c *candidate) bool {
	guaranteed := c.GuaranteedMemory() || c.member != nil && c.member.Present.Limits.Policy == settings.Guaranteed
	return c.declared.Limit.Memory == 0 && c.held.Limit.Memory > 0 && z.pod.Reshaped && guaranteed
}

// updaterMoves reports whether the updater is about to change a container's request.
func (z *podResizer) updaterMoves(c *candidate, r resource.Kind) bool {
	m, request := c.member, c.held.Request.Get(r)
	if c.Sidecar || c.Injected || !z.updatesPods() || request >= m.Lower.Get(r) && request <= m.Upper.Get(r) {
		return false
	}
	skipped, _ := z.updater.Skips(z.pod)
	return skipped == ""
}

// mayLower reports whether a container is well, and has been since it was last given room.
func (z *podResizer) mayLower(c *candidate) bool {
	writes := z.engine.writes[z.pod.Name]
	relieved := !writes.relievedAt.IsZero() && z.Now.Sub(writes.relievedAt) < min(reliefLasts, c.member.settings.WarmUp())
	excess := float64(c.held.Limit.Memory) > excessFrom*float64(max(z.neededLimit(c), c.declared.Limit.Memory, c.member.Need.Size.Limit.Memory))
	return !relieved && z.distress(c) == "" || excess && c.declared.Limit.Memory > 0 && !c.NearLimit
}

// mayTrim reports whether a limit above the declared one may come down now. What admission has just multiplied may. A pod that has
// lived with its limit keeps it through warm-up and the brakes, and for the first hour in which this recommender sees it.
func (z *podResizer) mayTrim(c *candidate, memory int64) bool {
	m := c.member
	switch {
	case z.Revision != 0 && z.pod.Revision != z.Revision: // its own template is unknown
		return false
	case z.undone(c), z.admittedWithin(c, youngFor), z.pod.Started.IsZero():
		return true
	}
	braked := pinned(m.settings) || m.Need.Steps.Find(resource.Memory, sizing.ShrinkWindow).Value > 0
	watched := m.record.watched() >= min(time.Hour, m.settings.WarmUp())
	return !braked && !m.Need.LowConfidence && (watched && m.history.UsualMemory() < memory || z.distress(c) != "")
}

// lowerLimit takes a memory limit below the declared one: after the request, on one replica first, and on the others once that has done no harm.
func (z *podResizer) lowerLimit(c *candidate) (sizing.Size, ResizeCause) {
	limit := z.lowerTo(c)
	if limit == 0 {
		return sizing.Size{}, ""
	}
	if trial := &c.member.Need.Trial; trial.Needs(limit, c.declared.Limit.Memory) && !z.goesFirst(c) {
		limit = max(limit, cmp.Or(trial.Accepted, sizing.NoLimit))
	}
	if limit >= cmp.Or(c.held.Limit.Memory, sizing.NoLimit) {
		return sizing.Size{}, ""
	}
	size := c.held
	size.Limit.Memory = limit
	return size, LimitLowered
}

// lowerTo returns the memory limit that a container is ready to be lowered to, or 0.
func (z *podResizer) lowerTo(c *candidate) int64 {
	if !z.ownsLimits(c) || c.held.Request.Memory == 0 || c.Restarts[resource.Memory] {
		return 0
	}
	m := c.member
	least, limit := z.memoryLimits(c)
	switch m.Present.Limits.Policy {
	case settings.Guaranteed:
	case settings.Ratio: // it gets back what it was admitted with
		limit = max(least, m.Need.Size.Limit.Memory, resource.Ceil(m.Present.Ratio[resource.Memory]*float64(c.held.Request.Memory)))
		if !z.pod.Reshaped || m.Target.Memory == 0 || m.Present.Ratio[resource.Memory] == 0 || hasAbout(c.Container, limit) {
			return 0
		}
	default:
		return 0
	}
	settled := !c.Started.IsZero() && !c.Unready && m.record.LastSample().Sub(c.Started) >= sizing.Settles(m.settings)
	// A limit that its usage is close to, always or just now, would only be refused or given back again.
	used := m.history.UsualMemory()
	if replica := m.record.replicas.find(ReplicaID(z.pod.Name)); replica != nil {
		used = max(used, int64(replica.last[resource.Memory]))
	}
	tight := kuberules.IsNearLimit(used, limit)
	if limit >= cmp.Or(c.held.Limit.Memory, sizing.NoLimit) || !settled || tight || z.updaterMoves(c, resource.Memory) || !z.mayLower(c) {
		return 0
	}
	return limit
}

// goesFirst reports whether the pod at hand is the one to try a container's lower limit: no other has, and it is the first by name that is ready to.
func (z *podResizer) goesFirst(c *candidate) bool {
	m := c.member
	if m.onTrial == "" {
		other := podResizer{workload: z.workload, template: z.template, failures: z.failures}
		for _, p := range z.live {
			if own := p.Container(m.Name); own != nil && m.Need.Trial.Needs(z.ownLimit(p, own, own.Limit.Memory), c.declared.Limit.Memory) {
				m.onTrial = p.Name
				break
			}
			other.look(p)
			for i := range other.candidates {
				if o := &other.candidates[i]; o.member == m && (m.onTrial == "" || p.Name < m.onTrial) && other.lowerTo(o) > 0 {
					m.onTrial = p.Name
				}
			}
		}
	}
	return m.onTrial == z.pod.Name
}

// sizeSidecar gives a native or injected sidecar its targets, which upstream does not.
func (z *podResizer) sizeSidecar(c *candidate) (sizing.Size, ResizeCause) {
	if !z.manages(c) || !c.Sidecar && !c.Injected || z.pod.Resize != nil || !c.member.Need.Declared.Known {
		return sizing.Size{}, ""
	}
	m, size := c.member, c.held
	// Its CPU limit is lifted in the same write, which needs the node.
	if z.pod.Node == "" || z.mode == vpav1.UpdateModeInitial && size.Request != c.declared.Request {
		return sizing.Size{}, ""
	}
	for r := range resource.Kinds {
		target, request := m.Target.Get(r), size.Request.Get(r)
		if target == 0 || request >= m.Lower.Get(r) && request <= m.Upper.Get(r) || c.Restarts[r] && target < request {
			continue
		}
		size.Request.Set(r, target)
		switch limit := size.Limit.Get(r); {
		case limit == 0:
		case m.Present.Limits.Policy == "":
			size.Request.Set(r, min(target, limit))
		case !m.Present.Limits.Owned: // the pod's class ties it to the request
			size.Limit.Set(r, max(m.Need.Size.Limit.Get(r), target))
		default:
			size.Limit.Set(r, max(limit, target))
		}
	}
	return size, Sidecar
}

// shapeWithSidecars saves a new pod a write. Where the node has no room for it, the limits go alone.
func (z *podResizer) shapeWithSidecars(c *candidate) (sizing.Size, ResizeCause) {
	size, cause := z.shapeLimits(c)
	if cause == "" || c.Restarts != [resource.Kinds]bool{} {
		return size, cause
	}
	shaped := *c
	shaped.held = size
	if sized, asked := z.sizeSidecar(&shaped); asked != "" && sized != size {
		return sized, asked
	}
	return size, cause
}
