// Package metricsapi reads live samples from the resource metrics API and the external metrics API.
package metricsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/apilist"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// API reads the resource metrics API, metrics.k8s.io.
type API struct {
	client    rest.Interface
	namespace string
}

// New returns a reader of one namespace, or of all if it is empty.
func New(config *rest.Config, namespace string) (*API, error) {
	client, err := newRESTClient(config)
	return &API{client: client, namespace: namespace}, err
}

func newRESTClient(config *rest.Config) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.Timeout = time.Hour // in place of discovery's short default; each read has its own deadline
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a metrics client: %w", err)
	}
	return client.RESTClient(), nil
}

// podMetrics is the part of a PodMetrics that a sample needs. The generated type
// would build a map for each container, and fail the list for one bad value.
type podMetrics struct {
	Metadata struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"metadata"`
	Timestamp  timestamp `json:"timestamp"`
	Containers []struct {
		Name  string `json:"name"`
		Usage struct {
			CPU    amount `json:"cpu"`
			Memory amount `json:"memory"`
		} `json:"usage"`
	} `json:"containers"`
}

// Read emits the latest sample of every container, as the answer streams in.
func (a *API) Read(ctx context.Context, emit func(observed.Sample)) error {
	body, err := a.client.Get().AbsPath("/apis/metrics.k8s.io/v1beta1").NamespaceIfScoped(a.namespace, a.namespace != "").Resource("pods").
		SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON).Stream(ctx)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the cluster serves no metrics API (install metrics-server, or use --metrics-source=prometheus): %w", err)
	}
	if err == nil {
		defer body.Close()
		err = readPodMetrics(body, emit)
	}
	if err != nil {
		return fmt.Errorf("reading the metrics API: %w", err)
	}
	return nil
}

func readPodMetrics(body io.Reader, emit func(observed.Sample)) error {
	_, err := apilist.Read(body, func(item apilist.Item) error {
		if item.Protobuf {
			readProtobufPod(item.Data, emit)
			return nil
		}
		pod, err := decodeJSON[podMetrics](item)
		for _, c := range pod.Containers {
			emit(observed.Sample{
				Namespace: pod.Metadata.Namespace, Pod: pod.Metadata.Name, Container: c.Name,
				Time: time.Time(pod.Timestamp), CPU: c.Usage.CPU.float(), Memory: c.Usage.Memory.float(),
			})
		}
		return err
	})
	return err
}

// decodeJSON leaves a field of the wrong type empty.
func decodeJSON[T any](item apilist.Item) (value T, err error) {
	err = json.Unmarshal(item.Data, &value)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		return value, nil
	}
	return value, err
}

// amount is a quantity that may be missing or malformed.
type amount struct {
	value float64
	valid bool
}

func (a *amount) UnmarshalJSON(data []byte) error {
	a.parse(strings.Trim(string(data), `"`))
	return nil
}

func (a *amount) parse(text string) {
	value, err := resource.ParseFloat(text)
	a.value, a.valid = value, err == nil
}

func (a *amount) float() float64 {
	if !a.valid {
		return math.NaN()
	}
	return a.value
}

// timestamp is a time that is zero if it is malformed.
type timestamp time.Time

func (t *timestamp) UnmarshalJSON(data []byte) error {
	if (*time.Time)(t).UnmarshalJSON(data) != nil {
		*t = timestamp{}
	}
	return nil
}
