package engine

import (
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// workload is one call's view of the VPA's target.
type workload struct {
	*Snapshot
	engine  *Engine
	VPA     *vpav1.VerticalPodAutoscaler // its status is not read
	advance bool                         // the histories remember the result
	room    *Room

	forManifest   bool // the targets are to be written into the template
	keepCPULimits bool // in that template

	mode     vpav1.UpdateMode
	limits   kuberules.LimitRange
	quotas   []*kuberules.Quota
	hpas     []*kuberules.HPA
	replicas int32
	live     []*kuberules.Pod // neither ended nor being deleted
	stale    []*kuberules.Pod // the live ones whose cgroup is stale
	template *kuberules.Pod   // with the namespace's defaults; may be nil
	shape    *kuberules.Pod   // what the next pod will be like; nil if nothing is known
	next     *kuberules.Pod   // shape, with only the pod-level resources that bind a new pod
	members  []member

	found    *obstacle           // by wayBack
	obstacle obstacle            // to a way back, if a limit would be lowered
	freeRoom *kuberules.FreeRoom // nil unless requests grow within it
	// leftToTemplate says that a target is left out because of the obstacle.
	leftToTemplate bool
	stopped        bool // the targets are left out, because evictions do not work

	// Once the targets are settled:
	scaled  []string // the containers that must be RequestsAndLimits
	updater kuberules.Updater
	updates []diagnose.Update

	resizeDueIn time.Duration // as in [Result]
}

func newWorkload(e *Engine, in *Snapshot, advance bool) *workload {
	room := in.Room
	if room == nil || !advance {
		room = &Room{}
	}
	w := &room.workload
	*w = workload{Snapshot: in, engine: e, VPA: e.sizedAs(), advance: advance, room: room, replicas: in.Replicas, live: in.Pods}
	w.mode, w.hpas = kuberules.Mode(w.VPA), in.hpas(e.vpa)
	w.limits, _ = in.Cluster.LimitRange(e.vpa.Namespace)
	w.quotas = in.Cluster.Quotas(e.vpa.Namespace)
	w.template = w.limits.Defaulted(in.Template)
	if ending := func(p *kuberules.Pod) bool { return p.Deleting || p.Finished() }; slices.ContainsFunc(in.Pods, ending) {
		w.live = slices.DeleteFunc(slices.Clone(in.Pods), ending)
	}
	if in.Kind != "Deployment" && !in.runs() { // whose pods outnumber their replicas now and then
		w.replicas = max(w.replicas, int32(len(w.live)))
	}
	// A pod shows what admission added to the template.
	if w.shape = kuberules.Newest(w.live); w.byTemplate() {
		w.shape = w.template
	}
	w.stale = w.findStale()
	w.next = in.Cluster.Replacement(w.template, w.shape)
	return w
}

// byTemplate is true where pods cannot be judged: there are none, or they come and go and the verdict with them.
func (w *workload) byTemplate() bool {
	return w.template != nil && (len(w.live) == 0 || w.runs())
}

// predict applies the targets to each pod, once for a run of like pods on like nodes.
func (w *workload) predict() {
	w.updates = w.updates[:0]
	if w.byTemplate() {
		w.updates = []diagnose.Update{{Before: w.shape, After: w.updater.Apply(w.shape)}}
		return
	}
	for i, p := range w.live {
		if i == 0 || !p.Alike(w.live[i-1]) || !w.Cluster.Node(p.Node).ResizesLike(w.Cluster.Node(w.live[i-1].Node)) {
			w.updates = append(w.updates, diagnose.Update{Before: p, After: w.updater.Apply(p)})
		}
	}
}

// applies reports whether targets reach pods at all.
func (w *workload) applies() bool { return w.mode != vpav1.UpdateModeOff }

// updatesPods reports whether targets reach running pods.
func (w *workload) updatesPods() bool { return w.applies() && w.mode != vpav1.UpdateModeInitial }

func (w *workload) inPlace() bool {
	return w.mode == vpav1.UpdateModeInPlaceOrRecreate || w.mode == vpav1.UpdateModeInPlace
}
