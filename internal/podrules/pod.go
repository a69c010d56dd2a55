// Package podrules knows what Kubernetes does with a pod. It does no I/O.
package podrules

import (
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
)

// Resources is an amount of CPU and memory. Zero means that it is not set.
type Resources struct {
	CPU    int64 // millicores
	Memory int64 // bytes
}

// NewResources picks CPU and memory from a list.
func NewResources(list corev1.ResourceList) Resources {
	return Resources{CPU: list.Cpu().MilliValue(), Memory: list.Memory().Value()}
}

// Container is a regular container or a native sidecar.
type Container struct {
	Name           string
	Sidecar        bool
	Request, Limit Resources // as the spec wishes them
	// ActualRequest and ActualLimit are in force. They equal the spec's where the status is silent.
	ActualRequest, ActualLimit Resources
	Started                    time.Time // of the running instance; zero if there is none
}

// Pod is the little that sizing needs of a pod or of a pod template.
type Pod struct {
	Name       string
	Phase      corev1.PodPhase
	Deleting   bool
	Containers []Container
}

// NewTemplate trims a pod template.
func NewTemplate(template *corev1.PodTemplateSpec) *Pod {
	return NewPod(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
}

// NewPod trims a pod. The result keeps nothing large of it alive.
func NewPod(pod *corev1.Pod) *Pod {
	p := &Pod{Name: pod.Name, Phase: pod.Status.Phase, Deleting: pod.DeletionTimestamp != nil}
	for i := range pod.Spec.Containers {
		p.Containers = append(p.Containers, newContainer(&pod.Spec.Containers[i], pod.Status.ContainerStatuses))
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			sidecar := newContainer(c, pod.Status.InitContainerStatuses)
			sidecar.Sidecar = true
			p.Containers = append(p.Containers, sidecar)
		}
	}
	return p
}

func newContainer(spec *corev1.Container, statuses []corev1.ContainerStatus) Container {
	c := Container{Name: unique.Make(spec.Name).Value(), Request: NewResources(spec.Resources.Requests), Limit: NewResources(spec.Resources.Limits)}
	c.ActualRequest, c.ActualLimit = c.Request, c.Limit
	for i := range statuses {
		status := &statuses[i]
		if status.Name != spec.Name {
			continue
		}
		if status.Resources != nil {
			c.ActualRequest, c.ActualLimit = NewResources(status.Resources.Requests), NewResources(status.Resources.Limits)
		}
		if status.State.Running != nil {
			c.Started = status.State.Running.StartedAt.Time
		}
	}
	return c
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
