package main

import (
	"math/rand/v2"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// This file has the programs that get slow in too little memory, and the streamer that only looks like them.
// Their figures are those of PostgreSQL, SQLite and a JVM on a real kubelet.

// slowTraits are those of a program whose quirk is hiddenCache, partCache, slowHeap or streamer. Memory is in bytes.
type slowTraits struct {
	// files is the data that it reads again and again, beside its live data.
	files float64
	// The working set has the share shown of the file cache while all files fit, and shownWhenFull once the limit binds.
	shown, shownWhenFull float64
	// missCost is what an operation's CPU rises by if none of its data is in the cache, as a multiple.
	missCost float64
	// reads is from disk in a second of CPU, if nothing is in the cache. The disk allows mostReads a second; 0 for any number.
	reads, mostReads float64
	// garbage is how many times its live data a heap holds before it is collected, if it has the room.
	garbage float64
}

// strain is what its limit does to a running container. The zero value is nothing.
type strain struct {
	// unseen is the file cache outside the working set, which the kubelet counts.
	unseen float64
	// moreCPU is the share by which CPU usage is higher, or lower while it waits for the disk.
	moreCPU float64
	// delay is the share by which an operation takes longer.
	delay float64
	reads float64 // from disk, in a second
}

// heapOverhead is what a JVM needs beside its heap.
const heapOverhead = 21 * mi

// newSlow draws a seed's third scenario: one such program under a template in which it is not slow. The rest is from the usual mix.
func newSlow(seed uint64) *scenario {
	d := dice{rand.New(rand.NewPCG(seed, 44))}
	p := &program{
		name: "app", load: pick(d, steady, daily), cores: d.between(0.05, 1), swing: 0.1 + 0.3*d.Float64(),
		quirk: [...]quirk{hiddenCache, partCache, slowHeap, streamer}[seed%4], changed: interval{from: d.moment(2*day, 20*day), to: never},
	}
	s := &scenario{
		seed: seed, extra: true, length: scenarioLength, programs: []*program{p}, prometheus: d.oneIn(2),
		mode: pick(d, inPlace, inPlace, recreate), limits: pick(d, settings.Guaranteed, settings.Ratio),
		replicas: pick(d, 1, 2, 3), rollouts: pick(d, 0, 7*day, 2*day+77*minute), phase: seconds(1 + d.IntN(58)),
		nodeMemory: 64 * gi, budget: d.oneIn(4), cgroupBug: d.oneIn(2),
	}
	limit := resource.RoundUp(int64(d.slowTraits(p)*d.between(1.3, 8)), 4*mi)
	p.template.request = resource.Amounts{CPU: int64(4000 * p.cores), Memory: limit / pick[int64](d, 1, 1, 2)}
	p.template.limit.Memory = limit
	p.released = p.template
	if p.quirk == slowHeap { // only a start shows it its limit
		s.defect, s.flakeRate = flaky, d.between(0.05, 0.5)
	}
	d.restarts(s)
	return s
}

// slowTraits draws the amounts of a program, and returns the limit under which it has all that it can use.
func (d dice) slowTraits(p *program) (enough float64) {
	if p.quirk == slowHeap {
		p.size, p.share, p.garbage = d.between(70, 1000)*mi, pick(d, 0.5, 0.6, 0.75), d.between(1.4, 2)
		return p.size * (1 + p.swing) * p.garbage / p.share
	}
	p.files, p.fillTime = d.between(200, 4000)*mi, d.duration(minute, hour)
	p.size = p.files * d.between(0.02, 0.2)
	if p.quirk == streamer {
		enough, p.files, p.reads = p.files, 100*p.files, d.between(100, 3000)
		return enough
	}
	p.missCost, p.reads, p.mostReads = d.between(1.5, 7.5), d.between(300, 1200), pick[float64](d, 0, 0, 50)
	if p.shownWhenFull = pick(d, 0, 0.75); p.quirk == partCache {
		p.shown, p.shownWhenFull = 0.5+0.45*d.Float64(), 0.45+0.2*d.Float64()
	}
	return p.size*(1+p.swing) + p.files
}

// useFiles returns the working set of a program that reads files.
func (c *container) useFiles(live, age float64) float64 {
	p, room := c.program, max(c.memoryRoom()-live, 0)
	cached, shown := min(p.files, room, min(p.files, float64(p.template.limit.Memory))*age/float64(p.fillTime)), p.shown
	c.strain = strain{}
	if cached == room {
		shown = p.shownWhenFull
		c.strain = p.missing(1-room/p.files, c.demand.cores)
	}
	if p.quirk == streamer {
		c.strain = strain{reads: p.reads * c.demand.cores}
	}
	c.strain.unseen = (1 - shown) * cached
	return live + shown*cached
}

// missing returns the strain on a program that finds a share of its data outside the cache.
func (p *program) missing(share, cores float64) strain {
	cost, reads, done := 1+p.missCost*share, p.reads*cores*share, 1.0
	if p.mostReads > 0 && reads > p.mostReads {
		done = p.mostReads / reads
	}
	return strain{moreCPU: cost*done - 1, delay: max(cost, 1/done) - 1, reads: reads * done}
}

// useHeap returns the working set of a program whose heap is a share of the limit at its start, or 0 if its data does not fit.
func (c *container) useHeap(live float64) float64 {
	p := c.program
	heap := p.share * c.startLimit
	if heap <= live {
		return 0
	}
	// A JVM took 10 times the CPU with 2% of its data to spare, 1.6 times with 21%, and no more with 50%.
	const mostCost = 16
	more := min(max(0.2*live/(heap-live)-0.35, 0), mostCost-1)
	c.strain = strain{moreCPU: more, delay: more}
	return heapOverhead + min(heap, p.garbage*live)
}

func (p *program) mayGetSlow() bool { return p.files > 0 || p.garbage > 0 }
