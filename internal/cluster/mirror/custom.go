package mirror

import (
	"context"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/apilist"
)

// Custom is the source of a custom resource of the struct type S. client is the
// REST client of its API group.
func Custom[S any, T interface {
	*S
	Object
}](client rest.Interface, namespace, resource string) Source[Decoded[T]] {
	request := func(options metav1.ListOptions) *rest.Request {
		return get(client, namespace, resource, options).SetHeader("Accept", runtime.ContentTypeJSON)
	}
	return Source[Decoded[T]]{
		resource: resource,
		list:     lister(request, func(item apilist.Item) (Decoded[T], error) { return Decode[S, T](item.Data), nil }),
		watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			body, err := request(options).Stream(ctx)
			if err != nil {
				return nil, err
			}
			stream := &eventStream{body: body, json: jsontext.NewDecoder(body, trusting), decode: func(data []byte) runtime.Object { return Decode[S, T](data) }}
			return watch.NewStreamWatcher(stream, stream), nil
		},
	}
}

// eventStream decodes the JSON events of a watch.
type eventStream struct {
	body   io.Closer
	json   *jsontext.Decoder
	decode func([]byte) runtime.Object
}

func (s *eventStream) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	if err := json.UnmarshalDecode(s.json, &event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		var status metav1.Status
		err := json.Unmarshal(event.Object, &status)
		return event.Type, &status, err
	}
	return event.Type, s.decode(event.Object), nil
}

func (s *eventStream) Close() { _ = s.body.Close() }

func (s *eventStream) AsObject(err error) runtime.Object {
	return &metav1.Status{Status: metav1.StatusFailure, Message: fmt.Sprintf("reading a watch: %v", err)}
}
