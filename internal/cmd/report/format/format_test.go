package format

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet/fleettest"
	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/term"
	"github.com/rightsizer/rightsizer/internal/view"
	"github.com/rightsizer/rightsizer/internal/view/goldentest"
)

// hostileName is what an owner reference, a kubelet's message or a user's name can hold.
const hostileName = "=1+1\x1b[2J\u202e\n</script><img src=x onerror=alert(1)>|[a](https://example.com)`$(id)`'\""

func reportOf(name string) *report.Report {
	resource := report.Resource{
		Present: report.Size{Request: 128 << 20, Limit: 2 << 30}, Recommended: &report.Size{Request: 600 << 20, Limit: 600 << 20},
		Usage: &report.Usage{Mean: 400 << 20, P99: 500 << 20, Peak: 520 << 20, Shape: fleet.Shape{0, 60, 255}},
	}
	resource.Declared, resource.Reason, resource.Unread = &report.Size{Request: 4 << 30}, name, []string{"kills"}
	resource.Confidence, resource.RestsOn = fleet.MediumConfidence, []string{"usage"}
	place := report.Place{Context: name, Namespace: name, WorkloadKind: name, Workload: name, Container: name}
	cost, steps := &report.Cost{Currency: name, Present: 2000, After: 1000, Saved: 1000}, []report.Step{{Place: place, Evidence: name, Fix: name}}
	return &report.Report{
		APIVersion: report.APIVersion, GeneratedAt: time.Date(2026, 3, 9, 12, 0, 0, 0, time.UTC),
		Scope: fleet.Scope{Selector: name}, Cluster: fleet.Cluster{Version: name}, Usage: fleet.Provenance{Description: name, TooLittle: true},
		ReadErrors: []load.ReadError{{What: name, Reason: name, Without: name}},
		Summary: report.Summary{
			Diagnosis: "This is a problem of requests, not of capacity: 94% of CPU is allocated and 31% is used. That is all.",
			CPU:       report.Totals{Allocatable: 100, Sum: report.Sum{Requested: 94, Used: 31, RequestedAfter: 40}},
			Nodes:     &report.Nodes{Present: 10, Needed: 5}, Cost: cost,
		},
		Containers: []report.Container{{
			Place: place, Group: name, Pods: 3, Cost: cost,
			Memory: resource, CPU: report.Resource{Present: report.Size{Request: 0.1}},
			Confidence: fleet.HighConfidence, QoS: "BestEffort", QoSAfter: "Burstable",
			OOMKills: 2, Findings: []diagnose.Kind{diagnose.CPULimit}, Notes: []string{name},
		}},
		Findings: []report.Finding{{Kind: diagnose.CPULimit, Severity: diagnose.Info, Place: place, Evidence: name, Fix: name}},
		Actions: []report.Action{
			{Title: "Lift CPU limits", Finding: diagnose.CPULimit, Severity: diagnose.Warning, Steps: steps}, {Title: "Free 1 core", Cost: cost, Steps: steps},
		},
		Nodes:    []report.Node{{Name: name, State: report.Held, Holds: []packing.Hold{{Rule: packing.Budget, Pod: name, Name: name}}}},
		Contexts: []report.Context{{Name: name, Summary: &report.Summary{Cost: cost}}, {Name: name, Error: name}},
		GroupBy:  view.GroupBy("label:" + name), Groups: []report.Group{{Name: name, Cost: cost}},
		Comparison: &report.Comparison{LeftOut: []string{name}, Savings: &report.Savings{Currency: name}},
	}
}

func renderReport(t *testing.T, format string, r *report.Report) string {
	t.Helper()
	write, err := Writer(format, 20)
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if err := write(&out, r); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestReportKeepsNamesText(t *testing.T) {
	t.Setenv("COLUMNS", "")
	check := func(format string, structure ...string) {
		t.Run(format, func(t *testing.T) {
			plain, hostile := renderReport(t, format, reportOf("web")), renderReport(t, format, reportOf(hostileName))
			hostile = strings.NewReplacer(`\|`, "", `\[`, "", "\\`", "", `\:`, "").Replace(hostile)
			for _, mark := range structure {
				if got, want := strings.Count(hostile, mark), strings.Count(plain, mark); got != want {
					t.Errorf("the name made %d of %q into %d", want, mark, got)
				}
			}
		})
	}
	check("table", "\x1b", "\u202e", "\n")
	check("markdown", "\x1b", "\n", "|", "<", "[", "`", "://")
	check("html", "<", `"`, "'")
	check("csv", "\x1b", "\n")
}

func TestReportCSV(t *testing.T) {
	rows, err := csv.NewReader(strings.NewReader(renderReport(t, "csv", reportOf(` =HYPERLINK("a,b")`)))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	cells := map[string]string{}
	for i, title := range rows[0] {
		cells[title] = rows[1][i]
	}
	for title, want := range map[string]string{
		"workload": `' =HYPERLINK("a,b")`, "cpu_request_cores": "0.1", "cpu_limit_cores": "", "cpu_p99_cores": "",
		"memory_limit_bytes": "2147483648", "memory_recommended_request_bytes": "629145600",
		"memory_peak_bytes": "545259520", "oom_kills": "2", "findings": "CPULimit",
		"memory_declared_request_bytes": "4294967296", "cpu_declared_request_cores": "", "memory_unread": "kills", "monthly_saving": "1000",
		"group": `' =HYPERLINK("a,b")`,
	} {
		if got, ok := cells[title]; !ok || got != want {
			t.Errorf("%s is %q, want %q", title, got, want)
		}
	}
}

func TestReportJSONAndYAMLLoseNothing(t *testing.T) {
	want := reportOf(hostileName)
	want.Containers[0].Memory.Usage.Shape = fleet.Shape{}
	for _, format := range []string{"json", "yaml"} {
		var got report.Report
		if err := yaml.UnmarshalStrict([]byte(renderReport(t, format, want)), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, &got, cmpopts.IgnoreUnexported(report.Container{}, report.Action{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", format, diff)
		}
	}
}

func TestEmptyReportRenders(t *testing.T) {
	for _, format := range []string{"table", "markdown", "html", "csv"} {
		if out, _, _ := strings.Cut(renderReport(t, format, &report.Report{}), "<script>"); out == "" || strings.Contains(out, "NaN") {
			t.Errorf("%s:\n%s", format, out)
		}
	}
}

func TestEveryFormatNamesWhatCouldNotBeRead(t *testing.T) {
	r := reportOf("web")
	outputs := map[string]string{"csv": strings.Join(Remarks(r), "\n")}
	for _, format := range []string{"table", "markdown", "html"} {
		outputs[format] = renderReport(t, format, r)
	}
	for format, out := range outputs {
		if !strings.Contains(out, "Could not read web (web), so web.") || format != "csv" && !strings.Contains(out, "kills unknown") {
			t.Errorf("%s:\n%s", format, out)
		}
	}
}

func tableAt(t *testing.T, width, top int, r *report.Report) string {
	t.Helper()
	var out bytes.Buffer
	terminal := term.New(&out)
	terminal.Width = width
	if err := writeTable(terminal, r, top); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestReportTableFitsTheTerminal(t *testing.T) {
	r := reportOf("USD")
	r.Containers[0].Workload = strings.Repeat("注文", 10)
	for _, width := range []int{70, 80, 100, 120, 200} {
		out := tableAt(t, width, Folded, r)
		for line := range strings.SplitSeq(out, "\n") {
			if utf8.RuneCountInString(line)+strings.Count(line, "注")+strings.Count(line, "文") > width {
				t.Errorf("wider than %d: %s", width, line)
			}
		}
		want := map[bool]string{true: `USD.* 4Gi +128Mi +↑600Mi .*2 OOM`, false: `128Mi,? .*600Mi`}[width >= 100]
		if !regexp.MustCompile(want).MatchString(out) || strings.Contains(out, "CONTAINER") != (width >= 80) {
			t.Errorf("at %d columns:\n%s", width, out)
		}
	}
}

func TestTableLeadsWithTenActionsAndFoldsTheFindings(t *testing.T) {
	f := fleettest.New(t, 10)
	for i := range 30 {
		f.Deploy(fmt.Sprintf("web-%02d", i), 2, fmt.Sprintf("%d/4Gi", i%5+1), "8/4Gi", 0.25, 500)
	}
	f.Use(f.Deploy("young", 1, "9/9Gi", "", 0, 0), 2, func(float64) (float64, float64) { return 0.1, 100 })
	r := report.New(f.Sized(false), view.Prices{Node: 1, Currency: "USD"})
	check := func(top int, pattern string, want int) {
		t.Helper()
		out := tableAt(t, 100, top, r)
		if got := len(regexp.MustCompile("(?m)"+pattern).FindAllString(out, -1)); got != want {
			t.Errorf("%d of %s, want %d:\n%s", got, pattern, want, out)
		}
	}
	check(Folded, `^ ?\d+\. Free 9.5 cores and 6.83Gi of memory in shop/web-\d+/app: saves 409 USD a month$`, 6)
	check(Folded, `^ ?\d+\. `, 10)
	check(Folded, `^shop/web-\d+/app +2 +\d +250m +250m +4Gi +600Mi +4Gi +500Mi +\d+ +\d+$`, 20)
	check(Folded, `CPULimit|OversizedMemoryLimit|Confidence`, 0)
	check(Folded, `The limit is 8`, 0)
	check(8, `The limit is 8`, 2)
	check(0, `The limit is 8`, 30)
	check(0, `^shop/young/app +1 +9 +~100m .* ~120Mi .* - +guess$`, 1)
}

func TestEachFormatOfAFleet(t *testing.T) {
	t.Setenv("COLUMNS", "160")
	f := fleettest.New(t, 6)
	f.Kill(f.Deploy("ledger", 2, "1/128Mi", "/2Gi", 0.5, 1800))
	f.Deploy("search", 2, "500m/600Mi", "600m/600Mi", 0.5, 500).Usage["app"] = load.Usage{Source: load.FromCheckpoints, Periods: 100, Throttled: 31}
	cart := f.Deploy("cart", 6, "4/8Gi", "/8Gi", 0.5, 1000, fleettest.Container("proxy", "1/64Mi", ""))
	f.UseIn(cart, "proxy", 48, func(float64) (float64, float64) { return 0.05, 100 })
	f.Use(f.Deploy("young", 3, "1/1Gi", "", 0, 0, func(p *corev1.Pod) { p.OwnerReferences = nil }), 2, func(float64) (float64, float64) { return 0.1, 100 })
	cart.Labels = map[string]string{"team": "checkout"}
	r, err := report.Build([]report.Input{{Fleet: f.Sized(false)}}, report.Options{Prices: view.Prices{Node: 0.4, Currency: "USD"}, GroupBy: "label:team"})
	if err != nil {
		t.Fatal(err)
	}
	for file, format := range map[string]struct {
		name string
		top  int
	}{
		"report.txt": {"table", Folded}, "report-whole.txt": {"table", 0}, "report.md": {"markdown", Folded}, "report.csv": {"csv", 0}, "report.json": {"json", 0},
	} {
		write, _ := Writer(format.name, format.top)
		var out strings.Builder
		if err := write(&out, r); err != nil {
			t.Fatal(err)
		}
		goldentest.Check(t, file, out.String())
	}
}
