package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	oversizedFrom = 4    // a memory limit, as a multiple of p99
	tightFrom     = 0.8  // the peak, as a share of the memory limit
	dyingFrom     = 0.95 // likewise

)

// findings returns every finding. Those of one kind are in the order of their rule, which for most is by impact, with guesses last.
func (a *audit) findings() []Finding {
	all := slices.Concat(a.evictionRisks(), a.copiedResources(), a.missingLimitRanges(), a.clusterFindings())
	type located struct {
		w      *fleet.Workload
		c      *fleet.Container
		impact float64
	}
	var containers []located
	for _, w := range a.Workloads {
		for _, c := range w.Containers {
			if !w.HoldsRoom {
				containers = append(containers, located{w, c, impactOf(w, c)})
			}
		}
	}
	slices.SortStableFunc(containers, func(a, b located) int {
		return cmp.Or(lastIf(!fleet.Enough(a.c.Confidence), !fleet.Enough(b.c.Confidence)), cmp.Compare(b.impact, a.impact))
	})
	seen := map[*fleet.Workload]bool{}
	for _, at := range containers {
		w, c := at.w, at.c
		if !seen[w] {
			all, seen[w] = append(all, shared(w)...), true
			all = appendFound(all, bestEffort(w), notResizable(w, a.Rules), pending(w))
		}
		all = appendFound(all, undersizedLimit(w, c), oversizedLimit(w, c), notGuaranteed(w, c),
			a.cpuLimit(w, c), a.idleAtMinReplicas(w, c))
	}
	return all
}

// shared returns the findings that the VPA's conditions show too, with what only an audit knows: the size to write, and what patch does.
func shared(w *fleet.Workload) (all []Finding) {
	for _, d := range w.Findings {
		f := newFinding(w, nil, d.Kind, d.Severity, strings.TrimSpace(d.Evidence+" "+d.Detail), d.Fix)
		f.Container, f.Pod, f.Node = d.Container, d.Pod, d.Node
		switch c := w.Container(d.Container); {
		case c == nil:
		case d.Kind == diagnose.RuntimeNeedsRestart:
			f.Patchable = w.Patches(c)
		case d.Kind == diagnose.MemoryGrowing && leaks(c):
			f.Fix = leakFix(c)
			if killedSoon(w, c) {
				f.Severity = diagnose.Critical
			}
		}
		all = append(all, *f)
	}
	return all
}

// killedSoon reports whether a growing container has reached its limit, or will within a day.
func killedSoon(w *fleet.Workload, c *fleet.Container) bool {
	tight, left := undersizedLimit(w, c), c.Need.Growth.UntilLimit
	return tight != nil && tight.Severity == diagnose.Critical || left > 0 && left <= 24*time.Hour
}

func appendFound(all []Finding, found ...*Finding) []Finding {
	for _, f := range found {
		if f != nil {
			all = append(all, *f)
		}
	}
	return all
}

// newFinding is about one of the workload's containers, or about all of it if c is nil.
func newFinding(w *fleet.Workload, c *fleet.Container, kind diagnose.Kind, severity diagnose.Severity, evidence, fix string) *Finding {
	return &Finding{Kind: kind, Severity: severity, Place: placeOf(w, c), Evidence: evidence, Fix: fix}
}

// memoryFinding is a finding that guaranteed memory of the right size fixes.
func memoryFinding(w *fleet.Workload, c *fleet.Container, kind diagnose.Kind, severity diagnose.Severity, evidence string) *Finding {
	fix := "Set the memory request and limit to one value, 20% above p99 and above every peak."
	switch {
	case leaks(c):
		fix = leakFix(c)
	case c.Target.Memory > 0 && fleet.Enough(c.Confidence):
		fix = "Set " + memorySize(c) + "."
	case fleet.Enough(c.Confidence):
		fix += " " + strings.Join(c.Differences, " ")
	default:
		fix += " Gather a day of usage first."
	}
	f := newFinding(w, c, kind, severity, evidence, strings.TrimSpace(fix))
	f.Patchable = w.Patches(c) && c.Target.Memory > 0
	return f
}

func bestEffort(w *fleet.Workload) *Finding {
	if w.Manifest.Pod.QoS() != corev1.PodQOSBestEffort {
		return nil
	}
	evidence := "No container has a request or a limit."
	var cpu, memory float64
	for _, c := range w.Containers {
		cpu, memory = cpu+c.CPU.Mean, memory+c.Memory.Mean
	}
	if memory > 0 {
		evidence += fmt.Sprintf(" A pod uses %s and %s of memory that the scheduler does not count.",
			units.Cores(cpu/1000), units.Memory(memory))
	}
	f := newFinding(w, nil, diagnose.BestEffort, diagnose.Critical, evidence,
		"Set requests. The pods must be recreated once, since a resize cannot change the QoS class.")
	f.Patchable = slices.ContainsFunc(w.Containers, w.Patches)
	return f
}

func undersizedLimit(w *fleet.Workload, c *fleet.Container) *Finding {
	limit := float64(c.Limit.Memory)
	killed := c.Need.KillFloor > c.Limit.Memory
	if limit == 0 || !killed && (c.MemoryPeak() < tightFrom*limit || c.Need.Uncapped.Memory <= c.Limit.Memory) {
		return nil
	}
	severity, evidence := diagnose.Warning, "The limit is "+units.Memory(limit)
	if c.MemoryPeak() > 0 {
		evidence += " and the peak " + units.Memory(c.MemoryPeak())
	}
	if killed {
		evidence += fmt.Sprintf(", with %s, the last at %s",
			units.Count(int(c.Kills), "OOM kill"), c.LastKill.UTC().Format("2006-01-02 15:04 UTC"))
	}
	if killed || c.MemoryPeak() >= dyingFrom*limit {
		severity = diagnose.Critical
	}
	f := memoryFinding(w, c, diagnose.UndersizedMemoryLimit, severity, evidence+".")
	f.Patchable = f.Patchable && c.Target.Memory >= c.Need.Uncapped.Memory
	if c.Target.Memory > 0 && c.Target.Memory <= c.Limit.Memory && c.Target.Memory < c.Need.Uncapped.Memory {
		f.Fix = strings.TrimSpace(fmt.Sprintf("Use less memory, or raise the cap that keeps it below its need of %s. %s",
			units.Memory(c.Need.Uncapped.Memory), strings.Join(c.Caps, " ")))
	}
	return f
}

func oversizedLimit(w *fleet.Workload, c *fleet.Container) *Finding {
	limit, p99 := float64(c.Limit.Memory), c.Memory.P99
	// A limit that a rare peak, a kill, a declared heap or the floor calls for is not too large.
	if p99 == 0 || limit <= oversizedFrom*p99 || c.Limit.Memory <= max(c.Need.Size.Limit.Memory, c.Target.Memory, c.Need.Uncapped.Memory) {
		return nil
	}
	severity, evidence := diagnose.Warning, fmt.Sprintf("The limit of %s is %.1f × p99 (%s); the peak is %s.",
		units.Memory(limit), limit/p99, units.Memory(p99), units.Memory(c.MemoryPeak()))
	if !fleet.Enough(c.Confidence) {
		severity, evidence = diagnose.Info, evidence+" This is based on little usage data."
	}
	return memoryFinding(w, c, diagnose.OversizedMemoryLimit, severity, evidence)
}

func notGuaranteed(w *fleet.Workload, c *fleet.Container) *Finding {
	f, found := diagnose.Unguaranteed(w.Manifest.Pod, c.Container)
	if !found || c.WantsOwnLimits() || w.Manifest.Pod.QoS() == corev1.PodQOSBestEffort {
		return nil
	}
	return memoryFinding(w, c, f.Kind, f.Severity, f.Evidence)
}

func amountOrUnset(r resource.Kind, amounts resource.Amounts) string {
	if amounts.Get(r) == 0 {
		return "unset"
	}
	return r.Format(amounts.Get(r))
}

func (a *audit) cpuLimit(w *fleet.Workload, c *fleet.Container) *Finding {
	node := a.Rules.Node(w.Manifest.Pod.Node)
	if lifted := node != nil && node.Whole().CPU > 0 && c.Limit.CPU >= node.Whole().CPU; c.Limit.CPU == 0 || lifted {
		return nil
	}
	severity, evidence := diagnose.Info, "The limit is "+resource.CPU.Format(c.Limit.CPU)
	if u, _ := c.Used(resource.CPU); u != nil {
		evidence += " and p99 " + units.CPU(u.P99/1000)
	}
	if share := throttled(c); share != nil {
		evidence += "; " + units.Percent(*share) + " of periods were throttled"
		if *share >= sizing.ThrottledFrom {
			severity = diagnose.Warning
		}
	} else if c.CPU.P99 >= dyingFrom*float64(c.Limit.CPU) {
		severity = diagnose.Warning
	}
	if severity == diagnose.Info && c.WantsOwnLimits() {
		return nil
	}
	fix := "Remove the CPU limit; the request still secures a fair share."
	raise := c.Need.Steps.Limit(resource.CPU)
	switch kept := w.Manifest.KeepCPULimit; {
	case raise.Reason == sizing.LimitThrottled:
		fix = "Raise it to " + resource.CPU.Format(raise.To) + ". There must be one, because " + kept + "."
	case kept != "":
		fix = "The limit stays, because " + kept + ". Raise it if it throttles."
	}
	f := newFinding(w, c, diagnose.CPULimit, severity, evidence+".", fix)
	f.Patchable = w.Patches(c) && (w.Manifest.KeepCPULimit == "" || raise.Reason == sizing.LimitThrottled)
	return f
}

func leaks(c *fleet.Container) bool { return c.Need.Growth.Kind == sizing.Leak }

// leakFix is the one advice for a leak, and for the limit that it hits.
func leakFix(c *fleet.Container) string {
	fix := diagnose.LeakFix
	if c.Limit.Memory > 0 && c.Target.Memory > c.Limit.Memory && fleet.Enough(c.Confidence) {
		return fix + " As a stopgap that only puts off the next kill, set " + memorySize(c) + "."
	}
	return fix
}

func memorySize(c *fleet.Container) string {
	if limit := c.Need.Size.Limit.Memory; limit > c.Target.Memory {
		return "the memory request to " + units.Memory(c.Target.Memory) + " and the limit to " + units.Memory(limit)
	}
	return "the memory request and limit to " + units.Memory(c.Target.Memory)
}

func pending(w *fleet.Workload) *Finding {
	var names []string
	var request resource.Amounts
	for _, pod := range w.Pods {
		if pod.Node == "" && !pod.Deleting {
			names, request = append(names, pod.Name), request.Max(pod.Request())
		}
	}
	if names == nil {
		return nil
	}
	f := newFinding(w, nil, diagnose.Pending, diagnose.Warning,
		fmt.Sprintf("No node has taken %s (%s). Each requests up to %s and %s of memory.",
			units.Count(len(names), "pod"), units.List(names, pendingNamed), units.Cores(cores(request)), units.Memory(request.Memory)),
		"kubectl describe pod says why. If it is for lack of room, right-size it or its neighbours before adding nodes.")
	f.Pod = names[0]
	return f
}

// notResizable asks whether a VPA could resize the pods as they are. That the
// cluster resizes nothing at all is said once, by ClusterVersion.
func notResizable(w *fleet.Workload, rules *kuberules.Cluster) *Finding {
	if len(w.Pods) == 0 || !rules.ResizesInPlace() {
		return nil
	}
	verdict := rules.Resizing(w.Manifest.Pod, nil)
	if verdict.Effect != kuberules.Refused {
		return nil
	}
	f := newFinding(w, nil, diagnose.NotResizable, diagnose.Info, strings.ToUpper(verdict.Why[:1])+verdict.Why[1:]+".",
		"Change the size in the manifest, which rolls out new pods.")
	f.Patchable = slices.ContainsFunc(w.Containers, w.Patches) && rules.Resizing(w.Resized(w.Manifest.Pod), nil).Effect != kuberules.Refused
	return f
}
