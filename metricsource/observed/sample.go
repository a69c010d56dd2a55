// Package observed has what sources tell of containers: live samples, and the usage, kills and peaks of the past.
// It reads nothing itself, and links no client.
package observed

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
