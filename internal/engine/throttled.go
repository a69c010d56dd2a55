package engine

import (
	"cmp"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Throttled is true while a container is throttled at a CPU limit that rightsizer may not raise.
const Throttled vpav1.VerticalPodAutoscalerConditionType = "Throttled"

// mostCPULimit returns how far the namespace and the pod let a container's CPU limit rise.
func (w *workload) mostCPULimit(m *member) int64 {
	declared, pod := m.history.Declared().Limit.CPU, cmp.Or(w.template, w.shape)
	if w.tiesCPULimit() || pod.WholeCores() {
		return declared
	}
	most := cmp.Or(w.limits.Max.Least(pod.Traits().PodLimit).CPU, sizing.NoLimit)
	if w.limits.PodMax.CPU > 0 {
		most = min(most, declared+(w.limits.PodMax.CPU-pod.Limit().CPU)/int64(max(len(pod.Containers), 1)))
	}
	return most
}

// raisedCPULimit returns the CPU limit that throttling calls for and may have, or 0.
func (c *Container) raisedCPULimit() int64 {
	return c.Need.Steps.Find(resource.CPU, sizing.LimitThrottled).Value
}

// liftsCPULimit reports whether a container's CPU limit is to bind no longer.
func (m *member) liftsCPULimit() bool {
	l := &m.Present.Limits
	return l.Owned && l.Policy == settings.Guaranteed && l.CPU == sizing.CPULimitLifted &&
		m.settings.Controls(resource.CPU) && m.settings.Pin() != settings.PinDeclared && m.Need.Declared.Limit.CPU > 0
}

func (w *workload) throttled() Condition {
	var f findings
	for i := range w.members {
		m := &w.members[i]
		at, has := m.Need.Throttling.Lately, m.Present.Limit.CPU
		if w.shape == nil || has == 0 || has > at || m.liftsCPULimit() || max(m.Sizes.Target.Limit.CPU, m.raisedCPULimit()) > at {
			continue
		}
		reason, why, fix := w.whyStillThrottled(m)
		f.add(reason, w.applies(), "Container "+m.Name+" has been throttled at a CPU limit of "+resource.CPU.Format(at)+
			" within the last day. The limit is not raised, because "+why+". "+fix)
	}
	return f.condition(Throttled)
}

func (w *workload) whyStillThrottled(m *member) (reason, why, fix string) {
	const kept, inTemplate = "LimitKept", "Raise or remove it in the template."
	switch l := &m.Present.Limits; {
	case m.settings.Pin() == settings.PinDeclared:
		return kept, "the workload is pinned at its declared size", inTemplate
	case !m.settings.Controls(resource.CPU):
		return kept, "CPU is not among the VPA's controlledResources", inTemplate
	case l.Policy == "":
		return kept, "the VPA is RequestsOnly", inTemplate
	case l.Policy == settings.Template:
		return kept, "the setting limits is template", inTemplate
	case w.guaranteedClass():
		return "FollowsRequest", "it must equal the request in a Guaranteed pod", inTemplate
	case !l.Owned:
		return "NotResizable", "rightsizer cannot resize it in place", inTemplate
	case m.Need.Declared.Limit.CPU == 0:
		return kept, "an admission rule sets it", "Give the template a higher one."
	case w.quotaCountsCPULimits(w.shape):
		return "ResourceQuota", "a ResourceQuota counts it", "Raise it in the template."
	case l.CPU == sizing.CPULimitFixed:
		return kept, "the pod's annotation rightsizer/keep-cpu-limit or its namespace's labels keep it", inTemplate
	case w.shape.Traits().PodLimit.CPU > 0:
		return "PodResources", "the pod-level limit allows no more", "Raise that in the template."
	}
	return "LimitRange", "a LimitRange of the namespace allows no more", "Raise its max or its maxLimitRequestRatio."
}
