package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// answerTime is how long a recommender that watches pods takes to answer a failure, until its resize is in force.
const answerTime seconds = 5

// manyRepeats is the length of a crash loop whose further failures wait for a pass, since answering each would take most of the CPU.
const manyRepeats = 20

// recommender is what the loop is closed through. It reads the time from its world.
type recommender interface {
	// put and drop are events of a watch.
	put(metav1.Object)
	drop(metav1.Object)
	// failed follows the put that shows a container's failure.
	failed(*container, *ending)
	// answer follows answerSoon.
	answer()
	// pass samples the running containers and publishes. It is called at the end of each minute.
	pass()
}

// world is one run of a scenario. It moves a minute at a time, and within the minute from event to event.
type world struct {
	*scenario
	recommender recommender // nil leaves the template untouched
	trace       io.Writer   // may be nil

	tick     interval // the present minute
	now      seconds
	answerAt seconds
	// repeating says that the present event is of a container that has failed manyRepeats times in a row at one size.
	repeating bool

	random    *rand.Rand
	noise     [1021]float64
	nextFlake seconds
	flaking   int // the replica that crashes at random in this minute, or -1

	controller controller
	objects    []metav1.Object // those that the API server holds, if a recommender is there to read them
	nodes      []*node
	pods       []*pod       // of all ReplicaSets, or the one of the present Job
	containers []*container // of all pods
	// stuck says that a pod or a resize may be waiting for room.
	stuck   bool
	updater kuberules.Updater
	anchors []int64 // of each program
	result  result
	// alarmedNeeds has the need of each program for which a failed trial holds. It is nil if there is none.
	alarmedNeeds []int64
}

// policy makes a world's recommender.
type policy func(*world) recommender

func untouched(*world) recommender { return nil }

// simulate runs a scenario to its end. trace may be nil.
func simulate(s *scenario, newRecommender policy, trace io.Writer) result {
	w := &world{
		scenario: s, trace: trace, answerAt: never, nextFlake: never, random: rand.New(rand.NewPCG(s.seed, 7)),
		anchors: make([]int64, len(s.programs)),
		updater: kuberules.Updater{VPA: newVPA(s)},
	}
	for i := range w.noise {
		w.noise[i] = 1 + jitter*(2*w.random.Float64()-1)
	}
	if s.defect == flaky {
		w.drawFlake()
	}
	w.recommender = newRecommender(w)
	w.addNodes()
	for t := seconds(0); t < s.length; t += minute {
		w.runMinute(t)
	}
	for _, p := range w.pods {
		w.closeOutages(p)
	}
	return w.result
}

func (w *world) runMinute(t seconds) {
	w.tick, w.now, w.flaking = interval{from: t, to: t + minute}, t, -1
	if t%loadStep == 0 {
		for _, set := range w.controller.sets {
			w.moveDemand(set)
		}
	}
	if t%neighbourDelay == 0 && w.greed > 0 {
		w.takeFreedRoom()
	}
	if w.stuck {
		w.retry()
	}
	if t >= w.nextFlake {
		w.flaking = w.random.IntN(w.replicas)
		w.drawFlake()
	}
	w.control()
	for _, c := range w.containers {
		if c.state == running {
			w.failLater(c, w.use(c))
			w.failLater(c, w.mishap(c))
		}
	}
	w.runEvents()

	w.now = w.tick.to
	w.score()
	if w.recommender != nil {
		w.update() // before the pass, so that usage takes a minute to reach the updater
		w.recommender.pass()
	}
	w.finishTasks()
}

func (w *world) moveDemand(set *replicaSet) {
	for i, p := range w.programs {
		set.demand[i] = p.demandAt(w.tick.from, set.released)
	}
}

func (w *world) drawFlake() {
	w.nextFlake = w.now + minute + seconds(w.random.ExpFloat64()*float64(day)/w.flakeRate)
}

// runEvents runs the starts, failures and answers of this minute in their order.
func (w *world) runEvents() {
	for {
		first := w.containers[0]
		for _, c := range w.containers[1:] {
			if c.next < first.next {
				first = c
			}
		}
		switch at := min(first.next, w.answerAt); {
		case at >= w.tick.to:
			return
		case at == first.next:
			w.now = at
			w.repeating = first.repeats > manyRepeats
			w.advance(first)
			w.repeating = false
			w.roll()
		default:
			w.now, w.answerAt = at, never
			w.recommender.answer()
		}
	}
}

func (w *world) answerSoon() { w.answerAt = min(w.answerAt, w.now+answerTime) }

// clock gives a time of the scenario a date.
func clock(t seconds) time.Time {
	const epoch = 1772409600 // a Monday at midnight
	return time.Unix(epoch+int64(t), 0)
}

func (w *world) date() time.Time { return clock(w.now) }

func (t seconds) String() string {
	return fmt.Sprintf("day %d %02d:%02d:%02d", t/day, t/hour%24, t/minute%60, t%minute)
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%s  %s\n", w.now, fmt.Sprintf(format, args...))
	}
}
