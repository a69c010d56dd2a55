package main

import (
	"io"
	"slices"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

func TestBars(t *testing.T) {
	check := func(name string, size int, change func(ours, upstream *result), want ...string) {
		t.Run(name, func(t *testing.T) {
			ours := result{
				peakRSS: 60, cpu: time.Second, writes: map[string]float64{"a": 30, "b": 20}, untilServed: 15 * time.Second, longestPass: time.Minute,
			}
			upstream := result{
				peakRSS: 300, cpu: 60 * time.Second, writes: map[string]float64{"a": 9000}, untilServed: 120 * time.Second, longestPass: time.Hour,
			}
			change(&ours, &upstream)
			if got := printComparison(io.Discard, size, &ours, &upstream); !slices.Equal(got, want) {
				t.Errorf("missed %q, want %q", got, want)
			}
		})
	}
	check("a ratio at its bar meets it", 1000, func(_, _ *result) {})
	check("the larger fleet has its own bars", 10_000, func(_, _ *result) {}, "Peak RSS, start-up included", "CPU for a steady pass")
	check("other sizes have none for ratios", 500, func(r, _ *result) { r.cpu *= 100 })
	check("memory", 1000, func(r, _ *result) { r.peakRSS++ }, "Peak RSS, start-up included")
	check("CPU", 1000, func(r, _ *result) { r.cpu += time.Millisecond }, "CPU for a steady pass")
	check("writes of any kind", 1000, func(r, _ *result) { r.writes["events"] = 1 }, "API writes for a steady pass")
	check("first recommendations", 1000, func(r, _ *result) { r.untilServed += time.Second }, "Until every VPA has a recommendation")
	check("a busy pass after the takeover", 1000, func(r, _ *result) { r.laterCPU, r.laterWrites = 3*time.Second, 601 },
		"Most CPU for a pass after that", "Most writes in a pass after that")
	check("a flood of events", 1000, func(r, _ *result) { r.events = 1000 }, "Events in all")
	check("a late pass", 1000, func(r, _ *result) { r.longestPass += 5 * time.Second }, "Longest time between passes")
	check("a slow answer", 1000, func(r, _ *result) { r.slowestKill = 6 * time.Second }, "Slowest answer to an OOM kill")
	check("a backlog", 1000, func(r, _ *result) { r.lateWrites = 1 }, "Writes running into the next pass")
	check("a restart by the kubelet", 1000, func(r, _ *result) { r.failedProbes = 3 }, "Probes failed in a row")
	check("a wrong answer", 1000, func(r, _ *result) { r.insensible = 1 }, "VPAs without a sensible answer")
	check("a wrong answer of upstream's", 1000, func(_, r *result) { r.insensible = 1 }, "Sensible answers from upstream")
}

func TestAScrapeHasABar(t *testing.T) {
	for scrape, want := range map[time.Duration][]string{mostScrape: nil, mostScrape + time.Millisecond: {"CPU for a scrape of /metrics"}} {
		if got := printEnvelope(io.Discard, 50_000, &result{scrape: scrape}); !slices.Equal(got, want) {
			t.Errorf("a scrape of %s missed %q, want %q", scrape, got, want)
		}
	}
}

func TestAReliefHasABar(t *testing.T) {
	for took, want := range map[time.Duration][]string{mostKillWait: nil, mostKillWait + time.Millisecond: {"Slowest relief of an OOM kill"}} {
		if got := printSwitchOn(io.Discard, 10_000, &result{slowestKill: took}); !slices.Equal(got, want) {
			t.Errorf("a relief in %s missed %q, want %q", took, got, want)
		}
	}
}

func TestSensibleAnswers(t *testing.T) {
	check := func(name, target string, want bool) {
		t.Run(name, func(t *testing.T) {
			err := load{"app", 1, 1000 * sim.Mi}.judge(&vpav1.RecommendedContainerResources{
				Target: sim.Resources(target), UpperBound: sim.Resources("cpu=2 memory=9Gi"),
			})
			if (err == nil) != want {
				t.Errorf("got %v", err)
			}
		})
	}
	check("above the 90th percentile and the peak", "cpu=1500m memory=1250Mi", true)
	check("mean CPU", "cpu=1 memory=1250Mi", false)
	check("memory below the peak", "cpu=1500m memory=1050Mi", false)
	check("the present request", "cpu=1500m memory=2000Mi", false)
	check("above its upper bound", "cpu=2100m memory=1250Mi", false)
	check("nothing", "", false)
}

func TestCopiesGetTheirOwnNames(t *testing.T) {
	got := newStencil([]byte("team-0000/svc-00003-app node-0000 6f1c2a9e-52b7-4e1d-9c3a-0d8e7f6a5b4c")).fill(12_345)
	if want := "team-0246/svc-12345-app node-1234 00003039-52b7-4e1d-9c3a-0d8e7f6a5b4c"; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCommandsHaveBars(t *testing.T) {
	costs := map[string]*cost{}
	for _, c := range commands() {
		costs[c.line] = new(c.bar)
	}
	costs["plan -A"].lines++
	costs["patch"].rss++
	costs["patch"].cpu++
	if got, want := printCommands(io.Discard, 10_000, costs), []string{"plan -A: lines", "patch: CPU, RSS"}; !slices.Equal(got, want) {
		t.Errorf("missed %q, want %q", got, want)
	}
}
