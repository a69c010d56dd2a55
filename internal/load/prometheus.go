package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/metricsource/observed"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

const (
	// mostCandidates bounds the Services that are tried, and probeTimeout the wait for each.
	mostCandidates = 4
	probeTimeout   = 20 * time.Second
	// namespacesAtOnce bounds the load on the server.
	namespacesAtOnce = 3
)

func (in *Inventory) readPrometheus(ctx context.Context) error {
	store, err := in.openPrometheus(ctx)
	if store == nil {
		return err
	}
	byNamespace := map[string][]*Workload{}
	for _, w := range in.all {
		byNamespace[w.Ref.Namespace] = append(byNamespace[w.Ref.Namespace], w)
	}
	var group errgroup.Group
	var mu sync.Mutex
	var failed, killsUnread []string
	group.SetLimit(namespacesAtOnce)
	var namespaces []string
	for _, w := range in.Workloads {
		namespaces = append(namespaces, w.Ref.Namespace)
	}
	namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces)))
	for i, namespace := range namespaces {
		group.Go(func() error {
			in.progress(fmt.Sprintf("Reading Prometheus: namespace %d of %d", i+1, len(namespaces)))
			killsRead, err := in.readHistory(ctx, store, byNamespace[namespace])
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failed = append(failed, namespace)
			} else if !killsRead {
				killsUnread = append(killsUnread, namespace)
			}
			return err
		})
	}
	err = group.Wait()
	if killsUnread != nil {
		reason := fmt.Errorf("it gave no restarts and reasons from kube-state-metrics for some or all of the history of %d of %d namespaces, such as %s",
			len(killsUnread), len(namespaces), slices.Min(killsUnread))
		in.note("past OOM kills in Prometheus", reason, "memory may be sized below a limit that has killed; rightsizer doctor names the series")
	}
	if err != nil {
		return fmt.Errorf("%d of %d namespaces failed, such as %s: %w", len(failed), len(namespaces), failed[0], err)
	}
	return nil
}

// openPrometheus returns the given server, or the first one in the cluster that
// has containers' usage. If none is given or found, that alone is no error
// unless there is no other source.
func (in *Inventory) openPrometheus(ctx context.Context) (*prometheus.Client, error) {
	config := in.asked.Prometheus
	if config.Address != "" {
		if address, err := url.Parse(config.Address); err == nil {
			in.Prometheus = address.Host // the rest may hold a secret
		}
		return in.probe(ctx, config)
	}
	services, err := in.findPrometheus(ctx)
	if err != nil {
		in.note("services", err, "Prometheus is not looked for; --prometheus-address names one")
	}
	if len(services) == 0 && len(in.asked.Sources) == 1 {
		return nil, errors.New("no Service has a well-known Prometheus label: pass --prometheus-address")
	}
	// The API server takes the kubeconfig's credentials, and must not be sent any that were meant for Prometheus.
	config.Username, config.Password, config.BearerToken, config.BearerTokenFile = "", "", "", ""
	config.SignIn, config.Headers = nil, config.Headers.Clone()
	config.Headers.Del("Authorization")
	direct := rest.CopyConfig(in.config)
	direct.WrapTransport = nil // the reader retries by itself, and splits a query that timed out instead
	if config.Transport, err = rest.TransportFor(direct); err != nil {
		return nil, err
	}
	var first error
	for _, s := range services[:min(len(services), mostCandidates)] {
		config.Address, in.Prometheus = s.url, "Service "+s.name
		store, err := in.probe(ctx, config)
		if err == nil {
			return store, nil
		}
		first = cmp.Or(first, fmt.Errorf("found Service %s, which needs permission to get services/proxy, but %w", s.name, err))
	}
	return nil, first
}

func (in *Inventory) probe(ctx context.Context, config prometheus.Config) (*prometheus.Client, error) {
	store, err := prometheus.New(config)
	if err != nil {
		return nil, err
	}
	if config.Transport != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, probeTimeout)
		defer cancel()
	}
	if err := store.Check(ctx); err != nil {
		return nil, err
	}
	return store, nil
}

// readHistory adds a namespace's history to its selected workloads. If a part cannot
// be read they keep none of it, since that part may hold the peak. killsRead is false if a kill could have gone unseen.
func (in *Inventory) readHistory(ctx context.Context, store *prometheus.Client, workloads []*Workload) (killsRead bool, err error) {
	var attribution cluster.Attribution
	loads, hoursBefore := make([]engine.Load, len(workloads)), make([]map[string]int, len(workloads))
	for i, w := range workloads {
		attribution.Add(&w.Workload)
		if w.selected {
			loads[i] = engine.Load{Step: store.HistoryStep(), Now: in.Now, OldestFirst: true, Unsized: true}
			if err := w.History.open(); err != nil {
				return false, err
			}
			hoursBefore[i] = sampledHours(w.History.opened.Engine)
		}
	}
	query := prometheus.HistoryQuery{
		Namespace: workloads[0].Ref.Namespace, From: in.Now.Add(-store.HistoryLength()), To: in.Now,
		Peaks: prometheus.HighestPeaks, Provisioned: true,
	}
	killsRead = true
	err = store.History(ctx, query, func(chunk observed.Chunk) error {
		for i, series := range attribution.Split(chunk.Series) {
			if w := workloads[i]; w.selected {
				w.History.opened.AddHistory(&loads[i], chunk, series)
				w.countThrottling(series)
				killsRead = killsRead && !slices.ContainsFunc(series, func(s *observed.Series) bool { return !s.KillsRead })
			}
		}
		return nil
	})
	for i, w := range workloads {
		if !w.selected {
			continue
		}
		if err != nil {
			w.History.opened = nil
			continue
		}
		w.History.checkpoints = nil // the engine has them
		for container, hours := range sampledHours(w.History.opened.Engine) {
			if before := hoursBefore[i][container]; hours-before > before {
				usage := w.History.usage[container]
				usage.Source = FromPrometheus
				w.History.usage[container] = usage
			}
		}
	}
	return killsRead, err
}

// sampledHours returns how many hours have a sample, by container.
func sampledHours(e *engine.Engine) map[string]int {
	hours := map[string]int{}
	for _, record := range e.Records() {
		hours[record.Name()] = record.Seen().Hours
	}
	return hours
}

// countThrottling adds up the periods of the present pods, since an earlier one may have had another limit.
func (w *Workload) countThrottling(series []*observed.Series) {
	for _, s := range series {
		if len(s.Signals) == 0 || !w.runs(s.Pod) {
			continue
		}
		usage := w.History.usage[s.Container]
		for _, signals := range s.Signals {
			usage.Periods += signals.Periods * signals.Span.Seconds()
			usage.Throttled += min(signals.Throttled, signals.Periods) * signals.Span.Seconds()
		}
		if usage.Periods > 0 {
			w.History.usage[s.Container] = usage
		}
	}
}
