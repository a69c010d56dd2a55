package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	mi = 1 << 20
	// slack is how far usage and a size must be apart, since percentiles are only so exact.
	slack = 1.1
	// A request is gross waste at wasteFactor times the need, if that is also so much more.
	wasteFactor  = 3
	wastedCPU    = 250
	wastedMemory = 256 * mi
)

// evidence is a proposed size beside the history of the container that runs now.
type evidence struct {
	*fleet.Container
	days       []journal.Day
	now        time.Time
	overridden [resource.Kinds]bool // a VPA replaces the proposed size

	request, limit resource.Amounts
	podRequest     resource.Amounts
	heap           int64 // what a heap that the proposal declares needs
}

// findings lists the worst first.
func (e *evidence) findings() (all []Finding) {
	add := func(kind string, severity diagnose.Severity, message string) {
		if message != "" {
			all = append(all, Finding{Kind: kind, Severity: severity, Message: message})
		}
	}
	add("MemoryLimitExceeded", diagnose.Critical, cmp.Or(e.exceeded(), e.failedTrial()))
	if len(all) == 0 {
		add("LittleHeadroom", diagnose.Warning, e.littleHeadroom())
		add("CacheCut", diagnose.Warning, e.cutsCache())
		add("MemoryRequestLow", diagnose.Warning, e.lowMemoryRequest())
	}
	add("CPULimitLow", diagnose.Warning, e.throttled())
	add("MemoryWaste", diagnose.Warning, e.waste(resource.Memory, wastedMemory))
	add("CPUWaste", diagnose.Warning, e.waste(resource.CPU, wastedCPU))
	add("CPURequestLow", diagnose.Info, e.lowCPURequest())
	return all
}

func (e *evidence) enough(r resource.Kind) bool { return e.Evidence[r].Enough() }

// peak counts a kill as reaching its limit.
func (e *evidence) peak() int64 {
	peak := int64(e.Peak)
	for _, day := range e.days {
		if day.Peak > peak+mi { // a day's is rounded up
			peak = day.Peak
		}
	}
	return peak
}

// exceeded needs no confidence: one sample above the limit is a fact.
func (e *evidence) exceeded() string {
	if e.limit.Memory == 0 {
		return ""
	}
	limit := (e.limit.Memory + mi - 1) / mi * mi // as the days' peaks are rounded
	known := slices.DeleteFunc(slices.Clone(e.days), func(d journal.Day) bool { return d.Peak == 0 })
	over := slices.DeleteFunc(slices.Clone(known), func(d journal.Day) bool { return d.Peak < limit || d.Peak == limit && d.Kills == 0 })
	if len(over) == 0 {
		if e.Peak <= float64(limit) {
			return ""
		}
		// The peak is older than the days that are kept, or comes from a checkpoint that has none.
		return fmt.Sprintf("A limit of %s would have been exceeded: its history has a peak of %s.%s", units.Memory(e.limit.Memory), units.Memory(e.Peak), e.advice())
	}
	var often string
	switch whole := e.now.Sub(known[0].Date) >= (journal.DaysKept-1)*24*time.Hour; {
	case whole:
		often = fmt.Sprintf("on %d of the last %d days, most recently ", len(over), len(e.days))
	case len(known) > 1:
		often = fmt.Sprintf("on %d of the %d days with history, most recently ", len(over), len(known))
	}
	last := over[len(over)-1]
	text := fmt.Sprintf("A limit of %s would have been exceeded %s%s at %s", units.Memory(e.limit.Memory), often, e.nameOf(last.Date), units.Memory(last.Peak))
	if last.Kills > 0 {
		text += ", with " + units.Count(last.Kills, "OOM kill")
	}
	return text + "." + e.advice()
}

// failedTrial covers a limit that is above the peak, and has done harm all the same.
func (e *evidence) failedTrial() string {
	if e.Recommended == nil {
		return ""
	}
	if trial := e.Recommended.Need.Trial; trial.Condemns(e.limit.Memory) {
		return fmt.Sprintf("A limit of %s is too low: %s did harm when it was tried on one replica.", units.Memory(e.limit.Memory), units.Memory(trial.Limit))
	}
	return ""
}

// nameOf names a day in UTC.
func (e *evidence) nameOf(day time.Time) string {
	switch ago := e.now.Sub(day) / (24 * time.Hour); {
	case ago < 1:
		return "today"
	case ago < 2:
		return "yesterday"
	case ago < 7:
		return day.Format("on Monday")
	}
	return day.Format("on Monday 2 January")
}

// need returns what a resource needs whatever caps it, or 0 without enough history. Under an HPA that is the request that is safe.
func (e *evidence) need(r resource.Kind) int64 {
	if !e.enough(r) {
		return 0
	}
	need := max(e.Recommended.Uncapped.Get(r), e.Target.Get(r))
	if scaling := e.Recommended.Scaling[r]; scaling.HPA != nil {
		need = max(need*100/int64(scaling.Utilization), scaling.Safe)
	}
	if r == resource.Memory {
		return max(need, e.heap)
	}
	return need
}

func (e *evidence) advice() string {
	if !e.enough(resource.Memory) {
		return ""
	}
	if need := max(e.Recommended.Uncapped.Memory, e.Target.Memory); need >= e.peak() && need > e.limit.Memory {
		return " Give it " + units.Memory(need) + "."
	}
	return ""
}

func (e *evidence) littleHeadroom() string {
	if limit := e.limit.Memory; limit == 0 || float64(limit) >= slack*float64(e.peak()) || e.advice() == "" {
		return ""
	}
	return fmt.Sprintf("A limit of %s is less than 10%% above the peak of %s.%s", units.Memory(e.limit.Memory), units.Memory(e.peak()), e.advice())
}

func (e *evidence) lowMemoryRequest() string {
	const risk = "so the pod is among the first to be evicted when its node runs short."
	switch usual := e.Memory.P50; {
	case !e.enough(resource.Memory) || e.overridden[resource.Memory] || e.podRequest.Memory > 0 || usual <= slack*float64(e.request.Memory):
		return ""
	case e.request.Memory == 0:
		return fmt.Sprintf("It requests no memory and usually uses %s, %s", units.Memory(usual), risk)
	default:
		return fmt.Sprintf("A request of %s is below the usual usage of %s, %s", units.Memory(e.request.Memory), units.Memory(usual), risk)
	}
}

// cutsCache covers a limit that no trial has tested.
func (e *evidence) cutsCache() string {
	cache := e.Need.Steps.Find(resource.Memory, sizing.LimitCache)
	if cache.Reason == 0 || e.limit.Memory == 0 || e.limit.Memory >= min(cache.Value, e.Recommended.Present.Cache.Least) {
		return ""
	}
	return fmt.Sprintf("A limit of %s may slow it: it uses %s with a file cache that it has read from disk.", units.Memory(e.limit.Memory), units.Memory(cache.Base))
}

func (e *evidence) throttled() string {
	if at := e.Need.Throttling.InWindow; e.limit.CPU > 0 && e.limit.CPU <= at {
		return fmt.Sprintf("A CPU limit of %s is too low: it has been throttled at %s.", units.Millicores(e.limit.CPU), units.Millicores(at))
	}
	if !e.enough(resource.CPU) || e.limit.CPU == 0 || e.CPU.P95 <= slack*float64(e.limit.CPU) {
		return ""
	}
	return fmt.Sprintf("A CPU limit of %s would have throttled it: it uses %s or more for 5%% of the time.",
		units.Millicores(e.limit.CPU), units.Cores(e.CPU.P95/1000))
}

func (e *evidence) lowCPURequest() string {
	usual := int64(e.CPU.P50)
	if !e.enough(resource.CPU) || e.overridden[resource.CPU] || e.podRequest.CPU > 0 || usual < 2*e.request.CPU || usual-e.request.CPU < wastedCPU {
		return ""
	}
	return fmt.Sprintf("It requests %s and usually uses %s, so it slows down when its node is busy.",
		units.Cores(float64(e.request.CPU)/1000), units.Cores(e.CPU.P50/1000))
}

func (e *evidence) waste(r resource.Kind, least int64) string {
	need, request := e.need(r), e.request.Get(r)
	if need == 0 || e.overridden[r] || request < wasteFactor*need || request-need < least {
		return ""
	}
	name, under := "memory", ""
	if r == resource.CPU {
		name = "CPU"
	}
	if hpa := e.Recommended.Scaling[r].HPA; hpa != nil {
		under = " under " + hpa.String()
	}
	return fmt.Sprintf("A %s request of %s is %.0f times the %s that it needs%s, and wastes %s in each pod.",
		name, r.Format(request), float64(request)/float64(need), r.Format(need), under, r.Format(request-need))
}

// overrides reports for each resource whether the workload's VPA sets it on new pods.
func overrides(w *fleet.Workload, c *fleet.Container) (all [resource.Kinds]bool) {
	if w.VPA == nil || kuberules.Mode(w.VPA) == vpav1.UpdateModeOff || w.Unfollowed || c.Sidecar {
		return all
	}
	for _, published := range w.Published {
		for r := range resource.Kinds {
			all[r] = all[r] || published.Container == c.Name && published.Target.Get(r) > 0
		}
	}
	return all
}

func notes(proposed kuberules.Ref, w *fleet.Workload, c *fleet.Container) (all []string) {
	if w.Ref != proposed {
		all = append(all, "Its history is that of "+w.String()+".")
	}
	if overrides(w, c) != [resource.Kinds]bool{} {
		all = append(all, "VPA "+w.VPA.Name+" sizes its pods. The proposed size is what they fall back to.")
	}
	if unread := c.Evidence[resource.Memory].Unread &^ engine.TruePeak; unread != 0 {
		all = append(all, "Could not read "+unread.String()+" for its memory.")
	}
	return all
}
