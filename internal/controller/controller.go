// Package controller is the recommender's loop. It follows the VPAs, feeds samples and failures
// into their engines, and hands the results to the parts in the packages below it.
package controller

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/kube"
	"github.com/rightsizer/rightsizer/internal/controller/evict"
	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/controller/telemetry"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// Source is where live samples come from.
type Source interface {
	Read(ctx context.Context, emit func(observed.Sample)) error
}

// Writer is the part of writer.Writer that the loop uses. Each VPA's lock is held during a call.
type Writer interface {
	Sync(v *served.VPA, urgent bool)
	Save(v *served.VPA, least engine.Unsaved)
	Forget(*served.VPA)
	Warn(v *served.VPA, reason, message string)
}

// Backfill is the part of backfill.Backfill that the loop uses. Each VPA's lock is held during a call.
type Backfill interface {
	Loading(*served.VPA) bool
	Plan(v *served.VPA, w *cluster.Workload, outage bool) []engine.Condition
	Forget(*served.VPA)
}

// Modes is the part of modes.Switcher that the loop uses. Each VPA's lock is held during a call.
type Modes interface {
	SizeFor(*served.VPA) vpav1.UpdateMode
	Follow(v *served.VPA, w *cluster.Workload, namespace *kuberules.Namespace, result *engine.Result) (problems []string)
	Forget(*served.VPA)
}

// Resizer is the part of resize.Resizer that the loop uses.
type Resizer interface {
	Allowed() bool
	Set(*served.VPA, []engine.Resize)
}

// Checkpoints is the part of checkpoint.Store that the loop uses.
type Checkpoints interface {
	Watch(ctx context.Context, found func(checkpoint.Stored), deleted func(checkpoint.Key)) error
	Load(context.Context, types.NamespacedName) ([]checkpoint.Stored, error)
}

// Config is what a Controller works with.
type Config struct {
	Name              string // as VPAs name the recommender
	Namespace         string // the only one served; all if empty
	IgnoredNamespaces []string
	Options           *engine.Options
	Interval          time.Duration // between passes
	WatchInterval     time.Duration // between reads of usage while a container is close to its limit; 0 for none
	Workers           int           // look-ups under way at once
	Reads             *rate.Limiter // of look-ups

	Kube        kube.Client
	API         rest.Interface // of the VPAs' API group
	Scales      *cluster.ScaleReader
	Checkpoints Checkpoints
	Source      Source

	VPAs      *served.Registry
	Workloads *cluster.Cache
	Writer    Writer
	Backfill  Backfill                       // nil without Prometheus
	Modes     Modes                          // nil unless VPAs are created
	Evict     func(*served.VPA, []evict.Pod) // is given each VPA's stuck pods; nil if none are evicted
	Resizer   Resizer                        // nil if no pod is resized
	Events    record.EventRecorder
	Changed   func() // is called when VPAs or workloads may have come or gone; may be nil
	Metrics   *telemetry.Metrics
	Probes    *telemetry.Probes
	Clock     clock.WithTicker
}

// Controller has no lock of its own: each VPA has one, held for one sample or one evaluation.
type Controller struct {
	Config
	rules  *kuberules.Cluster // set before any VPA is opened
	claims engine.Claims
	rooms  sync.Pool // of *room
	// abandoned holds a stand-in *served.VPA for each kuberules.Ref that has lost its own.
	abandoned sync.Map

	answers workqueue.TypedDelayingInterface[answer]
	lookups workqueue.TypedRateLimitingInterface[lookup]
	logs    rate.Sometimes

	listed        atomic.Bool            // the first list of VPAs is complete
	started       atomic.Bool            // the caches are full
	sourceProblem atomic.Pointer[string] // why the current run of failed reads began; nil if the last read worked

	// Only the pass uses these.
	passes   uint32
	records  int
	watching bool // it has found a container close to its memory limit
	readTook time.Duration
}

// New returns a Controller that sends no request before Start.
func New(config Config) *Controller {
	c := &Controller{
		Config: config, logs: rate.Sometimes{First: 5, Interval: 10 * time.Second},
		answers: newAnswers(config.Clock),
		lookups: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[lookup](100*time.Millisecond, time.Minute),
			workqueue.TypedRateLimitingQueueConfig[lookup]{Clock: config.Clock}),
	}
	c.Workloads.Failed, c.Workloads.Redeclared, c.Workloads.Health = c.containerFailed, c.templateChanged, c.Probes.Listed
	c.Workloads.Annotated, c.Workloads.Resizing = c.metadataChanged, c.podResizing
	return c
}

// Start fills the caches and reads the checkpoints. It fails only when ctx ends.
func (c *Controller) Start(ctx context.Context) error {
	context.AfterFunc(ctx, c.answers.ShutDown)
	context.AfterFunc(ctx, c.lookups.ShutDown)
	began := c.Clock.Now()
	var caches sync.WaitGroup
	caches.Go(func() {
		if c.Workloads.Start(ctx, c.Kube, c.Namespace) == nil {
			c.rules = cluster.FollowCluster(ctx, c.Kube, c.Namespace, c.Workloads)
		}
	})
	// Checkpoints come after VPAs, so that each is restored or let go as it is read.
	var early []*served.VPA // those that come later load their own checkpoints
	if c.vpaMirror().Start(ctx) == nil {
		c.listed.Store(true)
		early = c.VPAs.All()
		_ = c.Checkpoints.Watch(ctx, c.putCheckpoint, c.dropCheckpoint)
	}
	caches.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.started.Store(true)
	for _, v := range early {
		v.Do(func() {
			c.open(v)
			c.records += len(v.Engine.Records())
		})
	}
	c.findAbandoned()
	klog.InfoS("Started", "name", c.Name, "vpas", len(early), "records", c.records, "took", c.Clock.Since(began).Round(time.Millisecond))
	c.Probes.Beat()
	return nil
}

// Run makes passes, and answers failed containers and changed settings in between, until the context that Start was given ends.
func (c *Controller) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for range c.Workers {
		workers.Go(func() { c.runAnswers() })
		workers.Go(func() { c.runLookups(ctx) })
	}
	ticker := c.Clock.NewTicker(c.Interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		c.pass(ctx)
		c.watchUntil(ctx, ticker.C())
	}
}

// FindNamespace returns a namespace, or nil if it is unknown. Call it after Start.
func (c *Controller) FindNamespace(name string) *kuberules.Namespace { return c.rules.Namespace(name) }

func (c *Controller) changed() {
	if c.Changed != nil {
		c.Changed()
	}
}
