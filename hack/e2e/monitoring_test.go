package e2e

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"sigs.k8s.io/yaml"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/promtest"
)

const (
	alertsFile    = "deploy/chart/monitoring/alerts.yaml"
	dashboardFile = "deploy/chart/monitoring/dashboard.json"
)

type alertRules struct {
	Groups []struct {
		Rules []struct {
			Alert, Expr, For string
			Annotations      map[string]string
		}
	}
}

type grafanaDashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

func readMonitoring[T alertRules | grafanaDashboard](t *testing.T, path string) (parsed T) {
	t.Helper()
	text, err := os.ReadFile(inRepository(t, path))
	noError(t, err)
	noError(t, yaml.Unmarshal(text, &parsed))
	return parsed
}

func TestAlertRulesPassPromtool(t *testing.T) {
	t.Parallel()
	promtool, err := promtest.Program(t.Context(), "promtool")
	noError(t, err)
	_, err = runIn(t, inRepository(t, "deploy/chart/monitoring"), nil, promtool, "test", "rules", "alerts_test.yaml")
	noError(t, err)
}

// scraped is a Prometheus that scrapes one recommender.
type scraped struct {
	t   *testing.T
	api promv1.API
}

func prometheusFor(t *testing.T, p *sandbox.Process) scraped {
	t.Helper()
	server := promtest.New(t, promtest.Prometheus, promtest.Options{Config: promtest.Scrape("rightsizer", p.Address)})
	client, err := api.NewClient(api.Config{Address: server.URL})
	noError(t, err)
	return scraped{t, promv1.NewAPI(client)}
}

// query returns the series that have a number.
func (p scraped) query(expr string) model.Vector {
	p.t.Helper()
	value, _, err := p.api.Query(p.t.Context(), expr, time.Time{})
	vector, ok := value.(model.Vector)
	if !ok {
		p.t.Fatalf("%s: got %v, %v", expr, value, err)
	}
	return slices.DeleteFunc(vector, func(s *model.Sample) bool { return math.IsNaN(float64(s.Value)) })
}

func (p scraped) await(expr string) (found model.Vector) {
	p.t.Helper()
	eventually(p.t, func() error {
		if found = p.query(expr); len(found) == 0 {
			return fmt.Errorf("no series for %s", expr)
		}
		return nil
	})
	return found
}

func TestAlertsAndDashboardReadOurRealMetrics(t *testing.T) {
	s := newFixture(t)
	s.Live()
	pods := s.deploy("web", 3, vpav1.UpdateModeInPlaceOrRecreate, sim.Steady(0.2, 500*sim.Mi),
		sim.Container("app", "cpu=100m memory=900Mi", "cpu=3 memory=1Gi"))
	vpa := s.vpa("web")
	s.update(vpa, func() {
		vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{
			ContainerPolicies: []vpav1.ContainerResourcePolicy{{ContainerName: "app", MaxAllowed: sim.Resources("memory=1Gi")}},
		}
	})
	recommender := s.recommender("--recommender-interval=200ms")
	prometheus := prometheusFor(t, recommender)
	prometheus.await(`rightsizer_recommendation_memory_bytes`)

	alerts := map[string]string{}
	for _, rule := range readMonitoring[alertRules](t, alertsFile).Groups[0].Rules {
		alerts[rule.Alert] = rule.Expr
		if firing := prometheus.query(rule.Expr); len(firing) > 0 {
			t.Errorf("%s holds for a healthy recommender: %v", rule.Alert, firing)
		}
	}

	for _, pod := range pods {
		noError(t, s.OOMKill(t.Context(), pod.Name, "app", sim.Restarted))
	}
	s.SetResizes(sim.ResizeInfeasible)
	s.kubectl("", "patch", "pod", pods[0].Name, "--subresource=resize", "-p", `{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"2"}}}]}}`)
	for _, name := range []string{"RightsizerOOMLoopAtCap", "RightsizerResizeStuck"} {
		if firing := prometheus.await(alerts[name]); len(firing) != 1 || firing[0].Metric["vpa"] != "web" {
			t.Errorf("%s does not name the VPA once: %v", name, firing)
		}
	}
	// These two need minutes of failure, so their thresholds are moved below what is there.
	prometheus.await(strings.Replace(alerts["RightsizerNoFreshSamples"], "> 600", "> -600", 1))
	prometheus.await(strings.ReplaceAll(alerts["RightsizerWritesFailing"], "> 0", "> -1"))

	dashboard := readMonitoring[grafanaDashboard](t, dashboardFile)
	variables := []string{"$__rate_interval", "1m", "$__range", "1h"}
	for _, variable := range dashboard.Templating.List {
		if parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); parts != nil {
			first := prometheus.await(strings.NewReplacer(variables...).Replace(parts[1]))[0]
			variables = append(variables, "$"+variable.Name, string(first.Metric[model.LabelName(parts[2])]))
		}
	}
	drawn := map[string]string{
		"Memory of app: usage": "== 500 * 2^20", "Memory of app: request": "== 900 * 2^20", "Memory of app: limit": "== 2^30",
		"Memory of app: target": "== 2^30", "Memory of app: OOM kills": ">= 3",
		"CPU of app: usage": "== 0.2", "CPU of app: limit": "== 3",
	}
	expand := strings.NewReplacer(variables...).Replace
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			line := expand(panel.Title) + ": " + target.LegendFormat
			if slices.Contains(panelsOfSignals, panel.Title) {
				continue
			}
			prometheus.await("(" + expand(target.Expr) + ") " + drawn[line])
			delete(drawn, line)
		}
	}
	if len(drawn) > 0 {
		t.Errorf("the dashboard does not draw %v", drawn)
	}

	noError(t, s.cluster.Delete(t.Context(), vpa))
	prometheus.await(`absent({vpa!=""}) and on () up == 1`)
	recommender.Kill()
	prometheus.await(alerts["RightsizerNoLeader"])
}

func TestPerContainerSeriesCanBeTurnedOff(t *testing.T) {
	s := newFixture(t)
	web, _ := s.web()
	s.create(sim.VPA(web, vpav1.UpdateModeOff))
	p := s.recommender("--per-container-metrics=false")
	s.awaitMemory("web", "app", 590*sim.Mi, 630*sim.Mi)
	if page, err := p.Get(t.Context(), "/metrics"); !strings.Contains(page, "\nrightsizer_vpas 1\n") || strings.Contains(page, `vpa="`) {
		t.Errorf("want the totals alone, got (%v):\n%s", err, page)
	}
}
