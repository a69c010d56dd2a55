package kuberules

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Reach is what decides whether the upstream updater reaches a workload's pods, and what came of its last evictions.
type Reach struct {
	// Rollout is nil unless each release gets a new ReplicaSet.
	Rollout *Rollout
	// Budget names a PodDisruptionBudget that refuses the eviction of failing pods. It is empty if there is none, or none could be read.
	Budget string
	// NoSelector says that the target's scale subresource has no selector, without which upstream finds no pods.
	NoSelector bool
	// BuiltInName says that the target is a custom kind with the name of a built-in one, for which upstream takes it.
	BuiltInName bool
	// Uncounted says that a custom kind owns the pods directly. The updater then knows no number of replicas, and may evict all at once.
	Uncounted bool
	// OverQuota says that a ReplicaSet cannot create a pod, because a quota's CPU or memory would be exceeded.
	OverQuota bool
	// Podless is when a Job that has no running pod should have got one. It is zero if there is no such Job.
	Podless time.Time
	Replacements
}

// UncountedPods is a clause that says what [Reach.Uncounted] means.
const UncountedPods = "a custom kind owns the pods directly, so the upstream updater counts no replicas and may evict them all at once"

// Rollout is a Deployment's strategy. A nil field has its default.
type Rollout struct {
	MaxSurge, MaxUnavailable *intstr.IntOrString
}

// NewRollout trims a Deployment's strategy.
func NewRollout(strategy appsv1.DeploymentStrategy) *Rollout {
	switch {
	case strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return &Rollout{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromString("100%"))}
	case strategy.RollingUpdate != nil:
		return &Rollout{MaxSurge: strategy.RollingUpdate.MaxSurge, MaxUnavailable: strategy.RollingUpdate.MaxUnavailable}
	}
	return &Rollout{}
}

// OneByOne is the strategy to assume for a custom kind that has ReplicaSets. A canary often starts with a single pod.
func OneByOne() *Rollout {
	return &Rollout{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
}

// Surge returns how many more pods than replicas a rollout runs. The rollout may be nil.
func (r *Rollout) Surge(replicas int32) int32 {
	if r == nil {
		return 0
	}
	return share(r.MaxSurge, replicas, true)
}

// FirstStep returns how many pods a release has while none of them gets ready. The updater counts replicas for each
// direct owner, so it sees no more than these. The rollout may be nil.
func (r *Rollout) FirstStep(replicas int32) int32 {
	if r == nil {
		return replicas
	}
	return min(max(r.Surge(replicas)+share(r.MaxUnavailable, replicas, false), 1), replicas)
}

func share(value *intstr.IntOrString, replicas int32, roundUp bool) int32 {
	// The API server has validated the value.
	count, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(value, intstr.FromString("25%")), int(replicas), roundUp)
	return int32(min(count, int(replicas))) //nolint:gosec // no more than replicas
}

// Replacement is a pod that was evicted, and the one that took its place.
type Replacement struct {
	Evicted, Successor *Pod      // the successor as it was created
	Time               time.Time // of its creation; zero if there is no such replacement
}

// Replacements is what went wrong when a workload's pods were last evicted.
type Replacements struct {
	// Unchanged is the last of Misses successors in a row that no VPA had sized, or that request what the evicted pod did.
	Unchanged Replacement
	Misses    int
	// Unplaced is the last successor that requested more than the evicted pod and found no node. It is forgotten if it gets one.
	// GaveUp is when it was deleted or resized instead, and zero while it waits.
	Unplaced Replacement
	GaveUp   time.Time
	// Unreplaced is the last evicted pod that is gone and has no successor, as when a quota refuses that. Its Time is when it went.
	Unreplaced Replacement
}

// OverQuota reports whether a ReplicaSet says that a quota refuses its pods, and not for their mere number.
func OverQuota(set *appsv1.ReplicaSet) bool {
	return slices.ContainsFunc(set.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool {
		_, rest, exceeded := strings.Cut(c.Message, "exceeded quota")
		_, requested, listed := strings.Cut(rest, "requested:")
		bySize := !listed || strings.Contains(requested, "cpu=") || strings.Contains(requested, "memory=")
		return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue && exceeded && bySize
	})
}

// Podless reports whether a Job waits for its first pod, or for another after those that failed.
func Podless(job *batchv1.Job) bool {
	status := &job.Status
	wanted := !ptr.Deref(job.Spec.Suspend, false) && ptr.Deref(job.Spec.Parallelism, 1) > 0 && len(status.Conditions) == 0
	return wanted && status.Active+status.Succeeded == 0
}

// Evicted reports whether a pod is being removed through the eviction API, as the updater does it.
func Evicted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == "EvictionByEvictionAPI"
	})
}

// Unschedulable reports whether the scheduler has found no node for a pod.
func Unschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
	})
}

// Budget is a PodDisruptionBudget that refuses to evict pods which are not ready, once too few others are.
type Budget struct {
	name     string
	selector labels.Selector
}

// NewBudget trims a PodDisruptionBudget. It returns nil for one that never keeps a failing pod.
func NewBudget(budget *policyv1.PodDisruptionBudget) *Budget {
	spec := &budget.Spec
	is := func(value *intstr.IntOrString, texts ...string) bool {
		return value != nil && slices.Contains(texts, value.String())
	}
	keepsNone := is(spec.MinAvailable, "0", "0%") || is(spec.MaxUnavailable, "100%")
	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	if err != nil || keepsNone || ptr.Deref(spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow {
		return nil
	}
	return &Budget{name: budget.Name, selector: selector}
}

// SetBudget records a PodDisruptionBudget.
func (c *Cluster) SetBudget(namespace, name string, budget *Budget) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.budgets.set(namespace, name, budget)
}

// Budget names the first budget that selects a namespace's pods, or is empty. It asks for their labels only if there are budgets.
func (c *Cluster) Budget(namespace string, podLabels func() labels.Set) string {
	budgets := read(c, func() []*Budget { return c.budgets[namespace].values })
	if len(budgets) == 0 {
		return ""
	}
	set := podLabels()
	for _, b := range budgets {
		if b.selector.Matches(set) {
			return b.name
		}
	}
	return ""
}
