// Package report judges a fleet: how much of the cluster it requests and uses, how
// each container should be sized, and what to fix. It does no I/O.
package report

import (
	"time"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/view"
)

// APIVersion names the report's format. Within a version, fields and kinds of
// finding are added, and none is removed or changes its meaning.
const APIVersion = "rightsizer/v1"

// Report is the diagnosis of a fleet. CPU is in cores and memory in bytes.
type Report struct {
	APIVersion  string           `json:"apiVersion"`
	Kind        string           `json:"kind"`
	GeneratedAt time.Time        `json:"generatedAt"`
	Scope       fleet.Scope      `json:"scope"`
	Cluster     fleet.Cluster    `json:"cluster"`
	Usage       fleet.Provenance `json:"usage"`
	ReadErrors  []load.ReadError `json:"unread"`
	Summary     Summary          `json:"summary"`
	Containers  []Container      `json:"containers"`      // trusted ones first, by impact
	Findings    []Finding        `json:"findings"`        // most severe first
	Actions     []Action         `json:"actions"`         // worth most first
	Nodes       []Node           `json:"nodes,omitempty"` // those that could go, then those that are held
	Left        []Remainder      `json:"left,omitempty"`
	// Contexts are the clusters of a report over several. Cluster is then empty, and Summary adds up those that were read.
	Contexts   []Context    `json:"contexts,omitempty"`
	GroupBy    view.GroupBy `json:"groupBy,omitempty"`
	Groups     []Group      `json:"groups,omitempty"` // largest first
	Comparison *Comparison  `json:"comparison,omitempty"`
	// StatusPage is the relative address that the page links to, where one is served beside it.
	StatusPage string `json:"-"`
}

// Context is one cluster of several. It has an Error or a Summary.
type Context struct {
	Name    string        `json:"name"`
	Error   string        `json:"error,omitempty"`
	Cluster fleet.Cluster `json:"cluster,omitzero"`
	Summary *Summary      `json:"summary,omitempty"`
}

// Verdict classes a cluster's trouble.
type Verdict string

// The verdicts.
const (
	RequestsProblem Verdict = "requests"       // nearly full, and right-sizing frees it
	CapacityProblem Verdict = "capacity"       // full even when right-sized
	UnderRequested  Verdict = "underRequested" // uses more than it requests
	SpareCapacity   Verdict = "spare"          // under 60% allocated
	Healthy         Verdict = "healthy"
	NoVerdict       Verdict = "unknown" // nodes, usage or some of the pods were not read
)

// Summary is the diagnosis.
type Summary struct {
	Verdict   Verdict `json:"verdict"`
	Diagnosis string  `json:"diagnosis"`
	// Headline is the diagnosis' first sentence, without its full stop, and Details is the rest.
	Headline, Details string   `json:"-"`
	CPU               Totals   `json:"cpu"`
	Memory            Totals   `json:"memory"`
	QoS               QoSCount `json:"qos"`
	QoSAfter          QoSCount `json:"qosAfter"`
	Nodes             *Nodes   `json:"nodes,omitempty"` // nil unless all nodes and pods were read
	Cost              *Cost    `json:"cost,omitempty"`  // nil without prices
	// RequestsCost is the part of Cost that pods request. Rows and groups add up to it.
	RequestsCost *Cost `json:"requestsCost,omitempty"`
	Workloads    int   `json:"workloads"`
	Pods         int   `json:"pods"`
	// PendingPods have no node, so they count in no share and no cost, but in the nodes needed.
	PendingPods int `json:"pendingPods"`
	// ServerlessPods run on virtual nodes, so they count in no share of capacity and in no cost.
	ServerlessPods int `json:"serverlessPods"`
	// CPUFreedUnderHPAs is how many cores right-sizing frees in workloads that an HPA scales on CPU.
	CPUFreedUnderHPAs float64 `json:"cpuFreedUnderHPAs"`
	// CPUFreedOnlyByPatch is how many of the freed cores are in Guaranteed pods, from which the label alone cannot take them.
	CPUFreedOnlyByPatch float64 `json:"cpuFreedOnlyByPatch,omitempty"`
	// LowConfidence counts the workloads that have too little history. They keep
	// their present size in every "after" figure, unless Usage.TooLittle is set:
	// then those figures are a guess from what there is.
	LowConfidence int `json:"lowConfidence"`
}

// Sum adds up one resource over some pods.
type Sum struct {
	Requested      float64 `json:"requested"`
	Used           float64 `json:"used"` // mean
	RequestedAfter float64 `json:"requestedAfter"`
}

// Totals sums one resource over the pods. Allocated, Utilized and AllocatedAfter are
// fractions of Allocatable. All four are 0 if the nodes are unknown, and in a team's report.
type Totals struct {
	Allocatable float64 `json:"allocatable"`
	Sum
	Allocated      float64 `json:"allocated"`
	Utilized       float64 `json:"utilized"`
	AllocatedAfter float64 `json:"allocatedAfter"`
}

// QoSCount counts pods by class.
type QoSCount struct {
	Guaranteed int `json:"guaranteed"`
	Burstable  int `json:"burstable"`
	BestEffort int `json:"bestEffort"`
}

// Nodes is the result of packing the right-sized pods.
type Nodes struct {
	Present int `json:"present"`
	Needed  int `json:"needed"`
	// Removable nodes can be drained once the pods are right-sized. They are fewer than Present less Needed if some are held.
	Removable int `json:"removable"`
	// ForFloors is how many of Needed are only for the floors that Report.Left names, such as a brake.
	ForFloors int `json:"forFloors,omitempty"`
	// Unplaced pods fitted nowhere. Each keeps the node that it has, if any.
	Unplaced int `json:"unplaced"`
}

// Basis is what a cost is the price of.
type Basis string

// The bases.
const (
	OfNodes    Basis = "nodes"
	OfRequests Basis = "requests"
)

// Cost is what nodes or requests cost in a month of 730 hours.
type Cost struct {
	Currency string  `json:"currency"`
	Basis    Basis   `json:"basis"`
	Present  float64 `json:"present"`
	After    float64 `json:"after"`
	Saved    float64 `json:"saved"` // negative if more is needed
}
