package report

import (
	"fmt"
	"strings"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource/units"
)

// Shares of allocatable. Between healthyFrom and packing.Fill is healthy; above
// brittleFrom the pods of a lost node have nowhere to go.
const (
	healthyFrom = 0.6
	brittleFrom = 0.9
	// A healthy allocation that right-sizing takes below wastefulBelow only looks healthy.
	wastefulBelow = 0.45
)

// hiddenFrom is the share of requested CPU from which waste under HPAs decides the verdict.
const hiddenFrom = 0.1

// notedFrom is the share of requested CPU from which the diagnosis says that the label cannot free it.
const notedFrom = 0.01

// pendingNamed is how many Pending pods the diagnosis names.
const pendingNamed = 5

// say sets the diagnosis.
func (s *Summary) say(headline string, details ...string) {
	s.Headline, s.Details = headline, strings.Join(details, " ")
	s.Diagnosis = strings.TrimSpace(headline + ". " + s.Details)
}

// diagnose fills in the verdict and its text.
func (a *audit) diagnose(s *Summary) {
	var largest string
	var most float64
	for _, w := range a.Workloads {
		for _, c := range w.Containers {
			freed := a.freedUnderHPA(c)
			s.CPUFreedUnderHPAs = thousandths(s.CPUFreedUnderHPAs + freed)
			if a.counts(w, c) {
				s.CPUFreedOnlyByPatch = thousandths(s.CPUFreedOnlyByPatch + float64(int64(a.tallies[c].pods)*c.CPUOnlyByPatch)/1000)
			}
			if freed > most {
				largest, most = placeOf(w, nil).Subject(), freed
			}
		}
	}
	verdict, headline, details := verdictOn(s, a.usage)
	if s.CPUFreedOnlyByPatch >= notedFrom*s.CPU.Requested && s.CPUFreedOnlyByPatch > 0 {
		details = append(details, s.describePatchOnlyCPU())
	}
	if n := len(a.pending); n > 0 {
		details = append(details, fmt.Sprintf("The shares leave out %s: %s.", units.Count(n, "Pending pod"), units.List(a.pending, pendingNamed)))
	}
	if most > 0 {
		details = append(details, fmt.Sprintf("Workloads under an HPA waste %s that a smaller request frees safely, most of all %s.",
			units.Cores(s.CPUFreedUnderHPAs), largest))
	}
	switch {
	case a.NoPods:
		headline, details = "Pods could not be read, so there is no diagnosis", []string{"The findings are those of the workloads' templates."}
	case s.Pods == 0 || a.usage.Source == load.FromNowhere:
	case a.usage.TooLittle:
		details = append(details, "These figures are a guess, because there is too little usage data.")
	case s.LowConfidence > 0:
		details = append(details, "These figures keep the present size for "+units.Count(s.LowConfidence, "workload")+" with too little history.")
	}
	s.Verdict = verdict
	s.say(headline, details...)
}

// CPUAllocatedByLabel is the share of CPU that is allocated once the label has done what it can, with no template patched.
func (s *Summary) CPUAllocatedByLabel() float64 {
	return fraction(s.CPU.RequestedAfter+s.CPUFreedOnlyByPatch, s.CPU.Allocatable)
}

func (s *Summary) describePatchOnlyCPU() string {
	left := units.Cores(s.CPU.RequestedAfter + s.CPUFreedOnlyByPatch)
	if s.CPU.Allocatable > 0 {
		left = units.Percent(s.CPUAllocatedByLabel()) + " of CPU"
	}
	return fmt.Sprintf("By the label alone they would request %s, since only rightsizer patch frees %s in Guaranteed pods.", left, units.Cores(s.CPUFreedOnlyByPatch))
}

func verdictOn(s *Summary, usage fleet.Provenance) (verdict Verdict, headline string, details []string) {
	switch {
	case s.Pods == 0:
		return NoVerdict, "No running pods were found", nil
	case s.Nodes == nil && usage.Source == load.FromNowhere:
		headline = fmt.Sprintf("These pods request %s and %s of memory", units.Cores(s.CPU.Requested), units.Memory(s.Memory.Requested))
		return NoVerdict, headline, []string{"Their usage is unknown."}
	case s.Nodes == nil:
		return NoVerdict, fmt.Sprintf("These pods request %s and use %s", units.Cores(s.CPU.Requested), units.CPU(s.CPU.Used)), []string{
			fmt.Sprintf("They request %s of memory and use %s.", units.Memory(s.Memory.Requested), units.Memory(s.Memory.Used)),
			fmt.Sprintf("Right-sized, they would request %s and %s.", units.Cores(s.CPU.RequestedAfter), units.Memory(s.Memory.RequestedAfter)),
		}
	}
	now, after := max(s.CPU.Allocated, s.Memory.Allocated), max(s.CPU.AllocatedAfter, s.Memory.AllocatedAfter)
	// The text is about the resource that binds: the one short after right-sizing, else the fuller one now.
	name, t := "CPU", s.CPU
	if after > packing.Fill && s.Memory.AllocatedAfter == after || after <= packing.Fill && s.Memory.Allocated > s.CPU.Allocated {
		name, t = "memory", s.Memory
	}
	if usage.Source == load.FromNowhere {
		headline = fmt.Sprintf("%s of %s is allocated", units.Percent(t.Allocated), name)
		return NoVerdict, headline, []string{"There is no usage data to tell whether it is needed."}
	}
	facts := fmt.Sprintf("%s of %s is allocated and %s is used", units.Percent(t.Allocated), name, units.Percent(t.Utilized))

	hidden := s.CPUFreedUnderHPAs > 0 && s.CPUFreedUnderHPAs >= hiddenFrom*s.CPU.Requested
	switch {
	case after > packing.Fill && now > packing.Fill && t.Utilized < healthyFrom/2 && s.LowConfidence > 0 && !usage.TooLittle:
		verdict, headline = RequestsProblem, "This looks like a problem of requests, but much of the fleet cannot be sized yet"
	case after > packing.Fill && now > packing.Fill:
		verdict, headline = CapacityProblem, "This is a problem of capacity, not of requests"
	case after > packing.Fill:
		verdict, headline = UnderRequested, "Low requests hide a problem of capacity"
	case now > packing.Fill:
		verdict, headline = RequestsProblem, "This is a problem of requests, not of capacity"
	case now < healthyFrom && after < healthyFrom:
		verdict, headline = SpareCapacity, "There is capacity to spare"
	case hidden && (after >= wastefulBelow || 2*s.CPUFreedUnderHPAs >= s.CPU.Requested-s.CPU.RequestedAfter):
		verdict, headline = RequestsProblem, "Allocation looks healthy, but HPAs hide a problem of requests"
	case after < wastefulBelow:
		verdict, headline = RequestsProblem, "Allocation looks healthy, but this is a problem of requests"
	default:
		verdict, headline = Healthy, "Neither requests nor capacity are a problem"
	}
	if now > brittleFrom {
		details = append(details, "Above 90% allocated, the cluster cannot lose a node.")
	}
	return verdict, headline + ": " + facts, append(details, fmt.Sprintf(
		"Right-sized, the pods would request %s of CPU and %s of memory (60 to 80%% is healthy), and need %s. The cluster has %d.",
		units.Percent(s.CPU.AllocatedAfter), units.Percent(s.Memory.AllocatedAfter), units.Count(s.Nodes.Needed, "node"), s.Nodes.Present))
}
