package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Confidence says how far a recommendation can be trusted.
type Confidence = engine.Level

// The levels of confidence.
const (
	HighConfidence   = engine.HighConfidence
	MediumConfidence = engine.MediumConfidence // enough usage, but kills or owners could not be read
	LowConfidence    = engine.LowConfidence    // still in warm-up, or one live sample
	NoConfidence     = engine.NoConfidence     // no recommendation
)

// Enough reports whether a recommendation has enough usage behind it to act on.
func Enough(level Confidence) bool { return engine.Confidence{Level: level}.Enough() }

// Container is a container as it runs now, with its usage and the size to give it.
type Container struct {
	*kuberules.Container
	engine.ManifestContainer
	sizing.Seen
	Need     *sizing.Need // of a zero value without a recommendation
	Shapes   [resource.Kinds]Shape
	meanPods float64
	Journal  journal.Journal
	Causes   [resource.Kinds]Cause // of requests above the need
	// CPUOnlyByPatch is how much more CPU it requests when it is resized in place than when its template is patched.
	CPUOnlyByPatch int64
	load.Usage
	// Evidence is the confidence in each resource, with what it rests on. Confidence is the lower of them.
	Evidence   [resource.Kinds]engine.Confidence
	Confidence Confidence
}

var noNeed sizing.Need

// Size asks the engine for each workload's manifest. Those that patch would write share the room in quotas, in the fleet's order.
func (f *Fleet) Size(keepCPULimits bool) {
	for _, w := range f.Workloads {
		w.size(keepCPULimits, true, &rooms{})
	}
}

// rooms are the memory that one workload after another is evaluated in.
type rooms struct{ manifest, plan engine.Room }

func (w *Workload) size(keepCPULimits, audit bool, rooms *rooms) {
	w.Snapshot.Room = &rooms.manifest
	w.evaluate(keepCPULimits)
	if w.WhyNotPatched() == "" {
		w.Manifest.Claim()
	}
	if audit {
		w.Findings = w.Manifest.Findings()
		w.Snapshot.Room = &rooms.plan
		w.findCauses()
		w.findPatchOnlyCPU()
	}
	w.Snapshot.Room = nil
	w.compact()
}

// compact keeps what the commands ask of the manifest, so that a large fleet does not hold every evaluation.
func (w *Workload) compact() {
	m := w.Manifest
	w.ResizesAlone, w.Lasting = m.ResizesAlone(), m
	if slices.ContainsFunc(w.Containers, func(c *Container) bool { return c.Need.Steps.Term(resource.Memory).Reason == sizing.OOMBump }) {
		w.Lasting = m.Lasting()
		w.Lasting.Compact()
	}
	m.Compact()
	for i, c := range w.Containers {
		if c.Recommended != nil {
			c.Recommended = m.Containers[i].Recommended
			c.Need = &c.Recommended.Need
		}
	}
}

func (w *Workload) evaluate(keepCPULimits bool) {
	w.Mode = kuberules.Mode(w.Engine.VPA())
	m := w.Engine.Manifest(w.Snapshot, keepCPULimits)
	w.Manifest, w.Containers, w.Confidence = m, nil, NoConfidence
	for i, sized := range m.Containers {
		c := &Container{Container: &m.Pod.Containers[i], ManifestContainer: sized, Need: &noNeed, Confidence: NoConfidence}
		c.Evidence[resource.CPU].Level, c.Evidence[resource.Memory].Level = NoConfidence, NoConfidence
		w.Containers = append(w.Containers, c)
		c.Usage = w.Usage[c.Name]
		c.Source = cmp.Or(c.Source, load.FromNowhere)
		record := w.Engine.Record(c.Name)
		if record == nil {
			continue
		}
		c.Seen, c.Journal = record.Seen(), *record.Journal()
		c.summarize(time.Duration(record.Settings().Memory.HalfLife) * time.Second)
		if c.Recommended == nil {
			continue
		}
		c.Need = &c.Recommended.Need
		w.HoldsRoom = w.HoldsRoom || c.Need.Steps.Find(resource.Memory, sizing.Placeholder).Reason != 0
		c.judge()
		if (w.Confidence == NoConfidence || c.Confidence.Below(w.Confidence)) && (m.Template == nil || m.Template.Container(c.Name) != nil) {
			w.Confidence = c.Confidence
		}
	}
}

// judge takes the engine's confidence in a container that has a recommendation. One live sample is a guess even where there is no warm-up.
func (c *Container) judge() {
	c.Evidence, c.Confidence = c.Recommended.Confidence, c.Recommended.Overall().Level
	if c.Source != load.FromLiveSample && c.Samples > 0 && c.Confidence != NoConfidence {
		return
	}
	c.Confidence = LowConfidence
	for r := range c.Evidence {
		if c.Evidence[r].Enough() {
			c.Evidence[r].Level = LowConfidence
		}
	}
}

// Container returns the container of that name, or nil.
func (w *Workload) Container(name string) *Container {
	if i := slices.IndexFunc(w.Containers, func(c *Container) bool { return c.Name == name }); i >= 0 {
		return w.Containers[i]
	}
	return nil
}

// Resized returns one of the workload's pods at its recommended size, however confident that is.
func (w *Workload) Resized(pod *kuberules.Pod) *kuberules.Pod { return pod.With(w.Manifest.Resize) }

// WantsOwnLimits reports whether the setting limits asks for something other than guaranteed memory.
func (c *Container) WantsOwnLimits() bool {
	return c.Recommended != nil && slices.Contains([]settings.Limits{settings.Template, settings.Ratio}, c.Recommended.Present.Limits.Policy)
}

// RunsOnce reports whether the pods run to an end. Those may have restartPolicy Never, which allows no RestartContainer.
func (w *Workload) RunsOnce() bool {
	return w.Runs || w.Kind == kuberules.Job || w.Kind == kuberules.CronJob
}

// HasPodResources reports whether the pods have pod-level resources, which a LimitRange's default requests could exceed.
func (w *Workload) HasPodResources() bool {
	traits := w.Manifest.Pod.Traits()
	return traits.PodRequest.Or(traits.PodLimit) != resource.Amounts{}
}

// WhyNotPatched says why patch skips the workload. It is empty if it does not.
func (w *Workload) WhyNotPatched() string {
	switch {
	case w.ServedBy != kuberules.Ref{}:
		return w.ServedBy.String() + " serves in its place, and its template is sized from that one's usage"
	case w.Confidence == NoConfidence:
		return "it has no recommendation, because it has no usage or its VPA turns sizing off"
	case w.Confidence == LowConfidence:
		return "it has too little history, so its size has low confidence"
	case w.Manifest.Template == nil:
		return "it has no pod template that rightsizer knows. Take its sizes from the report"
	case w.Kind == kuberules.Job:
		return "a Job's template cannot be changed"
	case w.Manager != kuberules.Ref{} && (w.TemplateOf == w.Ref || w.TemplateOf == kuberules.Ref{}):
		return "it is controlled by " + w.Manager.String() + ", which would undo a patch. Take its sizes from the report"
	case w.TemplateOf == kuberules.Ref{}:
		return "the object that has its template is controlled by another, which would undo a patch. Take its sizes from the report"
	}
	return ""
}

// Patches reports whether patch sizes the container.
func (w *Workload) Patches(c *Container) bool {
	return w.WhyNotPatched() == "" && Enough(c.Confidence) && w.Manifest.Template.Container(c.Name) != nil
}
