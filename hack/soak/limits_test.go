package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/engine"
)

// The recommender itself sets the limits of this file's workloads. Each round starts a pair, whose trials
// fall into that round's disruption and the next one's. In the third round one of them is killed.

const (
	tightLimit  = 500 * sim.Mi
	trialRounds = 2
)

// pair is a workload that does well under a lower limit, and one that gets slow.
type pair struct {
	tight, slow string
	failed      atomic.Bool // the trial of the slow one, which must not be repeated while the pair lasts
	killed      atomic.Bool // the tight one
	relieved    atomic.Bool // it has had its declared limit since
}

func (s *soak) startPair() *pair {
	s.t.Helper()
	p := &pair{tight: fmt.Sprint("tight-", s.rounds), slow: fmt.Sprint("slow-", s.rounds)}
	for _, name := range []string{p.tight, p.slow} {
		s.guarded(name, func(d *appsv1.Deployment) {
			d.Annotations = map[string]string{"rightsizer/limits": "guaranteed"}
			d.Spec.Template.Spec.Containers[0] = sim.Container(app, fmt.Sprint("cpu=500m memory=", tightLimit), "cpu=2 memory=2Gi")
		})
	}
	s.fleet.Use(p.tight, app, func(at sim.Moment) (cores, bytes float64) {
		if p.killed.Load() && at.Limit >= memoryLimit {
			p.relieved.Store(true)
		}
		return dayCores, dayMemory
	})
	s.fleet.Use(p.slow, app, func(at sim.Moment) (cores, bytes float64) {
		if at.Limit >= memoryLimit {
			return dayCores, dayMemory
		}
		if p.failed.Load() {
			s.fail(fmt.Errorf("%s has a limit of %.0fMi again, though its trial has failed", p.slow, at.Limit/sim.Mi))
		}
		return dayCores, dayMemory / 2 // of the signs of harm, this one shows even in samples that are hours apart
	})
	return p
}

// tryLimits starts a pair, and returns the one whose trials are over, if there is one.
// A forbidden resize that is no relief waits five minutes of real time, so a pair that waits for one is given up.
func (s *soak) tryLimits() *pair {
	s.t.Helper()
	s.pairs = append(s.pairs, s.startPair())
	if len(s.pairs) <= trialRounds {
		return nil
	}
	p := s.pairs[len(s.pairs)-1-trialRounds]
	var postponed error
	s.must(sandbox.Await(s.ctx, func(ctx context.Context) error {
		err := s.trialsAreOver(ctx, p)
		if err != nil && (s.proxy.forbadeResize(p.tight) || s.proxy.forbadeResize(p.slow)) {
			postponed = err
			return nil
		}
		if err != nil { // disruptions have hidden too many samples
			err = errors.Join(err, s.fleet.Play(ctx, step, step))
		}
		return err
	}))
	if postponed != nil {
		s.t.Logf("A resize was forbidden, so a pair is given up: %.60s", postponed)
		s.remove(p.tight)
		s.remove(p.slow)
		return nil
	}
	return p
}

func (s *soak) trialsAreOver(ctx context.Context, p *pair) error {
	tight := s.onlyPod(p.tight).Spec.Containers[0].Resources.Limits
	if tight.Memory().Value() != tightLimit || tight.Cpu().Value() <= 2 {
		return fmt.Errorf("%s still has limits of %s and %s", p.tight, tight.Cpu(), tight.Memory())
	}
	vpa, err := s.cluster.VPA.AutoscalingV1().VerticalPodAutoscalers(s.fleet.Name).Get(ctx, p.slow, metav1.GetOptions{})
	if err != nil {
		return err
	}
	failed := slices.ContainsFunc(vpa.Status.Conditions, func(c vpav1.VerticalPodAutoscalerCondition) bool { return c.Reason == engine.TrialFailed })
	// Simulated days pass while a watch lags, so harm can be part of the history before its trial begins, and then passes it.
	if limit := s.fleet.PodMemoryMax(s.onlyPod(p.slow)); failed != (limit >= memoryLimit) {
		return fmt.Errorf("%s has a limit of %dMi, and the conditions %+v", p.slow, limit/sim.Mi, vpa.Status.Conditions)
	}
	p.failed.Store(failed)
	return nil
}

// killTight OOM-kills a pair's tight workload at its lowered limit.
func (s *soak) killTight(p *pair) {
	s.t.Helper()
	p.killed.Store(true)
	s.must(sandbox.Await(s.ctx, func(ctx context.Context) error {
		return s.fleet.tryStrike(ctx, p.tight, func(pod string) error {
			if err := s.fleet.BackdateResizes(ctx, pod); err != nil {
				return err
			}
			return s.fleet.OOMKill(ctx, pod, app, sim.Restarted)
		})
	}))
}

// endPair waits until the killed workload has room above its kill. Only after a long disruption may that be less than it declares.
func (s *soak) endPair(p *pair) {
	s.t.Helper()
	s.must(sandbox.Await(s.ctx, func(context.Context) error {
		if limit := s.fleet.PodMemoryMax(s.onlyPod(p.tight)); limit < tightLimit*6/5 {
			return fmt.Errorf("%s has a limit of %dMi after its kill", p.tight, limit/sim.Mi)
		}
		return nil
	}))
	s.remove(p.tight)
	s.remove(p.slow)
}

// tallyPairs counts the pairs that came to their kill, and among them the failed trials and the reliefs.
func (s *soak) tallyPairs() (killed, failed, relieved int) {
	for _, p := range s.pairs {
		if p.killed.Load() {
			killed++
		}
		if p.failed.Load() {
			failed++
		}
		if p.relieved.Load() {
			relieved++
		}
	}
	return killed, failed, relieved
}
