package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

const (
	scenarioLength = 30 * day
	blipPeriod     = 4*day + 13*minute
)

// dice draws a scenario. A choice that is listed twice is twice as likely.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between is uniform on a logarithmic scale.
func (d dice) between(least, most float64) float64 { return least * math.Pow(most/least, d.Float64()) }

// duration is like between, in whole minutes.
func (d dice) duration(least, most seconds) seconds {
	return seconds(d.between(float64(least), float64(most))) / minute * minute
}

// moment is uniform, and falls on a step of the load.
func (d dice) moment(from, to seconds) seconds {
	return (from + seconds(d.IntN(int(to-from)))) / loadStep * loadStep
}

// newScenario draws the scenario of a seed. Any change here changes what all seeds mean.
func newScenario(seed uint64) *scenario { return dice{rand.New(rand.NewPCG(seed, 42))}.scenario(seed) }

// newExtra draws from the same mix until it has a well-behaved workload that declares twice its need, and that the updater reaches.
// Only one scenario in 20 is such, and a few large ones decide their total, so the share of memory would depend more on the seeds
// than on the recommender.
func newExtra(seed uint64) *scenario {
	for d := (dice{rand.New(rand.NewPCG(seed, 43))}); ; {
		s := d.scenario(seed)
		if !s.wellBehaved() || s.mode == initial || s.leastHeadroom() < 2 {
			continue
		}
		s.extra, s.replicas = true, minReplicas
		return s
	}
}

func (d dice) scenario(seed uint64) *scenario {
	s := &scenario{
		seed: seed, length: scenarioLength,
		mode:         pick(d, inPlace, inPlace, inPlace, inPlace, restartContainer, recreate, recreate, initial),
		replicas:     pick(d, 1, 1, 2, 2, 3, 3, 3, 5, 8, 20),
		rollouts:     pick(d, 0, 7*day, 7*day, 2*day+77*minute),
		phase:        seconds(1 + d.IntN(58)),
		hidesKills:   d.oneIn(12),
		exitsCleanly: d.oneIn(2),
		defect:       pick(d, noDefect, noDefect, noDefect, noDefect, noDefect, noDefect, bug, flaky, pick(d, badPod, hog), blips),
	}
	app := &program{
		name: "app", size: d.between(100, 2000) * mi, cores: d.between(0.005, 1),
		load: pick(d, steady, steady, daily, daily, weekly, idle, step, growth, d.release()),
		quirk: pick(d, noQuirk, noQuirk, noQuirk, noQuirk, noQuirk, noQuirk,
			slowLeak, fastLeak, cache, heap, loader, worker, runaway, burst),
		startup: pick(d, plainStart, plainStart, plainStart, plainStart, plainStart, spikeStart, refuseStart, slowStart),
	}
	s.programs = []*program{app}
	switch {
	case d.oneIn(12):
		s.schedule, s.replicas, s.mode = pick(d, hour, 6*hour, day), 1, pick(d, inPlace, recreate, initial)
		app.quirk, app.task = worker, d.duration(3*minute, hour)
	case d.oneIn(5):
		s.programs = append(s.programs, d.sidecar("proxy"))
		if d.oneIn(3) {
			s.programs = append(s.programs, d.sidecar("logs"))
		}
	}
	for _, p := range s.programs {
		d.behaviour(p)
		d.template(p, s.length)
	}
	d.defect(s)
	d.cluster(s)
	d.restarts(s)
	s.limits = pick(d, settings.Guaranteed, settings.Template, settings.Ratio)
	return s
}

func (d dice) release() load {
	return pick(d, largerRelease, largerRelease, smallerRelease, undoneRelease)
}

func (d dice) sidecar(name string) *program {
	return &program{
		name: name, size: d.between(20, 200) * mi, cores: d.between(0.005, 0.1),
		load:    pick(d, steady, steady, daily, step),
		quirk:   pick(d, noQuirk, noQuirk, noQuirk, noQuirk, slowLeak, burst),
		startup: pick(d, plainStart, plainStart, plainStart, plainStart, plainStart, plainStart, spikeStart, refuseStart),
	}
}

// behaviour draws the amounts and times of a program's load, quirk and start.
func (d dice) behaviour(p *program) {
	p.quirky = interval{from: d.moment(loadStep, 10*day), to: never}
	switch p.quirk {
	case slowLeak:
		p.leakRate, p.quirky.from = p.size*d.between(0.05, 3)/float64(day), 0
	case fastLeak:
		p.leakRate = p.size * d.between(0.005, 0.3) / float64(minute)
		if !d.oneIn(3) {
			p.quirky.to = p.quirky.from + d.duration(6*hour, 3*day)
		}
	case cache:
		p.share, p.fillTime = 0.86+0.12*d.Float64(), d.duration(minute, 4*hour)
	case heap:
		p.share, p.touched, p.hangs = pick(d, 0.25, 0.5, 0.75), pick(d, 0, 0.7, 1), d.oneIn(2)
	case loader, worker:
		p.load = pick(d, steady, step, step, d.release())
		if p.task == 0 {
			p.task = d.duration(10*minute, 3*hour)
		}
	case runaway:
		p.period = pick(d, 6*hour, day, day, 7*day)
	case burst:
		p.period, p.extra = pick(d, 4*hour, day, 3*day), p.size*d.between(0.5, 5)
	case noQuirk, hiddenCache, partCache, slowHeap, streamer:
	}

	p.factor, p.swing = d.between(2, 10), 0.1+0.4*d.Float64()
	p.changed = interval{from: d.moment(2*day, 20*day), to: never}
	if p.load == idle {
		p.factor = d.between(10, 60)
	}
	if p.load == undoneRelease {
		p.changed.to = p.changed.from + d.duration(hour, 3*day)/loadStep*loadStep
	}
	if p.startup == spikeStart || p.startup == refuseStart {
		p.startMemory = p.size * d.between(1.5, 6)
	}
	if p.task == 0 && d.oneIn(5) {
		from := d.moment(loadStep, 10*day)
		p.rush = interval{from: from, to: from + pick(d, 10*minute, 10*minute, hour)}
		p.rushPeriod, p.rushCores = pick(d, day, day, 7*day), p.cores*d.between(3, 10)
	}
}

// template draws what the owner declared, from a 16th of the need to 40 times it.
func (d dice) template(p *program, length seconds) {
	headroom := pick(d, d.between(1.0/16, 1), d.between(1.05, 4), d.between(1.05, 4), d.between(4, 40))
	if p.name != "app" && !d.oneIn(4) { // or few pods with several containers would have a template that suffices
		headroom = d.between(1.05, 10)
	}
	ratio := pick[int64](d, 1, 1, 1, 1, 1, 1, 2, 4)
	switch {
	case p.quirk == heap:
		ratio = pick[int64](d, 1, 1, 1, 2, 4, 16)
	case p.quirk != cache && p.startup != refuseStart && d.oneIn(10): // those two need a limit to read
		ratio = 0
	}
	cpuRequest, cpuLimit := int64(max(100, 1000*p.cores*d.between(2, 10), 1000*p.rushCores*d.between(0.6, 1.5))), int64(0)
	if d.oneIn(3) || p.startup == slowStart {
		cpuLimit = cpuRequest * pick[int64](d, 1, 2, 4)
	}
	if p.startup == slowStart { // under the template, well within the probe's time
		p.startWork = d.between(10, 90) * startCores(cpuLimit)
	}

	peak := p.peakLevel(length)
	declared := min(p.needAt(peak)*headroom, 128*gi)
	declare := func(memory float64) size {
		request := int64(math.Ceil(memory/mi/float64(max(ratio, 1)))) * mi
		return size{request: resource.Amounts{CPU: cpuRequest, Memory: request}, limit: resource.Amounts{CPU: cpuLimit, Memory: request * ratio}}
	}
	p.template, p.released = declare(declared), declare(declared)
	if p.changesTemplate() {
		p.template, p.released = declare(declared*p.level(0)/peak), declare(declared*p.level(p.changed.from)/peak)
	}
}

func (d dice) defect(s *scenario) {
	if s.schedule > 0 && (s.defect == badPod || s.defect == hog) {
		s.defect = noDefect
	}
	from := d.moment(2*day, 22*day)
	switch s.defect {
	case bug:
		s.defective = interval{from: from, to: from + d.duration(15*minute, day)}
	case badPod, hog:
		s.defective, s.replicas = interval{from: from, to: from + d.duration(day, 20*day)}, pick(d, 3, 20, 20)
	case flaky:
		s.flakeRate, s.byProbe = d.between(0.2, 10), d.oneIn(2)
	case blips:
		from = d.moment(2*day, 2*day+blipPeriod)
		s.defective = interval{from: from, to: from + d.duration(minute, 20*minute)}
	case noDefect:
	}
}

// cluster draws what surrounds the workload.
func (d dice) cluster(s *scenario) {
	s.nodeMemory, s.greed = pick[int64](d, 16, 64, 256)*gi, pick(d, 0, 0, 0, 0, 0.5, 1)
	s.budget, s.cgroupBug = s.schedule == 0 && d.oneIn(4), d.oneIn(2)
	if d.oneIn(6) {
		s.quota = pick(d, requestQuota, limitQuota)
	}
	unlimited := func(p *program) bool { return p.template.limit.Memory == 0 }
	if s.quota == limitQuota && slices.ContainsFunc(s.programs, unlimited) { // such a quota admits no pod without limits
		s.quota = requestQuota
	}
}

// restarts draws the recommender's. One of them is a crash soon after the load has changed, when there is most to lose.
func (d dice) restarts(s *scenario) {
	if !d.oneIn(3) {
		return
	}
	soon := s.programs[0].changed.from + d.duration(2*minute, 30*minute)
	s.restarts = []restart{{down: interval{from: soon, to: soon}}}
	for t := d.duration(6*hour, 5*day); t < s.length; t += d.duration(6*hour, 5*day) {
		if t < soon-hour || t > soon+hour {
			s.restarts = append(s.restarts, restart{down: interval{from: t, to: t + pick(d, 0, minute, 5*minute)}, graceful: d.oneIn(2)})
		}
	}
	slices.SortFunc(s.restarts, func(a, b restart) int { return int(a.down.from - b.down.from) })
}
