package prometheus_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rightsizer/rightsizer/internal/promtest"
	"github.com/rightsizer/rightsizer/metricsource/observed"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

const mi = 1 << 20

// TestReader runs the client against each real server.
func TestReader(t *testing.T) {
	for _, kind := range promtest.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			end := time.Now().Truncate(time.Hour).Add(-time.Hour)
			w := &world{kind: kind, start: end.Add(-24 * time.Hour), end: end}
			w.url = promtest.New(t, kind, promtest.Options{Series: w.series()}).URL
			check := func(name string, test func(*testing.T, *world)) {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(t, w)
				})
			}
			check("deleted pods lead to their own workload", checkOwners)
			check("recorded owners beat names", checkOwnersBeatNames)
			check("a peak between steps is kept", checkPeaks)
			check("a short run's CPU is not spread over its step", checkShortRun)
			check("every step comes once", checkEveryStepOnce)
			check("double scrapes, resets and pod cgroups change nothing", checkDirtyData)
			check("each kill is found once, with its limit", checkKills)
			check("requests, limits and throttling are read", checkProvisioned)
			check("a shared store needs a selector", checkClusters)
			check("upstream's label, job and metric flags apply", checkUpstreamFlags)
			check("no series blames the right flag", checkNoSeries)
			check("namespaces are listed", checkNamespaces)
			check("live samples hold the peak between passes", checkLive)
			check("failures name their cause", checkFailures)
			check("a read that fails halfway resumes", checkResume)
			check("queries split until the server takes them", checkServerLimits)
			check("slow queries split", checkTimeouts)
			check("a private CA, a client certificate, a tenant and a rotating token", checkAccess)
			check("kills and owners are read under any labels, and of native sidecars", checkKubeStateLayouts)
			check("a store without kube-state-metrics says that kills were not read", checkUnreadKills)
			check("CPU loads at any scrape interval", checkSparseScrapes)
			check("revisions, runs and labelled tasks lead to what made them", checkCustomOwners)
			check("a store without a label API, or that changes case, gives the same", checkQuirks)
			check("passing errors are retried, and Retry-After is kept to", checkRetries)
			check("a failing optional query costs only its own evidence", checkOptionalParts)
			check("missing series are listed", checkMissing)
		})
	}
}

// world is a server with a simulated day, one situation to a namespace.
type world struct {
	kind       promtest.Kind
	url        string
	start, end time.Time
}

func steady(memory float64) []promtest.Container {
	return []promtest.Container{{Name: "app", CPU: promtest.Steady(0.5), Memory: promtest.Steady(memory)}}
}

func (w *world) gonePods(namespace string) []promtest.Pod {
	var pods []promtest.Pod
	add := func(name string, owners ...string) {
		pod := promtest.Pod{Namespace: namespace, Name: name, From: w.start.Add(time.Hour), To: w.start.Add(2 * time.Hour), Containers: steady(100 * mi)}
		for pair := range slices.Chunk(owners, 2) {
			pod.Owners = append(pod.Owners, promtest.Owner{Kind: pair[0], Name: pair[1]})
		}
		pods = append(pods, pod)
	}
	add("web-7d4b9c8f6d-x2k4p", "ReplicaSet", "web-7d4b9c8f6d", "Deployment", "web")
	add("web-api-5f6d7c8b9-m8n2v", "ReplicaSet", "web-api-5f6d7c8b9", "Deployment", "web-api")
	add("web-db-12", "StatefulSet", "web-db")
	add("web-dns-k9x7z", "DaemonSet", "web-dns")
	add("nightly-29456789-q7w2x", "Job", "nightly-29456789", "CronJob", "nightly")
	add("nightly-fix-b4c5d", "Job", "nightly-fix")
	return pods
}

func (w *world) series() []promtest.Series {
	stack, bare := promtest.Stack(), promtest.Stack()
	bare.KubeState = nil
	future := time.Now().Add(30 * time.Minute)
	pod := func(namespace, name string, from, to time.Time, containers []promtest.Container, owners ...promtest.Owner) promtest.Pod {
		return promtest.Pod{Namespace: namespace, Name: name, From: from, To: to, Containers: containers, Owners: owners}
	}
	hour := w.start.Add(time.Hour)
	all := slices.Concat(
		stack.Series(w.gonePods("stack")...), promtest.Community().Series(w.gonePods("community")...), bare.Series(w.gonePods("no-kube-state")...),
		stack.Series(pod("lookalike", "db-0", w.start, hour, steady(mi)),
			pod("lookalike", "worker-a", w.start, hour, steady(mi), promtest.Owner{Kind: "Pool", Name: "blue"})),
		stack.Series(pod("brief", "sync-29456789-q7w2x", hour.Add(time.Minute),
			hour.Add(3*time.Minute), steady(mi), promtest.Owner{Kind: "Job", Name: "sync-29456789"})),
		w.cleanAndDirty(), w.kills(), w.oldLabels(), w.evidence(),
	)

	for _, shared := range []struct{ namespace, label, theirs string }{
		{"same-pod", "cluster", "web-0"}, {"same-workload", "cluster", "web-1"}, {"own-label", "site", "web-0"},
	} {
		ours, theirs := bare, bare
		ours.Cluster, theirs.Cluster = map[string]string{shared.label: "ours"}, map[string]string{shared.label: "theirs"}
		from := w.end.Add(-time.Hour)
		all = slices.Concat(all, ours.Series(pod(shared.namespace, "web-0", from, future, steady(200*mi))),
			theirs.Series(pod(shared.namespace, shared.theirs, from, future, steady(4096*mi))))
	}

	// One scrape in ten is high, so that the latest seldom is.
	brief, live := bare, steady(0)
	brief.Interval = 10 * time.Second
	live[0].Memory = func(t time.Time) float64 {
		return map[bool]float64{true: 700 * mi, false: 300 * mi}[t.Unix()/10%10 == 0]
	}
	return append(all, brief.Series(pod("live", "app-0", w.end, future, live))...)
}

func (w *world) cleanAndDirty() []promtest.Series {
	app := promtest.Container{
		Name: "app", CPU: promtest.Steady(0.5), Memory: promtest.Spike(300*mi, 900*mi, w.start.Add(6*time.Hour+22*time.Minute), time.Minute),
		CPURequest: 0.25, CPULimit: 1, MemoryRequest: 512 * mi, MemoryLimit: 1024 * mi, Throttled: 0.3,
		DiskReads: 1, ReadSize: 8192, ChildKills: []time.Time{},
	}
	pod := promtest.Pod{Namespace: "clean", Name: "app-0", From: w.start.Add(-time.Hour), To: w.end.Add(time.Hour), Containers: []promtest.Container{app}}
	all := promtest.Stack().Series(pod)

	pod.Namespace = "dirty"
	huge := promtest.Container{CPU: promtest.Steady(8), Memory: promtest.Steady(8192 * mi)}
	pause := huge
	pause.Name = "POD"
	pod.Containers = []promtest.Container{app, huge, pause}
	for _, install := range []promtest.Install{promtest.Stack(), promtest.Community()} {
		install.KubeState = nil
		for _, s := range install.Series(pod) {
			if s.Labels["container"] == "" {
				delete(s.Labels, "container")
			}
			if s.Name == "container_cpu_usage_seconds_total" && s.Labels["container"] == "app" {
				// The counter is reset every 50 scrapes, just after the scrape.
				s.Samples = promtest.Gauge(pod.From, pod.To, time.Minute, func(t time.Time) float64 { return 30 * float64(t.Unix()/60%50+1) })
			}
			all = append(all, s)
		}
	}
	return all
}

func (w *world) kills() []promtest.Series {
	at := func(d time.Duration) time.Time { return w.start.Add(d) }
	pod := func(name string, from time.Time, kills ...time.Time) promtest.Pod {
		c := steady(250 * mi)
		c[0].MemoryRequest, c[0].MemoryLimit, c[0].Kills = 200*mi, 256*mi, kills
		return promtest.Pod{Namespace: "kills", Name: name, From: from, To: at(13 * time.Hour), Containers: c}
	}
	all := promtest.Stack().Series(pod("twice-0", w.start, at(3*time.Hour+2*time.Minute), at(12*time.Hour-time.Minute)),
		pod("at-birth-0", at(5*time.Hour+time.Minute), at(5*time.Hour+2*time.Minute)))
	add := func(pod, metric string, from, to time.Duration, value float64, labels map[string]string) {
		s := promtest.Series{
			Name: "kube_pod_" + metric, Labels: map[string]string{"namespace": "kills", "pod": pod},
			Samples: promtest.Gauge(at(from), at(to), time.Minute, promtest.Steady(value)),
		}
		if strings.HasPrefix(metric, "container") {
			s.Labels["container"] = "app"
		}
		maps.Copy(s.Labels, labels)
		all = append(all, s)
	}
	const h, m = time.Hour, time.Minute
	oom := map[string]string{"reason": "OOMKilled"}

	job := "job-29456789-q7w2x" // dead before its first sample, and kept for hours
	add(job, "start_time", 7*h+m, 13*h, float64(at(7*h+m).Unix()), nil)
	add(job, "container_status_restarts_total", 7*h+m, 13*h, 0, nil)
	add(job, "container_status_terminated_reason", 7*h+m, 13*h, 1, oom)
	add(job, "container_resource_limits", 7*h+m, 13*h, 64*mi, map[string]string{"resource": "memory"})

	for _, pod := range []string{"before-retention-0", "crashed-afterward-0"} {
		add(pod, "start_time", h, 3*h, float64(at(-900*h).Unix()), nil)
		add(pod, "container_status_restarts_total", h, 2*h+2*m, 3, nil)
		add(pod, "container_status_last_terminated_reason", h, 2*h+2*m, 1, oom)
	}
	add("crashed-afterward-0", "container_status_restarts_total", 2*h+3*m, 3*h, 4, map[string]string{"instance": "b"})
	add("crashed-afterward-0", "container_status_last_terminated_reason", 2*h+3*m, 3*h, 1, map[string]string{"reason": "Error"})
	return all
}

// oldLabels is what the upstream recommender's defaults were written for.
func (w *world) oldLabels() []promtest.Series {
	series := func(name string, value float64, labels map[string]string) promtest.Series {
		return promtest.Series{Name: name, Labels: labels, Samples: promtest.Gauge(w.start, w.start.Add(time.Hour), time.Minute, promtest.Steady(value))}
	}
	job := func(job string) map[string]string {
		return map[string]string{"job": job, "ns": "old", "pod_name": "p", "name": "app"}
	}
	return []promtest.Series{
		series("old_memory", 100*mi, job("kubernetes-cadvisor")), series("old_memory", 999*mi, job("other")),
		series("old_cpu_total", 1, job("kubernetes-cadvisor")),
		series("up", 1, map[string]string{"job": "kubernetes-pods", "kubernetes_namespace": "old", "kubernetes_pod_name": "p", "pod_label_app": "shop"}),
	}
}

func (w *world) client(t *testing.T, change func(*prometheus.Config)) *prometheus.Client {
	t.Helper()
	config := prometheus.Config{Address: w.url}
	if change != nil {
		change(&config)
	}
	client, err := prometheus.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// history is the chunks put together, by pod. Each pod has one container.
type history map[string]*observed.Series

func (h history) add(chunk observed.Chunk) error {
	for _, s := range chunk.Series {
		known := h[s.Pod]
		if known == nil {
			h[s.Pod] = &s
			continue
		}
		if known.Container != s.Container {
			return fmt.Errorf("%s has the containers %q and %q", s.Pod, known.Container, s.Container)
		}
		known.Points, known.Kills = append(known.Points, s.Points...), append(known.Kills, s.Kills...)
		known.Peaks = append(known.Peaks, s.Peaks...)
		slices.SortStableFunc(known.Points, func(a, b observed.Point) int { return a.Time.Compare(b.Time) })
	}
	return nil
}

func (w *world) read(t *testing.T, client *prometheus.Client, q prometheus.HistoryQuery) (history, error) {
	q.From, q.To = w.start, w.end
	found := history{}
	return found, client.History(t.Context(), q, found.add)
}

func (w *world) mustRead(t *testing.T, client *prometheus.Client, q prometheus.HistoryQuery) history {
	t.Helper()
	found, err := w.read(t, client, q)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func wantFailure(t *testing.T, err error, cause prometheus.Cause, mention string) {
	t.Helper()
	if failure, ok := errors.AsType[*prometheus.Error](err); !ok || failure.Cause != cause || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %#v, want %s that mentions %s", err, cause, mention)
	}
}
