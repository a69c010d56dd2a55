package report

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// This file is the one calculation of what right-sizing changes. Rows, groups, actions and the summary only add up its tallies.

// demand is what some containers request and use, in millicores and bytes.
type demand struct {
	requested, after resource.Amounts
	used             [resource.Kinds]float64
}

func (l *demand) add(other demand) {
	l.requested, l.after = l.requested.Plus(other.requested), l.after.Plus(other.after)
	for r := range resource.Kinds {
		l.used[r] += other.used[r]
	}
}

func (l *demand) sum(r resource.Kind) Sum {
	unit := unitOf(r)
	return Sum{Requested: float64(l.requested.Get(r)) / unit, Used: math.Round(l.used[r]) / unit, RequestedAfter: float64(l.after.Get(r)) / unit}
}

// tally is one container over the pods that have a node and are not terminating, so that before and after are of the same pods.
type tally struct {
	pods            int
	all, onMachines demand // the latter without serverless pods
	// absorbed is true if init containers or a pod-level request keep the pod's request from moving as far as the container's.
	absorbed bool
	cost     *Cost // nil without prices
}

// freed is negative where more is needed.
func (t *tally) freed() resource.Amounts { return t.all.requested.Minus(t.all.after) }

// counts reports whether a container's recommendation counts in the "after" figures.
func (a *audit) counts(w *fleet.Workload, c *fleet.Container) bool {
	return a.usage.TooLittle || fleet.Enough(w.Confidence) && fleet.Enough(c.Confidence)
}

// rightSized returns a pod with the recommendations that count.
func (a *audit) rightSized(w *fleet.Workload, pod *kuberules.Pod) *kuberules.Pod {
	return pod.With(func(instance *kuberules.Container) (request, limit resource.Amounts) {
		if c := w.Container(instance.Name); c != nil && a.counts(w, c) {
			return w.Manifest.Resize(instance)
		}
		return instance.Request, instance.Limit
	})
}

// tallyWorkload counts a workload's pods into the summary, its containers' tallies, and the pods to pack.
func (a *audit) tallyWorkload(w *fleet.Workload, virtual map[string]bool) {
	s, tallies := &a.summary, make([]tally, len(w.Containers))
	for _, pod := range w.Pods {
		next := a.rightSized(w, pod.Pod.Pod)
		s.Pods++
		s.QoS.add(pod.QoS())
		s.QoSAfter.add(next.QoS())
		if virtual[pod.Node] {
			s.ServerlessPods++
		}
		if pod.Deleting {
			continue
		}
		if !virtual[pod.Node] {
			a.present, a.resized = append(a.present, pod.Pod), append(a.resized, packing.Pod{Pod: pod.Pod.Pod, Ties: pod.Ties, Resized: next.Request()})
		}
		if pod.Node == "" {
			a.pending = append(a.pending, w.Namespace+"/"+pod.Name)
			continue
		}
		if w.HoldsRoom {
			continue
		}
		loads, absorbed := shareOut(w, pod.Pod.Pod, next)
		for i, l := range loads {
			tallies[i].absorbed = tallies[i].absorbed || absorbed[i]
			tallies[i].pods++
			tallies[i].all.add(l)
			if !virtual[pod.Node] {
				tallies[i].onMachines.add(l)
			}
		}
	}
	for i, c := range w.Containers {
		tallies[i].cost = a.price(w, i, &tallies[i])
		a.tallies[c] = &tallies[i]
	}
}

// shareOut divides a pod's effective request, as the scheduler counts it, among the workload's containers.
// The first has what init containers, overhead and pod-level requests add. Where those absorb a
// change, it is taken from the containers that made it, so that no row frees what its pod does not.
func shareOut(w *fleet.Workload, pod, next *kuberules.Pod) (loads []demand, absorbed []bool) {
	loads, absorbed = make([]demand, len(w.Containers)), make([]bool, len(w.Containers))
	if len(loads) == 0 {
		return nil, nil
	}
	var sum demand
	for i, c := range w.Containers {
		if instance := pod.Container(c.Name); instance != nil {
			loads[i].requested, loads[i].after = instance.Request, next.Container(c.Name).Request
			if pod.Phase == corev1.PodRunning {
				loads[i].used = [...]float64{resource.CPU: c.CPU.Mean, resource.Memory: c.Memory.Mean}
			}
		}
		sum.add(loads[i])
	}
	beside, besideAfter := pod.Request().Minus(sum.requested), next.Request().Minus(sum.after)
	for r := range resource.Kinds {
		excess := besideAfter.Get(r) - beside.Get(r)
		for i := range slices.Backward(loads) {
			cut := loads[i].requested.Get(r) - loads[i].after.Get(r)
			taken := min(max(excess, min(cut, 0)), max(cut, 0)) // as much of the excess as lies between zero and the cut
			loads[i].after.Set(r, loads[i].after.Get(r)+taken)
			excess, absorbed[i] = excess-taken, absorbed[i] || taken != 0
		}
		loads[0].requested.Set(r, loads[0].requested.Get(r)+beside.Get(r))
		loads[0].after.Set(r, loads[0].after.Get(r)+beside.Get(r)+excess)
	}
	return loads, absorbed
}

// price returns what a workload's i-th container costs. A job is priced by the time that it runs, whether or not it runs now.
func (a *audit) price(w *fleet.Workload, i int, t *tally) *Cost {
	if a.rates == nil {
		return nil
	}
	paid, times := t.onMachines, 1.0
	if w.RunsOnce() && !a.Rules.Serverless(w.Snapshot.Pods) {
		loads, _ := shareOut(w, w.Manifest.Pod, a.rightSized(w, w.Manifest.Pod))
		paid, times = loads[i], w.MeanPods()
	}
	return newCost(a.rates.Currency, OfRequests, times*a.rates.Monthly(paid.requested), times*a.rates.Monthly(paid.after))
}
