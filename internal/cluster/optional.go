package cluster

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/cluster/kube"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// namespaceFeed reads one namespace, or all if name is empty.
type namespaceFeed struct {
	mirror.Mirror[*corev1.Namespace]
	client kube.Client
	name   string
}

func (r *clusterReader) namespaces(name string) feed {
	f := namespaceFeed{client: r.client, name: name, Mirror: mirror.Mirror[*corev1.Namespace]{
		Source: mirror.BuiltIn[corev1.Namespace](r.client.CoreV1(), "", "namespaces"), Optional: true,
		Put:  r.putNamespace,
		Drop: func(key types.NamespacedName) { r.cluster.SetNamespace(key.Name, nil) },
	}}
	if name != "" {
		f.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	}
	return f
}

// List gets a single namespace, which a user who has a role in it may do.
func (f namespaceFeed) List(ctx context.Context) error {
	if f.name == "" {
		return f.Mirror.List(ctx)
	}
	namespace, err := f.client.CoreV1().Namespaces().Get(ctx, f.name, metav1.GetOptions{})
	if err != nil {
		return &mirror.ListError{Resource: "namespaces", Err: err}
	}
	f.Put(namespace)
	return nil
}

func (r *clusterReader) putNamespace(object *corev1.Namespace) {
	last, next := r.cluster.Namespace(object.Name), kuberules.NewNamespace(object)
	r.cluster.SetNamespace(object.Name, next)
	if r.pods != nil && (last == nil || !last.Equal(next.Metadata) || !maps.Equal(last.AllLabels, next.AllLabels) || last.Deleting != next.Deleting) {
		r.pods.annotated(kuberules.Ref{Namespace: object.Name})
	}
}

// ifAllowed is a feed that a command does without in silence.
type ifAllowed struct{ feed }

func (f ifAllowed) List(ctx context.Context) error {
	if err := f.feed.List(ctx); !mirror.Refused(err) {
		return err
	}
	return nil
}

// neighbours counts the pods outside a namespace on their nodes.
func (r *clusterReader) neighbours(namespace string) feed {
	counted := map[types.NamespacedName]*kuberules.Pod{}
	return mirror.Mirror[*corev1.Pod]{
		Source: mirror.BuiltIn[corev1.Pod](r.client.CoreV1(), "", "pods"), Optional: true,
		FieldSelector: fields.OneTermNotEqualSelector("metadata.namespace", namespace).String(),
		Put: func(object *corev1.Pod) {
			if key := mirror.Key(object); key.Namespace != namespace {
				pod := kuberules.NewPod(object)
				r.cluster.CountPod(counted[key], pod)
				counted[key] = pod
			}
		},
		Drop: func(key types.NamespacedName) {
			r.cluster.CountPod(counted[key], nil)
			delete(counted, key)
		},
	}
}

// scaleUps reads the events with which the Cluster Autoscaler tells a pod that it is adding a node.
func (r *clusterReader) scaleUps(namespace string) feed {
	const reason = "TriggeredScaleUp"
	return mirror.Mirror[*corev1.Event]{
		Source: mirror.BuiltIn[corev1.Event](r.client.CoreV1(), namespace, "events"), FieldSelector: "reason=" + reason, Optional: true,
		Put:  func(*corev1.Event) { r.cluster.NoteScaleUp() },
		Drop: func(types.NamespacedName) {},
	}
}

const kedaPath = "/apis/keda.sh/v1alpha1"

// scaledObjectFeed reads KEDA's ScaledObjects. A cluster without KEDA lacks nothing, so that is no error.
type scaledObjectFeed struct {
	mirror.Mirror[mirror.Decoded[*kuberules.ScaledObject]]
	client kube.Client
}

// kedaClient sends the core group's requests to KEDA's.
type kedaClient struct{ rest.Interface }

func (c kedaClient) Get() *rest.Request { return c.Interface.Get().AbsPath(kedaPath) }

func newScaledObjects(client kube.Client, namespace string, rules *kuberules.Cluster) feed {
	const resource = "scaledobjects"
	return scaledObjectFeed{client: client, Mirror: mirror.Mirror[mirror.Decoded[*kuberules.ScaledObject]]{
		Source: mirror.Custom[kuberules.ScaledObject](kedaClient{client.CoreV1().RESTClient()}, namespace, resource), Optional: true,
		Put: func(object mirror.Decoded[*kuberules.ScaledObject]) { // as far as it could be decoded
			rules.SetScaledObject(object.GetNamespace(), object.GetName(), kuberules.NewScaledObject(object.Value))
		},
		Drop: func(key types.NamespacedName) { rules.SetScaledObject(key.Namespace, key.Name, nil) },
	}}
}

func (f scaledObjectFeed) Start(ctx context.Context) error {
	return f.ifInstalled(ctx, f.Mirror.Start(ctx))
}
func (f scaledObjectFeed) List(ctx context.Context) error {
	return f.ifInstalled(ctx, f.Mirror.List(ctx))
}

// ifInstalled asks discovery, because a resource that does not exist is forbidden too.
func (f scaledObjectFeed) ifInstalled(ctx context.Context, err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && apierrors.IsNotFound(getJSON(ctx, f.client, kedaPath, &metav1.APIResourceList{})) {
		return nil
	}
	return err
}
