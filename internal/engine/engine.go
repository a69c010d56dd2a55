// Package engine is the only path to a recommendation. An Engine holds the histories of one
// workload. Its user restores checkpoints, adds samples, failures and stored history, and then
// asks it for a recommendation against a snapshot of the cluster. It does no I/O and reads no clock.
//
// Every change of a condition is a write to the API server, so no message holds live usage or
// anything else that changes from pass to pass.
package engine

import (
	"cmp"
	"slices"
	"time"
	"unique"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/internal/state"
)

// Flags are the recommender's flags that shape its numbers.
type Flags = state.Flags

// Options are parsed Flags. Any number of engines can share them.
type Options struct {
	flags    Flags
	settings *settings.Settings
}

// NewOptions parses flags. Its error names every bad one.
func NewOptions(flags Flags) (*Options, error) {
	settings, err := settings.Parse(flags.Sizing)
	if err != nil {
		return nil, err
	}
	return &Options{flags: flags, settings: settings}, nil
}

// Window returns how long peaks count, unless an annotation says otherwise.
func (o *Options) Window() time.Duration { return o.settings.Window() }

// Floor returns the least that a pod gets.
func (o *Options) Floor() resource.Amounts { return o.settings.Floor() }

// Engine sizes the containers of one VPA. It is not safe for concurrent use.
type Engine struct {
	options *Options
	vpa     *vpav1.VerticalPodAutoscaler
	records []*Record // sorted by name
	// published is the status that the VPA was found with, and then the last one that Advance gave.
	published  []Published
	unmeasured []unmeasuredKill
	retargeted bool                 // a record may have a formerTarget
	writes     map[string]podWrites // by pod; nil until the first
	evictions  evictionWatch
	refusal    *refusal // nil until a larger pod cannot be created

	// As of the last Track:
	tracked      int64 // its time, in Unix seconds
	scaled, runs bool  // it has an HPA; its pods are runs
	replicas     int32
	mode         vpav1.UpdateMode
	levels       []settings.Level
}

// Record is one container name of the workload, over all of its pods.
type Record struct {
	name     string
	history  sizing.History
	settings *settings.Settings

	active      bool // the workload has it now; a record that is not active keeps its history in case a release is undone
	templated   bool // it has been in the template, so it is not injected
	kills       uint32
	firstSample uint32 // the Unix time of the first live one that this engine has counted
	// formerTarget is KIND/NAME of the workload whose history this is, if the VPA has another target now.
	// The history is kept until the new one turns out to exist, so that a misspelt targetRef loses nothing.
	formerTarget string
	peaksRead    int64 // Unix seconds; see PeaksRead
	blind        blind

	journal  journal.Journal
	noted    resource.Amounts // the size that pods were last known to get, while targets are applied
	replicas replicas
	onTrial  bool          // a replica had a lower limit on trial in the last pass
	lastCPU  sizing.Range  // of the replicas, as of the last pass that had measured any
	cache    *sizing.Cache // nil unless a command has read one
	uneven   *unevenness   // nil while the replicas are even

	checkpoint checkpointState
}

// New returns an engine without history. It reads the VPA's spec and annotations, which must not change afterwards.
func New(options *Options, vpa *vpav1.VerticalPodAutoscaler) *Engine {
	return &Engine{options: options, vpa: vpa}
}

// DefaultVPA stands in for the VPA of a workload that has none.
func DefaultVPA(target kuberules.Ref, mode vpav1.UpdateMode) *vpav1.VerticalPodAutoscaler {
	vpa := &vpav1.VerticalPodAutoscaler{Spec: vpav1.VerticalPodAutoscalerSpec{
		TargetRef:    &autoscalingv1.CrossVersionObjectReference{APIVersion: target.APIVersion(), Kind: target.Kind, Name: target.Name},
		UpdatePolicy: &vpav1.PodUpdatePolicy{UpdateMode: &mode},
	}}
	vpa.Namespace, vpa.Name = target.Namespace, target.Name
	return vpa
}

func targetName(vpa *vpav1.VerticalPodAutoscaler) string {
	if target := kuberules.TargetOf(vpa); target != (kuberules.Ref{}) {
		return target.String()
	}
	return ""
}

// Configure takes in a changed spec or changed annotations.
func (e *Engine) Configure(vpa *vpav1.VerticalPodAutoscaler) {
	before := targetName(e.vpa)
	e.vpa = vpa
	for _, r := range e.records {
		e.setTarget(r, cmp.Or(r.formerTarget, before))
		r.settings = e.settingsOf(r.name)
	}
}

// setTarget notes whose history a record has. If that is unknown, it is taken to be the present target's.
func (e *Engine) setTarget(r *Record, target string) {
	if r.formerTarget = target; target == targetName(e.vpa) {
		r.formerTarget = ""
	}
	e.retargeted = e.retargeted || r.formerTarget != ""
}

// followTarget starts afresh if the VPA has been pointed at another workload. Call it once that workload is known to exist.
func (e *Engine) followTarget() {
	if !e.retargeted {
		return
	}
	e.retargeted = false
	for _, r := range e.records {
		if r.formerTarget != "" {
			e.unmeasured = nil
			*r = Record{name: r.name, settings: r.settings, checkpoint: checkpointState{read: r.checkpoint.read}}
			e.published = slices.DeleteFunc(slices.Clone(e.published), func(p Published) bool { return p.Container == r.name })
		}
	}
}

// VPA returns the VPA that the engine sizes for.
func (e *Engine) VPA() *vpav1.VerticalPodAutoscaler { return e.vpa }

// Records returns all records, sorted by name. The slice is the engine's own.
func (e *Engine) Records() []*Record { return e.records }

// Record returns a container's record, or nil.
func (e *Engine) Record(container string) *Record {
	if i, found := e.search(container); found {
		return e.records[i]
	}
	return nil
}

func (e *Engine) search(container string) (int, bool) {
	return slices.BinarySearchFunc(e.records, container, func(r *Record, name string) int { return cmp.Compare(r.name, name) })
}

// record finds or makes a container's record.
func (e *Engine) record(container string) *Record {
	i, found := e.search(container)
	if !found {
		name := unique.Make(container).Value()
		r := &Record{name: name, settings: e.settingsOf(name), checkpoint: checkpointState{foreign: true}}
		e.records = slices.Insert(e.records, i, r)
	}
	return e.records[i]
}

// wrongClock is how far a live sample can lag the others before its node's clock is taken to be wrong.
const wrongClock = 35 * 24 * time.Hour

// AddSample counts a sample, and says which of its values were dropped. It allocates nothing for a known container.
func (e *Engine) AddSample(container string, sample sizing.Sample) (cpu, memory sizing.Drop) {
	e.followTarget()
	r := e.record(container)
	r.active = true
	if behind := r.history.Last().Sub(sample.Time); behind > wrongClock && !sample.Backfill && sample.Time.Unix() > 0 {
		sample.Time, sample.Started = r.history.Last(), shifted(sample.Started, behind)
	}
	cpu, memory = r.history.Add(r.settings, sample)
	if memory == sizing.Kept {
		r.firstSample = cmp.Or(r.firstSample, uint32(sample.Time.Unix())) //nolint:gosec // It fits until 2106.
		r.journal.Observe(sample.Time, int64(sample.Memory), sample.Limit.Memory)
	}
	r.replicas.find(sample.Replica).add(r.settings, &sample, cpu == sizing.Kept, memory == sizing.Kept)
	e.measureKills(r)
	return cpu, memory
}

// Track decides which containers the workload has now: those of its template and of its pods.
// While it has no pods, as between a CronJob's runs, injected ones stay, and while the target
// is missing too, nothing changes. Advance calls it.
// It also takes in the snapshot's settings, and carries out a reset that they ask for.
func (e *Engine) Track(s *Snapshot) {
	e.followSettings(s)
	hasPods := slices.ContainsFunc(s.Pods, func(p *kuberules.Pod) bool { return !p.Finished() })
	if hasPods || s.Template != nil {
		e.followTarget()
	}
	for _, r := range e.records {
		if hasPods || r.templated && s.Template != nil {
			r.active = false
		}
	}
	for _, pod := range s.Pods {
		for i := 0; i < len(pod.Containers) && !pod.Finished(); i++ {
			e.record(pod.Containers[i].Name).active = true
		}
	}
	if s.Template != nil {
		for i := range s.Template.Containers {
			r := e.record(s.Template.Containers[i].Name)
			r.active, r.templated = true, true
		}
	}
	e.declare(s)
	e.followPermission(s)
	e.reset(s.Now)
	e.followReplicas(s)
}

// Prune drops the records of containers that left the workload more than a peak window ago, and returns their names.
func (e *Engine) Prune() (pruned []string) {
	var newest time.Time
	for _, r := range e.records {
		newest = kuberules.Later(newest, r.history.Last())
	}
	e.records = slices.DeleteFunc(e.records, func(r *Record) bool {
		old := !r.active && (r.history.Empty() || newest.Sub(r.history.Last()) > r.settings.Window())
		if old {
			pruned = append(pruned, r.name)
		}
		return old
	})
	return pruned
}

// Name returns the container's name.
func (r *Record) Name() string { return r.name }

// Active reports whether the workload has the container now.
func (r *Record) Active() bool { return r.active }

// Sized reports whether the container is active, and its policy asks for a recommendation.
func (r *Record) Sized() bool { return r.active && !r.settings.Off() }

// Empty reports whether nothing is known of the container's usage.
func (r *Record) Empty() bool { return r.history.Empty() }

// LastSample returns the time of the newest sample, or the zero time.
func (r *Record) LastSample() time.Time { return r.history.Last() }

// watched returns for how long this engine has counted samples.
func (r *Record) watched() time.Duration {
	if r.firstSample == 0 {
		return 0
	}
	return r.history.Last().Sub(time.Unix(int64(r.firstSample), 0))
}

// Kills returns how many OOM kills AddFailure has counted since the engine was made.
func (r *Record) Kills() int { return int(r.kills) }

// Settings returns how the container is sized.
func (r *Record) Settings() *settings.Settings { return r.settings }

// Seen sums up what has been seen of the container.
func (r *Record) Seen() sizing.Seen { return r.history.Seen(r.settings) }
