package report

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Container is one container of a workload, over all of its pods.
type Container struct {
	Place
	Group string `json:"group,omitempty"` // its value of the report's GroupBy
	Pods  int    `json:"pods"`
	// MeanPods is how many of a job's pods run at a time, on average. Its cost is that of so many.
	MeanPods   *float64           `json:"meanPods,omitempty"`
	CPU        Resource           `json:"cpu"`
	Memory     Resource           `json:"memory"`
	Source     load.Source        `json:"source"`
	Confidence fleet.Confidence   `json:"confidence"`
	QoS        corev1.PodQOSClass `json:"qos"`
	QoSAfter   corev1.PodQOSClass `json:"qosAfter"`
	OOMKills   int                `json:"oomKills"`
	// Throttled is the share of CPU periods that were throttled, if Prometheus has it.
	Throttled *float64 `json:"throttled,omitempty"`
	// Impact is how far the requests of all pods are from the recommendation, in
	// cores, with 4Gi of memory counting as one.
	Impact   float64         `json:"stake"`
	Cost     *Cost           `json:"cost,omitempty"` // nil without prices
	Findings []diagnose.Kind `json:"findings,omitempty"`
	Notes    []string        `json:"notes,omitempty"` // why the recommendation departs from the plain rule
	// Days are those of the last 14 that have a sample or a kill, oldest first.
	Days []Day `json:"days,omitempty"`

	counted bool // its recommendation counts in the "after" figures
}

// Guess reports whether there is too little history to act on.
func (c *Container) Guess() bool { return !fleet.Enough(c.Confidence) }

// Throttles reports whether the CPU limit stops the container often enough to hurt.
func (c *Container) Throttles() bool {
	return c.Throttled != nil && *c.Throttled >= sizing.ThrottledFrom
}

// Unread names the evidence whose lack lowers the confidence of either resource.
func (c *Container) Unread() []string {
	all := slices.Concat(c.CPU.Missing(), c.Memory.Missing())
	slices.Sort(all)
	return slices.Compact(all)
}

// Resource is the CPU or the memory of one container.
type Resource struct {
	Declared    *Size  `json:"declared,omitempty"` // in the pod template; nil if that is unknown or lacks the container
	Present     Size   `json:"present"`            // in the newest pod
	Recommended *Size  `json:"recommended,omitempty"`
	Usage       *Usage `json:"usage,omitempty"`
	// Total is its share of what the scheduler counts for the pods that have a node. The first container has what a pod requests beside them.
	Total Sum `json:"total"`
	// Reason says how the recommender's target comes about.
	Reason     string           `json:"reason,omitempty"`
	Confidence fleet.Confidence `json:"confidence"`
	// RestsOn names the evidence behind the recommendation, and Unread that which could not be read.
	RestsOn []string `json:"restsOn,omitempty"`
	Unread  []string `json:"unread,omitempty"`
	HPAs    []string `json:"hpas,omitempty"` // those that scale on its utilisation
}

// Missing is Unread without the true peak, whose lack lowers no confidence.
func (r *Resource) Missing() []string {
	return slices.DeleteFunc(slices.Clone(r.Unread), func(evidence string) bool { return evidence == engine.TruePeak.Names()[0] })
}

// Rises reports whether the recommended request is above the present one.
func (r *Resource) Rises() bool {
	return r.Recommended != nil && r.Recommended.Request > r.Present.Request
}

// Size is a request and a limit. Zero means that it is not set.
type Size struct {
	Request float64 `json:"request,omitempty"`
	Limit   float64 `json:"limit,omitempty"`
}

// Usage is what one replica used.
type Usage struct {
	Mean  float64     `json:"mean"`
	P99   float64     `json:"p99"`
	Peak  float64     `json:"peak"`
	Shape fleet.Shape `json:"-"` // for drawing
}

// Day is a container's memory on one day, in UTC.
type Day struct {
	Date  time.Time `json:"date"`
	Peak  float64   `json:"peak"`
	Limit float64   `json:"limit,omitempty"`
	Kills int       `json:"kills,omitempty"`
}
