package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Labels of a namespace that ask for a part of the policy guaranteed, for a user's own VPAs too.
const (
	guaranteedMemoryLabel = "rightsizer/guaranteed-memory"
	noCPULimitsLabel      = "rightsizer/no-cpu-limits"
)

const (
	// systemPriority is the least priority of a system-critical pod.
	systemPriority = 2_000_000_000
	// placeholderPeak is more memory than a pause container uses.
	placeholderPeak = 8 << 20
)

// limitsOf returns the policy for a container's limits, and how far it can be carried out.
func (w *workload) limitsOf(m *member) (l sizing.Limits) {
	var keepsCPU bool
	l.Policy, keepsCPU = w.policyOf(m)
	if w.forManifest {
		l.Owned = true
	} else if l.Policy != "" {
		l.Owned = w.writesLimits() && m.history.Declared().Known && !m.restartsFor[resource.CPU]
	}
	if !l.Owned || w.shape == nil {
		return l
	}
	scales := m.Present.LimitScales || w.SetsValues
	if declared := m.history.Declared(); scales && !w.forManifest && !w.isSidecar(m) && !w.growsAfterAdmission(m, l.Policy) {
		l.AdmittedRatio = w.keptRatio(m, resource.Memory, declared.Request.Memory, declared.Limit.Memory)
	}
	t := w.shape.Traits()
	l.MostCPU = w.mostCPULimit(m)
	switch {
	case t.KeepsCPULimit, keepsCPU, w.keepCPULimits, w.quotaCountsCPULimits(w.shape):
		l.CPU = sizing.CPULimitFixed
	case w.needsCPULimit(w.shape) != "":
		l.CPU = sizing.CPULimitRaised
	}
	switch {
	case m.restartsFor[resource.Memory]:
		l.Kept = "a lower one would restart it"
	case w.isPlaceholder(m):
		l.Kept = "it only holds room"
	case w.runsToEnd():
		l.Kept = "its pods end before a lower one could be tried"
	case t.Priority >= systemPriority && m.history.Declared().Limit.Memory == 0:
		l.Kept = "it is system-critical"
	}
	return l
}

// growsAfterAdmission reports whether a new pod can do without a scaled limit: it starts with its template's, and is resized at no cost.
func (w *workload) growsAfterAdmission(m *member, policy settings.Limits) bool {
	return w.SetsValues && policy != settings.Ratio && w.inPlace() && !w.runsToEnd() && !m.restartsFor[resource.Memory]
}

// policyOf returns the policy that is asked for, and whether that leaves the CPU limit as it is.
func (w *workload) policyOf(m *member) (policy settings.Limits, keepsCPU bool) {
	if m.settings.Limits != "" {
		return m.settings.Limits, false
	}
	labels := w.Cluster.NamespaceMetadata(w.VPA.Namespace).Labels
	switch {
	case w.forManifest:
		return settings.Guaranteed, false
	case !w.SetsValues && kuberules.RequestsOnly(w.VPA, m.Name):
		return "", false
	case labels[guaranteedMemoryLabel] == "true":
		return settings.Guaranteed, labels[noCPULimitsLabel] != "true"
	case w.SetsValues:
		return settings.Guaranteed, false
	}
	return settings.Ratio, false
}

// writesLimits reports whether the pods' limits can be set apart from their requests. A resize cannot take a pod out of the class Guaranteed.
func (w *workload) writesLimits() bool {
	if !w.MayResize || w.shape == nil || w.guaranteedClass() {
		return false
	}
	pod := w.shape
	if pod.QoS() == corev1.PodQOSBestEffort { // its successor has requests
		pod = pod.With(func(*kuberules.Container) (request, limit resource.Amounts) { return resource.Amounts{CPU: 1}, limit })
	}
	return w.Cluster.Resizing(pod, pod).Effect < kuberules.Refused
}

func (w *workload) guaranteedClass() bool {
	guaranteed := func(p *kuberules.Pod) bool { return p != nil && p.QoS() == corev1.PodQOSGuaranteed }
	return guaranteed(cmp.Or(w.template, w.Declared)) || slices.ContainsFunc(w.live, guaranteed)
}

// scalesLimits reports whether upstream keeps a container's limits at their ratio to its requests, or will once the mode applies.
func (w *workload) scalesLimits(m *member) bool {
	if w.SetsValues && (kuberules.Mode(w.engine.vpa) != w.mode || !w.applies()) {
		return w.guaranteedClass() || m.settings.Limits == settings.Ratio
	}
	return !kuberules.RequestsOnly(w.VPA, m.Name)
}

// mustScale reports whether a container of a created VPA has to be RequestsAndLimits. Otherwise it is RequestsOnly,
// so that upstream and rightsizer never write the same field, and a new pod starts with the limits of its template.
func (w *workload) mustScale(m *member) bool {
	if w.guaranteedClass() || m.Present.Limits.Policy == settings.Ratio {
		return true
	}
	if m.Present.Limits.Owned && w.wouldMultiply(m) {
		return false
	}
	limit := m.Need.Declared.Limit
	reaches := func(r resource.Kind) bool { return limit.Get(r) > 0 && m.Target.Get(r) >= limit.Get(r) }
	// A quota on limits caps only a container that scales, so that cap must not end the scaling.
	wanted := max(m.Target.Memory, m.Need.Steps.Find(resource.Memory, sizing.Quota).From)
	// It must get more at admission. Requests that are cut to both limits would make it Guaranteed.
	if limit.Memory > 0 && wanted > limit.Memory || reaches(resource.Memory) && reaches(resource.CPU) {
		return true
	}
	// Nothing but the updater could raise a limit that it has lowered.
	return !m.Present.Limits.Owned && slices.ContainsFunc(w.live, func(p *kuberules.Pod) bool {
		c := p.Container(m.Name)
		return c != nil && c.ActualLimit.Memory > 0 && !c.ActualLimit.Or(limit).Covers(limit)
	})
}

// wouldMultiply reports whether upstream would scale a memory limit past the ceiling: the template's, or one that was raised ahead of its request.
func (w *workload) wouldMultiply(m *member) bool {
	if !w.inPlace() || m.Need.Ceiling.Most == 0 {
		return false
	}
	most, declared := float64(m.Need.Ceiling.MostLimit()), m.Need.Declared
	if w.growsAfterAdmission(m, m.Present.Limits.Policy) && m.grownLimit(declared.Request.Memory, declared.Limit.Memory) > most {
		return true
	}
	return slices.ContainsFunc(w.live, func(p *kuberules.Pod) bool {
		c := p.Container(m.Name)
		return c != nil && m.grownLimit(c.Request.Memory, c.Limit.Memory) > sameLimit*most
	})
}

// grownLimit returns what upstream makes of a memory limit when it raises its request to the target, or 0 if it raises none.
func (m *member) grownLimit(request, limit int64) float64 {
	if request == 0 || request >= m.Target.Memory {
		return 0
	}
	return float64(m.Target.Memory) / float64(request) * float64(limit)
}

// chooseValues gives the VPA, as the model of the updater sees it, the controlledValues that the recommender is to write.
func (w *workload) chooseValues() {
	if !w.SetsValues {
		return
	}
	for i := range w.members {
		if m := &w.members[i]; w.mustScale(m) {
			w.scaled = append(w.scaled, m.Name)
		}
	}
	if policy := kuberules.ControlledValues(w.VPA.Spec.ResourcePolicy, w.scaled); policy != w.VPA.Spec.ResourcePolicy {
		w.VPA = new(*w.VPA)
		w.VPA.Spec.ResourcePolicy = policy
	}
}

// leaveAlone keeps the requests that mean more than usage: whole cores that may be pinned, and room that a pause pod holds.
func (w *workload) leaveAlone(m *member) {
	if w.shape == nil {
		return
	}
	declared := m.Need.Declared.Request.Or(m.Present.Request)
	keep := func(r resource.Kind, reason sizing.Reason) {
		if m.Need.Uncapped.Get(r) > 0 && declared.Get(r) > 0 {
			m.Need.Add(sizing.Bound{Reason: reason, Resource: r, Value: declared.Get(r)})
		}
	}
	if w.isPlaceholder(m) {
		keep(resource.CPU, sizing.Placeholder)
		keep(resource.Memory, sizing.Placeholder)
	}
	const core = 1000
	if cmp.Or(w.template, w.shape).WholeCores() && declared.CPU%core == 0 && m.settings.CPU.Step%core != 0 {
		keep(resource.CPU, sizing.WholeCores)
	}
	cpu, step := m.Need.Size.Request.CPU, m.settings.CPU.Step
	if cpu > 0 && cpu%core == 0 && declared.CPU%core != 0 && step%core != 0 && !w.forManifest && w.guaranteedClass() {
		m.Need.Add(sizing.Bound{Reason: sizing.SharedCores, Resource: resource.CPU, Value: cpu + step})
	}
}

func (w *workload) isPlaceholder(m *member) bool {
	return w.shape.Traits().Priority < 0 && m.history.UsualMemory() > 0 && m.history.PeakOfDay() < placeholderPeak
}

// shaped returns a pod that has its targets with the limits that it then gets, and its sidecars sized.
func (w *workload) shaped(pod *kuberules.Pod) *kuberules.Pod {
	if !w.MayResize {
		return pod
	}
	return pod.With(func(c *kuberules.Container) (request, limit resource.Amounts) {
		m := w.member(c.Name)
		if request, limit = c.Request, c.Limit; m == nil {
			return request, limit
		}
		if c.Sidecar || c.Injected {
			request = m.Target.Or(request)
		}
		for r := range resource.Kinds {
			if decided := m.Need.Size.Limit.Get(r); m.Target.Get(r) > 0 && (m.Present.Limits.Owned || c.Sidecar || c.Injected) {
				limit.Set(r, decided)
			}
		}
		return request, limit
	})
}
