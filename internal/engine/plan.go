package engine

import (
	"cmp"
	"slices"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// Outcome is what a mode does to a running pod.
type Outcome string

// The outcomes.
const (
	Unchanged Outcome = "Unchanged"
	Resized   Outcome = "Resized"
	Restarted Outcome = "Restarted" // resized in place, which restarts a container
	Evicted   Outcome = "Evicted"
	// Stranded is a pod that should move, and that the updater cannot or may not move.
	Stranded Outcome = "Stranded"
	// AtNextStart is a pod that is left as it is for now. Its successor gets the target.
	AtNextStart Outcome = "AtNextStart"
)

// Plan is what a mode would do to a workload.
type Plan struct {
	Result // as in that mode
	Pods   []PodPlan

	workload *workload
}

// Claim takes the room that the plan needs in quotas and on nodes, so that later workloads with the same Claims share the rest.
func (p *Plan) Claim() {
	if w := p.workload; w.Claims != nil {
		w.Claims.mu.Lock()
		defer w.Claims.mu.Unlock()
		w.claim()
		w.claimNodes()
	}
}

// PodPlan is what a mode would do to one pod.
type PodPlan struct {
	// After is the pod with its targets, whether or not it gets them.
	Pod, After *kuberules.Pod
	Outcome    Outcome
	Why        string // a clause
}

// Plan says what each running pod would undergo if the VPA had a mode. It changes nothing.
func (e *Engine) Plan(s *Snapshot, mode vpav1.UpdateMode) Plan {
	asIf := *s
	asIf.Mode, asIf.StatusOnly = mode, false
	engine := *e
	if s.Created { // the recommender sets its minReplicas
		var minReplicas *int32
		if e.Recommend(&asIf).ResizesAlone {
			minReplicas = new(int32(1))
		}
		engine.vpa = withPolicy(e.vpa, func(p *vpav1.PodUpdatePolicy) { p.MinReplicas = minReplicas })
	}
	w := newWorkload(engine.scratch(&asIf), &asIf, false)
	w.room = cmp.Or(s.Room, w.room)
	w.settle()
	plan := Plan{Result: w.result(), workload: w}
	for _, pod := range w.live {
		plan.Pods = append(plan.Pods, w.planPod(pod))
	}
	return plan
}

func (w *workload) planPod(pod *kuberules.Pod) PodPlan {
	p := PodPlan{Pod: pod, After: w.shaped(w.updater.Apply(pod))}
	action, why := w.updater.Plan(pod, w.Now)
	due, _ := w.updater.Due(pod, w.Now)
	_, ignored := w.Ignored()
	same := slices.EqualFunc(pod.Containers, p.After.Containers, func(a, b kuberules.Container) bool { return a.ActualRequest == b.Request })
	switch p.Why = why; {
	case !w.applies() || same:
		p.Outcome = Unchanged
	case ignored != "":
		p.Outcome, p.Why = Stranded, ignored
	case action == kuberules.ResizeInPlace:
		p.Outcome = Resized
	case action == kuberules.RestartContainer:
		p.Outcome = Restarted
	case action == kuberules.Evict:
		p.Outcome = Evicted
	case due && w.updatesPods():
		p.Outcome = Stranded
	default:
		p.Outcome = AtNextStart
	}
	return p
}
