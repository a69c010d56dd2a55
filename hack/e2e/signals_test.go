package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cluster/kube/kubetest"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/promtest"
)

// panelsOfSignals are drawn only after a failed trial or under throttling, so the tests here check them.
var panelsOfSignals = []string{"Failed trials", "Throttled at a CPU limit that stays"}

func (p scraped) awaitPanel(title string) {
	p.t.Helper()
	for _, panel := range readMonitoring[grafanaDashboard](p.t, dashboardFile).Panels {
		if panel.Title == title {
			p.await(strings.ReplaceAll(panel.Targets[0].Expr, "$job", ".+"))
			return
		}
	}
	p.t.Errorf("the dashboard has no panel %q", title)
}

func wantOutput(t *testing.T, out outcome, status int, phrases ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(out.stdout+" "+out.stderr), " ")
	if out.status != status || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) }) {
		t.Errorf("want status %d and %q, got %+v", status, phrases, out)
	}
}

// proposal writes a manifest of a workload whose container app has those limits, and returns its path.
func proposal(t *testing.T, kind, name, limits string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name+".yaml")
	const manifest = "{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {template: {spec: {containers: [{name: app, resources: {limits: {%s}}}]}}}}"
	noError(t, os.WriteFile(path, fmt.Appendf(nil, manifest, kind, name, limits), 0o600))
	return path
}

// throttledAt is a pod of the last day that half a core has throttled, and goes on doing so.
func (s *fixture) throttledAt(pod *corev1.Pod, deployment string) promtest.Pod {
	past := s.pastPod(deployment, 26*time.Hour, -30*time.Minute, promtest.Steady(300*sim.Mi))
	past.Name = pod.Name
	c := &past.Containers[0]
	c.CPU, c.CPULimit, c.Throttled = promtest.Steady(0.1), 0.5, 0.3
	return past
}

func (s *fixture) awaitCPULimit(workload string, millicores int64) {
	s.t.Helper()
	s.awaitPods(workload, func(p *kuberules.Pod) bool { return p.Containers[0].ActualLimit.CPU == millicores })
}

func TestThrottlingInHistoryRaisesACPULimitOrIsNamed(t *testing.T) {
	s := newHistoryFixture(t)
	s.mayResize()
	s.create(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "limits"}, Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Max: sim.Resources("cpu=4")}},
	}})
	var pods []promtest.Pod
	for name, limits := range map[string]string{"raised": "guaranteed", "kept": "template"} {
		app := sim.Container("app", "cpu=100m memory=360Mi", "cpu=500m memory=1Gi")
		pods = append(pods, s.throttledAt(s.deploy(name, 2, vpav1.UpdateModeInPlaceOrRecreate, sim.Steady(0.1, 300*sim.Mi), app)[0], name))
		s.kubectl("", "annotate", "deployment", name, "rightsizer/limits="+limits)
	}
	address := "--prometheus-address=" + promtest.New(t, promtest.Prometheus, promtest.Options{Series: promtest.Stack().Series(pods...)}).URL
	p := s.recommender(address)
	s.awaitCPULimit("raised", 1000)
	s.awaitReason("kept", engine.Throttled, "LimitKept", "500m", "the setting limits is template")
	s.awaitVPAEvent("kept", "LimitKept", "throttled")
	prometheusFor(t, p).awaitPanel(panelsOfSignals[1])
	noError(t, p.Stop())

	// These have only the checkpoints.
	s.explains("raised", "the limit is 1, by throttling at a limit of 500m")
	s.explains("kept", "Throttled=True")
	wantOutput(t, s.cli("status", "-n", s.Name), 0, "is throttled at a CPU limit that rightsizer may not raise")
	wantOutput(t, s.cli("patch", "-n", s.Name, "-o=kubectl"), 0, `"limits":{"cpu":"1",`, "because it has been throttled at 500m")
	wantOutput(t, s.cli("check", "-n", s.Name, "-f", proposal(t, "Deployment", "raised", "cpu: 500m, memory: 1Gi"), "--fail-on=warning"), 2, "has been throttled at 500m")
	wantOutput(t, s.cli("report", "-n", s.Name, "-o=json", address), 0, "30% of periods were throttled", "Raise it to 1.")
	if out := s.cli("doctor", address); !strings.Contains(out.stdout, "container_fs_reads_total") || strings.Contains(out.stdout, "cfs") {
		t.Errorf("doctor does not name just the signals that are missing: %+v", out)
	}
}

func TestLiveThrottlingRaisesACPULimit(t *testing.T) {
	if os.Getenv("SANDBOX_ALL") == "" {
		t.Skip("signals are read once a minute; set SANDBOX_ALL=1")
	}
	s := newFixture(t)
	s.mayResize()
	app := sim.Container("app", "cpu=100m memory=360Mi", "cpu=500m memory=1Gi")
	pod := s.deploy("web", 2, vpav1.UpdateModeInPlaceOrRecreate, sim.Steady(0.1, 300*sim.Mi), app)[0]
	stored := slices.DeleteFunc(promtest.Stack().Series(s.throttledAt(pod, "web")), func(s promtest.Series) bool { return !strings.Contains(s.Name, "_cfs_") })
	s.recommender("--prometheus-address=" + promtest.New(t, promtest.Prometheus, promtest.Options{Series: stored}).URL)
	s.play(time.Hour, 5*time.Minute)
	s.awaitCPULimit("web", 1000)
}

func TestAFailedTrialAlertsAndNeitherPatchNorCheckPassesItsLimit(t *testing.T) {
	s := newFixture(t)
	s.mayResize()
	s.deploy("web", 2, vpav1.UpdateModeInPlaceOrRecreate, func(m sim.Moment) (cores, bytes float64) {
		if m.Limit < sim.Gi {
			return 0.9, 500 * sim.Mi
		}
		return 0.1, 500 * sim.Mi
	}, sim.Container("app", "cpu=100m memory=600Mi", "memory=4Gi"))
	s.kubectl("", "annotate", "deployment", "web", "rightsizer/limits=guaranteed")
	p := s.recommender("--per-container-metrics=false")
	prometheus := prometheusFor(t, p)
	s.play(22*time.Hour, time.Hour)
	s.playUntil(func() error {
		return unless(conditionOf(s.vpa("web"), engine.RolledBack).Reason == engine.TrialFailed, "the trial has not failed")
	})
	for _, rule := range readMonitoring[alertRules](t, alertsFile).Groups[0].Rules {
		if rule.Alert != "RightsizerTrialFailed" {
			continue
		}
		labels := prometheus.await(rule.Expr)[0].Metric
		if labels["vpa"] != "web" || labels["tried"] != "600Mi" || labels["restored"] != "4Gi" || !strings.HasPrefix(string(labels["harm"]), "CPU usage rose from 10") {
			t.Errorf("the alert has the labels %v", labels)
		}
	}
	prometheus.awaitPanel(panelsOfSignals[0])
	prometheus.await("rightsizer_rollbacks_total == 0")

	// The recommender would have tried again by now, had it been on.
	s.kubectl("", "patch", "vpa", "web", "--type=merge", "-p", `{"spec":{"updatePolicy":{"updateMode":"Off"}}}`)
	s.play(8*sim.Day, 4*time.Hour)
	s.awaitReason("web", engine.RolledBack, "")
	noError(t, p.Stop())
	wantOutput(t, s.cli("patch", "-n", s.Name, "-o=kubectl"), 0, `"limits":{"cpu":null,"memory":"4Gi"}`, `"memory":"600Mi"`, "CPU usage rose")
	wantOutput(t, s.cli("check", "-n", s.Name, "-f", proposal(t, "Deployment", "web", "memory: 620Mi")), 2, "600Mi did harm")
	wantOutput(t, s.cli("check", "-n", s.Name, "-f", proposal(t, "Deployment", "web", "memory: 1Gi")), 0)
}

// The commands read simulated usage from a real Prometheus here, and the cluster from kubetest.
func TestPatchLeavesACacheThatIsReadAgainAndShrinksAStreamer(t *testing.T) {
	t.Parallel()
	api, now := kubetest.New(t), time.Now()
	api.Nodes("16/64Gi")
	var pods []promtest.Pod
	for name, readSize := range map[string]float64{"db": 9 << 10, "stream": 1 << 20} {
		w := api.Deploy(kuberules.StatefulSet, name, 1, podtest.Container("app", "500m/1Gi", "/1Gi"))
		pods = append(pods, promtest.Pod{Namespace: w.Namespace, Name: w.Pods[0].Name, From: now.Add(-26 * time.Hour), To: now, Containers: []promtest.Container{{
			Name: "app", CPU: promtest.Steady(0.5), Memory: promtest.Steady(45 * sim.Mi), Cache: promtest.Steady(970 * sim.Mi), DiskReads: 50, ReadSize: readSize,
		}}})
	}
	server := promtest.New(t, promtest.Prometheus, promtest.Options{Series: promtest.Stack().Series(pods...)})
	run := func(args ...string) outcome {
		return runCLI(t, "", append(args, "-n=shop", "--server="+api.URL, "--prometheus-address="+server.URL)...)
	}
	script := run("patch", "-o=kubectl")
	wantOutput(t, script, 0, "Memory has a limit of 1Gi, not 100Mi, because it uses 1015Mi with a file cache")
	for name, limit := range map[string]string{"db": "1Gi", "stream": "100Mi"} {
		_, line, _ := strings.Cut(script.stdout, "statefulset/"+name)
		line, _, _ = strings.Cut(line, "\n")
		wantOutput(t, outcome{stdout: line}, 0, `"memory":"100Mi"},"limits":{"cpu":null,"memory":"`+limit+`"}`)
	}
	wantOutput(t, run("check", "--fail-on=warning", "-f", proposal(t, "StatefulSet", "db", "cpu: 1, memory: 200Mi")), 2, "may slow it")
	wantOutput(t, run("check", "--fail-on=warning", "-f", proposal(t, "StatefulSet", "stream", "cpu: 1, memory: 200Mi")), 0)
}
