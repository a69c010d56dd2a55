package controller

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// abandon notes that a workload may have lost its VPA. It gets a stand-in in mode Off, which is in no registry and has no status,
// and whose engine gives the pods their limits back. That waits for the next pass, in case the VPA is only being replaced.
func (c *Controller) abandon(target kuberules.Ref) {
	if c.Resizer != nil && target != (kuberules.Ref{}) {
		c.abandoned.LoadOrStore(target, &served.VPA{
			Key: types.NamespacedName{Namespace: target.Namespace, Name: target.Name}, Target: target,
			Engine: engine.New(c.Options, engine.DefaultVPA(target, vpav1.UpdateModeOff)),
		})
	}
}

// findAbandoned finds the workloads whose VPA went while no recommender ran.
func (c *Controller) findAbandoned() {
	for _, w := range c.Workloads.TopWorkloads() {
		if len(c.VPAs.Of(w.Ref)) == 0 && w.HasSizedPods() && !slices.Contains(c.IgnoredNamespaces, w.Ref.Namespace) {
			c.abandon(w.Ref)
		}
	}
}

// restoreAbandoned queues the resizes that give abandoned pods their declared limits.
func (c *Controller) restoreAbandoned() {
	for target, standIn := range c.abandoned.Range {
		v, _ := standIn.(*served.VPA)
		v.Do(func() {
			w := c.Workloads.Workload(v.Target)
			if len(c.VPAs.Of(v.Target)) > 0 || !w.HasSizedPods() {
				c.abandoned.Delete(target)
				c.Resizer.Set(v, nil)
				return
			}
			var resizes []engine.Resize
			if c.mayResize() && !c.ownerHasVPA(v.Target) {
				resizes = v.Engine.Leave(new(feed.Snapshot(&w, c.rules, c.Clock.Now())))
			}
			c.queueResizes(v, resizes)
		})
	}
}

func (c *Controller) ownerHasVPA(target kuberules.Ref) bool {
	return slices.ContainsFunc(c.Workloads.Ancestors(nil, target), func(owner kuberules.Ref) bool {
		return owner != target && c.VPAs.Targeted(owner)
	})
}
