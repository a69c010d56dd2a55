// Package metricsource reads the CPU and memory usage of containers from the
// metrics API, the external metrics API, Prometheus and trace files.
package metricsource

import "time"

// Sample is the usage of one container at one moment. A value that the source
// did not have is NaN. Sources pass on what they were given: judging a value is
// the reader's job.
type Sample struct {
	Namespace, Pod, Container string
	Time                      time.Time
	CPU                       float64 // cores
	Memory                    float64 // bytes of working set
}
