package controller

import (
	"cmp"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/controller/evict"
	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// Failures are gathered before their VPA is evaluated, and for longer the more pods that evaluation must look at.
// However fast a large workload crashes, answering it then takes a small share of one core.
const leastAnswerDelay, answerDelayPerPod, mostAnswerDelay = 100 * time.Millisecond, time.Millisecond, 2 * time.Second

// containerFailed counts one failure. It takes the same time however many pods the workload has.
func (c *Controller) containerFailed(owner kuberules.Ref, failure kuberules.Failure) {
	for _, v := range c.VPAs.Of(owner) {
		v.Do(func() {
			if v.Opened && v.Target == owner && v.Engine.AddFailure(failure, c.Clock.Now()) {
				c.counted(v, failure)
			} else if v.Opened && failure.Live && c.mayResize() { // it moves no target, and may call for relief
				c.answers.AddAfter(answer{vpa: v, urgent: true}, answerDelay(v))
			}
		})
	}
}

// recountFailures offers a VPA every failure that its pods still show, and returns its workload.
// Its histories know the ones that they have.
func (c *Controller) recountFailures(v *served.VPA) *cluster.Workload {
	w := new(c.Workloads.Workload(v.Target))
	c.counted(v, v.Engine.AddFailures(new(c.snapshot(v, w)))...)
	return w
}

func (c *Controller) counted(v *served.VPA, failures ...kuberules.Failure) {
	for _, failure := range failures {
		c.Metrics.Failed(failure.Kind)
	}
	if len(failures) > 0 {
		c.answers.AddAfter(answer{vpa: v, urgent: true}, answerDelay(v))
	}
}

func answerDelay(v *served.VPA) time.Duration {
	return min(max(time.Duration(v.Pods)*answerDelayPerPod, leastAnswerDelay), mostAnswerDelay)
}

// stuckPods identifies the pods that the engine wants evicted. Each has failed, and its failures know its UID.
func stuckPods(stuck []string, failures []kuberules.Failure) (pods []evict.Pod) {
	if len(stuck) == 0 {
		return nil
	}
	uids := map[string]types.UID{}
	for _, failure := range failures { // oldest first, so the last pod of a name wins
		uids[failure.Pod] = cmp.Or(failure.PodUID, uids[failure.Pod])
	}
	for _, name := range stuck {
		if uids[name] != "" {
			pods = append(pods, evict.Pod{Name: name, UID: uids[name]})
		}
	}
	return pods
}

// Evicted reports on an eviction of a stuck pod.
func (c *Controller) Evicted(v *served.VPA, pod string, err error) {
	c.Metrics.Wrote("eviction", err)
	const why = "it needs more memory than it started with, and a resize does not reach its cgroup or its heap"
	switch {
	case err == nil:
		klog.InfoS("Evicted a stuck pod", "vpa", v.Key, "pod", pod)
		c.Writer.Warn(v, "EvictedStuckPod", "Evicted pod "+pod+": "+why+".")
	case apierrors.IsForbidden(err):
		klog.InfoS("A stuck pod must be deleted by hand, or rightsizer be given the verb create on pods/eviction", "vpa", v.Key, "pod", pod)
	default:
		c.Writer.Warn(v, "StuckPodNotEvicted", fmt.Sprintf("Pod %s needs replacing: %s. Its eviction failed: %v", pod, why, err))
	}
}
