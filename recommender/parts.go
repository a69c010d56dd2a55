package recommender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	vpaclient "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/client/clientset/versioned/typed/autoscaling.k8s.io/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/kube"
	"github.com/rightsizer/rightsizer/internal/controller"
	"github.com/rightsizer/rightsizer/internal/controller/autocreate"
	"github.com/rightsizer/rightsizer/internal/controller/backfill"
	"github.com/rightsizer/rightsizer/internal/controller/evict"
	"github.com/rightsizer/rightsizer/internal/controller/leader"
	"github.com/rightsizer/rightsizer/internal/controller/modes"
	"github.com/rightsizer/rightsizer/internal/controller/resize"
	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/controller/telemetry"
	"github.com/rightsizer/rightsizer/internal/controller/writer"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/podresize"
	"github.com/rightsizer/rightsizer/metricsource/metricsapi"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

// parts are the pieces of a recommender, joined up.
type parts struct {
	loop       *controller.Controller
	writer     *writer.Writer
	resizer    *resize.Resizer         // nil with NoResizes
	lease      *leader.Lease           // nil without leader election
	background []func(context.Context) // what runs beside the loop
	events     record.EventBroadcaster
	handler    http.Handler
}

// clients are the ways to the API server.
type clients struct {
	kube   kube.Client
	vpas   rest.Interface
	store  *checkpoint.Store
	scales *cluster.ScaleReader
}

// connect makes the clients. Only that of the built-in resources limits its own rate.
func connect(api *rest.Config, namespace string) (*clients, error) {
	unlimited := rest.CopyConfig(api)
	unlimited.QPS, unlimited.RateLimiter = -1, nil
	builtIn, kubeErr := kube.NewClient(api)
	vpas, vpaErr := vpaclient.NewForConfig(unlimited)
	store, storeErr := checkpoint.NewStore(unlimited, namespace)
	scales, scaleErr := cluster.NewScaleReader(unlimited)
	if err := errors.Join(kubeErr, vpaErr, storeErr, scaleErr); err != nil {
		return nil, fmt.Errorf("making clients: %w", err)
	}
	return &clients{kube: builtIn, vpas: vpas.RESTClient(), store: store, scales: scales}, nil
}

// assemble makes all parts. It sends no request.
func assemble(config Config, now clock.WithTicker) (*parts, error) {
	options, err := engine.NewOptions(engine.Flags{
		Sizing: config.Sizing, IgnoreNodeSize: config.IgnoreNodeSize, UpdaterSkipsBudget: config.UpdaterSkipsDisruptionBudget,
	})
	if err != nil {
		return nil, err
	}
	workloads := cluster.NewCache()
	if workloads.Grouping, err = cluster.ParseGrouping(config.GroupPodsBy); err != nil {
		return nil, err
	}
	p, api := &parts{}, rest.CopyConfig(config.Cluster)
	if config.Lease != nil {
		if p.lease, err = leader.New(api, leader.Config(*config.Lease), now); err != nil {
			return nil, err
		}
		api.Wrap(p.lease.Guard)
	}
	c, err := connect(api, config.Namespace)
	if err != nil {
		return nil, err
	}
	limit, burst := rate.Limit(cmp.Or(api.QPS, rest.DefaultQPS)), max(1, cmp.Or(api.Burst, rest.DefaultBurst))
	if limit < 0 {
		limit = rate.Inf
	}

	vpas, counters := &served.Registry{}, telemetry.NewMetrics(config.Version)
	probes := &telemetry.Probes{Clock: now, Timeout: 5 * controller.ReadTimeout(config.Interval)}
	p.loop = controller.New(controller.Config{
		Name: config.Name, Namespace: config.Namespace, IgnoredNamespaces: config.IgnoredNamespaces,
		Options: options, Interval: config.Interval, Workers: config.Workers, Reads: rate.NewLimiter(limit, burst),
		Kube: c.kube, API: c.vpas, Scales: c.scales, Checkpoints: c.store,
		VPAs: vpas, Workloads: workloads, Metrics: counters, Probes: probes, Clock: now,
	})
	p.events = record.NewBroadcaster()
	p.events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.kube.CoreV1().Events("")})
	source := corev1.EventSource{Component: "rightsizer", Host: config.Name}
	p.loop.Events = p.events.NewRecorder(runtime.NewScheme(), source)
	p.writer = writer.New(writer.Config{
		VPAs: vpas, API: c.vpas, Checkpoints: c.store, Reload: p.loop.Reload, Observer: counters, Clock: now,
		Events: p.loop.Events, CreateEvent: c.createEvent, Source: source,
		Limit: limit, Burst: burst, Workers: config.Workers, Interval: config.Interval, CheckpointTimeout: config.CheckpointTimeout,
		KeepOrphans: options.Window(),
	})
	p.loop.Writer, probes.Writes = p.writer, p.writer.Problem
	p.background = append(p.background, p.writer.Run, func(ctx context.Context) {
		wait.UntilWithContext(ctx, func(ctx context.Context) { p.writer.Collect(ctx, config.IgnoredNamespaces) }, config.CollectionInterval)
	})
	if err := errors.Join(p.addSources(&config, api), p.addCreator(&config, c), p.addResizer(&config, api, limit, burst)); err != nil {
		p.events.Shutdown()
		return nil, err
	}
	if !config.KeepStuckPods {
		evictor := evict.New(evict.Config{Evict: c.evict, Report: p.loop.Evicted, Clock: now})
		p.loop.Evict, p.background = evictor.Set, append(p.background, evictor.Run)
	}
	p.handler = telemetry.Handler(probes, &telemetry.Scraper{
		Metrics: counters, VPAs: vpas, Backlog: p.writer.Backlog, Clock: now, PerContainer: !config.NoContainerMetrics,
	}, config.Profiling)
	return p, nil
}

func (c *clients) createEvent(ctx context.Context, event *corev1.Event) error {
	_, err := c.kube.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}

// evict sends one request. client-go would wait out a disruption budget's Retry-After ten times.
func (c *clients) evict(ctx context.Context, eviction *policyv1.Eviction) error {
	return c.kube.CoreV1().RESTClient().Post().Namespace(eviction.Namespace).Resource("pods").Name(eviction.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
}

// addSources gives the loop its live usage, and the backfill if there is a Prometheus.
func (p *parts) addSources(config *Config, api *rest.Config) (err error) {
	if config.Prometheus != nil {
		settings := *config.Prometheus
		settings.Namespace, settings.Observe = config.Namespace, p.loop.Metrics.PrometheusRequest
		prometheus, err := prometheus.New(settings)
		if err != nil {
			return err
		}
		history := backfill.New(backfill.Config{
			Source: prometheus, VPAs: p.loop.VPAs, Workload: p.loop.Workloads.Workload, Loaded: p.loop.Refresh, Clock: p.loop.Clock,
		})
		p.loop.Backfill, p.background = history, append(p.background, history.Run)
		p.background = append(p.background, func(ctx context.Context) { p.loop.FollowSignals(ctx, prometheus) })
		if config.LiveFromPrometheus {
			p.loop.Source = prometheus
			return nil
		}
	}
	if config.External != nil {
		p.loop.Source, err = metricsapi.NewExternal(api, *config.External, p.loop.ExternalPods)
	} else {
		p.loop.Source, err = metricsapi.New(api, config.Namespace)
	}
	return err
}

func (p *parts) addResizer(config *Config, api *rest.Config, limit rate.Limit, burst int) error {
	if config.NoResizes {
		return nil
	}
	api = rest.CopyConfig(api)
	api.QPS, api.RateLimiter = -1, nil // a relief must not wait behind events
	pods, podsErr := coreclient.NewForConfig(api)
	reviews, reviewsErr := authorizationclient.NewForConfig(api)
	p.resizer = resize.New(resize.Config{
		Patch: func(ctx context.Context, namespace string, z engine.Resize) error {
			return podresize.Patch(ctx, pods, namespace, z)
		},
		Review: func(ctx context.Context) (bool, error) { return podresize.Review(ctx, reviews, config.Namespace) },
		Report: p.loop.Resized, Limit: limit, Burst: burst, Workers: config.Workers,
		ReviewInterval: min(max(config.Interval, time.Second), time.Minute),
	})
	// metrics-server has a new sample every 15 seconds at best. The other sources are slower, and may charge for each query.
	p.loop.WatchInterval = 5 * time.Second
	if config.External != nil || config.LiveFromPrometheus {
		p.loop.WatchInterval = 30 * time.Second
	}
	p.loop.Resizer, p.background = p.resizer, append(p.background, p.resizer.Run)
	return errors.Join(podsErr, reviewsErr)
}

func (p *parts) addCreator(config *Config, c *clients) error {
	if !config.CreateVPAs {
		return nil
	}
	selector, err := labels.Parse(config.CreateVPAsSelector)
	if err != nil {
		return fmt.Errorf("the selector of namespaces: %w", err)
	}
	refresh := func(v *served.VPA) { p.loop.Refresh(v, false) }
	creator := autocreate.New(autocreate.Config{
		Recommender: config.Name,
		Covers: func(namespace string, set labels.Set) bool {
			return !slices.Contains(config.IgnoredNamespaces, namespace) && selector.Matches(set)
		},
		VPAs: p.loop.VPAs, Workloads: p.loop.Workloads, Namespace: p.loop.FindNamespace,
		LookUpOwners: func(ctx context.Context) error { return p.loop.Workloads.LookUpOwners(ctx, c.scales) },
		API:          c.vpas, Writer: p.writer, Checkpoints: c.store, Wrote: p.loop.Metrics.Wrote,
		Imported: refresh, Clock: p.loop.Clock, Workers: config.Workers, Interval: config.Interval,
	})
	switcher := modes.New(modes.Config{
		API: c.vpas, Writer: p.writer, Wrote: p.loop.Metrics.Wrote, Evaluate: refresh, Clock: p.loop.Clock, Workers: config.Workers, Interval: config.Interval,
	})
	p.loop.Changed, p.loop.Modes, p.background = creator.Wake, switcher, append(p.background, creator.Run, switcher.Run)
	return nil
}
