package main

import (
	"testing"

	"github.com/rightsizer/rightsizer/internal/settings"
)

// outgrows is a 4Gi template that uses 500Mi, is shrunk after a day, and needs 1500Mi from the fourth day on.
func outgrows(s *scenario, p *program) {
	s.length, p.template, p.released = 4*day, guaranteed(4*gi), guaranteed(4*gi)
	p.load, p.factor, p.changed = step, 3, interval{from: 3 * day, to: never}
}

func underEachPolicy(t *testing.T, name string, longest seconds, changes ...func(*scenario, *program)) {
	for _, limits := range []settings.Limits{settings.Guaranteed, settings.Template, settings.Ratio} {
		t.Run(name+"/"+string(limits), func(t *testing.T) {
			s := service(append([]func(*scenario, *program){outgrows}, changes...)...)
			s.limits = limits
			r := simulate(s, newRightsizer(ours, false), nil)
			if r.longest > longest || r.mostFailures > mostFailures || r.tradedAt > 0 {
				t.Error(r)
			}
			s.length = 3 * day
			if s.defect == noDefect && s.task() == 0 && simulate(s, newRightsizer(ours, false), nil).memory > 0.8*newTrial(s).untouched.memory {
				t.Error("it was never shrunk")
			}
		})
	}
}

func TestEveryPodGetsItsSizeBack(t *testing.T) {
	rollsOut := func(s *scenario, _ *program) { s.rollouts = 36 * hour }
	underEachPolicy(t, "the first pod of a rollout", shortOutage, replicas(3), rollsOut)
	underEachPolicy(t, "a single replica", shortOutage, rollsOut)
	underEachPolicy(t, "mode Initial", shortOutage, replicas(3), inMode(initial), rollsOut)
	underEachPolicy(t, "a budget in mode Recreate", shortOutage, replicas(3), inMode(recreate), budget)
	underEachPolicy(t, "a budget and the cgroup bug", shortOutage, replicas(3), budget, func(s *scenario, _ *program) { s.cgroupBug = true })
	underEachPolicy(t, "a full quota", shortOutage, replicas(4), func(s *scenario, _ *program) { s.quota = limitQuota })
	underEachPolicy(t, "neighbours", shortOutage, replicas(3), func(s *scenario, _ *program) { s.greed = 1 })
	underEachPolicy(t, "a probe ends a program that exits cleanly", shortOutage, replicas(3), func(s *scenario, p *program) {
		s.exitsCleanly, p.quirk, p.share, p.hangs = true, heap, 0.75, true
	})
}

func TestReplicaThatIsKilledAtAnySizeAndThenForRealRecovers(t *testing.T) {
	for _, m := range []mode{inPlace, restartContainer, recreate} {
		underEachPolicy(t, string(m), shortOutage, replicas(3), inMode(m), func(s *scenario, p *program) {
			s.defect, s.defective = hog, interval{from: 30 * hour, to: p.changed.from}
		})
	}
}

func TestLoaderWhoseDataGrowsLosesTwoLoadsAtMost(t *testing.T) {
	for _, m := range []mode{inPlace, restartContainer, recreate} {
		underEachPolicy(t, string(m), longOutage+mostLostLoads*2*hour, replicas(3), inMode(m), func(_ *scenario, p *program) {
			p.quirk, p.task, p.factor = loader, 2*hour, 7
		})
	}
}

func TestFirstPodOfALargerReleaseIsNotKilled(t *testing.T) {
	s := service(outgrows, replicas(3), func(_ *scenario, p *program) { p.load, p.released = largerRelease, guaranteed(12*gi) })
	expect(t, "the count of failures", simulate(s, newRightsizer(ours, false), nil).failures, 0)
}
