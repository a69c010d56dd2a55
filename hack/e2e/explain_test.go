package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cmd/explain"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// explained returns what explain says of a VPA, once ready accepts that.
func (s *fixture) explained(name string, ready func(*explain.Explanation) bool, flags ...string) (e *explain.Explanation) {
	s.t.Helper()
	eventually(s.t, func() error {
		out := s.cli(append([]string{"explain", s.Name + "/" + name, "-o=json"}, flags...)...)
		e = &explain.Explanation{}
		if err := json.Unmarshal([]byte(out.stdout), e); err != nil || !ready(e) {
			return fmt.Errorf("explain said: %+v", out)
		}
		return nil
	})
	return e
}

// accountsForStatus is true once each container's numbers are the published ones.
func accountsForStatus(e *explain.Explanation) bool {
	for _, c := range e.Containers {
		if c.Memory == nil || c.CPU == nil || c.Memory.Numbers != c.Memory.Published || c.CPU.Numbers != c.CPU.Published || c.Notes != nil {
			return false
		}
	}
	return len(e.Containers) > 0
}

// explains checks explain's text, whatever its line breaks.
func (s *fixture) explains(name string, wants ...string) {
	s.t.Helper()
	out := s.cli("explain", name, "-n", s.Name)
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(out.stdout), " "), want) {
			s.t.Errorf("explain lacks %q: %+v", want, out)
		}
	}
}

func TestExplainAccountsForTheRecommendersFlags(t *testing.T) {
	s := newFixture(t)
	d := sim.Deployment("web", 2, sim.Container("app", "cpu=100m memory=4Gi", "memory=4Gi"))
	vpa := sim.VPA(d, vpav1.UpdateModeInPlaceOrRecreate)
	vpa.Annotations = map[string]string{"app.rightsizer/cpu-margin-fraction": "1"}
	s.Use("web", "app", sim.Steady(0.25, 500*sim.Mi))
	s.create(d, vpa)
	s.pods("web", 2)
	recommender := s.recommender("--memory-margin-fraction=0.5", "--warm-up=0s")
	s.play(6*time.Hour, time.Hour)
	s.awaitMemory("web", "app", 750*sim.Mi, 750*sim.Mi)
	noError(t, recommender.Stop())

	e := s.explained("web", accountsForStatus)
	if c := e.Containers[0]; c.Memory.Target != 750*sim.Mi || c.CPU.Target != 500 || e.Flags["memory-margin-fraction"] != "0.5" ||
		e.Pods[0].Action != kuberules.ResizeInPlace {
		t.Errorf("got memory %+v, CPU %+v in %+v", c.Memory, c.CPU, e)
	}
	s.explains("web", "--memory-margin-fraction=0.5", "app.rightsizer/cpu-margin-fraction=1",
		"Memory target: 750Mi", "> 750Mi p99 of usage 500Mi + 50% (decides)",
		"100% █", "Last OOM: none seen", "will resize in place web-")

	s.explained("web", func(e *explain.Explanation) bool {
		c := e.Containers[0]
		return c.Memory.Target == 1000*sim.Mi && c.Memory.Published.Target == 750*sim.Mi && strings.Contains(c.Notes[0], "flags given here")
	}, "--memory-margin-fraction=1")

	s.update(vpa, func() { vpa.Annotations["rightsizer/memory-margin-fraction"] = "2" })
	s.explains("web", "Memory target: 1.46Gi", "The status has target 750Mi", "is not running")
}

func TestExplainShowsKillWarmUpAndCaps(t *testing.T) {
	s := newFixture(t)
	d := sim.Deployment("api", 1, sim.Container("app", "cpu=1 memory=512Mi", "memory=512Mi"))
	vpa := sim.VPA(d, vpav1.UpdateModeRecreate)
	vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{
		{ContainerName: "app", MaxAllowed: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("700Mi")}},
	}}
	minute := 0
	s.Use("api", "app", func(sim.Moment) (float64, float64) {
		minute++
		return 0.002 * float64(1+minute*minute%97), float64(300+minute*minute%101) * sim.Mi
	})
	s.SetClock(time.Now().Add(-3 * time.Hour))
	s.create(d, vpa)
	pod := s.pods("api", 1)[0]
	s.recommender()
	s.play(170*time.Minute, 5*time.Minute)
	noError(t, s.OOMKill(t.Context(), pod.Name, "app", sim.Restarted))

	e := s.explained("api", func(e *explain.Explanation) bool { return accountsForStatus(e) && e.Containers[0].LastOOM != nil })
	warmUp := e.Containers[0].CPU.Steps[1]
	if left := time.Until(warmUp.Ends); warmUp.Kind != "warm-up" || !warmUp.Binds || left < 19*time.Hour || left > 22*time.Hour {
		t.Errorf("got %+v", warmUp)
	}
	s.explains("api", "Last OOM: at 512Mi", "> 768Mi recent OOM kill at 512Mi + 50% (decides); ends",
		"> maxAllowed: held at 700Mi by maxAllowed (sets the target)",
		"hours of history so far (sets the target); ends", "will not update api-", "skips a single replica", "LowConfidence=True")
}

func TestExplainWithoutOurHistorySaysSo(t *testing.T) {
	s := newFixture(t)
	s.deploy("web", 1, vpav1.UpdateModeOff, sim.Steady(0.25, 500*sim.Mi), sim.Container("app", "cpu=100m memory=1Gi", ""))
	s.explains("web", "No recommender has written", "No checkpoint holds a sample", "mode Off changes no running pod")
	if out := s.cli("explain", s.Name+"/shop"); out.status != 1 || !strings.Contains(out.stderr, `there is no VerticalPodAutoscaler "shop"`) {
		t.Errorf("got %+v", out)
	}

	s.upstreamRecommender()
	s.play(3*sim.Day, 4*time.Hour)
	s.explained("web", func(e *explain.Explanation) bool {
		c := e.Containers[0]
		return c.Memory != nil && c.History.Adopted && c.Memory.Published.Target > 0 && len(c.Notes) == 1 &&
			strings.Contains(c.Notes[0], "upstream recommender wrote")
	})
}

func TestExplainNamesTheClustersCapAndWhatItMayNotRead(t *testing.T) {
	s := newFixture(t)
	d := sim.Deployment("db", 2, sim.Container("app", "cpu=100m memory=256Mi", ""))
	s.ownNode("cpu=4 memory=2Gi", &d.Spec.Template.Spec)
	s.ownNode("cpu=4 memory=2Gi")
	withoutSurge(d)
	s.Use("db", "app", sim.Steady(0.25, 4096*sim.Mi))
	s.create(d, sim.VPA(d, vpav1.UpdateModeRecreate))
	s.pods("db", 2)
	s.recommender("--warm-up=0s")
	s.play(time.Hour, 30*time.Minute)
	s.explained("db", accountsForStatus)
	s.explains("db", "uncappedTarget 4.8Gi", "by the largest node that the pod may run on, after DaemonSets (sets the target)", "will evict db-")

	s.kubectl("", "create", "role", "reader", "--verb=get,list",
		"--resource=verticalpodautoscalers.autoscaling.k8s.io,verticalpodautoscalercheckpoints.autoscaling.k8s.io")
	s.kubectl("", "create", "rolebinding", "reader", "--role=reader", "--serviceaccount="+s.Name+":reader")
	kubeconfig, err := s.cluster.KubeconfigFor(t.Context(), s.Name, "reader")
	noError(t, err)
	out := runCLI(t, kubeconfig, "explain", s.Name+"/db")
	if out.status != 0 || !strings.Contains(out.stdout, "you may not list them: pods, deployments") ||
		!strings.Contains(out.stdout, "uncappedTarget 4.8Gi") {
		t.Errorf("got %+v", out)
	}
}

func TestExplainSeesAnHPAOnlyIfTheRecommenderDoes(t *testing.T) {
	s := newFixture(t)
	s.deploy("web", 2, vpav1.UpdateModeRecreate, sim.Steady(0.25, 500*sim.Mi), sim.Container("app", "cpu=100m memory=1Gi", ""))
	s.kubectl(`{"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
		"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 5, "targetCPUUtilizationPercentage": 70}}`,
		"create", "-f", "-")
	blind := s.recommender("--warm-up=0s")
	s.play(time.Hour, 30*time.Minute)
	s.explained("web", accountsForStatus)
	s.explains("web", "CPU target: 250m", "take no account of the namespace's HorizontalPodAutoscalers")
	noError(t, blind.Stop())

	s.kubectl("", "create", "role", "hpas", "--verb=list,watch", "--resource=horizontalpodautoscalers.autoscaling")
	s.kubectl("", "create", "rolebinding", "hpas", "--role=hpas", "--user="+sandbox.RecommenderUser)
	s.recommender("--warm-up=0s")
	s.explained("web", func(e *explain.Explanation) bool { return accountsForStatus(e) && e.Notes == nil })
	s.explains("web", "CPU target: none", "> omitted: left out because of HorizontalPodAutoscaler web")
}
