package engine

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	buggyKubelet = "v1.34.3"
	fixedKubelet = "v1.37.1"
)

// Snapshots is feed.Snapshot, which only an external test can import.
var Snapshots func(*cluster.Workload, *kuberules.Cluster, time.Time) Snapshot

// replay feeds an engine with default flags what a real kubelet reported, as the recommender would.
type replay struct {
	t       *testing.T
	updates []podtest.Update
	target  kuberules.Ref
	cache   cluster.Simulated
	rules   *kuberules.Cluster
	engine  *Engine
	now     time.Time
	result  Result
}

func newReplay(t *testing.T, capture, kubelet string, mode vpav1.UpdateMode) *replay {
	options, err := NewOptions(Flags{})
	if err != nil {
		t.Fatal(err)
	}
	r := &replay{t: t, updates: podtest.Capture(capture), rules: &kuberules.Cluster{}}
	owner := r.updates[0].Pod.OwnerReferences[0]
	r.target = kuberules.NewRef("default", owner.APIVersion, owner.Kind, owner.Name)
	vpa := DefaultVPA(r.target, mode)
	vpa.Spec.UpdatePolicy.MinReplicas = new(int32(1))
	r.engine = New(options, vpa)
	node := podtest.Node("node1", "2/3628Mi", "")
	node.Status.NodeInfo.KubeletVersion = kubelet
	r.rules.SetNode(node.Name, kuberules.NewNode(node))
	r.cache = cluster.NewSimulated(func() time.Time { return r.now })
	r.cache.SetRules(r.rules)
	return r
}

// until plays the updates that were seen up to a time of day, and evaluates after each and at that time.
func (r *replay) until(clock string) *replay {
	end, err := time.Parse(time.DateTime, "2026-12-26 "+clock)
	if err != nil {
		r.t.Fatal(err)
	}
	for ; len(r.updates) > 0 && !r.updates[0].Seen.After(end); r.updates = r.updates[1:] {
		r.now = r.updates[0].Seen
		r.cache.Put(r.updates[0].Pod)
		r.evaluate(r.updates[0].Seen)
	}
	return r.evaluate(end)
}

// skipTo drops the updates before a time of day, as if the recommender started then.
func (r *replay) skipTo(clock string) *replay {
	r.updates = slices.DeleteFunc(r.updates, func(u podtest.Update) bool { return u.Seen.UTC().Format(time.TimeOnly) < clock })
	return r
}

func (r *replay) evaluate(now time.Time) *replay {
	w := r.cache.Workload(r.target)
	s := new(Snapshots(&w, r.rules, now))
	r.engine.AddFailures(s)
	r.now, r.result = now, r.engine.Advance(s)
	return r
}

func (r *replay) use(memoryMi float64) *replay {
	r.engine.AddSample("app", sizing.Sample{Time: r.now, Span: time.Minute, CPU: 0.01, Memory: memoryMi * mi})
	return r.evaluate(r.now)
}

func (r *replay) allow(least, most string) *replay {
	vpa := r.engine.VPA().DeepCopy()
	vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{ContainerPolicies: []vpav1.ContainerResourcePolicy{
		{ContainerName: "*", MinAllowed: podtest.List(least), MaxAllowed: podtest.List(most)},
	}}
	r.engine.Configure(vpa)
	return r
}

func (r *replay) wantMemory(wantMi int64) *replay {
	r.t.Helper()
	if c := r.result.Container("app"); c == nil || c.Target.Memory != wantMi*mi {
		r.t.Errorf("at %s: got %+v, want a target of %dMi", r.now.Format(time.TimeOnly), r.result.Status, wantMi)
	}
	return r
}

func (r *replay) wantEvicted(pods ...string) *replay {
	r.t.Helper()
	if !slices.Equal(r.result.Evict, pods) {
		r.t.Errorf("at %s: evicts %q, want %q", r.now.Format(time.TimeOnly), r.result.Evict, pods)
	}
	return r
}

func (r *replay) want(kind vpav1.VerticalPodAutoscalerConditionType, status corev1.ConditionStatus, reason string,
	phrases ...string) *replay {
	r.t.Helper()
	got := r.result.condition(kind)
	lacks := func(phrase string) bool { return !strings.Contains(got.Message, phrase) }
	if got.Status != status || got.Reason != reason || slices.ContainsFunc(phrases, lacks) {
		r.t.Errorf("at %s: got %+v, want %s %s %s with %q", r.now.Format(time.TimeOnly), got, kind, status, reason, phrases)
	}
	return r
}
