package patch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/term"
	"github.com/rightsizer/rightsizer/internal/view"
)

// evidence is what a container's size rests on, as the cells of a table.
type evidence []string

func newEvidence(c *fleet.Container) evidence {
	kills := fmt.Sprint(c.Kills)
	if c.Recommended.Confidence[resource.Memory].Unread&engine.Kills != 0 {
		kills = strings.TrimPrefix(kills+" or more, ", "0 or more, ") + "unknown"
	}
	return evidence{
		units.Duration(c.Last.Sub(c.First)), units.Millicores(int64(c.CPU.P90)), units.Memory(c.Memory.P99), units.Memory(c.Peak),
		kills, c.Recommended.Overall().String(),
	}
}

// Summary returns the text of a pull request in Markdown: the saving, the old and new sizes, the evidence, and what is left to do.
func (p *Plan) Summary(missed []Miss, prices view.Prices) string {
	var sizes, evidence [][]term.Cell
	var before, after resource.Amounts
	workloads := 0
	for _, change := range p.Changes {
		changed := slices.DeleteFunc(slices.Clone(change.Containers), func(c ContainerChange) bool { return c.From == c.To })
		workloads += min(len(changed)+len(change.Scalers), 1)
		for _, c := range changed {
			name := change.Namespace + "/" + change.Name + "/" + c.Name
			sizes = append(sizes, term.Cells(name, fmt.Sprint(change.pods),
				fromTo(resource.CPU, c.From.Request, c.To.Request), fromTo(resource.CPU, c.From.Limit, c.To.Limit),
				fromTo(resource.Memory, c.From.Request, c.To.Request), fromTo(resource.Memory, c.From.Limit, c.To.Limit)))
			evidence = append(evidence, term.Cells(slices.Concat([]string{name}, c.evidence)...))
			for range change.pods {
				before, after = before.Plus(c.From.Request), after.Plus(c.To.Request)
			}
		}
	}
	text := "# No size changes\n"
	if workloads > 0 {
		text = "# Right-size " + units.Count(workloads, "workload") + "\n\n" + term.MarkdownText(saving(before, after, p.fleet.Rates(prices))) +
			"\n\n## Sizes\n\n" + table(sizes, "Container", "Pods", "CPU request", "CPU limit", "Memory request", "Memory limit") +
			"\n## Evidence\n\n" + term.MarkdownText(p.usage) + "\n\n" +
			table(evidence, "Container", "History", "CPU p90", "Memory p99", "Memory peak", "OOM kills", "Confidence")
	}
	var unread, byHand []string
	for _, e := range p.fleet.ReadErrors {
		unread = append(unread, e.String())
	}
	for _, miss := range missed {
		byHand = append(byHand, miss.title()+": "+strings.Join(append([]string{miss.reason()}, miss.Notes...), " Note: "))
	}
	return text + section("Before you merge", slices.Concat(unread, p.Notes()[len(p.Skipped):])) +
		section("To set by hand", byHand) + section("Left out", p.Skipped)
}

func spellOrNone(amounts resource.Amounts, r resource.Kind) string {
	if amounts.Get(r) == 0 {
		return "none"
	}
	return spell(amounts, r)
}

func fromTo(r resource.Kind, from, to resource.Amounts) string {
	if from.Get(r) == to.Get(r) {
		return spellOrNone(to, r)
	}
	return spellOrNone(from, r) + " → " + spellOrNone(to, r)
}

func saving(before, after resource.Amounts, rates *view.Rates) string {
	text := fmt.Sprintf("Over today's pods, these containers' CPU requests go from %s to %s, and their memory requests from %s to %s.",
		units.Millicores(before.CPU), units.Millicores(after.CPU), units.Memory(before.Memory), units.Memory(after.Memory))
	if rates == nil {
		return text
	}
	saved := rates.Monthly(before) - rates.Monthly(after)
	if saved < 0 {
		return text + " That costs " + units.Money(rates.Currency, -saved) + " more a month."
	}
	return text + " That saves " + units.Money(rates.Currency, saved) + " a month, once the nodes that it frees are removed."
}

func table(rows [][]term.Cell, titles ...string) string {
	var layout []term.Column
	for _, title := range titles {
		layout = append(layout, term.Column{Title: title})
	}
	return term.MarkdownTable(layout, rows)
}

// section returns a list under a heading, or nothing if it is empty.
func section(title string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("\n## " + title + "\n\n")
	for _, line := range lines {
		text.WriteString("- " + term.MarkdownText(line) + "\n")
	}
	return text.String()
}

// title names the workload and its deployer.
func (c Change) title() string { return strings.TrimSuffix(c.String()+", "+c.deployer.String(), ", ") }

// amounts lists those that change.
func (c ContainerChange) amounts() string {
	var parts []string
	for r := range resource.Kinds {
		if c.From.Request.Get(r) != c.To.Request.Get(r) {
			parts = append(parts, r.String()+" request "+fromTo(r, c.From.Request, c.To.Request))
		}
		if c.From.Limit.Get(r) != c.To.Limit.Get(r) {
			parts = append(parts, r.String()+" limit "+fromTo(r, c.From.Limit, c.To.Limit))
		}
	}
	return strings.Join(parts, ", ")
}

// Outcome has one line for each workload that a plan which Edit returned has changed, missed or skipped.
func (p *Plan) Outcome(missed []Miss) (lines []string) {
	lineOf := map[Ref]int{}
	for _, change := range p.Changes {
		var parts []string
		for _, c := range change.Containers {
			parts = append(parts, "container "+c.Name+": "+c.amounts())
		}
		for _, s := range change.Scalers {
			parts = append(parts, fmt.Sprintf("%s: %d%% → %d%%", s.HPA, s.From, s.To))
		}
		line := change.title() + ": " + strings.Join(change.files, " and ") + ", " + strings.Join(parts, "; ") + "."
		line = strings.Join(append([]string{line}, change.Notes...), " Note: ")
		lineOf[change.Ref], lines = len(lines), append(lines, line)
	}
	for _, miss := range missed {
		if i, known := lineOf[miss.Ref]; known {
			lines[i] += " Another part is " + miss.reason()
		} else {
			lineOf[miss.Ref], lines = len(lines), append(lines, miss.title()+": "+miss.reason())
		}
	}
	return append(lines, p.Skipped...)
}
