package main

const (
	// loadStep is how often the load and its jitter move.
	loadStep = 5 * minute
	// jitter is the most by which live data differs from its mean.
	jitter = 0.01
	// A program takes startTime to start or to find that it cannot, and its start-up probe allows probeTime.
	startTime, probeTime seconds = 15, 2 * minute
	// A program that gets less than leastCPUShare of the CPU that it wants fails its liveness probe, if it has one.
	leastCPUShare = 0.5
)

// ending is why a container ends.
type ending struct {
	name     string
	exitCode int32
	oom      bool
	probe    bool
	// bySize says that more memory or CPU would have prevented it, or put it off.
	bySize bool
}

var (
	completed     = &ending{name: "completed"}
	oomKilled     = &ending{name: "was OOM-killed", exitCode: 137, oom: true, bySize: true}
	refused       = &ending{name: "exited for lack of memory", exitCode: 1, bySize: true}
	hung          = &ending{name: "failed its liveness probe for lack of memory", exitCode: 137, probe: true, bySize: true}
	starved       = &ending{name: "failed its liveness probe for lack of CPU", exitCode: 137, probe: true, bySize: true}
	startedLate   = &ending{name: "missed its start-up probe", exitCode: 137, probe: true, bySize: true}
	crashed       = &ending{name: "crashed, as it would at any size", exitCode: 1}
	failedProbe   = &ending{name: "failed its liveness probe, as it would at any size", exitCode: 137, probe: true}
	killedAnyway  = &ending{name: "was OOM-killed, as it would be at any size", exitCode: 137, oom: true}
	stopForResize = &ending{name: "was stopped for a resize", exitCode: 137}
)

// probed reports whether a program has a liveness probe.
func (s *scenario) probed(p *program) bool {
	return p.hangs || p.rushPeriod > 0 || p.startup == slowStart || s.byProbe && p == s.programs[0]
}

// startCores is how many cores a start can use under a CPU limit.
func startCores(limit int64) float64 { return min(float64(limit)/1000, 2) }

// memoryLimit is what the container takes its limit to be.
func (c *container) memoryLimit() float64 {
	if limit := c.size.limit.Memory; limit > 0 {
		return float64(min(limit, c.pod.node.allocatable.Memory))
	}
	return float64(c.pod.node.allocatable.Memory)
}

// memoryRoom is the most that the container can get.
func (c *container) memoryRoom() float64 {
	if c.pod.staleLimit == 0 {
		return c.memoryLimit()
	}
	room := float64(c.pod.staleLimit)
	for _, other := range c.pod.containers {
		if other != c {
			room -= other.usage
		}
	}
	return min(room, c.memoryLimit())
}

// defectAt returns how the scenario's defect ends the container at a time, or nil.
func (w *world) defectAt(c *container, t seconds) *ending {
	switch {
	case c.index != 0 || !w.broken(c.pod.replica, t, c.pod.set.released):
		return nil
	case w.defect == hog:
		return killedAnyway
	}
	return crashed
}

// tryStart returns how the program's start fails, or else how long it takes.
func (w *world) tryStart(c *container) (failure *ending, takes seconds) {
	p, limit, room, live := c.program, c.memoryLimit(), c.memoryRoom(), c.demand.live
	failure = w.defectAt(c, w.now)
	switch {
	case failure != nil:
		return failure, 0
	case p.quirk == heap && live > p.share*c.startLimit && !p.hangs, p.startup == refuseStart && limit < p.startMemory:
		return refused, 0
	case p.startup == spikeStart && room < p.startMemory, p.task == 0 && p.quirk != heap && live > room:
		return oomKilled, 0
	case p.startup == slowStart:
		return nil, max(startTime, seconds(p.startWork/startCores(c.size.limit.CPU)))
	}
	return nil, startTime
}

// use sets the running container's usage at the end of this minute, or returns how it fails before then.
func (w *world) use(c *container) *ending {
	p, limit, age := c.program, c.memoryRoom(), float64(w.tick.to-c.started)
	usage := c.demand.live * w.noise[(int(w.tick.from/loadStep)+131*c.pod.replica)%len(w.noise)]
	switch p.quirk {
	case slowLeak, fastLeak:
		if p.quirky.contains(c.pod.set.released) {
			usage += p.leakRate * age
		}
	case cache:
		if usage <= limit {
			full := p.share * limit * w.noise[(int(w.tick.from/loadStep)+77*c.pod.replica)%len(w.noise)]
			usage = max(usage, min(full, c.usage+limit*float64(minute)/float64(p.fillTime)))
		}
	case heap:
		switch full := usage > p.share*c.startLimit; {
		case full && p.hangs:
			return hung
		case full:
			return refused
		}
		usage = max(usage, p.touched*p.share*c.startLimit*min(age/float64(30*minute), 1)) + min(60*mi, 0.1*c.startLimit)
	case loader, worker:
		usage = c.taskSize * (0.1 + 0.9*min(age/float64(p.task), 1))
	case hiddenCache, partCache, streamer:
		usage = c.useFiles(usage, age)
	case slowHeap:
		if usage = c.useHeap(usage); usage == 0 {
			return refused
		}
	case noQuirk, runaway, burst:
	}
	if usage > limit {
		return oomKilled
	}
	c.usage = usage
	return nil
}

// mishap returns how something that no sample shows ends the running container in this minute, or nil.
func (w *world) mishap(c *container) *ending {
	p, t := c.program, w.tick.from
	if failure := w.defectAt(c, t); failure != nil {
		return failure
	}
	if c.index == 0 && c.pod.replica == w.flaking {
		if w.byProbe {
			return failedProbe
		}
		return crashed
	}
	if failure := c.starves(); failure != nil {
		return failure
	}
	if p.period == 0 || t <= p.quirky.from || (t-p.quirky.from)%p.period != 0 {
		return nil
	}
	turn := int((t-p.quirky.from)/p.period) % w.replicas
	if p.quirk == runaway && c.pod.replica == 0 || p.quirk == burst && c.pod.replica == turn && c.usage+p.extra > c.memoryRoom() {
		return oomKilled
	}
	return nil
}

// starves returns how a lack of CPU ends the running container, or nil.
func (c *container) starves() *ending {
	if c.program.rushPeriod > 0 && c.cores() < leastCPUShare*c.demand.cores {
		return starved
	}
	return nil
}

// cores is the running container's CPU usage.
func (c *container) cores() float64 {
	cores := c.demand.cores * (1 + c.strain.moreCPU)
	if limit := c.size.limit.CPU; limit > 0 {
		return min(cores, float64(limit)/1000)
	}
	return cores
}
