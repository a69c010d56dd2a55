package engine

import (
	"cmp"
	"fmt"
	"slices"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Manifest is a recommendation as it can be written into a pod template. There the memory target
// becomes the limit too and the CPU limit is removed, so a target that would then do harm is not written.
type Manifest struct {
	// Pod stands for the workload as it runs now. It is nil if neither a pod nor a template is known.
	Pod *kuberules.Pod
	// Template has its namespace's defaults. It may be nil.
	Template *kuberules.Pod
	// Containers are those of Pod, in its order.
	Containers []ManifestContainer
	// KeepCPULimit says why the CPU limits stay. It is empty if they are removed.
	KeepCPULimit string
	// HPAChanges must be written with the requests. There are none unless those would move the usage at which an HPA scales.
	HPAChanges []HPAChange
	Uneven     []Uneven

	workload *workload
}

// ManifestContainer is one container's part of a Manifest.
type ManifestContainer struct {
	// Recommended is what the recommender gives it, or nil if it has no number.
	Recommended *Container
	// Target is the request to write. A resource that is to stay as it is has zero.
	Target resource.Amounts
	// Anchor is the ceiling's, which a higher memory limit must be annotated with. It is 0 where the template has no limit yet.
	Anchor int64
	// HPAs names those that scale on the utilisation of each resource.
	HPAs [resource.Kinds][]string
	// Differences say why Target is not the recommended target, and Caps why that is not the plain need.
	Differences, Caps []string
}

// Manifest returns what Recommend would, in the form to write into the template. It changes nothing.
func (e *Engine) Manifest(s *Snapshot, keepCPULimits bool) *Manifest {
	w := newWorkload(e.scratch(s), s, false)
	w.room = cmp.Or(s.Room, w.room)
	w.forManifest, w.keepCPULimits = true, keepCPULimits
	w.settle().assess()
	m := &Manifest{Pod: w.current(), Template: w.template, Uneven: w.compareReplicas(), workload: w}
	if m.Pod == nil {
		return m
	}
	m.KeepCPULimit = w.whyKeepCPULimit(m.Pod)
	for i := range m.Pod.Containers {
		m.Containers = append(m.Containers, w.manifestContainer(w.member(m.Pod.Containers[i].Name), m.Pod, &m.Pod.Containers[i]))
	}
	m.HPAChanges = m.hpaChanges()
	return m
}

// ResizesAlone reports whether the workload has a single replica that can be updated without an eviction, so that minReplicas may be 1.
func (m *Manifest) ResizesAlone() bool { return m.workload.replicas < 2 && m.workload.mayUpdateAlone() }

// Lasting returns the manifest with the memory that each container will need once an OOM bump has ended, since a template outlasts that.
func (m *Manifest) Lasting() *Manifest {
	lasting := *m
	lasting.Containers = slices.Clone(m.Containers)
	for i, c := range m.Containers {
		if c.Recommended == nil || c.Recommended.Need.Steps.Term(resource.Memory).Reason != sizing.OOMBump {
			continue
		}
		later := *m.workload.member(c.Recommended.Name)
		later.Need.Steps = slices.Clone(later.Need.Steps)
		later.Need.DropBump(later.settings)
		later.Recommendation = later.Need.Recommend(later.settings)
		later.Sizes = later.sizes()
		lasting.Containers[i] = m.workload.manifestContainer(&later, m.Pod, &m.Pod.Containers[i])
	}
	if m.Pod != nil {
		lasting.HPAChanges = lasting.hpaChanges()
	}
	return &lasting
}

// current returns the newest pod that is not in a passing state, since a rollout may be under way, or else the template.
func (w *workload) current() *kuberules.Pod {
	settled := slices.DeleteFunc(slices.Clone(w.live), func(p *kuberules.Pod) bool {
		return slices.ContainsFunc(p.Containers, func(c kuberules.Container) bool { return c.Boosted })
	})
	return cmp.Or(kuberules.Newest(settled), kuberules.Newest(w.live), w.template, kuberules.Newest(w.Pods))
}

func (w *workload) tiesCPULimit() bool {
	return w.limits.MaxRatio.CPU > 0 || w.limits.PodMaxRatio.CPU > 0
}

func (w *workload) whyKeepCPULimit(pod *kuberules.Pod) string {
	otherPolicy := slices.IndexFunc(w.members, func(m member) bool { return m.Present.Limits.Policy != settings.Guaranteed })
	switch why := w.needsCPULimit(pod); {
	case why != "":
		return why
	case w.keepCPULimits:
		return "--keep-cpu-limits is given"
	case pod.Traits().KeepsCPULimit:
		return "the pod has the annotation rightsizer/keep-cpu-limit"
	case otherPolicy >= 0:
		return "the setting limits is " + string(w.members[otherPolicy].Present.Limits.Policy)
	}
	return ""
}

func (w *workload) quotaCountsCPULimits(pod *kuberules.Pod) bool {
	return slices.ContainsFunc(w.quotas, func(q *kuberules.Quota) bool { return q.Limits[resource.CPU].Set && q.Counts(pod) })
}

// needsCPULimit says why a pod cannot do without CPU limits. It is empty if it can.
func (w *workload) needsCPULimit(pod *kuberules.Pod) string {
	switch l := &w.limits; {
	case pod.WholeCores():
		return "the pod is Guaranteed with whole cores, and a static CPU manager pins cores only to such pods"
	case l.DefaultLimit.CPU > 0 || l.Max.CPU > 0 || l.PodMax.CPU > 0 || w.tiesCPULimit():
		return "a LimitRange of the namespace sets or demands one"
	case pod.Traits().ReadsCPULimit:
		return "a container reads its CPU limit through the downward API"
	case w.quotaCountsCPULimits(pod):
		return "a ResourceQuota on limits.cpu demands one"
	}
	return ""
}

// manifestContainer takes a container's member, which may be nil.
func (w *workload) manifestContainer(m *member, pod *kuberules.Pod, now *kuberules.Container) (c ManifestContainer) {
	for r := range resource.Kinds {
		for _, hpa := range w.hpas {
			if hpa.ScalesOn(now.Name, r) {
				c.HPAs[r] = append(c.HPAs[r], hpa.Name)
			}
		}
	}
	if m == nil || m.Uncapped == (resource.Amounts{}) {
		return c
	}
	c.Recommended, c.Target = &m.Container, m.Target
	if m.Need.Declared.Limit.Memory > 0 {
		c.Anchor = roundUp(resource.Memory, float64(m.Need.Ceiling.Anchor))
	}
	for r := range resource.Kinds {
		target := m.Target.Get(r)
		if why := w.unsafeToWrite(m, r, pod, now); target > 0 && why != "" {
			c.Target.Set(r, 0)
			c.Differences = append(c.Differences, fmt.Sprintf("%s is unchanged, not set to %s, because %s.", title(r), r.Format(target), why))
			continue
		}
		if m.Scaling[r].HPA != nil {
			if m.movesHPA(r) && target == now.Request.Get(r) && target == m.history.ScaledFrom(&m.Present).Get(r) && r == resource.CPU {
				c.Target.Set(r, 0)
			}
			c.Differences = append(c.Differences, m.describeScaling(r, c.Target.Get(r)))
		}
		if target > 0 {
			c.noteBinding(m.binding(r))
			c.noteLimit(m.Need.Steps.Limit(r))
		}
	}
	return c
}

// noteBinding words the step that holds a target away from the need.
func (c *ManifestContainer) noteBinding(by sizing.Step) {
	r := by.Resource
	instead := fmt.Sprintf("%s is %s, not %s", title(r), r.Format(by.To), r.Format(by.From))
	switch by.Reason {
	case 0, sizing.HPASafe, sizing.Usual:
	case sizing.Lasting:
		c.Differences = append(c.Differences, instead+", which holds only for some hours after an OOM kill.")
	case sizing.DefaultHeap:
		c.Differences = append(c.Differences, instead+", because it runs "+by.Cause()+". Declare a fixed heap to size it closely.")
	case sizing.Ceiling:
		c.Differences = append(c.Differences, instead+", because its usage may only be following its limit, and that is the ceiling over "+
			"the size that its owner declared or it has proven. Set a higher limit by hand to allow more.")
	default:
		c.Caps = append(c.Caps, fmt.Sprintf("The %s target is %s: %s.", r, r.Format(by.To), c.Recommended.Reason(r)))
	}
}

// noteLimit words the step that keeps a limit higher than the policy alone would.
func (c *ManifestContainer) noteLimit(by sizing.Step) {
	r := by.Resource
	limit := fmt.Sprintf("%s has a limit of %s, not %s, because ", title(r), r.Format(by.To), r.Format(by.From))
	if by.To == sizing.NoLimit {
		limit = title(r) + " has no limit, because "
	}
	switch trial := c.Recommended.Need.Trial; by.Reason {
	case sizing.LimitTried:
		c.Differences = append(c.Differences, limit+"its "+describeHarm(trial)+" when "+r.Format(trial.Limit)+" was tried.")
	case sizing.LimitCache:
		c.Differences = append(c.Differences, limit+"it uses "+r.Format(int64(by.Base))+" with a file cache that it has read from disk, and may live on.")
	case sizing.LimitThrottled:
		c.Differences = append(c.Differences, limit+"it has been throttled at "+r.Format(int64(by.Base))+".")
	default:
	}
}

// unsafeToWrite says why a resource must stay as it is in the template. It is empty if the target can be written.
func (w *workload) unsafeToWrite(m *member, r resource.Kind, pod *kuberules.Pod, now *kuberules.Container) string {
	limit := m.Need.Size.Limit.Memory
	lowersLimit := limit > 0 && (now.Limit.Memory == 0 || limit < now.Limit.Memory)
	need, by := m.Need.Steps.Before(resource.Memory, sizing.Ceiling), m.Need.Steps.Limit(resource.Memory).Reason
	switch {
	case m.Need.Steps.Find(r, sizing.Placeholder).Reason != 0:
		return "a pause pod of negative priority holds room on purpose"
	case r == resource.Memory && pod.WholeCores() && (by == sizing.LimitTried || by == sizing.LimitCache):
		return "a limit that low would slow it, and its whole cores may be pinned only while its limit equals its request"
	case r == resource.CPU && pod.WholeCores():
		return "the pod is Guaranteed with whole cores, which may be pinned to it"
	case r == resource.CPU && w.tiesCPULimit():
		return "a LimitRange ties the CPU limit to the request"
	case r == resource.Memory && lowersLimit && limit < need:
		return "that is capped below the need of " + units.Memory(need) + ", and as a limit would kill the container"
	}
	return ""
}

func title(r resource.Kind) string {
	if r == resource.CPU {
		return "CPU"
	}
	return "Memory"
}

// Resize returns the request and the limit to write for a container of one of the workload's pods, or of its template.
func (m *Manifest) Resize(instance *kuberules.Container) (request, limit resource.Amounts) {
	i := slices.IndexFunc(m.Pod.Containers, func(c kuberules.Container) bool { return c.Name == instance.Name })
	if i < 0 || m.Containers[i].Recommended == nil {
		return instance.Request, instance.Limit
	}
	target := m.Containers[i].Target
	decided := m.Containers[i].Recommended.Need.Size.Limit
	request, limit.Memory = target.Or(instance.Request), instance.Limit.Memory
	if target.Memory > 0 {
		limit.Memory = decided.Memory
	}
	if m.KeepCPULimit != "" && instance.Limit.CPU > 0 {
		limit.CPU = max(cmp.Or(decided.CPU, instance.Limit.CPU), request.CPU)
	}
	return request, limit
}

// Claim takes the room that the manifest needs in its namespace's quotas, so that later workloads with the same Claims share the rest.
func (m *Manifest) Claim() {
	w := m.workload
	if !w.sharesQuotas() {
		return
	}
	w.Claims.mu.Lock()
	defer w.Claims.mu.Unlock()
	if w.applies() {
		w.claim() // the VPA overrides the template
	} else if w.next != nil {
		w.claimFor(w.next.With(m.Resize))
	}
}

// ClaimPublished takes the room that a VPA's published targets need in its namespace's quotas, as its recommender has done.
func ClaimPublished(vpa *vpav1.VerticalPodAutoscaler, s *Snapshot) {
	w := newWorkload(&Engine{vpa: vpa}, s, false)
	w.updater = kuberules.Updater{VPA: vpa, Replicas: w.replicas, Cluster: s.Cluster, Recommendations: kuberules.Recommendations(vpa)}
	if w.sharesQuotas() {
		w.Claims.mu.Lock()
		defer w.Claims.mu.Unlock()
		w.claim()
	}
}
