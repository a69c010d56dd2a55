package sizing

import (
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// burstable closes the loop from a memory request and a higher limit.
func (m *sim) burstable(request, limit int64) *sim {
	m.closed, m.p.Request, m.p.Limit = true, resource.Amounts{CPU: 100, Memory: request}, resource.Amounts{Memory: limit}
	m.h.Declare(m.p.Request, m.p.Limit)
	return m
}

// fills uses a share of the limit, and starts afresh every two days.
func (m *sim) fills(share float64, d time.Duration) *sim {
	return m.play(d, func() float64 {
		if m.age() > 2*days {
			m.started = m.now
		}
		return share * float64(m.p.Limit.Memory)
	})
}

func TestUsageThatFollowsTheLimitStopsAtTheCeiling(t *testing.T) {
	for _, ratio := range []int64{1, 2, 4, 16} {
		for _, share := range []float64{0.1, 0.25, 0.5, 0.75, 0.84, 0.87, 0.99} {
			m := newSim(t).burstable(2*gi/ratio, 2*gi).fills(share, 5*days).restart().fills(share, 25*days)
			if target := m.recommend().Target.Memory; target > 4*gi {
				t.Errorf("%v of a limit of %d times the request: the target is %dMi", share, ratio, target/mi)
			}
		}
	}
}

func TestLimitThatKeepsItsRatioStopsAtSixteenTimesTheAnchor(t *testing.T) {
	for _, share := range []float64{0.1, 0.95} {
		equal(t, "limit", newSim(t).burstable(128*mi, 2*gi).fills(share, 3*days).wantMemory(2048, 2048).p.Limit.Memory, 32*gi)
	}
}

func TestSmallRequestUnderALargeLimitFollowsItsUsage(t *testing.T) {
	newSim(t).burstable(128*mi, 2*gi).steady(1000*mi, 2*days).wantMemory(1200, 1200)
}

func TestDailyRunawayStopsAtTheCeiling(t *testing.T) {
	for _, every := range []time.Duration{days, 3 * days} {
		m := newSim(t).guaranteed(2 * gi)
		for range 30 * days / every {
			m.steady(400*mi, every).killed(m.p.Limit.Memory).update()
		}
		m.wantMemory(1024, 8192)
	}
}

func TestFreshContainerProvesItsSize(t *testing.T) {
	grown := func() *sim {
		m := newSim(t).guaranteed(gi)
		m.started = m.now.Add(-days)
		return m.play(4*days, func() float64 { return min(1000+10*(m.age()-days).Hours(), 1600) * mi })
	}
	equal(t, "without a restart", grown().steady(1600*mi, 3*days).need().Ceiling.Most, 2*gi)

	m := grown()
	m.started = m.now
	equal(t, "anchor during the trial", m.steady(1500*mi, 23*time.Hour).restart().need().Ceiling.Anchor, gi)
	equal(t, "anchor after it", m.steady(1500*mi, 2*time.Hour).need().Ceiling.Anchor, 1800*mi)
	equal(t, "anchor when the need has gone", m.steady(200*mi, 20*days).need().Ceiling.Anchor, gi)
}

func TestRaiseJustAfterAStartProvesNothing(t *testing.T) {
	m := newSim(t).guaranteed(gi)
	m.step = 2 * time.Minute
	for range 12 {
		m.started = m.now
		m.steady(0.95*float64(m.p.Limit.Memory), 2*days) // a heap that is sized at the start
	}
	m.wantMemory(2048, 2048)
}

func TestRolloutStartsTheTrialAgain(t *testing.T) {
	m := newSim(t).guaranteed(gi).peak(1000*mi).fills(0.95, time.Hour).wantMemory(2048, 2048)
	for range 6 {
		m.started = m.now
		m.revision++
		m.steady(1500*mi, 15*time.Hour)
	}
	equal(t, "anchor", m.need().Ceiling.Anchor, gi)
	equal(t, "anchor once one container has run for a day", m.steady(1500*mi, 10*time.Hour).need().Ceiling.Anchor, 1800*mi)
}

func TestCronJobsCompletedRunProvesItsSize(t *testing.T) {
	m, needs := newSim(t).guaranteed(gi), 800.0*mi
	m.p.CronJob = true
	for range 60 {
		for range 2 {
			m.run++
			m.started = m.wait(days).now
			m.steady(needs, 30*time.Minute)
		}
		needs *= 1.04
	}
	equal(t, "kills while it grew tenfold", m.kills, 0)
}

func TestWhatLiftsTheCeiling(t *testing.T) {
	cache := func(m *sim) *sim { return m.guaranteed(gi).fills(0.95, time.Hour) }
	most := func(memory string) vpav1.ContainerResourcePolicy {
		return vpav1.ContainerResourcePolicy{ContainerName: "*", MaxAllowed: list("1", memory)}
	}
	least := vpav1.ContainerResourcePolicy{ContainerName: "*", MinAllowed: list("1m", "1536Mi")}
	cache(newSim(t)).wantMemory(2048, 2048)
	cache(newSim(t, "container-recommendation-max-allowed-memory=64Gi")).wantMemory(2048, 2048)
	cache(newSim(t).in(vpav1.UpdateModeInPlaceOrRecreate, most("3Gi"))).wantMemory(3072, 3072)
	cache(newSim(t).in(vpav1.UpdateModeInPlaceOrRecreate, least)).wantMemory(3072, 3072)
	cache(newSim(t, "memory-growth-cap=false")).wantMemory(4096, 8192)
}

func TestTemplateThatRisesFarBelowTheTargetIsTheOwners(t *testing.T) {
	for now, want := range map[int64]int64{500 * mi: 0, 1400 * mi: 64 * mi} {
		c := ceiling{granted: 1536 * mi}
		c.redeclare(64*mi, now)
		if c.original != want {
			t.Errorf("after a rise to %dMi the earlier size counts as %dMi, want %dMi", now/mi, c.original/mi, want/mi)
		}
	}
}

func TestUsageThatNoLimitOfOursInvitedIsProven(t *testing.T) {
	check := func(name string, m *sim, limit int64, use func(*sim)) {
		t.Run(name, func(t *testing.T) {
			m.TB, m.p.Request.Memory, m.p.Limit.Memory = t, gi, limit
			m.h.Declare(m.p.Request, m.p.Limit)
			use(m.peak(500*mi).wantMemory(600, 1024).peak(500 * mi))
			m.wantMemory(10600, 12000)
		})
	}
	live := func(m *sim) { m.peak(10000 * mi) }
	check("no limit, once it is survived", newSim(t), 0, func(m *sim) { m.steady(500*mi, days).peak(10000*mi).wantMemory(2048, 2048).steady(500*mi, 2*time.Hour) })
	check("above the limit", newSim(t), gi, live)
	check("history without a limit", newSim(t), 0, func(m *sim) {
		m.h.Add(m.s, Sample{Time: epoch().Add(-days), Memory: 10000 * mi, Backfill: true})
	})
}

func TestCeilingThatCreepsRestartsNothing(t *testing.T) {
	m := newSim(t)
	m.p.Restarts, m.p.Request.Memory = true, 100*mi
	m.peak(200 * mi).need()
	capped := m.killed(2 * gi).recommend().Target.Memory
	m.p.Request.Memory = capped
	m.steady(200*mi, 7*time.Hour)
	for usage := 200.0; usage < 240; usage += 5 {
		equal(t, "target", m.peak(usage*mi).recommend().Target.Memory, capped)
	}
	equal(t, "target once the ceiling has risen by a quarter", m.peak(260*mi).steady(200*mi, 2*time.Hour).recommend().Target.Memory, 4*260*mi)
}

func TestSampleFromBeforeAShrinkProvesNothing(t *testing.T) {
	m := newSim(t).guaranteed(gi).fills(0.95, days)
	m.closed, m.p.Request.Memory, m.p.Limit.Memory = false, 1800*mi, 1800*mi
	equal(t, "anchor", m.restart().peak(1900*mi).need().Ceiling.Anchor, gi)
}

func TestCeilingLowersNothing(t *testing.T) {
	m := newSim(t).guaranteed(gi).fills(0.95, days).wantMemory(2048, 2048)
	m.h.Declare(resource.Amounts{Memory: 128 * mi}, resource.Amounts{Memory: 128 * mi})
	m.p.Request.Memory, m.p.Limit.Memory = 128*mi, 128*mi // as when no pod is left
	m.wantMemory(2048, 2048)
}

func TestNeverShrinkKeepsOnlyWhatTheCeilingAllowed(t *testing.T) {
	newSim(t, "never-shrink=true").guaranteed(gi).fills(0.95, days).steady(100*mi, 20*days).wantMemory(2048, 2048)
}

func TestRunawayWithoutALimitProvesNothing(t *testing.T) {
	m := newSim(t)
	m.p.Request.Memory = 256 * mi
	m.h.Declare(m.p.Request, m.p.Limit)
	m.steady(200*mi, 2*days).need()
	for usage := 1.0; usage < 10; usage++ {
		m.peak(usage*gi).wantMemory(512, 512)
	}
	m.h.AddEviction(1, m.now, 14*gi)
	m.steady(200*mi, days).wantMemory(512, 512)
}

func TestTrialProvesNothingThatLargerMarginsInvite(t *testing.T) {
	newSim(t, "memory-margin-fraction=0.5").guaranteed(gi).fills(0.8, 20*days).wantMemory(2048, 2048)
}
