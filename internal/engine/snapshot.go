package engine

import (
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Snapshot is a workload and its cluster at one moment.
type Snapshot struct {
	Kind     string           // of the target
	Pods     []*kuberules.Pod // terminating and ended ones too
	Template *kuberules.Pod   // may be nil
	// Declared and Revision are those of the workload: nil and zero if unknown.
	Declared      *kuberules.Pod
	Revision      kuberules.Revision
	Replicas      int32
	Reach         kuberules.Reach
	RefusedShrink *kuberules.RefusedShrink // may be nil
	Failures      []kuberules.Failure      // those that the pods still show, oldest first
	// Owner is KIND/NAME of a controller above the target that the upstream updater follows instead; empty if there is none.
	Owner string
	// Selected says that the pods were found by label, with no owner chain to the target.
	Selected bool
	// Unfollowed says that the upstream components never act on a VPA with such a target.
	Unfollowed bool
	// Runs says that the pods are runs that come and go, as a CronJob's do.
	Runs bool
	// HPAs are those that scale the target's pods on utilisation. If nil, Cluster is asked for those on the target itself.
	HPAs []*kuberules.HPA
	// Levels are the annotations of the workload and of its namespace, in that order.
	Levels []settings.Level
	// Unread is what the cluster could not tell.
	Unread Evidence

	// Mode, if set, stands in for the VPA's, so that the status can be made safe before the mode changes.
	Mode vpav1.UpdateMode
	// Created says that the VPA is the recommender's own. It then sets minReplicas too.
	Created bool
	// MayResize says that the recommender resizes pods itself: it may patch pods/resize, and no flag forbids it.
	MayResize bool
	// SetsValues says that it sets controlledValues too, as Result.ScaledLimits says.
	SetsValues bool
	// Preferred names another VPA on the same pods that the upstream components follow instead; see [Preferred].
	Preferred string

	Cluster *kuberules.Cluster // nil for no caps
	// Claims, if set, shares the room in quotas and on nodes with the other workloads that use the same Claims.
	Claims *Claims
	// Loading says that older history is still being read, so that warm-up goes on.
	Loading bool
	// OtherContainers counts containers of the pods that another engine sizes. They share the pod's floor.
	OtherContainers int
	// StatusOnly leaves all but Status and the writes to pods out of a Result, which is several times faster.
	StatusOnly bool
	// Room, if set, is memory for Advance, Plan or Manifest to work in. The containers that they return last until the Room is used again.
	Room *Room
	Now  time.Time
}

// Room holds what is over half of the garbage of an evaluation, so that a pass over many workloads can reuse it. The zero value is ready.
type Room struct {
	workload   workload
	members    []member
	containers []Container
	diagnosed  []diagnose.Container
	steps      []sizing.Steps
}

// stepsOf returns room for a member's steps.
func (r *Room) stepsOf(member int) sizing.Steps {
	const usualSteps = 16
	for len(r.steps) <= member {
		r.steps = append(r.steps, make(sizing.Steps, 0, usualSteps))
	}
	return r.steps[member]
}

func (s *Snapshot) runs() bool { return s.Runs || s.Kind == kuberules.CronJob }

func (s *Snapshot) hpas(vpa *vpav1.VerticalPodAutoscaler) []*kuberules.HPA {
	if ref := vpa.Spec.TargetRef; s.HPAs == nil && ref != nil {
		return s.Cluster.HPAs(vpa.Namespace, ref.Kind, ref.Name)
	}
	return s.HPAs
}
