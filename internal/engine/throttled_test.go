package engine

import (
	"testing"
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// bursts has a program that is throttled under any CPU limit below so many millicores, which its mean usage does not show.
// Its signals are rates over five minutes, so they lag behind a resize.
func (l *labelled) bursts(needs int64, d time.Duration) *labelled {
	lastThrottled := map[string]time.Time{}
	for range d / time.Minute {
		l.lives(time.Minute)
		for _, p := range l.Pods {
			if p.Containers[0].ActualLimit.CPU < needs {
				lastThrottled[p.Name] = l.Now
			}
			signals := observed.Signals{Span: 5 * time.Minute, Periods: 10}
			if l.Now.Sub(lastThrottled[p.Name]) <= signals.Span {
				signals.Throttled = 3
			}
			l.e.AddSignals(p.Name, "app", signals)
		}
	}
	return l
}

func (l *labelled) hasCPULimit(millicores int64) *labelled {
	l.t.Helper()
	for _, p := range l.Pods {
		same(l.t, "the CPU limit of "+p.Name, p.Containers[0].ActualLimit.CPU, millicores)
	}
	return l
}

func underLimitRange(t *testing.T, most string) *labelled {
	l := newLabelled(t, "100m/500Mi", app("200m/1Gi", "500m/1Gi"))
	l.limitRange(kuberules.LimitRange{Max: amounts(most)})
	return l
}

func TestCPULimitThatMustStayIsRaisedUntilItNoLongerThrottles(t *testing.T) {
	l := underLimitRange(t, "8/").lives(2 * day).hasCPULimit(500)
	l.bursts(1800, time.Hour).hasCPULimit(2000).wantReason(Throttled, "")
	l.restart()
	l.quiet(0, func() { l.lives(13 * day) })
	size, notes := l.patched()
	same(t, "the limit of a patch", size.Limit.CPU, 2000)
	wantPhrase(t, notes, "CPU has a limit of 2, not 500m, because it has been throttled at 1.")
	l.rollOut().lives(time.Minute).hasCPULimit(2000).lives(2 * day).hasCPULimit(500)
}

func TestThrottlingRaisesALimitWhoseRequestIsLeftToAnHPA(t *testing.T) {
	l := underLimitRange(t, "8/")
	l.withHPA(3, 10, kuberules.Utilisation{Resource: resource.CPU, Percent: 70})
	l.lives(2*day).bursts(900, time.Hour).has("app", "200m/600Mi 1/600Mi")
}

func TestThrottlingInStoredHistoryRaisesTheLimitAtOnce(t *testing.T) {
	underLimitRange(t, "8/").past(observed.Signals{Periods: 10, Throttled: 3, CPULimit: 0.5}).lives(2 * time.Minute).hasCPULimit(1000)
	for _, harmless := range []observed.Signals{{Periods: 10, Throttled: 0.3, CPULimit: 0.5}, {Periods: 0.1, Throttled: 0.05, CPULimit: 0.5}, {Periods: 10, Throttled: 3}} {
		underLimitRange(t, "8/").past(harmless).lives(2 * time.Minute).hasCPULimit(500)
	}
}

func TestThrottledStartRaisesNothing(t *testing.T) {
	underLimitRange(t, "8/").lives(2*day).rollOut().bursts(1800, 10*time.Minute).lives(time.Hour).hasCPULimit(500)
}

func TestCPULimitThatMayNotRiseIsNamed(t *testing.T) {
	underLimitRange(t, "600m/").bursts(1800, time.Hour).hasCPULimit(600).wantReason(Throttled, "LimitRange", "a CPU limit of 600m")

	kept := newLabelled(t, "100m/500Mi", app("200m/1Gi", "500m/1Gi"))
	kept.pod.Annotations = map[string]string{"rightsizer/keep-cpu-limit": "true"}
	kept.run(kept.pod)
	kept.rollOut().bursts(1800, time.Hour).hasCPULimit(500).wantReason(Throttled, "LimitKept", "rightsizer/keep-cpu-limit")
	kept.lives(25*time.Hour).wantReason(Throttled, "")

	newLabelled(t, "100m/500Mi", app("200m/1Gi", "500m/1Gi")).bursts(1800, time.Hour).hasCPULimit(16000).wantReason(Throttled, "")
}

func TestCPULimitThatFollowsItsRequestGoesBackWhenItThrottles(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("3500m/1Gi", "3500m/1Gi")).lives(2 * day).hasCPULimit(1001)
	l.bursts(3000, time.Hour).hasCPULimit(3500).wantReason(Throttled, "")
	l.bursts(5000, time.Hour).hasCPULimit(3500).wantReason(Throttled, "FollowsRequest")
}
