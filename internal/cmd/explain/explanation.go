// Package explain accounts for a VPA's numbers, by running the recommender's
// own code on the VPA's checkpoints. It changes nothing in the cluster.
package explain

import (
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// Explanation is how one VPA's numbers come about, and what becomes of them.
type Explanation struct {
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Target    string           `json:"target"`
	Mode      vpav1.UpdateMode `json:"updateMode"`
	Time      time.Time        `json:"time"`
	// Flags are the recommender's sizing flags, and Overrides those given to explain instead.
	Flags       map[string]string                      `json:"recommenderFlags,omitempty"`
	Overrides   map[string]string                      `json:"overrides,omitempty"`
	Annotations map[string]string                      `json:"annotations,omitempty"`
	Containers  []Container                            `json:"containers"`
	Pods        []Pod                                  `json:"pods"`
	Conditions  []vpav1.VerticalPodAutoscalerCondition `json:"conditions,omitempty"`
	Notes       []string                               `json:"notes,omitempty"`
}

// Container is one container name, over all of the VPA's pods.
type Container struct {
	Name    string    `json:"name"`
	History *History  `json:"history,omitempty"`
	LastOOM *Kill     `json:"lastOOM,omitempty"`
	Memory  *Resource `json:"memory,omitempty"`
	CPU     *Resource `json:"cpu,omitempty"`
	// Settings has every setting that has a value, with where that is set.
	Settings []settings.Origin `json:"settings,omitempty"`
	// Notes say why a number is missing, or differs from the published one.
	Notes []string `json:"notes,omitempty"`
}

// History is what the checkpoint covers.
type History struct {
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Samples int64     `json:"samples"`
	Hours   int       `json:"hoursWithSamples"`
	// Adopted tells that it is read from the upstream recommender's part of the checkpoint.
	Adopted bool `json:"adopted"`
	// StartSeen tells that a container's start was measured, and TruePeakSeen that a cgroup's high-water mark was read.
	StartSeen    bool `json:"startSeen"`
	TruePeakSeen bool `json:"truePeakSeen"`
}

// Kill is the newest OOM kill.
type Kill struct {
	Time  time.Time `json:"time"`
	Level int64     `json:"levelBytes"`
	Count int64     `json:"kills"` // of all that were counted
}

// Resource is CPU in millicores or memory in bytes.
type Resource struct {
	Kind resource.Kind `json:"-"`
	Unit string        `json:"unit"`
	// Numbers are worked out here, and Published are those of the VPA's status.
	Numbers
	Published Numbers `json:"published,omitzero"`
	// Request and Limit are the largest in force.
	Request int64 `json:"request,omitempty"`
	Limit   int64 `json:"limit,omitempty"`
	// Declared is the template's size, and AtTarget what the updater makes of the target.
	Declared   Size       `json:"declared,omitzero"`
	Running    Size       `json:"running,omitzero"`
	AtTarget   Size       `json:"atTarget,omitzero"`
	Confidence Confidence `json:"confidence"`
	HPA        *HPA       `json:"hpa,omitempty"`
	Usage      *Usage     `json:"usage,omitempty"`
	Histogram  []Bucket   `json:"histogram,omitempty"`
	Terms      []Term     `json:"terms"`
	Steps      []Step     `json:"steps"`
	// reason is the one term or step that sets the target.
	reason string
}

// Size is a request and a limit, either of which may not be set.
type Size struct {
	Request int64 `json:"request,omitempty"`
	Limit   int64 `json:"limit,omitempty"`
}

// Confidence says how far a target can be trusted. Its lists hold usage, kills, owners and true peak.
type Confidence struct {
	Level   engine.Level `json:"level"`
	RestsOn []string     `json:"restsOn,omitempty"`
	Unread  []string     `json:"couldNotRead,omitempty"`
	text    string
}

// HPA is an autoscaler that scales on the resource's utilisation.
type HPA struct {
	Name        string `json:"name"` // with its kind
	Utilization int32  `json:"targetUtilization"`
	// SafeRequest is the least request that leaves it the room that it has.
	SafeRequest int64 `json:"safeRequest"`
	// Idle tells that the workload sits at minReplicas, well under the target.
	Idle bool `json:"idle"`
}

// Numbers is one resource's part of a recommendation.
type Numbers struct {
	Target   int64 `json:"target,omitempty"`
	Lower    int64 `json:"lowerBound,omitempty"`
	Upper    int64 `json:"upperBound,omitempty"`
	Uncapped int64 `json:"uncappedTarget,omitempty"`
}

// Usage sums up the decaying histogram.
type Usage struct {
	Mean int64 `json:"mean"`
	P50  int64 `json:"p50"`
	P90  int64 `json:"p90"`
	P99  int64 `json:"p99"`
	Max  int64 `json:"max"`
}

// Bucket is a range of usage, with its share of the histogram's weight.
type Bucket struct {
	From  float64 `json:"from"`
	To    float64 `json:"to"`
	Share float64 `json:"share"`
}

// Term is one lower limit of the rule. The largest decides.
type Term struct {
	Kind    string `json:"kind"`
	Text    string `json:"text"`
	Value   int64  `json:"value"`
	Decides bool   `json:"decides"`
	// Ends is about when it lapses, if samples keep coming and nothing renews it.
	Ends time.Time `json:"ends,omitzero"`
}

// Step is hysteresis, a floor, a brake or a cap between the deciding term and the target.
type Step struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
	// Value is the request after this step, or the limit for a step whose kind begins with "limit-".
	Value int64 `json:"value"`
	// Binds tells that this step has the last word on the target.
	Binds bool      `json:"binds"`
	Ends  time.Time `json:"ends,omitzero"`
}

// Pod is what the upstream updater does with one pod under the published status.
type Pod struct {
	Name   string           `json:"name"`
	Action kuberules.Action `json:"action"`
	Reason string           `json:"reason"`
}
