package main

import (
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// checkpointInterval is how often the recommender saves a history that has only new samples.
const checkpointInterval = 20 * minute

// To save CPU, rightsizer is sampled and asked less often while nothing moves. That can only delay its answers.
const (
	quietSample, quietPass = 15 * minute, 30 * minute
	// noticeable is the share by which memory must move.
	noticeable = 0.025
	// busyTime is how long it is asked every minute after a pod has been resized or has found no room.
	busyTime = 12 * minute
)

// rightsizer drives the real cache and engine as the recommender does, with default flags.
type rightsizer struct {
	w           *world
	permissions permissions
	// everyMinute samples and recommends also in the minutes in which nothing moves.
	everyMinute bool
	restarts    []restart // those to come

	// What the API server keeps through a restart:
	status      []engine.Published
	conditions  []engine.Condition
	checkpoints map[string]*vpav1.VerticalPodAutoscalerCheckpoint

	engine     *engine.Engine // nil while the recommender is down
	cache      cluster.Simulated
	rules      *kuberules.Cluster
	claims     *engine.Claims
	snapshot   *engine.Snapshot // nil if an object has changed since
	seemsStale bool             // a pod of the snapshot has a stale cgroup, as far as the cache can tell
	room       engine.Room
	busyUntil  seconds
	peaks      []float64 // of each program, as of the last that was noticed today
	context    cluster.SampleContext
}

func newRightsizer(p permissions, everyMinute bool) policy {
	return func(w *world) recommender {
		r := &rightsizer{
			w: w, permissions: p, everyMinute: everyMinute, restarts: w.restarts, peaks: make([]float64, len(w.programs)),
			checkpoints: map[string]*vpav1.VerticalPodAutoscalerCheckpoint{},
		}
		if r.createsVPA() {
			w.changeVPA(func(vpa *vpav1.VerticalPodAutoscaler) {
				vpa.Annotations = map[string]string{"rightsizer/limits": string(w.limits)}
				vpa.Spec.ResourcePolicy = kuberules.ControlledValues(nil, nil)
			})
		}
		r.start()
		return r
	}
}

func (r *rightsizer) createsVPA() bool { return r.permissions == ours && r.w.limits != settings.Ratio }

// maintainVPA writes the controlledValues and minReplicas of a created VPA.
func (r *rightsizer) maintainVPA(result *engine.Result) {
	before := r.w.updater.VPA.Spec
	policy := kuberules.ControlledValues(before.ResourcePolicy, result.ScaledLimits)
	if policy == before.ResourcePolicy && result.ResizesAlone == (before.UpdatePolicy.MinReplicas != nil) {
		return
	}
	r.w.logf("the VPA scales the limits of %q, and updates a single replica: %t", result.ScaledLimits, result.ResizesAlone)
	r.w.changeVPA(func(vpa *vpav1.VerticalPodAutoscaler) {
		vpa.Spec.ResourcePolicy, vpa.Spec.UpdatePolicy.MinReplicas = policy, nil
		if result.ResizesAlone {
			vpa.Spec.UpdatePolicy.MinReplicas = new(int32(1))
		}
	})
	r.engine.Configure(r.w.updater.VPA)
	r.w.answerSoon()
}

// start is a new process, which lists the objects and reads its checkpoints.
func (r *rightsizer) start() {
	r.engine, r.cache = engine.New(must(engine.NewOptions(engine.Flags{})), r.w.updater.VPA), cluster.NewSimulated(r.w.date)
	r.rules, r.claims = &kuberules.Cluster{}, &engine.Claims{}
	r.rules.SetServer(r.w.version(), true)
	r.cache.SetRules(r.rules)
	for _, object := range r.w.objects {
		r.put(object)
	}
	for name, object := range r.checkpoints {
		contents := must(checkpoint.Decode(object, r.w.date()))
		if err := r.engine.Restore(engine.Stored{Container: name, Contents: contents}); err != nil {
			panic(err)
		}
	}
	r.engine.Resume(r.status, r.look())
	target := r.w.target()
	r.cache.Failed = func(owner kuberules.Ref, failure kuberules.Failure) {
		if owner != target {
			return
		}
		r.engine.AddFailure(failure, r.w.date())
		if !r.w.repeating {
			r.w.answerSoon()
			r.stayBusy(minute)
		}
	}
	r.cache.Resizing = func(kuberules.Ref) {
		if r.permissions == ours && !r.w.repeating {
			r.w.answerSoon()
		}
	}
	r.cache.Redeclared = func(kuberules.Ref) { r.w.answerSoon() }
}

func (r *rightsizer) sees(object metav1.Object) bool {
	switch object.(type) {
	case *corev1.ResourceQuota, *policyv1.PodDisruptionBudget:
		return r.engine != nil && r.permissions == ours
	}
	return r.engine != nil
}

func (r *rightsizer) put(object metav1.Object) {
	if !r.sees(object) {
		return
	}
	r.cache.Put(object)
	r.snapshot = nil
	pod, isPod := object.(*corev1.Pod)
	if r.w.repeating {
		return
	}
	switch {
	case r.w.stuck, isPod && (pod.Spec.NodeName == "" || isResizing(pod)):
		r.stayBusy(busyTime)
	case !isPod || pod.Status.Phase == corev1.PodPending:
		r.stayBusy(minute)
	}
}

// isResizing reports whether a pod's spec is not in force.
func isResizing(pod *corev1.Pod) bool {
	for i, status := range pod.Status.ContainerStatuses {
		if wanted := &pod.Spec.Containers[i].Resources; !maps.Equal(wanted.Requests, status.Resources.Requests) || !maps.Equal(wanted.Limits, status.Resources.Limits) {
			return true
		}
	}
	return false
}

func (r *rightsizer) drop(object metav1.Object) {
	if r.sees(object) {
		r.cache.Drop(object)
		r.snapshot = nil
	}
}

func (r *rightsizer) failed(*container, *ending) {}

func (r *rightsizer) look() *engine.Snapshot {
	if r.snapshot == nil {
		workload := r.cache.Workload(r.w.target())
		r.snapshot = new(feed.Snapshot(&workload, r.rules, r.w.date()))
		r.snapshot.MayResize, r.snapshot.Claims, r.snapshot.Room = r.permissions == ours, r.claims, &r.room
		r.snapshot.Created, r.snapshot.SetsValues = r.createsVPA(), r.createsVPA()
		r.seemsStale = r.w.cgroupBug && slices.ContainsFunc(workload.Pods, func(p *kuberules.Pod) bool { return p.StaleLimit() != 0 })
		r.snapshot.StatusOnly = r.w.trace == nil
	}
	r.snapshot.Now = r.w.date()
	return r.snapshot
}

func (r *rightsizer) pass() {
	r.restart()
	if r.engine == nil {
		return
	}
	t := r.w.tick.from
	if t%day == 0 {
		clear(r.peaks)
	}
	for _, c := range r.w.containers {
		if c.state == running && r.worthSampling(c) {
			r.sample(c)
		}
	}
	if r.everyMinute || t%quietPass == 0 || r.w.now <= r.busyUntil {
		r.answer()
	}
	if r.w.now%checkpointInterval == 0 {
		r.save(engine.NewSamples)
	}
}

func (r *rightsizer) worthSampling(c *container) bool {
	t := r.w.tick.from
	regular := t%quietSample == 0 || c.program.rushPeriod > 0 && t%loadStep == 0
	regular = regular || c.strain.delay > 0 && c.slowFor < hour || c.program.mayGetSlow() && r.w.now <= r.busyUntil
	return r.everyMinute || regular || math.Abs(c.usage-c.sampled) > noticeable*c.sampled || r.w.now-c.started < 3*minute
}

// stayBusy has the passes recommend for a while.
func (r *rightsizer) stayBusy(length seconds) { r.busyUntil = max(r.busyUntil, r.w.now+length) }

func (r *rightsizer) sample(c *container) {
	if !r.cache.Locate(&r.context, types.NamespacedName{Namespace: namespace, Name: c.pod.object.Name}, c.program.name) {
		panic("the cache does not know a running container")
	}
	sample := observed.Sample{
		Namespace: namespace, Pod: c.pod.object.Name, Container: c.program.name,
		Time: r.w.date(), CPU: c.cores(), Memory: c.usage,
	}
	r.engine.AddSample(c.program.name, feed.Sample(sample, &r.context))
	near := r.cache.Note(&r.context, sample.Time, sample.Memory)
	if near != r.context.Container.NearLimit || r.seemsStale { // usage can show that a cgroup is not stale after all
		r.snapshot = nil
	}
	if near && !r.context.Container.NearLimit || c.usage > (1+noticeable)*r.peaks[c.index] {
		r.peaks[c.index] = max(r.peaks[c.index], c.usage)
		r.stayBusy(0)
	}
	if r.w.prometheus {
		r.engine.AddSignals(sample.Pod, sample.Container, observed.Signals{Span: 5 * time.Minute, Reads: c.strain.reads, ReadsKnown: true})
	}
	if c.strain.delay > 0 && c.slowFor < hour {
		r.stayBusy(0)
	}
	c.sampled = c.usage
}

func (r *rightsizer) answer() {
	if r.engine == nil {
		return
	}
	result := r.engine.Advance(r.look())
	r.save(engine.NewRaise)
	r.scoreTrials(result.Status)
	if r.w.trace != nil {
		r.describe(&result)
	}
	if !slices.Equal(result.Status, r.status) {
		recommendations := make([]kuberules.Recommendation, len(result.Status))
		for i := range result.Status {
			recommendations[i] = result.Status[i].Recommendation
		}
		r.w.publish(recommendations)
		r.stayBusy(2 * minute)
	}
	r.status, r.conditions = result.Status, result.Conditions
	if r.createsVPA() {
		r.maintainVPA(&result)
	}
	for _, resize := range result.Resizes {
		r.resize(resize)
	}
	for _, name := range result.Evict {
		if r.permissions == ours {
			r.w.evict(r.w.podNamed(name))
		}
	}
}

func (w *world) podNamed(name string) *pod {
	return w.pods[slices.IndexFunc(w.pods, func(p *pod) bool { return p.object != nil && p.object.Name == name })]
}

func (r *rightsizer) resize(resize engine.Resize) {
	p := r.w.podNamed(resize.Pod)
	var sizes []size
	for _, c := range p.containers {
		sizes = append(sizes, c.wanted)
		for _, change := range resize.Containers {
			if change.Name == c.program.name {
				sizes[c.index] = size{request: change.To.Request, limit: change.To.Limit}
			}
		}
	}
	r.w.logf("rightsizer writes for the cause %s", resize.Cause)
	err := r.w.resizePod(p, kuberules.FieldManager, sizes)
	r.engine.NoteResize(resize, err != nil, r.w.date())
}

// save writes the checkpoints that lack at least so much. It skips those that another would replace before a restart reads them.
func (r *rightsizer) save(least engine.Unsaved) {
	if len(r.restarts) == 0 || r.restarts[0].down.from-r.w.now > checkpointInterval {
		return
	}
	for _, record := range r.engine.Records() {
		if record.Unsaved() < least {
			continue
		}
		contents, version, _, err := r.engine.Save(record)
		if err != nil {
			panic(err)
		}
		key := checkpoint.Key{Namespace: namespace, VPA: workloadName, Container: record.Name()}
		r.checkpoints[record.Name()] = checkpoint.Encode(key, contents, r.w.date())
		record.Saved(version)
	}
}

// restart stops and starts the recommender when the scenario says so.
func (r *rightsizer) restart() {
	if len(r.restarts) == 0 || r.w.now < r.restarts[0].down.from {
		return
	}
	next := r.restarts[0]
	if r.engine != nil {
		if next.graceful {
			r.save(engine.NewSamples)
		}
		r.w.logf("the recommender stops (gracefully: %t)", next.graceful)
		r.engine = nil
	}
	if r.w.now >= next.down.to {
		r.w.logf("the recommender starts")
		r.restarts = r.restarts[1:]
		r.start()
		r.answer()
	}
}

// describe traces what is new in a result.
func (r *rightsizer) describe(result *engine.Result) {
	for i := range result.Containers {
		c := &result.Containers[i]
		before, _ := engine.Find(r.status, c.Name)
		for kind := range resource.Kinds {
			if target := c.Target.Get(kind); target != before.Target.Get(kind) {
				r.w.logf("target of %s: %s %s (%s)", c.Name, kind, kind.Format(target), c.Reason(kind))
			}
		}
	}
	for _, c := range result.Conditions {
		known := slices.ContainsFunc(r.conditions, func(old engine.Condition) bool { return old.Type == c.Type && old.Reason == c.Reason })
		if !known && c.Type != engine.InPlaceReady && c.Type != engine.MemoryGuaranteed {
			r.w.logf("condition %s is %s (%s): %s", c.Type, c.Status, c.Reason, c.Message)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
