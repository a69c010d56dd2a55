package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/model"

	"github.com/rightsizer/rightsizer/checkpoint/payload"
	"github.com/rightsizer/rightsizer/histogram"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
)

var (
	last = time.Date(2026, 3, 9, 17, 0, 0, 0, time.UTC)
	key  = Key{Namespace: "shop", VPA: "web", Container: "app"}
)

func point(value, weight float64) histogram.Bucket {
	return histogram.Bucket{Low: value, High: value, Weight: weight}
}

func example() *vpav1.VerticalPodAutoscalerCheckpoint {
	return Encode(key, Contents{State: []byte("state"), Usage: Usage{
		CPU: []histogram.Bucket{point(0.2, 1500), point(2, 500)}, MemoryPeaks: []histogram.Bucket{point(1e9, 2)},
		First: last.Add(-72 * time.Hour), Last: last, Samples: 4320,
	}}, last)
}

func TestUpstreamReadsWhatWeWrite(t *testing.T) {
	upstream := model.NewAggregateContainerState()
	if err := upstream.LoadFromCheckpoint(&example().Status); err != nil {
		t.Fatal(err)
	}
	// Upstream answers with the upper edge of a bucket, which is 5% and 10m or 10 MB wide.
	check := func(name string, got, least, most float64) {
		if got < least || got > most {
			t.Errorf("%s is %g, want %g to %g", name, got, least, most)
		}
	}
	check("CPU p70", upstream.AggregateCPUUsage.Percentile(0.7), 0.2, 0.22)
	check("CPU p80", upstream.AggregateCPUUsage.Percentile(0.8), 2, 2.11)
	check("memory p90", upstream.AggregateMemoryPeaks.Percentile(0.9), 1e9, 1.06e9)

	// Our 2,000 minutes weigh as much as 2,000 of its own samples.
	for range 2000 {
		upstream.AddSample(&model.ContainerUsageSample{MeasureStart: last, Usage: 9000, Resource: model.ResourceCPU})
	}
	check("CPU p49 with as many new samples", upstream.AggregateCPUUsage.Percentile(0.49), 2, 2.11)
	check("CPU p51 with as many new samples", upstream.AggregateCPUUsage.Percentile(0.51), 9, 9.5)
}

func TestWeReadWhatUpstreamWrites(t *testing.T) {
	upstream := model.NewAggregateContainerState()
	for _, age := range []time.Duration{24 * time.Hour, 0} {
		upstream.AddSample(&model.ContainerUsageSample{MeasureStart: last.Add(-age), Usage: 500, Resource: model.ResourceCPU})
		upstream.AddSample(&model.ContainerUsageSample{MeasureStart: last.Add(-age), Usage: 1e9, Resource: model.ResourceMemory})
	}
	status, err := upstream.SaveToCheckpoint()
	if err != nil {
		t.Fatal(err)
	}
	got, err := Decode(&vpav1.VerticalPodAutoscalerCheckpoint{Status: *status}, last)
	if err != nil || got.State != nil || got.Usage.Samples != 2 || !got.Usage.Last.Equal(last) || len(got.Usage.CPU) != 1 || len(got.Usage.MemoryPeaks) != 1 {
		t.Fatalf("got %+v, %v", got, err)
	}
	for value, b := range map[float64]histogram.Bucket{0.5: got.Usage.CPU[0], 1e9: got.Usage.MemoryPeaks[0]} {
		if b.Low > value || b.High < value || math.Abs(b.Weight-1.5) > 1e-6 {
			t.Errorf("%g, once now and once a day ago, is %+v; want the weight 1.5", value, b)
		}
	}
}

func TestPeakDoesNotClimbWithEachHandOver(t *testing.T) {
	for bucket := range upstreamBuckets {
		if got := memoryScale().bucket(memoryScale().edge(bucket + 1)); got != bucket {
			t.Errorf("the upper edge of bucket %d goes to bucket %d", bucket, got)
		}
	}
}

func TestDecode(t *testing.T) {
	type object = vpav1.VerticalPodAutoscalerCheckpoint
	type outcome struct {
		state, stale, newer bool
		cpu, memory         int
		err                 string
	}
	check := func(name string, change func(*object), want outcome) {
		t.Run(name, func(t *testing.T) {
			var stored object // as the API server gives it back
			text, err := json.Marshal(example())
			if err := errors.Join(err, json.Unmarshal(text, &stored)); err != nil {
				t.Fatal(err)
			}
			change(&stored)
			contents, err := Decode(&stored, last)
			got := outcome{
				string(contents.State) == "state", contents.Stale, errors.Is(err, payload.ErrNewer), len(contents.Usage.CPU), len(contents.Usage.MemoryPeaks), "",
			}
			if err != nil {
				if got.err = err.Error(); want.err != "" && strings.Contains(got.err, want.err) {
					got.err = want.err
				}
			}
			if got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
	annotate := func(text string) func(*object) { return func(o *object) { o.Annotations[stateAnnotation] = text } }
	sound := example().Annotations[stateAnnotation]
	check("our own", func(*object) {}, outcome{state: true, cpu: 2, memory: 1})
	check("upstream's", func(o *object) { o.Annotations = nil }, outcome{cpu: 2, memory: 1})
	check("empty", func(o *object) { *o = object{} }, outcome{})
	check("upstream has written since", func(o *object) { o.Status.TotalSamplesCount++ }, outcome{state: true, stale: true, cpu: 2, memory: 1})
	check("a cut annotation", annotate(sound[:len(sound)-4]), outcome{cpu: 2, memory: 1, err: "is corrupt"})
	check("an annotation without a version", annotate(sound[2:]), outcome{cpu: 2, memory: 1, err: "is corrupt"})
	check("an oversized annotation", annotate("1."+strings.Repeat("A", 200000)), outcome{cpu: 2, memory: 1, err: "over the limit"})
	check("another prefix", annotate("2"+sound[1:]), outcome{cpu: 2, memory: 1, err: "corrupt"})
	check("a newer status", func(o *object) { o.Status.Version = "v4" }, outcome{state: true, newer: true, err: `"v4"`})
	check("an older status", func(o *object) { o.Status.Version = "v2" }, outcome{state: true, err: `"v2"`})
	check("a bucket out of range", func(o *object) { o.Status.MemoryHistogram.BucketWeights[176] = 1 },
		outcome{state: true, cpu: 2, memory: 1, err: "bucket 176"})
	check("a sample from the future", func(o *object) { o.Status.LastSampleStart = metav1.NewTime(last.AddDate(1, 0, 0)) },
		outcome{state: true, stale: true, cpu: 2, memory: 1, err: "dated 2027"})
}

func TestNames(t *testing.T) {
	x := index{vpaOf: map[types.NamespacedName]string{}, byVPA: map[types.NamespacedName][]entry{}}
	seen := map[string]bool{}
	for _, k := range []Key{{"n", "a", "b-c"}, {"n", "a-b", "c"}, {"n", strings.Repeat("x.", 126) + "x", "c"}, {"n", strings.Repeat("x.", 126) + "x", "d"}} {
		e, exists := x.place(k)
		if exists || seen[e.name] || len(validation.IsDNS1123Subdomain(e.name)) > 0 {
			t.Errorf("%v gets the name %q, exists %t", k, e.name, exists)
		}
		seen[e.name] = true
		stored := Encode(k, Contents{}, last)
		stored.Name = e.name
		x.put(stored)
		if again, exists := x.place(k); !exists || again.name != e.name {
			t.Errorf("%v moved from %q to %q", k, e.name, again.name)
		}
	}
	if !seen["a-b-c"] {
		t.Errorf("none has upstream's name: %v", seen)
	}
}

func FuzzDecode(f *testing.F) {
	seed, err := json.Marshal(example())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add(bytes.ReplaceAll(seed, []byte("2026"), []byte("0001")))
	f.Fuzz(func(t *testing.T, text []byte) {
		contents, _ := Stored{object: mirror.Decode[packed](text)}.Contents()
		for _, b := range append(contents.Usage.CPU, contents.Usage.MemoryPeaks...) {
			if !(b.Weight > 0) || math.IsInf(b.Weight, 0) || b.Low >= b.High {
				t.Fatalf("got the bucket %+v", b)
			}
		}
		if _, err := json.Marshal(Encode(key, contents, last)); err != nil {
			t.Fatalf("what was read cannot be written: %v", err)
		}
	})
}
