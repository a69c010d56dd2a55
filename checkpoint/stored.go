package checkpoint

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	json "github.com/go-json-experiment/json/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
)

// Stored is a checkpoint in the cluster.
type Stored struct {
	Key    Key
	object decoded
}

// Contents decodes the checkpoint. With an error it still returns all that was readable.
func (s Stored) Contents() (Contents, error) {
	object, status := s.object.Value.withoutBuckets(), &s.object.Value.Status
	bucketsErr := errors.Join(status.CPU.unpack(&object.Status.CPUHistogram), status.Memory.unpack(&object.Status.MemoryHistogram))
	contents, err := Decode(object, time.Now())
	if err = errors.Join(s.object.Err, bucketsErr, err); err != nil {
		return contents, fmt.Errorf("checkpoint %s: %w", s.object.GetName(), err)
	}
	return contents, nil
}

// CurrentState returns Contents.State if it is readable and not stale, and otherwise nil. It takes a fraction of the time of Contents.
func (s Stored) CurrentState() []byte {
	contents, err := Decode(s.object.Value.withoutBuckets(), time.Now())
	if err != nil || s.object.Err != nil || contents.Stale {
		return nil
	}
	return contents.State
}

type decoded = mirror.Decoded[*packed]

// packed is a checkpoint whose buckets are still JSON. They are most of the work of decoding it, and few readers need them.
type packed struct {
	vpav1.VerticalPodAutoscalerCheckpoint
	Status struct {
		vpav1.VerticalPodAutoscalerCheckpointStatus
		CPU    packedHistogram `json:"cpuHistogram"`
		Memory packedHistogram `json:"memoryHistogram"`
	} `json:"status"`
}

type packedHistogram struct {
	vpav1.HistogramCheckpoint
	Buckets jsontext.Value `json:"bucketWeights"`
}

func (p *packed) withoutBuckets() *vpav1.VerticalPodAutoscalerCheckpoint {
	object := p.VerticalPodAutoscalerCheckpoint
	object.Status = p.Status.VerticalPodAutoscalerCheckpointStatus
	object.Status.CPUHistogram, object.Status.MemoryHistogram = p.Status.CPU.HistogramCheckpoint, p.Status.Memory.HistogramCheckpoint
	return &object
}

func (h *packedHistogram) unpack(into *vpav1.HistogramCheckpoint) error {
	if len(h.Buckets) == 0 {
		return nil
	}
	return json.Unmarshal(h.Buckets, &into.BucketWeights)
}
