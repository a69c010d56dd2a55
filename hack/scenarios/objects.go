package main

import (
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// This file keeps the objects that an API server would hold. They are all that a recommender learns of the world, besides samples.

const namespace, workloadName = "scenarios", "workload"

func (s *scenario) target() kuberules.Ref {
	if s.schedule > 0 {
		return kuberules.Ref{Namespace: namespace, Kind: kuberules.CronJob, Name: workloadName}
	}
	return kuberules.Ref{Namespace: namespace, Kind: kuberules.Deployment, Name: workloadName}
}

// newVPA is a user's own VPA, which sets nothing but its mode.
func newVPA(s *scenario) *vpav1.VerticalPodAutoscaler {
	switch s.mode {
	case recreate:
		return engine.DefaultVPA(s.target(), vpav1.UpdateModeRecreate)
	case initial:
		return engine.DefaultVPA(s.target(), vpav1.UpdateModeInitial)
	case inPlace, restartContainer:
	}
	return engine.DefaultVPA(s.target(), vpav1.UpdateModeInPlaceOrRecreate)
}

func objectMeta(name, ownerKind, owner string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}
	if owner != "" {
		apiVersion := kuberules.Ref{Kind: ownerKind}.APIVersion()
		meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: ownerKind, Name: owner, Controller: new(true)}}
	}
	return meta
}

func (s size) requirements() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: s.request.List(), Limits: s.limit.List()}
}

func selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": workloadName}}
}

func (w *world) podTemplate(set *replicaSet) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector().MatchLabels},
		Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways},
	}
	if set.hash != "" {
		template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = set.hash
	}
	if w.schedule > 0 {
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	for _, p := range w.programs {
		c := corev1.Container{Name: p.name, Image: p.name + ":" + set.image, Resources: p.templateAt(set.released).requirements()}
		if w.mode == restartContainer {
			c.ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.RestartContainer}}
		}
		if w.probed(p) {
			c.LivenessProbe = &corev1.Probe{}
		}
		if p.startup == slowStart {
			c.StartupProbe = &corev1.Probe{}
		}
		template.Spec.Containers = append(template.Spec.Containers, c)
	}
	return template
}

// put and drop change what the API server holds, and tell the recommender.
func (w *world) put(object metav1.Object) {
	i := slices.IndexFunc(w.objects, func(other metav1.Object) bool { return other.GetUID() == object.GetUID() })
	if i < 0 {
		w.objects = append(w.objects, object)
	} else {
		w.objects[i] = object
	}
	w.recommender.put(object)
}

func (w *world) drop(uid types.UID) {
	i := slices.IndexFunc(w.objects, func(object metav1.Object) bool { return object.GetUID() == uid })
	w.recommender.drop(w.objects[i])
	w.objects = slices.Delete(w.objects, i, i+1)
}

func (w *world) reportWorkload() {
	if w.recommender == nil {
		return
	}
	template, meta := w.podTemplate(&replicaSet{image: w.controller.image, released: w.now}), objectMeta(workloadName, "", "")
	if w.schedule > 0 {
		job := batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}}
		w.put(&batchv1.CronJob{ObjectMeta: meta, Spec: batchv1.CronJobSpec{JobTemplate: job}})
		return
	}
	surge, unavailable := w.strategy()
	w.put(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(w.replicas)), Selector: selector(), Template: template,
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt(surge)), MaxUnavailable: new(intstr.FromInt(unavailable)),
		}},
	}})
	if w.budget && w.now == 0 {
		w.put(&policyv1.PodDisruptionBudget{
			ObjectMeta: objectMeta("budget", "", ""),
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector(), MinAvailable: new(intstr.FromInt(max(w.replicas-1, 1)))},
		})
	}
}

func (w *world) reportSet(set *replicaSet) {
	if w.recommender == nil {
		return
	}
	meta := objectMeta(set.name, w.target().Kind, workloadName)
	if w.schedule > 0 {
		meta.CreationTimestamp = metav1.NewTime(clock(set.released))
		job := &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: w.podTemplate(set)}}
		if set.failed {
			job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue}}
		}
		w.put(job)
		return
	}
	meta.Annotations = map[string]string{"deployment.kubernetes.io/revision": strconv.Itoa(set.revision)}
	replicas := w.count(func(p *pod) bool { return p.set == set })
	object := &appsv1.ReplicaSet{
		ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(replicas)), Selector: selector(), Template: w.podTemplate(set)},
	}
	if w.count(func(p *pod) bool { return p.set == set && p.refused }) > 0 {
		object.Status.Conditions = []appsv1.ReplicaSetCondition{{
			Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.date()),
			Reason: "FailedCreate", Message: `pods "` + set.name + `" is forbidden: exceeded quota: quota`,
		}}
	}
	w.put(object)
}

func (w *world) dropSet(set *replicaSet) {
	w.controller.sets = slices.DeleteFunc(w.controller.sets, func(other *replicaSet) bool { return other == set })
	if w.recommender == nil {
		return
	}
	for _, object := range set.ended {
		w.drop(object.GetUID())
	}
	w.drop(types.UID(set.name))
}

// reportPod creates the object of a replica's new pod. A Job keeps the pod before.
func (w *world) reportPod(p *pod) {
	if w.recommender == nil {
		return
	}
	ownerKind, template := kuberules.ReplicaSet, w.podTemplate(p.set)
	if w.schedule > 0 {
		ownerKind = kuberules.Job
	}
	if p.object != nil {
		p.set.ended = append(p.set.ended, p.object)
	}
	p.object = &corev1.Pod{
		ObjectMeta: objectMeta(fmt.Sprintf("%s-%d", p.set.name, w.controller.pods), ownerKind, p.set.name),
		Spec:       template.Spec,
		Status:     corev1.PodStatus{Phase: corev1.PodPending},
	}
	p.object.Labels, p.object.CreationTimestamp = template.Labels, metav1.NewTime(w.date())
	if len(w.updater.Recommendations) > 0 {
		p.object.Annotations = map[string]string{"vpaUpdates": "Pod resources updated by " + workloadName}
	}
	for _, c := range p.containers {
		c.spec().Resources = c.size.requirements()
	}
	w.objects = append(w.objects, p.object)
	w.reportQuota()
}

func (w *world) reportDeleted(p *pod) {
	if p.object != nil {
		w.drop(p.object.UID)
		p.object = nil
		w.reportQuota()
	}
}

func (w *world) changed(p *pod) {
	p.trimmed, p.settled = nil, false
	w.recommender.put(p.object)
}

func (w *world) reportQuota() {
	if w.recommender == nil || w.quota == noQuota {
		return
	}
	list := func(s size) corev1.ResourceList {
		requests := s.request.List()
		list := corev1.ResourceList{corev1.ResourceRequestsCPU: *requests.Cpu(), corev1.ResourceRequestsMemory: *requests.Memory()}
		if w.quota == limitQuota {
			list[corev1.ResourceLimitsMemory] = s.limit.List()[corev1.ResourceMemory]
		}
		return list
	}
	hard, used := w.quotaUse()
	w.put(&corev1.ResourceQuota{
		ObjectMeta: objectMeta("quota", "", ""),
		Spec:       corev1.ResourceQuotaSpec{Hard: list(hard)}, Status: corev1.ResourceQuotaStatus{Hard: list(hard), Used: list(used)},
	})
}

func (s *scenario) version() string {
	if s.cgroupBug {
		return "v1.34.3"
	}
	return "v1.37.1"
}

func (w *world) reportNode(n *node) {
	if w.recommender == nil {
		return
	}
	w.put(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, UID: types.UID(n.name)},
		Status: corev1.NodeStatus{
			Allocatable: n.allocatable.List(), NodeInfo: corev1.NodeSystemInfo{KubeletVersion: w.version()},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	})
	w.reportNeighbours(n)
}

func (w *world) reportNeighbours(n *node) {
	if w.recommender == nil || w.greed == 0 {
		return
	}
	meta := objectMeta("neighbours-on-"+n.name, "", "")
	meta.Namespace = "neighbours"
	containers := []corev1.Container{{Name: "all", Resources: size{request: n.neighbours}.requirements()}}
	w.put(&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: n.name, Containers: containers}, Status: corev1.PodStatus{Phase: corev1.PodRunning}})
}
