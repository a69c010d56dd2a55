package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	vpascheme "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/client/clientset/versioned/scheme"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
)

// Object is a pointer to a built-in or VPA object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Create creates an object, in its namespace if it has one, and fills it with the server's answer.
func (c *Cluster) Create(ctx context.Context, object Object) error {
	return c.exchange(ctx, c.Kube.Discovery().RESTClient().Post(), object, "", true)
}

// Get fills an object, whose name and namespace are set, from the server.
func (c *Cluster) Get(ctx context.Context, object Object) error {
	return c.exchange(ctx, c.Kube.Discovery().RESTClient().Get(), object, object.GetName(), false)
}

// Update reads an object, lets change alter it and writes it back, again after a conflict.
func (c *Cluster) Update(ctx context.Context, object Object, change func(), subresource ...string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := c.Get(ctx, object); err != nil {
			return err
		}
		change()
		return c.exchange(ctx, c.Kube.Discovery().RESTClient().Put(), object, path.Join(object.GetName(), path.Join(subresource...)), true)
	})
}

// Delete deletes an object.
func (c *Cluster) Delete(ctx context.Context, object Object) error {
	request := c.Kube.Discovery().RESTClient().Delete().Param("propagationPolicy", string(metav1.DeletePropagationBackground))
	_, err := c.send(ctx, request, object, object.GetName(), false)
	return err
}

// exchange replaces object with the answer to a request about it.
func (c *Cluster) exchange(ctx context.Context, request *rest.Request, object Object, name string, withBody bool) error {
	answer, err := c.send(ctx, request, object, name, withBody)
	if err != nil {
		return err
	}
	reflect.ValueOf(object).Elem().SetZero()
	return json.Unmarshal(answer, object)
}

func (*Cluster) send(ctx context.Context, request *rest.Request, object Object, name string, withBody bool) ([]byte, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		if kinds, _, err = vpascheme.Scheme.ObjectKinds(object); err != nil {
			return nil, err
		}
	}
	kind := kinds[0]
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	prefix := path.Join("/apis", kind.Group, kind.Version)
	if kind.Group == "" {
		prefix = "/api/v1"
	}
	if namespace := object.GetNamespace(); namespace != "" {
		prefix = path.Join(prefix, "namespaces", namespace)
	}
	request.AbsPath(prefix, resource.Resource, name).SetHeader("Accept", runtime.ContentTypeJSON)
	if withBody {
		object.GetObjectKind().SetGroupVersionKind(kind)
		body, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, fmt.Errorf("%s %s: %w", kind.Kind, object.GetName(), err)
	}
	return result.Raw()
}
