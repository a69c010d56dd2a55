package engine

import (
	"slices"
	"time"
	"unique"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// The types of condition that are ours. docs/conditions.md lists their reasons.
const (
	Capped           vpav1.VerticalPodAutoscalerConditionType = "Capped"
	HPAConflict      vpav1.VerticalPodAutoscalerConditionType = "HPAConflict"
	InPlaceReady     vpav1.VerticalPodAutoscalerConditionType = "InPlaceReady"
	MemoryGrowing    vpav1.VerticalPodAutoscalerConditionType = "MemoryGrowing"
	MemoryGuaranteed vpav1.VerticalPodAutoscalerConditionType = "MemoryGuaranteed"
	NotApplied       vpav1.VerticalPodAutoscalerConditionType = "NotApplied"
	OutOfMemory      vpav1.VerticalPodAutoscalerConditionType = "OutOfMemory"
	ResizeStuck      vpav1.VerticalPodAutoscalerConditionType = "ResizeStuck"
)

// Container is one container's recommendation. A resource that is left out has only Uncapped.
type Container struct {
	Name string
	sizing.Recommendation
	Need       sizing.Need
	Present    sizing.Present
	Sizes      Sizes
	Confidence [resource.Kinds]Confidence
	Scaling    [resource.Kinds]Scaling
}

// Reason says in a line why a resource's target is what it is. Its numbers move with every sample.
func (c *Container) Reason(r resource.Kind) string { return c.Need.Steps.Why(r) }

// WithoutGrowth returns a pod's request, less the growth that an undo takes back.
func (c *Container) WithoutGrowth(r resource.Kind, request int64) int64 {
	undone := c.Need.Steps.Find(r, sizing.Undone)
	if undone.Reason == 0 || c.Target.Get(r) == 0 {
		return request
	}
	return min(request, max(undone.Value, c.Target.Get(r)))
}

// Condition is a condition of the VPA's status.
type Condition = diagnose.Condition

// Stuck counts the pods whose update is stuck for one reason.
type Stuck = diagnose.Stuck

// Published is one container's part of a VPA's status.
type Published struct {
	kuberules.Recommendation
	Uncapped resource.Amounts
}

// ReadStatus returns the recommendations that a VPA has.
func ReadStatus(status *vpav1.VerticalPodAutoscalerStatus) (all []Published) {
	if status.Recommendation == nil {
		return nil
	}
	for _, c := range status.Recommendation.ContainerRecommendations {
		all = append(all, Published{Uncapped: resource.FromList(c.UncappedTarget), Recommendation: kuberules.Recommendation{
			Container: unique.Make(c.ContainerName).Value(),
			Target:    resource.FromList(c.Target), Lower: resource.FromList(c.LowerBound), Upper: resource.FromList(c.UpperBound),
		}})
	}
	return all
}

// Find returns a container's part of a status.
func Find(status []Published, container string) (Published, bool) {
	if i := slices.IndexFunc(status, func(p Published) bool { return p.Container == container }); i >= 0 {
		return status[i], true
	}
	return Published{}, false
}

// Result is a recommendation for a workload, with its reasons.
type Result struct {
	// Status is what to publish. A container of which nothing is known yet keeps what
	// it has, so that an outage of the metrics never takes a number away.
	Status       []Published
	Containers   []Container // only those with a number of their own
	Conditions   []Condition
	StuckResizes []Stuck
	// Evict names the pods that cannot get their higher target in any other way, and whose VPA lets them be recreated.
	Evict  []string
	Uneven []Uneven
	// Resizes are what to write to pods now; none without [Snapshot.MayResize]. Tell [Engine.NoteResize] of each write.
	Resizes []Resize
	// ResizeDueIn, unless it is zero, is how soon to evaluate again for a resize that only waits for its time.
	ResizeDueIn time.Duration
	// Changes are those that Advance has just written into the journals.
	Changes []Change
	// Withheld is the requests, of all pods together, that the permission to patch pods/resize would free.
	Withheld resource.Amounts
	// ScaledLimits are the containers that must be RequestsAndLimits under [Snapshot.SetsValues]. The others are RequestsOnly.
	ScaledLimits []string
	// ResizesAlone says that a created VPA's minReplicas may be 1.
	ResizesAlone bool
}

// Container returns the container of that name, or nil if it has no number.
func (r *Result) Container(name string) *Container {
	if i := slices.IndexFunc(r.Containers, func(c Container) bool { return c.Name == name }); i >= 0 {
		return &r.Containers[i]
	}
	return nil
}

// Recommend returns what Advance would, and changes nothing: not the engine, and not the snapshot's Claims.
func (e *Engine) Recommend(s *Snapshot) Result { return e.scratch(s).evaluate(s, false) }

// scratch returns a copy of the engine that has tracked the snapshot's containers. It can be evaluated once, and takes no samples.
func (e *Engine) scratch(s *Snapshot) *Engine {
	scratch := *e
	scratch.records = make([]*Record, len(e.records))
	for i, r := range e.records {
		scratch.records[i] = new(*r)
		scratch.records[i].history = r.history.Copy()
	}
	scratch.Track(s)
	return &scratch
}

// Advance returns the recommendation and takes it as published: hysteresis goes on from it, and its
// growth is claimed in the namespace's quotas. With the same snapshot it gives the same result again.
func (e *Engine) Advance(s *Snapshot) Result {
	e.Track(s)
	e.settleKills(s)
	w := e.settle(s, true)
	result := w.result()
	result.Changes = w.noteChanges()
	if slices.Equal(result.Status, e.published) {
		result.Status = e.published // one copy is enough
	}
	e.published = result.Status
	return result
}

// settle decides the targets. Unless advance is set, the engine must be a scratch copy.
func (e *Engine) settle(s *Snapshot, advance bool) *workload {
	return newWorkload(e, s, advance).settle()
}

// settle gathers the bounds of each container. Their order is not that of these calls, but the one in sizing/decide.go.
func (w *workload) settle() *workload {
	w.size()
	w.healStale()
	w.keepWayBack()
	w.skipSmallRaises()
	w.takeBackRefusedGrowth()
	if w.Claims != nil {
		w.Claims.mu.Lock()
		defer w.Claims.mu.Unlock()
	}
	w.fit()
	w.stopFutileEvictions()
	w.letBoostsEnd()
	for r := range resource.Kinds { // last, since each new bound sets lowerBound and upperBound anew
		w.fitBounds(r)
	}
	w.leaveToTemplate()
	w.chooseValues()
	w.aim()
	if w.advance {
		w.claim()
		w.claimNodes()
	}
	return w
}

// aim hands the targets to the model of the updater.
func (w *workload) aim() {
	w.updater = kuberules.Updater{
		VPA: w.VPA, Replicas: w.replicas, Cluster: w.Cluster, SkipsBudget: w.engine.options.flags.UpdaterSkipsBudget,
		Recommendations: make([]kuberules.Recommendation, 0, len(w.members)),
	}
	for i := range w.members {
		if m := &w.members[i]; m.Uncapped != (resource.Amounts{}) {
			w.updater.Recommendations = append(w.updater.Recommendations, m.recommendation())
		}
	}
}

// assess adds what each container's numbers rest on, and what they come to.
func (w *workload) assess() {
	for i := range w.members {
		m := &w.members[i]
		m.Sizes = m.sizes()
		for r := range resource.Kinds {
			m.Confidence[r] = w.confidence(m, r)
		}
	}
}

// describe adds what applying the targets will do.
func (w *workload) describe(result *Result) {
	w.assess()
	w.predict()
	d := w.diagnosis()
	result.Conditions, result.StuckResizes = make([]Condition, 0, 3), d.StuckResizes()
	result.Uneven = w.compareReplicas()
	for _, c := range [...]Condition{
		w.lowConfidence(), w.deprecated(), w.capped(result.StuckResizes), d.HPAConflict(), d.MemoryGrowing(),
		d.MemoryGuaranteed(), d.InPlaceReady(), d.ResizeStuck(result.StuckResizes), w.notApplied(), d.OutOfMemory(),
		w.rolledBack(), w.throttled(), w.braked(), w.missingEvidence(), w.unevenReplicas(result.Uneven),
	} {
		if c.Type != "" {
			result.Conditions = append(result.Conditions, c)
		}
	}
}

func (e *Engine) evaluate(s *Snapshot, advance bool) Result { return e.settle(s, advance).result() }

func (w *workload) result() (result Result) {
	result.Resizes, result.Evict = w.resizes(), w.toEvict()
	result.ResizeDueIn = w.resizeDueIn
	result.ScaledLimits = w.scaled
	result.ResizesAlone = w.Created && w.mayUpdateAlone()
	if !w.StatusOnly {
		result.Withheld = w.withheld()
		w.describe(&result)
		w.room.containers = slices.Grow(w.room.containers[:0], len(w.members))
		result.Containers = w.room.containers
		for i := range w.members {
			if m := &w.members[i]; m.Uncapped != (resource.Amounts{}) {
				result.Containers = append(result.Containers, m.Container)
			}
		}
	}
	result.Status = make([]Published, 0, len(w.members))
	for i := range w.members {
		m := &w.members[i]
		if m.Uncapped != (resource.Amounts{}) {
			result.Status = append(result.Status, Published{Uncapped: m.Uncapped, Recommendation: m.recommendation()})
		} else if kept, ok := Find(w.engine.published, m.Name); ok && m.history.Empty() {
			result.Status = append(result.Status, kept)
		}
	}
	return result
}

func (c *Container) recommendation() kuberules.Recommendation {
	return kuberules.Recommendation{Container: c.Name, Target: c.Target, Lower: c.Lower, Upper: c.Upper}
}
