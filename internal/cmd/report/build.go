package report

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/view"
)

// A kind of finding tells no row from the others once it is on this share of them, and on at least so many.
const commonFrom, leastCommon = 0.75, 8

// Input is a cluster's sized fleet, or the error that kept it from being read.
type Input struct {
	Context string // empty unless the report is over named contexts
	Fleet   *fleet.Fleet
	Err     error
}

// Options say what a report has beside the diagnosis.
type Options struct {
	Prices  view.Prices
	GroupBy view.GroupBy
	Old     *Report // to compare with; may be nil
	// WithoutDays leaves out each container's days, for a format that does not show them.
	WithoutDays bool
}

// audit is a sized fleet that is being judged.
type audit struct {
	*fleet.Fleet
	context string
	groupBy view.GroupBy
	prices  view.Prices
	rates   *view.Rates
	usage   fleet.Provenance

	summary          Summary
	allPods          demand // serverless ones too
	tallies          map[*fleet.Container]*tally
	present, resized []packing.Pod // those that need a machine
	pending          []string      // NAMESPACE/NAME of the pods without a node
	nodes            []Node
	removable        []*packing.Node // today
}

// New diagnoses a fleet that has been sized.
func New(sized *fleet.Fleet, prices view.Prices) *Report {
	return assemble([]Input{{Fleet: sized}}, Options{Prices: prices}).Report
}

// Build diagnoses one fleet or several. It fails if none was read, or if the old report covers something else.
func Build(inputs []Input, options Options) (*Report, error) {
	if !slices.ContainsFunc(inputs, func(in Input) bool { return in.Err == nil }) {
		var errs []error
		for _, in := range inputs {
			errs = append(errs, fmt.Errorf("context %s: %w", in.Context, in.Err))
		}
		return nil, errors.Join(errs...)
	}
	r := assemble(inputs, options)
	var err error
	if options.Old != nil {
		r.Comparison, err = r.compare(options.Old)
	}
	return r.Report, err
}

// draft is a report with the audits that it was made from.
type draft struct {
	*Report
	audits []*audit
}

func assemble(inputs []Input, options Options) draft {
	r := draft{Report: &Report{
		APIVersion: APIVersion, Kind: "Report", GroupBy: options.GroupBy,
		ReadErrors: []load.ReadError{}, Containers: []Container{}, Findings: []Finding{},
	}}
	for _, in := range inputs {
		if in.Err != nil {
			reason := strings.TrimSuffix(in.Err.Error(), ".")
			r.Contexts = append(r.Contexts, Context{Name: in.Context, Error: reason})
			r.ReadErrors = append(r.ReadErrors, load.ReadError{What: "context " + in.Context, Reason: reason, Without: "no figure includes it"})
			continue
		}
		a := &audit{
			Fleet: in.Fleet, context: in.Context, groupBy: options.GroupBy, prices: options.Prices, rates: in.Fleet.Rates(options.Prices),
			usage: in.Fleet.Provenance(), tallies: map[*fleet.Container]*tally{},
		}
		a.summarize()
		r.audits = append(r.audits, a)
		r.add(a, !options.WithoutDays)
	}
	first := r.audits[0]
	r.GeneratedAt, r.Scope = first.Now.UTC().Truncate(time.Second), first.Scope
	if len(r.Contexts) == 0 {
		r.Cluster, r.Usage, r.Summary = first.cluster(), first.usage, first.summary
	} else {
		r.Usage, r.Summary = mergeUsage(r.audits), mergeSummaries(r.audits, len(r.Contexts))
	}

	sortLarge(r.Findings, func(a, b *Finding) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), a.Kind.Order()-b.Kind.Order())
	})
	r.rank()
	sortNodes(r.Nodes)
	r.Actions, r.Groups = r.actions(), r.groups()
	return r
}

// add appends a cluster's rows, findings and errors.
func (r *Report) add(a *audit, withDays bool) {
	for _, e := range a.readErrors() {
		if a.context != "" {
			e.What += " in context " + a.context
		}
		r.ReadErrors = append(r.ReadErrors, e)
	}
	if a.context != "" {
		r.Contexts = append(r.Contexts, Context{Name: a.context, Cluster: a.cluster(), Summary: &a.summary})
	}
	r.Nodes, r.Left = append(r.Nodes, a.nodes...), append(r.Left, a.remainders()...)
	found := a.findings()
	for i := range found {
		found[i].Context = a.context
	}
	if len(r.Findings) == 0 && found != nil {
		r.Findings = found
	} else {
		r.Findings = append(r.Findings, found...)
	}
	r.Containers = slices.Grow(r.Containers, len(a.tallies))
	for _, w := range a.Workloads {
		for _, c := range w.Containers {
			row := a.newRow(w, c)
			row.Context = a.context
			if withDays {
				row.Days = daysOf(w, c)
			}
			r.Containers = append(r.Containers, row)
		}
	}
}

// rank gives each row its findings, marks the minor ones, and sorts the rows: trusted ones first, and among them those that are being hurt.
func (r *Report) rank() {
	rowsAt, rowsWith := r.RowsAt(), map[diagnose.Kind]int{}
	for _, f := range r.Findings {
		for _, i := range rowsAt(f.Place) {
			if row := &r.Containers[i]; !slices.Contains(row.Findings, f.Kind) {
				row.Findings = append(row.Findings, f.Kind)
				rowsWith[f.Kind]++
			}
		}
	}
	for i := range r.Findings {
		f := &r.Findings[i]
		common := rowsWith[f.Kind] >= max(leastCommon, int(math.Ceil(commonFrom*float64(len(r.Containers)))))
		f.Minor = f.Severity == diagnose.Info || common && !f.Urgent()
	}
	dying := func(c *Container) bool {
		return c.OOMKills > 0 && slices.Contains(c.Findings, diagnose.UndersizedMemoryLimit)
	}
	sortLarge(r.Containers, func(a, b *Container) int {
		return cmp.Or(lastIf(a.Guess(), b.Guess()), lastIf(!dying(a), !dying(b)), lastIf(!a.Throttles(), !b.Throttles()),
			cmp.Compare(b.Impact, a.Impact), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Workload, b.Workload))
	})
}

// sortLarge is a stable sort that moves each item only once.
func sortLarge[T any](items []T, compare func(a, b *T) int) {
	from := make([]int, len(items))
	for i := range from {
		from[i] = i
	}
	slices.SortFunc(from, func(a, b int) int { return cmp.Or(compare(&items[a], &items[b]), a-b) })
	for start := range from { // each cycle of the permutation
		first, at := items[start], start
		for from[at] != start && from[at] != at {
			items[at], from[at], at = items[from[at]], at, from[at]
		}
		if from[at] == start {
			items[at], from[at] = first, at
		}
	}
}

// RowsAt returns a function that finds the indexes of a place's rows, as they are sorted now. A workload has all
// of its rows, and so has a container without a row of its own, such as an init container. A namespace has none.
func (r *Report) RowsAt() func(Place) []int {
	rows := map[Place][]int{}
	for i := range r.Containers {
		workload := r.Containers[i].whole()
		rows[workload] = append(rows[workload], i)
	}
	return func(p Place) []int {
		all := rows[p.whole()]
		if own := slices.IndexFunc(all, func(i int) bool { return r.Containers[i].Place == p }); own >= 0 {
			return all[own : own+1]
		}
		return all
	}
}

// lastIf compares two things so that the one of which something is true comes last.
func lastIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// forTeam reports whether only a part of the cluster was read. The report then says nothing of the rest.
func (a *audit) forTeam() bool { return a.Scope != fleet.Scope{} }

func (a *audit) cluster() fleet.Cluster {
	c := a.Cluster
	if a.forTeam() {
		c.ResizeHolders = nil
	}
	return c
}

// readErrors says what could not be read, and what that means for this report.
func (a *audit) readErrors() []load.ReadError {
	all := slices.Clone(a.ReadErrors)
	for i, e := range all {
		if e.What == "nodes" && a.forTeam() {
			all[i].Without = "a size may be larger than any node"
		}
	}
	if a.prices.Given() && a.rates == nil {
		all = append(all, load.ReadError{
			What: "the size of the nodes", Reason: "none with a fixed price was found",
			Without: "--node-price gives no cost; pass --cpu-price and --memory-price",
		})
	}
	return all
}
