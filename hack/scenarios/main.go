// Command scenarios runs seeded 30-day scenarios in a closed loop, and fails unless rightsizer keeps its promises in them.
// docs/testing.md describes the method.
package main

import (
	"bufio"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

type options struct {
	from        uint64
	count       int
	permissions string
	workload    string
	mostMemory  float64
	upstream    bool
	everyMinute bool
	trace       bool
}

// workloads draw the scenarios of a seed.
var workloads = map[string]func(seed uint64) *scenario{"mix": newScenario, "well-behaved": newExtra, "slow": newSlow}

func main() {
	var o options
	flag.Uint64Var(&o.from, "from", 0, "the first seed")
	flag.IntVar(&o.count, "count", 100, "how many seeds to run")
	flag.StringVar(&o.permissions, "permissions", "both", "run rightsizer with these permissions: ours, upstream or both")
	flag.Float64Var(&o.mostMemory, "most-memory", promisedMemory, "the share of their templates' memory that oversized workloads may request")
	flag.BoolVar(&o.upstream, "upstream", true, "also run the upstream recommender's estimator, which takes most of the time")
	flag.BoolVar(&o.everyMinute, "every-minute", false, "give rightsizer a sample also in the minutes in which nothing moves")
	flag.BoolVar(&o.trace, "trace", false, "print all that happens under rightsizer in the first seed, and judge nothing")
	flag.StringVar(&o.workload, "workload", "", "run only this workload of each seed: mix, well-behaved or slow (a trace follows mix)")
	flag.Parse()
	debug.SetGCPercent(800) // the live heap is a few MiB

	out := bufio.NewWriter(os.Stdout)
	if err := errors.Join(run(o, out), out.Flush()); err != nil {
		fmt.Fprintln(os.Stderr, "scenarios:", err)
		os.Exit(1)
	}
}

// columns returns those of the table.
func (o options) columns() (columns []column, err error) {
	if o.upstream && !o.trace {
		columns = append(columns, column{name: "Upstream's recommender", policy: newUpstream})
	}
	withOurs := column{name: "Our permissions", permissions: ours, policy: newRightsizer(ours, o.everyMinute)}
	withUpstreams := column{name: "Upstream's permissions", permissions: upstreams, policy: newRightsizer(upstreams, o.everyMinute)}
	switch o.permissions {
	case "ours":
		return append(columns, withOurs), nil
	case "upstream":
		return append(columns, withUpstreams), nil
	case "both":
		return append(columns, withUpstreams, withOurs), nil
	}
	return nil, fmt.Errorf("--permissions is %q, and must be ours, upstream or both", o.permissions)
}

func run(o options, out io.Writer) error {
	columns, err := o.columns()
	switch {
	case err != nil:
		return err
	case o.count < 1:
		return errors.New("--count must be at least 1")
	case o.workload != "" && workloads[o.workload] == nil:
		return fmt.Errorf("--workload is %q, and must be mix, well-behaved or slow", o.workload)
	case o.trace:
		s := workloads[cmp.Or(o.workload, "mix")](o.from)
		for _, c := range columns {
			fmt.Fprintf(out, "%s, seed %d: %s\n", c.name, s.seed, s)
			r := simulate(s, c.policy, out)
			fmt.Fprintf(out, "%d failures and %d restarts by updates; %s\n\n", r.failures, r.restarts, r)
		}
		return nil
	}
	var scenarios []*scenario
	for i := range uint64(o.count) {
		for _, name := range []string{"mix", "well-behaved", "slow"} {
			if o.workload == "" || o.workload == name {
				scenarios = append(scenarios, workloads[name](o.from+i))
			}
		}
	}
	fill(columns, scenarios)

	fmt.Fprintf(out, "Seeds %d to %d, 30 days each.\n\n", o.from, o.from+uint64(o.count)-1)
	if broken := report(out, columns, o.mostMemory); broken > 0 {
		return fmt.Errorf("promises broken: %d. To follow a seed, run make scenarios TRACE=SEED", broken)
	}
	return nil
}

// fill runs each scenario with its template untouched, and then under the policy of each column.
func fill(columns []column, scenarios []*scenario) {
	for i := range columns {
		columns[i].trials = make([]*trial, len(scenarios))
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range scenarios {
		group.Go(func() error {
			base := newTrial(s)
			for _, c := range columns {
				c.trials[i] = new(*base)
				c.trials[i].result = simulate(s, c.policy, nil)
			}
			return nil
		})
	}
	_ = group.Wait()
}
