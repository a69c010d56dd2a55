package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet/fleettest"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/view"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

func reportOf(f *fleettest.Fleet) *Report { return New(f.Sized(false), view.Prices{}) }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFindings(t *testing.T) {
	check := func(name, want, evidence string, build func(*fleettest.Fleet)) {
		t.Run(name, func(t *testing.T) {
			f := fleettest.New(t, 2)
			build(f)
			var got, texts []string
			for _, found := range reportOf(f).Findings {
				got, texts = append(got, fmt.Sprint(found.Kind, ":", found.Severity)), append(texts, found.Evidence)
				if found.Evidence == "" || found.Fix == "" || found.Kind.Meaning() == "" {
					t.Errorf("%+v lacks a text", found)
				}
			}
			equal(t, strings.Join(got, " "), want)
			if !strings.Contains(strings.Join(texts, "\n"), evidence) {
				t.Errorf("no evidence has %q: %q", evidence, texts)
			}
		})
	}
	good := func(f *fleettest.Fleet, edits ...func(*corev1.Pod)) *fleet.Workload {
		return f.Deploy("web", 1, "500m/600Mi", "/600Mi", 0.5, 500, edits...)
	}
	check("a right size has none", "", "", func(f *fleettest.Fleet) { good(f) })
	check("no requests", "BestEffort:critical EvictionRisk:warning NotResizable:info", "500Mi above its request", func(f *fleettest.Fleet) {
		f.Deploy("web", 1, "", "", 0.5, 500)
	})
	check("requests only", "MemoryNotGuaranteed:info", "has no memory limit", func(f *fleettest.Fleet) {
		f.Deploy("web", 1, "1/1Gi", "", 0.5, 500)
	})
	check("a limit of just 4 × p99", "", "", func(f *fleettest.Fleet) { f.Deploy("web", 1, "1/2000Mi", "/2000Mi", 0.5, 500) })
	check("a limit above it", "OversizedMemoryLimit:warning", "4.1 × p99", func(f *fleettest.Fleet) {
		f.Deploy("web", 1, "1/2Gi", "/2Gi", 0.5, 500)
	})
	check("a limit at the floor", "", "", func(f *fleettest.Fleet) { f.Deploy("web", 1, "10m/100Mi", "/100Mi", 0.001, 5) })
	check("a limit below the floor with room to spare", "", "", func(f *fleettest.Fleet) { f.Deploy("web", 1, "10m/32Mi", "/32Mi", 0.001, 16) })
	check("a tight limit", "UndersizedMemoryLimit:warning", "the peak 500Mi", func(f *fleettest.Fleet) {
		f.Deploy("web", 1, "1/550Mi", "/550Mi", 0.5, 500)
	})
	check("a kill", "UndersizedMemoryLimit:critical", "1 OOM kill,", func(f *fleettest.Fleet) {
		f.Kill(good(f))
	})
	check("a CPU limit", "CPULimit:info", "The limit is 2", func(f *fleettest.Fleet) { f.Deploy("web", 1, "1/600Mi", "2/600Mi", 0.5, 500) })
	check("that throttles", "CPULimit:warning", "25% of periods", func(f *fleettest.Fleet) {
		f.Deploy("web", 1, "1/600Mi", "2/600Mi", 0.5, 500).Usage["app"] = load.Usage{Source: load.FromPrometheus, Periods: 400, Throttled: 100}
	})
	copies := func(memory ...float64) func(*fleettest.Fleet) {
		return func(f *fleettest.Fleet) {
			for i, used := range memory {
				f.Deploy(fmt.Sprint("web", i), 1, "2/1Gi", "/1Gi", 0.5, used)
			}
		}
	}
	check("one spec on unlike workloads", "CopiedResources:warning CopiedResources:warning CopiedResources:warning",
		"from 300Mi to 700Mi", copies(300, 400, 700))
	check("on like ones", "", "", copies(300, 400, 500))
	check("on two", "", "", copies(300, 700))
	check("a leak", "MemoryGrowing:warning", "looks like a leak", func(f *fleettest.Fleet) {
		f.Use(f.Deploy("web", 1, "1/3Gi", "/3Gi", 0, 0), 72, func(hour float64) (float64, float64) { return 0.5, 200 + 10*hour })
	})
	check("no LimitRange", "NoLimitRange:info", "1 workload", func(f *fleettest.Fleet) {
		good(f)
		f.LimitRanges = map[string][]*corev1.LimitRange{}
	})
	check("a LimitRange", "", "", func(f *fleettest.Fleet) { good(f); f.Limit(corev1.LimitRangeItem{}) })
	check("an HPA", "HPAConflict:info", "scales on the cpu", func(f *fleettest.Fleet) { good(f); f.Scale("web", corev1.ResourceCPU) })
	check("that idles", "IdleAtMinReplicas:warning HPAConflict:info", "minimum of 6 pods. They use 12% of", func(f *fleettest.Fleet) {
		f.Deploy("web", 6, "2/600Mi", "/600Mi", 0.25, 500)
		f.Scale("web", corev1.ResourceCPU).MinReplicas = 6
	})
	check("a primary and its replicas", "UnevenReplicas:warning",
		"about 6Gi in 1 pod (db-0), and about 1Gi in 2 pods (db-1, db-2). One size for all of them wastes about 10Gi", func(f *fleettest.Fleet) {
			w := f.Deploy("db", 3, "500m/8Gi", "/8Gi", 0.5, 6144)
			w.Kind = kuberules.StatefulSet
			w.Engine.Track(w.Snapshot)
			for minute := range 90 {
				at := f.Now.Add(time.Duration(minute) * time.Minute)
				for i, memory := range []float64{6 << 30, 1 << 30, 1 << 30} {
					sample := observed.Sample{Pod: w.Pods[i].Name, Time: at, CPU: 0.5, Memory: memory}
					context := cluster.SampleContext{Container: &w.Pods[i].Containers[0], Previous: at.Add(-time.Minute)}
					w.Engine.AddSample("app", feed.Sample(sample, &context))
				}
			}
		})
	check("Windows", "NotResizable:info", "Windows", func(f *fleettest.Fleet) {
		good(f, func(p *corev1.Pod) { p.Spec.OS = &corev1.PodOS{Name: corev1.Windows} })
	})
	check("an infeasible resize", "StuckResize:warning", "such as web-0: no room.", func(f *fleettest.Fleet) {
		good(f, func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible, Message: "no room"},
			}
		})
	})
	check("a heap that follows the limit", "RuntimeNeedsRestart:info", "The heap is 50%", func(f *fleettest.Fleet) {
		good(f, fleettest.Command("node", "app.js"))
	})
	check("no heap", "", "", func(f *fleettest.Fleet) { good(f, fleettest.Command("python3", "app.py")) })
	for capture, evidence := range map[string]string{
		"init-oom": "Init container init", "start-error": "before it can start", "sandbox-oom": "sandbox",
	} {
		check(capture, "OutOfMemory:critical", evidence, func(f *fleettest.Fleet) {
			pod := podtest.Capture(capture)[0].Pod
			pod.Status.StartTime.Time = f.Now.Add(-time.Hour)
			s := good(f).Snapshot
			s.Pods = append([]*kuberules.Pod{kuberules.NewPod(pod)}, s.Pods...)
		})
	}
	check("an old cluster", "ClusterVersion:warning", "v1.31.2 does not serve", func(f *fleettest.Fleet) {
		good(f)
		f.Cluster = fleet.Cluster{Version: "v1.31.2", InPlaceResize: new(false)}
		f.Rules.SetServer("v1.31.2", false)
	})
	check("everyone may resize", "ResizeAccess:warning", "system:authenticated", func(f *fleettest.Fleet) {
		f.Cluster.ResizeHolders = []fleet.ResizeHolder{{Subject: "Group system:authenticated", Role: "ClusterRole lax"}}
	})
}

func TestAPodWithAStaleCgroupIsACriticalFinding(t *testing.T) {
	updates := podtest.Capture("oom-loop")
	pod := updates[slices.IndexFunc(updates, func(u podtest.Update) bool {
		return u.Seen.UTC().Format(time.TimeOnly) > "06:56:30" && kuberules.NewPod(u.Pod).Containers[0].Looping
	})].Pod
	for kubelet, want := range map[string][]string{"v1.34.3": {"critical To fix it, run: kubectl delete pod -n shop " + pod.Name}, "v1.37.1": nil} {
		f := fleettest.New(t, 1)
		node := podtest.Node(pod.Spec.NodeName, "10/40Gi", "")
		node.Status.NodeInfo.KubeletVersion = kubelet
		f.Rules.SetNode(node.Name, kuberules.NewNode(node))
		f.Deploy("web", 1, "500m/600Mi", "/600Mi", 0.5, 500).Snapshot.Pods = []*kuberules.Pod{kuberules.NewPod(pod)}
		var got []string
		for _, found := range reportOf(f).Findings {
			if found.Kind == diagnose.StalePodCgroup {
				got = append(got, fmt.Sprint(found.Severity, " ", found.Fix))
			}
		}
		equal(t, got, want)
	}
}

func TestEvictionRiskIsRankedAsTheKubeletWould(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("important", 1, "1/100Mi", "", 0.5, 4000, func(p *corev1.Pod) { p.Spec.Priority = new(int32(1000)) })
	f.Deploy("besteffort", 2, "", "", 0.5, 200)
	f.Deploy("greedy", 1, "1/100Mi", "", 0.5, 900)
	f.Deploy("within", 1, "1/1Gi", "", 0.5, 900)
	var got []string
	for _, found := range reportOf(f).Findings {
		if found.Kind == diagnose.EvictionRisk {
			got = append(got, fmt.Sprint(found.Node, " ", found.Rank, " ", found.Pod))
		}
	}
	equal(t, got, []string{"node-0 1 greedy-0", "node-0 2 besteffort-0", "node-0 3 important-0", "node-1 1 besteffort-1"})
}

func TestDiagnosis(t *testing.T) {
	check := func(name, requests string, cores, memory float64, verdict Verdict, needed int, text string) {
		t.Run(name, func(t *testing.T) {
			f := fleettest.New(t, 10)
			f.Deploy("web", 100, requests, "", cores, memory)
			s := reportOf(f).Summary
			if s.Verdict != verdict || s.Nodes.Needed != needed || !strings.Contains(s.Diagnosis, text) {
				t.Errorf("got %s, %d nodes: %s", s.Verdict, s.Nodes.Needed, s.Diagnosis)
			}
		})
	}
	check("requests", "940m/1Gi", 0.31, 500, RequestsProblem, 4,
		"94% of CPU is allocated and 31% is used. Above 90% allocated, the cluster cannot lose a node.")
	check("memory requests", "100m/3584Mi", 0.1, 1024, RequestsProblem, 4, "88% of memory is allocated")
	check("capacity", "940m/1Gi", 0.9, 500, CapacityProblem, 13, "problem of capacity")
	check("low requests", "100m/1Gi", 0.9, 500, UnderRequested, 13, "10% of CPU is allocated")
	check("healthy", "700m/1Gi", 0.65, 500, Healthy, 9, "Neither")
	check("spare", "200m/100Mi", 0.19, 50, SpareCapacity, 3, "to spare")
}

func TestSummary(t *testing.T) {
	f := fleettest.New(t, 4)
	f.Deploy("web", 8, "4/4Gi", "4/4Gi", 0.5, 1000).Pods[0].Node = ""
	f.Deploy("free", 2, "", "", 0.25, 500)
	f.Use(f.Deploy("new", 1, "2/8Gi", "", 0, 0), 2, func(float64) (float64, float64) { return 0.1, 100 })
	f.Deploy("api", 4, "1500m/2Gi", "", 0.5, 1000)
	s := New(f.Sized(false), view.Prices{Core: 0.01, GiB: 0.001, Currency: "EUR"}).Summary
	// Web keeps its whole cores, new its size. The Pending pod counts only in the nodes needed.
	equal(t, []float64{s.CPU.Requested, s.CPU.Allocated, s.CPU.RequestedAfter}, []float64{28 + 2 + 6, 0.9, 28 + 0.5 + 2 + 2})
	equal(t, s.CPU.Used > 6 && s.CPU.Used <= 6.1, true)
	equal(t, []QoSCount{s.QoS, s.QoSAfter}, []QoSCount{{8, 5, 2}, {8, 7, 0}})
	equal(t, []int{s.Pods, s.PendingPods, s.LowConfidence}, []int{15, 1, 1})
	equal(t, s.Nodes, &Nodes{Present: 4, Needed: 5})
	equal(t, s.Cost, &Cost{Currency: "EUR", Basis: OfNodes, Present: 408.8, After: 511, Saved: -102.2})

	f.Scope.Namespace = "shop"
	if s := reportOf(f).Summary; s.Nodes != nil || s.Verdict != NoVerdict || s.CPU.Allocatable != 0 || s.CPU.Requested != 36 {
		t.Errorf("a part of the cluster got %+v", s)
	}
}

func TestContainersAreSortedByImpactAfterThoseThatAreKilled(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("small", 1, "1/600Mi", "", 0.5, 500)
	f.Deploy("many", 9, "1/600Mi", "", 0.5, 500)
	f.Kill(f.Deploy("killed", 1, "500m/600Mi", "/600Mi", 0.5, 500))
	var got []string
	for _, c := range reportOf(f).Containers {
		got = append(got, c.Workload)
	}
	equal(t, got, []string{"killed", "many", "small"})
}

func TestALimitAtItsCapIsNotFixedBySettingItAgain(t *testing.T) {
	f := fleettest.New(t, 2)
	w := f.Deploy("web", 1, "500m/550Mi", "/550Mi", 0.5, 500)
	w.VPA = engine.DefaultVPA(w.Ref, vpav1.UpdateModeOff)
	w.VPA.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{
		{ContainerName: "*", MaxAllowed: resource.Amounts{Memory: 550 << 20}.List()},
	}}
	f.Use(w, 48, func(float64) (float64, float64) { return 0.5, 500 })
	equal(t, reportOf(f).Findings[0].Fix,
		"Use less memory, or raise the cap that keeps it below its need of 600Mi. "+
			"The memory target is 550Mi: p99 of usage 500Mi + 20% = 600Mi; held at 550Mi by maxAllowed.")
}

func TestActionsPutFailuresFirstAndGuessesLast(t *testing.T) {
	f := fleettest.New(t, 10)
	f.Use(f.Deploy("young", 9, "9/9Gi", "", 0, 0), 2, func(float64) (float64, float64) { return 0.1, 100 })
	f.Deploy("small", 1, "1/600Mi", "/600Mi", 0.5, 500)
	f.Deploy("large", 4, "2/4Gi", "/4Gi", 0.5, 500)
	f.Deploy("right", 4, "500m/600Mi", "/600Mi", 0.5, 500)
	f.Deploy("throttled", 1, "500m/600Mi", "500m/600Mi", 0.5, 500)
	f.Deploy("free", 2, "", "", 0.01, 50)
	f.Deploy("loose", 2, "", "", 0.01, 50)
	r := reportOf(f)
	equal(t, outline(r), []string{
		"Set requests where there are none: free loose", "Lift CPU limits that throttle: throttled",
		"Free 6 cores and 13.7Gi of memory: large", "Free 500m of CPU: small", "Gather more history: young",
	})
	equal(t, r.Containers[len(r.Containers)-1].Workload, "young")
}

func TestARowHasItsSizesReasonsAndDays(t *testing.T) {
	f := fleettest.New(t, 2)
	w := f.Deploy("web", 1, "1/600Mi", "/600Mi", 0.5, 500)
	w.Snapshot.Template = kuberules.NewTemplate(&corev1.PodTemplateSpec{Spec: podtest.Pod(podtest.Container("app", "2/4Gi", "/4Gi")).Spec})
	w.Snapshot.Unread = engine.Owners
	f.Kill(w)
	row := reportOf(f).Containers[0]
	equal(t, []Size{*row.CPU.Declared, row.CPU.Present, *row.CPU.Recommended}, []Size{{Request: 2}, {Request: 1}, {Request: 0.5}})
	equal(t, []string{row.CPU.Reason, row.Memory.Reason}, []string{"p90 of usage 500m", "recent OOM kill at 600Mi + 50%"})
	equal(t, fmt.Sprint(row.Memory.Confidence, row.Memory.RestsOn, row.Memory.Unread, row.Unread()), "medium[usage kills] [owners true peak] [owners]")
	day := func(n int) time.Time { return time.Date(2026, 3, n, 0, 0, 0, 0, time.UTC) }
	equal(t, row.Days, []Day{{Date: day(7), Peak: 500 << 20}, {Date: day(8), Peak: 500 << 20}, {Date: day(9), Peak: 600 << 20, Limit: 600 << 20, Kills: 1}})
}
