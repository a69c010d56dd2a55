package observed

import (
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules/podname"
)

// Chunk is all that is known of the steps that end after From and no
// later than To. It may be empty.
type Chunk struct {
	From, To time.Time
	Series   []Series // sorted by pod and container
}

// Series is one container of one pod during a chunk.
type Series struct {
	Namespace, Pod, Container string
	Points                    []Point // oldest first
	Kills                     []Kill  // oldest first
	Peaks                     []Peak  // oldest first
	// Signals are for longer spans than Points, oldest first. Only the last day that was asked for has disk reads.
	Signals []Signals
	// Caches are those of that day, if requests and limits were asked for.
	Caches []Cache
	// Owners are the pod's controller and that one's, as far as kube-state-metrics recorded them.
	// A pod without a controller is its own owner, of kind Pod. They are nil if none was recorded.
	Owners []Workload
	// Labels are the pod's, as Prometheus spells them: from the series that is configured for them, and from
	// kube_pod_labels for a pod that may belong to a custom workload. They are nil if none is stored.
	Labels map[string]string
	// The highest requests and limits during the chunk, in cores and bytes. They
	// are zero unless they were asked for and kube-state-metrics has them.
	CPURequest, CPULimit, MemoryRequest, MemoryLimit float64
	// KillsRead and PeaksRead tell that the store has what shows this container's kills and its true peak.
	// Where one is false, an empty Kills or Peaks is no evidence that there were none.
	KillsRead, PeaksRead bool
}

// Point is the step that ends at Time. A missing value is NaN.
type Point struct {
	Time   time.Time
	CPU    float64 // mean cores
	Memory float64 // highest working set, in bytes
}

// Kill is an OOM kill of a container, or of one of its child processes. Several of one
// container within a step show as one.
type Kill struct {
	// Time is the end of the step in which the kill showed. In a crash loop that
	// is the next start, up to five minutes after the kill.
	Time           time.Time
	Request, Limit float64 // bytes of memory in the pod's spec; zero if unset or unknown
	Usage          float64 // the highest working set in that step and the one before; zero if unknown
}

// Peak is the memory that a container used besides file cache when the
// high-water mark of its cgroup rose. It can be far above every sample.
type Peak struct {
	Time   time.Time
	Memory float64 // bytes
	Start  bool    // it covers the container's start
}

// Workload is a controller of pods, such as {"Deployment", "web"}.
type Workload struct{ Kind, Name string }

// Workload returns the pod's topmost owner. Where none was recorded it is a
// guess from the pod's name, and its Kind may be empty.
func (s *Series) Workload() Workload {
	if s.Owners == nil {
		kind, name := podname.Guess(s.Pod)
		return Workload{kind, name}
	}
	return s.Owners[len(s.Owners)-1]
}

// Job names the run that a CronJob's pod was part of.
func (s *Series) Job() string {
	if s.Owners == nil {
		return podname.Job(s.Pod)
	}
	return s.Owners[0].Name
}
