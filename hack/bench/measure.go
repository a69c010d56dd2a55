package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/internal/controller/served"
)

const (
	// settlePasses is how many passes a recommender may take to become steady.
	settlePasses = 30
	// quiet is how long before a pass the last write must be, for there to be no backlog.
	quiet = 2 * time.Second
	// longestPass ends a run whose recommender has stopped polling.
	longestPass = 30 * time.Minute
)

// trial is one recommender's run.
type trial struct {
	name     string
	binary   string
	flags    []string
	interval time.Duration
	passes   int    // how many steady ones to measure
	queues   bool   // it writes after its passes and not within them, so it can have a backlog
	kills    bool   // time its answers to OOM kills
	profiles string // the beginning of the profiles' paths; empty for none
}

// result is what a trial measured. CPU and writes are for one steady pass.
type result struct {
	peakRSS     float64 // MiB
	cpu         time.Duration
	writes      map[string]float64 // by resource
	lateWrites  int                // at the end of the last one: work that is put off is not work that is saved
	untilServed time.Duration
	// firstCPU is that of the busiest pass that began before every VPA was served. The later ones are of the busiest since.
	firstCPU, laterCPU  time.Duration
	laterWrites, events int
	longestPass         time.Duration // from one poll to the next
	slowestKill         time.Duration
	scrape              time.Duration // the CPU for one scrape of /metrics
	failedProbes        int           // in a row
	insensible          int           // VPAs
	insensibleWhy       error
}

// mark is the moment at which a recommender polls the metrics API. Between two
// marks lies exactly one pass, with the writes and the watch events that it causes.
type mark struct {
	at  time.Time
	cpu time.Duration
	err error
}

// run is a trial under way.
type run struct {
	trial
	plane   *plane
	process *sandbox.Process
	answers *answers
	marks   chan mark
	last    mark
	seen    []mark
	helpers errgroup.Group
	result  result
}

func measure(ctx context.Context, p *plane, t trial) (result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &run{trial: t, plane: p, marks: make(chan mark, settlePasses+t.passes)}
	var err error
	if r.answers, err = followAnswers(ctx, p); err != nil {
		return result{}, err
	}
	var polls atomic.Int64
	started := make(chan struct{})
	p.metrics.Serve("", func(emit func(*metricsv1.PodMetrics)) error {
		select {
		case <-started:
		case <-ctx.Done():
			return ctx.Err()
		}
		cpu, err := cpuTime(r.process.PID())
		select {
		case r.marks <- mark{time.Now(), cpu, err}:
		case <-ctx.Done():
		}
		emitUsage(p.size, int(polls.Add(1)), emit)
		return nil
	})
	if t.profiles != "" {
		t.flags = append(t.flags, "--profiling")
	}
	binary, err := freshCopy(t.binary, p.Dir)
	if err != nil {
		return result{}, err
	}
	if r.process, err = p.StartRecommender(ctx, binary, t.flags...); err != nil {
		return result{}, err
	}
	defer r.process.Kill()
	close(started)
	if err := r.observe(r.process.Context(ctx)); err != nil {
		return result{}, fmt.Errorf("%s: %w\nIts log ends:\n%s", t.name, err, r.process.Tail(10))
	}
	return r.result, nil
}

func (r *run) observe(ctx context.Context) error {
	began := time.Now()
	probing, stopProbes := context.WithCancel(ctx)
	defer stopProbes()
	probes := make(chan int, 1)
	go func() { probes <- probe(probing, r.process) }()
	if r.kills {
		r.helpers.Go(func() (err error) {
			r.result.slowestKill, err = r.answers.timeKills(ctx, r.plane.Cluster)
			return err
		})
	}
	r.profileCPU(ctx, "start", r.interval-quiet)

	if err := r.settle(ctx); err != nil {
		return err
	}
	_, complete := r.answers.progress()
	r.result.untilServed = complete.Sub(began)
	if err := r.measureSteady(ctx); err != nil {
		return err
	}
	if err := r.measureTakeover(began, complete); err != nil {
		return err
	}
	r.result.insensible, r.result.insensibleWhy = r.answers.insensible()
	if err := errors.Join(r.helpers.Wait(), r.measureMemory(ctx)); err != nil {
		return err
	}
	stopProbes()
	r.result.failedProbes = <-probes
	return nil
}

// nextPass waits for the next mark.
func (r *run) nextPass(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(longestPass):
		return fmt.Errorf("no poll of the metrics API in %s", longestPass)
	case m := <-r.marks:
		if !r.last.at.IsZero() {
			r.result.longestPass = max(r.result.longestPass, m.at.Sub(r.last.at))
		}
		answered, _ := r.answers.progress()
		rss, err := peakRSS(r.process.PID())
		mapped, mappedErr := memory(r.process.PID(), "RssFile")
		log.Printf("%s begins a pass: %d of %d VPAs served, %.2f s of CPU since the last, peak RSS %.0f MiB, mapped files %.0f MiB",
			r.name, answered, r.plane.size, (m.cpu - r.last.cpu).Seconds(), rss, mapped)
		r.last, r.seen = m, append(r.seen, m)
		return errors.Join(m.err, err, mappedErr)
	}
}

// settle waits for a pass that begins with every VPA served and nothing left to write.
func (r *run) settle(ctx context.Context) error {
	for range settlePasses {
		if err := r.nextPass(ctx); err != nil {
			return err
		}
		if _, complete := r.answers.progress(); complete.IsZero() {
			continue
		}
		if late, err := r.lateWrites(); err != nil || late == 0 {
			return err
		}
	}
	return fmt.Errorf("it is not steady after %d passes", settlePasses)
}

// lateWrites counts the writes just before the last pass began. They tell of a backlog.
func (r *run) lateWrites() (int, error) {
	if !r.queues {
		return 0, nil
	}
	writes, err := r.plane.writes(r.last.at.Add(-quiet), r.last.at)
	return len(writes), err
}

func (r *run) measureSteady(ctx context.Context) error {
	log.Printf("%s is steady", r.name)
	first := r.last
	r.profileCPU(ctx, "steady", r.interval*time.Duration(r.passes)-quiet)
	for range r.passes {
		if err := r.nextPass(ctx); err != nil {
			return err
		}
	}
	r.result.cpu = (r.last.cpu - first.cpu) / time.Duration(r.passes)
	writes, writesErr := r.plane.writes(first.at, r.last.at)
	late, lateErr := r.lateWrites()
	r.result.writes, r.result.lateWrites = map[string]float64{}, late
	for _, w := range writes {
		r.result.writes[w.Resource] += 1 / float64(r.passes)
	}
	if err := errors.Join(writesErr, lateErr); err != nil {
		return err
	}
	saved := r.result.writes[checkpointResource]
	if least := r.leastSaved(); saved == 0 || saved+1e-6 < least {
		return fmt.Errorf("the measured passes saved %.1f checkpoints each, and a typical one saves %.0f or more", saved, least)
	}
	return nil
}

// measureTakeover finds the busiest passes before and after the moment at which every VPA was served.
func (r *run) measureTakeover(began, complete time.Time) error {
	writes, err := r.plane.writes(began, r.last.at)
	byPass := make([]int, len(r.seen)+1)
	for _, w := range writes {
		next, _ := slices.BinarySearchFunc(r.seen, w.Time, func(m mark, at time.Time) int { return m.at.Compare(at) })
		if w.Time.After(complete) {
			byPass[next]++
		}
		if w.Resource == "events" {
			r.result.events++
		}
	}
	r.result.laterWrites = slices.Max(byPass)
	for i, start := range r.seen[:len(r.seen)-1] {
		if cpu := r.seen[i+1].cpu - start.cpu; start.at.Before(complete) {
			r.result.firstCPU = max(r.result.firstCPU, cpu)
		} else {
			r.result.laterCPU = max(r.result.laterCPU, cpu)
		}
	}
	return err
}

// leastSaved is the share of the checkpoints that each pass must write, for all to be written in their period.
func (r *run) leastSaved() float64 {
	if r.name != ours {
		return 0
	}
	return float64(r.plane.size / served.QuietPasses * len(loads(0)))
}

// measureMemory reads the peak after a scrape, which any real installation has too.
func (r *run) measureMemory(ctx context.Context) (err error) {
	if r.plane.standIn != nil {
		err = r.timeScrapes(ctx)
	} else {
		_, err = r.process.Get(ctx, "/metrics")
	}
	if err != nil {
		return err
	}
	if r.result.peakRSS, err = peakRSS(r.process.PID()); err != nil || r.profiles == "" {
		return err
	}
	return saveProfile(ctx, r.process, "heap?gc=1", r.profiles+"heap.pprof")
}

// timeScrapes takes the mean of a few, since one may or may not set off a garbage collection. Each waits for a pass to end.
func (r *run) timeScrapes(ctx context.Context) error {
	const scrapes = 3
	for range scrapes {
		time.Sleep(time.Until(r.last.at.Add(r.interval * 3 / 4)))
		before, beforeErr := cpuTime(r.process.PID())
		_, scrapeErr := r.process.Get(ctx, "/metrics")
		after, afterErr := cpuTime(r.process.PID())
		r.result.scrape += (after - before) / scrapes
		if err := errors.Join(beforeErr, scrapeErr, afterErr, r.nextPass(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) profileCPU(ctx context.Context, phase string, span time.Duration) {
	if r.profiles != "" {
		r.helpers.Go(func() error {
			return saveProfile(ctx, r.process, fmt.Sprint("profile?seconds=", int(span.Seconds())), r.profiles+phase+".pprof")
		})
	}
}
