package kuberules

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// If every container has a memory limit, the pod's cgroup has their sum as its own. Some kubelets update it only when they resize
// a running container (kubernetes/kubernetes#138760). After any other resize it is stale: the status shows the new limits, and the
// old sum still kills. The API never shows that cgroup, so this file follows it from one update of a pod to the next.

// UnknownLimit is the limit of a cgroup that went stale before its pod was first seen.
const UnknownLimit = -1

const (
	// young is how long after its start the status of a container that has died may still say that it runs.
	young = 20 * time.Second
	// kubeletLag is how long a kubelet takes to apply a resize.
	kubeletLag = 5 * time.Second
)

// hasCgroupBug reports whether a kubelet leaves pod cgroups stale. The fix is in 1.37, and was backported to 1.36 and 1.35.
func hasCgroupBug(kubeletVersion string) bool {
	v, err := version.ParseGeneric(kubeletVersion)
	if err != nil || v.Major() != 1 {
		return false
	}
	return v.Minor() < 35 || v.Minor() == 35 && v.Patch() < 9 || v.Minor() == 36 && v.Patch() < 4
}

// HasCgroupBug reports whether a node is known to run a kubelet that leaves pod cgroups stale.
func (c *Cluster) HasCgroupBug(node string) bool {
	n := c.Node(node)
	return n != nil && n.CgroupBug
}

// StaleLimit returns the memory limit of the pod's cgroup, in bytes, if a kubelet with the bug has left it below the limits of the
// containers. It is UnknownLimit if that is probable and the amount unknown, and otherwise 0. See also [Cluster.HasCgroupBug].
func (p *Pod) StaleLimit() int64 {
	if limit := p.troubles().cgroupLimit; limit != 0 && max(limit, 0) < p.CgroupLimit() {
		return limit
	}
	return 0
}

// CgroupLimit returns the memory limit that the pod's cgroup should have, by the limits in force, or 0 if it has none.
func (p *Pod) CgroupLimit() int64 {
	t := p.Traits()
	if t.PodLimit.Memory > 0 {
		return t.PodLimit.Memory + t.Overhead.Memory
	}
	var sum int64
	for i := range p.Containers {
		if p.Containers[i].ActualLimit.Memory == 0 {
			return 0
		}
		sum += p.Containers[i].ActualLimit.Memory
	}
	if t.unlimitedInit {
		return 0
	}
	return max(sum, t.InitLimit.Memory) + t.Overhead.Memory
}

// Using returns the pod as it must be if one of its containers uses that much memory: above a stale limit, the cgroup is not stale.
func (p *Pod) Using(bytes int64) *Pod {
	t := p.troubles()
	if t.cgroupLimit <= 0 || bytes <= t.cgroupLimit {
		return p
	}
	healed := *p
	t.cgroupLimit, t.doubtedAt = 0, 0
	healed.setTroubles(t)
	return &healed
}

// Follow corrects a pod that NewPod has just made from object, by how it was last seen.
func (p *Pod) Follow(before *Pod, object *corev1.Pod) {
	t := p.troubles()
	t.cgroupLimit, t.doubtedAt, p.resizedUnseen = before.troubles().cgroupLimit, before.troubles().doubtedAt, before.resizedUnseen
	for i := range p.Containers {
		was, is := &before.Containers[i], &p.Containers[i]
		is.NearLimit = was.NearLimit && was.ActualLimit.Memory == is.ActualLimit.Memory
		if before.HealedBefore(lastEnd(statusOf(object, is.Name))) {
			t.cgroupLimit, t.doubtedAt, p.resizedUnseen = 0, 0, false
		}
	}
	for i := range p.Containers {
		was, is := &before.Containers[i], &p.Containers[i]
		// A restart for a change of CPU updates all of the cgroup too.
		changed := was.changedIn(is, resource.Memory) || is.Restarts[resource.CPU] && was.changedIn(is, resource.CPU)
		if before.Phase != corev1.PodRunning || !changed {
			continue
		}
		ran := ranDuringResize(object, before, was, is)
		if ran && !diesAtOnce(object, was) { // so the kubelet set the cgroup to the sum of all
			t.cgroupLimit, t.doubtedAt, p.resizedUnseen = 0, 0, false
			break
		}
		switch {
		case !ran || was.Started.IsZero():
			t.doubtedAt = 0
		case t.doubtedAt < was.Started.Unix():
			t.doubtedAt = memoryResized(object, was.Name).Unix()
		}
		if t.cgroupLimit == 0 {
			t.cgroupLimit = before.CgroupLimit()
		}
	}
	// A write to a pod that waits for a node can arrive just after a kubelet has made its cgroup.
	if t.cgroupLimit == 0 && before.Phase == corev1.PodPending && p.Node != "" {
		t.cgroupLimit = before.CgroupLimit()
	}
	if t.cgroupLimit == 0 || t.cgroupLimit == p.CgroupLimit() {
		t.cgroupLimit = p.suspectCgroup(object)
	}
	p.setTroubles(t)
}

// changedIn reports whether other amounts of a resource are in force in a later state of the container.
func (c *Container) changedIn(later *Container, r resource.Kind) bool {
	inForce := Container{Request: later.ActualRequest, Limit: later.ActualLimit}
	return inForce.differsFrom(c, r)
}

// ranDuringResize reports whether a container was running when the resize between two of its states took effect.
func ranDuringResize(object *corev1.Pod, before *Pod, was, is *Container) bool {
	resized, end := memoryResized(object, is.Name), lastEnd(statusOf(object, is.Name))
	switch {
	case is.Restarts[resource.Memory] && end != nil && !OutOfMemory(end) && !resized.Before(end.StartedAt.Time) && !resized.After(end.FinishedAt.Time):
		return true // the kubelet stopped it for the resize
	case was.Started.IsZero():
		return !is.Started.IsZero() && resized.After(is.Started)
	case was.Started.Equal(is.Started), before.Resize != nil && before.Resize.State == InProgress:
		return true
	}
	return end == nil || !resized.After(end.FinishedAt.Time) || !is.Started.IsZero() && resized.After(is.Started)
}

// diesAtOnce reports whether a container was resized within seconds of a restart after an OOM kill. Its status lags
// behind it, so "running" then proves nothing. If the resize did reach the cgroup, usage above the old limit will show it.
func diesAtOnce(object *corev1.Pod, was *Container) bool {
	end, resized := lastEnd(statusOf(object, was.Name)), memoryResized(object, was.Name)
	return end != nil && OutOfMemory(end) && !resized.IsZero() && (was.Started.IsZero() || resized.Sub(was.Started) < young)
}

// HealedBefore reports whether an instance that was suspected of dying at once has ended long enough after its resize
// for that to have reached the cgroup. end may be nil.
func (p *Pod) HealedBefore(end *corev1.ContainerStateTerminated) bool {
	doubtedAt := p.troubles().doubtedAt
	if end == nil || doubtedAt == 0 {
		return false
	}
	resized := time.Unix(doubtedAt, 0)
	age := resized.Sub(end.StartedAt.Time)
	return age >= 0 && age < young && end.FinishedAt.Sub(resized) >= kubeletLag
}

// guessCgroup judges a pod that is seen for the first time. It returns UnknownLimit if the last resize of a container fell between
// two of its instances, and otherwise goes by suspectCgroup.
func (p *Pod) guessCgroup(object *corev1.Pod) int64 {
	if p.Phase != corev1.PodRunning || !p.Sized || p.Traits().PodLimit.Memory > 0 {
		return 0
	}
	for i := range p.Containers {
		c := &p.Containers[i]
		if !MemoryResizedAfter(object, c, time.Time{}) {
			continue
		}
		p.resizedUnseen = true
		end, resized := lastEnd(statusOf(object, c.Name)), memoryResized(object, c.Name)
		inForce := !c.differsFrom(c, resource.Memory)
		if inForce && end != nil && resized.After(end.FinishedAt.Time) && (c.Started.IsZero() || !resized.After(c.Started)) {
			return UnknownLimit
		}
	}
	return p.suspectCgroup(object)
}

// suspectCgroup returns UnknownLimit if nobody saw the pod's resizes and it is in a loop of OOM kills, and otherwise 0.
// A wrong guess replaces a pod that is down anyway, and whose next resize would miss its cgroup.
func (p *Pod) suspectCgroup(object *corev1.Pod) int64 {
	oomLoop := func(c Container) bool { return c.Looping && OutOfMemory(lastEnd(statusOf(object, c.Name))) }
	if p.resizedUnseen && slices.ContainsFunc(p.Containers, oomLoop) {
		return UnknownLimit
	}
	return 0
}
