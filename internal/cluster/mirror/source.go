package mirror

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/apilist"
)

// Source lists and watches one resource.
type Source[T Object] struct {
	resource string
	list     func(context.Context, metav1.ListOptions, func(T)) (metav1.ListMeta, error)
	watch    func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Group is the generated client of an API group.
type Group interface{ RESTClient() rest.Interface }

// Message is a pointer to the struct type S of a built-in resource.
type Message[S any] interface {
	*S
	Object
	Unmarshal(protobuf []byte) error
}

// BuiltIn is the source of a built-in resource, as in BuiltIn[corev1.Pod](client.CoreV1(), "", "pods").
func BuiltIn[S any, T Message[S]](group Group, namespace, resource string) Source[T] {
	request := func(options metav1.ListOptions) *rest.Request {
		return get(group.RESTClient(), namespace, resource, options)
	}
	decode := func(item apilist.Item) (T, error) {
		object := T(new(S))
		if item.Protobuf {
			return object, object.Unmarshal(item.Data)
		}
		return object, json.Unmarshal(item.Data, object)
	}
	return Source[T]{
		resource: resource, list: lister(request, decode),
		watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			return request(options).Watch(ctx)
		},
	}
}

func get(client rest.Interface, namespace, resource string, options metav1.ListOptions) *rest.Request {
	return client.Get().Namespace(namespace).Resource(resource).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// lister returns a function that reads a page, and holds one of its objects at a time.
func lister[T Object](
	request func(metav1.ListOptions) *rest.Request, decode func(apilist.Item) (T, error),
) func(context.Context, metav1.ListOptions, func(T)) (metav1.ListMeta, error) {
	return func(ctx context.Context, options metav1.ListOptions, put func(T)) (metav1.ListMeta, error) {
		body, err := request(options).Stream(ctx)
		if err != nil {
			return metav1.ListMeta{}, err
		}
		defer body.Close()
		return apilist.Read(body, func(item apilist.Item) error {
			object, err := decode(item)
			if err == nil {
				put(object)
			}
			return err
		})
	}
}
