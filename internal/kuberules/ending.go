package kuberules

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rightsizer/rightsizer/internal/resource"
)

const (
	// Sigkill is the exit code of a process that was killed.
	Sigkill = 137
	// restartDelay is how long a kubelet may take to stop a container for a resize, beyond the pod's grace period.
	restartDelay = 30 * time.Second
)

// OutOfMemory reports whether the runtime says that a container ended, or could not start, for lack of memory.
func OutOfMemory(end *corev1.ContainerStateTerminated) bool {
	return end != nil && (end.Reason == "OOMKilled" || end.Reason == "StartError" && strings.Contains(end.Message, "OOM-killed"))
}

// statusOf returns the status of a container of any kind, or nil.
func statusOf(pod *corev1.Pod, container string) *corev1.ContainerStatus {
	for _, statuses := range [...][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range statuses {
			if statuses[i].Name == container {
				return &statuses[i]
			}
		}
	}
	return nil
}

// lastEnd returns the latest end that a status shows. It and the status may be nil.
func lastEnd(status *corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	if status == nil {
		return nil
	}
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}

// looping reports whether a container waits to be restarted, or has just ended in the same way as shortly before.
func looping(status *corev1.ContainerStatus) bool {
	end, last := status.State.Terminated, status.LastTerminationState.Terminated
	if waiting := status.State.Waiting; waiting != nil {
		return waiting.Reason == "CrashLoopBackOff" || waiting.Reason == "RunContainerError"
	}
	return end != nil && last != nil && end.Reason == last.Reason && end.FinishedAt.Sub(last.FinishedAt.Time) < quickKill
}

// KilledNearLimit reports whether a plain SIGKILL was probably an OOM kill that the runtime did not report as one.
// Usage is the last sample. Both amounts are bytes, and zero if unknown.
func KilledNearLimit(exitCode int32, usage, limit int64) bool {
	return exitCode == Sigkill && limit > 0 && usage*10 >= limit*9
}

// Crashed reports whether a container ended with an error while its pod was meant to go on. Many programs exit
// with 0 when a probe stops them, so that counts too for a container that should keep running and is probed or in back-off.
func Crashed(pod *corev1.Pod, c *Container, end *corev1.ContainerStateTerminated) bool {
	// The runtime lost track of the container, as when its node reboots.
	lost := end.Reason == "ContainerStatusUnknown" || end.Reason == "Unknown"
	stopped := stopping(pod) || c.Sidecar && workIsDone(pod)
	policy := pod.Spec.RestartPolicy
	keepsRunning := c.Sidecar || policy != corev1.RestartPolicyNever && policy != corev1.RestartPolicyOnFailure
	failed := end.ExitCode != 0 || keepsRunning && (c.Probed || c.Looping)
	return failed && !lost && !stopped
}

// stopping reports whether the pod is being deleted, evicted or preempted, or has passed its deadline.
func stopping(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Reason != "" ||
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
		})
}

// workIsDone reports whether a pod that runs to an end has reached it, after which the kubelet stops its sidecars.
func workIsDone(pod *corev1.Pod) bool {
	policy := pod.Spec.RestartPolicy
	return (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure) &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil })
}

// RestartedByResize reports whether the kubelet ended container i to apply a resize under the policy RestartContainer.
// Now is the trimmed pod, and before is how it was last seen, or nil.
func RestartedByResize(pod *corev1.Pod, before, now *Pod, i int, end *corev1.ContainerStateTerminated) bool {
	is := &now.Containers[i]
	if before == nil || before.Containers[i].Started.IsZero() {
		// Nobody saw the instance run, so go by the time of the last resize.
		resized := lastResized(pod)
		grace := time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
		return is.Restarts != [resource.Kinds]bool{} && resized.After(end.StartedAt.Time) &&
			!resized.After(end.FinishedAt.Time) && end.FinishedAt.Sub(resized) <= grace+restartDelay
	}
	if now.Resize.pending() {
		return false
	}
	was := &before.Containers[i]
	for r := range resource.Kinds {
		if is.Restarts[r] && is.differsFrom(was, r) {
			return true
		}
	}
	return false
}

// MemoryResizedAfter reports whether a container's memory may have been resized in place after a time.
func MemoryResizedAfter(pod *corev1.Pod, c *Container, at time.Time) bool {
	if len(pod.ManagedFields) == 0 { // they were cleared, so the time is unknown
		return pod.Annotations[resizedAnnotation] != "" && !c.Sidecar
	}
	return memoryResized(pod, c.Name).After(at)
}

// KeptMemoryRequest reports whether a container is known to have had its memory request since a time.
func KeptMemoryRequest(pod *corev1.Pod, c *Container, since time.Time) bool {
	return len(pod.ManagedFields) > 0 && !memoryResizedIn(pod, c.Name, `"f:requests"`).After(since)
}

// memoryResized returns the time of the last resize by a client that has changed the container's memory, or zero.
func memoryResized(pod *corev1.Pod, container string) time.Time {
	return memoryResizedIn(pod, container, "")
}

// memoryResizedIn looks only at the container's fields from a key on. The keys are sorted, so its requests come last.
func memoryResizedIn(pod *corev1.Pod, container, key string) (at time.Time) {
	for _, entry := range pod.ManagedFields {
		if entry.Subresource != "resize" || entry.Time == nil || entry.FieldsV1 == nil || !entry.Time.After(at) {
			continue
		}
		// The fields are JSON in which each container has a key such as k:{"name":"app"}.
		_, fields, _ := bytes.Cut(entry.FieldsV1.GetRawBytes(), []byte(`"k:{\"name\":\"`+container+`\"}"`))
		fields, _, _ = bytes.Cut(fields, []byte(`"k:`))
		if _, fields, _ = bytes.Cut(fields, []byte(key)); bytes.Contains(fields, []byte(`"f:memory"`)) {
			at = entry.Time.Time
		}
	}
	return at
}
