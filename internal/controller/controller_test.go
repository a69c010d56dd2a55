package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/controller/evict"
	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/controller/telemetry"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// fixture is a Controller with one VPA on the ReplicaSet shop/web. It sends no request, and is its own Writer.
type fixture struct {
	*Controller
	clock   *clocktesting.FakeClock
	cache   cluster.Simulated
	object  *vpav1.VerticalPodAutoscaler
	vpa     *served.VPA
	pods    []*corev1.Pod
	changes int
	urgent  int
	samples int
	saves   []engine.Unsaved
	place   cluster.SampleContext
}

func (f *fixture) Sync(_ *served.VPA, urgent bool) {
	if urgent {
		f.urgent++
	}
}
func (f *fixture) Save(_ *served.VPA, least engine.Unsaved) { f.saves = append(f.saves, least) }
func (f *fixture) Forget(*served.VPA)                       {}
func (f *fixture) Warn(*served.VPA, string, string)         {}

func newFixture(tb testing.TB, replicas int32) *fixture {
	tb.Helper()
	options, err := engine.NewOptions(engine.Flags{})
	if err != nil {
		tb.Fatal(err)
	}
	f := &fixture{clock: clocktesting.NewFakeClock(time.Unix(1e9, 0))}
	f.cache = cluster.NewSimulated(f.clock.Now)
	f.Controller = New(Config{
		Name: "default", Options: options, VPAs: &served.Registry{}, Workloads: f.cache.Cache, Writer: f,
		Changed: func() { f.changes++ }, Metrics: telemetry.NewMetrics(""), Probes: &telemetry.Probes{Clock: f.clock}, Clock: f.clock,
	})
	tb.Cleanup(f.answers.ShutDown)
	tb.Cleanup(f.lookups.ShutDown)

	size := resource.Amounts{Memory: 256 << 20}.List()
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas}}
	set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: size, Limits: size}}}
	f.cache.Put(set)
	for i := range replicas {
		name := fmt.Sprint("web-", i)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)}, Spec: set.Spec.Template.Spec}
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
		f.pods = append(f.pods, pod)
		f.cache.Put(pod)
	}
	f.object = engine.DefaultVPA(kuberules.Ref{Namespace: "shop", Kind: kuberules.ReplicaSet, Name: "web"}, vpav1.UpdateModeInPlaceOrRecreate)
	f.object.Generation = 1
	f.put(nil)
	f.vpa = f.VPAs.Get(mirror.Key(f.object))
	f.open(f.vpa)
	return f
}

func (f *fixture) put(err error) { f.putVPA(decodedVPA{Object: f.object, Value: f.object, Err: err}) }

// use feeds the first pod's sample, a minute after the last.
func (f *fixture) use() {
	f.samples++
	now := f.clock.Now().Add(time.Duration(f.samples) * time.Minute)
	f.feed(observed.Sample{Namespace: "shop", Pod: "web-0", Container: "app", Time: now, CPU: 0.5, Memory: 200 << 20}, &f.place, now)
}

// kill tells the cache that a pod's container has been OOM-killed once more.
func (f *fixture) kill(pod *corev1.Pod, count int) {
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		Reason: "OOMKilled", ExitCode: 137, ContainerID: strconv.Itoa(count), FinishedAt: metav1.NewTime(f.clock.Now()),
	}}}}
	f.cache.Put(pod)
}

func TestFeedingASampleAllocatesNothing(t *testing.T) {
	f := newFixture(t, 1)
	allocations := testing.AllocsPerRun(1000, f.use)
	if samples := f.vpa.Engine.Record("app").Seen().Samples; allocations != 0 || samples != 1001 {
		t.Errorf("%v allocations for each of %d samples", allocations, samples)
	}
}

func TestManyKillsGetOneAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 50)
		go f.runAnswers()
		for _, pod := range f.pods {
			f.kill(pod, 1)
		}
		synctest.Wait()
		f.clock.Step(leastAnswerDelay)
		synctest.Wait()
		if kills := f.vpa.Engine.Record("app").Kills(); kills != 50 || f.urgent != 1 || f.vpa.Want.Containers[0].Target.Memory != 384<<20 {
			t.Errorf("%d kills got %d answers and the status %+v", kills, f.urgent, f.vpa.Want.Containers)
		}
	})
}

func TestAnotherRecommendersStatusWakesNothing(t *testing.T) {
	f := newFixture(t, 1)
	f.changes, f.object.Spec.Recommenders = 0, []*vpav1.VerticalPodAutoscalerRecommenderSelector{{Name: "other"}}
	for generation := range int64(5) {
		f.object.Status.ObservedGeneration = &generation
		f.put(nil)
	}
	if f.changes != 1 || !f.vpa.Gone {
		t.Errorf("woken %d times, want once, for the change of recommender; gone: %t", f.changes, f.vpa.Gone)
	}
}

func TestAnUnreadableVPAKeepsItsStatusAndSaysWhy(t *testing.T) {
	f := newFixture(t, 1)
	f.use()
	f.evaluate(f.vpa, false)
	f.object = f.object.DeepCopy()
	f.object.Generation++
	f.object.Status.Recommendation = &vpav1.RecommendedPodResources{ContainerRecommendations: []vpav1.RecommendedContainerResources{
		{ContainerName: "app", Target: resource.Amounts{CPU: 7}.List()},
	}}
	f.put(errors.New("a bad quantity"))
	c := f.vpa.Want.Condition(served.ConfigUnsupported)
	if kept := f.vpa.Want.Containers; c.Reason != "UnreadableSpec" || !strings.Contains(c.Message, "a bad quantity") || kept[0].Target.CPU != 7 {
		t.Errorf("got %+v", f.vpa.Want)
	}
}

func TestTheNewerOfTwoVPAsIsNotApplied(t *testing.T) {
	f := newFixture(t, 2)
	f.object.CreationTimestamp, f.object.Generation = metav1.NewTime(f.clock.Now()), 2
	f.put(nil)
	f.use()
	check := func(name, recommender string, age time.Duration, mode vpav1.UpdateMode, want bool) {
		t.Run(name, func(t *testing.T) {
			rival := engine.DefaultVPA(f.vpa.Target, mode)
			rival.Name, rival.CreationTimestamp = "rival", metav1.NewTime(f.clock.Now().Add(-age))
			rival.Spec.Recommenders = []*vpav1.VerticalPodAutoscalerRecommenderSelector{{Name: recommender}}
			f.putVPA(decodedVPA{Object: rival, Value: rival})
			f.evaluate(f.vpa, false)
			if c := f.vpa.Want.Condition(engine.NotApplied); strings.Contains(c.Message, "rival") != want || f.answers.Len() == 0 {
				t.Errorf("got %+v, and %d answers are queued", c, f.answers.Len())
			}
			f.dropVPA(mirror.Key(rival))
			if f.evaluate(f.vpa, false); f.vpa.Want.Is(engine.NotApplied) {
				t.Error("the condition outlasts the rival")
			}
		})
	}
	check("an older one of ours", "default", time.Hour, vpav1.UpdateModeRecreate, true)
	check("an older one of another recommender", "other", time.Hour, vpav1.UpdateModeRecreate, true)
	check("an older one in mode Off", "other", time.Hour, vpav1.UpdateModeOff, false)
	check("a newer one", "default", -time.Hour, vpav1.UpdateModeRecreate, false)
}

func (f *fixture) Read(context.Context, func(observed.Sample)) error { return nil }

func TestQuietSamplesAreSavedOnlyEveryFewHours(t *testing.T) {
	f := newFixture(t, 1)
	f.Source = f
	for range 2 * served.QuietPasses {
		f.pass(t.Context())
	}
	period := append(slices.Repeat([]engine.Unsaved{engine.ManySamples}, served.QuietPasses/checkpointPasses-1), engine.NewSamples)
	if want := slices.Repeat(period, 2); !slices.Equal(f.saves, want) {
		t.Errorf("the checkpoints were asked for %v, want %v", f.saves, want)
	}
}

func TestAChangedRecommendationIsSavedAtOnce(t *testing.T) {
	f := newFixture(t, 1)
	f.use()
	f.evaluate(f.vpa, false)
	if f.evaluate(f.vpa, false); len(f.saves) > 0 {
		t.Fatalf("an unchanged status saved %v", f.saves)
	}
	f.object = f.object.DeepCopy()
	f.object.Annotations = map[string]string{"rightsizer/memory-margin-fraction": "1"}
	if f.put(nil); !slices.Equal(f.saves, []engine.Unsaved{engine.NewSamples}) {
		t.Errorf("a changed status saved %v", f.saves)
	}
}

func TestAStuckPodIsNamedByItsNewestUID(t *testing.T) {
	got := stuckPods([]string{"db-0", "db-2"}, []kuberules.Failure{{Pod: "db-0", PodUID: "old"}, {Pod: "db-1", PodUID: "x"}, {Pod: "db-0", PodUID: "new"}})
	if want := []evict.Pod{{Name: "db-0", UID: "new"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkFeed(b *testing.B) {
	f := newFixture(b, 1)
	b.ReportAllocs()
	for b.Loop() {
		f.use()
	}
}

// BenchmarkEvaluate times one evaluation of a workload whose pods are all in a crash loop.
func BenchmarkEvaluate(b *testing.B) {
	for _, replicas := range []int32{3, 5000} {
		b.Run(fmt.Sprint(replicas, " pods"), func(b *testing.B) {
			f := newFixture(b, replicas)
			for _, pod := range f.pods {
				for kills := range 16 { // as many as the cache remembers
					f.clock.Step(time.Millisecond)
					f.kill(pod, kills)
				}
			}
			b.ReportAllocs()
			for b.Loop() {
				f.use()
				f.evaluate(f.vpa, false)
			}
		})
	}
}

// BenchmarkCrashLoop times one OOM kill, from the pod's update to the history.
func BenchmarkCrashLoop(b *testing.B) {
	for _, replicas := range []int32{50, 5000} {
		b.Run(fmt.Sprint(replicas, " pods"), func(b *testing.B) {
			f, kills := newFixture(b, replicas), 0
			b.ReportAllocs()
			for b.Loop() {
				kills++
				f.clock.Step(10 * time.Millisecond)
				f.kill(f.pods[kills%len(f.pods)], kills)
			}
			if counted := f.vpa.Engine.Record("app").Kills(); counted != kills {
				b.Errorf("%d of %d kills were counted", counted, kills)
			}
		})
	}
}
