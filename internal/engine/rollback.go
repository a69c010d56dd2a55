package engine

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// RolledBack is true while a container that failed below its declared size has that size back in all pods, and false with the
// same reason until then. docs/conditions.md lists the reasons.
const RolledBack vpav1.VerticalPodAutoscalerConditionType = "RolledBack"

// TrialFailed is the reason of RolledBack after a lower memory limit has done harm without a failure.
const TrialFailed = "TrialFailed"

func (w *workload) rolledBack() Condition {
	var f findings
	restoring, back := false, true
	for _, state := range [...]sizing.RollbackState{sizing.Restoring, sizing.Waiting, sizing.Floored} {
		for i := range w.members {
			m := &w.members[i]
			if m.Need.Rollback.State != state {
				continue
			}
			sentence := "Container " + m.Name + " " + DescribeRollback(m.Need.Rollback) + "."
			if state == sizing.Restoring {
				progress, done := w.rollbackProgress(m)
				sentence, restoring, back = sentence+" "+progress, true, back && done
			}
			f.add(rollbackReason(m.Need.Rollback), state == sizing.Restoring && w.applies(), sentence)
		}
	}
	for i := range w.members {
		m := &w.members[i]
		if trial := m.Need.Trial; trial.Harm != 0 {
			kept := keptLimit(trial, m.Need.Declared)
			hasLimit := func(c *kuberules.Container) bool {
				return c.ActualLimit.Memory == 0 || c.ActualLimit.Memory >= max(kept, trial.Limit+1)
			}
			restoring, back = true, back && w.inForce(m.Name, hasLimit)
			sentence := "Container " + m.Name + " " + DescribeTrial(trial, m.Need.Declared) + "."
			if j := slices.IndexFunc(w.live, func(p *kuberules.Pod) bool { return w.startedTooSmall(m, p) }); j >= 0 {
				sentence, back = sentence+" Pod "+w.live[j].Name+" stays slow until it is replaced.", false
			}
			f.add(TrialFailed, w.applies() && trial.Harm != sizing.LimitRefused, sentence)
		}
		if w.applies() && w.Template == nil && w.Declared == nil && m.Target != (resource.Amounts{}) && !m.Need.Declared.Known {
			f.add("DeclaredSizeUnknown", false, "The declared size of container "+m.Name+" is unknown, so it cannot be rolled back: "+
				"its template cannot be read, and every pod has been sized already. Set minAllowed to a size that is known to work.")
		}
	}
	c := f.condition(RolledBack)
	if c.Type != "" {
		c.Status = corev1.ConditionFalse
	}
	if restoring && back {
		c.Status = corev1.ConditionTrue
	}
	return c
}

// rollbackProgress says in a sentence how much of a rollback is in force.
func (w *workload) rollbackProgress(m *member) (sentence string, done bool) {
	least := m.Need.Rollback.Least
	for r := range resource.Kinds {
		if m.Target.Get(r) == 0 && !w.stopped { // the VPA leaves it alone
			least.Set(r, 0)
		}
	}
	hasLimit := func(c *kuberules.Container) bool {
		declared := m.Need.Declared.Limit
		return declared != (resource.Amounts{}) && c.ActualLimit.Or(declared).Covers(declared)
	}
	hasRequest := func(c *kuberules.Container) bool {
		return c.ActualRequest.Covers(least) && (!m.Present.Limits.Owned || m.Need.Declared.Limit.Memory == 0 || hasLimit(c))
	}
	switch {
	case len(w.live) > 0 && w.inForce(m.Name, hasRequest):
		return "It is back at its declared size.", true
	case len(w.live) > 0 && w.inForce(m.Name, hasLimit):
		return "Its declared limits are in force, and its requests are not yet.", false
	case !m.Target.Covers(least):
		return "Only a part of that fits, as the condition Capped says.", false
	case len(w.live) == 0:
		return "Its next pod gets that.", false
	}
	return "That is not in force yet.", false
}

func rollbackReason(r sizing.Rollback) string {
	switch {
	case r.State == sizing.Floored:
		return "FloorRemains"
	case r.State == sizing.Waiting:
		return "SizeNotTheCause"
	case r.Cause == sizing.RepeatedKills:
		return "OOMKilled"
	case r.Cause == sizing.CrashLoop:
		return "CrashLoop"
	}
	return "RepeatedCrashes"
}

// DescribeRollback says what failed, what is asked for and until when, as the rest of a sentence about the container.
func DescribeRollback(r sizing.Rollback) string {
	if r.State == sizing.Waiting {
		return "crashes at its declared size too, so its size is not the cause. It keeps " + describeRequests(r.Least) + " until the crashes stop"
	}
	var failure string
	switch r.Cause {
	case sizing.RepeatedKills:
		failure = "was OOM-killed"
	case sizing.CrashLoop:
		failure = fmt.Sprintf("crashed twice in a row, last with exit code %d,", r.ExitCode)
	case sizing.ScatteredCrashes:
		failure = fmt.Sprintf("crashed several times in three days, last with exit code %d,", r.ExitCode)
	}
	outcome := "The rollback asks for at least "
	if r.State == sizing.Floored {
		outcome = "The rollback has ended, and it keeps at least "
	}
	return failure + " while it requested " + describeRequests(r.Failed) + ". " + outcome + describeRequests(r.Least) +
		", until " + r.Until.Add(time.Minute-time.Second).Format("2006-01-02 15:04 UTC")
}

func describeRequests(a resource.Amounts) string {
	memory, cpu := resource.Memory.Format(a.Memory)+" of memory", units.Cores(float64(a.CPU)/1000)
	switch {
	case a.CPU == 0:
		return memory
	case a.Memory == 0:
		return cpu
	}
	return memory + " and " + cpu
}
