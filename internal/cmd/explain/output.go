package explain

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/term"
	"github.com/rightsizer/rightsizer/internal/view"
)

const timeLayout = "2006-01-02 15:04 UTC"

// printer writes one explanation.
type printer struct {
	*term.Terminal
	now time.Time
}

// Write writes how a VPA's numbers come about, for a terminal.
func Write(out io.Writer, e *Explanation) error {
	t := printer{term.New(out), e.Time}
	t.Paragraph(term.Bold, "", fmt.Sprintf("%s/%s: %s, mode %s, %s",
		e.Namespace, e.Name, cmp.Or(e.Target, "no target"), e.Mode, units.Count(len(e.Pods), "pod")))
	t.settings("Recommender's flags: ", "--", e.Flags)
	t.settings("Given here instead: ", "--", e.Overrides)
	t.settings("Annotations: ", "", e.Annotations)
	t.Notes("", e.Notes)
	for i := range e.Containers {
		t.container(&e.Containers[i])
	}
	t.updater(e.Pods)
	if len(e.Conditions) > 0 {
		t.Heading("Conditions")
	}
	for _, c := range e.Conditions {
		t.Paragraph("", "  - ", strings.TrimSuffix(fmt.Sprintf("%s=%s: %s", c.Type, c.Status, cmp.Or(c.Message, c.Reason)), ": "))
	}
	return t.Err()
}

func (t printer) settings(lead, prefix string, values map[string]string) {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		all = append(all, prefix+name+"="+values[name])
	}
	if all != nil {
		t.Paragraph("", lead, strings.Join(all, " "))
	}
}

func (t printer) container(c *Container) {
	t.Heading("Container " + c.Name)
	t.answer("  Memory:   ", c.Memory)
	t.answer("  CPU:      ", c.CPU)
	t.sizes(c)
	if h := c.History; h != nil {
		text := fmt.Sprintf("%s, from %s to %s; %s in %s", units.Duration(h.To.Sub(h.From)), h.From.Format(timeLayout), t.when(h.To),
			units.Count(int(h.Samples), "sample"), units.Count(h.Hours, "hour"))
		if h.Adopted {
			text += "; from the upstream recommender"
		}
		t.Paragraph("", "  History:  ", text)
		t.Paragraph("", "  Peaks:    ", peaksSeen(h))
	}
	if k := c.LastOOM; k != nil {
		t.Paragraph(term.Red, "  Last OOM: ", fmt.Sprintf("at %s, %s; %s in all",
			units.Memory(k.Level), t.when(k.Time), units.Count(int(k.Count), "kill")))
	} else if c.History != nil {
		t.Paragraph("", "  Last OOM: ", "none seen")
	}
	t.origins(c.Settings)
	t.Notes("  ", c.Notes)
	if c.Memory != nil {
		t.resource("Memory", c.Memory)
	}
	if c.CPU != nil {
		t.resource("CPU", c.CPU)
	}
}

// answer gives a resource's target, and the one reason that sets it.
func (t printer) answer(lead string, r *Resource) {
	if r != nil {
		t.Paragraph(term.Bold, lead, view.Amount(r.Kind, r.Target)+" ("+r.reason+")")
	}
}

// origins lists the settings that are set somewhere.
func (t printer) origins(all []settings.Origin) {
	lead, rest := "  Settings: ", "all have their defaults"
	for _, s := range all {
		if s.From != settings.FromDefault {
			t.Paragraph("", lead, fmt.Sprintf("%s=%s, from the %s", s.Name, s.Value, s.From))
			lead, rest = strings.Repeat(" ", len(lead)), "the others have their defaults"
		}
	}
	t.Paragraph("", lead, rest)
}

func (t printer) sizes(c *Container) {
	var rows [][]term.Cell
	for _, r := range []*Resource{c.Memory, c.CPU} {
		if r == nil {
			continue
		}
		row := func(name string, of func(Size) int64) []term.Cell {
			cells := term.Cells("  " + r.Kind.String() + " " + name)
			for _, size := range []Size{r.Declared, r.Running, r.AtTarget} {
				cells = append(cells, term.Cell{Text: view.Amount(r.Kind, of(size))})
			}
			return cells
		}
		rows = append(rows, row("request", func(s Size) int64 { return s.Request }), row("limit", func(s Size) int64 { return s.Limit }))
	}
	if rows != nil {
		t.Line()
		t.Table([]term.Column{{}, {Title: "DECLARED", Right: true}, {Title: "RUNNING", Right: true}, {Title: "TARGET", Right: true}}, rows)
		t.Line()
	}
}

// peaksSeen says which peaks the history can be trusted to hold.
func peaksSeen(h *History) string {
	start, peak := "A start has been seen.", "The true peak has been read from the cgroup."
	if !h.StartSeen {
		start = "No start has been seen, and starting may take more memory."
	}
	if !h.TruePeakSeen {
		peak = "The true peak has not been seen: one between two samples shows only in container_memory_max_usage_bytes from Prometheus."
	}
	return start + " " + peak
}

func (t printer) when(at time.Time) string {
	if at.After(t.now) {
		return fmt.Sprintf("%s (in %s)", at.Format(timeLayout), units.Duration(at.Sub(t.now)))
	}
	return fmt.Sprintf("%s (%s ago)", at.Format(timeLayout), units.Duration(t.now.Sub(at)))
}

func (t printer) resource(title string, r *Resource) {
	amount := func(value int64) string { return view.Amount(r.Kind, value) }
	t.Line()
	t.Paragraph(term.Bold, "  ", title+" target: "+amount(r.Target))
	text := fmt.Sprintf("lowerBound %s, upperBound %s, uncappedTarget %s", amount(r.Lower), amount(r.Upper), amount(r.Uncapped))
	if r.Request > 0 {
		text += fmt.Sprintf("; now request %s, limit %s", amount(r.Request), amount(r.Limit))
	}
	t.Paragraph("", "    ", text)
	if p := r.Published; p.Target != r.Target || p.Uncapped != r.Uncapped {
		t.Paragraph(term.Yellow, "    ", fmt.Sprintf("The status has target %s and uncappedTarget %s", amount(p.Target), amount(p.Uncapped)))
	}
	t.Paragraph("", "    ", "Confidence is "+r.Confidence.text)
	if h := r.HPA; h != nil {
		text := fmt.Sprintf("%s aims at %d%% of the request, so the safe request is %s", h.Name, h.Utilization, amount(h.SafeRequest))
		if r.Kind == resource.Memory && r.Uncapped > h.SafeRequest {
			text += ", but memory never goes below its need"
		}
		if h.Idle {
			text += "; the workload idles at minReplicas"
		}
		t.Paragraph("", "    ", text)
	}
	if u := r.Usage; u != nil {
		format := r.Kind.Format
		t.Paragraph(term.Dim, "    ", fmt.Sprintf("Usage, weighted toward recent samples: mean %s, p50 %s, p90 %s, p99 %s, max %s",
			format(u.Mean), format(u.P50), format(u.P90), format(u.P99), format(u.Max)))
		t.histogram(r.Kind, r.Histogram)
	}
	item := func(label, text string, ends time.Time, marked bool, mark string) {
		lead, style := "      ", term.Style("")
		if marked {
			lead, style, text = "    > ", term.Cyan, text+" ("+mark+")"
		}
		if !ends.IsZero() {
			text += "; ends " + t.when(ends)
		}
		t.Paragraph(style, lead+label, text)
	}
	t.Paragraph(term.Dim, "    ", "The rule takes the largest of:")
	for _, term := range r.Terms {
		item(fmt.Sprintf("%7s  ", r.Kind.Format(term.Value)), term.Text, term.Ends, term.Decides, "decides")
	}
	t.Paragraph(term.Dim, "    ", "Then:")
	for _, step := range r.Steps {
		name := step.Kind
		if name == "hold" { // its name in JSON
			name = "hysteresis"
		}
		item(name+": ", step.Text, step.Ends, step.Binds, "sets the target")
	}
}

// histogram draws the buckets in a few rows: of equal width, or of equal ratio where usage spans a wide range.
func (t printer) histogram(kind resource.Kind, buckets []Bucket) {
	low, high := buckets[0].From, buckets[len(buckets)-1].To
	start, rows := max(low, buckets[0].To/2), 8
	if kind == resource.CPU {
		rows = min(rows, max(int(high-low), 1)) // at least a millicore each
	}
	rows = min(rows, max(int(math.Round(math.Log(high/start)/math.Log(1.025))), 1)) // and a bucket
	edge := func(row int) float64 {
		if share := float64(row) / float64(rows); high > 16*start && row > 0 {
			return max(start*math.Pow(high/start, share), low+float64(row))
		}
		return low + (high-low)*float64(row)/float64(rows)
	}
	shares := make([]float64, rows)
	for row := range shares {
		for _, b := range buckets {
			if overlap := (min(b.To, edge(row+1)) - max(b.From, edge(row))) / (b.To - b.From); overlap > 1e-6 {
				shares[row] += b.Share * overlap
			}
		}
	}
	room := 40
	if t.Width > 0 {
		room = min(room, max(t.Width-32, 4))
	}
	for row, share := range shares {
		bar, percent := strings.Repeat("█", int(share/slices.Max(shares)*float64(room))), units.Percent(share)
		if share > 0 {
			bar = cmp.Or(bar, "▏")
			if share < 0.001 {
				percent = "<0.1%"
			}
		}
		t.Line(fmt.Sprintf("    %7s to %-7s %5s ",
			kind.Format(int64(math.Round(edge(row)))), kind.Format(int64(math.Round(edge(row+1)))), percent), t.Paint(term.Cyan, bar))
	}
}

// updater writes a line for each group of pods that get the same update.
func (t printer) updater(pods []Pod) {
	t.Heading("The upstream updater")
	if len(pods) == 0 {
		t.Paragraph("", "  - ", "No running pod of the target was found.")
	}
	var order []Pod
	names := map[Pod][]string{}
	for _, pod := range pods {
		update := Pod{Action: pod.Action, Reason: pod.Reason}
		if names[update] == nil {
			order = append(order, update)
		}
		names[update] = append(names[update], pod.Name)
	}
	verbs := map[kuberules.Action]string{
		kuberules.Nothing: "will not update", kuberules.Evict: "will evict",
		kuberules.ResizeInPlace: "will resize in place", kuberules.RestartContainer: "will resize and restart a container of",
	}
	for _, update := range order {
		t.Paragraph("", "  - ", fmt.Sprintf("%s %s: %s.", verbs[update.Action], view.Some(names[update]), update.Reason))
	}
}
