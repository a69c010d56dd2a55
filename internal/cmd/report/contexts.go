package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource/units"
)

// verdicts are in the order of their urgency.
var verdicts = []Verdict{CapacityProblem, UnderRequested, RequestsProblem, SpareCapacity, NoVerdict, Healthy}

func mergeUsage(audits []*audit) fleet.Provenance {
	merged := fleet.Provenance{Source: load.FromNowhere, Containers: map[load.Source]int{}, TooLittle: true}
	var descriptions []string
	for _, a := range audits {
		for source, n := range a.usage.Containers {
			merged.Containers[source] += n
		}
		merged.TooLittle = merged.TooLittle && a.usage.TooLittle
		descriptions = append(descriptions, a.context+": "+a.usage.Description)
	}
	most := 0
	for _, source := range []load.Source{load.FromPrometheus, load.FromCheckpoints, load.FromLiveSample} {
		if n := merged.Containers[source]; n > most {
			merged.Source, most = source, n
		}
	}
	merged.Description = strings.Join(descriptions, " ")
	return merged
}

// mergeSummaries adds up the clusters that were read, out of so many. Pods do not
// move between clusters, so the verdict is the most urgent of theirs, not one on the sum.
func mergeSummaries(audits []*audit, asked int) Summary {
	m := Summary{Verdict: Healthy, Nodes: &Nodes{}}
	var sentences []string
	for _, a := range audits {
		s := &a.summary
		m.CPU = newTotals(thousandths(m.CPU.Allocatable+s.CPU.Allocatable), m.CPU.plus(s.CPU.Sum))
		m.Memory = newTotals(m.Memory.Allocatable+s.Memory.Allocatable, m.Memory.plus(s.Memory.Sum))
		m.QoS, m.QoSAfter = m.QoS.plus(s.QoS), m.QoSAfter.plus(s.QoSAfter)
		m.Cost, m.RequestsCost = m.Cost.plus(s.Cost), m.RequestsCost.plus(s.RequestsCost)
		m.Workloads, m.Pods, m.LowConfidence = m.Workloads+s.Workloads, m.Pods+s.Pods, m.LowConfidence+s.LowConfidence
		m.PendingPods, m.ServerlessPods = m.PendingPods+s.PendingPods, m.ServerlessPods+s.ServerlessPods
		m.CPUFreedUnderHPAs = thousandths(m.CPUFreedUnderHPAs + s.CPUFreedUnderHPAs)
		if m.Nodes != nil && s.Nodes != nil {
			m.Nodes = &Nodes{
				Present: m.Nodes.Present + s.Nodes.Present, Needed: m.Nodes.Needed + s.Nodes.Needed,
				Removable: m.Nodes.Removable + s.Nodes.Removable, Unplaced: m.Nodes.Unplaced + s.Nodes.Unplaced,
				ForFloors: m.Nodes.ForFloors + s.Nodes.ForFloors,
			}
		} else {
			m.Nodes = nil
		}
		if slices.Index(verdicts, s.Verdict) < slices.Index(verdicts, m.Verdict) {
			m.Verdict = s.Verdict
		}
		headline := s.Headline
		if a.usage.TooLittle && a.usage.Source != load.FromNowhere {
			headline += " (a guess)"
		}
		sentences = append(sentences, "In "+a.context+": "+headline+".")
	}
	if m.Nodes == nil { // shares of only some clusters' capacity would be too high
		m.CPU, m.Memory, m.Cost = Totals{Sum: m.CPU.Sum}, Totals{Sum: m.Memory.Sum}, m.RequestsCost
	}
	read := units.Count(asked, "cluster")
	if len(audits) < asked {
		read = fmt.Sprintf("%d of %s", len(audits), read)
	}
	m.say(fmt.Sprintf("In %s, pods request %s and use %s", read, units.Cores(m.CPU.Requested), units.CPU(m.CPU.Used)), sentences...)
	return m
}

func (q *QoSCount) plus(other QoSCount) QoSCount {
	return QoSCount{q.Guaranteed + other.Guaranteed, q.Burstable + other.Burstable, q.BestEffort + other.BestEffort}
}
