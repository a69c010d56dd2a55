package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/engine"
)

// The workloads of this file have a target that a brake or a rollback holds above their usage. No updater runs, so the test resizes their pods.

// crashers is how many rolled-back workloads there are at once. Each lasts that many rounds.
const crashers = 5

// guarded creates a workload that has 2Gi and the usual usage, and returns once it has a recommendation.
func (s *soak) guarded(name string, edit func(*appsv1.Deployment)) {
	s.t.Helper()
	d := sim.Deployment(name, 1, sim.Container(app, "cpu=10m memory=2Gi", "memory=2Gi"))
	d.Namespace, d.Spec.Template.Spec.NodeSelector = s.fleet.Name, map[string]string{corev1.LabelHostname: soundNode}
	edit(d)
	vpa := sim.VPA(d, vpav1.UpdateModeInPlaceOrRecreate)
	vpa.Spec.UpdatePolicy.MinReplicas = new(int32(1))
	s.fleet.Use(name, app, sim.Steady(dayCores, dayMemory))
	s.must(errors.Join(s.cluster.Create(s.ctx, d), s.cluster.Create(s.ctx, vpa)))
	s.awaitStatus(name, "a recommendation", func(status *vpav1.VerticalPodAutoscalerStatus) bool { return memoryOf(status) > 0 })
}

func memoryOf(status *vpav1.VerticalPodAutoscalerStatus) int64 {
	published, _ := engine.Find(engine.ReadStatus(status), app)
	return published.Target.Memory
}

func (s *soak) awaitStatus(name, what string, ready func(*vpav1.VerticalPodAutoscalerStatus) bool) {
	s.t.Helper()
	s.must(sandbox.Await(s.ctx, func(ctx context.Context) error {
		vpa, err := s.cluster.VPA.AutoscalingV1().VerticalPodAutoscalers(s.fleet.Name).Get(ctx, name, metav1.GetOptions{})
		if err == nil && !ready(&vpa.Status) {
			err = fmt.Errorf("VPA %s lacks %s: %+v", name, what, vpa.Status.Conditions)
		}
		return err
	}))
}

// hold has a VPA's present status and all later ones judged by a floor.
func (s *soak) hold(name string, least int64, until time.Time) {
	s.t.Helper()
	vpa, err := s.cluster.VPA.AutoscalingV1().VerticalPodAutoscalers(s.fleet.Name).Get(s.ctx, name, metav1.GetOptions{})
	s.must(err)
	f := floor{least: least, until: until}
	f.after, err = strconv.ParseUint(vpa.ResourceVersion, 10, 64)
	s.must(errors.Join(err, f.check(vpa, s.fleet.Now())))
	s.fleet.hold(name, f)
}

func (s *soak) onlyPod(workload string) (pod *corev1.Pod) {
	s.t.Helper()
	s.must(sandbox.Await(s.ctx, func(ctx context.Context) error {
		pods, err := s.fleet.Pods(ctx, workload)
		if len(pods) != 1 {
			return errors.Join(fmt.Errorf("%s has %d running pods", workload, len(pods)), err)
		}
		pod = pods[0]
		return nil
	}))
	return pod
}

func (s *soak) resize(pod *corev1.Pod, bytes int64) {
	s.t.Helper()
	s.must(s.cluster.Update(s.ctx, pod, func() {
		memory := fmt.Sprint("memory=", bytes)
		pod.Spec.Containers[0].Resources = sim.Container(app, "cpu=10m "+memory, memory).Resources
	}, "resize"))
	s.must(s.fleet.Settle(s.ctx))
}

func (s *soak) remove(workload string) {
	s.t.Helper()
	s.fleet.hold(workload, floor{})
	meta := metav1.ObjectMeta{Namespace: s.fleet.Name, Name: workload}
	s.must(s.cluster.Delete(s.ctx, &vpav1.VerticalPodAutoscaler{ObjectMeta: meta}))
	s.must(s.cluster.Delete(s.ctx, &appsv1.Deployment{ObjectMeta: meta}))
}

// brake pins one workload, and lets another take the first step of its shrink. Brakes run on the real clock, so
// no second step is due for a day, and only the checkpoint knows that the pod had more.
func (s *soak) brake() {
	s.t.Helper()
	const firstStep = memoryLimit * 3 / 4
	for name, annotations := range map[string]map[string]string{
		"pinned": {"rightsizer/pin": "declared"}, "stepping": {"rightsizer/max-shrink-per-day": "0.25"},
	} {
		s.guarded(name, func(d *appsv1.Deployment) {
			d.Annotations = annotations
			d.Annotations["rightsizer/warm-up"] = "0s"
		})
	}
	s.awaitStatus("stepping", "its first step", func(status *vpav1.VerticalPodAutoscalerStatus) bool { return memoryOf(status) == firstStep })
	s.hold("pinned", memoryLimit, time.Time{})
	s.hold("stepping", firstStep, time.Time{})
	s.resize(s.onlyPod("stepping"), firstStep)
}

// rollBack lets a shrunk workload crash until it is rolled back. The floor that this leaves must outlast the next rounds.
func (s *soak) rollBack() {
	s.t.Helper()
	const shrunk = 500 * sim.Mi
	name := fmt.Sprint("crasher-", s.rounds)
	s.guarded(name, func(d *appsv1.Deployment) { d.Annotations = map[string]string{"rightsizer/warm-up": "0s"} })
	pod := s.onlyPod(name)
	s.resize(pod, shrunk)
	crashes, last := 0, time.Now()
	s.awaitStatus(name, "a rollback", func(status *vpav1.VerticalPodAutoscalerStatus) bool {
		if crashes < 3 || time.Since(last) > time.Second { // a new leader finds only the last crash in the pod's status
			s.fleet.Skip(20 * time.Second)
			s.must(s.fleet.Exit(s.ctx, pod.Name, app, 1, sim.Restarted))
			crashes, last = crashes+1, time.Now()
		}
		rolledBack := func(c vpav1.VerticalPodAutoscalerCondition) bool { return c.Type == engine.RolledBack }
		return memoryOf(status) == memoryLimit && slices.ContainsFunc(status.Conditions, rolledBack)
	})
	s.hold(name, 2*shrunk, s.fleet.Now().Add(promiseLasts))
	if s.rounds > crashers {
		s.remove(fmt.Sprint("crasher-", s.rounds-crashers))
	}
}

// strand resizes a pod while it is down, on a kubelet that then leaves its cgroup at the old limit, and waits for its eviction.
func (s *soak) strand() {
	s.t.Helper()
	name := fmt.Sprint("stuck-", s.rounds)
	s.guarded(name, func(d *appsv1.Deployment) { d.Spec.Template.Spec.NodeSelector[corev1.LabelHostname] = buggyNode })
	pod := s.onlyPod(name)
	s.must(s.fleet.OOMKill(s.ctx, pod.Name, app, sim.CrashLooping))
	var raised int64
	s.awaitStatus(name, "an answer to its kill", func(status *vpav1.VerticalPodAutoscalerStatus) bool {
		raised = memoryOf(status)
		return raised > memoryLimit
	})
	s.resize(pod, raised)
	s.must(sandbox.Await(s.ctx, func(context.Context) error {
		if s.fleet.Counts(name).Deleted == 0 {
			return fmt.Errorf("the stuck pod %s has not been evicted", pod.Name)
		}
		return nil
	}))
	s.remove(name)
}

// allowPodWrites adds a node with the kubelet's bug, and the permission to resize and evict pods.
func (s *soak) allowPodWrites() {
	s.t.Helper()
	node := sim.Node(buggyNode, "cpu=8 memory=64Gi")
	node.Status.NodeInfo.KubeletVersion = sim.BuggyKubelet
	s.must(s.cluster.Create(s.ctx, node))
	for _, args := range [][]string{
		{"clusterrole", "pod-writer", "--verb=create,patch", "--resource=pods/eviction,pods/resize"},
		{"clusterrolebinding", "pod-writer", "--clusterrole=pod-writer", "--user=" + sandbox.RecommenderUser},
	} {
		_, err := s.cluster.Kubectl(s.ctx, "", append([]string{"create"}, args...)...)
		s.must(err)
	}
}
