package settings

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/resource"
)

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

func TestReferencePageIsCurrent(t *testing.T) {
	const path, marker = "../../docs/settings.md", "<!-- The tables below are written by go generate. -->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	head, _, _ := strings.Cut(string(page), marker)
	var want strings.Builder
	want.WriteString(head + marker)
	table := func(title string, common bool) {
		fmt.Fprintf(&want, "\n## %s\n\n| Setting | Default | Meaning |\n|---|---|---|\n", title)
		for _, s := range Table() {
			if s.Common == common {
				fmt.Fprintf(&want, "| `%s` | %s | %s |\n", s.Name, cmp.Or(s.Default, "none"), s.Help)
			}
		}
	}
	table("The usual ones", true)
	table("Seldom needed", false)
	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want.String() {
		t.Error("docs/settings.md is stale: run go generate ./internal/settings")
	}
}

func TestFlags(t *testing.T) {
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	given := AddFlags(fs)
	args := []string{
		"--warm-up=soon", "--warm-up=7d", "--never-shrink", "--cpu-margin-fraction=0.1",
		"--recommendation-margin-fraction=0.3", "--oom-min-bump-up-bytes=1e6",
	}
	if err := fs.Parse(args); err != nil {
		t.Fatal(err)
	}
	s, err := Parse(given())
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the last warm-up", s.WarmUp(), 7*days)
	equal(t, "never-shrink", s.CPU.NeverShrink && s.Memory.NeverShrink, true)
	equal(t, "margins", [2]float64{s.CPU.Margin, s.Memory.Margin}, [2]float64{0.1, 0.3})
	equal(t, "bump", s.MinBump, 1e6)
}

func TestParseNamesEveryError(t *testing.T) {
	_, err := Parse(map[string]string{
		"target-cpu-percentile": "90", "memory-margin-fraction": "NaN", "warm-up": "-1h", "oom-min-bump-up-bytes": "1e-999999999Mi", "colour": "red",
	})
	equal(t, "error", fmt.Sprint(err), `--target-cpu-percentile="90": want a number from 0 to 1
--memory-margin-fraction="NaN": want a number from 0 to 100
--oom-min-bump-up-bytes="1e-999999999Mi": want a quantity such as 500m, 2 or 100Mi, from 0 to 3.52e+13
--warm-up="-1h": want a duration such as 36h or 7d, from 0s to 10y
"colour" is not a sizing flag`)
}

func TestPrecedence(t *testing.T) {
	flags, ratio := parse(t, "oom-bump-up-ratio=2"), apiresource.MustParse("5")
	vpa := newVPA(vpav1.UpdateModeInPlaceOrRecreate, nil)
	equal(t, "shared where nothing differs", flags.For(vpa, "app"), flags)
	check := func(want float64) {
		t.Helper()
		equal(t, "ratio", flags.For(vpa, "app").BumpRatio, want)
	}
	vpa.Annotations = map[string]string{"rightsizer/oom-bump-up-ratio": "bad", "other.rightsizer/oom-bump-up-ratio": "9"}
	check(2)
	vpa.Annotations["rightsizer/oom-bump-up-ratio"] = "3"
	check(3)
	vpa.Annotations["app.rightsizer/oom-bump-up-ratio"] = "4"
	check(4)
	vpa.Spec.ResourcePolicy.ContainerPolicies = []vpav1.ContainerResourcePolicy{{ContainerName: "*", OOMBumpUpRatio: &ratio}}
	check(5)
	// As in upstream, a container's own policy replaces the whole of "*".
	vpa.Spec.ResourcePolicy.ContainerPolicies = append(vpa.Spec.ResourcePolicy.ContainerPolicies, vpav1.ContainerResourcePolicy{
		ContainerName: "app", Mode: new(vpav1.ContainerScalingModeOff),
		MemoryAggregationIntervalSeconds: new(int32(12 * 60 * 60)), MemoryAggregationIntervalCount: new(int64(6)),
	})
	check(4)
	equal(t, "off", flags.For(vpa, "app").Off(), true)
	equal(t, "window", flags.For(vpa, "app").Window(), 3*days)
}

func TestLevelsAndOrigins(t *testing.T) {
	flags := parse(t, "warm-up=2d", "pin=current", "cpu-margin-fraction=0.1")
	vpa := newVPA(vpav1.UpdateModeInPlaceOrRecreate, map[string]string{"rightsizer/pin": "bad", "rightsizer/reset": "2026-01-01T00:00:00Z"})
	vpa.Spec.ResourcePolicy.ContainerPolicies = []vpav1.ContainerResourcePolicy{{ContainerName: "*", OOMBumpUpRatio: new(apiresource.MustParse("1.5"))}}
	above := []Level{
		{"Deployment web", map[string]string{"rightsizer/pin": "none", "rightsizer/oom-bump-up-ratio": "3"}},
		{"namespace shop", map[string]string{
			"app.rightsizer/pin": "declared", "app.rightsizer/max-shrink-per-day": "0.25", "rightsizer/recommendation-margin-fraction": "0.3",
			"rightsizer/reset": "2026-01-02T00:00:00Z/2026-01-03T00:00:00Z",
		}},
	}
	s, origins := flags.For(vpa, "app", above...), map[string]string{}
	for _, o := range flags.Origins(vpa, "app", above...) {
		origins[o.Name] = o.Value + " from " + o.From
	}
	check := func(name, value, from string) {
		t.Helper()
		equal(t, name, origins[name], value+" from "+from)
	}
	check("hpa-policy", "leave", "default")
	check("warm-up", "2d", "flag")
	check("max-shrink-per-day", fmt.Sprint(s.MaxShrinkPerDay()), "annotation app.rightsizer/max-shrink-per-day on namespace shop")
	check("cpu-margin-fraction", fmt.Sprint(s.CPU.Margin), "annotation rightsizer/recommendation-margin-fraction on namespace shop")
	check("reset", "2026-01-01T00:00:00Z", "annotation rightsizer/reset on the VPA")
	equal(t, "resets", fmt.Sprint(slices.Collect(s.Resets())), "[2026-01-02T00:00:00Z/2026-01-03T00:00:00Z 2026-01-01T00:00:00Z]")
	check("pin", string(s.Pin()), "annotation rightsizer/pin on Deployment web")
	check("oom-bump-up-ratio", fmt.Sprint(s.BumpRatio), "VPA field oomBumpUpRatio")
	equal(t, "values", fmt.Sprint(s.Pin(), s.MaxShrinkPerDay(), s.CPU.Margin, s.BumpRatio), "none0.25 0.3 1.5")
}

func TestBoundsCanBeAnnotations(t *testing.T) {
	flags := parse(t, "container-recommendation-max-allowed-cpu=1")
	vpa := newVPA(vpav1.UpdateModeInPlaceOrRecreate, nil)
	workload := Level{"Deployment web", map[string]string{
		"rightsizer/min-allowed-cpu": "250m", "rightsizer/min-allowed-memory": "1Gi",
		"rightsizer/max-allowed-cpu": "4", "app.rightsizer/max-allowed-memory": "2Gi", "proxy.rightsizer/max-allowed-memory": "512m",
	}}
	check := func(container string, least, most resource.Amounts) {
		t.Helper()
		gotLeast, gotMost := flags.For(vpa, container, workload).Allowed()
		equal(t, container, [2]resource.Amounts{gotLeast, gotMost}, [2]resource.Amounts{least, most})
	}
	check("app", resource.Amounts{CPU: 250, Memory: 1 << 30}, resource.Amounts{CPU: 4000, Memory: 2 << 30})
	check("proxy", resource.Amounts{CPU: 250, Memory: 1 << 30}, resource.Amounts{CPU: 4000})
	equal(t, "a cap of half a byte is named", len(CheckAnnotations(workload.Annotations, nil, time.Now())), 1)
	vpa.Spec.ResourcePolicy.ContainerPolicies = []vpav1.ContainerResourcePolicy{{ContainerName: "*", MinAllowed: resource.Amounts{CPU: 100}.List()}}
	check("app", resource.Amounts{CPU: 100, Memory: 1 << 30}, resource.Amounts{CPU: 4000, Memory: 2 << 30})
}

func TestBrakesLeaveTheDigestAlone(t *testing.T) {
	equal(t, "digest", parse(t, "pin=declared", "max-shrink-per-day=0.1", "shrink-window=@daily for 1h").Digest, parse(t).Digest)
}

func TestCheckAnnotations(t *testing.T) {
	check := func(key, value, want string) {
		t.Helper()
		got := ""
		if err := errors.Join(CheckAnnotations(map[string]string{key: value}, []string{"app"}, time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC))...); err != nil {
			got = strings.TrimPrefix(err.Error(), fmt.Sprintf("annotation %q=%.64q: ", key, value))
		}
		equal(t, key, got, want)
	}
	const form = "want the form rightsizer/SETTING or CONTAINER.rightsizer/SETTING"
	check("rightsizer/warm-up", " 7d\n", "")
	check("app.rightsizer/never-shrink", "memory", "")
	check("example.com/warm-up", "x", "")
	check("rightsizing.example.com/owner", "x", "")
	check("rightsizer/never-shrink", "yes", "want true, false, cpu or memory")
	check("rightsizer/warm-up", strings.Repeat("1", 1<<20), "want at most 128 characters")
	check("rightsizer/pin", "declare", "want one of [none current declared]")
	check("rightsizer/max-shrink-per-day", "25", "want a number from 0 to 1")
	check("rightsizer/shrink-window", "0 2 * * * for 1h in Mars", `want a time zone such as Europe/Berlin or UTC, not "Mars"`)
	check("rightsizer/reset", "2026-01-02T00:00:00Z/2026-01-01T00:00:00Z", "want the earlier time first")
	check("rightsizer/reset", "2062-03-02T00:00:00Z", "that time has not come yet; correct or remove it")
	check("rightsizer/mode", "Off", "the mode is set by a label on a workload or namespace, not by an annotation")
	check("rightsizer/warmup", "1h", "no such setting; did you mean warm-up?")
	check("rightsizer/colour", "red", "no such setting")
	check("web.rightsizer/warm-up", "1h", `the workload has no container "web"`)
	check("rightsizer.io/warm-up", "1h", form)
	check("rightsiser/warm-up", "1h", form)
}

func TestNewSettingAtItsDefaultMovesNoDigest(t *testing.T) {
	s := parse(t, "warm-up=7d")
	with := func(value any) uint32 {
		values, defaults := s.values(), s.defaults.values()
		values["new"], defaults["new"] = value, 0.5
		return digest(values, defaults)
	}
	equal(t, "at its default", with(0.5), s.Digest)
	equal(t, "at another value", with(0.6) != s.Digest, true)
	equal(t, "a default that is spelt out", parse(t, "warm-up=1d").Digest, parse(t).Digest)
}

func TestDigestCoversEveryValue(t *testing.T) {
	const notValues = 4 // CPU, Memory, Digest and ownerControls
	want := reflect.TypeFor[rule]().NumField() - notValues + 2*reflect.TypeFor[Resource]().NumField()
	equal(t, "named values", len(parse(t).values()), want)
}

const days = 24 * time.Hour

// parse parses "name=value" pairs.
func parse(t *testing.T, flags ...string) *Settings {
	t.Helper()
	given := map[string]string{}
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		given[name] = value
	}
	s, err := Parse(given)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func newVPA(mode vpav1.UpdateMode, annotations map[string]string) *vpav1.VerticalPodAutoscaler {
	vpa := &vpav1.VerticalPodAutoscaler{}
	vpa.Annotations = annotations
	vpa.Spec.UpdatePolicy, vpa.Spec.ResourcePolicy = &vpav1.PodUpdatePolicy{UpdateMode: &mode}, &vpav1.PodResourcePolicy{}
	return vpa
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}
