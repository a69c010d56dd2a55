package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/checkpoint/payload"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/state"
)

// Stored is a checkpoint as it was read.
type Stored struct {
	Container string
	Contents  payload.Contents
	// Err says why Contents is incomplete.
	Err error
}

// Wants reports whether Restore would read a checkpoint of the container: none has been read or written yet.
func (e *Engine) Wants(container string) bool {
	r := e.Record(container)
	return container != "" && (r == nil || !r.checkpoint.read)
}

// Restore takes up a container's history from its checkpoint. With an error, all that was readable has been restored.
func (e *Engine) Restore(stored Stored) error {
	_, err := e.restore(stored)
	return err
}

func (e *Engine) restore(stored Stored) (state.Origin, error) {
	if !e.Wants(stored.Container) {
		return state.Origin{Foreign: true}, nil
	}
	r := e.record(stored.Container)
	from, err := state.Decode(&r.history, r.settings, stored.Contents)
	if err = errors.Join(stored.Err, err); from.Own {
		err = errors.Join(err, r.takeHeader(from.Header))
	}
	// A newer format is left as it is, and the record gets a checkpoint beside it, which may come next.
	r.checkpoint.read = !errors.Is(err, payload.ErrNewer)
	r.checkpoint.foreign = from.Foreign
	r.checkpoint.adopted = from.Foreign
	r.checkpoint.saved = r.version()
	// The upstream recommender may have served another target since ours was noted.
	if !from.Foreign {
		e.setTarget(r, from.Target)
		r.peaksRead = from.PeaksRead
		r.checkpoint.saved.valid = from.Equal(e.options.flags) // the commands learn of other flags only from a checkpoint
	}
	return from, err
}

// Resume starts the engine where its VPA stands, once the checkpoints are restored. The status
// that the VPA has may know more than they do, and so may its pods. It returns the failures that were new.
func (e *Engine) Resume(status []Published, s *Snapshot) (counted []kuberules.Failure) {
	e.published = status
	e.followSettings(s)
	for _, p := range status {
		r := e.record(p.Container)
		r.active = true
		if r.checkpoint.foreign {
			r.history.Resume(r.settings, p.Target, true)
		} else {
			r.history.Resume(r.settings, p.Uncapped, false)
			r.history.Published(p.Target.Memory)
		}
	}
	e.Track(s)
	if e.Adopted() {
		// Adopting writes no checkpoint unless the commands need its flags, or a migration would begin with one write for each container.
		e.evaluate(s, true)
		for _, r := range e.records {
			if r.checkpoint.foreign {
				r.checkpoint.saved = r.version()
				r.checkpoint.saved.valid = e.options.flags.Equal(Flags{})
			}
		}
	}
	return e.AddFailures(s)
}

// AddFailures offers every failure of the snapshot to AddFailure, and returns those that were counted.
func (e *Engine) AddFailures(s *Snapshot) (counted []kuberules.Failure) {
	for _, failure := range s.Failures {
		failure.Live = false // it was when it was first seen, which may be long ago
		if e.AddFailure(failure, s.Now) {
			counted = append(counted, failure)
		}
	}
	return counted
}

// Adopted reports whether any history came from the upstream recommender.
func (e *Engine) Adopted() bool {
	for _, r := range e.records {
		if r.Adopted() {
			return true
		}
	}
	return false
}

// Adopted reports whether the history came from the upstream recommender's part of a checkpoint.
func (r *Record) Adopted() bool { return r.checkpoint.adopted }

// Opened is an engine that stands where the recommender would after a restart.
type Opened struct {
	*Engine
	// Stored are the recommender's flags, as its newest checkpoint has them.
	Stored Flags
	// FlagsErr says why those flags were not understood, so that the defaults apply.
	FlagsErr error
	// Damaged says, by container, why only a part of a checkpoint was used.
	Damaged map[string]error
	// Pending says that the recommender has yet to act on a pin that has been set or lifted, or on a reset.
	Pending bool
}

// Open restores a VPA's engine for a command, with the flags that the recommender left in its
// checkpoints. Those in overrides take their place. It fails only if an override is bad.
// published stands for the recommendation in its status. It sets s.MayResize if the recommender may resize pods.
func Open(vpa *vpav1.VerticalPodAutoscaler, published []Published, checkpoints []Stored, overrides Flags, s *Snapshot) (*Opened, error) {
	options, err := NewOptions(overrides)
	if err != nil {
		return nil, err
	}
	o := &Opened{Engine: New(options, vpa), Damaged: map[string]error{}}
	var newest time.Time
	for _, stored := range checkpoints {
		from, err := o.restore(stored)
		if err != nil {
			o.Damaged[stored.Container] = err
		}
		if r := o.Record(stored.Container); !from.Foreign && !r.LastSample().Before(newest) {
			newest, o.Stored = r.LastSample(), from.Flags
		}
	}

	s.MayResize = s.MayResize || o.Stored.MayResize
	flags := o.Stored
	flags.Sizing, flags.IgnoreNodeSize = map[string]string{}, flags.IgnoreNodeSize || overrides.IgnoreNodeSize
	maps.Copy(flags.Sizing, o.Stored.Sizing)
	maps.Copy(flags.Sizing, overrides.Sizing)
	if merged, err := NewOptions(flags); err != nil { // another version's, perhaps
		o.FlagsErr = fmt.Errorf("the recommender's flags are not understood, so the defaults apply: %w", err)
	} else {
		o.options = merged
		o.Configure(vpa)
	}

	// With other flags than the recommender's, the question is what would be, not what has been published.
	var status []Published
	if o.Adopted() || maps.Equal(o.options.flags.Sizing, o.Stored.Sizing) {
		status = published
	}
	o.Resume(status, s)
	o.Pending = !o.showsPins(&vpa.Status, published, s) || slices.ContainsFunc(o.records, func(r *Record) bool { return r.checkpoint.reset })
	return o, nil
}
