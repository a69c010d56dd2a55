// Package evict replaces pods that a resize cannot reach: those whose kubelet has left the pod's
// cgroup at the old limit, where they are OOM-killed for ever, and those whose heap was sized by too low a limit.
package evict

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/rightsizer/rightsizer/internal/controller/served"
)

const (
	// A burst of evictions is followed by one in each interval, over the whole cluster.
	burst, interval = 5, 5 * time.Second
	// retryAfter is how long a pod is left alone after a try, as when a disruption budget has refused it.
	retryAfter = 30 * time.Second
	// forbiddenFor is how long a namespace is left alone once it turns out that we may not evict there.
	forbiddenFor = 10 * time.Minute
)

// Pod is a pod to evict.
type Pod struct {
	Name string
	UID  types.UID
}

// Config is what an Evictor works with.
type Config struct {
	// Evict sends an eviction to the API server.
	Evict func(context.Context, *policyv1.Eviction) error
	// Report is told of each try.
	Report func(v *served.VPA, pod string, err error)
	Clock  clock.Clock
}

// Evictor evicts through the eviction API, so disruption budgets hold.
type Evictor struct {
	Config
	queue   workqueue.TypedInterface[*served.VPA]
	limiter *rate.Limiter

	mu        sync.Mutex
	stuck     map[*served.VPA][]Pod
	tried     map[types.UID]time.Time
	forbidden map[string]time.Time // by namespace
}

// New returns an Evictor that evicts nothing before Run.
func New(config Config) *Evictor {
	return &Evictor{
		Config: config, queue: workqueue.NewTyped[*served.VPA](), limiter: rate.NewLimiter(rate.Every(interval), burst),
		stuck: map[*served.VPA][]Pod{}, tried: map[types.UID]time.Time{}, forbidden: map[string]time.Time{},
	}
}

// Set replaces the list of a VPA's stuck pods.
func (e *Evictor) Set(v *served.VPA, pods []Pod) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(pods) == 0 {
		delete(e.stuck, v)
		return
	}
	e.stuck[v] = pods
	e.queue.Add(v)
}

// Run evicts until ctx ends. The VPAs take turns, a pod at a time.
func (e *Evictor) Run(ctx context.Context) {
	context.AfterFunc(ctx, e.queue.ShutDown)
	for v, closed := e.queue.Get(); !closed && ctx.Err() == nil; v, closed = e.queue.Get() {
		if _, due := e.next(v); due && e.wait(ctx) {
			if pod, due := e.next(v); due { // it may have been healed in the meantime
				e.evict(ctx, v, pod)
				e.queue.Add(v)
			}
		}
		e.queue.Done(v)
	}
}

func (e *Evictor) wait(ctx context.Context) bool {
	now := e.Clock.Now()
	delay := e.limiter.ReserveN(now, 1).DelayFrom(now)
	if delay == 0 {
		return true
	}
	select {
	case <-e.Clock.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

func (e *Evictor) next(v *served.VPA) (pod Pod, due bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.tried, func(_ types.UID, at time.Time) bool { return e.Clock.Since(at) >= retryAfter })
	maps.DeleteFunc(e.forbidden, func(_ string, at time.Time) bool { return e.Clock.Since(at) >= forbiddenFor })
	if _, forbidden := e.forbidden[v.Key.Namespace]; forbidden {
		return Pod{}, false
	}
	for _, pod := range e.stuck[v] {
		if _, tried := e.tried[pod.UID]; !tried {
			return pod, true
		}
	}
	return Pod{}, false
}

func (e *Evictor) evict(ctx context.Context, v *served.VPA, pod Pod) {
	ctx, cancel := context.WithTimeout(ctx, served.RequestTimeout)
	defer cancel()
	err := e.Evict(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: v.Key.Namespace, Name: pod.Name},
		// A StatefulSet's next pod has the same name.
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
	})
	e.mu.Lock()
	e.tried[pod.UID] = e.Clock.Now()
	if apierrors.IsForbidden(err) {
		e.forbidden[v.Key.Namespace] = e.Clock.Now()
	}
	e.mu.Unlock()
	if gone := apierrors.IsNotFound(err) || apierrors.IsConflict(err); !gone {
		e.Report(v, pod.Name, err)
	}
}
