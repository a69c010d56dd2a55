package load

import (
	"maps"
	"slices"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// History is what was read of a workload's usage. Its engine takes more memory than its checkpoints,
// and is made as late as possible. It keeps nothing else of the Inventory alive.
type History struct {
	vpa         *vpav1.VerticalPodAutoscaler
	published   []engine.Published
	checkpoints []engine.Stored
	flags       engine.Flags
	snapshot    *engine.Snapshot
	live        []liveSample // that the engine has yet to get

	opened *engine.Opened
	usage  map[string]Usage
}

type liveSample struct {
	container string
	sizing.Sample
}

// newHistory has the workload's checkpoints, if those are a source.
func (in *Inventory) newHistory(w *Workload) *History {
	h := &History{flags: in.asked.Flags, snapshot: w.Snapshot}
	switch {
	case w.VPA == nil:
		h.vpa = engine.DefaultVPA(w.Ref, vpav1.UpdateModeOff)
		h.vpa.Name = w.Ref.String() // no other VPA can have this name, under which it claims quota
	case slices.Contains(in.asked.Sources, FromCheckpoints):
		h.vpa, h.published, h.checkpoints = w.VPA.VerticalPodAutoscaler, w.VPA.Published, w.VPA.Checkpoints
	default:
		h.vpa = new(*w.VPA.VerticalPodAutoscaler)
		h.vpa.Status = vpav1.VerticalPodAutoscalerStatus{} // it comes from the history that was not asked for
	}
	return h
}

// open makes an engine that has only the checkpoints and the failures that the pods show, unless there is one.
func (h *History) open() (err error) {
	if h.opened != nil {
		return nil
	}
	if h.opened, err = engine.Open(h.vpa, h.published, h.checkpoints, h.flags, h.snapshot); err != nil {
		return err
	}
	h.usage = map[string]Usage{}
	for _, record := range h.opened.Records() {
		if !record.LastSample().IsZero() {
			h.usage[record.Name()] = Usage{Source: FromCheckpoints}
		}
	}
	return nil
}

// isStored reports whether a container has a checkpoint, and a recommendation from it.
func (h *History) isStored(container string) bool {
	_, published := engine.Find(h.published, container)
	return published && slices.ContainsFunc(h.checkpoints, func(s engine.Stored) bool { return s.Container == container && s.Err == nil })
}

// Open returns the workload's engine, and its usage by container. A container without history has one live sample of each pod.
// What cannot be read of the checkpoints is added to problems.
func (h *History) Open(problems *ReadErrors) (*engine.Engine, map[string]Usage, error) {
	if err := h.open(); err != nil {
		return nil, nil, err
	}
	for _, container := range slices.Sorted(maps.Keys(h.opened.Damaged)) {
		problems.note("part of a checkpoint of VPA "+h.vpa.Namespace+"/"+h.vpa.Name, h.opened.Damaged[container], "only the rest of it is used")
	}
	if h.opened.FlagsErr != nil {
		problems.note("the recommender's stored flags", h.opened.FlagsErr, "its targets may differ")
	}
	for _, s := range h.live {
		if usage, has := h.usage[s.container]; has && usage.Source != FromLiveSample {
			continue
		}
		if cpuDrop, memoryDrop := h.opened.AddSample(s.container, s.Sample); cpuDrop == 0 || memoryDrop == 0 {
			h.usage[s.container] = Usage{Source: FromLiveSample}
		}
	}
	h.live = nil
	return h.opened.Engine, h.usage, nil
}
