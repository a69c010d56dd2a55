package report

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// summarize fills in the tallies, and the summary that they add up to.
func (a *audit) summarize() {
	s := &a.summary
	virtual := map[string]bool{}
	for _, n := range a.Nodes {
		virtual[n.Name] = n.Virtual
	}
	if a.rates != nil {
		s.RequestsCost = newCost(a.rates.Currency, OfRequests, 0, 0)
	}
	var total demand
	for _, w := range a.Workloads {
		a.tallyWorkload(w, virtual)
		if !fleet.Enough(w.Confidence) {
			s.LowConfidence++
		}
		for _, c := range w.Containers {
			t := a.tallies[c]
			s.RequestsCost = s.RequestsCost.plus(t.cost)
			total.add(t.onMachines)
			a.allPods.add(t.all)
		}
	}
	s.Workloads, s.PendingPods, s.Cost = len(a.Workloads), len(a.pending), s.RequestsCost

	var nodes []*packing.Node
	if !a.forTeam() {
		nodes = paidNodes(a.Fleet)
	}
	if len(nodes) == 0 { // there are no shares for serverless pods to distort
		total = a.allPods
	}
	allocatable := allocatableOf(nodes)
	s.CPU = newTotals(cores(allocatable), total.sum(resource.CPU))
	s.Memory = newTotals(float64(allocatable.Memory), total.sum(resource.Memory))
	if len(nodes) > 0 && !a.NoPods {
		a.pack(nodes)
	}
	if a.billsRequests() {
		s.Cost = s.RequestsCost
	}
	a.diagnose(s)
}

// billsRequests reports whether pods are paid for, and not nodes, as on GKE Autopilot.
func (a *audit) billsRequests() bool {
	return slices.ContainsFunc(a.present, func(p packing.Pod) bool { return p.Traits().Autopilot != 0 })
}

func newTotals(allocatable float64, s Sum) Totals {
	return Totals{
		Allocatable: allocatable, Sum: s,
		Allocated: fraction(s.Requested, allocatable), Utilized: fraction(s.Used, allocatable), AllocatedAfter: fraction(s.RequestedAfter, allocatable),
	}
}

// Freed is what right-sizing frees. It is negative if more is needed.
func (s Sum) Freed() float64 { return thousandths(s.Requested - s.RequestedAfter) }

// plus adds two sums, without the noise of floating point.
func (s Sum) plus(other Sum) Sum {
	return Sum{
		Requested: thousandths(s.Requested + other.Requested), Used: thousandths(s.Used + other.Used),
		RequestedAfter: thousandths(s.RequestedAfter + other.RequestedAfter),
	}
}

func thousandths(v float64) float64 { return math.Round(v*1000) / 1000 }

func (q *QoSCount) add(class corev1.PodQOSClass) {
	switch class {
	case corev1.PodQOSGuaranteed:
		q.Guaranteed++
	case corev1.PodQOSBurstable:
		q.Burstable++
	case corev1.PodQOSBestEffort:
		q.BestEffort++
	}
}
