package patch

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet/fleettest"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

func size(requests, limits string) sizing.Size {
	return sizing.Size{Request: resource.FromList(podtest.List(requests)), Limit: resource.FromList(podtest.List(limits))}
}

func planOf(kind, namespace, name string) *Plan {
	return &Plan{fleet: fleet.Fleet{Scope: fleet.Scope{Namespace: namespace}}, Changes: []Change{{
		Ref:      Ref{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: kind}, Namespace: namespace, Name: name},
		template: []string{"spec", "jobTemplate", "spec", "template"},
		order:    map[string][]string{"containers": {"app"}, "initContainers": {"routes", "proxy", "migrate"}},
		Containers: []ContainerChange{
			{Name: "app", To: size("500m/600Mi", "/600Mi")}, {Name: "proxy", Sidecar: true, To: size("1/", "2/")},
		},
	}}}
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestPatchOfACronJob(t *testing.T) {
	const policy = `"resizePolicy":[{"resourceName":"cpu","restartPolicy":"NotRequired"},{"resourceName":"memory","restartPolicy":"NotRequired"}]`
	equal(t, string(must[[]byte](t)(json.Marshal(planOf("CronJob", "shop", "nightly").Changes[0].mergePatch()))),
		`{"apiVersion":"batch/v1","kind":"CronJob","metadata":{"name":"nightly","namespace":"shop"},"spec":{"jobTemplate":{"spec":{"template":{"spec":{`+
			`"containers":[{"name":"app","resources":{"requests":{"cpu":"500m","memory":"600Mi"},"limits":{"cpu":null,"memory":"600Mi"}},`+policy+`}],`+
			`"initContainers":[{"name":"routes"},{"name":"proxy","resources":{"requests":{"cpu":"1"},"limits":{"cpu":"2"}},`+policy+`}]}}}}}}`)
}

func TestPatchScriptKeepsNamesText(t *testing.T) {
	const hostileName = "=1+1\x1b[2J\n`$(id)`'\"|"
	script := must[[]byte](t)(kubectl{}.Single(planOf("Deployment", "shop", hostileName)))
	shell := exec.CommandContext(t.Context(), "sh", "-s", "--", "--context=a b")
	shell.Stdin = strings.NewReader("kubectl() { printf '%s\\0' \"$@\"; }\n" + string(script))
	out, err := shell.CombinedOutput()
	words := strings.Split(string(out), "\x00")
	if err != nil || len(words) != 7 || words[0] != "--context=a b" || words[2] != "deployment/"+hostileName || !json.Valid([]byte(words[5])) {
		t.Errorf("kubectl got %q, %v", words, err)
	}
}

func TestPatchFileNamesFitAFileSystem(t *testing.T) {
	long := strings.Repeat("a", 252)
	if a, b := planOf("Deployment", "", long+"1").Changes[0].path(), planOf("Deployment", "", long+"2").Changes[0].path(); a == b || len(a) > 255 {
		t.Errorf("got %s and %s", a, b)
	}
}

func TestPatchReplacesOnlyItsOwnFiles(t *testing.T) {
	dir := t.TempDir()
	write := func(names ...string) ([]string, error) {
		plan := planOf("Job", "shop", names[0])
		for _, name := range names[1:] {
			plan.Changes = append(plan.Changes, planOf("Job", "shop", name).Changes...)
		}
		_, notes, err := plan.WriteDir(dir, kustomize{})
		return notes, err
	}
	must[[]string](t)(write("a", "b"))
	theirs := filepath.Join(dir, "shop", "job-theirs.yaml")
	must[any](t)(nil, os.WriteFile(theirs, []byte("theirs"), 0o600))
	equal(t, must[[]string](t)(write("a")), []string{"shop/job-b.yaml is left from an earlier run, and stays in force. To drop it, delete it and run again."})
	if _, err := write("c", "theirs"); err == nil {
		t.Error("a user's file was replaced")
	}
	equal(t, string(must[[]byte](t)(os.ReadFile(theirs))), "theirs")
	if _, err := os.Stat(filepath.Join(dir, "shop", "job-c.yaml")); err == nil {
		t.Error("a file was written beside the refused one")
	}
}

func TestARunForOneNamespaceKeepsTheOthersInForce(t *testing.T) {
	for index, format := range map[string]Format{"kustomization.yaml": kustomize{}, "apply.sh": kubectl{}} {
		dir := t.TempDir()
		whole := planOf("Job", "one", "a")
		whole.Changes = append(whole.Changes, planOf("Job", "two", "b").Changes[0], planOf("Rollout", "two", "c").Changes[0])
		whole.Changes[2].custom = true
		whole.Objects = []Object{newLimitRange("two", nil)}
		var texts []string
		for _, plan := range []*Plan{whole, planOf("Job", "one", "a")} {
			_, notes, err := plan.WriteDir(dir, format)
			equal(t, must[[]string](t)(notes, err), nil)
			texts = append(texts, string(must[[]byte](t)(os.ReadFile(filepath.Join(dir, index)))))
		}
		equal(t, texts[1], texts[0])
		contains(t, texts[1], "one/job-a.yaml", "two/job-b.yaml", "two/rollout-c.yaml", "two/limitrange-default-requests.yaml")
	}
}

func TestScriptWarnsOfTheToolThatOwnsAWorkload(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("free", 2, "1/1Gi", "", 0.5, 500)
	f.Deploy("web", 2, "1/1Gi", "", 0.5, 500).Deployer = kuberules.Deployer{Tool: kuberules.Helm, Kind: "release", Name: "store"}
	equal(t, kubectl{}.Warnings(New(f.Sized(false), Options{})), []string{
		"shop/web (Deployment): warning: Helm release store owns it, and may fail on a patch or undo it at the next helm upgrade. " +
			"Change its source instead, with --write.",
	})
}

// patched applies a piece that is a JSON patch.
func patched(t *testing.T, p piece, object string) (string, error) {
	t.Helper()
	bytes := must[[]byte](t)
	result, err := must[jsonpatch.Patch](t)(jsonpatch.DecodePatch(bytes(json.Marshal(p.body)))).Apply(bytes(yaml.YAMLToJSON([]byte(object))))
	return string(result), err
}

func TestARolloutGetsAJSONPatchThatKeepsItsOtherResources(t *testing.T) {
	f := fleettest.New(t, 2)
	w := f.Deploy("web", 2, "1/1Gi", "2/2Gi", 0.5, 500)
	sized := f.Sized(false)
	w.Ref = kuberules.Ref{Namespace: "shop", Group: "argoproj.io", Kind: "Rollout", Name: "web"}
	w.TemplateOf, w.TemplateAPIVersion = w.Ref, "argoproj.io/v1alpha1"
	w.TemplateResources = map[string]corev1.ResourceRequirements{"app": {Limits: corev1.ResourceList{"example.com/gpu": apiresource.MustParse("1")}}}
	plan := New(sized, Options{VPAs: true})
	equal(t, must[string](t)(patched(t, plan.pieces()[0], "spec: {template: {spec: {containers: [{name: app, resources: {limits: {cpu: 2}}}]}}}")),
		`{"spec":{"template":{"spec":{"containers":[{"name":"app","resources":{"limits":{"example.com/gpu":"1","memory":"600Mi"},`+
			`"requests":{"cpu":"500m","memory":"600Mi"}}}]}}}}`)
	if _, err := patched(t, plan.pieces()[0], "spec: {template: {spec: {containers: [{name: other}]}}}"); err == nil {
		t.Error("another container was patched")
	}
	contains(t, string(must[[]byte](t)(kubectl{}.Single(plan))), "patch rollout.v1alpha1.argoproj.io/web --namespace=shop --type=json",
		`"targetRef":{"kind":"Rollout","name":"web","apiVersion":"argoproj.io/v1alpha1"}`)
}

func TestTheDeploymentThatLendsItsTemplateIsPatched(t *testing.T) {
	f := fleettest.New(t, 2)
	w := f.Deploy("web", 2, "1/1Gi", "2/2Gi", 0.5, 500)
	sized := f.Sized(false)
	w.Ref = kuberules.Ref{Namespace: "shop", Group: "argoproj.io", Kind: "Rollout", Name: "canary"}
	equal(t, New(sized, Options{}).Notes(), []string{"shop/web (Deployment): sized from the pods of Rollout/canary, which runs its template."})
}

func TestAnHPAChangesWithTheRequestInEveryFormat(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("web", 2, "1/400Mi", "/2Gi", 0.5, 500)
	f.Scale("web", corev1.ResourceMemory)
	plan := New(f.Sized(false), Options{})
	contains(t, strings.Join(plan.Notes(), "\n"), "The memory target in HorizontalPodAutoscaler web goes from 70% to 47%")
	const hpa = "spec: {metrics: [{resource: {name: %s, target: {type: Utilization, averageUtilization: 70}}}]}"
	contains(t, must[string](t)(patched(t, plan.pieces()[1], strings.Replace(hpa, "%s", "memory", 1))), `"averageUtilization":47`)
	if _, err := patched(t, plan.pieces()[1], strings.Replace(hpa, "%s", "cpu", 1)); err == nil {
		t.Error("another metric was patched")
	}
	contains(t, string(must[[]byte](t)(kubectl{}.Single(plan))), "patch horizontalpodautoscaler.v2.autoscaling/web", `"value":47`)
	contains(t, string(must[[]byte](t)(kustomize{}.Single(plan))), "kind: HorizontalPodAutoscaler", "value: 47")
}

func TestAScaledObjectChangesInPlaceOfItsHPA(t *testing.T) {
	const object = `{metadata: {name: queue}, spec: {scaleTargetRef: {name: web},
  triggers: [{type: cron}, {type: memory, metricType: Utilization, metadata: {value: "70"}}]}}`
	f := fleettest.New(t, 2)
	f.Deploy("web", 2, "1/400Mi", "/2Gi", 0.5, 500)
	f.Scale("web", corev1.ResourceMemory).ScaledObject = "queue"
	unread := New(f.Sized(false), Options{})
	equal(t, len(unread.Changes), 0)
	contains(t, unread.Skipped[0], "not patched, because ScaledObject queue would have to change with it")

	var scaled kuberules.ScaledObject
	must[any](t)(nil, yaml.Unmarshal([]byte(object), &scaled))
	f.Rules.SetHPA("shop", "ScaledObject/queue", kuberules.NewScaledObject(&scaled))
	pieces := New(f.Sized(false), Options{}).pieces()
	equal(t, pieces[1].String(), "shop/queue (ScaledObject)")
	contains(t, must[string](t)(patched(t, pieces[1], object)), `{"type":"cron"},{"metadata":{"value":"47"}`)
}

func TestMinChange(t *testing.T) {
	check := func(name string, from, to, want sizing.Size) {
		t.Run(name, func(t *testing.T) { equal(t, withoutSmall(from, to, 0.1), want) })
	}
	check("small changes go", size("1/1000Mi", "/1000Mi"), size("950m/1050Mi", "/1050Mi"), size("1/1000Mi", "/1000Mi"))
	check("each resource by itself", size("1/1000Mi", "/1000Mi"), size("900m/950Mi", "/950Mi"), size("900m/1000Mi", "/1000Mi"))
	check("memory's request goes with its limit", size("1/1000Mi", "/4Gi"), size("1/950Mi", "/950Mi"), size("1/950Mi", "/950Mi"))
	check("removing a limit is not small", size("1/1Gi", "1/1Gi"), size("950m/1Gi", "/1Gi"), size("1/1Gi", "/1Gi"))
	check("a limit stays above the request", size("100m/1Gi", "1/1Gi"), size("1050m/1Gi", "1050m/1Gi"), size("1050m/1Gi", "1050m/1Gi"))
}
