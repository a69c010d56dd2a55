package prometheus_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rightsizer/rightsizer/metricsource/observed"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

// checkOwners: pods that are long gone lead to their workload and to no other.
func checkOwners(t *testing.T, w *world) {
	for _, namespace := range []string{"stack", "community", "no-kube-state"} {
		all := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: namespace})
		for _, pod := range w.gonePods(namespace) {
			top := observed.Workload(pod.Owners[len(pod.Owners)-1])
			narrowed := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: namespace, Workloads: []observed.Workload{top}})
			for _, found := range []history{all, narrowed} {
				var got []string
				for _, s := range found {
					if s.Workload().Name == top.Name {
						got = append(got, s.Pod)
					}
				}
				if !slices.Equal(got, []string{pod.Name}) {
					t.Errorf("%s: %v got the pods %v, want %s", namespace, top, got, pod.Name)
				}
			}
		}
		if got := all["nightly-29456789-q7w2x"].Job(); got != "nightly-29456789" {
			t.Errorf("%s: the run is %q", namespace, got)
		}
	}
}

func checkOwnersBeatNames(t *testing.T, w *world) {
	found := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "lookalike"})
	if found["db-0"].Workload() != (observed.Workload{Kind: "Pod", Name: "db-0"}) {
		t.Error("a bare pod was given to the StatefulSet that its name suggests")
	}
	if found["worker-a"].Workload() != (observed.Workload{Kind: "Pool", Name: "blue"}) {
		t.Error("a custom controller did not get its pod")
	}
}

func checkPeaks(t *testing.T, w *world) {
	for _, step := range []time.Duration{5 * time.Minute, time.Hour} {
		client := w.client(t, func(c *prometheus.Config) { c.HistoryStep = step })
		peak := 0.0
		for _, point := range w.mustRead(t, client, prometheus.HistoryQuery{Namespace: "clean"})["app-0"].Points {
			peak = max(peak, point.Memory)
		}
		if peak != 900*mi {
			t.Errorf("at steps of %s the peak is %vMi, want the 900Mi of one minute", step, peak/mi)
		}
	}
}

func checkShortRun(t *testing.T, w *world) {
	points := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "brief"})["sync-29456789-q7w2x"].Points
	if len(points) != 1 || !(math.Abs(points[0].CPU-0.5) < 0.001) {
		t.Errorf("got %v, want one point at half a core", points)
	}
}

func checkEveryStepOnce(t *testing.T, w *world) {
	for _, newestFirst := range []bool{false, true} {
		points := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "clean", NewestFirst: newestFirst})["app-0"].Points
		if len(points) != 288 {
			t.Fatalf("a day has %d points, want 288", len(points))
		}
		for i, point := range points {
			if want := w.start.Add(time.Duration(i+1) * 5 * time.Minute); !point.Time.Equal(want) || math.Abs(point.CPU-0.5) > 0.001 {
				t.Fatalf("point %d is %v, want half a core at %v", i, point, want)
			}
		}
	}
}

func checkDirtyData(t *testing.T, w *world) {
	clean := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "clean"})
	dirty := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "dirty"})
	if len(dirty) != 1 {
		t.Errorf("got %d pods, want 1", len(dirty))
	}
	if diff := cmp.Diff(clean["app-0"].Points, dirty["app-0"].Points, cmpopts.EquateApprox(0.001, 0)); diff != "" {
		t.Errorf("clean (-) and dirty (+) differ:\n%s", diff)
	}
}

func checkKills(t *testing.T, w *world) {
	at := func(d time.Duration) time.Time { return w.start.Add(d) }
	want := map[string][]observed.Kill{
		"twice-0": {
			{Time: at(3*time.Hour + 5*time.Minute), Request: 200 * mi, Limit: 256 * mi, Usage: 250 * mi},
			{Time: at(12 * time.Hour), Request: 200 * mi, Limit: 256 * mi, Usage: 250 * mi}, // where two chunks meet
		},
		"at-birth-0":          {{Time: at(5*time.Hour + 5*time.Minute), Request: 200 * mi, Limit: 256 * mi, Usage: 250 * mi}},
		"job-29456789-q7w2x":  {{Time: at(7*time.Hour + 5*time.Minute), Limit: 64 * mi}},
		"before-retention-0":  nil,
		"crashed-afterward-0": nil,
	}
	found := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "kills"})
	for pod, kills := range want {
		var got []observed.Kill
		if s := found[pod]; s != nil {
			got = s.Kills
		}
		if diff := cmp.Diff(kills, got); diff != "" {
			t.Errorf("%s: want (-) and got (+):\n%s", pod, diff)
		}
	}
}

func checkProvisioned(t *testing.T, w *world) {
	s := w.mustRead(t, w.client(t, nil), prometheus.HistoryQuery{Namespace: "clean", Provisioned: true})["app-0"]
	if got, want := [4]float64{s.CPURequest, s.CPULimit, s.MemoryRequest, s.MemoryLimit}, [4]float64{0.25, 1, 512 * mi, 1024 * mi}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func checkClusters(t *testing.T, w *world) {
	for namespace, label := range map[string]string{"same-pod": "cluster", "same-workload": "cluster", "own-label": "site"} {
		query := prometheus.HistoryQuery{Namespace: namespace}
		_, err := w.read(t, w.client(t, nil), query)
		wantFailure(t, err, prometheus.ManyClusters, fmt.Sprintf(`--prometheus-selector='%s=`, label))
		err = w.client(t, func(c *prometheus.Config) { c.Namespace = namespace }).Read(t.Context(),
			func(s observed.Sample) { t.Errorf("emitted %v", s) })
		wantFailure(t, err, prometheus.ManyClusters, label)

		found := w.mustRead(t, w.client(t, func(c *prometheus.Config) { c.Selector = label + `="ours"` }), query)
		if len(found) != 1 {
			t.Fatalf("%s: got %d pods, want 1", namespace, len(found))
		}
		for _, s := range found {
			if i := slices.IndexFunc(s.Points, func(p observed.Point) bool { return p.Memory != 200*mi }); i >= 0 {
				t.Errorf("%s: got %v, want 200Mi", namespace, s.Points[i])
			}
		}
	}
}

func checkUpstreamFlags(t *testing.T, w *world) {
	client := w.client(t, func(c *prometheus.Config) {
		c.Job, c.CPUMetric, c.MemoryMetric = "kubernetes-cadvisor", "old_cpu_total", "old_memory"
		c.NamespaceLabel, c.PodLabel, c.ContainerLabel = "ns", "pod_name", "name"
		c.PodLabels = prometheus.PodLabelSeries{
			Metric: `up{job="kubernetes-pods"}[8d]`, Prefix: "pod_label_", NamespaceLabel: "kubernetes_namespace", PodLabel: "kubernetes_pod_name",
		}
	})
	s := w.mustRead(t, client, prometheus.HistoryQuery{Namespace: "old"})["p"]
	if s == nil || s.Container != "app" || s.Points[0].Memory != 100*mi || !cmp.Equal(s.Labels, map[string]string{"app": "shop"}) {
		t.Errorf("got %+v", s)
	}
}

func checkNoSeries(t *testing.T, w *world) {
	for flag, change := range map[string]func(*prometheus.Config){
		"--prometheus-cadvisor-job-name": func(c *prometheus.Config) { c.Job = `x"} or up{a="` },
		"--prometheus-selector":          func(c *prometheus.Config) { c.Selector = "cluster=typo" },
		"--container-pod-name-label":     func(c *prometheus.Config) { c.PodLabel = "pod_name" },
		"--history-cpu-metric":           func(c *prometheus.Config) { c.CPUMetric = "typo" },
	} {
		_, err := w.read(t, w.client(t, change), prometheus.HistoryQuery{Namespace: "clean"})
		wantFailure(t, err, prometheus.NoSeries, flag)
	}
	for _, name := range []string{`.*`, `a"} or up{a="`, `\`} {
		query := prometheus.HistoryQuery{Namespace: "clean", Workloads: []observed.Workload{{Kind: "StatefulSet", Name: name}}}
		if found := w.mustRead(t, w.client(t, nil), query); len(found) > 0 {
			t.Errorf("a workload named %s has %d pods", name, len(found))
		}
	}
}

func checkNamespaces(t *testing.T, w *world) {
	client := w.client(t, func(c *prometheus.Config) { c.Selector = "cluster=ours" })
	if got, err := client.Namespaces(t.Context(), w.start, w.end); err != nil || strings.Join(got, " ") != "same-pod same-workload" {
		t.Errorf("got %v, %v", got, err)
	}
}

func checkLive(t *testing.T, w *world) {
	var got []observed.Sample
	client := w.client(t, func(c *prometheus.Config) { c.Namespace = "live" })
	err := client.Read(t.Context(), func(s observed.Sample) { got = append(got, s) })
	want := []observed.Sample{{Namespace: "live", Pod: "app-0", Container: "app", Time: time.Now(), CPU: 0.5, Memory: 700 * mi}}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0.01, 0), cmpopts.EquateApproxTime(time.Minute)); err != nil || diff != "" {
		t.Errorf("%v; want (-) and got (+):\n%s", err, diff)
	}
	client = w.client(t, func(c *prometheus.Config) { c.Namespace = "stack" })
	wantFailure(t, client.Read(t.Context(), func(s observed.Sample) { t.Errorf("emitted %v", s) }), prometheus.NoSeries, "no recent sample")
}
