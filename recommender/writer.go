package recommender

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// jobKind is a kind of request about one VPA. Lower kinds go first.
type jobKind uint8

const (
	killJob jobKind = iota // a status that answers a kill
	loadJob
	scaleJob
	ownerJob
	statusJob
	checkpointJob
	jobKinds
)

// job says what to bring up to date, not with what: it reads the state when it runs.
type job struct {
	kind   jobKind
	vpa    *vpa
	record *record // of a checkpointJob
}

// writer runs jobs within the client's rate limit, and retries those that fail.
// Answers to kills have their own workers and their own limit, so that neither a
// backlog nor slow replies to other writes hold them up.
type writer struct {
	urgent, normal lane
	failures       rate.Sometimes
}

type lane struct {
	queue   workqueue.TypedRateLimitingInterface[job]
	limiter *rate.Limiter
}

func newWriter(qps float32, burst int) *writer {
	limit := rate.Limit(cmp.Or(qps, rest.DefaultQPS))
	if limit < 0 {
		limit = rate.Inf
	}
	newLane := func(longestPause time.Duration) lane {
		return lane{
			limiter: rate.NewLimiter(limit, max(1, cmp.Or(burst, rest.DefaultBurst))),
			queue: workqueue.NewTypedRateLimitingQueueWithConfig(
				workqueue.NewTypedItemExponentialFailureRateLimiter[job](100*time.Millisecond, longestPause),
				workqueue.TypedRateLimitingQueueConfig[job]{DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[job]{
					Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[job]{Queue: &byKind{}}),
				})}),
		}
	}
	return &writer{urgent: newLane(2 * time.Second), normal: newLane(time.Minute), failures: rate.Sometimes{First: 5, Interval: 10 * time.Second}}
}

func (w *writer) add(j job) {
	if j.kind == killJob {
		w.urgent.queue.Add(j)
	} else {
		w.normal.queue.Add(j)
	}
}

func (w *writer) backlog() int { return w.urgent.queue.Len() + w.normal.queue.Len() }

// start runs workers for each lane. do takes a token from the limiter for each request that it sends.
func (w *writer) start(ctx context.Context, group *sync.WaitGroup, workers int, do func(context.Context, job, *rate.Limiter) error) {
	for _, l := range []lane{w.urgent, w.normal} {
		for range workers {
			group.Go(func() {
				for j, closed := l.queue.Get(); !closed && ctx.Err() == nil; j, closed = l.queue.Get() {
					if err := do(ctx, j, l.limiter); err != nil && ctx.Err() == nil {
						w.failures.Do(func() { klog.ErrorS(err, "A request failed; retrying", "vpa", j.vpa.key) })
						l.queue.AddRateLimited(j)
					} else {
						l.queue.Forget(j)
					}
					l.queue.Done(j)
				}
			})
		}
	}
}

func (w *writer) stop() {
	w.urgent.queue.ShutDown()
	w.normal.queue.ShutDown()
}

// byKind orders a work queue by kind, then by arrival.
type byKind [jobKinds][]job

func (q *byKind) Touch(job)  {}
func (q *byKind) Push(j job) { q[j.kind] = append(q[j.kind], j) }

func (q *byKind) Len() (n int) {
	for _, jobs := range q {
		n += len(jobs)
	}
	return n
}

func (q *byKind) Pop() (j job) {
	for kind, jobs := range q {
		if len(jobs) > 0 {
			j, jobs[0], q[kind] = jobs[0], job{}, jobs[1:]
			break
		}
	}
	return j
}
