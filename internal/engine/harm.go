package engine

import (
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// FailedTrial is a trial that did harm, in words.
type FailedTrial struct {
	// Tried and Restored are memory limits. Restored may be "none".
	Tried, Restored string
	// Harm says what got worse, and by how much.
	Harm string
}

// FailedTrial returns nil unless a lower limit has done harm, and is not to be tried again yet. One that the kubelet refused did none.
func (c *Container) FailedTrial() *FailedTrial {
	trial := c.Need.Trial
	if trial.Harm == 0 || trial.Harm == sizing.LimitRefused {
		return nil
	}
	failed := &FailedTrial{Tried: resource.Memory.Format(trial.Limit), Restored: "none", Harm: describeHarm(trial)}
	if limit := keptLimit(trial, c.Need.Declared); limit > 0 {
		failed.Restored = resource.Memory.Format(limit)
	}
	return failed
}
