package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/rightsizer/rightsizer/hack/sandbox"
)

// HoldRollouts keeps a changed Deployment's old pods beside its new ones, until it is called with false.
func (n *Namespace) HoldRollouts(hold bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rollouts = hold
	n.sim.queue.Add(n.Name)
}

// revision names a template as the real controllers do: ten characters without vowels.
func revision(template *corev1.PodTemplateSpec) string {
	text, _ := json.Marshal(template) // API types always encode
	return rand.SafeEncodeString(fmt.Sprintf("%010d", crc32.ChecksumIEEE(text)))
}

func controlledBy(owner metav1.Object, kind schema.GroupVersionKind) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)}
}

// syncDeployments gives each Deployment a ReplicaSet for its template, and empties its others.
func (n *Namespace) syncDeployments(ctx context.Context) error {
	apps, client := n.sim.cache.Apps().V1(), n.sim.kube.AppsV1().ReplicaSets(n.Name)
	sets := all(apps.ReplicaSets().Lister().ReplicaSets(n.Name))
	var errs []error
	for _, d := range all(apps.Deployments().Lister().Deployments(n.Name)) {
		want, exists := replicaSetOf(d), false
		sets = slices.DeleteFunc(sets, func(set *appsv1.ReplicaSet) bool {
			if !metav1.IsControlledBy(set, d) {
				return false
			}
			var replicas int32
			if set.Name == want.Name {
				replicas, exists = *d.Spec.Replicas, true
			} else if n.rollouts {
				return true
			}
			if *set.Spec.Replicas != replicas {
				set = set.DeepCopy()
				set.Spec.Replicas = &replicas
				_, err := client.Update(ctx, set, metav1.UpdateOptions{})
				errs = append(errs, err)
			}
			return true
		})
		if !exists {
			created, err := client.Create(ctx, want, metav1.CreateOptions{})
			if err == nil {
				n.made[created.UID] = true
			} else if !apierrors.IsAlreadyExists(err) { // the cache is behind, or an orphan holds the name
				errs = append(errs, err)
			}
		}
	}
	for _, orphan := range sets {
		if n.made[orphan.UID] && metav1.GetControllerOf(orphan) != nil {
			errs = append(errs, ignoreNotFound(client.Delete(ctx, orphan.Name, *metav1.NewPreconditionDeleteOptions(string(orphan.UID)))))
		}
	}
	return errors.Join(errs...)
}

func replicaSetOf(d *appsv1.Deployment) *appsv1.ReplicaSet {
	hash := labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: revision(&d.Spec.Template)}
	template, selector := d.Spec.Template.DeepCopy(), d.Spec.Selector.DeepCopy()
	template.Labels, selector.MatchLabels = labels.Merge(template.Labels, hash), labels.Merge(selector.MatchLabels, hash)
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name: d.Name + "-" + hash[appsv1.DefaultDeploymentUniqueLabelKey], Labels: template.Labels,
			OwnerReferences: controlledBy(d, appsv1.SchemeGroupVersion.WithKind("Deployment")),
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: selector, Template: *template},
	}
}

// Settle waits until each Deployment has all its pods running from its present template, and no others.
func (n *Namespace) Settle(ctx context.Context) error {
	deployments, err := n.sim.kube.AppsV1().Deployments(n.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return sandbox.Await(ctx, func(ctx context.Context) error {
		err := n.sync(ctx, false)
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, d := range deployments.Items {
			missing, hash := *d.Spec.Replicas, revision(&d.Spec.Template)
			for _, pod := range n.pods {
				if !running(pod) || workloadOf(pod) != d.Name {
					continue
				}
				if pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != hash {
					return fmt.Errorf("pod %s is still from an old template", pod.Name)
				}
				missing--
			}
			if missing != 0 {
				return errors.Join(fmt.Errorf("deployment %s/%s lacks %d running pods", n.Name, d.Name, missing), err)
			}
		}
		return nil
	})
}

// podOwner is a controller of pods, reduced to the pods that it wants.
type podOwner struct {
	metav1.Object
	kind     schema.GroupVersionKind
	template *corev1.PodTemplateSpec
	slots    []slot
	revision string // if set, pods of any other are replaced
}

// slot is the place of one pod. An empty field leaves the choice open.
type slot struct{ name, node string }

func (s slot) holds(pod *corev1.Pod) bool {
	return (s.name == "" || s.name == pod.Name) && (s.node == "" || s.node == pod.Spec.NodeName)
}

func (n *Namespace) podOwners(ctx context.Context) (owners []podOwner, err error) {
	apps, appsKind := n.sim.cache.Apps().V1(), appsv1.SchemeGroupVersion.WithKind
	for _, o := range all(apps.ReplicaSets().Lister().ReplicaSets(n.Name)) {
		owners = append(owners, podOwner{o, appsKind("ReplicaSet"), &o.Spec.Template, make([]slot, *o.Spec.Replicas), ""})
	}
	for _, o := range all(n.sim.cache.Core().V1().ReplicationControllers().Lister().ReplicationControllers(n.Name)) {
		owners = append(owners, podOwner{o, corev1.SchemeGroupVersion.WithKind("ReplicationController"), o.Spec.Template, make([]slot, *o.Spec.Replicas), ""})
	}
	for _, o := range all(n.sim.cache.Batch().V1().Jobs().Lister().Jobs(n.Name)) {
		owners = append(owners, podOwner{o, batchv1.SchemeGroupVersion.WithKind("Job"), &o.Spec.Template, make([]slot, 1), ""})
	}
	for _, o := range all(apps.StatefulSets().Lister().StatefulSets(n.Name)) {
		slots := make([]slot, *o.Spec.Replicas)
		for i := range slots {
			slots[i].name = o.Name + "-" + strconv.Itoa(i)
		}
		owners = append(owners, podOwner{o, appsKind("StatefulSet"), &o.Spec.Template, slots, revision(&o.Spec.Template)})
	}
	for _, o := range all(apps.DaemonSets().Lister().DaemonSets(n.Name)) {
		var slots []slot
		for _, node := range n.sim.nodes.eligible(&corev1.Pod{Spec: o.Spec.Template.Spec}) {
			slots = append(slots, slot{node: node.Name})
		}
		owners = append(owners, podOwner{o, appsKind("DaemonSet"), &o.Spec.Template, slots, revision(&o.Spec.Template)})
		if int(o.Status.DesiredNumberScheduled) != len(slots) { // the updater's count of replicas
			patch := fmt.Appendf(nil, `{"status":{"desiredNumberScheduled":%d}}`, len(slots))
			_, failed := n.sim.kube.AppsV1().DaemonSets(n.Name).Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			err = errors.Join(err, failed)
		}
	}
	return owners, err
}

// syncPodOwners fills each owner's slots, and removes the pods that have no slot or no owner.
func (n *Namespace) syncPodOwners(ctx context.Context) error {
	owners, err := n.podOwners(ctx)
	errs := []error{err}
	owned := map[types.UID][]*corev1.Pod{}
	for _, pod := range n.pods {
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && pod.DeletionTimestamp == nil {
			owned[ref.UID] = append(owned[ref.UID], pod)
		}
	}
	for _, owner := range owners {
		free := owner.slots
		for _, pod := range owned[owner.GetUID()] {
			i := slices.IndexFunc(free, func(s slot) bool { return s.holds(pod) })
			dead := finished(pod) && owner.kind.Kind != "Job"
			switch {
			case dead && owner.revision == "": // an evicted pod of a ReplicaSet stays to be seen
			case dead, i < 0, owner.revision != "" && owner.revision != pod.Labels[appsv1.ControllerRevisionHashLabelKey]:
				errs = append(errs, n.removePod(ctx, pod))
			default:
				free = slices.Delete(free, i, i+1)
			}
		}
		delete(owned, owner.GetUID())
		for _, s := range free {
			errs = append(errs, n.createPod(ctx, owner, s))
		}
	}
	for _, orphans := range owned {
		for _, pod := range orphans {
			if n.made[pod.UID] {
				errs = append(errs, n.removePod(ctx, pod))
			}
		}
	}
	return errors.Join(errs...)
}

func (n *Namespace) createPod(ctx context.Context, owner podOwner, s slot) error {
	template := owner.template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.GenerateName, pod.OwnerReferences = s.name, owner.GetName()+"-", controlledBy(owner, owner.kind)
	if s.node != "" {
		pod.Spec.NodeName = s.node
	}
	if owner.revision != "" {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.ControllerRevisionHashLabelKey, owner.revision)
	}
	pod, err := n.sim.kube.CoreV1().Pods(n.Name).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("creating a pod of %s %s: %w", owner.kind.Kind, owner.GetName(), err)
	}
	n.made[pod.UID] = true
	n.pods, n.written = append(n.pods, pod), pod.ResourceVersion
	return nil
}

// removePod deletes a pod at once.
func (n *Namespace) removePod(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if err := ignoreNotFound(n.sim.kube.CoreV1().Pods(n.Name).Delete(ctx, pod.Name, options)); err != nil {
		return err
	}
	delete(n.made, pod.UID)
	n.written = ""
	n.pods = slices.DeleteFunc(slices.Clone(n.pods), func(p *corev1.Pod) bool { return p == pod })
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Run starts a run of a CronJob at the namespace's present time, and returns its pod once that runs.
func (n *Namespace) Run(ctx context.Context, cron *batchv1.CronJob) (pod *corev1.Pod, err error) {
	job := &batchv1.Job{ObjectMeta: *cron.Spec.JobTemplate.ObjectMeta.DeepCopy(), Spec: *cron.Spec.JobTemplate.Spec.DeepCopy()}
	job.OwnerReferences = controlledBy(cron, batchv1.SchemeGroupVersion.WithKind("CronJob"))
	metav1.SetMetaDataAnnotation(&job.Spec.Template.ObjectMeta, workloadAnnotation, cron.Name)
	for minute := n.Now().Unix() / 60; ; minute++ {
		job.Name = fmt.Sprint(cron.Name, "-", minute)
		created, err := n.sim.kube.BatchV1().Jobs(n.Name).Create(ctx, job, metav1.CreateOptions{})
		if err == nil {
			job = created
			break
		} else if !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
	}
	err = sandbox.Await(ctx, func(ctx context.Context) error {
		pods, err := n.Pods(ctx, workloadOf(&corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta}))
		if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, job) }); i >= 0 {
			pod = pods[i]
			return nil
		}
		return errors.Join(fmt.Errorf("job %s has no running pod", job.Name), err)
	})
	return pod, err
}

// DeleteRun deletes the Job that a pod belongs to, and waits until the pod has gone with it.
func (n *Namespace) DeleteRun(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if err := n.sim.kube.BatchV1().Jobs(n.Name).Delete(ctx, metav1.GetControllerOf(pod).Name, options); err != nil {
		return err
	}
	return sandbox.Await(ctx, func(ctx context.Context) error {
		if _, err := n.sim.kube.CoreV1().Pods(n.Name).Get(ctx, pod.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("pod %s is still there", pod.Name), err)
		}
		return nil
	})
}

// syncQuotas writes the status without which the API server cannot enforce a quota. It ignores scopes.
func (n *Namespace) syncQuotas(ctx context.Context) error {
	var errs []error
	for _, quota := range all(n.sim.cache.Core().V1().ResourceQuotas().Lister().ResourceQuotas(n.Name)) {
		status := corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{}}
		for name := range quota.Spec.Hard {
			used := status.Used[name]
			for _, pod := range n.pods {
				if !finished(pod) {
					used.Add(charge(pod, name))
				}
			}
			status.Used[name] = used
		}
		if !equality.Semantic.DeepEqual(status, quota.Status) {
			quota = quota.DeepCopy()
			quota.Status = status
			_, err := n.sim.kube.CoreV1().ResourceQuotas(n.Name).UpdateStatus(ctx, quota, metav1.UpdateOptions{})
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
