package metricsapi

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/apilist"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// externalReaders is how many pods are asked about at once.
const externalReaders = 8

// ExternalConfig names the metrics of the external metrics API that hold usage.
// One of the two may be empty.
type ExternalConfig struct {
	CPUMetric      string // in cores
	MemoryMetric   string // in bytes
	ContainerLabel string // the label that names the container
}

// ExternalPod is a pod to ask about.
type ExternalPod struct {
	Namespace, Name string
	Selector        string // of its workload; may be empty
}

// External reads the external metrics API, external.metrics.k8s.io. It asks for
// each pod by its workload's selector and the label "pod", which is what
// adapters set up for the upstream recommender expect.
type External struct {
	client rest.Interface
	config ExternalConfig
	pods   func() []ExternalPod
}

// NewExternal returns a reader of the pods that pods names at each Read.
func NewExternal(cluster *rest.Config, config ExternalConfig, pods func() []ExternalPod) (*External, error) {
	client, err := newRESTClient(cluster)
	return &External{client: client, config: config, pods: pods}, err
}

type externalValue struct {
	Labels    map[string]string `json:"metricLabels"`
	Timestamp timestamp         `json:"timestamp"`
	Value     amount            `json:"value"`
}

// Read emits the latest sample of every container, one at a time. It goes on
// past a pod that fails, and returns the first error.
func (e *External) Read(ctx context.Context, emit func(observed.Sample)) error {
	var group errgroup.Group
	var emitting sync.Mutex
	group.SetLimit(externalReaders)
	for _, pod := range e.pods() {
		group.Go(func() error {
			samples, err := e.readPod(ctx, pod)
			emitting.Lock()
			defer emitting.Unlock()
			for _, sample := range samples {
				emit(*sample)
			}
			return err
		})
	}
	return group.Wait()
}

func (e *External) readPod(ctx context.Context, pod ExternalPod) (samples map[string]*observed.Sample, failure error) {
	samples = map[string]*observed.Sample{}
	read := func(metric string, field func(*observed.Sample) *float64) {
		if metric == "" {
			return
		}
		body, err := e.client.Get().AbsPath("/apis/external.metrics.k8s.io/v1beta1").Namespace(pod.Namespace).Resource(metric).
			Param("labelSelector", strings.TrimPrefix(pod.Selector+",pod="+pod.Name, ",")).SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
		if err == nil {
			defer body.Close()
			_, err = apilist.Read(body, func(item apilist.Item) error {
				v, err := decodeJSON[externalValue](item)
				if err != nil {
					return err
				}
				name := v.Labels[e.config.ContainerLabel]
				if samples[name] == nil {
					samples[name] = &observed.Sample{
						Namespace: pod.Namespace, Pod: pod.Name, Container: name, Time: time.Time(v.Timestamp), CPU: math.NaN(), Memory: math.NaN(),
					}
				}
				// A restart leaves two series for one container.
				if value := field(samples[name]); math.IsNaN(*value) || v.Value.float() > *value {
					*value = v.Value.float()
				}
				return nil
			})
		}
		if err != nil {
			failure = fmt.Errorf("reading the external metric %q: %w", metric, err)
		}
	}
	read(e.config.MemoryMetric, func(s *observed.Sample) *float64 { return &s.Memory })
	read(e.config.CPUMetric, func(s *observed.Sample) *float64 { return &s.CPU })
	return samples, failure
}
