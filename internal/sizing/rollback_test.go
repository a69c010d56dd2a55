package sizing

import (
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// shrunk declares 4Gi and a core, and has been given 420Mi and 100m.
func shrunk(t *testing.T, replicas int) *sim {
	m := newSim(t).guaranteed(4 * gi)
	m.replicas, m.p.Request.CPU = replicas, 1000
	m.h.Declare(m.p.Request, m.p.Limit)
	return m.steady(350*mi, 2*days).wantMemory(420, 420)
}

func TestIdleServiceThatWakesUpIsRolledBack(t *testing.T) {
	m := newSim(t).guaranteed(4*gi).steady(30*mi, 26*time.Hour).wantMemory(100, 100)
	m.step = 2 * time.Minute
	equal(t, "kills", m.steady(2000*mi, 4*time.Minute).wantMemory(4096, 4096).steady(2000*mi, time.Hour).kills, 2)
	equal(t, "CPU is left alone", m.need().Rollback.Least, resource.Amounts{Memory: 4 * gi})
	m.restart().steady(2000*mi, 5*time.Hour).wantMemory(2400, 2400).wantState(Floored)
}

func TestKillAtARaisedSizeIsRolledBack(t *testing.T) {
	second := func(after time.Duration) *sim { return shrunk(t, 1).peak(gi).steady(350*mi, after).peak(gi) }
	second(5*time.Hour).wantMemory(4096, 4096)
	second(7 * time.Hour).wantState(NotRolledBack)
}

func TestCrashThatFollowsAKillIsRolledBack(t *testing.T) {
	rollback := shrunk(t, 1).killed(420*mi).restart().crashes(1, 1).wantMemory(4096, 4096).need().Rollback
	equal(t, "cause", rollback.Cause, RepeatedKills)
}

func TestFirstKillOfAGuaranteedContainerIsRolledBack(t *testing.T) {
	m, size := shrunk(t, 3), resource.Amounts{CPU: 100, Memory: 420 * mi}
	m.h.AddFailure(m.s, Failure{ID: 1, Time: m.now, Started: epoch(), Killed: true, Request: size, Limit: size})
	m.wantMemory(4096, 4096).wantState(Restoring)
}

func TestOneReplicaThatIsKilledAtAnySizeRaisesNoOther(t *testing.T) {
	floor := func(ownLimits bool, replicas ...uint32) int64 {
		m := shrunk(t, 5)
		for i, replica := range replicas {
			size := resource.Amounts{Memory: 4 * gi << i}
			at := m.now.Add(time.Duration(i) * time.Minute)
			m.h.AddFailure(m.s, Failure{ID: uint64(i + 1), Time: at, Killed: true, Request: size, Limit: size, Replica: replica, Replicas: 5})
		}
		m.p.Limits = Limits{Policy: settings.Guaranteed, Owned: ownLimits}
		return m.restart().need().KillFloor
	}
	equal(t, "the floor for one replica", floor(true, 7, 7, 7), 6*gi)
	equal(t, "the floor once another is killed", floor(true, 7, 7, 8), 24*gi)
	equal(t, "the floor where no replica can get a limit of its own", floor(false, 7, 7, 7), 24*gi)
}

func TestKillAtALimitThatWasRaisedAloneCountsAtThatLimit(t *testing.T) {
	m := newSim(t)
	m.h.Declare(memory(100*mi), memory(400*mi))
	equal(t, "raised alone", m.h.KillLevel(m.s, Failure{Request: memory(100 * mi), Limit: memory(800 * mi)}), 800*mi)
	equal(t, "raised with its request", m.h.KillLevel(m.s, Failure{Request: memory(200 * mi), Limit: memory(800 * mi)}), 200*mi)
	trimmed := Failure{Request: memory(1000 * mi), Limit: memory(3000 * mi), Started: time.Unix(1e9, 0), Time: time.Unix(1e9+15, 0)}
	equal(t, "trimmed, in its start", m.h.KillLevel(m.s, trimmed), 3000*mi)
	trimmed.Time = trimmed.Started.Add(time.Hour)
	equal(t, "trimmed, and later far below it", m.h.KillLevel(m.s, trimmed), 1000*mi)
}

func TestReplicasKilledTogetherAreNoRetry(t *testing.T) {
	m := shrunk(t, 3)
	for i := range 3 {
		m.h.AddFailure(m.s, Failure{ID: uint64(i), Time: m.wait(time.Second).now, Started: epoch(), Killed: true, Request: memory(420 * mi), Limit: memory(420 * mi)})
	}
	m.wantMemory(630, 630).wantState(NotRolledBack)
}

func TestWorkerWhoseTasksGrowFinishesThem(t *testing.T) {
	m := newSim(t).guaranteed(4 * gi)
	task := func(needs float64) (finished bool) {
		m.started = m.now
		for i, kills := 1, m.kills; i <= 12; i++ {
			if m.peak(needs * float64(i) / 12); m.kills > kills {
				return false
			}
		}
		return true
	}
	for range 72 {
		task(1000 * mi)
	}
	equal(t, "growth", m.need().Growth, Growth{})
	for range 24 {
		task(3000 * mi)
	}
	if m.kills > 2 {
		t.Errorf("%d tasks were lost", m.kills)
	}
}

func TestRefusalToStartIsRolledBackAndLeavesAFloor(t *testing.T) {
	m := newSim(t).guaranteed(gi).steady(350*mi, 5*days).wantMemory(420, 420)
	m.crashes(1, 1).wantMemory(420, 420).restart().crashes(1, 1).wantMemory(1024, 1024)
	want := Rollback{
		State: Restoring, Cause: CrashLoop, ExitCode: 1, Until: m.now.Add(6 * time.Hour),
		Failed: resource.Amounts{CPU: 100, Memory: 420 * mi}, Least: resource.Amounts{CPU: 100, Memory: gi},
	}
	equal(t, "rollback", m.update().restart().steady(350*mi, 5*time.Hour).need().Rollback, want)
	m.steady(350*mi, 13*days).restart().wantMemory(840, 840).wantState(Floored)
	m.steady(350*mi, days).wantMemory(420, 420).wantState(NotRolledBack)
}

func TestFloorLastsTwiceAsLongAtEachRepeat(t *testing.T) {
	m := shrunk(t, 1)
	m.step = 6 * time.Hour
	for _, lasts := range []time.Duration{14 * days, 28 * days, 56 * days, 112 * days, 112 * days} {
		m.crashes(3, 1).update().steady(350*mi, lasts-days).wantMemory(840, 840).steady(350*mi, 2*days).wantMemory(420, 420)
	}
}

func TestCrashLoopRestoresCPUAtOnce(t *testing.T) {
	r := shrunk(t, 1).in(vpav1.UpdateModeRecreate).crashes(3, 1).recommend()
	equal(t, "lowerBound", r.Lower, resource.Amounts{CPU: 1000, Memory: 4 * gi})
}

func TestCrashCountsOnce(t *testing.T) {
	m := shrunk(t, 1).crashes(1, 1)
	revision := m.restart().h.Revision()
	equal(t, "revision", m.crash(1).crash(1).wantState(NotRolledBack).h.Revision(), revision)
}

func TestCrashesAtTheDeclaredSizeEndTheRollback(t *testing.T) {
	m := shrunk(t, 3).crashes(3, 1, 2, 3).wantState(Restoring).update()
	m.crashes(3, 1, 2, 3).restart().wantState(Waiting)
	m.steady(350*mi, 20*time.Minute).wantMemory(4096, 4096)
	m.steady(350*mi, 15*time.Minute).wantMemory(420, 420).wantState(NotRolledBack)
	m.crashes(3, 1, 2, 3).wantState(Restoring)
}

func TestLaterOutageDoesNotUndoACure(t *testing.T) {
	m := shrunk(t, 1).crashes(3, 1).update().steady(350*mi, time.Hour)
	m.crashes(6, 1).steady(350*mi, days).wantMemory(840, 840)
}

func TestScatteredCrashes(t *testing.T) {
	scatter := func(m *sim, crashes int, every time.Duration) *sim {
		for range crashes {
			m.steady(350*mi, every).crash(1).update()
		}
		return m
	}
	scatter(shrunk(t, 1), 9, 2*days).wantState(NotRolledBack)
	scatter(scatter(shrunk(t, 20), 4, 8*time.Hour).wantState(NotRolledBack), 1, time.Hour).wantState(Restoring)

	cured := scatter(shrunk(t, 1), 3, 20*time.Hour)
	cured.steady(350*mi, 71*time.Hour).wantMemory(4096, 4096).steady(350*mi, 2*time.Hour).wantMemory(840, 840)
}

func TestNoRollbackBeyondMaxAllowed(t *testing.T) {
	m := shrunk(t, 1).in(vpav1.UpdateModeInPlaceOrRecreate, vpav1.ContainerResourcePolicy{ContainerName: "*", MaxAllowed: list("500m", "1Gi")})
	m.crashes(3, 1).wantMemory(1024, 1024).update().crashes(3, 1).wantState(Waiting)
}

func TestNoRollbackWithoutADeclaredSize(t *testing.T) {
	m := newSim(t).steady(350*mi, 2*days)
	m.p.Request = resource.Amounts{CPU: 100, Memory: 420 * mi}
	m.crashes(5, 1).wantState(NotRolledBack).wantMemory(420, 420)
}

func TestRollbackRestoresTheRequestAndTheLimit(t *testing.T) {
	type r = resource.Amounts
	check := func(name string, declaredRequest, declaredLimit, request, limit, want int64) {
		m := newSim(t).steady(50*mi, 2*days)
		m.h.Declare(r{Memory: declaredRequest}, r{Memory: declaredLimit})
		m.p.Request.Memory, m.p.Limit.Memory = request, limit
		equal(t, name, m.crashes(3, 1).recommend().Target.Memory, want)
	}
	check("the limit keeps its ratio", 512*mi, 2*gi, 100*mi, 400*mi, 512*mi)
	check("the admission policy made it the request", 512*mi, 2*gi, 100*mi, 100*mi, 2*gi)
	check("there is no limit", 512*mi, 0, 100*mi, 0, 512*mi)
}

func TestCronJobsNextRunIsARetry(t *testing.T) {
	run := func(m *sim, needs float64) *sim {
		m.run++
		m.started = m.wait(days).now
		return m.steady(50*mi, 20*time.Minute).peak(needs)
	}
	job := func() *sim {
		m := newSim(t).guaranteed(4 * gi)
		m.p.CronJob = true
		return run(run(run(m, 50*mi), 50*mi), 50*mi).wantMemory(100, 100)
	}
	equal(t, "lost runs", run(run(run(run(job(), 3*gi), 3*gi), 3*gi), 3*gi).kills, 2)
	run(run(run(job(), 3*gi), 50*mi), 3*gi).wantState(NotRolledBack)
}

func TestCronJobThatAlwaysFailsIsRolledBackOnce(t *testing.T) {
	m, rollbacks := newSim(t).guaranteed(4*gi), 0
	m.p.CronJob = true
	for i := range 30 {
		m.run++
		m.started = m.wait(days).now
		before := m.steady(50*mi, 20*time.Minute).need().Rollback.State
		if i >= 3 && m.crash(uint32(i)).update().need().Rollback.State == Restoring && before != Restoring {
			rollbacks++
		}
	}
	equal(t, "rollbacks", rollbacks, 1)
	m.wantState(Waiting)
}

func TestLoopOfOneReplicaKeepsTheDeclaredSizeAndLeavesNoFloor(t *testing.T) {
	m := shrunk(t, 200)
	m.step = 2 * time.Minute
	for range 600 {
		m.crashes(1, 7).peak(350 * mi)
	}
	m.restart().wantMemory(4096, 4096).wantState(Waiting)
	m.steady(350*mi, time.Hour).wantMemory(420, 420).wantState(NotRolledBack)
}

func TestFloorsOutlastAFloodOfFailures(t *testing.T) {
	m := shrunk(t, 1).crashes(3, 1).update().steady(350*mi, days).killed(700 * mi)
	for range 3 * maxFailures {
		m.steady(350*mi, time.Hour).killed(100 * mi)
	}
	n := m.restart().need()
	equal(t, "entries", len(m.h.failures.log), maxFailures-1)
	equal(t, "the highest kill", n.Steps.Find(resource.Memory, OOMFloor).Base, 700*mi)
	equal(t, "the floor of the crash loop", n.Rollback.Least.CPU, 200)
}
