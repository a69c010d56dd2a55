// Package kuberules knows what Kubernetes and the upstream VPA components do with a pod. It does no I/O.
package kuberules

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// Annotations that are read from a pod.
const (
	boostAnnotationPrefix  = "vpaCpuStartupBoost/"
	observedAnnotation     = "vpaObservedContainers"
	admittedAnnotation     = "vpaUpdates"
	resizedAnnotation      = "vpaInPlaceUpdated"
	policyAnnotation       = "rightsizer/guaranteed-memory" // on pods that the admission policy of earlier releases has shaped
	keepCPULimitAnnotation = "rightsizer/keep-cpu-limit"
)

// Container is a regular container or a native sidecar.
type Container struct {
	Name           string
	Request, Limit resource.Amounts // as the spec asks for them
	// ActualRequest and ActualLimit are in force. They equal the spec's where the status is silent.
	ActualRequest, ActualLimit resource.Amounts
	Started                    time.Time // of the running instance; zero if there is none
	Runtime                    Runtime
	// MemoryVolumes adds up the sizeLimit of the memory-backed emptyDirs that it writes to, which no resize changes.
	MemoryVolumes int64

	Sidecar  bool
	Injected bool // it was added after the VPA's webhook had seen the pod
	Boosted  bool // its CPU is raised for start-up
	Probed   bool // it has a liveness or startup probe
	Looping  bool // it is not running, and has ended again and again
	Unready  bool // it runs, and is not ready
	// NearLimit says that its last sample was close to the memory limit that is still in force.
	NearLimit bool
	// UnsizedVolume says that it writes to a memory-backed emptyDir without a sizeLimit.
	UnsizedVolume bool
	// Restarts is true for a resource whose resizePolicy is RestartContainer.
	Restarts [resource.Kinds]bool

	// The last instance's end, in Unix seconds, and its lifetime in seconds, if it was OOM-killed.
	killedAt, killedAfter uint32
	anchorMi              uint32 // see Anchor
}

// Pod is the little that sizing needs of a pod or of a pod template. It is not changed once made.
type Pod struct {
	Name          string
	UID           types.UID
	Node          string // empty until it is scheduled
	Phase         corev1.PodPhase
	Deleting      bool
	Sized         bool      // the VPA's webhook or a resize has changed the resources that it was declared with
	SizedByVPA    bool      // the VPA's webhook, its updater or rightsizer has
	Reshaped      bool      // rightsizer has set its limits
	Admitted      bool      // the VPA's webhook saw it when it was created
	resizedUnseen bool      // its memory was resized before it was first seen, and not since while it ran
	Revision      Revision  // zero for a template
	Started       time.Time // when the kubelet took it on
	Containers    []Container
	Resize        *Resize // nil unless a resize is under way

	traits  unique.Handle[Traits]
	trouble *troubles
}

// Traits is what the replicas of a workload have in common. Equal traits are stored once, and freed with their last pod.
type Traits struct {
	Placement     Placement
	OwnerKind     string // of its controller; empty for a template or a bare pod
	PriorityClass string
	Priority      int32
	Overhead      resource.Amounts
	// PodRequest and PodLimit are the pod-level spec.resources.
	PodRequest, PodLimit resource.Amounts
	// InitRequest and InitLimit are the most that the pod takes while its plain init containers run.
	InitRequest, InitLimit resource.Amounts

	Autopilot AutopilotClass

	Windows    bool
	Serverless bool // it gets a node of its own, made to its size
	RunsOnce   bool // its restartPolicy lets it come to an end
	Unlabelled bool
	HasVolume  bool // it has a persistent volume, which may tie it to its node
	// RestartsInPlace says that a container that fails starts again in the same pod.
	RestartsInPlace bool
	Deadline        bool // it has activeDeadlineSeconds, which a quota's scope calls Terminating
	KeepsCPULimit   bool // its annotation says so
	// ReadsCPULimit says that a container is told its CPU limit. Without one it would be told its node's cores.
	ReadsCPULimit bool

	declaredPodRequest resource.Amounts // a template's pod-level request, without what the API server derives
	initNames          string           // a template's init containers, each followed by a space

	initClass      classTally
	unlimitedInit  bool // a plain init container has no memory limit
	crossNamespace bool // a term of its pod affinity looks into other namespaces
	keepsApart     bool // two replicas may not share a node
}

// NewTemplate trims a pod template, with the requests that the API server derives from limits when it creates a pod.
func NewTemplate(template *corev1.PodTemplateSpec) *Pod {
	return newPod(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, true)
}

// NewPod trims a pod. The result keeps nothing large of it alive. It reads managedFields, if they are there,
// for the time of the last resize.
func NewPod(pod *corev1.Pod) *Pod {
	return newPod(pod, false)
}

func newPod(pod *corev1.Pod, template bool) *Pod {
	p := &Pod{Name: pod.Name, Node: Intern(pod.Spec.NodeName), Phase: Intern(pod.Status.Phase), Deleting: pod.DeletionTimestamp != nil}
	if pod.Status.StartTime != nil {
		p.Started = pod.Status.StartTime.Time
	}
	if !template {
		p.Revision = revisionOf(pod)
		p.UID = pod.UID
		p.Reshaped = pod.Annotations[policyAnnotation] == "applied" || resizedBy(pod, FieldManager)
		p.SizedByVPA = p.Reshaped || pod.Annotations[admittedAnnotation] != "" || pod.Annotations[resizedAnnotation] != ""
		p.Sized = p.SizedByVPA || !lastResized(pod).IsZero()
	}
	t := newTraits(pod)

	containers := make([]Container, 0, 8)
	observed, seenByWebhook := pod.Annotations[observedAnnotation]
	p.Admitted = seenByWebhook
	for i := range pod.Spec.Containers {
		c := newContainer(&pod.Spec, &pod.Spec.Containers[i], pod.Status.ContainerStatuses)
		c.Injected = seenByWebhook && !slices.Contains(strings.Split(observed, ", "), c.Name)
		_, c.Boosted = pod.Annotations[boostAnnotationPrefix+c.Name]
		containers = append(containers, c)
	}
	var sidecarRequest, sidecarLimit resource.Amounts
	for i := range pod.Spec.InitContainers {
		spec := &pod.Spec.InitContainers[i]
		if template {
			t.initNames += spec.Name + " "
		}
		if spec.RestartPolicy == nil || *spec.RestartPolicy != corev1.ContainerRestartPolicyAlways {
			request, limit := requirements(&spec.Resources)
			t.InitRequest, t.InitLimit = t.InitRequest.Max(request.Plus(sidecarRequest)), t.InitLimit.Max(limit.Plus(sidecarLimit))
			t.initClass.add(request, limit)
			t.unlimitedInit = t.unlimitedInit || limit.Memory == 0
			continue
		}
		c := newContainer(&pod.Spec, spec, pod.Status.InitContainerStatuses)
		c.Sidecar = true
		sidecarRequest, sidecarLimit = sidecarRequest.Plus(c.Request), sidecarLimit.Plus(c.Limit)
		containers = append(containers, c)
	}
	p.Containers = append(make([]Container, 0, len(containers)), containers...)

	if template {
		t.declaredPodRequest = t.PodRequest
		for i := range p.Containers {
			p.Containers[i].readAnchor(pod.Annotations)
		}
	}
	if template && t.PodLimit != (resource.Amounts{}) {
		request, _ := sums(p.Containers)
		t.PodRequest = t.PodRequest.Or(request.Max(t.InitRequest)).Or(t.PodLimit)
	}
	p.traits = unique.Make(t)
	p.Resize = newResize(pod, p.Containers)
	p.setTroubles(troubles{cgroupLimit: p.guessCgroup(pod), starvation: p.findStarvation(pod)})
	return p
}

func newTraits(pod *corev1.Pod) Traits {
	spec := &pod.Spec
	windows := spec.OS != nil && spec.OS.Name == corev1.Windows || spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows)
	t := Traits{
		PriorityClass:   spec.PriorityClassName,
		Overhead:        resource.FromList(spec.Overhead),
		ReadsCPULimit:   readsCPULimit(spec),
		Windows:         windows,
		Serverless:      serverless(pod),
		RunsOnce:        spec.RestartPolicy == corev1.RestartPolicyNever || spec.RestartPolicy == corev1.RestartPolicyOnFailure,
		Unlabelled:      len(pod.Labels) == 0,
		Deadline:        spec.ActiveDeadlineSeconds != nil,
		KeepsCPULimit:   cmp.Or(pod.Annotations[keepCPULimitAnnotation], "false") != "false",
		crossNamespace:  crossesNamespaces(spec.Affinity),
		keepsApart:      keepsApart(spec),
		RestartsInPlace: spec.RestartPolicy != corev1.RestartPolicyNever,
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		t.OwnerKind = owner.Kind
	}
	t.Autopilot = autopilotClass(pod, t.OwnerKind)
	t.Placement = newPlacement(spec, t.OwnerKind == "DaemonSet")
	if spec.Priority != nil {
		t.Priority = *spec.Priority
	}
	if spec.Resources != nil {
		t.PodRequest, t.PodLimit = resource.FromList(spec.Resources.Requests), resource.FromList(spec.Resources.Limits)
	}
	for i := range spec.Volumes {
		t.HasVolume = t.HasVolume || spec.Volumes[i].PersistentVolumeClaim != nil
	}
	return t
}

func newContainer(pod *corev1.PodSpec, spec *corev1.Container, statuses []corev1.ContainerStatus) Container {
	c := Container{Name: Intern(spec.Name), Runtime: detectRuntime(spec)}
	c.Probed = spec.LivenessProbe != nil || spec.StartupProbe != nil
	c.Request, c.Limit = requirements(&spec.Resources)
	c.ActualRequest, c.ActualLimit = c.Request, c.Limit
	c.MemoryVolumes, c.UnsizedVolume = memoryVolumes(pod, spec)
	for _, policy := range spec.ResizePolicy {
		for r := range resource.Kinds {
			if string(policy.ResourceName) == r.String() {
				c.Restarts[r] = policy.RestartPolicy == corev1.RestartContainer
			}
		}
	}
	for i := range statuses {
		status := &statuses[i]
		if status.Name != spec.Name {
			continue
		}
		if status.Resources != nil {
			c.ActualRequest, c.ActualLimit = resource.FromList(status.Resources.Requests), resource.FromList(status.Resources.Limits)
		}
		if status.State.Running != nil {
			c.Started, c.Unready = status.State.Running.StartedAt.Time, !status.Ready
		}
		c.Looping = looping(status)
		if last := status.LastTerminationState.Terminated; last != nil && last.Reason == "OOMKilled" && !last.FinishedAt.IsZero() {
			c.killedAt = uint32(last.FinishedAt.Unix())
			c.killedAfter = uint32(min(max(last.FinishedAt.Sub(last.StartedAt.Time)/time.Second, 0), math.MaxUint32))
		}
	}
	return c
}

// WasOOMKilled reports whether the container's previous instance was OOM-killed.
func (c *Container) WasOOMKilled() bool { return c.killedAt > 0 }

// requirements reads a container's resources as the API server completes them: a request that is left out equals the limit.
func requirements(spec *corev1.ResourceRequirements) (request, limit resource.Amounts) {
	request, limit = resource.FromList(spec.Requests), resource.FromList(spec.Limits)
	for r := range resource.Kinds {
		if _, given := spec.Requests[corev1.ResourceName(r.String())]; !given {
			request.Set(r, limit.Get(r))
		}
	}
	return request, limit
}

// Traits returns what the pod has in common with its replicas.
func (p *Pod) Traits() Traits {
	if p.traits == (unique.Handle[Traits]{}) {
		return Traits{}
	}
	return p.traits.Value()
}

// Container returns the container of that name, or nil.
func (p *Pod) Container(name string) *Container {
	for i := range p.Containers {
		if p.Containers[i].Name == name {
			return &p.Containers[i]
		}
	}
	return nil
}

// InitContainers names a template's init containers in order, plain ones and native sidecars alike.
func (p *Pod) InitContainers() []string { return strings.Fields(p.Traits().initNames) }

// Finished reports whether the pod has run to its end, after which it holds no resources.
func (p *Pod) Finished() bool {
	return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed
}

// NewerThan reports whether the pod started after another. One that has yet to start is newer than all that have.
func (p *Pod) NewerThan(other *Pod) bool {
	return !other.Started.IsZero() && (p.Started.IsZero() || p.Started.After(other.Started))
}

// Newest returns the pod that started last or has yet to start, or nil if there is none.
func Newest(pods []*Pod) (last *Pod) {
	for _, p := range pods {
		if last == nil || p.NewerThan(last) {
			last = p
		}
	}
	return last
}

// Alike reports whether two pods differ in nothing but their names, nodes, times and states.
func (p *Pod) Alike(other *Pod) bool {
	return p.traits == other.traits && slices.EqualFunc(p.Containers, other.Containers, func(a, b Container) bool {
		a.Started, a.Looping, a.killedAt, a.killedAfter = b.Started, b.Looping, b.killedAt, b.killedAfter
		a.NearLimit, a.Unready = b.NearLimit, b.Unready
		return a == b
	})
}

// With returns a copy of the pod in which resources has set each container's request and limit.
func (p *Pod) With(resources func(c *Container) (request, limit resource.Amounts)) *Pod {
	changed := *p
	changed.Containers, changed.Resize, changed.trouble = slices.Clone(p.Containers), nil, nil
	for i := range changed.Containers {
		c := &changed.Containers[i]
		c.Request, c.Limit = resources(&p.Containers[i])
		c.ActualRequest, c.ActualLimit = c.Request, c.Limit
	}
	return &changed
}

// Request returns what the scheduler and quotas count for the pod: containers, sidecars, init containers and overhead.
func (p *Pod) Request() resource.Amounts {
	t := p.Traits()
	request, _ := sums(p.Containers)
	if p.Resize != nil { // the larger of desired and actual, unless the resize was turned down for good
		var actual resource.Amounts
		for i := range p.Containers {
			actual = actual.Plus(p.Containers[i].ActualRequest)
		}
		if request = request.Max(actual); p.Resize.State == Infeasible {
			request = actual
		}
	}
	return t.PodRequest.Or(request.Max(t.InitRequest)).Plus(t.Overhead)
}

// Limit returns the limit that quotas count for the pod. Containers without a limit add nothing.
func (p *Pod) Limit() resource.Amounts {
	t := p.Traits()
	_, limit := sums(p.Containers)
	limit = t.PodLimit.Or(limit.Max(t.InitLimit))
	for r := range resource.Kinds {
		if limit.Get(r) > 0 {
			limit.Set(r, limit.Get(r)+t.Overhead.Get(r))
		}
	}
	return limit
}

func sums(containers []Container) (request, limit resource.Amounts) {
	for i := range containers {
		request, limit = request.Plus(containers[i].Request), limit.Plus(containers[i].Limit)
	}
	return request, limit
}
