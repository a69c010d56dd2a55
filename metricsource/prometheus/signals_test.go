package prometheus_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rightsizer/rightsizer/internal/promtest"
	"github.com/rightsizer/rightsizer/metricsource/observed"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

// TestSignals has a store like Grafana's and Azure's, which lacks the reason of a container that stays ended.
func TestSignals(t *testing.T) {
	for _, kind := range promtest.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			end := time.Now().Add(-time.Minute).Truncate(5 * time.Minute) // VictoriaMetrics leaves out the last 30 seconds
			w := &world{kind: kind, start: end.Add(-time.Hour), end: end}
			w.url = promtest.New(t, kind, promtest.Options{Series: w.signals()}).URL
			t.Run("a child's kill counts once, at the limit", func(t *testing.T) { checkChildKills(t, w) })
			t.Run("a Job's kills are unknown without their reason", func(t *testing.T) { checkJobKillsUnread(t, w) })
			t.Run("peaks of many long names fit a query", func(t *testing.T) { checkLongNames(t, w) })
			t.Run("disk reads and throttling are the same live and in history", func(t *testing.T) { checkSignals(t, w) })
		})
	}
}

const longNames = 200

func (w *world) signals() []promtest.Series {
	at := w.start.Add(22 * time.Minute)
	pod := func(namespace, name string, c promtest.Container, owner promtest.Owner) promtest.Pod {
		c.Name, c.CPU, c.MemoryLimit = "app", promtest.Steady(0.5), 1024*mi
		c.Memory = promtest.Spike(300*mi, 700*mi, at.Add(10*time.Second), 8*time.Second)
		return promtest.Pod{
			Namespace: namespace, Name: name, From: w.start, To: w.end.Add(15 * time.Minute), Owners: []promtest.Owner{owner}, Containers: []promtest.Container{c},
		}
	}
	set := promtest.Owner{Kind: "StatefulSet", Name: "db"}
	pods := []promtest.Pod{
		pod("signals", "db-0", promtest.Container{ChildKills: []time.Time{at}, DiskReads: 40, ReadSize: 8192, Cache: promtest.Steady(200 * mi), CPULimit: 2, Throttled: 0.3}, set),
		pod("signals", "db-1", promtest.Container{ChildKills: []time.Time{at}, Kills: []time.Time{at.Add(time.Minute)}}, set),
		pod("signals", "export-b4c5d", promtest.Container{}, promtest.Owner{Kind: "Job", Name: "export"}),
	}
	for i := range longNames {
		name := fmt.Sprintf("%s%03d", strings.Repeat("x", 42), i)
		pods = append(pods, pod("long", name+"-0", promtest.Container{Cache: promtest.Steady(mi)}, promtest.Owner{Kind: "StatefulSet", Name: name}))
	}
	return slices.DeleteFunc(promtest.Stack().Series(pods...), func(s promtest.Series) bool { return s.Name == "kube_pod_container_status_terminated_reason" })
}

func checkChildKills(t *testing.T, w *world) {
	for _, peaks := range []prometheus.PeakQuery{prometheus.NoPeaks, prometheus.OnlyPeaks} {
		found := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "signals", Peaks: peaks})
		if s := found["db-0"]; s == nil || len(s.Kills) != 1 || s.Kills[0].Limit != 1024*mi || !s.Kills[0].Time.Equal(w.start.Add(25*time.Minute)) {
			t.Errorf("with the peaks %d, the container that lived on is %+v", peaks, s)
		}
		if s := found["db-1"]; peaks == prometheus.NoPeaks && len(s.Kills) != 1 {
			t.Errorf("a kill that both metrics show gave %+v", s.Kills)
		}
	}
}

func checkJobKillsUnread(t *testing.T, w *world) {
	client := w.client(t, nil)
	found := w.mustRead(t, client, prometheus.HistoryQuery{Namespace: "signals"})
	if job, replica := found["export-b4c5d"].KillsRead, found["db-1"].KillsRead; job || !replica {
		t.Errorf("kills count as read for the Job: %t, and for the StatefulSet: %t", job, replica)
	}
	missing, err := client.Missing(t.Context())
	if !slices.ContainsFunc(missing, func(m prometheus.MissingSeries) bool {
		return m.Metric == "kube_pod_container_status_terminated_reason"
	}) {
		t.Errorf("the missing series are %v, %v", missing, err)
	}
}

func checkLongNames(t *testing.T, w *world) {
	withPeak := 0
	for _, s := range w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "long", Peaks: prometheus.AllPeaks}) {
		if slices.ContainsFunc(s.Peaks, func(peak observed.Peak) bool { return peak.Memory > 690*mi }) {
			withPeak++
		}
	}
	if withPeak != longNames {
		t.Errorf("%d of %d pods have their peak", withPeak, longNames)
	}
}

func checkSignals(t *testing.T, w *world) {
	check := func(s observed.Signals, limit float64) {
		t.Helper()
		if !s.ReadsKnown || math.Abs(s.Reads-40) > 2 || math.Abs(s.Throttled/s.Periods-0.3) > 0.001 || s.CPULimit != limit || s.Span < 5*time.Minute {
			t.Errorf("got %+v", s)
		}
	}
	var live []observed.LiveSignals
	err := w.client(t, nil).Signals(t.Context(), func(s observed.LiveSignals) { live = append(live, s) })
	if err != nil || len(live) != 1 || live[0].Pod != "db-0" {
		t.Fatalf("got %v, %v", live, err)
	}
	check(live[0].Signals, 0)

	var past observed.Series
	query := prometheus.HistoryQuery{Namespace: "signals", From: w.start, To: w.end, Provisioned: true}
	err = w.client(t, nil).History(t.Context(), query, func(chunk observed.Chunk) error {
		past = chunk.Series[0]
		return nil
	})
	if err != nil || len(past.Signals) < 2 || len(past.Caches) != 1 {
		t.Fatalf("got %+v, %v", past, err)
	}
	for _, s := range past.Signals[1:] { // the first began before the pod
		check(s, 2)
	}
	if want := (observed.Cache{Bytes: 200 * mi, Anonymous: 300 * mi, Reads: 40 * 3600, ReadBytes: 40 * 3600 * 8192}); past.Caches[0] != want {
		t.Errorf("got %+v, want %+v", past.Caches[0], want)
	}
}
