package report

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet/fleettest"
	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// outline gives each action's title, with the workloads of its steps.
func outline(r *Report) (lines []string) {
	for _, a := range r.Actions {
		words := []string{a.Title + ":"}
		for _, step := range a.Steps {
			words = append(words, step.Workload)
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

func TestThrottlingLeadsThoughAResizeWouldEndIt(t *testing.T) {
	f := fleettest.New(t, 10)
	f.Deploy("large", 9, "8/4Gi", "/4Gi", 0.5, 500)
	for i, share := range []float64{2, 18, 52} {
		w := f.Deploy(fmt.Sprint("web", i), 1, "1/2Gi", "1500m/2Gi", 0.5, 1000)
		w.Usage["app"] = load.Usage{Source: load.FromPrometheus, Periods: 100, Throttled: share}
	}
	r := reportOf(f)
	equal(t, outline(r)[0], "Lift CPU limits that throttle: web1 web2")
	equal(t, []string{r.Containers[0].Workload, r.Containers[1].Workload, r.Containers[2].Workload}, []string{"web1", "web2", "large"})
}

func TestPendingPodsAreNamedAndLeaveTheVerdict(t *testing.T) {
	for name, add := range map[string]func(*fleettest.Fleet) *fleet.Workload{
		"that fit nowhere": func(f *fleettest.Fleet) *fleet.Workload {
			w := f.Deploy("train", 4, "64/1Gi", "", 0, 0)
			f.Use(w, 0, nil)
			return w
		},
		"that need what they ask for": func(f *fleettest.Fleet) *fleet.Workload { return f.Deploy("train", 4, "4/39Gi", "", 4, 32000) },
	} {
		f := fleettest.New(t, 4)
		f.Deploy("web", 40, "940m/1Gi", "", 0.32, 500)
		for _, pod := range add(f).Pods {
			pod.Node = ""
		}
		r := reportOf(f)
		if s := r.Summary; s.Verdict != RequestsProblem || !strings.Contains(s.Diagnosis, "4 Pending pods: shop/train-0, shop/train-1, shop/train-2, shop/train-3.") {
			t.Errorf("%s: %s: %s", name, s.Verdict, s.Diagnosis)
		}
		equal(t, outline(r)[0], "Find room for Pending pods: train")
	}
}

func TestTheReportSaysWhatTheLabelCannotFree(t *testing.T) {
	f := fleettest.New(t, 4)
	f.Deploy("burstable", 4, "1500m/1Gi", "3/1Gi", 0.3, 500)
	f.Deploy("guaranteed", 4, "1500m/1Gi", "1500m/1Gi", 0.3, 500)
	s := reportOf(f).Summary
	equal(t, s.CPUFreedOnlyByPatch, 2.804) // four pods stay just above one core
	if !strings.Contains(s.Diagnosis, "only rightsizer patch frees 2.8 cores") {
		t.Error(s.Diagnosis)
	}
}

func TestAJobIsPricedByTheTimeThatItRuns(t *testing.T) {
	const day = 24 * time.Hour
	for _, job := range []struct {
		every, lasts time.Duration
		running      int32
	}{{day, 30 * time.Minute, 1}, {day, 30 * time.Minute, 0}, {time.Hour, 5 * time.Minute, 1}, {day, 12 * time.Hour, 1}} {
		f := fleettest.New(t, 2)
		w := f.Deploy("export", job.running, "4/16Gi", "", 0, 0)
		w.Kind = kuberules.CronJob
		f.Use(w, 0, nil)
		for start := f.Now.Add(-9*day - job.lasts); start.Before(f.Now); start = start.Add(job.every) {
			for at := start.Add(5 * time.Minute); !at.After(start.Add(job.lasts)); at = at.Add(5 * time.Minute) {
				w.Engine.AddSample("app", sizing.Sample{Time: at, Span: 5 * time.Minute, CPU: 1, Memory: 1 << 30, Started: start, Run: uint64(start.Unix())})
			}
		}
		r := New(f.Sized(false), prices)
		got, want := r.Containers[0].Cost, 800*float64(job.lasts)/float64(job.every)
		if math.Abs(got.Present/want-1) > 0.2 || got.Saved <= 0 || got.Saved >= got.Present {
			t.Errorf("%+v: got %+v, want about %.2f now", job, got, want)
		}
		equal(t, r.Actions[0].Cost, got)
	}
}

func TestAnActionsTitleNamesWhatItAddsAndOnlyWhatThePodFrees(t *testing.T) {
	check := func(want string, requests string, cores, memory float64, edits ...fleettest.Edit) {
		t.Helper()
		f := fleettest.New(t, 2)
		f.Deploy("web", 1, requests, "", cores, memory, edits...)
		equal(t, strings.Join(outline(reportOf(f)), "\n"), want)
	}
	check("Add 3Gi of memory and free 52m of CPU: web", "152m/528Mi", 0.1, 3000)
	check("Free 3.5 cores and add 100Mi of memory: web", "4/500Mi", 0.5, 500)
	check("Free 1 core: web", "4/600Mi", 0.5, 500, fleettest.InitContainer("3/100Mi"))
	check("", "2/600Mi", 0.5, 500, fleettest.InitContainer("3/100Mi"))
}

func TestLeaksThatAreKilledAreOneActionWithTheRaiseAsAStopgap(t *testing.T) {
	f := fleettest.New(t, 4)
	for i := range 9 {
		w := f.Deploy(fmt.Sprint("leak", i), 1, "1/128Mi", "/2Gi", 0, 0)
		f.Use(w, 72, func(hour float64) (float64, float64) { return 0.5, 200 + float64(17+i)*hour })
		f.Kill(w)
	}
	r := reportOf(f)
	if len(r.Actions) != 1 || r.Actions[0].Finding != diagnose.MemoryGrowing || len(r.Actions[0].Steps) != 9 {
		t.Fatalf("got %q", outline(r))
	}
	for _, found := range r.Findings {
		if (found.Kind == diagnose.MemoryGrowing || found.Kind == diagnose.UndersizedMemoryLimit) && !strings.Contains(found.Fix, "As a stopgap") {
			t.Errorf("%s of %s: %s", found.Kind, found.Workload, found.Fix)
		}
	}
}

func TestNodesThatCouldGoAreNamedAndSoIsWhatHoldsTheOthers(t *testing.T) {
	f := fleettest.New(t, 5)
	f.Deploy("web", 5, "4/1Gi", "", 0.5, 500)
	f.Deploy("batch", 2, "100m/600Mi", "", 0.1, 500, func(p *corev1.Pod) { p.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"} })
	held := func(pod string) []packing.Hold {
		return []packing.Hold{{Rule: packing.Annotation, Pod: pod, Name: "karpenter.sh/do-not-disrupt=true"}}
	}
	r := reportOf(f)
	equal(t, r.Summary.Nodes, &Nodes{Present: 5, Needed: 1, Removable: 3})
	equal(t, r.Nodes, []Node{
		{Name: "node-4", State: RemovableNow}, {Name: "node-2", State: RemovableAfterResizing}, {Name: "node-3", State: RemovableAfterResizing},
		{Name: "node-0", State: Held, Holds: held("shop/batch-0")}, {Name: "node-1", State: Held, Holds: held("shop/batch-1")},
	})
}

func TestAutopilotGetsSizesThatItKeepsAndIsPricedByRequests(t *testing.T) {
	check := func(class string, cores, memory float64, want []float64) {
		t.Helper()
		f := fleettest.New(t, 2)
		f.Deploy("web", 2, "4/16Gi", "", cores, memory, func(p *corev1.Pod) {
			p.Annotations, p.Spec.NodeSelector = map[string]string{"autopilot.gke.io/warden-version": "2.9"}, map[string]string{}
			if class != "" {
				p.Spec.NodeSelector["cloud.google.com/compute-class"] = class
			}
		})
		r := New(f.Sized(false), prices)
		equal(t, []float64{r.Containers[0].CPU.Recommended.Request, r.Containers[0].Memory.Recommended.Request / (1 << 20)}, want)
		equal(t, r.Summary.Cost.Basis == OfRequests, class != "Performance")
	}
	check("", 0.1, 10000, []float64{1.803, 12000})
	check("", 2, 500, []float64{2, 2048})
	check("", 0.5, 1000, []float64{0.5, 1200})
	check("", 0.001, 100, []float64{0.05, 120})
	check("Balanced", 0.1, 10000, []float64{1.465, 12000})
	check("Scale-Out", 0.1, 10000, []float64{3, 12288})
	check("Performance", 0.1, 10000, []float64{0.1, 12000})
}

func TestOnceSwitchedOnTheReportAgreesOrSaysWhatIsLeft(t *testing.T) {
	// Each workload is 6 × 2 cores and uses 500m. Once it is switched on, its pods run at what the recommender has let them.
	report := func(on bool) *Report {
		f := fleettest.New(t, 6)
		deploy := func(name, running string, mode vpav1.UpdateMode, annotations map[string]string) {
			if !on {
				running, mode, annotations = "2/600Mi", vpav1.UpdateModeOff, nil
			}
			w := f.Deploy(name, 6, running, "/600Mi", 0, 0)
			w.Snapshot.Template = kuberules.NewTemplate(&corev1.PodTemplateSpec{Spec: podtest.Pod(podtest.Container("app", "2/600Mi", "/600Mi")).Spec})
			w.Snapshot.Declared = w.Snapshot.Template
			w.VPA = engine.DefaultVPA(w.Ref, mode)
			w.VPA.Annotations = annotations
			f.Use(w, 48, func(float64) (float64, float64) { return 0.5, 500 })
		}
		deploy("done", "500m/600Mi", vpav1.UpdateModeInPlaceOrRecreate, nil)
		deploy("near", "530m/600Mi", vpav1.UpdateModeInPlaceOrRecreate, nil)
		deploy("pinned", "2/600Mi", vpav1.UpdateModeInPlaceOrRecreate, map[string]string{"rightsizer/pin": "declared"})
		deploy("initial", "1900m/600Mi", vpav1.UpdateModeInitial, nil)
		deploy("off", "1800m/600Mi", vpav1.UpdateModeOff, nil)
		return reportOf(f)
	}
	before, after := report(false), report(true)
	equal(t, before.Left, nil)
	equal(t, []int{before.Summary.Nodes.Needed, after.Summary.Nodes.Needed, after.Summary.Nodes.ForFloors}, []int{2, 3, 1})
	var got []string
	var left float64
	for _, l := range after.Left {
		got, left = append(got, fmt.Sprint(l.Workloads, " ", l.CPU, " ", l.Why)), left+l.CPU
	}
	equal(t, got, []string{
		"[shop/pinned] 9 held by pin declared", "[shop/initial] 8.4 waiting for new pods, because mode Initial changes no running pod",
		"[shop/off] 7.8 not switched on", "[shop/near] 0.18 within 10% of the target",
	})
	equal(t, thousandths(after.Summary.CPU.Requested-left), before.Summary.CPU.RequestedAfter)
}

func TestWhatTheOwnerAskedForIsNoFinding(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("lifted", 1, "500m/600Mi", "10/600Mi", 0.5, 500)
	own := f.Deploy("own", 1, "500m/600Mi", "2/4Gi", 0, 0)
	own.VPA = engine.DefaultVPA(own.Ref, vpav1.UpdateModeOff)
	own.VPA.Annotations = map[string]string{"rightsizer/limits": "template"}
	f.Use(own, 48, func(float64) (float64, float64) { return 0.5, 500 })
	f.Deploy("spare", 2, "7/8Gi", "7/8Gi", 0.001, 1, func(p *corev1.Pod) {
		p.Spec.Priority, p.Spec.Containers[0].Image = new(int32(-10)), "example.com/pause:3.10"
	})
	r := reportOf(f)
	equal(t, r.Findings, []Finding{})
	equal(t, outline(r), nil)
	equal(t, []float64{r.Summary.CPU.Requested, float64(r.Summary.Nodes.Needed)}, []float64{1, 2})
}

func randomFleet(t *testing.T, random *rand.Rand) *fleet.Fleet {
	f := fleettest.New(t, 4)
	size := func() string { return fmt.Sprintf("%dm/%dMi", 10+random.IntN(3000), 32+random.IntN(6000)) }
	for i := range 6 {
		var edits []fleettest.Edit
		sometimes := func(edit fleettest.Edit) {
			if random.IntN(3) == 0 {
				edits = append(edits, edit)
			}
		}
		sometimes(fleettest.InitContainer(size()))
		sometimes(fleettest.Container("proxy", size(), ""))
		sometimes(fleettest.Container("logs", size(), ""))
		sometimes(func(p *corev1.Pod) { p.Spec.Overhead = resource.Amounts{CPU: 250, Memory: 100 << 20}.List() })
		w := f.Deploy(fmt.Sprint("web", i), random.Int32N(5), size(), "", 0, 0, edits...)
		f.Use(w, 0, nil)
		for _, c := range w.Snapshot.Template.Containers {
			cores, memory := 2*random.Float64(), 20+3000*random.Float64()
			f.UseIn(w, c.Name, []int{2, 26, 26, 26, 26}[random.IntN(5)], func(float64) (float64, float64) { return cores, memory })
		}
		for _, pod := range w.Pods {
			switch random.IntN(10) {
			case 0:
				pod.Node = ""
			case 1:
				pod.Deleting = true
			case 2: // from an older template
				pod.Containers[0].Request = kuberules.NewPod(podtest.Pod(podtest.Container("app", size(), ""))).Containers[0].Request
			}
		}
	}
	return f.Sized(false)
}

// Doing an action's steps to the pods frees what it says, and its rows, the groups and the summary agree.
func TestActionsRowsAndTotalsAreOneCalculation(t *testing.T) {
	checked := 0
	for seed := range uint64(150) {
		f := randomFleet(t, rand.New(rand.NewPCG(seed, 24)))
		r := build(t, Options{Prices: prices, GroupBy: "namespace"}, Input{Fleet: f})
		rowsAt := r.RowsAt()
		add := func(rows []int) (cpu, memory Sum, cost *Cost) {
			for _, i := range rows {
				c := &r.Containers[i]
				cpu, memory, cost = cpu.plus(c.CPU.Total), memory.plus(c.Memory.Total), cost.plus(c.Cost)
			}
			return cpu, memory, cost
		}
		var all []int
		for i := range r.Containers {
			all = append(all, i)
		}
		cpu, memory, cost := add(all)
		equal(t, []float64{cpu.Requested, cpu.Freed(), memory.Requested, memory.Freed()},
			[]float64{r.Summary.CPU.Requested, r.Summary.CPU.Freed(), r.Summary.Memory.Requested, r.Summary.Memory.Freed()})
		equal(t, []*Cost{r.Summary.RequestsCost, r.Groups[0].Cost}, []*Cost{cost, cost})

		for _, a := range r.Actions {
			if a.Freed == nil {
				continue
			}
			place := a.Steps[0].whole()
			cpu, memory, cost := add(rowsAt(place))
			equal(t, *a.Freed, Freed{cpu.Freed(), memory.Freed()})
			equal(t, a.Cost, cost)
			equal(t, *a.Freed, freedByDoing(r, &a, f.Workloads[slices.IndexFunc(f.Workloads, func(w *fleet.Workload) bool { return w.Name == place.Workload })]))
			title := strings.ToLower(a.Title)
			equal(t, []bool{strings.Contains(title, "free"), strings.Contains(title, "add")},
				[]bool{max(a.Freed.CPU, a.Freed.Memory) > 0, min(a.Freed.CPU, a.Freed.Memory) < 0})
			checked++
		}
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
	if checked < 300 {
		t.Errorf("only %d actions were checked", checked)
	}
}

// freedByDoing gives the containers of an action's steps their rows' targets, and asks what the scheduler would count.
func freedByDoing(r *Report, a *Action, w *fleet.Workload) Freed {
	var freed resource.Amounts
	for _, pod := range w.Pods {
		next := pod.With(func(c *kuberules.Container) (request, limit resource.Amounts) {
			i := slices.IndexFunc(a.Steps, func(s Step) bool { return s.Container == c.Name })
			if i < 0 {
				return c.Request, c.Limit
			}
			row := r.Containers[r.RowsAt()(a.Steps[i].Place)[0]]
			return resource.Amounts{CPU: int64(math.Round(1000 * row.CPU.Recommended.Request)), Memory: int64(row.Memory.Recommended.Request)}, c.Limit
		})
		if pod.Node != "" && !pod.Deleting {
			freed = freed.Plus(pod.Request().Minus(next.Request()))
		}
	}
	return Freed{cores(freed), float64(freed.Memory)}
}
