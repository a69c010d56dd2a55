package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/term"
)

// leastPause is between two looks at what the watches have brought. A long look is followed by a longer pause.
const leastPause = 200 * time.Millisecond

// Options say how to carry out an action.
type Options struct {
	DryRun bool
	// Timeout is how long to wait for the recommender, and with WaitForPods until the pods have their declared size.
	Timeout     time.Duration
	WaitForPods bool
	// Top is how many workloads each list of the output has, or 0 for all.
	Top int
	// Progress is told what is being waited for, and "" at the end.
	Progress func(string)
}

type run struct {
	Action
	Options
	scope *load.Scope
	out   *term.Terminal
	// unwritten counts the objects that could not be annotated.
	unwritten int
	// pretended are namespaces as a dry run would leave them.
	pretended []*corev1.Namespace
	// forgotten says what a reset takes from each container.
	forgotten map[*load.VPA]map[string]string
	resizer   resizer
	room      engine.Room // for one prediction after another
}

// Run carries out an action on a scope, and writes what it changed and what comes of it. It goes on past an object
// that fails. Its error says that a write failed, that another pin is in force, or that WaitForPods was not met.
func Run(ctx context.Context, s *load.Scope, action Action, options Options, out io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop() // the watches
	r := &run{Action: action, Options: options, scope: s, out: term.New(out)}
	if r.resets() { // afterwards nothing tells what it took
		if err := s.Read(ctx); err != nil {
			return err
		}
		r.findForgotten(time.Now())
	}
	errs := []error{errors.Join(s.Unmatched...), r.writeResult(r.annotate(ctx))}
	effects, err := r.predictAll(ctx)
	if err == nil {
		r.writePrediction(effects)
		err = r.await(ctx, effects)
	}
	if err != nil {
		return errors.Join(append(errs, fmt.Errorf("the changes above are made, but their effect was not checked: %w", err))...)
	}
	return errors.Join(append(errs, r.writeOutcome(effects), r.out.Err())...)
}

// predictAll reads the cluster. That comes after the writes, which an incident cannot wait for.
func (r *run) predictAll(ctx context.Context) (effects []*effect, err error) {
	s := r.scope
	if r.undoes() && !r.DryRun {
		s.FollowPods(ctx)
	}
	if !r.resets() {
		if err := s.Read(ctx); err != nil {
			return nil, err
		}
	}
	if r.undoes() && r.DryRun {
		s.CountNeighbours(ctx)
	}
	for _, namespace := range r.pretended {
		s.Cluster.SetNamespace(namespace.Name, kuberules.NewNamespace(namespace))
	}
	now := time.Now()
	for v := range s.Each("Predicting") {
		effects = append(effects, r.predict(v, false, now))
	}
	if !r.undoes() {
		return effects, nil
	}
	for _, ref := range s.Uncovered() {
		standIn := &load.VPA{VerticalPodAutoscaler: engine.DefaultVPA(ref, vpav1.UpdateModeOff)}
		if e := r.predict(standIn, true, now); e.below() > 0 {
			effects = append(effects, e)
		}
	}
	return effects, nil
}

// open returns the effects that may still change. Room can come free for as long as any other does.
func (r *run) open(effects []*effect) (open []*effect) {
	var short []*effect
	for _, e := range effects {
		switch {
		case e.pending || e.resizing > 0 || r.WaitForPods && e.restoring+e.shrinking > 0:
			open = append(open, e)
		case e.lacksRoom:
			short = append(short, e)
		}
	}
	if len(open) == 0 {
		return nil
	}
	return append(open, short...)
}

// await renews the effects until nothing more is to come, or the time is up. It sends an undo's resizes as they fall due.
func (r *run) await(ctx context.Context, effects []*effect) error {
	if r.DryRun {
		return nil
	}
	defer r.Progress("")
	deadline, took := time.Now().Add(r.Timeout), time.Duration(0)
	for {
		open := r.open(effects)
		if len(open) == 0 {
			return nil
		}
		r.Progress("Waiting for " + units.Count(len(open), "workload"))
		sent, last := r.sendResizes(ctx, open), !time.Now().Before(deadline)
		if last && !sent {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(leastPause, min(4*took, time.Until(deadline)))):
		}
		began := time.Now()
		if err := r.scope.Refresh(ctx); err != nil {
			return err
		}
		for _, e := range open {
			*e = *r.predict(e.vpa, e.withoutVPA || e.vpa.Deleted, began)
		}
		if last {
			return nil
		}
		took = time.Since(began)
	}
}
