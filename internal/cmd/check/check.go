// Package check holds the sizes that manifests propose against the history of their workloads.
package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// Result is what a check found. Its JSON is the format rightsizer/check/v1, which only gains fields.
type Result struct {
	APIVersion  string    `json:"apiVersion"`
	GeneratedAt time.Time `json:"generatedAt"`
	// Usage says in sentences where the history came from.
	Usage      string      `json:"usage"`
	Containers []Container `json:"containers"`
	Problems   []Problem   `json:"problems"`
	Unchecked  []Unchecked `json:"unchecked,omitempty"`
	// Notes say how the workloads were found in a checkout.
	Notes      []string         `json:"notes,omitempty"`
	ReadErrors []load.ReadError `json:"readErrors"`
}

// Verdict sums up a container: it is the severity of its worst finding, or else one of those below.
type Verdict string

// The verdicts on a container without a finding. Each passes.
const (
	OK            Verdict = "ok"
	LittleHistory Verdict = "little history"
	NoHistory     Verdict = "no history"
)

// Container is one proposed container.
type Container struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Workload  string `json:"workload"`
	Name      string `json:"container"`
	Place
	Verdict Verdict `json:"verdict"`
	// Request and Limit have the namespace's defaults. Recommended is the request that report would give.
	Request     Amounts `json:"request"`
	Limit       Amounts `json:"limit"`
	Recommended Amounts `json:"recommended"`
	// PeakMemory is the highest usage in its history, in bytes.
	PeakMemory int64            `json:"peakMemory,omitempty"`
	Confidence fleet.Confidence `json:"confidence"`
	Findings   []Finding        `json:"findings"`
	// Notes qualify the verdict, and fail nothing.
	Notes []string `json:"notes,omitempty"`

	absent bool // the cluster has no such workload
}

// Amounts are in cores and bytes. What is not set is left out.
type Amounts struct {
	CPU    float64 `json:"cpu,omitempty"`
	Memory int64   `json:"memory,omitempty"`
}

func newAmounts(a resource.Amounts) Amounts {
	return Amounts{CPU: float64(a.CPU) / 1000, Memory: a.Memory}
}

// Finding is one thing that is wrong with a proposed size.
type Finding struct {
	Kind     string            `json:"kind"`
	Severity diagnose.Severity `json:"severity"`
	Message  string            `json:"message"`
}

// Run checks each proposed container against a fleet that has been sized.
func Run(m *Manifests, f *fleet.Fleet, grouping cluster.Grouping) *Result {
	result := &Result{
		APIVersion: "rightsizer/check/v1", GeneratedAt: f.Now.UTC().Truncate(time.Second), Containers: []Container{},
		Problems: append([]Problem{}, m.problems...), ReadErrors: append([]load.ReadError{}, f.ReadErrors...),
	}
	result.Unchecked, result.Notes = m.unchecked, m.notes
	serving, checked := servingWorkloads(f), &fleet.Workload{}
	for i := range m.proposals {
		p := &m.proposals[i]
		w := serving[p.Ref]
		if p.Kind == kuberules.Job || p.Kind == kuberules.BarePod {
			w = cmp.Or(w, serving[grouping.Of(p.Namespace, p.Name, p.labels)])
		}
		limits, _ := f.Rules.LimitRange(p.Namespace)
		template := limits.Defaulted(p.template)
		for i := range template.Containers {
			c := p.check(template, &template.Containers[i], w, f.Now)
			result.Containers = append(result.Containers, c)
			if c.Verdict != NoHistory {
				checked.Containers = append(checked.Containers, w.Container(c.Name))
			}
		}
	}
	if slices.ContainsFunc(result.Containers, func(c Container) bool { return !c.absent }) {
		result.Usage = (&fleet.Fleet{Prometheus: f.Prometheus, Workloads: []*fleet.Workload{checked}}).Provenance().Description
	}
	return result
}

// servingWorkloads returns the workload whose pods each object's template becomes.
func servingWorkloads(f *fleet.Fleet) map[kuberules.Ref]*fleet.Workload {
	serving := map[kuberules.Ref]*fleet.Workload{}
	for _, w := range f.Workloads {
		serving[w.Ref] = w
	}
	for _, w := range f.Workloads {
		if w.ServedBy != (kuberules.Ref{}) {
			serving[w.Ref] = serving[w.ServedBy]
		} else if w.TemplateOf != (kuberules.Ref{}) {
			serving[w.TemplateOf] = w
		}
	}
	return serving
}

// check judges one container of the proposal's template. w is nil if the cluster has no such workload.
func (p *proposal) check(template *kuberules.Pod, proposed *kuberules.Container, w *fleet.Workload, now time.Time) Container {
	c := Container{
		Namespace: p.Namespace, Kind: p.Kind, Workload: p.Name, Name: proposed.Name, Place: Place{File: p.File, Line: cmp.Or(p.lines[proposed.Name], p.Line)},
		Verdict: NoHistory, Request: newAmounts(proposed.Request), Limit: newAmounts(proposed.Limit), Confidence: fleet.NoConfidence, Findings: []Finding{},
	}
	if w == nil {
		c.absent = true
		return c
	}
	past := w.Container(proposed.Name)
	if past == nil || past.Samples == 0 && past.Kills == 0 {
		return c
	}
	pod := template.Traits()
	e := evidence{
		Container: past, days: past.Journal.Days(now), now: now, overridden: overrides(w, past),
		request: proposed.Request, limit: proposed.Limit.Or(pod.PodLimit), podRequest: pod.PodRequest, heap: proposed.Runtime.Footprint(),
	}
	c.Confidence, c.PeakMemory, c.Findings, c.Notes = past.Confidence, e.peak(), append(c.Findings, e.findings()...), notes(p.Ref, w, past)
	c.Recommended = newAmounts(past.Target)
	switch {
	case len(c.Findings) > 0:
		c.Verdict = Verdict(c.Findings[0].Severity)
	case e.enough(resource.Memory) || e.enough(resource.CPU):
		c.Verdict = OK
	default:
		c.Verdict = LittleHistory
	}
	return c
}

// Judged reports whether any container was held against a history.
func (r *Result) Judged() bool {
	return slices.ContainsFunc(r.Containers, func(c Container) bool { return c.Verdict != NoHistory })
}

// Failing counts the findings of a severity or worse.
func (r *Result) Failing(least diagnose.Severity) (n int) {
	for _, u := range r.Unchecked {
		if u.Severity.Rank() >= least.Rank() {
			n++
		}
	}
	for i := range r.Containers {
		for _, f := range r.Containers[i].Findings {
			if f.Severity.Rank() >= least.Rank() {
				n++
			}
		}
	}
	return n
}
