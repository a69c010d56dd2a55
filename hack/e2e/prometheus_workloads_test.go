package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cluster/kube/kubetest"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/promtest"
)

// Each workload has one pod now, and its usage is only in the history of pods and controllers that are gone.
func TestRevisionsRunsAndTasksShareOneHistory(t *testing.T) {
	t.Parallel()
	api, now := kubetest.New(t), time.Now().Truncate(time.Minute)
	api.Define("keda.sh/v1alpha1", "ScaledJob", false)
	api.Define("apps.openshift.io/v1", "DeploymentConfig", true)
	const podSpec = `{nodeName: node-0, containers: [{name: app, resources: {requests: {cpu: 1, memory: 4Gi}, limits: {memory: 4Gi}}}]}`
	const template = `{metadata: {labels: {a: b}}, spec: ` + podSpec + `}`
	type object struct{ apiVersion, kind, name string }
	put := func(o, owner object, labels, rest string) object {
		owners := ""
		if owner.kind != "" {
			owners = fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true}", owner.apiVersion, owner.kind, owner.name)
		}
		api.PutYAML(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, uid: %[4]s, labels: {%s}, ownerReferences: [%s]}, %s}",
			o.apiVersion, o.kind, kubetest.Namespace, o.name, labels, owners, rest))
		return o
	}
	pod := func(name string, owner object, labels string) {
		put(object{"v1", "Pod", name}, owner, labels, "status: {phase: Running}, spec: "+podSpec)
	}
	below := func(o, owner object) object { return put(o, owner, "", "spec: {replicas: 1, template: "+template+"}") }
	var history []promtest.Pod
	past := func(name string, age int, memory float64, labels map[string]string, owners ...promtest.Owner) {
		from := now.Add(-time.Duration(age) * time.Hour)
		history = append(history, promtest.Pod{
			Namespace: kubetest.Namespace, Name: name, Owners: owners, Labels: labels, From: from, To: from.Add(90 * time.Minute),
			Containers: []promtest.Container{{Name: "app", CPU: promtest.Steady(0.5), Memory: promtest.Steady(memory * sim.Mi)}},
		})
	}

	rollout := below(object{"argoproj.io/v1alpha1", "Rollout", "web"}, object{})
	pod("web-5d8f9c7b6-k9x7z", below(object{"apps/v1", "ReplicaSet", "web-5d8f9c7b6"}, rollout), "")
	config := below(object{"apps.openshift.io/v1", "DeploymentConfig", "shop"}, object{})
	pod("shop-99-k9x7z", below(object{"v1", "ReplicationController", "shop-99"}, config), "")
	spawner := put(object{"keda.sh/v1alpha1", "ScaledJob", "resize"}, object{}, "", "spec: {jobTargetRef: {template: "+template+"}}")
	pod("latest-k9x7z", below(object{"batch/v1", "Job", "latest"}, spawner), "")
	pod("task-now", object{}, "pipeline: nightly")
	// This Rollout took over from the Deployment whose template it borrows.
	api.Deploy(kuberules.Deployment, "lent", 0, podtest.Container("app", "1/4Gi", "/4Gi"))
	borrower := put(object{"argoproj.io/v1alpha1", "Rollout", "lent"}, object{}, "",
		"spec: {replicas: 1, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: lent}}")
	pod("lent-6d8f9c7b6-k9x7z", below(object{"apps/v1", "ReplicaSet", "lent-6d8f9c7b6"}, borrower), "")
	for i := range 27 {
		age, hash := 2*i+3, fmt.Sprintf("7d4b9c8f%c%c", "456789"[i/6], "456789"[i%6])
		owned := func(kind, name string, top object) []promtest.Owner {
			return []promtest.Owner{{Kind: kind, Name: name}, {Kind: top.kind, Name: top.name}}
		}
		past("web-"+hash+"-x2k4p", age, 500, nil, owned("ReplicaSet", "web-"+hash, rollout)...)
		past(fmt.Sprintf("shop-%d-x2k4p", i), age, 600, nil, owned("ReplicationController", fmt.Sprint("shop-", i), config)...)
		past(fmt.Sprintf("r%dq-x2k4p", i), age, 700, nil, owned("Job", fmt.Sprintf("r%dq", i), spawner)...)
		past(fmt.Sprintf("step%dq", i), age, 800, map[string]string{"pipeline": "nightly"})
		past(fmt.Sprintf("other%dq", i), age, 3000, map[string]string{"pipeline": "weekly"})
		past("lent-"+hash+"-x2k4p", age, 900, nil, owned("ReplicaSet", "lent-"+hash, object{kind: "Deployment", name: "lent"})...)
	}
	flags := []string{
		"--prometheus-address=" + promtest.New(t, promtest.Prometheus, promtest.Options{Series: promtest.Stack().Series(history...)}).URL,
		"--group-pods-by=pipeline",
	}
	want := map[object]float64{rollout: 500, config: 600, spawner: 700, {"rightsizer/v1", kuberules.PodGroup, "nightly"}: 800, borrower: 900}

	result := reportFrom(t, runCLI(t, "", append([]string{"report", "-o=json", "--server=" + api.URL}, flags...)...))
	for target, memory := range want {
		if row := rowOf(t, result, target.name); row.WorkloadKind != target.kind || row.Memory.Usage == nil || row.Memory.Usage.Peak != memory*sim.Mi {
			t.Errorf("the report has a %s %s with the usage %+v, want a %s with %vMi", row.WorkloadKind, target.name, row.Memory.Usage, target.kind, memory)
		}
		put(object{"autoscaling.k8s.io/v1", "VerticalPodAutoscaler", target.name}, object{}, "",
			fmt.Sprintf(`spec: {updatePolicy: {updateMode: "Off"}, targetRef: {apiVersion: %s, kind: %s, name: %s}}`, target.apiVersion, target.kind, target.name))
	}
	if len(result.Containers) != len(want) {
		t.Errorf("the report has %d rows, want %d", len(result.Containers), len(want))
	}
	recommendOn(t, api, nil, flags...)
	for target, memory := range want {
		awaitUncapped(t, api, target.name, 1.2*memory)
	}
}

func TestReportReadsKillsOrSaysThatItCouldNot(t *testing.T) {
	t.Parallel()
	exported, bare, sparse := promtest.Stack(), promtest.Stack(), promtest.Stack()
	exported.KubeState, bare.KubeState, sparse.Interval = map[string]string{}, nil, 5*time.Minute
	exported.Exported = map[string]string{"namespace": "monitoring", "pod": "kube-state-metrics-0", "container": "kube-state-metrics"}
	installs := map[string]promtest.Install{"exported": exported, "bare": bare, "sparse": sparse, "sidecar": promtest.Stack()}
	var series []promtest.Series
	for name, install := range installs {
		pod := killedHistory("web")
		pod.Containers[0].Sidecar, install.Cluster = name == "sidecar", map[string]string{"cluster": name}
		series = append(series, install.Series(pod, killedHistory("other"))...)
	}
	api, store := kubetest.New(t), promtest.New(t, promtest.Prometheus, promtest.Options{Series: series})
	api.Deploy(kuberules.Deployment, "web", 1, podtest.Container("app", "1/2Gi", "/2Gi"))
	for name := range installs {
		result := reportFrom(t, runCLI(t, "", "report", "-o=json", "--server="+api.URL, "--prometheus-address="+store.URL, "--prometheus-selector=cluster="+name))
		row, memory := rowOf(t, result, "web"), 1200.0*sim.Mi
		if name == "bare" {
			memory = 360 * sim.Mi
		}
		noticed := slices.ContainsFunc(result.ReadErrors, func(e load.ReadError) bool { return strings.Contains(e.What, "OOM kills") })
		if row.Memory.Recommended.Limit != memory || noticed != (name == "bare") || (row.Confidence == "high") == noticed {
			t.Errorf("%s: got %+v with confidence %s and the notices %v", name, row.Memory.Recommended, row.Confidence, result.ReadErrors)
		}
		if cpu := row.CPU.Recommended; cpu == nil || cpu.Request < 0.5 || cpu.Request > 0.52 {
			t.Errorf("%s: half a core gives %+v", name, cpu)
		}
	}
}
