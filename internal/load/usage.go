package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/metricsource/metricsapi"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// Source is where usage came from.
type Source string

// The sources.
const (
	FromPrometheus  Source = "prometheus"
	FromCheckpoints Source = "checkpoints"
	FromLiveSample  Source = "live"
	FromNowhere     Source = "none"
)

// Usage is what is known of a container's usage beside its history.
type Usage struct {
	Source             Source  // of most of the history
	Periods, Throttled float64 // of the CPU scheduler
}

// readUsage gives each workload a history with its checkpoints, what Prometheus
// adds to them, and a live sample where there is no history. If only one source is allowed, its failure is an error.
func (in *Inventory) readUsage(ctx context.Context, historyErr error) error {
	if !apierrors.IsNotFound(in.vpasErr) { // a cluster without the CRDs lacks nothing
		in.NoteListErrors(in.vpasErr)
	}
	read := func(source Source, what, without string, read func(context.Context) error) error {
		if !slices.Contains(in.asked.Sources, source) {
			return nil
		}
		in.progress("Reading " + what)
		switch err := read(ctx); {
		case err == nil:
		case len(in.asked.Sources) == 1 || ctx.Err() != nil:
			return fmt.Errorf("reading %s: %w", what, err)
		case errors.Is(err, in.vpasErr): // it has been noted
		case source == FromLiveSample && apierrors.IsNotFound(err) && in.allHaveUsage():
		default:
			in.note(what, err, without)
		}
		return nil
	}
	err := read(FromCheckpoints, "checkpoints", "their history is not used", func(context.Context) error { return cmp.Or(in.vpasErr, historyErr) })
	if err != nil {
		return err
	}
	in.describeAll()
	if err := read(FromPrometheus, "Prometheus", "its history is not used where it failed", in.readPrometheus); err != nil {
		return err
	}
	return read(FromLiveSample, "the metrics API", "there is no live sample", in.readLive)
}

func (in *Inventory) allHaveUsage() bool {
	return !slices.ContainsFunc(in.Workloads, func(w *Workload) bool {
		return len(w.Pods) > 0 && (w.History.open() != nil || len(w.History.usage) == 0)
	})
}

// describeAll gives each workload its snapshot and its history.
func (in *Inventory) describeAll() {
	for _, w := range in.Workloads {
		w.Snapshot = in.snapshot(&w.Workload, in.Now)
		w.Snapshot.SetsValues = w.VPA == nil || cluster.SetsValues(w.VPA.VerticalPodAutoscaler) // it would get a created one
		if in.PodsErr != nil {
			w.Snapshot.Unread |= engine.Kills
		}
		if w.Spec == nil && w.Ref.BuiltIn() { // it is known only from its pods
			w.Snapshot.Unread |= engine.Owners
		}
		w.History = in.newHistory(w)
	}
	for _, v := range in.vpas {
		v.Checkpoints = nil // the histories have them
	}
}

// readLive notes each pod's memory, and keeps the samples of containers that may have no history.
func (in *Inventory) readLive(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var place cluster.SampleContext
	add := func(s observed.Sample) {
		key := types.NamespacedName{Namespace: s.Namespace, Name: s.Pod}
		if w := in.byPod[key]; w != nil && w.selected && in.cache.Locate(&place, key, s.Container) {
			w.addLive(s, &place)
		}
	}
	return in.inEachNamespace(func(namespace string) error {
		api, err := metricsapi.New(in.config, namespace)
		if err != nil {
			return err
		}
		return api.Read(ctx, add)
	})
}

func (w *Workload) podIndex(name string) (index int, runs bool) {
	return slices.BinarySearchFunc(w.Pods, name, func(p *kuberules.Pod, name string) int { return cmp.Compare(p.Name, name) })
}

func (w *Workload) runs(pod string) bool {
	_, runs := w.podIndex(pod)
	return runs
}

func (w *Workload) addLive(s observed.Sample, place *cluster.SampleContext) {
	pod, runs := w.podIndex(s.Pod)
	if !runs {
		return
	}
	name := place.Container.Name
	if h := w.History; !h.isStored(name) {
		h.live = append(h.live, liveSample{name, feed.Sample(s, place)})
	}
	containers := w.Pods[pod].Containers
	i := slices.IndexFunc(containers, func(c kuberules.Container) bool { return c.Name == name })
	if i < 0 || !sizing.ValidMemory(s.Memory) {
		return
	}
	if w.Memory[pod] == nil {
		w.Memory[pod] = make([]int64, len(containers))
	}
	w.Memory[pod][i] = int64(s.Memory)
}
