package prometheus_test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rightsizer/rightsizer/internal/promtest"
	"github.com/rightsizer/rightsizer/metricsource/observed"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

// exportedLayouts has, by namespace, the labels that a job without honor_labels gives kube-state-metrics.
var exportedLayouts = map[string]map[string]string{
	"honoured":           nil,
	"exported":           {"namespace": "honoured", "pod": "kube-state-metrics-0", "container": "kube-state-metrics"},
	"exported-namespace": {"namespace": "monitoring"},
	"exported-pod":       {"pod": "kube-state-metrics-0"},
}

var scrapeIntervals = []time.Duration{3 * time.Minute, 5 * time.Minute, 10 * time.Minute}

// killedPod is a Rollout's pod with a peak between scrapes, which is killed at 1000Mi two hours into the day.
func (w *world) killedPod(namespace, name string, sidecar bool) promtest.Pod {
	c := steady(0)
	c[0].Memory, c[0].Cache = promtest.Spike(300*mi, 700*mi, w.start.Add(80*time.Minute+20*time.Second), 3*time.Second), promtest.Steady(0)
	c[0].MemoryLimit, c[0].Kills, c[0].Sidecar = 1000*mi, []time.Time{w.start.Add(122 * time.Minute)}, sidecar
	return promtest.Pod{
		Namespace: namespace, Name: name + "-7d4b9c8f6d-x2k4p", From: w.start.Add(time.Hour), To: w.start.Add(3 * time.Hour), Containers: c,
		Owners: []promtest.Owner{{Kind: "ReplicaSet", Name: name + "-7d4b9c8f6d"}, {Kind: "Rollout", Name: name}},
	}
}

// madePods are pods that no built-in controller names.
func (w *world) madePods() []promtest.Pod {
	pod := func(name string, labels map[string]string, owners ...promtest.Owner) promtest.Pod {
		return promtest.Pod{Namespace: "made", Name: name, Labels: labels, Owners: owners, From: w.start, To: w.start.Add(time.Hour), Containers: steady(mi)}
	}
	return []promtest.Pod{
		pod("shop-3-k9x7z", nil, promtest.Owner{Kind: "ReplicationController", Name: "shop-3"}, promtest.Owner{Kind: "DeploymentConfig", Name: "shop"}),
		pod("a1f0-b4c5d", nil, promtest.Owner{Kind: "Job", Name: "a1f0"}, promtest.Owner{Kind: "ScaledJob", Name: "resize"}),
		pod("extract-91", map[string]string{"dag_id": "nightly"}),
	}
}

func (w *world) evidence() []promtest.Series {
	all := promtest.Stack().Series(w.madePods()...)
	for namespace, labels := range exportedLayouts {
		install := promtest.Stack()
		if labels != nil {
			install.Exported, install.KubeState = labels, map[string]string{"job": "kube-state-metrics"}
		}
		all = append(all, install.Series(w.killedPod(namespace, "web"+namespace, false), w.killedPod(namespace, "mesh"+namespace, true))...)
	}
	for _, interval := range scrapeIntervals {
		install := promtest.Stack()
		install.Interval = interval
		all = append(all, install.Series(promtest.Pod{
			Namespace: "sparse", Name: fmt.Sprint("every-", interval.Minutes()), Containers: steady(mi),
			From: w.start.Add(17 * time.Second), To: w.start.Add(6 * time.Hour),
		})...)
	}
	// kube-state-metrics is installed late in the day.
	for _, s := range promtest.Stack().Series(promtest.Pod{Namespace: "late", Name: "db-0", From: w.start, To: w.end, Containers: steady(mi)}) {
		if strings.HasPrefix(s.Name, "kube_") {
			s = scrapedFrom(w.end.Add(-6*time.Hour), s)
		}
		all = append(all, s)
	}
	return all
}

var honoured = prometheus.HistoryQuery{Namespace: "honoured", Peaks: prometheus.HighestPeaks}

// through returns a reader whose requests meet a failure.
func (w *world) through(t *testing.T, failure promtest.Failure) *prometheus.Client {
	t.Helper()
	proxy := promtest.NewProxy(t, w.url, nil)
	proxy.Inject(failure)
	return w.client(t, func(c *prometheus.Config) { c.Address = proxy.URL })
}

func checkKubeStateLayouts(t *testing.T, w *world) {
	kill := []observed.Kill{{Time: w.start.Add(125 * time.Minute), Limit: 1000 * mi, Usage: 300 * mi}}
	for namespace := range exportedLayouts {
		rollouts := []observed.Workload{{Kind: "Rollout", Name: "web" + namespace}, {Kind: "Rollout", Name: "mesh" + namespace}}
		for _, narrowed := range [][]observed.Workload{nil, rollouts} {
			found := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: namespace, Workloads: narrowed, Peaks: prometheus.AllPeaks})
			if len(found) != 2 {
				t.Fatalf("%s: got %d pods, want 2", namespace, len(found))
			}
			for _, s := range found {
				peak, _ := highest(s.Peaks)
				if !cmp.Equal(s.Kills, kill) || !s.KillsRead || !s.PeaksRead || peak.Memory != 700*mi || !slices.Contains(rollouts, s.Workload()) {
					t.Errorf("%s: %s of %v has the kills %v (read: %t) and the peak %v (read: %t)",
						namespace, s.Pod, s.Owners, s.Kills, s.KillsRead, peak, s.PeaksRead)
				}
			}
		}
	}
}

func checkUnreadKills(t *testing.T, w *world) {
	for namespace, want := range map[string]bool{"stack": true, "no-kube-state": false} {
		if s := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: namespace})["web-db-12"]; s.KillsRead != want || s.PeaksRead {
			t.Errorf("%s: kills read: %t, peaks read: %t", namespace, s.KillsRead, s.PeaksRead)
		}
	}
	var read []bool
	query := prometheus.HistoryQuery{Namespace: "late", From: w.start, To: w.end, NewestFirst: true}
	err := w.client(t, nil).History(t.Context(), query, func(chunk observed.Chunk) error {
		read = append(read, chunk.Series[0].KillsRead)
		return nil
	})
	if err != nil || !slices.Equal(read, []bool{true, false}) {
		t.Errorf("kills read, newest first: %v, %v; want them only since kube-state-metrics was installed", read, err)
	}
	// An allow list keeps the restarts and drops their reasons.
	empty := promtest.Answer(http.StatusOK, `{"status":"success","data":{"result":[]}}`)
	for _, s := range w.mustRead(t, w.through(t, promtest.When("terminated_reason", empty)), honoured) {
		if s.KillsRead {
			t.Errorf("%s: kills count as read without their reasons", s.Pod)
		}
	}
}

func checkSparseScrapes(t *testing.T, w *world) {
	found := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "sparse"})
	for _, interval := range scrapeIntervals {
		points := found[fmt.Sprint("every-", interval.Minutes())].Points
		for _, point := range points[2 : len(points)-2] {
			if !math.IsNaN(point.Memory) && !(math.Abs(point.CPU-0.5) < 0.001) {
				t.Fatalf("scraped every %s: got %v, want half a core", interval, point)
			}
		}
		if last := points[len(points)-1].Time; last.After(w.start.Add(6*time.Hour + interval)) {
			t.Errorf("scraped every %s: there is a point %s after the pod's end", interval, last.Sub(w.start)-6*time.Hour)
		}
	}
}

func checkCustomOwners(t *testing.T, w *world) {
	custom := []observed.Workload{{Kind: "DeploymentConfig", Name: "shop"}, {Kind: "ScaledJob", Name: "resize"}}
	for _, client := range []*prometheus.Client{w.client(t, nil), w.through(t, promtest.ChangeCase(strings.ToLower))} {
		found := w.mustRead(t, client, prometheus.HistoryQuery{Namespace: "made", Workloads: custom})
		if got := []observed.Workload{found["shop-3-k9x7z"].Workload(), found["a1f0-b4c5d"].Workload()}; !slices.Equal(got, custom) {
			t.Errorf("the owners are %v, want %v", got, custom)
		}
		if got := found["extract-91"].Labels; !cmp.Equal(got, map[string]string{"dag_id": "nightly"}) || found["a1f0-b4c5d"].Labels != nil {
			t.Errorf("the task's labels are %v, and the run's %v", got, found["a1f0-b4c5d"].Labels)
		}
	}
}

func checkQuirks(t *testing.T, w *world) {
	want := w.mustRead(t, w.client(t, nil), honoured)
	// The namespace "live" begins at w.end. Stores differ on a series at the very end of a range, if that is midnight.
	until := w.end.Add(time.Hour)
	namespaces, err := w.client(t, nil).Namespaces(t.Context(), w.start, until)
	if err != nil {
		t.Fatal(err)
	}
	for _, quirk := range []promtest.Failure{promtest.NoLabelAPI, promtest.ChangeCase(strings.ToLower), promtest.ChangeCase(strings.ToUpper)} {
		client := w.through(t, quirk)
		wantSame(t, want, w.mustRead(t, client, honoured))
		if got, err := client.Namespaces(t.Context(), w.start, until); err != nil || !slices.Equal(got, namespaces) {
			t.Errorf("the namespaces are %v, %v; want %v", got, err, namespaces)
		}
	}
}

func checkRetries(t *testing.T, w *world) {
	want := w.mustRead(t, w.client(t, nil), honoured)
	var seen atomic.Int64
	passing := []promtest.Failure{promtest.Answer(502, ""), promtest.HangUp, promtest.Answer(429, ""), promtest.Partial, promtest.Answer(503, "")}
	wantSame(t, want, w.mustRead(t, w.through(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if n := int(seen.Add(1)); n%7 == 1 {
			passing[n/7%len(passing)](w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}), honoured))

	// busy answers the first request with a Retry-After, and fails the test if another comes before then.
	busy := func(pause time.Duration, header func(until time.Time) string) promtest.Failure {
		until := sync.OnceValue(func() time.Time { return time.Now().Add(pause) })
		var told atomic.Bool
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !told.Swap(true) {
				w.Header().Set("Retry-After", header(until()))
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			if early := time.Until(until()); early > 0 {
				t.Errorf("a request came %s before the time of Retry-After", early)
			}
			next.ServeHTTP(w, r)
		}
	}
	wantSame(t, want, w.mustRead(t, w.through(t, busy(time.Second, func(time.Time) string { return "1" })), honoured))
	asDate := func(until time.Time) string { return until.Add(time.Second).UTC().Format(http.TimeFormat) }
	wantSame(t, want, w.mustRead(t, w.through(t, busy(time.Second, asDate)), honoured))

	client := w.through(t, busy(time.Hour, func(time.Time) string { return "3600" }))
	for range 2 { // longer than the timeout: it fails at once, and asks nothing more
		_, err := w.read(t, client, honoured)
		wantFailure(t, err, prometheus.Unavailable, "429")
	}
}

func checkOptionalParts(t *testing.T, w *world) {
	type evidence struct{ Kills, Owners, Peaks bool }
	check := func(query string, code int, want evidence) {
		proxy := promtest.NewProxy(t, w.url, nil)
		proxy.Inject(promtest.When(query, promtest.Answer(code, "no")))
		client := w.client(t, func(c *prometheus.Config) { c.Address, c.Timeout = proxy.URL, 1500*time.Millisecond })
		found := w.mustRead(t, client, honoured)
		for _, s := range found {
			if got := (evidence{Kills: s.KillsRead, Owners: s.Owners != nil, Peaks: s.PeaksRead}); got != want || len(s.Points) < 24 {
				t.Errorf("with %d for %s: %d points and %+v, want %+v", code, query, len(s.Points), got, want)
			}
		}
		if len(found) != 2 {
			t.Errorf("with %d for %s: got %d pods, want 2", code, query, len(found))
		}
	}
	check("kube_", http.StatusForbidden, evidence{})
	check("status_terminated_reason", http.StatusInternalServerError, evidence{Owners: true, Peaks: true})
	check("container_memory_cache", http.StatusBadRequest, evidence{Kills: true, Owners: true})
	check("count by", http.StatusNotImplemented, evidence{Kills: true, Owners: true, Peaks: true})
}

func checkMissing(t *testing.T, w *world) {
	check := func(client *prometheus.Client, want string) {
		t.Helper()
		missing, err := client.Missing(t.Context())
		var got []string
		for _, m := range missing {
			got = append(got, m.Metric)
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
	}
	check(w.client(t, nil), "")
	check(w.through(t, promtest.When("kube_pod_owner", promtest.Answer(http.StatusForbidden, ""))), "kube_pod_owner")
	check(w.client(t, func(c *prometheus.Config) { c.Selector = "cluster=ours" }),
		"kube_pod_container_status_restarts_total kube_pod_owner kube_replicaset_owner kube_pod_container_resource_limits "+
			"container_memory_max_usage_bytes container_memory_cache container_start_time_seconds container_oom_events_total container_fs_reads_total "+
			"container_fs_reads_bytes_total container_memory_rss container_cpu_cfs_periods_total container_cpu_cfs_throttled_periods_total")
	_, err := w.client(t, func(c *prometheus.Config) { c.Selector = "cluster=typo" }).Missing(t.Context())
	wantFailure(t, err, prometheus.NoSeries, "--prometheus-selector")
}
