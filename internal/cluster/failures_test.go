package cluster

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
)

// replay puts the updates into a new cache, and returns it with the failures that it reported.
func replay(updates ...podtest.Update) (c *Cache, heard []kuberules.Failure) {
	c = NewCache()
	c.Failed = func(_ kuberules.Ref, f kuberules.Failure) { heard = append(heard, f) }
	for _, u := range updates {
		c.now = func() time.Time { return u.Seen }
		c.putPod(u.Pod)
	}
	return c, heard
}

func describe(failures []kuberules.Failure) (lines []string) {
	for _, f := range failures {
		kind := [...]string{kuberules.OOMKill: "kill", kuberules.Eviction: "eviction", kuberules.Crash: "crash"}[f.Kind]
		lines = append(lines, fmt.Sprintf("%s %d at %dMi", kind, f.ExitCode, f.Limit.Memory>>20))
	}
	return lines
}

func expectFailures(t *testing.T, got []kuberules.Failure, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, describe(got)); diff != "" {
		t.Error(diff)
	}
}

func ended(reason string, code int32, instance int) corev1.ContainerState {
	at := killTime.Add(time.Duration(instance) * time.Minute)
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		Reason: reason, ExitCode: code, ContainerID: fmt.Sprint("containerd://", instance),
		StartedAt: metav1.NewTime(at.Add(-30 * time.Second)), FinishedAt: metav1.NewTime(at),
	}}
}

var running = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(killTime.Add(-30 * time.Second))}}

// web is an update of the pod web-0, an hour after killTime.
func web(state, last corev1.ContainerState, changes ...func(*corev1.Pod)) podtest.Update {
	pod := ownedPod("web-0", named(kuberules.StatefulSet, "web"))
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "app", State: state, LastTerminationState: last, Resources: new(memoryLimit("256Mi")),
	}}
	for _, change := range changes {
		change(pod)
	}
	return podtest.Update{Seen: killTime.Add(time.Hour), Pod: pod}
}

func resizedAt(at time.Time, field string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{
			Subresource: "resize", Time: new(metav1.NewTime(at)),
			FieldsV1: metav1.NewFieldsV1(`{"k:{\"name\":\"app\"}":{"f:` + field + `":{}},"k:{\"name\":\"proxy\"}":{"f:memory":{}}}`),
		}}
	}
}

var none corev1.ContainerState

func TestRealCrashesAndKillsCountOnceEach(t *testing.T) {
	_, heard := replay(podtest.Capture("resized-in-back-off")...)
	expectFailures(t, heard, append(slices.Repeat([]string{"crash 1 at 100Mi"}, 6), "kill 137 at 300Mi")...)
	if f := heard[0]; !f.Live || f.Time.Sub(f.Started) != 148*time.Second || f.Revision == 0 {
		t.Errorf("the first crash is %+v", f)
	}
}

func TestRealEndings(t *testing.T) {
	check := func(capture string, want ...string) {
		t.Run(capture, func(t *testing.T) {
			_, heard := replay(podtest.Capture(capture)...)
			expectFailures(t, heard, want...)
			for _, f := range heard {
				if f.Live || !f.Started.IsZero() && f.Started.Year() < 2026 {
					t.Errorf("got %+v", f)
				}
			}
		})
	}
	check("start-error", "kill 128 at 2Mi")
	check("sidecar-oom", "kill 137 at 32Mi", "kill 137 at 32Mi")
	check("evicted")
}

func TestWhatIsNoCrash(t *testing.T) {
	check := func(name string, state corev1.ContainerState, change func(*corev1.Pod), want ...string) {
		t.Run(name, func(t *testing.T) {
			_, heard := replay(web(running, none, change), web(state, none, change), web(none, state, change))
			expectFailures(t, heard, want...)
		})
	}
	never := func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }
	deleting := func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: killTime} }
	check("a Job's pod that fails is one", ended("Error", 2, 0), never, "crash 2 at 256Mi")
	check("a clean exit", ended("Completed", 0, 0), never)
	check("a reboot", ended("Unknown", 255, 0), never)
	check("a deletion", ended("Error", 137, 0), deleting)
	check("an OOM kill during a deletion counts", ended("OOMKilled", 137, 0), deleting, "kill 137 at 256Mi")
	check("a deadline", ended("Error", 143, 0), func(pod *corev1.Pod) { pod.Status.Reason = "DeadlineExceeded" })
	check("a preemption", ended("Error", 143, 0), func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	})
	check("a sidecar that is stopped when the work is done", ended("Error", 143, 0), func(pod *corev1.Pod) {
		never(pod)
		pod.Spec.InitContainers, pod.Spec.Containers = []corev1.Container{podtest.Sidecar("app", "", "")},
			[]corev1.Container{{Name: "work"}}
		pod.Status.InitContainerStatuses = pod.Status.ContainerStatuses
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "work", State: ended("Completed", 0, 0)}}
	})
}

func TestAProbeThatEndsAProgramWithZeroIsAFailure(t *testing.T) {
	probed := func(pod *corev1.Pod) { pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{} }
	job := func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure }
	backOff := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	check := func(next corev1.ContainerState, changes []func(*corev1.Pod), want ...string) {
		t.Helper()
		end := ended("Completed", 0, 0)
		_, heard := replay(web(running, none, changes...), web(end, none, changes...), web(next, end, changes...))
		expectFailures(t, heard, want...)
	}
	check(running, []func(*corev1.Pod){probed}, "crash 0 at 256Mi")
	check(backOff, nil, "crash 0 at 256Mi")
	check(running, nil) // a worker that ends itself now and then
	check(running, []func(*corev1.Pod){probed, job})
}

func TestRestartForAResizeIsNoFailure(t *testing.T) {
	after := podtest.Capture("restart-container")[0]
	status := &after.Pod.Status.ContainerStatuses[0]
	before := podtest.Update{Seen: after.Seen, Pod: after.Pod.DeepCopy()}
	before.Pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: running, Resources: new(memoryLimit("400Mi"))}}
	_, heard := replay(before, after, after)
	expectFailures(t, heard)

	t.Run("seen only afterwards", func(t *testing.T) {
		resizedAt(status.LastTerminationState.Terminated.FinishedAt.Add(-5*time.Second), "memory")(after.Pod)
		_, heard := replay(after, after)
		expectFailures(t, heard)
	})
	t.Run("a crash while the resize is deferred is one", func(t *testing.T) {
		after.Pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: "Deferred",
		}}
		_, heard := replay(before, after)
		expectFailures(t, heard, "crash 137 at 400Mi")
	})
}

func TestSIGKILLNearTheLimitIsAnOOMKillWithTheSameID(t *testing.T) {
	kill := func(reason string, usageMi float64) kuberules.Failure {
		u := web(running, none)
		c, _ := replay(u)
		var s SampleContext
		c.Locate(&s, mirror.Key(u.Pod), "app")
		c.Note(&s, killTime, usageMi*(1<<20))
		c.putPod(web(running, ended(reason, 137, 0)).Pod)
		return c.PodFailures(mirror.Key(u.Pod))[0]
	}
	near, far, reported := kill("Error", 231), kill("Error", 230), kill("OOMKilled", 10)
	expectFailures(t, []kuberules.Failure{near, far, reported}, "kill 137 at 256Mi", "crash 137 at 256Mi", "kill 137 at 256Mi")
	const released = 0x666fc12e4c865bd5 // what the first release made of this kill, and checkpoints hold
	if near.ID != released || far.ID != released || reported.ID != released {
		t.Errorf("the IDs are %#x, %#x and %#x", near.ID, far.ID, reported.ID)
	}
}

func TestKillFromTheFutureIsDatedNow(t *testing.T) {
	u := web(ended("OOMKilled", 137, 365*24*60), none)
	if _, heard := replay(u); !heard[0].Time.Equal(u.Seen) || !heard[0].Started.Equal(u.Seen.Add(-30*time.Second)) {
		t.Errorf("got %+v", heard)
	}
}

func TestCrashesPushOutNoKill(t *testing.T) {
	updates := []podtest.Update{web(ended("OOMKilled", 137, 0), none)}
	for i := range 40 {
		updates = append(updates, web(ended("Error", 1, i+1), updates[i].Pod.Status.ContainerStatuses[0].State))
	}
	c, heard := replay(updates...)
	if len(heard) != 41 {
		t.Errorf("heard of %d failures", len(heard))
	}
	expectFailures(t, c.PodFailures(podKey("web-0")),
		append([]string{"kill 137 at 256Mi"}, slices.Repeat([]string{"crash 1 at 256Mi"}, 4)...)...)
}

func TestKillFirstSeenAfterAResizeHasAnUnknownLimit(t *testing.T) {
	check := func(name string, change func(*corev1.Pod), want string) {
		t.Run(name, func(t *testing.T) {
			_, heard := replay(web(running, ended("OOMKilled", 137, 0), change))
			expectFailures(t, heard, want)
		})
	}
	check("resized since", resizedAt(killTime.Add(time.Minute), "memory"), "kill 137 at 0Mi")
	check("resized before", resizedAt(killTime.Add(-time.Minute), "memory"), "kill 137 at 256Mi")
	check("only its CPU and another container were resized", resizedAt(killTime.Add(time.Minute), "cpu"), "kill 137 at 256Mi")
	check("resized at an unknown time", func(pod *corev1.Pod) { pod.Annotations = map[string]string{"vpaInPlaceUpdated": "true"} },
		"kill 137 at 0Mi")
}

func TestKillFirstSeenAfterItsReliefCountsAtItsRequest(t *testing.T) {
	for fields, want := range map[string]int64{
		`limits":{"f:memory`:                              100 << 20,
		`limits":{"f:memory":{}},"f:requests":{"f:cpu`:    100 << 20,
		`limits":{"f:memory":{}},"f:requests":{"f:memory`: 0,
	} {
		_, heard := replay(web(running, ended("OOMKilled", 137, 0), func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses[0].Resources.Requests = memoryLimit("100Mi").Limits
			resizedAt(killTime.Add(time.Minute), "")(pod)
			pod.ManagedFields[0].FieldsV1 = metav1.NewFieldsV1(`{"k:{\"name\":\"app\"}":{"f:resources":{"f:` + fields + `":{}}}}}`)
		}))
		if len(heard) != 1 || heard[0].Request.Memory != want || heard[0].Limit.Memory != 0 {
			t.Errorf("after a resize of %s, got %+v, want a request of %d", fields, heard, want)
		}
	}
}

// PodFailures returns the failures that one pod has shown.
func (c *Cache) PodFailures(key types.NamespacedName) []kuberules.Failure {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.pods[key]; p != nil {
		return c.appendFailures(nil, p, p.failures)
	}
	return nil
}
