// Bench measures rightsizer against the upstream recommender on a real control
// plane, and then alone at Kubernetes' limit of 150,000 pods, then while a fleet is switched on, and then the commands.
// It fails if a bar is missed. docs/testing.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/internal/programtest"
)

const (
	ours, upstream = "rightsizer", "upstream"
	// standInPasses multiplies --passes, since the stand-in's passes come sooner.
	standInPasses = 3
)

type bench struct {
	sizes, standInSizes         []int
	commandSizes, switchOnSizes []int
	recommenders                []string
	passes                      int
	standInInterval             time.Duration
	profiles, output, binary    string
}

func main() {
	log.SetFlags(log.Ltime)
	var b bench
	pflag.IntSliceVar(&b.sizes, "sizes", []int{1_000, 10_000},
		"Numbers of VPAs on the real control plane; 0 for none. The ratios have bars at 1000 and 10000.")
	pflag.IntSliceVar(&b.standInSizes, "stand-in", []int{50_000}, "Numbers of VPAs for rightsizer alone, from a stand-in API server; 0 for none.")
	pflag.IntSliceVar(&b.commandSizes, "commands", []int{100, 1_000, 10_000}, "Numbers of workloads to run the commands on; 0 for none.")
	pflag.IntSliceVar(&b.switchOnSizes, "switch-on", []int{10_000}, "Numbers of workloads to switch on at once while reliefs are timed; 0 for none.")
	pflag.StringSliceVar(&b.recommenders, "recommenders", []string{ours, upstream}, "Which to run on the real control plane.")
	pflag.IntVar(&b.passes, "passes", 1, "Steady passes to measure; three times as many with the stand-in.")
	pflag.DurationVar(&b.standInInterval, "stand-in-interval", 20*time.Second, "Time between passes with the stand-in. Raise it on a slow machine.")
	pflag.StringVar(&b.profiles, "profiles", "", "Directory for rightsizer's CPU and heap profiles. Taking them costs a little of both.")
	pflag.StringVar(&b.output, "output", "", "Directory for what the commands print.")
	pflag.StringVar(&b.binary, "binary", "", "The rightsizer to measure. By default it is built from this clone.")
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) validate() error {
	var errs []error
	check := func(ok bool, err error) {
		if !ok {
			errs = append(errs, err)
		}
	}
	check(runtime.GOOS == "linux", errors.New("CPU and memory are read from /proc, which needs Linux"))
	check(pflag.NArg() == 0, fmt.Errorf("unexpected arguments %q", pflag.Args()))
	check(b.passes > 0, fmt.Errorf("--passes=%d: want 1 or more", b.passes))
	check(b.standInInterval > 2*quiet, fmt.Errorf("--stand-in-interval=%s: want more than %s", b.standInInterval, 2*quiet))
	for _, size := range slices.Concat(b.sizes, b.standInSizes, b.switchOnSizes, b.commandSizes) {
		check(size == 0 || size >= profiles && size <= maxWorkloads, fmt.Errorf("a size of %d: want %d to %d", size, profiles, maxWorkloads))
	}
	for _, name := range b.recommenders {
		check(name == ours || name == upstream, fmt.Errorf("--recommenders=%s: want %s or %s", name, ours, upstream))
	}
	return errors.Join(errs...)
}

func (b *bench) run(ctx context.Context) (err error) {
	if err := b.validate(); err != nil {
		return err
	}
	if b.binary == "" && slices.Max(slices.Concat(b.sizes, b.standInSizes, b.switchOnSizes, b.commandSizes, []int{0})) > 0 {
		if b.binary, err = sandbox.Build(ctx, false); err != nil {
			return err
		}
	}
	var failures []error
	each := func(sizes []int, from origin, do func(context.Context, *plane) (missed []string, err error)) {
		for _, size := range sizes {
			if size == 0 || ctx.Err() != nil {
				continue
			}
			if err := onPlane(ctx, size, from, do); err != nil {
				log.Print(err)
				failures = append(failures, fmt.Errorf("at %d VPAs: %w", size, err))
			}
		}
	}
	each(b.sizes, origin{past: upstreamHistory}, b.compare)
	each(b.standInSizes, origin{past: ownHistory}, b.stretch)
	each(b.switchOnSizes, origin{past: ownHistory, created: true, serve: b.serveOriginals}, b.switchOn)
	each(b.commandSizes, origin{past: ownHistory, serve: b.serveOriginals}, b.timeCommands)
	return errors.Join(append(failures, ctx.Err())...)
}

func onPlane(ctx context.Context, size int, from origin, do func(context.Context, *plane) ([]string, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := startPlane(ctx, size, from)
	if err != nil {
		return err
	}
	log.Printf("%d VPAs with %d pods of %.1f KB each, on %d cores", size, size*replicas, float64(p.podSize)/1000, runtime.NumCPU())
	missed, err := do(ctx, p)
	if len(missed) > 0 {
		err = fmt.Errorf("missed %q", missed)
	}
	cancel()
	return errors.Join(err, p.Close())
}

// compare runs the recommenders in turn with their default flags, each from the same state.
func (b *bench) compare(ctx context.Context, p *plane) (missed []string, err error) {
	theirs, upstreamErr := sandbox.Upstream(ctx, "recommender") // built now, so that the build is not timed
	unused, addressErr := programtest.FreeAddress(ctx)          // upstream's default for Prometheus is a name in a real cluster's DNS
	if err := errors.Join(upstreamErr, addressErr); err != nil {
		return nil, err
	}
	results := map[string]*result{}
	for _, name := range b.recommenders {
		t := trial{name: upstream, binary: theirs, flags: []string{"--prometheus-address=http://" + unused}, interval: time.Minute, passes: b.passes}
		if name == ours {
			t = b.ourTrial(p, "real", time.Minute, b.passes)
			t.kills = true
		}
		log.Printf("loading the fleet for %s", name)
		if err := p.load(ctx); err != nil {
			return nil, err
		}
		r, err := measure(ctx, p, t)
		if err != nil {
			return nil, err
		}
		results[name] = &r
		missed = printComparison(os.Stdout, p.size, results[ours], results[upstream])
	}
	return missed, nil
}

// stretch runs rightsizer against the stand-in. Without the rate limit and at a
// shorter interval, a pass does the same work and the run ends sooner.
func (b *bench) stretch(ctx context.Context, p *plane) (missed []string, err error) {
	kubeconfig, err := p.serveStandIn(ctx)
	if err != nil {
		return nil, err
	}
	r, err := measure(ctx, p, b.ourTrial(p, "stand-in", b.standInInterval, standInPasses*b.passes,
		"--kubeconfig="+kubeconfig, "--kube-api-qps=-1", "--recommender-interval="+b.standInInterval.String()))
	if err != nil {
		return nil, err
	}
	return printEnvelope(os.Stdout, p.size, &r), nil
}

func (b *bench) ourTrial(p *plane, server string, interval time.Duration, passes int, flags ...string) trial {
	t := trial{name: ours, binary: b.binary, flags: flags, interval: interval, passes: passes, queues: true}
	if b.profiles != "" {
		t.profiles = filepath.Join(b.profiles, fmt.Sprintf("%s-%d-", server, p.size))
	}
	return t
}
