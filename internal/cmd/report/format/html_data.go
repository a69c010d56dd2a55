package format

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource/units"
)

// What the page's script draws. All wording is done here, and the script only moves it as text.

type rowData struct {
	Key       string          `json:"key"` // names the row in the address, and stays the same from one report to the next
	Name      string          `json:"name"`
	Where     string          `json:"where"`
	Context   string          `json:"context,omitempty"`
	Namespace string          `json:"namespace"`
	Group     string          `json:"group"`
	Kinds     []diagnose.Kind `json:"kind,omitempty"`
	Guess     bool            `json:"guess,omitempty"`
	Marks     []mark          `json:"marks,omitempty"`
	// Texts, Values and Tones have an item for each figure.
	Texts  []string   `json:"texts"`
	Values []*float32 `json:"values"`
	Tones  []tone     `json:"tones"`
	Totals []float64  `json:"totals"`
	Facts  string     `json:"facts"`
	Notes  []string   `json:"notes,omitempty"`
	CPU    panelData  `json:"CPU"`
	Memory panelData  `json:"Memory"`
}

// panelData is one resource of an opened row.
type panelData struct {
	Requests []string `json:"requests"` // declared, running and target
	Limits   []string `json:"limits"`
	Facts    []fact   `json:"facts"`
	Request  float32  `json:"request"`
	Limit    float32  `json:"limit"`
	Target   float32  `json:"target"`
	Peak     float32  `json:"peak"`
	// Shape has a letter for each step from 0 to Peak, from "a" for no time spent there to "r" for the most.
	Shape string `json:"shape,omitempty"`
	// Days has the peak and the limit in Mi, and the kills, of each day up to Today.
	Days  [][3]int64 `json:"days,omitempty"`
	Today int64      `json:"today,omitempty"` // in Unix time
}

// brief keeps four digits, which is enough to sort and to draw by, and packs smaller.
func brief(value float64) float32 {
	if value == 0 {
		return 0
	}
	unit := math.Pow10(int(math.Floor(math.Log10(math.Abs(value)))) - 3)
	return float32(math.Round(value/unit) * unit)
}

func rowKey(p report.Place) string { return p.WorkloadKind + ":" + p.Subject() }

func (s sheet) row(c *report.Container) rowData {
	row := rowData{
		Key: rowKey(c.Place), Name: c.Workload, Where: strings.TrimPrefix(c.Context+" · "+c.Namespace+" · "+c.Container, " · "),
		Context: c.Context, Namespace: c.Namespace, Group: groupName(c.Group), Kinds: c.Findings, Guess: c.Guess(), Marks: marksOf(c),
		Facts: rowFacts(c), Notes: c.Notes, CPU: newPanelData(&c.CPU, units.CPU), Memory: newPanelData(&c.Memory, units.Memory),
	}
	for _, f := range s.figures {
		var value *float32
		if v, known := f.value(c); known {
			value = new(brief(v))
		}
		row.Texts, row.Values, row.Tones = append(row.Texts, f.text(c)), append(row.Values, value), append(row.Tones, f.tone(c))
	}
	for _, t := range totalsOf(c.CPU.Total, c.Memory.Total, c.Cost) {
		row.Totals = append(row.Totals, t.value)
	}
	if len(c.Days) > 0 {
		const day = 24 * time.Hour
		today := s.GeneratedAt.Truncate(day)
		row.Memory.Days, row.Memory.Today = make([][3]int64, journal.DaysKept), today.Unix()
		for _, d := range c.Days {
			if i := journal.DaysKept - 1 - int(today.Sub(d.Date)/day); i >= 0 && i < journal.DaysKept {
				row.Memory.Days[i] = [...]int64{(int64(d.Peak) + 1<<20 - 1) >> 20, int64(d.Limit) >> 20, int64(d.Kills)}
			}
		}
	}
	return row
}

func rowFacts(c *report.Container) string {
	sources := map[load.Source]string{
		load.FromPrometheus: "usage from Prometheus", load.FromCheckpoints: "usage from checkpoints",
		load.FromLiveSample: "usage from one live sample", load.FromNowhere: "no usage",
	}
	facts := []string{c.WorkloadKind + " with " + units.Count(c.Pods, "pod"), "QoS " + change(string(c.QoS), string(c.QoSAfter)), sources[c.Source]}
	if c.OOMKills > 0 {
		facts = append(facts, units.Count(c.OOMKills, "OOM kill"))
	}
	if c.Throttled != nil {
		facts = append(facts, "throttled in "+units.Percent(*c.Throttled)+" of periods")
	}
	if cost := c.Cost; cost != nil {
		facts = append(facts, units.Money(cost.Currency, cost.Present)+" a month now")
	}
	if text := worth(c.Cost); text != "" {
		facts = append(facts, "the target "+text)
	}
	return strings.Join(facts, " · ")
}

func newPanelData(r *report.Resource, amount func(float64) string) panelData {
	p := panelData{Request: brief(r.Present.Request), Limit: brief(r.Present.Limit)}
	for _, size := range []*report.Size{r.Declared, &r.Present, r.Recommended} {
		request, limit := "-", "-"
		if size != nil {
			request, limit = setAmount(size.Request, amount, "none"), setAmount(size.Limit, amount, "none")
		}
		p.Requests, p.Limits = append(p.Requests, request), append(p.Limits, limit)
	}
	if r.Recommended != nil {
		p.Target = brief(r.Recommended.Request)
	}
	p.Facts = []fact{{"Why", "There is no target, because there is no usage or its VPA leaves this resource alone."}}
	if r.Reason != "" {
		p.Facts[0].Text = r.Reason + "."
	}
	if r.Confidence == fleet.LowConfidence || r.Confidence == fleet.MediumConfidence {
		p.Facts = append(p.Facts, fact{"Confidence", string(r.Confidence) + ", " + whyUnsure(r.Missing()) + "."})
	}
	if u := r.Usage; u != nil {
		p.Facts = append(p.Facts, fact{"Usage", fmt.Sprintf("mean %s, p99 %s, peak %s.", amount(u.Mean), amount(u.P99), amount(u.Peak))})
		p.Peak, p.Shape = brief(u.Peak), shapeLetters(u.Shape)
	}
	return p
}

// shapeLetters keeps a rare value visible.
func shapeLetters(shape fleet.Shape) string {
	letters := make([]byte, len(shape))
	for i, height := range shape {
		letters[i] = 'a'
		if height > 0 {
			letters[i] += 2 + height/17
		}
	}
	return string(letters)
}

// itemData is a finding, or an action's step. Rows, or else its namespace, make it follow the filters.
type itemData struct {
	Subject   string `json:"subject"`
	Rows      []int  `json:"rows,omitempty"`
	Context   string `json:"context,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Evidence  string `json:"evidence"`
	Fix       string `json:"fix"`
}

func (s sheet) item(p report.Place, evidence, fix string) itemData {
	item := itemData{Subject: p.Subject(), Rows: s.rowsAt(p), Evidence: evidence, Fix: fix}
	if item.Rows == nil {
		item.Context, item.Namespace = p.Context, p.Namespace
	}
	return item
}

type findingData struct {
	itemData
	Kind     diagnose.Kind     `json:"kind"`
	Meaning  string            `json:"meaning"`
	Severity diagnose.Severity `json:"severity"`
	Minor    bool              `json:"minor,omitempty"`
}

func (s sheet) finding(f *report.Finding) findingData {
	return findingData{s.item(f.Place, f.Evidence, f.Fix), f.Kind, f.Kind.Meaning(), f.Severity, f.Minor}
}

type actionData struct {
	Title    string            `json:"title"`
	Subject  string            `json:"subject,omitempty"` // of a resize
	Kind     diagnose.Kind     `json:"kind,omitempty"`
	Severity diagnose.Severity `json:"severity,omitempty"`
	Guess    bool              `json:"guess,omitempty"`
	Worth    string            `json:"worth,omitempty"`
	Tone     tone              `json:"tone,omitempty"`
	Steps    []itemData        `json:"steps"`
}

func (s sheet) action(a *report.Action) actionData {
	data := actionData{Title: a.Title, Kind: a.Finding, Severity: a.Severity, Guess: a.Guess, Worth: worth(a.Cost)}
	if a.Finding == "" {
		data.Title, data.Subject = resizeTitle(a), a.Subject()
	}
	if a.Cost != nil {
		data.Tone = toneOf(a.Cost.Saved)
	}
	for _, step := range a.Steps {
		data.Steps = append(data.Steps, s.item(step.Place, step.Evidence, step.Fix))
	}
	return data
}

type lineData struct {
	Name   string   `json:"name"`
	Note   string   `json:"note,omitempty"`
	Unread bool     `json:"unread,omitempty"`
	Texts  []string `json:"texts"`
}

func newLineData(l *totalsLine, columns int) lineData {
	data := lineData{Name: l.name, Note: l.note, Unread: l.totals == nil}
	for i := range columns {
		data.Texts = append(data.Texts, l.text(i))
	}
	return data
}
