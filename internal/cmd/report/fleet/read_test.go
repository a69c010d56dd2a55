package fleet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster/kube/kubetest"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// fixture has the Deployment shop/web, with one pod that requests 1Gi.
type fixture struct {
	*kubetest.Server
	t      *testing.T
	config fleet.Config
	web    *kubetest.Workload
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Server: kubetest.New(t), t: t}
	f.config.Config = load.Config{Cluster: f.Config(), Sources: []load.Source{load.FromPrometheus, load.FromCheckpoints, load.FromLiveSample}}
	f.web = f.Deploy(kuberules.Deployment, "web", 1, podtest.Container("app", "100m/1Gi", "/1Gi"))
	return f
}

// checkpoint gives a VPA two days at so many Mi.
func (f *fixture) checkpoint(vpa *vpav1.VerticalPodAutoscaler, memory float64, flags map[string]string) {
	f.Put(kubetest.Checkpoint(f.t, vpa, kubetest.History{Cores: 0.1, Memory: memory, Flags: engine.Flags{Sizing: flags}}))
}

// pod adds a pod like web's, under an owner that may be empty.
func (f *fixture) pod(name, apiVersion, kind, owner string) *corev1.Pod {
	pod := f.web.Pods[0].DeepCopy()
	pod.Name, pod.OwnerReferences, pod.Labels = name, ownedBy(apiVersion, kind, owner), nil
	f.Put(pod)
	return pod
}

func ownedBy(apiVersion, kind, name string) []metav1.OwnerReference {
	if kind == "" {
		return nil
	}
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, Controller: new(true)}}
}

func (f *fixture) read() *fleet.Fleet {
	f.t.Helper()
	sized, err := fleet.Read(f.t.Context(), f.config)
	if err != nil {
		f.t.Fatal(err)
	}
	return sized
}

func TestWorkloads(t *testing.T) {
	// want lists KIND/NAME:PODS.
	check := func(name, want string, build func(*fixture)) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			build(f)
			var got []string
			for _, w := range f.read().Workloads {
				got = append(got, fmt.Sprint(w.Ref, ":", len(w.Pods)))
			}
			if diff := cmp.Diff(strings.Fields(want), got); diff != "" {
				t.Error(diff)
			}
		})
	}
	app := podtest.Container("app", "", "")
	check("a CronJob has its Jobs' pods", "CronJob/nightly:2 Deployment/web:1", func(f *fixture) {
		f.Deploy(kuberules.CronJob, "nightly", 2, app)
	})
	check("a template without pods", "StatefulSet/db:0 Deployment/web:1", func(f *fixture) { f.Deploy(kuberules.StatefulSet, "db", 0, app) })
	check("bare and static pods", "Pod/debug:1 Pod/etcd:1 Deployment/web:1", func(f *fixture) {
		f.pod("debug", "", "", "")
		f.pod("etcd", "v1", "Node", "node-0")
	})
	check("a bare pod that has ended", "Deployment/web:1", func(f *fixture) {
		pod := f.pod("debug", "", "", "")
		pod.Status.Phase = corev1.PodSucceeded
		f.Put(pod)
	})
	check("a ReplicaSet's owner is taken, and a StatefulSet's is not", "Rollout/api:1 StatefulSet/kafka:1 Deployment/web:1", func(f *fixture) {
		f.Put(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "api-1", OwnerReferences: ownedBy("a.io/v1", "Rollout", "api")},
		},
			&appsv1.StatefulSet{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "kafka", OwnerReferences: ownedBy("a.io/v1", "Kafka", "main")},
			})
		f.pod("api-1-a", "apps/v1", kuberules.ReplicaSet, "api-1")
		f.pod("kafka-0", "apps/v1", kuberules.StatefulSet, "kafka")
	})
	check("without ReplicaSets a Deployment's pods are known by name", "Deployment/web:1", func(f *fixture) {
		f.web.Pods[0].Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "5d8f9c7b6"
		f.Put(f.web.Pods[0])
		f.Forbid("replicasets")
	})
	check("a selector matches pods' labels", "StatefulSet/db:1", func(f *fixture) {
		f.Deploy(kuberules.StatefulSet, "db", 1, app)
		f.config.Selector = labels.Set{"app": "db"}.AsSelector()
	})
}

func TestUsage(t *testing.T) {
	// want is web's source, confidence and memory target, then what could not be read.
	check := func(name, want string, build func(*fixture)) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			build(f)
			sized := f.read()
			c := sized.Workloads[len(sized.Workloads)-1].Containers[0]
			parts := []string{fmt.Sprint(c.Source, " ", c.Confidence, " ", resource.Memory.Format(c.Target.Memory))}
			for _, e := range sized.ReadErrors {
				parts = append(parts, e.What)
			}
			if got := strings.Join(parts, "; "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
	const off = vpav1.UpdateModeOff
	margin := func(value string) map[string]string { return map[string]string{"memory-margin-fraction": value} }
	live := func(f *fixture) { f.Queue(f.web.Samples(time.Now(), 0.1, 800)) }
	check("none", "none none 0", func(*fixture) {})
	check("a live sample", "live low 960Mi", live)
	check("a live sample is not added to a history", "checkpoints high 600Mi", func(f *fixture) {
		live(f)
		f.checkpoint(f.web.VPA(off), 500, nil)
	})
	check("a kill alone", "none low 1.5Gi", func(f *fixture) { f.web.Kill() })
	check("the recommender's flags", "checkpoints high 750Mi", func(f *fixture) { f.checkpoint(f.web.VPA(off), 500, margin("0.5")) })
	check("the user's flags win", "checkpoints high 1000Mi", func(f *fixture) {
		f.checkpoint(f.web.VPA(off), 500, margin("0.5"))
		f.config.Flags.Sizing = margin("1")
	})
	check("a VPA that applies wins over one that does not", "checkpoints high 840Mi", func(f *fixture) {
		f.checkpoint(f.web.VPA(off), 500, nil)
		f.checkpoint(f.web.VPA(vpav1.UpdateModeInitial, func(vpa *vpav1.VerticalPodAutoscaler) { vpa.Name = "web-2" }), 700, nil)
	})
	check("a source that is not asked for is not read", "live low 960Mi", func(f *fixture) {
		live(f)
		f.checkpoint(f.web.VPA(off), 500, nil)
		f.config.Sources = []load.Source{load.FromLiveSample}
	})
	// The upstream format puts 500Mi into a bucket that ends at 521.4Mi.
	check("a damaged checkpoint is used as far as it goes", "checkpoints high 626Mi; part of a checkpoint of VPA shop/web", func(f *fixture) {
		object := kubetest.Checkpoint(f.t, f.web.VPA(off), kubetest.History{Cores: 0.1, Memory: 500})
		for key := range object.Annotations {
			object.Annotations[key] = "damaged"
		}
		f.Put(object)
	})
	check("what is forbidden is named, and the rest is used", "live low 960Mi; nodes; checkpoints", func(f *fixture) {
		live(f)
		f.Forbid("nodes", "verticalpodautoscalercheckpoints")
	})
	check("a VPA outside the selector keeps its part of a quota", "checkpoints high 1Gi", func(f *fixture) {
		db := f.Deploy(kuberules.StatefulSet, "db", 1, podtest.Container("app", "100m/1Gi", "/1Gi"))
		db.VPA(vpav1.UpdateModeRecreate, func(vpa *vpav1.VerticalPodAutoscaler) {
			vpa.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
				{ContainerName: "app", Target: podtest.List("100m/5Gi")},
			}}
		})
		f.Quota("4Gi", f.web, db)
		f.checkpoint(f.web.VPA(off), 1000, nil)
		f.config.Selector = labels.Set{"app": "web"}.AsSelector()
	})
}

func TestTheOnlySourceMustBeReadable(t *testing.T) {
	f := newFixture(t)
	f.Forbid("verticalpodautoscalercheckpoints")
	for source, want := range map[load.Source]string{
		load.FromCheckpoints: "reading checkpoints", load.FromPrometheus: "--prometheus-address",
	} {
		f.config.Sources = []load.Source{source}
		if _, err := fleet.Read(t.Context(), f.config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestNamespaces(t *testing.T) {
	check := func(name, namespaces, want string, forbidden ...string) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for _, namespace := range []string{"cart", "other"} {
				f.PutYAML("{kind: Namespace, metadata: {name: " + namespace + ", labels: {team: " + namespace + "}}}")
				f.PutYAML("{kind: Pod, metadata: {name: a, namespace: " + namespace + "}, spec: {containers: [{name: app}]}}")
			}
			f.Forbid(forbidden...)
			f.config.Namespaces = strings.Split(namespaces, ",")
			sized, err := fleet.Read(t.Context(), f.config)
			got := fmt.Sprint(err)
			if err == nil {
				got = sized.Scope.Namespace + ":"
				for _, w := range sized.Workloads {
					got += " " + w.Name + "=" + w.Labels["team"] + w.Labels["app"]
				}
			}
			if !strings.HasPrefix(got, want) || err == nil && got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
	check("two", "shop,cart,shop", "cart,shop: a=cart web=web")
	check("a misspelled one", "shop,crat", "namespace crat does not exist")
	check("without permission", "shop,cart", "cart,shop: a= web=web", "namespaces")
	check("misspelled, and without permission", "shop,crat", "namespace crat has no workload, and may not exist", "namespaces")
}

func TestHistoryUnderAnotherTarget(t *testing.T) {
	check := func(name, apiVersion, kind string, build func(*fixture)) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			build(f)
			f.checkpoint(f.web.VPA(vpav1.UpdateModeOff, func(vpa *vpav1.VerticalPodAutoscaler) {
				vpa.Spec.TargetRef.APIVersion, vpa.Spec.TargetRef.Kind = apiVersion, kind
			}), 500, nil)
			if all := f.read().Workloads; len(all) != 1 || all[0].Containers[0].Target.Memory != 600<<20 {
				t.Errorf("got %d workloads, the first with %+v", len(all), all[0].Containers[0].Target)
			}
		})
	}
	check("one that selects the pods", "example.org/v1", "Pool", func(f *fixture) {
		f.Define("example.org/v1", "Pool", true)
		f.PutYAML("{kind: Pool, metadata: {namespace: shop, name: web}, status: {selector: app=web}}")
	})
	check("the Deployment whose template a Rollout runs", "apps/v1", kuberules.Deployment, func(f *fixture) {
		f.PutYAML("{kind: Rollout, metadata: {namespace: shop, name: web}, spec: {workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}")
		f.Put(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: f.web.Pods[0].OwnerReferences[0].Name, OwnerReferences: ownedBy("argoproj.io/v1alpha1", "Rollout", "web"),
		}})
	})
}

func TestAServerlessPodGrowsPastEveryNode(t *testing.T) {
	f := newFixture(t)
	f.web = f.Deploy(kuberules.Deployment, "web", 1, podtest.Container("app", "1/4Gi", "/4Gi"))
	own := podtest.Node("node-0", "2/4300Mi", "", corev1.Taint{Key: "eks.amazonaws.com/compute-type", Value: "fargate", Effect: corev1.TaintEffectNoSchedule})
	f.Put(own, podtest.Node("machine", "4/3400Mi", ""))
	f.web.Kill()
	if got := f.read().Workloads[0].Containers[0].Target.Memory; got != 6<<30 {
		t.Errorf("after a kill at 4Gi it gets %s", resource.Memory.Format(got))
	}
}
