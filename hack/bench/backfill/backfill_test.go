package backfill

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/promtest"
)

const (
	mi       = 1 << 20
	rollouts = 4 // in 14 days
)

// load is a stored namespace of Deployments, each with one pod of two containers that is replaced twice a week. A proxy
// lets several namespaces read it: every query is really answered, but Prometheus' index is that of one.
type load struct {
	deployments, namespaces int
	scrapeInterval          time.Duration
}

// BenchmarkBackfill has the recommender load 14 days from a real Prometheus.
// It reads /proc, so it needs Linux. With SANDBOX_ALL it runs against Prometheus 3 too.
//
//	go -C hack test ./bench/backfill -run '^$' -bench Backfill -benchtime 1x
func BenchmarkBackfill(b *testing.B) {
	binary, err := sandbox.Build(b.Context(), false)
	must(b, err)
	for _, l := range []load{{deployments: 100, namespaces: 5, scrapeInterval: 2 * time.Minute}, {deployments: 10, namespaces: 10, scrapeInterval: 10 * time.Second}} {
		for _, kind := range slices.DeleteFunc(promtest.Kinds(), func(k promtest.Kind) bool { return k == promtest.VictoriaMetrics }) {
			b.Run(fmt.Sprintf("%dcontainers-%s-%s", 2*l.deployments*l.namespaces, l.scrapeInterval, kind), func(b *testing.B) {
				server := promtest.New(b, kind, promtest.Options{Series: l.series(time.Now())})
				for b.Loop() {
					measureBackfill(b, binary, server, l)
				}
			})
		}
	}
}

// series are those of kube-prometheus-stack. Every start of an app has a peak that no sample shows, and no two starts fall together.
func (l load) series(now time.Time) []promtest.Series {
	pods := fleet(now, l.deployments)
	for i := range pods {
		pod := &pods[i]
		pod.From = pod.From.Add(time.Duration(i/rollouts) * 47 * time.Minute)
		if i%rollouts < rollouts-1 {
			pod.To = pod.To.Add(time.Duration(i/rollouts) * 47 * time.Minute)
		}
		app, proxy := &pod.Containers[0], &pod.Containers[1]
		usual, peak := app.Memory, promtest.Spike(0, 500*mi, pod.From.Add(61*time.Second), 8*time.Second)
		app.Memory = func(t time.Time) float64 { return usual(t) + peak(t) }
		app.Cache, app.MemoryLimit, proxy.Cache = promtest.Steady(100*mi), 2048*mi, promtest.Steady(20*mi)
		app.DiskReads, proxy.DiskReads, app.CPULimit, app.Throttled = 1, 1, 2, 0.01
	}
	install := promtest.Stack()
	install.Interval = l.scrapeInterval
	return install.Series(pods...)
}

func fleet(now time.Time, deployments int) (pods []promtest.Pod) {
	for i := range deployments {
		name := fmt.Sprint("app", i)
		wave := func(mean float64) func(time.Time) float64 { // a daily cycle with noise
			return func(t time.Time) float64 {
				x := float64(t.Unix())
				return mean * (1 + 0.3*math.Sin(x*2*math.Pi/86400+float64(i)) + 0.1*math.Sin(x*float64(i+1)))
			}
		}
		pages := func(mean float64) func(time.Time) float64 {
			usage := wave(mean / 4096)
			return func(t time.Time) float64 { return math.Round(usage(t)) * 4096 }
		}
		for rollout := range rollouts {
			replicaSet, from := fmt.Sprint(name, "-7d4b9c8f6", 4+rollout), now.Add(time.Duration(rollout-4)*84*time.Hour)
			pods = append(pods, promtest.Pod{
				Namespace: "team-copy0", Name: replicaSet + "-x2k4p", From: from, To: from.Add(84 * time.Hour),
				Owners: []promtest.Owner{{Kind: "ReplicaSet", Name: replicaSet}, {Kind: "Deployment", Name: name}},
				Containers: []promtest.Container{
					{Name: "app", CPU: wave(0.5), Memory: pages(500 * mi)}, {Name: "proxy", CPU: wave(0.05), Memory: pages(60 * mi)},
				},
			})
		}
	}
	return pods
}

func measureBackfill(b *testing.B, binary string, server *promtest.Server, l load) {
	ctx, vpas := b.Context(), l.namespaces*l.deployments
	cluster, err := sandbox.Start(ctx, sandbox.Options{})
	must(b, err)
	defer func() { must(b, cluster.Close()) }()
	must(b, populate(ctx, cluster, l))

	proxy, copyName := promtest.NewProxy(b, server.URL, nil), regexp.MustCompile(`-copy\d`)
	var first, last atomic.Int64
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		first.CompareAndSwap(0, time.Now().UnixNano())
		body, _ := io.ReadAll(r.Body)
		r.Body, r.URL.RawQuery = io.NopCloser(bytes.NewReader(copyName.ReplaceAll(body, []byte("-copy0")))), copyName.ReplaceAllString(r.URL.RawQuery, "-copy0")
		next.ServeHTTP(w, r)
		last.Store(time.Now().UnixNano())
	})

	// run returns the peak RSS and the CPU time of a recommender, as of when it is done.
	run := func(done func(*sandbox.Process) bool, args ...string) (rss, cpu float64) {
		p, err := cluster.StartRecommender(ctx, binary, args...)
		must(b, err)
		defer p.Kill()
		for !done(p) {
			select {
			case <-p.Done():
				b.Fatal(p.Tail(20))
			case <-time.After(200 * time.Millisecond):
			}
		}
		return usageOf(b, p.PID())
	}
	idleRSS, _ := run(func(p *sandbox.Process) bool {
		page, _ := p.Get(ctx, "/metrics")
		return strings.Contains(page, "rightsizer_pass_duration_seconds_count 1")
	})
	_, serverBefore := usageOf(b, server.PID())
	rss, cpu := run(func(p *sandbox.Process) bool {
		log, loaded := p.Log(), 0
		for _, found := range regexp.MustCompile(`Loaded history.* vpas=(\d+)`).FindAllStringSubmatch(log, -1) {
			n, _ := strconv.Atoi(found[1])
			loaded += n
		}
		if strings.Contains(log, "Cannot load history") || strings.Contains(log, "has no usage") {
			b.Fatal(p.Tail(20))
		}
		return loaded == vpas
	}, "--prometheus-address="+proxy.URL)
	_, serverAfter := usageOf(b, server.PID())
	queries, concurrent := proxy.Requests()

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Duration(last.Load()-first.Load()).Seconds(), "wall-s")
	b.ReportMetric(cpu, "cpu-s")
	b.ReportMetric(serverAfter-serverBefore, "prometheus-cpu-s")
	b.ReportMetric(rss/mi, "rss-MiB")
	b.ReportMetric((rss-idleRSS)/mi, "added-rss-MiB")
	b.ReportMetric(float64(queries), "queries")
	b.ReportMetric(float64(concurrent), "at-once")
}

// populate creates Deployments without pods, so that all usage is Prometheus'.
func populate(ctx context.Context, cluster *sandbox.Cluster, l load) error {
	var group errgroup.Group
	group.SetLimit(8)
	for n := range l.namespaces {
		group.Go(func() error {
			namespace := fmt.Sprint("team-copy", n)
			objects := []sandbox.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}}
			for i := range l.deployments {
				deployment := sim.Deployment(fmt.Sprint("app", i), 0, sim.Container("app", "", ""), sim.Container("proxy", "", ""))
				vpa := sim.VPA(deployment, vpav1.UpdateModeOff)
				deployment.Namespace, vpa.Namespace = namespace, namespace
				objects = append(objects, deployment, vpa)
			}
			for _, object := range objects {
				if err := cluster.Create(ctx, object); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// usageOf returns a process's peak RSS in bytes and its CPU time in seconds.
func usageOf(b *testing.B, pid int) (rss, cpu float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(b, err)
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	must(b, err)
	var user, system float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " ")+peak, &user, &system, &rss)
	must(b, err)
	return rss * 1024, (user + system) / 100
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
