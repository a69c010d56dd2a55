package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// The bars that hold at any size.
const (
	mostKillWait                  = 5 * time.Second
	mostPass                      = time.Minute + 2*time.Second // the interval, and some play in when a poll arrives
	mostProbes                    = 2                           // failures in a row
	mostRSS                       = 1024                        // MiB
	mostCPU                       = 10 * time.Second
	mostLaterCPU, mostLaterWrites = 2 * time.Second, 600 // in a pass after the takeover
	mostEvents                    = 600
	mostScrape                    = 500 * time.Millisecond
)

// divisors are how many times less than upstream rightsizer must need. Zero is no bar.
type divisors struct{ rss, cpu, writes, untilServed float64 }

func barsAt(size int) divisors {
	return map[int]divisors{1_000: {5, 60, 180, 8}, 10_000: {15, 80, 80, 3.5}}[size]
}

// table sets results against their bars. A recommender that was not run is nil.
type table struct {
	out            *tabwriter.Writer
	ours, upstream *result
	missed         []string
}

func newTable(out io.Writer, title string, ours, upstream *result) *table {
	t := &table{out: tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), ours: ours, upstream: upstream}
	fmt.Fprintf(t.out, "\n%s\trightsizer\tupstream\tratio\tbar\t\n", title)
	return t
}

// figure is one kind of number in a result.
type figure struct {
	name, format string
	of           func(*result) float64
}

func (f figure) text(r *result) string {
	if r == nil {
		return "-"
	}
	return fmt.Sprintf(f.format, f.of(r))
}

// ratio adds a row whose bar is a fraction of upstream's figure.
func (t *table) ratio(f figure, divisor float64) {
	if t.ours == nil || t.upstream == nil {
		t.row(f, t.upstream, "", "", true)
		return
	}
	times, bar := f.of(t.upstream)/f.of(t.ours), ""
	if divisor > 0 {
		bar = fmt.Sprint("1/", divisor)
	}
	t.row(f, t.upstream, fmt.Sprintf("1/%.1f", times), bar, times >= divisor)
}

// limit adds a row whose bar is fixed. It shows the figure of upstream unless that is nil.
func (t *table) limit(f figure, most float64, upstream *result) {
	t.row(f, upstream, "", fmt.Sprintf(f.format, most), t.ours == nil || f.of(t.ours) <= most)
}

func (t *table) row(f figure, upstream *result, ratio, bar string, met bool) {
	verdict := ""
	switch {
	case bar == "" || t.ours == nil:
	case met:
		verdict = "met"
	default:
		verdict, t.missed = "MISSED", append(t.missed, f.name)
	}
	fmt.Fprintln(t.out, strings.Join([]string{f.name, f.text(t.ours), f.text(upstream), ratio, bar, verdict}, "\t"))
}

// finish adds what every run is held to, prints the table and returns what was missed.
func (t *table) finish() []string {
	t.limit(figure{"Writes running into the next pass", "%.0f", func(r *result) float64 { return float64(r.lateWrites) }}, 0, nil)
	t.limit(figure{"Probes failed in a row", "%.0f", func(r *result) float64 { return float64(r.failedProbes) }}, mostProbes, t.upstream)
	t.limit(figure{"VPAs without a sensible answer", "%.0f", func(r *result) float64 { return float64(r.insensible) }}, 0, t.upstream)
	t.notes("rightsizer", t.ours)
	t.notes("upstream", t.upstream)
	if t.upstream != nil && t.upstream.insensible > 0 {
		t.missed = append(t.missed, "Sensible answers from upstream") // or the comparison is void
	}
	_ = t.out.Flush()
	return t.missed
}

func (t *table) notes(name string, r *result) {
	if r == nil {
		return
	}
	var writes []string
	for _, resource := range slices.Sorted(maps.Keys(r.writes)) {
		writes = append(writes, fmt.Sprintf("%.0f %s", r.writes[resource], resource))
	}
	fmt.Fprintf(t.out, "A steady pass of %s writes %s.\n", name, strings.Join(writes, ", "))
	if r.insensibleWhy != nil {
		fmt.Fprintf(t.out, "An answer of %s: %v\n", name, r.insensibleWhy)
	}
}

func rssFigure() figure {
	return figure{"Peak RSS, start-up included", "%.0f MiB", func(r *result) float64 { return r.peakRSS }}
}

func cpuFigure() figure {
	return figure{"CPU for a steady pass", "%.2f s", func(r *result) float64 { return r.cpu.Seconds() }}
}

func writesFigure() figure {
	return figure{"API writes for a steady pass", "%.0f", func(r *result) (sum float64) {
		for _, count := range r.writes {
			sum += count
		}
		return sum
	}}
}

// printComparison prints the results from the real control plane, and returns the bars that were missed.
func printComparison(out io.Writer, size int, ours, upstream *result) []string {
	t, bars := newTable(out, fmt.Sprint(size, " VPAs"), ours, upstream), barsAt(size)
	t.ratio(rssFigure(), bars.rss)
	t.ratio(cpuFigure(), bars.cpu)
	t.ratio(writesFigure(), bars.writes)
	t.ratio(figure{"Until every VPA has a recommendation", "%.1f s", func(r *result) float64 { return r.untilServed.Seconds() }}, bars.untilServed)
	t.row(figure{"Most CPU for a pass until then", "%.2f s", func(r *result) float64 { return r.firstCPU.Seconds() }}, upstream, "", "", true)
	t.limit(figure{"Most CPU for a pass after that", "%.2f s", func(r *result) float64 { return r.laterCPU.Seconds() }}, mostLaterCPU.Seconds(), upstream)
	t.limit(figure{"Most writes in a pass after that", "%.0f", func(r *result) float64 { return float64(r.laterWrites) }}, mostLaterWrites, upstream)
	t.limit(figure{"Events in all", "%.0f", func(r *result) float64 { return float64(r.events) }}, mostEvents, upstream)
	t.limit(figure{"Longest time between passes", "%.1f s", func(r *result) float64 { return r.longestPass.Seconds() }}, mostPass.Seconds(), upstream)
	t.limit(figure{"Slowest answer to an OOM kill", "%.2f s", func(r *result) float64 { return r.slowestKill.Seconds() }}, mostKillWait.Seconds(), nil)
	return t.finish()
}

// printEnvelope does the same for the stand-in.
func printEnvelope(out io.Writer, size int, ours *result) []string {
	t := newTable(out, fmt.Sprint(size, " VPAs, from the stand-in"), ours, nil)
	t.limit(rssFigure(), mostRSS, nil)
	t.limit(cpuFigure(), mostCPU.Seconds(), nil)
	t.ratio(writesFigure(), 0)
	t.limit(figure{"CPU for a scrape of /metrics", "%.2f s", func(r *result) float64 { return r.scrape.Seconds() }}, mostScrape.Seconds(), nil)
	return t.finish()
}
