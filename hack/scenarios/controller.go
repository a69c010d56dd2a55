package main

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// A Job replaces a failed pod backoffLimit times, with a delay that doubles.
const (
	backoffLimit                     = 6
	firstRetry, longestRetry seconds = 10, 6 * minute
)

// controller is the state of the Deployment or CronJob.
type controller struct {
	builds   int    // how many images there have been
	image    string // in the template now
	previous string // the image to which a bad release is rolled back
	rollouts int
	pods     int // how many it has created
	retries  int // of the present Job

	sets    []*replicaSet // those that have pods, and the current one
	current *replicaSet
	rolling bool
	// displaced counts the running pods that a rollout without surge has deleted and not yet replaced.
	displaced int
}

// replicaSet is a ReplicaSet or a Job.
type replicaSet struct {
	name, hash, image string
	revision          int
	// released is when it last became the current one. What comes with a release stays with its pods.
	released seconds
	demand   []demand // of each program
	template *kuberules.Pod
	ended    []metav1.Object // a Job's earlier pods
	failed   bool            // a Job has given up
}

// control does what the workload's owner and its controller do at the start of a minute.
func (w *world) control() {
	c := &w.controller
	if w.release() {
		c.rollouts++
		w.logf("the template has the image %s and, for app, %s", c.image, w.programs[0].templateAt(w.now))
		for i, p := range w.programs {
			w.anchors[i] = max(w.anchors[i], p.templateAt(w.now).declared(), podFloor)
		}
		w.reportWorkload()
		if w.schedule == 0 {
			w.startRollout()
		}
	}
	if w.schedule > 0 && w.now%w.schedule == 0 && (len(w.pods) == 0 || w.containers[0].state == ended && !w.pods[0].refused) {
		w.startJob()
	}
	w.roll()
}

// makeCurrent finds or makes the set of that name.
func (w *world) makeCurrent(name, hash string) {
	c := &w.controller
	i := slices.IndexFunc(c.sets, func(set *replicaSet) bool { return set.name == name })
	if i < 0 {
		i = len(c.sets)
		c.sets = append(c.sets, &replicaSet{name: name, hash: hash, image: c.image, demand: make([]demand, len(w.programs))})
	}
	c.current = c.sets[i]
	c.current.released, c.current.revision = w.now, c.rollouts
	c.current.template = kuberules.NewTemplate(new(w.podTemplate(c.current)))
	w.moveDemand(c.current)
	w.reportSet(c.current)
}

// addReplica makes a replica of the current set, which has no pod yet.
func (w *world) addReplica(replica int) *pod {
	p := &pod{replica: replica, set: w.controller.current, waitingSince: never}
	for i, program := range w.programs {
		p.containers = append(p.containers, &container{pod: p, program: program, index: i, demand: &p.set.demand[i], next: never})
	}
	w.pods, w.containers = append(w.pods, p), append(w.containers, p.containers...)
	return p
}

// release changes the image if a release or a rollback is due, and reports whether one was.
func (w *world) release() bool {
	c, app, t := &w.controller, w.programs[0], w.now
	// A loader takes in a step of its data by a restart.
	due := t == 0 || w.rollouts > 0 && t%w.rollouts == 0 || app.quirk == loader && app.load == step && t == app.changed.from
	undone := false
	release := func(lasts interval) {
		if t == lasts.from {
			due, c.previous = true, c.image
		}
		undone = undone || t == lasts.to
	}
	if app.changesTemplate() {
		release(app.changed)
	}
	if app.quirk == fastLeak {
		release(app.quirky)
	}
	if w.defect == bug {
		release(w.defective)
	}
	switch {
	case undone:
		c.image = c.previous
	case due:
		c.builds++
		c.image = fmt.Sprint("v", c.builds)
	}
	return due || undone
}

// startJob begins a run, and deletes the Job before with its pods.
func (w *world) startJob() {
	c := &w.controller
	if c.current != nil {
		w.deletePod(w.pods[0])
		w.dropSet(c.current)
	}
	c.retries = 0
	w.makeCurrent(fmt.Sprintf("%s-%d", workloadName, w.now/minute), "")
	if len(w.pods) == 0 {
		w.addReplica(0)
	}
	w.pods[0].set, w.containers[0].demand = c.current, &c.current.demand[0]
	w.createPod(w.pods[0])
}

// retryJob replaces the pod of a Job that has failed, or gives up until the next run.
func (w *world) retryJob(failed *container) {
	c := &w.controller
	if c.retries == backoffLimit {
		c.current.failed = true
		w.reportSet(c.current)
		return
	}
	failed.state, failed.next = retrying, w.now+min(firstRetry<<c.retries, longestRetry)
	c.retries++
}
