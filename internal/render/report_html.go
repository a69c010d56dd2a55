package render

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/rightsizer/rightsizer/internal/audit"
	"github.com/rightsizer/rightsizer/internal/units"
)

var (
	//go:embed report.html
	reportPage string
	//go:embed report.css
	reportCSS string
	//go:embed report.js
	reportJS string
)

// ReportHTML writes the report as one page that loads nothing. It can be read
// without its script, which only sorts, filters and unfolds.
func ReportHTML(out io.Writer, r *audit.Report) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"percent": units.Percent, "money": money, "saving": saving, "packingNote": packingNote, "kindList": kindList, "number": plainNumber,
		"cpuCells":    func(c audit.Container) resourceView { return newResourceView("CPU", c.CPU, units.CPU) },
		"memoryCells": func(c audit.Container) resourceView { return newResourceView("Memory", c.Memory, units.Memory) },
	}).Parse(reportPage)
	if err != nil {
		return err
	}
	digest := sha256.Sum256([]byte(reportJS))
	buffered := bufio.NewWriter(out)
	err = page.Execute(buffered, reportView{
		Report: r, Subtitle: reportSubtitle(r), Groups: groupFindings(r.Findings),
		Style: BaseCSS() + template.CSS(reportCSS), Script: template.JS(reportJS), //nolint:gosec // our own files
		Policy: "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'",
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}

type reportView struct {
	*audit.Report
	Subtitle, Policy string
	Groups           []findingGroup
	Style            template.CSS
	Script           template.JS
}

// Headline is the diagnosis' first sentence and the rest.
func (v reportView) Headline() [2]string {
	first, rest, _ := strings.Cut(v.Summary.Diagnosis, ". ")
	return [2]string{strings.TrimSuffix(first, "."), rest}
}

// Namespaces lists those that have a container.
func (v reportView) Namespaces() []string {
	var names []string
	for _, c := range v.Containers {
		names = append(names, c.Namespace)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// shareChart is one resource's half of the diagnosis. Positions are percentages of its width.
type shareChart struct {
	Title, Capacity string
	Full            float64 // where 100% of allocatable is; 0 if that is unknown
	Bars            []shareBar
}

type shareBar struct {
	Class, Label, Share, Amount string
	Width                       float64
}

// At returns the position of a share of allocatable.
func (c shareChart) At(share float64) float64 { return c.Full * share }

// Charts draws the diagnosis.
func (v reportView) Charts() []shareChart {
	chart := func(title string, t audit.Totals, amount func(float64) string) shareChart {
		scale := max(t.Allocatable, t.Requested, t.Used, t.RequestedAfter, 0.001) / 100
		c := shareChart{Title: title, Full: t.Allocatable / scale, Capacity: "allocatable unknown"}
		bar := func(class, label string, value float64) shareBar {
			b := shareBar{Class: class, Label: label, Amount: amount(value), Width: value / scale}
			if t.Allocatable > 0 {
				b.Share = units.Percent(value / t.Allocatable)
			}
			return b
		}
		if t.Allocatable > 0 {
			c.Capacity = amount(t.Allocatable) + " allocatable"
		}
		c.Bars = []shareBar{bar("present", "Allocated now", t.Requested), bar("used", "Utilized", t.Used), bar("recommended", "Allocated after", t.RequestedAfter)}
		return c
	}
	return []shareChart{
		chart("CPU", v.Summary.CPU, func(cores float64) string { return strings.Replace(units.CPU(cores)+" cores", "m cores", "m", 1) }),
		chart("Memory", v.Summary.Memory, units.Memory),
	}
}

// NodeMarks has a class for each node to draw. In a large cluster a mark stands for several.
func (v reportView) NodeMarks() []string {
	const most = 90
	n := v.Summary.Nodes
	all := max(n.Present, n.Needed)
	var marks []string
	for i := 0; i < all; i += (all + most - 1) / most {
		switch {
		case i >= n.Present:
			marks = append(marks, "added")
		case i >= n.Needed:
			marks = append(marks, "freed")
		default:
			marks = append(marks, "kept")
		}
	}
	return marks
}

// resourceView is the cells of one container's CPU or memory.
type resourceView struct {
	Name                      string
	Request, Limit            string
	NewRequest, NewLimit      string // empty without a recommendation
	Mean, P99, Peak, End      string // End is the right edge of the drawing
	Change, SortP99           float64
	Area                      string // an SVG path in a box of 100 × 20
	AtRequest, AtLimit, AtNew string // positions in that box; empty for none
	LimitBeyond               bool
}

func newResourceView(name string, r audit.Resource, amount func(float64) string) resourceView {
	set := func(value float64) string { return setAmount(value, amount, "none") }
	v := resourceView{Name: name, Request: set(r.Present.Request), Limit: set(r.Present.Limit), Mean: "-", P99: "-", Peak: "-"}
	var recommended, peak float64
	if r.Recommended != nil {
		recommended = r.Recommended.Request
		v.NewRequest, v.NewLimit = set(recommended), set(r.Recommended.Limit)
		v.Change = recommended - r.Present.Request
	}
	if r.Usage != nil {
		peak = r.Usage.Peak
		v.Mean, v.P99, v.Peak, v.SortP99 = amount(r.Usage.Mean), amount(r.Usage.P99), amount(peak), r.Usage.P99
	}
	// A far limit would squeeze all else into a corner, so it is drawn as an arrow.
	end := max(r.Present.Request, recommended, peak, 0.001)
	if v.LimitBeyond = r.Present.Limit > 3*end; !v.LimitBeyond {
		end = max(end, r.Present.Limit)
	}
	end *= 1.1
	at := func(value float64) string {
		if value == 0 || value > end {
			return ""
		}
		return fmt.Sprintf("%.1f", 100*value/end)
	}
	v.End, v.AtRequest, v.AtLimit, v.AtNew = amount(end), at(r.Present.Request), at(r.Present.Limit), at(recommended)
	if r.Usage != nil && len(r.Usage.Shape) > 0 {
		v.Area = shapePath(r.Usage.Shape, 100*peak/end)
	}
	return v
}

// shapePath draws a histogram as steps across width. A rare value stays visible.
func shapePath(shape []float32, width float64) string {
	var path strings.Builder
	path.WriteString("M0 20")
	tallest := slices.Max(shape)
	height := func(share float32) int {
		if share == 0 {
			return 0
		}
		return 2 + int(15*share/tallest)
	}
	for i, share := range shape {
		if i == len(shape)-1 || height(shape[i+1]) != height(share) {
			fmt.Fprintf(&path, "V%dH%.1f", 20-height(share), width*float64(i+1)/float64(len(shape)))
		}
	}
	return path.String() + "V20Z"
}
