package report

import (
	"math"
	"slices"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/view"
)

func throttled(c *fleet.Container) *float64 {
	if c.Periods == 0 {
		return nil
	}
	return new(fraction(c.Throttled, c.Periods))
}

// placeOf returns the place of a container, or of its workload if c is nil.
func placeOf(w *fleet.Workload, c *fleet.Container) Place {
	p := Place{Namespace: w.Namespace, WorkloadKind: w.Kind, Workload: w.Name}
	if c != nil {
		p.Container = c.Name
	}
	return p
}

func (a *audit) newRow(w *fleet.Workload, c *fleet.Container) Container {
	t := a.tallies[c]
	row := Container{
		Place: placeOf(w, c), Group: a.groupBy.Of(w.Namespace, w.Labels), Pods: len(w.Pods),
		CPU: newResource(w, c, resource.CPU, t), Memory: newResource(w, c, resource.Memory, t),
		Source: c.Source, Confidence: c.Confidence, QoS: w.Manifest.Pod.QoS(), QoSAfter: w.Resized(w.Manifest.Pod).QoS(),
		OOMKills: int(c.Kills), Throttled: throttled(c), Impact: impactOf(w, c), Notes: slices.Concat(c.Differences, c.Caps),
		Cost: t.cost, counted: a.counts(w, c),
	}
	if w.RunsOnce() {
		row.MeanPods = new(fraction(w.MeanPods(), 1))
	}
	if w.HoldsRoom {
		row.Notes = []string{"It is a pause pod that keeps room free, so it counts only in the nodes needed."}
	}
	if t.absorbed {
		row.Notes = append(row.Notes, "The scheduler counts a smaller change, because the pod's init containers or its pod-level request ask for more.")
	}
	return row
}

// unitOf returns how many millicores or bytes make the report's unit.
func unitOf(r resource.Kind) float64 {
	if r == resource.CPU {
		return 1000
	}
	return 1
}

func newResource(w *fleet.Workload, c *fleet.Container, r resource.Kind, t *tally) Resource {
	unit := unitOf(r)
	size := func(request, limit resource.Amounts) *Size {
		return &Size{Request: float64(request.Get(r)) / unit, Limit: float64(limit.Get(r)) / unit}
	}
	evidence := c.Evidence[r]
	found := Resource{
		Present: *size(c.Request, c.Limit), Total: t.all.sum(r), HPAs: c.HPAs[r],
		Confidence: evidence.Level, RestsOn: evidence.RestsOn.Names(), Unread: evidence.Unread.Names(),
	}
	if template := w.Manifest.Template; template != nil && template.Container(c.Name) != nil {
		declared := template.Container(c.Name)
		found.Declared = size(declared.Request, declared.Limit)
	}
	if c.Recommended != nil {
		found.Recommended = size(w.Manifest.Resize(c.Container))
		if c.Recommended.Uncapped.Get(r) > 0 {
			found.Reason = c.Recommended.Reason(r)
		}
	}
	if u, peak := c.Used(r); u != nil {
		found.Usage = &Usage{Mean: math.Round(u.Mean) / unit, P99: math.Round(u.P99) / unit, Peak: math.Round(peak) / unit, Shape: c.Shapes[r]}
	}
	return found
}

func daysOf(w *fleet.Workload, c *fleet.Container) (days []Day) {
	all := slices.DeleteFunc(c.Journal.Days(w.Snapshot.Now), func(d journal.Day) bool { return d.Peak == 0 && d.Kills == 0 })
	days = make([]Day, 0, len(all))
	for _, d := range all {
		days = append(days, Day{Date: d.Date, Peak: float64(d.Peak), Limit: float64(d.Limit), Kills: d.Kills})
	}
	return days
}

func impactOf(w *fleet.Workload, c *fleet.Container) float64 {
	request, _ := w.Manifest.Resize(c.Container)
	moved := request.Minus(c.Request).Max(c.Request.Minus(request))
	pods := float64(max(len(w.Pods), 1))
	if w.RunsOnce() {
		pods = w.MeanPods()
	}
	return thousandths(pods * view.Weight(moved))
}

// fraction divides to four places, and gives 0 for no whole.
func fraction(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return math.Round(part/whole*1e4) / 1e4
}
