package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/cmd/report/format"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/term"
	"github.com/rightsizer/rightsizer/internal/view"
)

// findingsStatus is the exit status when --fail-on is met. An error gives 1.
const findingsStatus = 2

// reportFlags are those of rightsizer report.
type reportFlags struct {
	output, failOn, groupBy, compare string
	top                              int
	contexts                         []string
	prices                           *priceFlags
	fleet                            *fleetFlags
}

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say what a cluster wastes and risks, and how to size each container",
		Long: `Report diagnoses a cluster, names the ten actions that are worth most, and sizes each container. It only reads, and needs nothing installed.
Usage comes from VPA checkpoints and Prometheus together, or from one live sample where they have none.`,
		Example: `  rightsizer report
  rightsizer report -o html --node-price 0.38 > report.html
  rightsizer report --group-by label:team --node-price 0.38
  rightsizer report -n shop -l team=checkout --fail-on critical
  rightsizer report --contexts prod,staging --compare march.json`,
		Args: cobra.NoArgs,
	}
	var f reportFlags
	fs := cmd.Flags()
	end := group(fs, "Report")
	fs.StringVarP(&f.output, "output", "o", "table", "Format: table, json, yaml, csv, markdown or html.")
	fs.IntVar(&f.top, "top", format.DefaultTop,
		"Containers that a table or Markdown lists. If given, it also unfolds a quarter as many findings of each kind; 0 lists all.")
	fs.StringVar(&f.groupBy, "group-by", "", "Add up requests, usage and cost for each namespace, or with label:KEY for each value of a label.")
	fs.StringVar(&f.compare, "compare", "", "File of an earlier -o json. Says what has been saved since, and what is still to save.")
	fs.StringSliceVar(&f.contexts, "contexts", nil, "Contexts of the kubeconfig to make one report over. One that is down is named and left out.")
	fs.StringVar(&f.failOn, "fail-on", "", "Exit with status 2 if a finding is of this severity or worse: info, warning or critical.")
	end()
	f.prices, f.fleet = addPriceFlags(fs), addFleetFlags(fs)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.run(cmd) }
	return cmd
}

func (f *reportFlags) run(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	var errs []error
	check := func(flag string, err error) {
		if err != nil && given(flag) {
			errs = append(errs, fmt.Errorf("--%s: %w", flag, err))
		}
	}
	top := format.Folded
	if given("top") {
		top = f.top
	}
	if f.top < 0 {
		errs = append(errs, fmt.Errorf("--top=%d: want 0 or more", f.top))
	}
	write, err := format.Writer(f.output, top)
	check("output", err)
	threshold, err := diagnose.ParseSeverity(f.failOn)
	check("fail-on", err)
	options := report.Options{WithoutDays: !format.ShowsDays(f.output)}
	options.GroupBy, err = view.ParseGroupBy(f.groupBy)
	check("group-by", err)
	if given("compare") {
		options.Old, err = readReport(f.compare)
		check("compare", err)
	}
	options.Prices, err = f.prices.prices()

	inputs, err := f.read(cmd, errors.Join(append(errs, err)...))
	if err != nil {
		return err
	}
	progress := term.StatusLine(cmd.ErrOrStderr())
	progress("Looking for findings, and packing nodes")
	result, err := report.Build(inputs, options)
	progress("")
	if err != nil {
		return err
	}
	if f.output == "csv" { // it has no place for these
		for _, line := range format.Remarks(result) {
			notify(cmd, line)
		}
	}
	if err := write(cmd.OutOrStdout(), result); err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return failOn(result, threshold)
}

func (f *reportFlags) read(cmd *cobra.Command, earlier error) ([]report.Input, error) {
	f.fleet.access = true
	if cmd.Flags().Changed("contexts") {
		return f.fleet.readContexts(cmd, f.contexts, earlier)
	}
	sized, err := f.fleet.read(cmd, earlier)
	return []report.Input{{Fleet: sized}}, err
}

func readReport(path string) (*report.Report, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	old, err := report.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("reading %q: %w", path, err)
	}
	return old, nil
}

// failOn is the result of --fail-on. A cluster that was not read cannot pass it.
func failOn(result *report.Report, threshold diagnose.Severity) error {
	if threshold == "" {
		return nil
	}
	failing := slices.DeleteFunc(slices.Clone(result.Findings), func(f report.Finding) bool { return f.Severity.Rank() < threshold.Rank() })
	if len(failing) > 0 {
		return &exitError{findingsStatus, fmt.Errorf("%s of severity %s or worse", units.Count(len(failing), "finding"), threshold)}
	}
	for _, context := range result.Contexts {
		if context.Error != "" {
			return fmt.Errorf("--fail-on cannot pass, because context %s could not be read", context.Name)
		}
	}
	return nil
}
