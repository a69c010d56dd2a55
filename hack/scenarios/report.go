package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// column is one policy's trials.
type column struct {
	name   string
	policy policy
	// permissions are rightsizer's, and zero for a column that is not judged.
	permissions permissions
	trials      []*trial
}

// report prints the table and the seeds that miss a promise. It returns how many promises were broken.
func report(out io.Writer, columns []column, mostMemory float64) (broken int) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "Simulated\tOf\tAt most")
	for _, c := range columns {
		fmt.Fprint(table, "\t", c.name)
	}
	var misses strings.Builder
	for _, m := range append(measures(mostMemory), slowMeasures()...) {
		_, of := m.read(columns[0].trials)
		fmt.Fprint(table, "\n", m.name, "\t", of, "\t", m.promise)
		for _, c := range columns {
			cell, _ := m.read(c.trials)
			fmt.Fprint(table, "\t", cell.text)
			switch {
			case m.under&c.permissions == 0 || of == 0:
				continue
			case cell.broken:
				fmt.Fprint(table, " BROKEN")
				broken++
			default:
				fmt.Fprint(table, " kept")
			}
			if len(cell.misses) > 0 {
				fmt.Fprintf(&misses, "\n%s: %s\n", c.name, strings.TrimSpace(m.name))
			}
			for _, t := range cell.misses {
				fmt.Fprintf(&misses, "  seed %d: %s\n    %s\n", t.seed, t.scenario, t.result)
			}
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush()
	fmt.Fprint(out, misses.String())
	return broken
}

func (s *scenario) String() string {
	parts := []string{fmt.Sprintf("%d replicas, %s", s.replicas, s.mode)}
	if s.schedule > 0 {
		parts[0] = fmt.Sprintf("CronJob every %dh", s.schedule/hour)
	}
	add := func(applies bool, part string) {
		if applies {
			parts = append(parts, part)
		}
	}
	add(s.limits != "", "limits "+string(s.limits))
	add(s.budget, "a budget")
	add(s.greed > 0, fmt.Sprintf("neighbours take %.0f%%", 100*s.greed))
	add(s.quota != noQuota, "a quota on "+string(s.quota))
	add(s.cgroupBug, "the cgroup bug")
	add(s.defect != noDefect, "defect "+string(s.defect))
	add(s.prometheus, "Prometheus")
	add(s.hidesKills, "kills read Error")
	add(len(s.restarts) > 0, "the recommender restarts")
	for _, p := range s.programs {
		traits := []string{string(p.load), string(p.quirk)}
		if p.startup != plainStart {
			traits = append(traits, string(p.startup)+"-start")
		}
		if p.rushPeriod > 0 {
			traits = append(traits, "rush")
		}
		if p.task > 0 {
			traits = append(traits, fmt.Sprintf("%dm a load", p.task/minute))
		}
		traits = slices.DeleteFunc(traits, func(trait string) bool { return trait == "" })
		parts = append(parts, fmt.Sprintf("%s (%s) declares %.2f × its need", p.name, strings.Join(traits, ", "), p.headroom(s.length)))
	}
	return strings.Join(parts, "; ")
}

func (r result) String() string {
	text := fmt.Sprintf("longest outage %ds from %s; most failures %d from %s; up to %.1f × the anchor",
		r.longest, r.longestFrom, r.mostFailures, r.mostFailuresFrom, r.overAnchor)
	if r.tradedAt > 0 {
		text += "; Pending from " + r.tradedAt.String()
	}
	return text + r.slowness.String()
}
