package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet/fleettest"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// fixture is the Deployment shop/web, which has used 500m and 400Mi for two days up to a Monday at noon. Its usage is simulated.
type fixture struct {
	*fleettest.Fleet
	web *fleet.Workload
}

func run(t *testing.T, container string, build func(fixture)) *Result {
	f := fleettest.New(t, 2)
	web := f.Deploy("web", 2, "4/2Gi", "/2Gi", 0.5, 400)
	if build != nil {
		build(fixture{f, web})
	}
	m := &Manifests{Namespace: "shop"}
	text := "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  template: {spec: {containers: [{name: app, " + container + "}]}}"
	if err := m.read("a,b.yaml", strings.NewReader(text)); err != nil || len(m.problems) > 0 {
		t.Fatal(err, m.problems)
	}
	return Run(m, f.Sized(false), cluster.Grouping{})
}

func sized(cpu, memory string) string {
	return fmt.Sprintf("resources: {requests: {cpu: %s}, limits: {memory: %s}}", cpu, memory)
}

// peaks gives web 14 days with a short peak of 1126Mi on each of some days ago.
func peaks(days ...int) func(fixture) {
	return func(s fixture) {
		s.Use(s.web, 14*24, func(hour float64) (cores, memory float64) {
			for _, ago := range days {
				if hour == float64((14-ago)*24) {
					return 0.5, 1126
				}
			}
			return 0.5, 400
		})
	}
}

func TestFindings(t *testing.T) {
	// want is the verdict, then each finding and note.
	check := func(name, container string, build func(fixture), want ...string) {
		t.Run(name, func(t *testing.T) {
			c := run(t, container, build).Containers[0]
			got := []string{string(c.Verdict)}
			for _, f := range c.Findings {
				got = append(got, f.Message)
			}
			if diff := cmp.Diff(want, append(got, c.Notes...)); diff != "" {
				t.Error(diff)
			}
		})
	}
	check("what patch would write", sized("500m", "480Mi"), nil, "ok")
	check("peaks above the limit", sized("500m", "512Mi"), peaks(12, 9, 6), "critical",
		"A limit of 512Mi would have been exceeded on 3 of the last 14 days, most recently on Tuesday at 1.1Gi. Give it 1.39Gi.")
	check("a peak of last week", sized("500m", "512Mi"), peaks(9), "critical",
		"A limit of 512Mi would have been exceeded on 1 of the last 14 days, most recently on Saturday 28 February at 1.1Gi. Give it 1.39Gi.")
	check("a short history", sized("500m", "256Mi"), nil, "critical",
		"A limit of 256Mi would have been exceeded on 3 of the 3 days with history, most recently today at 400Mi. Give it 480Mi.")
	check("the limit that killed", sized("500m", "2Gi"), func(s fixture) { s.Kill(s.web) }, "critical",
		"A limit of 2Gi would have been exceeded on 1 of the 3 days with history, most recently today at 2Gi, with 1 OOM kill. Give it 3Gi.")
	check("a namespace's default limit", "resources: {requests: {cpu: 500m}}", func(s fixture) {
		s.Limit(corev1.LimitRangeItem{Default: podtest.List("/300Mi")})
	}, "critical", "A limit of 300Mi would have been exceeded on 3 of the 3 days with history, most recently today at 400Mi. Give it 480Mi.")
	check("little headroom", sized("500m", "400Mi"), nil, "warning", "A limit of 400Mi is less than 10% above the peak of 400Mi. Give it 480Mi.")
	check("low requests", "resources: {requests: {cpu: 10m, memory: 100Mi}}", nil, "warning",
		"A request of 100Mi is below the usual usage of 400Mi, so the pod is among the first to be evicted when its node runs short.",
		"It requests 10m of CPU and usually uses 500m of CPU, so it slows down when its node is busy.")
	check("a low CPU limit", "resources: {limits: {cpu: 300m, memory: 1Gi}}", nil, "warning",
		"A CPU limit of 300m would have throttled it: it uses 500m of CPU or more for 5% of the time.")
	check("gross waste", sized("4", "4Gi"), nil, "warning",
		"A memory request of 4Gi is 9 times the 480Mi that it needs, and wastes 3.53Gi in each pod.",
		"A CPU request of 4 is 8 times the 500m that it needs, and wastes 3.5 in each pod.")
	check("a new heap is no waste", sized("500m", "4Gi")+", command: [java, -Xmx3g]", nil, "ok")
	check("room for an HPA is no waste", sized("2", "1Gi"), func(s fixture) { s.Scale("web", corev1.ResourceCPU) }, "ok")
	check("a VPA that applies wastes nothing", sized("4", "4Gi"), func(s fixture) {
		s.web.VPA = engine.DefaultVPA(s.web.Ref, vpav1.UpdateModeRecreate)
		s.web.VPA.Name, s.web.VPA.Status.Recommendation = "web", &vpav1.RecommendedPodResources{
			ContainerRecommendations: []vpav1.RecommendedContainerResources{{ContainerName: "app", Target: podtest.List("500m/480Mi")}},
		}
		s.web.Published = engine.ReadStatus(&s.web.VPA.Status)
	}, "ok", "VPA web sizes its pods. The proposed size is what they fall back to.")
	hour := func(s fixture) { s.Use(s.web, 1, func(float64) (float64, float64) { return 0.5, 400 }) }
	check("an hour shows no waste", sized("4", "4Gi"), hour, "little history")
	check("but it shows a limit that is too low", sized("4", "300Mi"), hour, "critical",
		"A limit of 300Mi would have been exceeded today at 400Mi.")
	check("a new workload", sized("1", "1Mi"), func(s fixture) { s.web.Name = "other" }, "no history")
	check("the copy that serves counts, not the canary", sized("500m", "512Mi"), func(s fixture) {
		primary := s.Deploy("web-primary", 2, "1/2Gi", "/2Gi", 0.5, 1000)
		primary.TemplateOf, s.web.ServedBy = s.web.Ref, primary.Ref
	}, "critical", "A limit of 512Mi would have been exceeded on 3 of the 3 days with history, most recently today at 1000Mi. Give it 1.17Gi.",
		"Its history is that of Deployment/web-primary.")
}

func TestFormats(t *testing.T) {
	result := run(t, sized("500m", "400Mi"), nil)
	result.Containers = append(result.Containers, Container{
		Namespace: "shop", Kind: "Job", Workload: "<b>|\n::error::\x1b", Name: "app", Verdict: NoHistory,
	})
	check := func(format string, want ...string) {
		write, err := Writer(format)
		var out strings.Builder
		if err != nil || write(&out, result) != nil {
			t.Fatal(err)
		}
		for _, text := range want {
			if !strings.Contains(out.String(), text) {
				t.Errorf("%s lacks %q:\n%s", format, text, out.String())
			}
		}
		if strings.Contains(out.String(), "\x1b") || strings.Contains(out.String(), "\n::error") {
			t.Errorf("%s obeys a name:\n%s", format, out.String())
		}
	}
	check("table", "400Mi/400Mi", "warning: shop/web (Deployment), container app\n  A limit", "Checked 2 containers: 1 with a warning, 1 with no history.")
	check("json", `"verdict": "warning"`, `"kind": "LittleHeadroom"`, `"line": 5`, `"peakMemory": 419430400`)
	check("markdown", "- **warning** shop/web (Deployment), container app: A limit", `| shop/&lt;b&gt;\|`)
	check("github", "::warning file=a%2Cb.yaml,line=5,title=rightsizer check::shop/web (Deployment), container app: A limit of 400Mi is less than 10%25 above",
		"Passed with no history: shop/<b>")
}

func TestALimitThatFailedItsTrialDoesNotPass(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("web", 2, "1/2Gi", "/2Gi", 0.5, 400)
	c := f.Sized(false).Workloads[0].Containers[0]
	c.Recommended.Need.Trial = sizing.Trial{Harm: sizing.CPURose, Limit: 600 * mi, Least: sizing.NoLimit}
	for limit, fails := range map[int64]bool{600 * mi: true, 601 * mi: true, 700 * mi: false} {
		e := evidence{Container: c, limit: resource.Amounts{Memory: limit}}
		if got := e.findings(); (len(got) > 0 && got[0].Severity == diagnose.Critical) != fails {
			t.Errorf("a limit of %d gives %v", limit, got)
		}
	}
}
