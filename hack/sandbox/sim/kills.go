package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// OOMKill kills a container at the namespace's present time. One status update shows it terminated, and the next its
// aftermath. A container that is not running is first restarted, unseen.
func (n *Namespace) OOMKill(ctx context.Context, pod, container string, aftermath Aftermath) error {
	return n.endNow(ctx, pod, container, oomKilled, aftermath)
}

// Exit is like OOMKill for a container that exits by itself. Its reason is Error, or Completed for the code 0.
func (n *Namespace) Exit(ctx context.Context, pod, container string, exitCode int32, aftermath Aftermath) error {
	return n.endNow(ctx, pod, container, exited(exitCode), aftermath)
}

// BackdateResizes dates a pod's resizes so far before the namespace's present time. The API server has stamped them by the
// wall clock, so a recommender that has not watched a later kill would take them to have come after it.
func (n *Namespace) BackdateResizes(ctx context.Context, pod string) error {
	return n.change(ctx, pod, func(pod *corev1.Pod) error {
		dated := pod.DeepCopy()
		for i := range dated.ManagedFields {
			if entry := &dated.ManagedFields[i]; entry.Subresource == "resize" {
				entry.Time = new(metav1.NewTime(n.clock.stamp().Add(-time.Minute)))
			}
		}
		_, err := n.sim.kube.CoreV1().Pods(n.Name).Update(ctx, dated, metav1.UpdateOptions{})
		return err
	})
}

// endNow retries its two updates apart, so that a conflict in the second does not end the container twice.
func (n *Namespace) endNow(ctx context.Context, pod, container string, how ending, aftermath Aftermath) error {
	ended := false
	err := n.changeContainer(ctx, pod, container, func(pod *corev1.Pod, _ *corev1.ContainerStatus) error {
		if !ended {
			if err := n.endContainer(ctx, pod, container, how, aftermath); err != nil {
				return err
			}
			ended = true
		}
		return n.restartContainers(ctx, pod)
	})
	if ended && ignoreNotFound(err) == nil { // The updater may have evicted the pod in between.
		return nil
	}
	return err
}

func (n *Namespace) endContainer(ctx context.Context, pod *corev1.Pod, name string, how ending, aftermath Aftermath) error {
	err := n.setStatus(ctx, pod, func(u *update) {
		_, status := containerNamed(u.pod, name)
		if status.State.Running == nil {
			u.restart(status, u.now)
		}
		u.end(name, how, aftermath)
		if n.dropLastState {
			status.LastTerminationState = corev1.ContainerState{}
		}
	})
	switch {
	case err == nil && how == oomKilled:
		n.count(pod, Counts{OOMKills: 1})
	case err == nil && how.exitCode != 0:
		n.count(pod, Counts{Crashes: 1})
	}
	return err
}

// Finish ends a Job's pod, unless it has already ended. It succeeds if all of its containers were running.
func (n *Namespace) Finish(ctx context.Context, pod string) error {
	return n.change(ctx, pod, func(pod *corev1.Pod) error {
		if finished(pod) {
			return nil
		}
		return n.setStatus(ctx, pod, (*update).endPod)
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

// changeContainer is change for a pod that must have a container of that name.
func (n *Namespace) changeContainer(ctx context.Context, pod, name string, write func(*corev1.Pod, *corev1.ContainerStatus) error) error {
	return n.change(ctx, pod, func(pod *corev1.Pod) error {
		_, status := containerNamed(pod, name)
		if status == nil {
			return fmt.Errorf("pod %s has no started container %s", pod.Name, name)
		}
		return write(pod, status)
	})
}
