package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/rightsizer/rightsizer/internal/audit"
)

func reportMarkdown(out io.Writer, r *audit.Report, top int) error {
	page := &strings.Builder{}
	more := func(n int) {
		if n > 0 {
			fmt.Fprintf(page, "\nAnd %d more; `--top=0` lists all.\n", n)
		}
	}
	fmt.Fprintf(page, "# Right-sizing report\n\n**%s**\n\n%s\n\n", markdownText(r.Summary.Diagnosis), markdownText(reportSubtitle(r)))
	page.WriteString(markdownTable(reportTotals(r.Summary)) + "\n")
	for _, fact := range reportFacts(r) {
		fmt.Fprintf(page, "- **%s:** %s\n", fact[0], markdownText(fact[1]))
	}

	if containers, left := topOf(r.Containers, top); len(containers) > 0 {
		page.WriteString("\n## Containers\n\nMost at stake first; present→recommended.\n\n" + markdownTable(reportContainers(containers)))
		more(left)
		for _, note := range reportNotes(containers) {
			page.WriteString("\nNote on " + markdownText(note) + "\n")
		}
	}

	page.WriteString("\n## Findings\n")
	for _, group := range groupFindings(r.Findings) {
		fmt.Fprintf(page, "\n### %s (%d)\n\n%s.\n\n", group.Kind, len(group.Findings), group.Kind.Meaning())
		findings, left := topOf(group.Findings, findingsPerKind(top))
		var rows [][]Cell
		for _, f := range findings {
			rows = append(rows, Cells(string(f.Severity), f.Subject(), f.Evidence, f.Mend))
		}
		page.WriteString(markdownTable([]Column{{Title: "SEVERITY"}, {Title: "WHERE"}, {Title: "EVIDENCE"}, {Title: "MEND"}}, rows))
		more(left)
	}
	_, err := io.WriteString(out, page.String())
	return err
}

func markdownTable(layout []Column, rows [][]Cell) string {
	var table, rule strings.Builder
	for _, column := range layout {
		table.WriteString("| " + column.Title + " ")
		rule.WriteString("|---")
		if column.Right {
			rule.WriteString(":")
		}
	}
	table.WriteString("|\n" + rule.String() + "|\n")
	for _, row := range rows {
		for _, cell := range row {
			table.WriteString("| " + markdownText(cell.Text) + " ")
		}
		table.WriteString("|\n")
	}
	return table.String()
}

// markdownText escapes whatever could start markup, HTML or a bare link inside a line.
func markdownText(text string) string {
	text = Text(text)
	var safe strings.Builder
	for i, r := range text {
		switch {
		case r == '<':
			safe.WriteString("&lt;")
		case r == '>':
			safe.WriteString("&gt;")
		case r == '&':
			safe.WriteString("&amp;")
		case strings.ContainsRune("\\`*_[]|~$#@!", r), strings.HasPrefix(text[i:], "://"), r == '.' && strings.HasSuffix(text[:i], "www"):
			safe.WriteString(`\` + string(r))
		default:
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
