package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// The shape of the fleet. A workload is known by its number.
const (
	replicas     = 3
	perNamespace = 50 // workloads
	perNode      = 10
	maxWorkloads = 100_000 // what the names have digits for
	templateHash = "7d9c6b5f84"
)

func workloadName(w int) string  { return fmt.Sprintf("svc-%05d", w) }
func namespaceName(w int) string { return fmt.Sprintf("team-%04d", w/perNamespace) }
func nodeName(w int) string      { return fmt.Sprintf("node-%04d", w/perNode) }
func podName(w, replica int) string {
	return fmt.Sprintf("%s-%s-x7k2%d", workloadName(w), templateHash, replica)
}

func (o origin) vpaName(w int) string {
	if !o.created {
		return workloadName(w)
	}
	name, _ := cluster.CreatedNames(kuberules.Ref{Kind: kuberules.Deployment, Name: workloadName(w)})
	return name
}

// workloadOf returns the number of the workload that an object is named after.
func workloadOf(name string) (int, error) {
	digits, _, _ := strings.Cut(strings.TrimPrefix(name, "svc-"), "-")
	return strconv.Atoi(digits)
}

func podLabels(w int) map[string]string {
	return map[string]string{
		sim.WorkloadLabel: workloadName(w), "app.kubernetes.io/part-of": namespaceName(w), "app.kubernetes.io/version": "1.42.0",
		appsv1.DefaultDeploymentUniqueLabelKey: templateHash,
	}
}

// createWorkload creates a Deployment with its ReplicaSet, running pods and VPA,
// and returns the size of a pod in JSON.
func createWorkload(ctx context.Context, c *sandbox.Cluster, w int, from origin) (podSize int, err error) {
	deployment := sim.Deployment(workloadName(w), replicas)
	deployment.Namespace = namespaceName(w)
	deployment.Spec.Template.Labels = podLabels(w)
	delete(deployment.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	for _, l := range loads(w) {
		deployment.Spec.Template.Spec.Containers = append(deployment.Spec.Template.Spec.Containers, container(l))
	}
	if err := c.Create(ctx, deployment); err != nil {
		return 0, err
	}
	below := func(owner metav1.Object, kind, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), Name: name, Labels: podLabels(w),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))},
		}
	}
	vpa := sim.VPA(deployment, vpav1.UpdateModeInPlaceOrRecreate)
	if from.created {
		vpa = sim.VPA(deployment, vpav1.UpdateModeOff)
		vpa.ObjectMeta = below(deployment, "Deployment", from.vpaName(w))
		vpa.Labels = map[string]string{cluster.ManagedByLabel: cluster.ManagedBy}
	}
	if err := c.Create(ctx, vpa); err != nil {
		return 0, err
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: below(deployment, "Deployment", deployment.Name+"-"+templateHash),
		Spec:       appsv1.ReplicaSetSpec{Replicas: deployment.Spec.Replicas, Selector: deployment.Spec.Selector, Template: deployment.Spec.Template},
	}
	maps.Copy(set.Spec.Template.Labels, podLabels(w))
	if err := c.Create(ctx, set); err != nil {
		return 0, err
	}
	for replica := range replicas {
		pod := &corev1.Pod{ObjectMeta: below(set, "ReplicaSet", podName(w, replica)), Spec: set.Spec.Template.Spec}
		pod.Spec.NodeName = nodeName(w)
		if err := c.Create(ctx, pod); err != nil {
			return 0, err
		}
		start(pod)
		if _, err := c.Kube.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"}); err != nil {
			return 0, err
		}
	}
	text, err := c.Kube.CoreV1().RESTClient().Get().Namespace(set.Namespace).Resource("pods").Name(podName(w, 0)).
		SetHeader("Accept", "application/json").DoRaw(ctx)
	return len(text), err
}

func container(l load) corev1.Container {
	memory := fmt.Sprint("memory=", l.limit())
	c := sim.Container(l.container, fmt.Sprintf("cpu=%.0fm %s", 2000*l.cores, memory), memory)
	c.Image = "registry.example/" + l.container + ":1.42.0"
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)}}}
	for i := range 5 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("UPSTREAM_URL_", i), Value: fmt.Sprintf("http://upstream-%d.example:8080", i)})
	}
	return c
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// start gives a pod the status that a kubelet would.
func start(pod *corev1.Pod) {
	since := metav1.NewTime(time.Now().Add(-history))
	status := &pod.Status
	status.Phase, status.StartTime, status.HostIP, status.PodIP = corev1.PodRunning, &since, "192.0.2.1", "198.51.100.1"
	for _, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: since})
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: c.Image + "@sha256:" + digest(c.Image), ContainerID: "containerd://" + digest(pod.Name+c.Name),
			Ready: true, Started: new(true), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: since}},
			Resources: &c.Resources, AllocatedResources: c.Resources.Requests,
		})
	}
}

// oomKill reports that the first container of one of a workload's pods was killed at the limit in its spec, and restarted.
func oomKill(ctx context.Context, c *sandbox.Cluster, w int) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespaceName(w), Name: podName(w, 0)}}
	return pod, c.Update(ctx, pod, func() {
		status, now := &pod.Status.ContainerStatuses[0], metav1.Now()
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: "OOMKilled", ExitCode: 137, StartedAt: status.State.Running.StartedAt, FinishedAt: now, ContainerID: status.ContainerID,
		}
		status.State.Running.StartedAt = now
		status.Resources = &pod.Spec.Containers[0].Resources
		status.RestartCount++
	}, "status")
}

// node returns a node whose status lists as many images as a kubelet's would.
func node() *corev1.Node {
	n := sim.Node(nodeName(0), "cpu=64 memory=256Gi")
	for i := range 50 {
		name := fmt.Sprint("registry.example/image-", i)
		n.Status.Images = append(n.Status.Images,
			corev1.ContainerImage{Names: []string{name + "@sha256:" + digest(name), name + ":1.42.0"}, SizeBytes: 100 * sim.Mi})
	}
	return n
}
