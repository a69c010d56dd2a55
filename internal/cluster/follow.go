package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/rightsizer/rightsizer/internal/cluster/kube"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// feed is a mirror.Mirror of any type.
type feed interface {
	Start(context.Context) error
	List(context.Context) error
}

// Start fills the cache from one namespace, or all if it is empty, and keeps it
// current until ctx ends. It returns once the cache is full.
func (c *Cache) Start(ctx context.Context, client kube.Client, namespace string) error {
	var group errgroup.Group
	group.SetLimit(2) // each may have a page in its buffers
	for _, f := range c.feeds(client, namespace) {
		group.Go(func() error { return f.Start(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// Evictions come last, since they are filed under their pods.
	if err := c.evictions(client, namespace).Start(ctx); err != nil && ctx.Err() == nil {
		klog.InfoS("Evictions for memory will not be counted", "err", err)
	}
	return ctx.Err()
}

// Load fills the cache once. It goes on past a resource that it cannot read,
// and returns an error for each.
func (c *Cache) Load(ctx context.Context, client kube.Client, namespace string) []error {
	var errs []error
	for _, f := range append(c.feeds(client, namespace), c.evictions(client, namespace)) {
		if err := f.List(ctx); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

func (c *Cache) health(resource string) func(error) {
	if c.Health == nil {
		return nil
	}
	return func(err error) { c.Health(resource, err) }
}

func (c *Cache) evictions(client kube.Client, namespace string) feed {
	return mirror.Mirror[*corev1.Event]{
		Source: mirror.BuiltIn[corev1.Event](client.CoreV1(), namespace, "events"), FieldSelector: "reason=Evicted",
		Optional: true, Put: c.putEviction, Drop: func(types.NamespacedName) {},
	}
}

func (c *Cache) feeds(client kube.Client, namespace string) []feed {
	apps, batch, core := client.AppsV1(), client.BatchV1(), client.CoreV1()
	return []feed{
		mirror.Mirror[*corev1.Pod]{
			Source: mirror.BuiltIn[corev1.Pod](core, namespace, "pods"), Put: c.putPod, Drop: c.dropPod, Health: c.health("pods"),
			PutLast: true, // its last state may tell of a kill
		},
		controllers(c, kuberules.Deployment, apps, namespace, "deployments", deploymentParts),
		controllers(c, kuberules.ReplicaSet, apps, namespace, "replicasets", replicaSetParts),
		controllers(c, kuberules.StatefulSet, apps, namespace, "statefulsets", statefulSetParts),
		controllers(c, kuberules.DaemonSet, apps, namespace, "daemonsets", daemonSetParts),
		controllers(c, kuberules.ReplicationController, core, namespace, "replicationcontrollers",
			func(o *corev1.ReplicationController) parts {
				return parts{
					template: o.Spec.Template, selector: &metav1.LabelSelector{MatchLabels: o.Spec.Selector}, replicas: o.Spec.Replicas,
				}
			}),
		controllers(c, kuberules.Job, batch, namespace, "jobs", jobParts),
		controllers(c, kuberules.CronJob, batch, namespace, "cronjobs", cronJobParts),
	}
}

// parts are the fields that all built-in controllers have, each in its own place.
type parts struct {
	template *corev1.PodTemplateSpec
	selector *metav1.LabelSelector
	replicas *int32
	strategy *kuberules.Rollout
	rollout  rollout
}

func jobParts(o *batchv1.Job) parts {
	p := parts{template: &o.Spec.Template, selector: o.Spec.Selector, replicas: o.Spec.Parallelism}
	if kuberules.Podless(o) {
		p.rollout.podless = o.CreationTimestamp.Unix()
	}
	return p
}

func cronJobParts(o *batchv1.CronJob) parts {
	job := &o.Spec.JobTemplate.Spec
	return parts{template: &job.Template, selector: &metav1.LabelSelector{MatchLabels: job.Template.Labels}, replicas: job.Parallelism}
}

func deploymentParts(o *appsv1.Deployment) parts {
	return parts{template: &o.Spec.Template, selector: o.Spec.Selector, replicas: o.Spec.Replicas, strategy: kuberules.NewRollout(o.Spec.Strategy)}
}

func replicaSetParts(o *appsv1.ReplicaSet) parts {
	return parts{
		template: &o.Spec.Template, selector: o.Spec.Selector, replicas: o.Spec.Replicas,
		rollout: rollout{revision: kuberules.LabelledRevision(o.Spec.Template.Labels), number: rolloutNumber(o), overQuota: kuberules.OverQuota(o)},
	}
}

func statefulSetParts(o *appsv1.StatefulSet) parts {
	return parts{
		template: &o.Spec.Template, selector: o.Spec.Selector, replicas: o.Spec.Replicas,
		rollout: rollout{revision: kuberules.RevisionNamed(o.Status.UpdateRevision)},
	}
}

func daemonSetParts(o *appsv1.DaemonSet) parts {
	return parts{
		template: &o.Spec.Template, selector: o.Spec.Selector, replicas: &o.Status.NumberReady,
		rollout: rollout{underWay: o.Status.UpdatedNumberScheduled < o.Status.DesiredNumberScheduled},
	}
}

func controllers[S any, T mirror.Message[S]](c *Cache, kind string, group mirror.Group, namespace, resource string, pick func(T) parts) feed {
	ref := func(key types.NamespacedName) kuberules.Ref {
		return kuberules.Ref{Namespace: key.Namespace, Kind: kind, Name: key.Name}
	}
	return mirror.Mirror[T]{
		Source: mirror.BuiltIn[S, T](group, namespace, resource), Health: c.health(resource),
		Drop: func(key types.NamespacedName) { c.dropController(ref(key)) },
		Put: func(object T) {
			c.putController(ref(mirror.Key(object)), kuberules.OwnerOf(object), newSpec(object, pick(object)))
		},
	}
}

func newSpec(object metav1.Object, p parts) *Spec {
	spec := &Spec{
		Replicas: ptr.Deref(p.replicas, 1), strategy: p.strategy, Deleting: object.GetDeletionTimestamp() != nil,
		labels: packLabels(nil), rollout: p.rollout,
	}
	// Old ReplicaSets and Jobs outnumber all else, and only link pods to their owners.
	if !kuberules.OwnerOf(object).BuiltIn() && p.template != nil {
		spec.UID, spec.labels, spec.Template = object.GetUID(), packLabels(object.GetLabels()), kuberules.NewTemplate(p.template)
		spec.marks = newMarks(object)
		if selector, err := metav1.LabelSelectorAsSelector(p.selector); err == nil {
			spec.Selector = selector.String()
		}
	}
	return spec
}
