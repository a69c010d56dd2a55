package standing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
)

// Step is the command that a person should run next.
type Step int

// The steps.
const (
	Explain Step = iota
	History
	Undo
	Doctor
	Restart // the pods
)

// Problem is a kind of trouble that rightsizer cannot end by itself.
type Problem struct {
	// Rank is lower for a worse problem.
	Rank int
	// Summary is a few words that follow a workload's name.
	Summary   string
	Condition vpav1.VerticalPodAutoscalerConditionType
	Next      Step

	status corev1.ConditionStatus
	// The condition has one of reasons, or if there are none, any but those in except.
	reasons, except []string
	// alsoOff says that it matters in mode Off too.
	alsoOff bool
}

const yes, no = corev1.ConditionTrue, corev1.ConditionFalse

// problems are in order, the worst first: pods that fail now, then sizes that do not arrive, then what keeps a workload from being sized.
var problems = ranked([]Problem{
	{Summary: "is OOM-killed, and its larger size does not arrive", Next: Undo,
		Condition: engine.Capped, status: yes, reasons: []string{"ResizeNotApplied"}},
	{Summary: "still fails, and a rollback cannot help", Next: History,
		Condition: engine.RolledBack, status: no, reasons: []string{"SizeNotTheCause", "DeclaredSizeUnknown"}},
	{Summary: "runs out of memory where no VPA can help", Next: Explain,
		Condition: engine.OutOfMemory, status: yes, alsoOff: true},
	{Summary: "failed after a shrink, and is being rolled back", Next: History,
		Condition: engine.RolledBack, status: no, reasons: []string{"OOMKilled", "CrashLoop", "RepeatedCrashes"}},
	{Summary: "failed after a shrink, and has been rolled back", Next: History,
		Condition: engine.RolledBack, status: yes},
	{Summary: "looks like it leaks memory", Next: History,
		Condition: engine.MemoryGrowing, status: yes, reasons: []string{"Leak"}, alsoOff: true},
	{Summary: "needs more than it may get", Next: Explain,
		Condition: engine.Capped, status: yes,
		reasons: []string{"Ceiling", "MemoryLeak", "NodeSize", "FreeRoom", "PodRefused", "ResourceQuota", "LimitRange", "PodResources"}},
	{Summary: "is throttled at a CPU limit that rightsizer may not raise", Next: Explain,
		Condition: engine.Throttled, status: yes},
	{Summary: "has no requests, and gets them only in new pods", Next: Restart,
		Condition: engine.InPlaceReady, status: no, reasons: []string{"BestEffort"}},
	{Summary: "has an update that is stuck", Next: Explain,
		Condition: engine.ResizeStuck, status: yes, except: []string{"ShrinkRefused"}},
	{Summary: "has no recommender", Next: Doctor,
		Condition: vpav1.RecommendationProvided, alsoOff: true},
	{Summary: "gets no metrics", Next: Doctor,
		Condition: "MetricsUnavailable", status: yes, alsoOff: true},
	{Summary: "is switched on, but its size is not applied", Next: Explain,
		Condition: engine.NotApplied, status: yes, except: []string{"NativeSidecar", "InjectedContainer"}},
	{Summary: "has a VPA that cannot be used", Next: Explain,
		Condition: vpav1.ConfigUnsupported, status: yes, alsoOff: true},
	{Summary: "has a bad setting", Next: Explain,
		Condition: "InvalidSettings", status: yes, alsoOff: true},
})

func ranked(all []Problem) []Problem {
	for i := range all {
		all[i].Rank = i
	}
	return all
}

func worstProblem(conditions Conditions, switchedOn bool) *Problem {
	for i := range problems {
		p := &problems[i]
		status, reason := conditions(p.Condition)
		matches := status == p.status && (p.reasons == nil || slices.Contains(p.reasons, reason)) && !slices.Contains(p.except, reason)
		if matches && (switchedOn || p.alsoOff) {
			return p
		}
	}
	return nil
}
