package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// Units for usage and clocks.
const (
	Mi  = 1 << 20
	Gi  = 1 << 30
	Day = 24 * time.Hour
)

// Moment is what a container's demand may depend on.
type Moment struct {
	Time    time.Time
	Elapsed time.Duration // since the namespace's clock was set
	Age     time.Duration // since this instance of the container started
	Limit   float64       // the memory limit in force, in bytes; 0 if there is none
	Pod     *corev1.Pod   // read only
}

// Usage returns a container's demand. It may not call its Namespace. CPU is
// cut off at the limit; above its memory limit the container is OOM-killed,
// and gives no sample.
type Usage func(Moment) (cores, bytes float64)

// Steady is a demand that never changes.
func Steady(cores, bytes float64) Usage {
	return func(Moment) (float64, float64) { return cores, bytes }
}

// Use sets the demand of a workload's container. Without one, or with nil, it gives no samples.
func (n *Namespace) Use(workload, container string, usage Usage) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.usage[workload+"/"+container] = usage
}

// clock is a namespace's time. It stands still, follows the wall clock, or
// moves a step at each poll until it reaches a goal.
type clock struct {
	origin, now, goal time.Time
	step              time.Duration
	live              bool
	played            chan struct{} // closed at the first poll after the goal's
}

func (c *clock) stamp() metav1.Time {
	if c.live {
		c.now = time.Now()
	}
	return metav1.NewTime(c.now).Rfc3339Copy()
}

func (c *clock) tick() {
	if c.played == nil {
		return
	}
	if left := c.goal.Sub(c.now); left > 0 {
		c.now = c.now.Add(min(left, c.step))
	} else {
		close(c.played)
		c.played = nil
	}
}

// Now returns the namespace's time, which stamps its samples, starts and kills.
func (n *Namespace) Now() time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.clock.stamp().Time
}

// SetClock makes the clock stand at t. Polls then repeat one sample.
func (n *Namespace) SetClock(t time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	t = t.Truncate(time.Second)
	n.clock = clock{origin: t, now: t}
}

// Skip moves the clock on, with no samples in between.
func (n *Namespace) Skip(span time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.clock.now = n.clock.now.Add(span)
}

// Live makes the clock follow the wall clock.
func (n *Namespace) Live() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.clock.live = true
}

// Play moves the clock on by span, one step at each poll of the metrics API.
// It returns at the poll after the last step's, when a recommender has taken in
// every sample, though it may not have written yet. Play(ctx, 0, 0) awaits a poll.
func (n *Namespace) Play(ctx context.Context, span, step time.Duration) error {
	const stalled = 2 * time.Minute
	played := make(chan struct{})
	n.mu.Lock()
	n.clock.live, n.clock.goal, n.clock.step, n.clock.played = false, n.clock.now.Add(span), step, played
	n.mu.Unlock()
	for {
		before := n.Now()
		select {
		case <-played:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(stalled):
			if n.Now().Equal(before) {
				return fmt.Errorf("nothing has asked for the metrics of %s in %s", n.Name, stalled)
			}
		}
	}
}

// Poll moves the clock if it is playing, and emits each running pod's usage.
// It is the namespace's sandbox.Source.
func (n *Namespace) Poll(emit func(*metricsv1.PodMetrics)) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.clock.tick()
	now := n.clock.stamp()
	var errs []error
	for _, pod := range n.pods {
		if !running(pod) {
			continue
		}
		samples, killed := n.measure(pod, now.Time)
		if len(samples) > 0 {
			emit(&metricsv1.PodMetrics{
				ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, Name: pod.Name, Labels: pod.Labels},
				Timestamp:  now, Window: metav1.Duration{Duration: 30 * time.Second}, Containers: samples,
			})
		}
		for _, container := range killed {
			// A pod that has changed meanwhile may have a higher limit; the next poll decides.
			errs = append(errs, ignoreStale(n.oomKill(n.sim.life, pod, container, Restarted)))
		}
	}
	return errors.Join(errs...)
}

// measure returns the usage of a pod's running containers, and those that are over their memory limit.
func (n *Namespace) measure(pod *corev1.Pod, now time.Time) (samples []metricsv1.ContainerMetrics, killed []string) {
	for c, status := range containers(pod) {
		usage := n.usage[workloadOf(pod)+"/"+c.Name]
		if usage == nil || status.State.Running == nil {
			continue
		}
		limits := c.Resources.Limits
		if status.Resources != nil {
			limits = status.Resources.Limits
		}
		at := Moment{Time: now, Elapsed: now.Sub(n.clock.origin), Age: now.Sub(status.State.Running.StartedAt.Time), Limit: limits.Memory().AsApproximateFloat64(), Pod: pod}
		cores, bytes := usage(at)
		if at.Limit > 0 && bytes > at.Limit {
			if at.Age > 0 { // a standing clock kills once, not at every poll
				killed = append(killed, c.Name)
			}
			continue
		}
		if limit := limits.Cpu().AsApproximateFloat64(); limit > 0 {
			cores = min(cores, limit)
		}
		samples = append(samples, metricsv1.ContainerMetrics{Name: c.Name, Usage: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewScaledQuantity(int64(cores*1e9), resource.Nano),
			corev1.ResourceMemory: *resource.NewQuantity(int64(bytes), resource.BinarySI),
		}})
	}
	return samples, killed
}

func ignoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return ignoreNotFound(err)
}
