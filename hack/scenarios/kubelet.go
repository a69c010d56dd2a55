package main

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

const (
	// The kubelet restarts a container at once the first time, and then backs off. It forgets the back-off of one that has run for a while.
	restartTime, firstBackOff, longestBackOff seconds = 1, 10, 5 * minute
	backOffMemory                                     = 10 * minute
	// creationTime is how long a new pod takes to start its containers.
	creationTime seconds = 5
	// livenessTime is how long a liveness probe takes to give up.
	livenessTime seconds = 30
)

// pod is one replica of a set, with its present pod. It outlives an eviction, as an outage does.
type pod struct {
	replica    int
	set        *replicaSet
	containers []*container

	exists  bool
	refused bool  // by the quota
	node    *node // nil until it is scheduled, and once it has ended
	began   bool  // a container has been started, so the pod is no longer Pending
	created seconds
	// waitingSince is when the replica began to wait for room, or never. If it displaces, a running pod has made way for it.
	waitingSince seconds
	displaces    bool

	resize kuberules.ResizeState // empty unless one is stuck
	// staleLimit is the memory limit of the pod's cgroup where the kubelet's bug has left it too low, and otherwise 0.
	staleLimit int64

	object  *corev1.Pod    // nil if no recommender is there to read it
	trimmed *kuberules.Pod // nil if the object has changed since
	updated *kuberules.Pod // as the updater would make it
	// settled says that the updater had nothing to do, and that neither the pod nor the recommendation has changed since.
	settled bool
	// firstSeenStuck is when the updater first saw a resize of the pod stuck, or never. Upstream's does not reset it.
	firstSeenStuck seconds
}

func (p *pod) ready() bool {
	return !slices.ContainsFunc(p.containers, func(c *container) bool { return !c.serving })
}

func (p *pod) runs() bool {
	return !slices.ContainsFunc(p.containers, func(c *container) bool { return c.state != running })
}

type state uint8

const (
	ended    state = iota // for good, or it has no pod yet
	retrying              // its Job is about to replace the pod
	waiting
	starting
	running
	failing // later in this minute
)

// container is one container of one replica. It outlives its pods, as an outage does.
type container struct {
	pod     *pod
	program *program
	index   int // in the pod
	demand  *demand
	// wanted is in the pod's spec, and size is in force.
	wanted, size size

	state   state
	next    seconds // when the state changes by itself
	failure *ending // that is coming
	backOff seconds
	repeats int // failures in a row, at its present size

	// Of the present instance:
	started, ready       seconds
	startLimit, taskSize float64
	usage, sampled       float64
	serving              bool // it is Ready
	strain               strain
	slowFor, limitedFor  seconds // which outlast an instance

	// proving is the request that a trial since provingFrom is about to prove, or 0. Only a clean exit does not end a trial.
	proving     int64
	provingFrom seconds
	outage      outage
}

// advance makes the change of state that is due.
func (w *world) advance(c *container) {
	switch c.state {
	case retrying:
		w.createPod(c.pod)
	case waiting:
		c.state, c.started, c.next = starting, w.now, w.now+startTime
		c.pod.began, c.startLimit = true, c.memoryLimit()
		if c.proving == 0 {
			c.proving, c.provingFrom = c.size.request.Memory, w.now
		}
		w.reportStart(c)
	case starting:
		w.finishStart(c)
	case failing:
		w.fail(c, c.failure)
	case ended, running:
		panic("a container in this state has no event")
	}
}

func (w *world) finishStart(c *container) {
	switch failure, takes := w.tryStart(c); {
	case failure != nil:
		w.fail(c, failure)
	case takes > probeTime && w.now < c.started+probeTime:
		c.next = c.started + probeTime // a resize may yet save it
	case takes > probeTime:
		w.fail(c, startedLate)
	default:
		c.state, c.next, c.ready = running, never, c.started+max(takes, c.program.task)
		c.taskSize = c.demand.live
		if c.provingFrom == c.started { // what it got while it started is what it began with
			c.proving = c.size.request.Memory
		}
		failure = cmp.Or(w.use(c), c.starves())
		if failure == nil && c.program.quirk != loader {
			w.serve(c)
		}
		w.failLater(c, failure)
	}
}

func (w *world) serve(c *container) {
	c.serving = true
	w.reportReady(c)
}

// failLater makes a running container fail within this minute, unless failure is nil.
func (w *world) failLater(c *container, failure *ending) {
	if failure == nil {
		return
	}
	c.state, c.failure, c.next = failing, failure, max(w.tick.from+w.phase, w.now)
	if failure.probe {
		c.next = max(c.next, c.started+startTime+livenessTime)
	}
}

// reprieve lets a failing container go on if a resize has just given it what it lacked.
func (w *world) reprieve(c *container) {
	if c.state != failing || !c.failure.bySize || cmp.Or(w.mishap(c), w.use(c)) != nil {
		return
	}
	c.state, c.next = running, never
	if c.program.quirk != loader {
		w.serve(c)
	}
}

func (w *world) fail(c *container, failure *ending) {
	w.scoreFailure(c, failure)
	w.stop(c, failure)
	if w.recommender != nil {
		w.recommender.failed(c, failure)
	}
	if w.schedule > 0 {
		w.retryJob(c)
	}
}

// stop ends a container's instance. Unless it is a Job's, another follows.
func (w *world) stop(c *container, why *ending) {
	if w.trace != nil && (why != completed || w.schedule > 0) {
		w.logf("%s: %s %s after %ds, at %s", c.pod, c.program.name, why.name, w.now-c.started, c.size)
	}
	c.usage, c.serving, c.strain = 0, false, strain{}
	if why != completed {
		c.proving = 0
		w.scoreDown()
	}
	if w.now-c.started > backOffMemory {
		c.backOff, c.repeats = 0, 0
	}
	c.repeats++
	w.reportEnd(c, why)
	if w.schedule > 0 {
		c.state, c.next, c.pod.node = ended, never, nil
		w.reportQuota()
		return
	}
	c.state, c.next = waiting, w.now+max(c.backOff, restartTime)
	c.backOff = min(max(2*c.backOff, firstBackOff), longestBackOff)
}

// finishTasks ends the workers that are done, and lets the loaders serve.
func (w *world) finishTasks() {
	if w.task() == 0 {
		return
	}
	for _, p := range w.pods {
		switch c := p.containers[0]; {
		case c.state != running || w.now < c.ready:
		case c.program.quirk == worker:
			if w.schedule > 0 {
				w.passTrial(c)
			}
			w.stop(c, completed)
		case !c.serving:
			w.serve(c)
		}
	}
}

func (p *pod) String() string { return fmt.Sprintf("replica %d of %s", p.replica, p.set.image) }
