// Package soak runs two replicas of the recommender on a real control plane
// through weeks of simulated time and every kind of disruption.
package soak

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rightsizer/rightsizer/hack/front"
	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

var (
	duration = flag.Duration("soak", 0, "How long to go on. With 0, each disruption strikes once.")
	seed     = flag.Uint64("seed", 1, "Decides the order of the disruptions, their moments and the churn.")
)

// past is how long ago simulated time begins. A run ends before it has caught up with the present.
const past = 40 * 365 * sim.Day

type soak struct {
	t      *testing.T
	ctx    context.Context // ends with the first broken invariant as its cause
	fail   context.CancelCauseFunc
	random *rand.Rand

	binary      string
	cluster     *sandbox.Cluster
	metrics     *sandbox.Metrics
	fleet       *fleet
	proxy       *proxy
	kubeconfigs [2]string
	replicas    *replicas
	rounds      int
	pairs       []*pair
}

func TestSoak(t *testing.T) {
	s := start(t)
	s.startReplicas(3 * time.Second)
	s.must(sandbox.Await(s.ctx, func(ctx context.Context) error { // through warm-up, however often a slow machine costs the lease
		return errors.Join(s.fleet.Play(ctx, sim.Day, step), s.fleet.usual(ctx))
	}))
	s.must(s.fleet.follow(s.ctx, s.fail))
	s.brake()

	// First leaders come and go. In a long run the other disruptions can cost the lease too.
	disruptions := lethalDisruptions()
	if *duration > 0 {
		disruptions = append(disruptions, passingDisruptions()...)
	}
	s.repeat(disruptions, func() {})

	// Then one process has to last, so that a leak can show.
	s.replicas.stop()
	s.startReplicas(time.Hour)
	s.run(disruption{"none", (*round).strain})
	leader, _, err := s.replicas.awaitPair(s.ctx)
	s.must(err)
	first, err := footprintOf(s.ctx, leader.Process)
	s.must(err)
	last := first
	s.repeat(passingDisruptions(), func() {
		last, err = awaitFlat(s.ctx, leader.Process, first)
		s.must(err)
	})

	// Never lowering a target would satisfy the ledgers, so see that all of it runs out.
	s.fleet.calm()
	s.must(s.fleet.Play(s.ctx, 21*sim.Day, 3*step))
	s.must(sandbox.Await(s.ctx, s.fleet.usual))
	s.replicas.stop()
	s.must(nil)

	made, published, evictions := s.fleet.tally()
	t.Logf("Seed %d: %d rounds in %.0f simulated days; %d of %d peaks and floors published, %d of them from evictions; the last leader went from %+v to %+v",
		*seed, s.rounds, (past-time.Since(s.fleet.Now())).Hours()/24, published, made, evictions, first, last)
	if published < made*2/3 || evictions == 0 {
		t.Error("too few were published for their keeping to have been tested")
	}
	killed, failed, relieved := s.tallyPairs()
	t.Logf("Of %d harmful limits, %d failed their trial; of as many kills at a lowered limit, %d brought the declared one back", killed, failed, relieved)
	if failed == 0 || relieved < killed/2 {
		t.Error("too few trials failed or pods were relieved for those to have been tested")
	}
}

func start(t *testing.T) *soak {
	s := &soak{t: t, random: rand.New(rand.NewPCG(*seed, 0))}
	s.ctx, s.fail = context.WithCancelCause(t.Context())
	s.proxy = newProxy(s.fail)
	var err error
	s.binary, err = sandbox.Build(s.ctx, sandbox.Race())
	s.must(err)
	s.cluster, err = sandbox.Start(s.ctx, sandbox.Options{})
	s.must(err)
	t.Cleanup(s.close)
	s.metrics, err = s.cluster.ServeMetrics(s.ctx)
	s.must(err)
	s.must(s.cluster.Create(s.ctx, sim.Node(soundNode, "cpu=1000 memory=4Ti")))
	simulator, err := sim.Start(s.ctx, s.cluster.Kube, s.metrics)
	s.must(err)
	namespace, err := simulator.Namespace(s.ctx, "soak", time.Now().Add(-past))
	s.must(err)
	s.fleet = &fleet{Namespace: namespace, cluster: s.cluster, floors: map[string]floor{}}
	s.allowPodWrites()
	s.must(s.fleet.create(s.ctx))
	for i := range s.kubeconfigs {
		s.kubeconfigs[i], err = front.Serve(s.ctx, s.cluster, func(apiServer http.Handler) http.Handler { return s.proxy.handler(i, apiServer) })
		s.must(err)
	}
	return s
}

func (s *soak) close() {
	if s.replicas != nil {
		for i := range s.replicas.processes {
			if p := s.replicas.processes[i].Load(); p != nil {
				if p.Kill(); s.t.Failed() {
					s.t.Logf("The log of replica %d ends:\n%s", i, p.Tail(15))
				}
			}
		}
		s.replicas.stop()
	}
	if err := s.cluster.Close(); err != nil {
		s.t.Error(err)
	}
}

// must ends the test if an invariant has been broken, or else if there is an error.
func (s *soak) must(err error) {
	s.t.Helper()
	if broken := context.Cause(s.ctx); broken != nil {
		err = broken
	}
	if err != nil {
		s.t.Fatalf("Seed %d, round %d: %v", *seed, s.rounds, err)
	}
}

// repeat runs all the disruptions in a random order, again and again for half of the duration.
func (s *soak) repeat(disruptions []disruption, after func()) {
	end, latest := time.Now().Add(*duration/2), s.fleet.Now().Add(past/3)
	for again := true; again; again = time.Now().Before(end) && s.fleet.Now().Before(latest) {
		for _, i := range s.random.Perm(len(disruptions)) {
			s.run(disruptions[i])
			after()
		}
	}
}

// round is two simulated days: one with a disruption, and one to recover.
type round struct {
	*soak
	leader  replica
	floor   *promise // of this round's kill
	tried   *pair    // whose trials are over; nil in the first rounds
	playing errgroup.Group
}

func (s *soak) run(f disruption) {
	s.t.Helper()
	s.rounds++
	s.t.Logf("Round %d, %s: %s", s.rounds, time.Now().Format(time.TimeOnly), f.name)
	r := &round{soak: s}
	// The rollout spares the workloads that are about to be killed.
	s.must(s.fleet.churn(s.ctx, (s.rounds-1)%workloads, (s.rounds+2+s.random.IntN(workloads-2))%workloads))
	s.rollBack()
	r.tried = s.tryLimits()
	if s.rounds%4 == 1 { // the recommender evicts one pod in five seconds at most
		s.strand()
	}
	var err error
	r.leader, _, err = s.replicas.awaitPair(s.ctx)
	s.must(err)
	f.strike(r)
	s.proxy.set(nil)
	s.must(r.playing.Wait())
	s.must(s.fleet.Play(s.ctx, sim.Day, step))
	s.must(s.fleet.awaitPublished(s.ctx, r.floor))
	if r.tried != nil {
		s.endPair(r.tried)
	}
}

// strain brings the round's OOM kills and peaks, and starts its first day.
func (r *round) strain() {
	var err error
	r.floor, err = r.fleet.strain(r.ctx, r.rounds%workloads)
	r.must(err)
	if r.tried != nil {
		r.killTight(r.tried)
	}
	r.playing.Go(func() error { return r.fleet.Play(r.ctx, sim.Day, step) })
}
