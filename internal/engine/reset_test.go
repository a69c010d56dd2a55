package engine

import (
	"errors"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// incident has used 500Mi for three days, with a peak of 1000Mi on the first, and then 6000Mi for two hours, with a kill.
func incident(t *testing.T) (r *closedLoop, began time.Time) {
	r = newClosedLoop(t, app("100m/8000Mi", "/8000Mi")).inMode(vpav1.UpdateModeOff)
	r.serves(time.Hour, "100m/500Mi").serves(5*time.Minute, "100m/1000Mi").serves(3*day, "100m/500Mi")
	began = r.Now.Add(time.Minute)
	r.serves(2*time.Hour, "100m/6000Mi")
	r.Failures = append(r.Failures, r.failure(kuberules.OOMKill, 137))
	r.e.AddFailures(&r.Snapshot)
	return r.wantMemory(12000), began
}

func (r *closedLoop) wantMemory(wantMi int64) *closedLoop {
	r.t.Helper()
	same(r.t, "the memory target in Mi", memoryTarget(r.step().result), wantMi)
	return r
}

// tellsAgain offers the incident from the pods' status and from Prometheus.
func (r *closedLoop) tellsAgain(at time.Time) *closedLoop {
	r.Failures[0].ID++
	r.e.AddFailures(&r.Snapshot)
	series := []*observed.Series{{
		Pod: "gone", Container: "app", Points: []observed.Point{{Time: at, CPU: 0.1, Memory: 6000 * mi}},
		Kills: []observed.Kill{{Time: at.Add(3 * time.Minute), Request: 8000 * mi, Limit: 8000 * mi}},
		Peaks: []observed.Peak{{Time: at, Memory: 7000 * mi}},
	}}
	r.e.AddHistory(&Load{Step: 5 * time.Minute, Now: r.Now}, observed.Chunk{From: at.Add(-day), To: at}, series)
	r.e.AddPeaks(series)
	return r
}

func TestResetOfAStretchKeepsTheRest(t *testing.T) {
	r, began := incident(t)
	until := r.Now
	r.annotate("reset=" + settings.Reset{Since: began.Unix(), Until: until.Unix()}.String())
	same(t, "asked", memoryTarget(r.e.Recommend(&r.Snapshot)), 1300)
	same(t, "before the recommender has acted", r.e.Record("app").history.Held().Memory, 12000*mi)
	r.wantMemory(1300) // the earlier peak, which the incident had hidden
	same(t, "unsaved", r.e.Record("app").Unsaved(), NewRaise)
	r.annotate().restart().tellsAgain(until).serves(time.Hour, "100m/500Mi").wantMemory(1300)
	r.serves(5*time.Minute, "100m/2000Mi").wantMemory(2300)
}

func TestResetForgetsEverythingOnce(t *testing.T) {
	r, _ := incident(t)
	until, stale := r.Now, r.result.Status
	r.annotate("reset=" + settings.Reset{Until: until.Unix()}.String()).wantMemory(0)
	same(t, "unsaved", r.e.Record("app").Unsaved(), NewRaise)
	r.result.Status = stale // the recommender stops before it has written the status
	r.restart().tellsAgain(until).serves(time.Hour, "100m/200Mi").wantMemory(240).wantReason(vpav1.LowConfidence, "WarmingUp")
	r.serves(5*time.Minute, "100m/2000Mi").restart().serves(time.Hour, "100m/200Mi")
	record := r.e.Record("app")
	same(t, "the peak since", record.Seen().Peak, 2000*mi)
	same(t, "to be loaded", record.Missing(until.Add(-9*day), until), nil)
	entries := record.Journal().Entries()
	same(t, "the journal", [...]journal.Kind{entries[0].Kind, entries[len(entries)-1].Kind}, [...]journal.Kind{journal.Killed, journal.Reset})
	same(t, "entries", len(entries), 2)
}

func TestResetLeavesAYoungerHistoryAndWaitsForItsTime(t *testing.T) {
	r := oversized(t).serves(time.Hour, "100m/500Mi")
	r.annotate("warm-up=0s", "reset="+settings.Reset{Until: r.Now.Add(-day).Unix()}.String()).wantMemory(600)
	r.annotate("warm-up=0s", "reset="+settings.Reset{Until: r.Now.Add(time.Hour).Unix()}.String()).wantMemory(600)
	r.serves(2*time.Hour, "100m/200Mi").wantMemory(240)
}

func TestOpenTellsWhetherTheRecommenderHasActed(t *testing.T) {
	r := oversized(t).serves(time.Hour, "100m/500Mi")
	pending := func() bool {
		vpa := *r.VPA
		vpa.Status.Conditions = []vpav1.VerticalPodAutoscalerCondition{{Type: Braked, Reason: r.result.condition(Braked).Reason}}
		vpa.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
			{ContainerName: "app", Target: r.result.Status[0].Target.List(), UncappedTarget: r.result.Status[0].Uncapped.List()},
		}}
		stored, _ := r.e.Export()
		opened, err := Open(&vpa, ReadStatus(&vpa.Status), stored, Flags{}, &r.Snapshot)
		same(t, "error", err, nil)
		return opened.Pending
	}
	for _, setting := range []string{"pin=current", "pin=declared", "pin=none", "reset=" + settings.Reset{Until: r.Now.Unix()}.String()} {
		r.annotate(setting)
		same(t, setting+" before a pass", pending(), true)
		r.serves(5*time.Minute, "100m/500Mi")
		same(t, setting+" after it", pending(), false)
	}
}

func TestResetWithAMistypedYearHidesNoOther(t *testing.T) {
	r, began := incident(t)
	r.Levels = []settings.Level{{Object: "namespace shop", Annotations: map[string]string{settings.ResetAnnotation: "2062-01-15T00:00:00Z"}}}
	r.annotate("reset=" + settings.Reset{Since: began.Unix(), Until: r.Now.Unix()}.String()).wantMemory(1300)
	same(t, "errors", errors.Join(r.e.SettingErrors()...).Error(),
		`on namespace shop, annotation "rightsizer/reset"="2062-01-15T00:00:00Z": that time has not come yet; correct or remove it`)
}
