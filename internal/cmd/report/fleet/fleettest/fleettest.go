// Package fleettest builds fleets with simulated usage for the tests of report and patch.
package fleettest

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const mi = 1 << 20

// Fleet has nodes of 10 cores and 40Gi, and one namespace, shop. Each workload has a container named app.
type Fleet struct {
	fleet.Fleet
	t      *testing.T
	claims engine.Claims
}

// New returns a fleet without workloads.
func New(t *testing.T, nodes int) *Fleet {
	f := &Fleet{t: t, Fleet: fleet.Fleet{Now: time.Date(2026, 3, 9, 12, 0, 0, 0, time.UTC), Rules: &kuberules.Cluster{}}}
	for i := range nodes {
		node := packing.NewNode(podtest.Node(fmt.Sprint("node-", i), "10/40Gi", "main"))
		f.Nodes = append(f.Nodes, node)
		f.Rules.SetNode(node.Name, node.Node)
	}
	return f
}

// Sized returns the fleet after its Size.
func (f *Fleet) Sized(keepCPULimits bool) *fleet.Fleet {
	for _, w := range f.Workloads {
		w.Snapshot.Kind, w.HPAs = w.Kind, f.Rules.HPAs(w.Namespace, w.Kind, w.Name)
		if w.TemplateOf == (kuberules.Ref{}) {
			w.TemplateOf, w.TemplateAPIVersion, w.TemplatePath = w.Ref, w.APIVersion(), "spec.template"
			if w.Kind == kuberules.CronJob {
				w.TemplatePath = "spec.jobTemplate.spec.template"
			}
		}
	}
	f.Size(keepCPULimits)
	return &f.Fleet
}

// Deploy adds a Deployment that has used so many cores and Mi steadily for two days.
func (f *Fleet) Deploy(name string, replicas int32, requests, limits string, cores, memory float64, edits ...Edit) *fleet.Workload {
	pod := podtest.Pod(podtest.Container("app", requests, limits))
	pod.Namespace, pod.OwnerReferences = "shop", []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name, Controller: new(true)}}
	for _, edit := range edits {
		edit(pod)
	}
	template := kuberules.NewTemplate(&corev1.PodTemplateSpec{Spec: pod.Spec})
	w := &fleet.Workload{
		Ref:      kuberules.Ref{Namespace: "shop", Kind: kuberules.Deployment, Name: name},
		Snapshot: &engine.Snapshot{Template: template, Declared: template, Replicas: replicas, Cluster: f.Rules, Claims: &f.claims, Now: f.Now},
	}
	for i := range int(replicas) {
		pod.Name, pod.Spec.NodeName = fmt.Sprint(name, "-", i), fmt.Sprint("node-", i%max(len(f.Nodes), 1))
		w.Snapshot.Pods = append(w.Snapshot.Pods, kuberules.NewPod(pod))
		w.Pods = append(w.Pods, fleet.Pod{Pod: packing.Pod{Pod: w.Snapshot.Pods[i], Ties: packing.NewTies(pod)}})
	}
	f.Use(w, 48, func(float64) (float64, float64) { return cores, memory })
	f.Workloads = append(f.Workloads, w)
	return w
}

// Edit changes a workload's pods and template.
type Edit = func(*corev1.Pod)

// Command sets the container's command.
func Command(words ...string) Edit {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = words }
}

// Container adds a container.
func Container(name, requests, limits string) Edit {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers = append(pod.Spec.Containers, podtest.Container(name, requests, limits))
	}
}

// InitContainer adds a plain init container.
func InitContainer(requests string) Edit {
	return func(pod *corev1.Pod) {
		pod.Spec.InitContainers = []corev1.Container{podtest.Container("migrate", requests, "")}
	}
}

// Use replaces a workload's history with so many hours of cores and Mi, under the VPA that it has now.
func (f *Fleet) Use(w *fleet.Workload, hours int, usage func(hour float64) (cores, memory float64)) {
	options, err := engine.NewOptions(engine.Flags{})
	if err != nil {
		f.t.Fatal(err)
	}
	w.Engine = engine.New(options, cmp.Or(w.VPA, engine.DefaultVPA(w.Ref, vpav1.UpdateModeOff)))
	w.Usage = map[string]load.Usage{}
	f.UseIn(w, "app", hours, usage)
}

// UseIn adds history to one container.
func (f *Fleet) UseIn(w *fleet.Workload, container string, hours int, usage func(hour float64) (cores, memory float64)) {
	w.Usage[container] = load.Usage{Source: load.FromCheckpoints}
	start := f.Now.Add(-time.Duration(hours) * time.Hour)
	for at := start; at.Before(f.Now); at = at.Add(15 * time.Minute) {
		cores, memory := usage(at.Sub(start).Hours())
		w.Engine.AddSample(container, sizing.Sample{Time: at, Span: 15 * time.Minute, CPU: cores, Memory: memory * mi, Started: start})
	}
}

// Kill counts an OOM kill of the workload's first pod, now.
func (f *Fleet) Kill(w *fleet.Workload) {
	c := &w.Pods[0].Containers[0]
	w.Engine.AddFailure(kuberules.Failure{ID: 1, Container: c.Name, Time: f.Now, Request: c.Request, Limit: c.Limit}, f.Now)
}

// Scale adds an HPA that keeps a Deployment at 70% utilisation of a resource, with 1 to 20 replicas. Change the result before Sized.
func (f *Fleet) Scale(name string, resource corev1.ResourceName) *kuberules.HPA {
	hpa := kuberules.NewHPA(&autoscalingv2.HorizontalPodAutoscaler{Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		MaxReplicas:    20,
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: name},
		Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
			Name: resource, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(70))},
		}}},
	}})
	hpa.Name = name
	f.Rules.SetHPA("shop", name, hpa)
	return hpa
}

// Limit gives the namespace a LimitRange for containers.
func (f *Fleet) Limit(item corev1.LimitRangeItem) {
	item.Type = corev1.LimitTypeContainer
	limits := &corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{item}}}
	f.LimitRanges = map[string][]*corev1.LimitRange{"shop": {limits}}
	f.Rules.SetLimitRange("shop", "limits", kuberules.NewLimitRange(limits))
}
