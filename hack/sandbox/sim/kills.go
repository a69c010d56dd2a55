package sim

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// Aftermath is how an OOM kill shows in a container's status.
type Aftermath int

// A container that may not restart stays Terminated whatever is asked, and its pod fails.
const (
	Restarted    Aftermath = iota // running again, with the kill in lastState
	Terminated                    // the kill is its state
	CrashLooping                  // waiting, with the kill in lastState
)

const exitKilled = 137

// OOMKill kills a container at the namespace's present time, in one status
// update. One that is not running is first restarted, unseen.
func (n *Namespace) OOMKill(ctx context.Context, pod, container string, aftermath Aftermath) error {
	return n.change(ctx, pod, func(pod *corev1.Pod) error { return n.oomKill(ctx, pod, container, aftermath) })
}

func (n *Namespace) oomKill(ctx context.Context, pod *corev1.Pod, container string, aftermath Aftermath) error {
	err := n.setContainerStatus(ctx, pod, container, func(pod *corev1.Pod, c *corev1.Container, status *corev1.ContainerStatus) {
		now := n.clock.stamp()
		if status.State.Running == nil {
			restart(pod, status, now)
		}
		terminate(status, "OOMKilled", exitKilled, now)
		switch {
		case pod.Spec.RestartPolicy == corev1.RestartPolicyNever && !isSidecar(c):
			pod.Status.Phase = corev1.PodFailed
		case aftermath == Restarted:
			restart(pod, status, now)
		case aftermath == CrashLooping:
			status.LastTerminationState = status.State
			status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		}
	})
	if err == nil {
		n.count(pod, Counts{OOMKills: 1})
	}
	return err
}

// Back ends the Terminated or CrashLooping state that OOMKill left: the container runs again.
func (n *Namespace) Back(ctx context.Context, pod, container string) error {
	return n.change(ctx, pod, func(pod *corev1.Pod) error {
		return n.setContainerStatus(ctx, pod, container, func(pod *corev1.Pod, _ *corev1.Container, status *corev1.ContainerStatus) {
			if status.State.Running == nil {
				restart(pod, status, n.clock.stamp())
			}
		})
	})
}

// Finish lets a Job's pod succeed, unless it has already ended.
func (n *Namespace) Finish(ctx context.Context, pod string) error {
	return n.change(ctx, pod, func(pod *corev1.Pod) error {
		return n.setStatus(ctx, pod, func(pod *corev1.Pod) { n.end(pod, corev1.PodSucceeded, "Completed", 0) })
	})
}

func (n *Namespace) end(pod *corev1.Pod, phase corev1.PodPhase, reason string, exitCode int32) {
	if finished(pod) {
		return
	}
	pod.Status.Phase = phase
	for _, status := range containers(pod) {
		terminate(status, reason, exitCode, n.clock.stamp())
	}
}

// Evict does what a kubelet short of memory does: it fails the pod, and records
// in an event that the container was using so many bytes.
func (n *Namespace) Evict(ctx context.Context, pod, container string, bytes int64) error {
	return n.change(ctx, pod, func(pod *corev1.Pod) error {
		usage, request := resource.NewQuantity(bytes, resource.BinarySI), new(resource.Quantity)
		for c := range containers(pod) {
			if c.Name == container {
				request = c.Resources.Requests.Memory()
			}
		}
		message := fmt.Sprintf("The node was low on resource: memory. Threshold quantity: 100Mi, available: 90Mi. "+
			"Container %s was using %s, request is %s, has larger consumption of memory. ", container, usage, request)
		now := n.clock.stamp()
		if err := n.setStatus(ctx, pod, func(pod *corev1.Pod) {
			n.end(pod, corev1.PodFailed, "Error", exitKilled)
			pod.Status.Reason, pod.Status.Message = "Evicted", message
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet, Message: message, LastTransitionTime: now,
			})
		}); err != nil {
			return err
		}
		_, err := n.sim.kube.CoreV1().Events(n.Name).Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: pod.Name + ".", Annotations: map[string]string{
				"offending_containers": container, "offending_containers_usage": usage.String(), "starved_resource": "memory",
			}},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: n.Name, Name: pod.Name, UID: pod.UID},
			Type:           corev1.EventTypeWarning, Reason: "Evicted", Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
			Source: corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		}, metav1.CreateOptions{})
		return err
	})
}

// change calls write with the newest version of a pod, again after a conflict.
func (n *Namespace) change(ctx context.Context, name string, write func(*corev1.Pod) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := n.refresh(ctx, true); err != nil {
			return err
		}
		i := slices.IndexFunc(n.pods, func(pod *corev1.Pod) bool { return pod.Name == name })
		if i < 0 {
			return fmt.Errorf("namespace %s has no pod %s", n.Name, name)
		}
		return write(n.pods[i])
	})
}

func (n *Namespace) setContainerStatus(ctx context.Context, pod *corev1.Pod, name string, change func(*corev1.Pod, *corev1.Container, *corev1.ContainerStatus)) error {
	missing := fmt.Errorf("pod %s has no started container %s", pod.Name, name)
	if err := n.setStatus(ctx, pod, func(pod *corev1.Pod) {
		for c, status := range containers(pod) {
			if c.Name == name {
				missing = nil
				change(pod, c, status)
			}
		}
	}); err != nil {
		return err
	}
	return missing
}
