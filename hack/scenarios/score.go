package main

import "slices"

const (
	// An outage ends with the start of an instance that gets ready and lasts recoveryTime, or that finishes its task.
	recoveryTime = 10 * minute
	// A pod stays Pending if it waits for pendingTime.
	pendingTime = 10 * minute
	// A fresh container proves the request that it began with by staying under trialShare of it for trialTime, or for a CronJob's run.
	trialTime, trialShare = day, 0.85
	// podFloor is rightsizer's default for the least memory of a pod.
	podFloor = 100 * mi
)

// result is how a workload fared in one run. Defects that no size cures count nowhere.
type result struct {
	failures int // OOM kills, crashes and kills by probes
	kills    int // the OOM kills among them
	restarts int // of running containers, by updates
	// The longest outage of one container of one replica, and when it began.
	longest, longestFrom seconds
	// mostFailures is the most of one container in one outage, and mostFailuresFrom is when that began.
	mostFailures     int
	mostFailuresFrom seconds
	// tradedAt is when a running pod first gave way to one that stayed Pending, or 0.
	tradedAt seconds
	// allDown says that each of several replicas was in an outage at once.
	allDown   bool
	throttled int     // minutes of containers
	memory    float64 // requested, in byte-minutes
	// overAnchor is the highest memory target or limit divided by the anchor of its time.
	overAnchor float64
	slowness   slowness
}

// outage lasts from a failure, a restart by an update or a pod that finds no room, until the container has recovered.
// A load or task that is lost counts from its start.
type outage struct {
	open     bool
	from     seconds
	failures int
	// served is how long instances were ready that an update then ended, and that so never failed.
	served seconds
}

func (w *world) openOutage(c *container) {
	switch {
	case c.outage.open:
	case c.program.task > 0 && c.state != starting && w.now < c.ready:
		c.outage = outage{open: true, from: c.started}
	default:
		c.outage = outage{open: true, from: w.now}
	}
}

func (w *world) closeOutage(c *container, at seconds) {
	o, r := c.outage, &w.result
	if !o.open {
		return
	}
	if length := at - o.from - o.served; length > r.longest {
		r.longest, r.longestFrom = length, o.from
	}
	if o.failures > r.mostFailures {
		r.mostFailures, r.mostFailuresFrom = o.failures, o.from
	}
	c.outage = outage{}
}

// closeOutages ends those of a replica that goes, with its ReplicaSet or with the scenario.
func (w *world) closeOutages(p *pod) {
	for _, c := range p.containers {
		if c.state == running {
			w.closeOutage(c, c.started+startTime)
		} else {
			w.closeOutage(c, w.now)
		}
	}
}

func (w *world) scoreFailure(c *container, failure *ending) {
	if !failure.bySize { // an instance that a defect cuts short had recovered
		w.closeOutage(c, min(w.now, c.started+startTime))
		return
	}
	w.result.failures++
	if failure.oom {
		w.result.kills++
	}
	w.openOutage(c)
	c.outage.failures++
	if c.unlimited() && failure.oom { // without a limit all usage is proven, and this reached the node's size
		w.anchors[c.index] = max(w.anchors[c.index], c.pod.node.allocatable.Memory)
	}
}

func (w *world) scoreRestart(c *container) {
	if c.state != running && c.state != failing {
		return
	}
	w.result.restarts++
	if c.outage.open && c.program.task == 0 {
		c.outage.served += max(w.now-c.ready, 0)
	}
	w.openOutage(c)
}

// scoreDown follows the end of a container.
func (w *world) scoreDown() {
	spared := func(p *pod) bool {
		return !slices.ContainsFunc(p.containers, func(c *container) bool { return c.outage.open && !c.serving })
	}
	if w.replicas > 1 && !slices.ContainsFunc(w.pods, spared) {
		w.result.allDown = true
	}
}

// scoreWait counts a replica whose pod has found no room, on a node or in the quota.
func (w *world) scoreWait(p *pod) {
	p.waitingSince = min(p.waitingSince, w.now)
	for _, c := range p.containers {
		if !c.outage.open {
			c.outage = outage{open: true, from: w.now}
		}
	}
	if p.displaces && w.now-p.waitingSince >= pendingTime && w.result.tradedAt == 0 {
		w.result.tradedAt = p.waitingSince
	}
}

// score counts the minute that has ended.
func (w *world) score() {
	for _, c := range w.containers {
		if c.state != ended && c.state != retrying {
			w.result.memory += float64(c.size.request.Memory)
		}
		if c.state != running {
			continue
		}
		if limit := c.size.limit.CPU; limit > 0 && 1000*c.demand.cores > float64(limit) {
			w.result.throttled++
		}
		w.scoreSlowness(c)
		age := w.now - c.started
		if c.outage.open && w.now >= c.ready && (age >= recoveryTime || c.program.quirk == worker) {
			w.closeOutage(c, c.started+startTime)
		}
		if c.unlimited() {
			w.anchors[c.index] = max(w.anchors[c.index], int64(c.usage))
		}
		switch {
		case c.usage >= trialShare*float64(c.proving):
			c.proving = 0
		case w.now-c.provingFrom >= trialTime:
			w.passTrial(c)
		}
	}
}

// passTrial raises the anchor. It is worked out here, and not read from the engine, so that the engine cannot excuse itself.
func (w *world) passTrial(c *container) {
	w.anchors[c.index], c.proving = max(w.anchors[c.index], c.proving), 0
}

func (w *world) scoreTargets() {
	for _, r := range w.updater.Recommendations {
		for i, p := range w.programs {
			if p.name == r.Container {
				w.scoreMemory(i, r.Target.Memory)
			}
		}
	}
}

// unlimited reports whether a container has no memory limit, or the whole node for one where its template has none.
func (c *container) unlimited() bool {
	limit := c.size.limit.Memory
	return limit == 0 || c.program.template.limit.Memory == 0 && c.pod.node != nil && limit >= c.pod.node.allocatable.Memory
}

// scoreMemory counts a target or a limit of a program.
func (w *world) scoreMemory(program int, memory int64) {
	w.result.overAnchor = max(w.result.overAnchor, float64(memory)/float64(w.anchors[program]))
}
