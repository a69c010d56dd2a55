// Package format writes a report as a table, JSON, YAML, CSV, Markdown or an HTML page.
package format

import (
	"fmt"
	"io"

	"sigs.k8s.io/yaml"

	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/term"
)

const (
	// DefaultTop is how many containers a folded report lists.
	DefaultTop = 20
	// Folded is the value of top that leaves out minor findings, and in a table only counts the others.
	Folded = -1
	// leadingActions is how many actions a report leads with, and leadingSteps how many steps of each it shows.
	leadingActions, leadingSteps = 10, 3
)

// Writer returns the writer for a format of the report. A table and
// Markdown list the top containers and a quarter as many findings of each
// kind, or everything if top is 0. The other formats are always whole.
func Writer(format string, top int) (func(io.Writer, *report.Report) error, error) {
	switch format {
	case "table":
		return func(out io.Writer, r *report.Report) error { return writeTable(term.New(out), r, top) }, nil
	case "markdown":
		return func(out io.Writer, r *report.Report) error { return writeMarkdown(out, r, top) }, nil
	case "json":
		return term.JSON[*report.Report], nil
	case "yaml":
		return writeYAML, nil
	case "csv":
		return writeCSV, nil
	case "html":
		return writeHTML, nil
	}
	return nil, fmt.Errorf("%q is not one of table, json, yaml, csv, markdown and html", format)
}

// ShowsDays reports whether a format has each container's daily peaks.
func ShowsDays(format string) bool { return format == "json" || format == "yaml" || format == "html" }

func writeYAML(out io.Writer, r *report.Report) error {
	text, err := yaml.Marshal(r)
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}

// listedFindings returns the kinds of finding to list, and a sentence on those that the default view leaves out.
func listedFindings(r *report.Report, top int) (groups []report.FindingGroup, rest string) {
	minor := 0
	for _, f := range r.Findings {
		if f.Minor && top == Folded {
			minor++
		}
	}
	if minor > 0 {
		rest = "Left out as minor, or as being on nearly every row: " + units.Count(minor, "finding") + ". --top=0 lists all."
	}
	return report.GroupFindings(r.Findings, func(f *report.Finding) bool { return !f.Minor || top != Folded }), rest
}

func containersListed(top int) int {
	if top == Folded {
		return DefaultTop
	}
	return top
}

func findingsPerKind(top int) int { return (containersListed(top) + 3) / 4 }

// factsListed is how many nodes or causes are named.
func factsListed(top int) int { return (containersListed(top) + 1) / 2 }
