package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/yaml"

	"github.com/rightsizer/rightsizer/hack/browsertest"
	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/programtest"
)

// reportFrom reads the JSON of a run that must have succeeded.
func reportFrom(t *testing.T, run outcome) *report.Report {
	t.Helper()
	var result report.Report
	if err := json.Unmarshal([]byte(run.stdout), &result); err != nil || run.status != 0 {
		t.Fatalf("status %d, %v: %s", run.status, err, run.stderr)
	}
	return &result
}

func (s *fixture) report(args ...string) *report.Report {
	s.t.Helper()
	return reportFrom(s.t, s.cli(append([]string{"report", "-n", s.Name, "-o", "json"}, args...)...))
}

// findingsOf lists a report's findings in a namespace as KIND:WORKLOAD, sorted.
func findingsOf(result *report.Report, keep func(report.Finding) bool) string {
	var found []string
	for _, f := range result.Findings {
		if f.Namespace != "" && keep(f) {
			found = append(found, string(f.Kind)+":"+f.Workload)
		}
	}
	slices.Sort(found)
	return strings.Join(slices.Compact(found), " ")
}

func rowOf(t *testing.T, result *report.Report, workload string) report.Container {
	t.Helper()
	i := slices.IndexFunc(result.Containers, func(c report.Container) bool { return c.Workload == workload })
	if i < 0 {
		t.Fatalf("the report lacks %s: %+v", workload, result.Containers)
	}
	return result.Containers[i]
}

func sameInReport[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// neglect fills the fixture with badly sized workloads, and their checkpoints with
// two days of usage. It returns their manifests, as a repository would hold them.
func (s *fixture) neglect(recommenderFlags ...string) (manifests string) {
	s.t.Helper()
	copied := sim.Container("app", "cpu=100m memory=128Mi", "cpu=2 memory=2Gi")
	python := sim.Container("app", "cpu=1 memory=1Gi", "")
	python.Command = []string{"python3", "worker.py"}
	proxy := sim.Container("proxy", "cpu=1 memory=1Gi", "cpu=1 memory=1Gi")
	proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	worker := sim.StatefulSet("worker", 1, python)
	worker.Spec.Template.Spec.InitContainers = []corev1.Container{proxy}
	s.Use("worker", "proxy", sim.Steady(0.01, 60*sim.Mi))
	workloads := []sandbox.Object{
		sim.Deployment("web", 2, copied), sim.Deployment("api", 1, copied), sim.Deployment("auth", 1, copied), worker,
		sim.Deployment("free", 1, sim.Container("app", "", "")),
		sim.Deployment("pinned", 1, sim.Container("app", "cpu=2 memory=8Gi", "cpu=2 memory=8Gi")),
	}
	for i, w := range workloads {
		text, err := yaml.Marshal(w)
		noError(s.t, err)
		manifests += fmt.Sprintf("---\n%s", text)
		if !strings.Contains(string(text), "\nkind: ") {
			manifests += "apiVersion: apps/v1\nkind: " + sim.VPA(w, vpav1.UpdateModeOff).Spec.TargetRef.Kind + "\n"
		}
		s.Use(w.GetName(), "app", sim.Steady(0.2*float64(i+1), float64(100*(i+1))*sim.Mi))
		s.create(w, sim.VPA(w, vpav1.UpdateModeOff))
	}
	s.pods("pinned", 1)
	recommender := s.recommender(recommenderFlags...)
	s.play(30*time.Hour, time.Hour)
	s.awaitVPA("pinned", func(vpa *vpav1.VerticalPodAutoscaler) bool {
		return vpa.Status.Recommendation != nil && conditionOf(vpa, vpav1.LowConfidence).Status != corev1.ConditionTrue
	})
	noError(s.t, recommender.Stop())
	s.Use("young", "app", sim.Steady(0.1, 50*sim.Mi))
	s.create(sim.Deployment("young", 1, sim.Container("app", "cpu=3 memory=100Mi", "")))
	s.pods("young", 1)
	return manifests
}

// onlyReads runs something as a new user who may do anything, and fails if that user tried to write.
func (s *fixture) onlyReads(run func(kubeconfig string)) {
	s.t.Helper()
	kubeconfig, err := s.cluster.KubeconfigFor(s.t.Context(), s.Name, "auditor")
	noError(s.t, err)
	s.kubectl("", "create", "clusterrolebinding", s.Name, "--clusterrole=cluster-admin", "--serviceaccount="+s.Name+":auditor")
	eventually(s.t, func() error {
		_, err := s.cluster.Kubectl(s.t.Context(), "", "auth", "can-i", "list", "pods", "--as=system:serviceaccount:"+s.Name+":auditor")
		return err
	})
	run(kubeconfig)
	requests, err := s.cluster.Requests(sandbox.Filter{User: "system:serviceaccount:" + s.Name + ":auditor"})
	noError(s.t, err)
	if len(requests) == 0 || slices.ContainsFunc(requests, sandbox.Request.IsWrite) {
		s.t.Errorf("want reads and no writes, got %+v", requests)
	}
}

func TestReportFromCheckpoints(t *testing.T) {
	s := newFixture(t)
	s.neglect("--memory-margin-fraction=0.5")
	var result *report.Report
	s.onlyReads(func(kubeconfig string) {
		result = reportFrom(t, runCLI(t, kubeconfig, "report", "-n", s.Name, "-o", "json"))
		sameInReport(t, runCLI(t, kubeconfig, "patch", "-n", s.Name, "-o", "kubectl", "--vpas", "--limit-ranges").status, 0)
	})
	sameInReport(t, result.Usage.Containers, map[load.Source]int{load.FromCheckpoints: 7, load.FromLiveSample: 1})
	sameInReport(t, result.ReadErrors, []load.ReadError{})
	sameInReport(t, result.Summary.QoS, report.QoSCount{Guaranteed: 1, Burstable: 6, BestEffort: 1})
	sameInReport(t, findingsOf(result, func(f report.Finding) bool { return f.Severity != diagnose.Info }),
		"BestEffort:free CopiedResources:api CopiedResources:auth CopiedResources:web EvictionRisk:api EvictionRisk:auth EvictionRisk:free "+
			"OversizedMemoryLimit:api OversizedMemoryLimit:auth OversizedMemoryLimit:pinned "+
			"OversizedMemoryLimit:web OversizedMemoryLimit:worker")
	if len(result.Cluster.ResizeHolders) > 0 || result.Summary.CPU.Allocatable > 0 {
		t.Errorf("a team's report tells of the cluster: %+v, %+v", result.Cluster, result.Summary)
	}

	// The numbers are the recommender's, under its flags, unless the user asks with others.
	for _, name := range []string{"web", "api", "free"} {
		row, target := rowOf(t, result, name), recommendationOf(s.vpa(name), "app").Target
		sameInReport(t, []float64{row.CPU.Recommended.Request, row.Memory.Recommended.Limit},
			[]float64{float64(target.Cpu().MilliValue()) / 1000, float64(target.Memory().Value())})
	}
	sameInReport(t, rowOf(t, result, "free").Memory.Recommended.Request, 750*sim.Mi)
	other := s.report("-l", "app=free", "--memory-margin-fraction=1")
	sameInReport(t, len(other.Containers), 1)
	sameInReport(t, rowOf(t, other, "free").Memory.Recommended.Request, 1000*sim.Mi)

	sameInReport(t, s.cli("report", "-n", s.Name, "--fail-on", "critical").status, 2)
	sameInReport(t, s.cli("report", "-n", s.Name, "-l", "app=web", "--fail-on", "critical").status, 0)

	plugins := t.TempDir()
	noError(t, os.Symlink(binary(t), filepath.Join(plugins, "kubectl-rightsizer")))
	if out := s.shell(plugins, "kubectl rightsizer report -n "+s.Name); !strings.Contains(out, s.Name+"/web/app") ||
		strings.Contains(out, "\x1b") {
		t.Errorf("the plugin wrote:\n%s", out)
	}
}

// shell runs a command in dir as admin, with dir and kubectl on PATH.
func (s *fixture) shell(dir, command string) string {
	s.t.Helper()
	kubectl, err := sandbox.Program(s.t.Context(), "kubectl")
	noError(s.t, err)
	cmd := exec.CommandContext(s.t.Context(), "sh", "-ec", command)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "HOME="+s.t.TempDir(), "COLUMNS=",
		"KUBECONFIG="+s.cluster.Kubeconfig, "PATH="+dir+":"+filepath.Dir(kubectl)+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

func TestDashboardWorksUnderUpstreamRBAC(t *testing.T) {
	s := newFixture(t)
	s.deploy("web", 2, vpav1.UpdateModeOff, sim.Steady(0.5, 500*sim.Mi), sim.Container("app", "cpu=1 memory=4Gi", "memory=4Gi"))
	address, err := programtest.FreeAddress(t.Context())
	noError(t, err)
	s.recommender("--dashboard-address="+address, "--warm-up=0s")
	s.play(3*time.Hour, time.Hour)
	eventually(t, func() error {
		_, err := s.cluster.VPA.AutoscalingV1().VerticalPodAutoscalerCheckpoints(s.Name).Get(t.Context(), "web-app", metav1.GetOptions{})
		return err
	})
	get := func(path string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
		noError(t, err)
		answer, err := http.DefaultClient.Do(request)
		noError(t, err)
		body, err := io.ReadAll(answer.Body)
		noError(t, err)
		noError(t, answer.Body.Close())
		return string(body)
	}
	result := reportFrom(t, outcome{stdout: get("/report.json")})
	row := rowOf(t, result, "web")
	if row.Source != load.FromCheckpoints || row.Confidence != fleet.HighConfidence || row.Memory.Recommended.Limit != 600*sim.Mi ||
		!strings.Contains(fmt.Sprint(result.ReadErrors), "horizontalpodautoscalers") {
		t.Errorf("got %+v, without %v", row, result.ReadErrors)
	}
	b := browsertest.New(t)
	b.Do(chromedp.Navigate("http://"+address), chromedp.Click(chromedp.CSS("td.name button")))
	sameInReport(t, b.Text("td.memory-running, td.memory-target"), "4Gi | 600Mi")
	if text := b.Text(".notice, .cost, .detail"); !strings.Contains(text, "horizontalpodautoscalers") || !strings.Contains(text, "--node-price") ||
		!strings.Contains(text, "p99 of usage 500Mi + 20%") {
		t.Errorf("the page says %s", text)
	}
	b.Screenshot("dashboard")
	s.passes(2)
}

func TestReportForTeams(t *testing.T) {
	s := newFixture(t)
	other := s.fixture(t)
	for team, namespace := range map[string]*fixture{"shop": s, "search": other} {
		web := sim.Deployment("web", 2, sim.Container("app", "cpu=1 memory=1Gi", ""))
		web.Labels = map[string]string{"team": team}
		namespace.Use("web", "app", sim.Steady(0.5, 500*sim.Mi))
		namespace.create(web)
		namespace.pods("web", 2)
	}
	if run := s.cli("report", "-n", "paymnets", "--fail-on", "critical"); run.status != 1 || !strings.Contains(run.stderr, "paymnets") {
		t.Errorf("a misspelt namespace: %+v", run)
	}
	const monthly = 2 * (0.04 + 0.01) * 730
	sameInReport(t, s.report("--cpu-price=0.04", "--memory-price=0.01").Summary.Cost.Present, monthly)
	both := reportFrom(t, s.cli("report", "-n", s.Name+","+other.Name, "--group-by=label:team", "--cpu-price=0.04", "--memory-price=0.01", "-o=json"))
	var groups []string
	for _, g := range both.Groups {
		groups = append(groups, fmt.Sprint(g.Name, " ", g.CPU.Requested, " ", g.Cost.Present))
	}
	sameInReport(t, groups, []string{"search 2 73", "shop 2 73"})
	sameInReport(t, both.Summary.Cost.Present, 2*monthly)
}
