package e2e

import (
	"strings"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cluster/kube/kubetest"
	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/promtest"
)

// The commands read simulated usage from a real Prometheus here, and the cluster from kubetest.
func TestReportAndPatchFromPrometheus(t *testing.T) {
	t.Parallel()
	api, now := kubetest.New(t), time.Now()
	var pods []promtest.Pod
	record := func(w *kubetest.Workload, length time.Duration, cores, memory float64) {
		pods = append(pods, promtest.Pod{
			Namespace: w.Namespace, Name: w.Pods[0].Name, From: now.Add(-length), To: now,
			Containers: []promtest.Container{{Name: "app", CPU: promtest.Steady(cores), Memory: promtest.Steady(memory)}},
		})
	}
	api.Nodes("4/4Gi", "16/64Gi")

	killed := api.Deploy(kuberules.StatefulSet, "killed", 1, podtest.Container("app", "500m/256Mi", "/1Gi"))
	killed.Kill()
	record(killed, 2*sim.Day, 0.5, 600*sim.Mi)

	merged := api.Deploy(kuberules.StatefulSet, "merged", 1, podtest.Container("app", "500m/4Gi", "/4Gi"))
	peak := kubetest.History{Cores: 0.1, Memory: 2000, From: 12*sim.Day + time.Hour, To: 12 * sim.Day}
	api.Put(kubetest.Checkpoint(t, merged.VPA(vpav1.UpdateModeOff), peak))
	record(merged, 10*sim.Day, 1, 500*sim.Mi)

	agent := api.Deploy(kuberules.DaemonSet, "agent", 2, podtest.Container("app", "100m/3Gi", "/3Gi"))
	record(agent, 2*sim.Day, 0.1, 5*sim.Gi)

	unsized := api.Deploy(kuberules.StatefulSet, "unsized", 1, podtest.Container("app", "500m/1Gi", "/1Gi"))
	unsized.VPA(vpav1.UpdateModeOff, func(vpa *vpav1.VerticalPodAutoscaler) {
		vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{
			{ContainerName: "app", Mode: new(vpav1.ContainerScalingModeOff)},
		}}
	})
	record(unsized, 2*sim.Day, 0.5, 300*sim.Mi)

	server := promtest.New(t, promtest.Prometheus, promtest.Options{Series: promtest.Stack().Series(pods...)})
	run := func(args ...string) outcome {
		return runCLI(t, "", append(args, "--server="+api.URL, "--prometheus-address="+server.URL)...)
	}
	result, script := reportFrom(t, run("report", "-o=json")), run("patch", "-o=kubectl")
	sameInReport(t, result.ReadErrors, []load.ReadError{})
	patches := func(t *testing.T, workload, memory string) {
		t.Helper()
		for line := range strings.Lines(script.stdout) {
			if strings.Contains(line, "/"+workload+" ") && strings.Count(line, `"memory":"`+memory+`"`) == 2 {
				return
			}
		}
		t.Errorf("patch does not give %s a memory request and limit of %s: %+v", workload, memory, script)
	}

	t.Run("a kill that only the pod shows counts at its limit", func(t *testing.T) {
		sameInReport(t, rowOf(t, result, "killed").Memory.Recommended, &report.Size{Request: 1536 * sim.Mi, Limit: 1536 * sim.Mi})
		patches(t, "killed", "1229Mi") // a template outlasts the OOM bump
	})
	t.Run("a checkpoint's old peak and Prometheus both count", func(t *testing.T) {
		row := rowOf(t, result, "merged")
		if row.Memory.Usage.Peak != 2000*sim.Mi || row.Memory.Recommended.Limit < 2000*sim.Mi {
			t.Errorf("the checkpoint's peak is lost: usage %+v, recommended %+v", row.Memory.Usage, row.Memory.Recommended)
		}
		if cpu := row.CPU.Recommended.Request; cpu < 1 || cpu > 1.03 || row.Source != load.FromPrometheus {
			t.Errorf("Prometheus does not count: %v cores from %s", cpu, row.Source)
		}
	})
	t.Run("a DaemonSet without a VPA fits its smallest node", func(t *testing.T) { patches(t, "agent", "4Gi") })
	t.Run("a container that is not sized still shows its usage", func(t *testing.T) {
		if row := rowOf(t, result, "unsized"); row.Memory.Recommended != nil || row.Memory.Usage == nil || row.Memory.Usage.Peak != 300*sim.Mi {
			t.Errorf("got %+v", row.Memory)
		}
	})
}
