package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
)

// A spec is copied if this many workloads have it, and the usage of one is this many times another's.
const (
	copiedFrom  = 3
	differsFrom = 2
)

// evictionRisks lists the pods that use more memory than they request, node by node in the kubelet's order.
func (a *audit) evictionRisks() []Finding {
	type risk struct {
		*Finding
		kuberules.EvictionRank
	}
	byNode := map[string][]risk{}
	for _, w := range a.Workloads {
		for _, pod := range w.Pods {
			usage, worst := workingSet(w, pod)
			rank := pod.EvictionRank(usage)
			if worst == nil || rank.Excess <= 0 || pod.Phase != corev1.PodRunning {
				continue
			}
			f := memoryFinding(w, worst, diagnose.EvictionRisk, diagnose.Warning,
				fmt.Sprintf("Pod %s uses up to %s, %s above its request, at priority %d.",
					pod.Name, units.Memory(usage), units.Memory(rank.Excess), rank.Priority))
			f.Pod, f.Node = pod.Name, pod.Node
			unpatched := slices.ContainsFunc(w.Containers, func(c *fleet.Container) bool { return !w.Patches(c) })
			f.Patchable = f.Patchable && !unpatched && w.Resized(pod.Pod.Pod).EvictionRank(usage).Excess <= 0
			byNode[pod.Node] = append(byNode[pod.Node], risk{f, rank})
		}
	}
	among := ""
	if a.forTeam() {
		among = " among the selected pods"
	}
	var found []Finding
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		risks := byNode[node]
		slices.SortStableFunc(risks, func(a, b risk) int { return a.Compare(b.EvictionRank) })
		for i, r := range risks {
			r.Rank = i + 1
			r.Evidence += fmt.Sprintf(" On node %s it is number %d of %d to be evicted%s.", node, r.Rank, len(risks), among)
			found = append(found, *r.Finding)
		}
	}
	return found
}

// workingSet returns a pod's memory, and the container that is furthest above
// its request. Each container counts with its live sample or, if it has
// history, with its p99 when that is higher.
func workingSet(w *fleet.Workload, pod fleet.Pod) (total int64, worst *fleet.Container) {
	var most int64
	for i := range pod.Containers {
		instance := &pod.Containers[i]
		c, usage := w.Container(instance.Name), int64(0)
		if pod.Memory != nil {
			usage = pod.Memory[i]
		}
		if c != nil && c.Source != load.FromLiveSample {
			usage = max(usage, int64(c.Memory.P99))
		}
		total += usage
		if excess := usage - instance.Request.Memory; c != nil && excess > most {
			worst, most = c, excess
		}
	}
	return total, worst
}

func (a *audit) copiedResources() []Finding {
	type spec struct{ request, limit resource.Amounts }
	type member struct {
		w *fleet.Workload
		c *fleet.Container
	}
	var specs []spec
	groups := map[spec][]member{}
	for _, w := range a.Workloads {
		for _, c := range w.Containers {
			// Containers that are sized right can be alike by chance, or by the floor.
			key := spec{c.Request, c.Limit}
			if key == (spec{}) || c.Memory.P99 == 0 || nearTarget(c) || w.HoldsRoom {
				continue
			}
			if groups[key] == nil {
				specs = append(specs, key)
			}
			groups[key] = append(groups[key], member{w, c})
		}
	}
	slices.SortStableFunc(specs, func(a, b spec) int { return cmp.Compare(len(groups[b]), len(groups[a])) })
	var found []Finding
	for _, key := range specs {
		workloads := map[*fleet.Workload]bool{}
		var cpu, memory []float64
		for _, m := range groups[key] {
			workloads[m.w], cpu, memory = true, append(cpu, m.c.CPU.P99), append(memory, m.c.Memory.P99)
		}
		const idle = 10 // millicores; below it, ratios are noise
		similar := slices.Max(cpu) < differsFrom*max(slices.Min(cpu), idle) && slices.Max(memory) < differsFrom*slices.Min(memory)
		if len(workloads) < copiedFrom || similar {
			continue
		}
		evidence := fmt.Sprintf("%d workloads have requests %s/%s and limits %s/%s. "+
			"Their p99 runs from %s to %s and from %s to %s of memory.", len(workloads),
			amountOrUnset(resource.CPU, key.request), amountOrUnset(resource.Memory, key.request),
			amountOrUnset(resource.CPU, key.limit), amountOrUnset(resource.Memory, key.limit),
			units.CPU(slices.Min(cpu)/1000), units.Cores(slices.Max(cpu)/1000), units.Memory(slices.Min(memory)), units.Memory(slices.Max(memory)))
		for _, m := range groups[key] {
			f := newFinding(m.w, m.c, diagnose.CopiedResources, diagnose.Warning, evidence,
				"Size each from its own usage, and take the numbers out of the template that they were copied from.")
			f.Patchable = m.w.Patches(m.c)
			found = append(found, *f)
		}
	}
	return found
}

// nearTarget reports whether each request that would be set is within a quarter of its target already.
func nearTarget(c *fleet.Container) bool {
	for r := range resource.Kinds {
		if target, request := c.Target.Get(r), c.Request.Get(r); target > 0 && 4*max(target-request, request-target) > target {
			return false
		}
	}
	return c.Confidence != fleet.NoConfidence
}

func (a *audit) missingLimitRanges() []Finding {
	var found []Finding
	namespaces, workloads := a.ByNamespace()
	for _, namespace := range namespaces {
		if a.LimitRanges != nil && len(a.LimitRanges[namespace]) == 0 {
			found = append(found, Finding{
				Kind: diagnose.NoLimitRange, Severity: diagnose.Info, Place: Place{Namespace: namespace},
				Patchable: !slices.ContainsFunc(workloads[namespace], (*fleet.Workload).HasPodResources),
				Evidence:  "The namespace has " + units.Count(len(workloads[namespace]), "workload") + " and no LimitRange.",
				Fix:       "Add one with default requests and no default limit: rightsizer patch --limit-ranges.",
			})
		}
	}
	return found
}

func (a *audit) clusterFindings() []Finding {
	var found []Finding
	cluster := a.cluster()
	if cluster.InPlaceResize != nil {
		f := Finding{
			Kind: diagnose.ClusterVersion, Severity: diagnose.Info, Evidence: "Kubernetes " + cluster.Version + " resizes pods in place.", Fix: "Nothing to fix.",
		}
		switch minor := a.Rules.Minor(); {
		case !*cluster.InPlaceResize:
			f.Severity = diagnose.Warning
			f.Evidence = "Kubernetes " + cluster.Version + " does not serve pods/resize, so every change of size takes a new pod."
			f.Fix = "Upgrade to 1.33 or later. Until then, commit what rightsizer patch writes."
		case minor > 0 && minor < 34:
			f.Fix = "Upgrade to 1.34 or later, which can also lower a memory limit without a restart."
		case minor == 34:
			f.Evidence += " The feature is beta there, and stable from 1.35."
		}
		found = append(found, f)
	}
	if len(cluster.ResizeHolders) > 0 {
		const listed = 12
		f := Finding{
			Kind: diagnose.ResizeAccess, Severity: diagnose.Info,
			Fix: "Grant it only to administrators and the VPA's updater. Whoever has this permission can starve or restart a pod.",
		}
		everyone := []string{
			"Group system:authenticated", "Group system:unauthenticated", "Group system:serviceaccounts", "User system:anonymous",
		}
		var names []string
		for _, h := range cluster.ResizeHolders {
			names = append(names, h.Subject+" ("+h.Role+", "+cmp.Or(h.Namespace, "all namespaces")+")")
			if slices.Contains(everyone, h.Subject) {
				f.Severity = diagnose.Warning
			}
		}
		if len(names) > listed {
			names = append(names[:listed], fmt.Sprintf("and %d more, which -o json lists", len(names)-listed))
		}
		f.Evidence = "These subjects may use pods/resize: " + strings.Join(names, "; ") + "."
		found = append(found, f)
	}
	return found
}
