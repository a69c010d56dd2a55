package patch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet/fleettest"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPlan(t *testing.T) {
	check := func(name, want, skipped string, keepCPULimits bool, build func(*fleettest.Fleet)) {
		t.Run(name, func(t *testing.T) {
			f := fleettest.New(t, 2)
			build(f)
			plan, got := New(f.Sized(keepCPULimits), Options{}), ""
			for _, change := range plan.Changes {
				c := change.Containers[0]
				requests, limits := c.To.Request.List(), c.To.Limit.List()
				got += fmt.Sprintf("%s/%s %s/%s %s", requests.Cpu(), requests.Memory(), limits.Cpu(), limits.Memory(), c.resizePolicy()[1].RestartPolicy)
			}
			equal(t, got, want)
			if all := strings.Join(plan.Notes(), "\n"); !strings.Contains(all, skipped) || skipped == "" && all != "" {
				t.Errorf("skipped %q, want %q", all, skipped)
			}
		})
	}
	web := func(f *fleettest.Fleet, edits ...func(*corev1.Pod)) *fleet.Workload {
		return f.Deploy("web", 2, "100m/128Mi", "2/2Gi", 0.5, 500, edits...)
	}
	const none, keep = false, true
	check("guaranteed memory, no CPU limit", "500m/600Mi 0/600Mi NotRequired", "", none, func(f *fleettest.Fleet) { web(f) })
	check("CPU limits on request", "500m/600Mi 2/600Mi NotRequired", "", keep, func(f *fleettest.Fleet) { web(f) })
	check("never below the request", "500m/600Mi 500m/600Mi NotRequired", "", keep, func(f *fleettest.Fleet) {
		f.Deploy("web", 1, "100m/1Gi", "200m/", 0.5, 500)
	})
	check("whole cores stay", "2/600Mi 2/600Mi NotRequired", "whole cores", none, func(f *fleettest.Fleet) {
		f.Deploy("web", 1, "2/2Gi", "2/2Gi", 0.5, 500)
	})
	check("part of a core does not", "500m/600Mi 0/600Mi NotRequired", "", none, func(f *fleettest.Fleet) {
		f.Deploy("web", 1, "1500m/2Gi", "1500m/2Gi", 0.5, 500)
	})
	check("a LimitRange would put its own CPU limit back", "500m/600Mi 2/600Mi NotRequired", "", none, func(f *fleettest.Fleet) {
		web(f)
		f.Limit(corev1.LimitRangeItem{Default: podtest.List("200m/")})
	})
	check("a LimitRange's ratio", "100m/600Mi 2/600Mi NotRequired", "ties the CPU limit", none, func(f *fleettest.Fleet) {
		web(f)
		f.Limit(corev1.LimitRangeItem{MaxLimitRequestRatio: podtest.List("20/")})
	})
	check("an HPA's request stays", "100m/600Mi 0/600Mi NotRequired", "HorizontalPodAutoscaler web scales on it", none, func(f *fleettest.Fleet) {
		web(f)
		f.Scale("web", corev1.ResourceCPU)
	})
	check("a capped target does not become a limit", "500m/128Mi 0/2Gi NotRequired", "would kill the container", none, func(f *fleettest.Fleet) {
		web(f)
		f.Rules.SetNode("node-0", kuberules.NewNode(podtest.Node("node-0", "10/400Mi", "main")))
		f.Rules.SetNode("node-1", nil)
	})
	check(".NET restarts", "500m/800Mi 0/800Mi RestartContainer", "75% of the limit", none, func(f *fleettest.Fleet) {
		web(f, fleettest.Command("dotnet"))
	})
	check("but not in a CronJob", "500m/800Mi 0/800Mi NotRequired", "75% of the limit", none, func(f *fleettest.Fleet) {
		web(f, fleettest.Command("dotnet")).Kind = kuberules.CronJob
	})
	check("a declared heap fits", "500m/1280Mi 0/1280Mi NotRequired", "", none, func(f *fleettest.Fleet) {
		web(f, fleettest.Command("java", "-Xmx1g"))
	})
	check("a heap that follows the limit still fits", "500m/1200Mi 0/1200Mi RestartContainer", "50% of the limit",
		none, func(f *fleettest.Fleet) { web(f, fleettest.Command("java", "-XX:MaxRAMPercentage=50")) })
	check("the default heap too", "500m/2Gi 0/2Gi RestartContainer", "25% of the limit",
		none, func(f *fleettest.Fleet) { web(f, fleettest.Command("java", "-jar", "app.jar")) })
	check("little history", "", "low confidence", none, func(f *fleettest.Fleet) {
		f.Use(web(f), 3, func(float64) (float64, float64) { return 0.5, 500 })
	})
	check("a live sample", "", "low confidence", none, func(f *fleettest.Fleet) {
		web(f).Usage["app"] = load.Usage{Source: load.FromLiveSample}
	})
	check("no usage", "", "no recommendation", none, func(f *fleettest.Fleet) { f.Use(web(f), 0, nil) })
	check("an operator's workload", "", "Kafka/main", none, func(f *fleettest.Fleet) {
		web(f).Manager = kuberules.Ref{Group: "example.com", Kind: "Kafka", Name: "main"}
	})
	check("an injected container", "500m/600Mi 0/600Mi NotRequired",
		"proxy is not patched, because it is injected", none, func(f *fleettest.Fleet) {
			w := web(f, func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, podtest.Container("proxy", "", "")) })
			w.Snapshot.Template.Containers = w.Snapshot.Template.Containers[:1]
		})
}

func TestPlanObjects(t *testing.T) {
	f := fleettest.New(t, 2)
	f.LimitRanges = map[string][]*corev1.LimitRange{}
	f.Deploy("web", 1, "1/1Gi", "", 0.05, 500)
	own := f.Deploy("own", 1, "1/1Gi", "", 0.05, 500)
	own.VPA = own.Engine.VPA()
	made := f.Deploy("made", 1, "1/1Gi", "", 0.05, 500)
	made.VPA = made.Engine.VPA()
	made.VPA.Name, _ = cluster.CreatedNames(made.Ref)
	made.VPA.Generation, made.VPA.Labels = 1, map[string]string{cluster.ManagedByLabel: cluster.ManagedBy}
	made.VPA.OwnerReferences = []metav1.OwnerReference{{Kind: made.Kind, Name: made.Name}}
	f.Deploy("twin", 1, "1/1Gi", "", 0.05, 500).Kind = kuberules.StatefulSet
	f.Deploy("twin", 1, "1/1Gi", "", 0.05, 500)
	f.Deploy("nightly", 0, "1/1Gi", "", 0.05, 500).Kind = kuberules.CronJob
	plan := New(f.Sized(false), Options{VPAs: true, LimitRanges: true})
	var got []string
	for _, object := range plan.Objects[:len(plan.Objects)-1] {
		got = append(got, fmt.Sprint(object.Name, " ", *object.Spec.UpdatePolicy.UpdateMode))
	}
	equal(t, got, []string{
		"web InPlaceOrRecreate", "made InPlaceOrRecreate",
		"twin-statefulset-vpa InPlaceOrRecreate", "twin-deployment-vpa InPlaceOrRecreate", "nightly Initial",
	})
	equal(t, plan.Objects[len(got)].Spec.Limits,
		[]corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: podtest.List("50m/128Mi")}})
	equal(t, slices.ContainsFunc(plan.Notes(), func(why string) bool { return strings.Contains(why, "has VPA own") }), true)
}

func TestAVPAForASingleReplicaCanActOrWarns(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("alone", 1, "1/1Gi", "/1Gi", 0.5, 500)
	f.Deploy("pair", 2, "1/1Gi", "/1Gi", 0.5, 500)
	f.Deploy("unsized", 1, "", "", 0.5, 500) // a resize cannot change its class
	plan := New(f.Sized(false), Options{VPAs: true})
	var got []*int32
	for _, object := range plan.Objects {
		got = append(got, object.Spec.UpdatePolicy.MinReplicas)
	}
	equal(t, got, []*int32{new(int32(1)), nil, nil})
	contains(t, strings.Join(plan.Notes(), "\n"),
		"alone (Deployment): its VPA has minReplicas 1", "unsized (Deployment): warning: the updater skips a single replica")
}

func TestALimitIsNotLoweredInSilenceWhereKillsAreUnknown(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("lowered", 2, "1/1Gi", "/1Gi", 0.5, 500).Snapshot.Unread = engine.Kills
	f.Deploy("raised", 2, "1/520Mi", "/520Mi", 0.5, 500).Snapshot.Unread = engine.Kills
	equal(t, New(f.Sized(false), Options{}).Notes(), []string{
		"shop/lowered (Deployment): the memory limit of container app is lowered to 600Mi although OOM kills could not be read for its history. " +
			"Check that it had none.",
		"shop/raised (Deployment): the size of container app rests on a history whose kills could not be read.",
	})
}

func TestAPatchOutlastsAnOOMBump(t *testing.T) {
	f := fleettest.New(t, 2)
	w := f.Deploy("web", 2, "1/1Gi", "/1Gi", 0.5, 900)
	f.Kill(w)
	plan := New(f.Sized(false), Options{})
	if written, bump := plan.Changes[0].Containers[0].To.Limit.Memory, w.Containers[0].Target.Memory; written <= 1<<30 || written >= bump {
		t.Errorf("wrote %d after a kill at 1Gi, with a bump to %d", written, bump)
	}
}

func TestACPULimitThatAContainerReadsStays(t *testing.T) {
	f := fleettest.New(t, 2)
	f.Deploy("web", 2, "1/1Gi", "2/2Gi", 0.5, 500, func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{
			{Name: "GOMAXPROCS", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.cpu"}}},
		}
	})
	equal(t, New(f.Sized(false), Options{}).Changes[0].Containers[0].To, size("500m/600Mi", "2/600Mi"))
}
