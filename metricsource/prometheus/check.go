package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rightsizer/rightsizer/internal/promql"
)

// checkSeries fails if one of the usage metrics has had no container's series
// since from. It adds matchers one by one, to name the one that is to blame.
func (p *Client) checkSeries(ctx context.Context, from time.Time) error {
	if p.hasSeries.Load() {
		return nil
	}
	for _, metric := range []promql.Selector{p.memory, p.cpu} {
		var failure error
		for _, try := range []struct {
			series promql.Selector
			fix    string
		}{
			{p.cadvisor(metric, ""), "check --prometheus-cadvisor-job-name, or leave it out to read any job"},
			{metric.With(p.containers()...).With(p.selector...), "check --prometheus-selector"},
			{metric.With(p.containers()...), "check --container-namespace-label, --container-pod-name-label and --container-name-label, " +
				"or leave them out to use namespace, pod and container"},
			{metric, "have it scrape the kubelets' /metrics/cadvisor, " +
				"and check any tenant's --prometheus-header, --history-cpu-metric and --history-memory-metric"},
		} {
			found, err := p.exists(ctx, from, try.series)
			if found {
				break
			}
			if err != nil {
				return err
			}
			failure = &Error{NoSeries, fmt.Sprintf("%s has no series %s", p.api.name, try.series), try.fix}
		}
		if failure != nil {
			return failure
		}
	}
	p.hasSeries.Store(true)
	return nil
}

// longestRange is less than the 32 days that Amazon's and Azure's stores let a query span.
const longestRange = 30 * 24 * time.Hour

// exists reports whether any of the series has had a sample since from. It uses no label API, which some
// stores lack and others answer without heeding the matchers.
func (p *Client) exists(ctx context.Context, from time.Time, series ...promql.Selector) (bool, error) {
	found, err := p.search(ctx, from, func(window time.Duration) string {
		var parts []string
		for _, s := range series {
			parts = append(parts, "count("+s.Over("max_over_time", window)+")")
		}
		return strings.Join(parts, " or ")
	})
	if isRefused(err) {
		return true, nil // too many to count are not none
	}
	return found, err
}

// search reports whether a query has a result for any window since from. The windows grow as they
// go back, so that a series that is there now costs little to find.
func (p *Client) search(ctx context.Context, from time.Time, query func(window time.Duration) string) (bool, error) {
	for to, window := time.Now(), 5*time.Minute; to.After(from); to, window = to.Add(-window), min(24*window, longestRange) {
		if found, err := p.api.instant(ctx, query(min(window, to.Sub(from))), to); len(found) > 0 || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}

func (p *Client) historyStart() time.Time { return time.Now().Add(-p.config.HistoryLength) }

// Check fails if the server cannot be queried, or has no container's usage.
func (p *Client) Check(ctx context.Context) error { return p.checkSeries(ctx, p.historyStart()) }

// MissingSeries is a metric that a store lacks, and that history is less complete without.
type MissingSeries struct {
	Metric string
	Effect string // what is lost without it
	Fix    string
}

// Missing lists the optional metrics that the store lacks, or fails to answer for. Its error is that of Check.
func (p *Client) Missing(ctx context.Context) ([]MissingSeries, error) {
	if err := p.Check(ctx); err != nil {
		return nil, err
	}
	const (
		kubeState    = "scrape kube-state-metrics, and keep this metric on any allow list"
		cadvisor     = "keep this metric of cAdvisor on any allow list"
		noPeaks      = "memory peaks between two scrapes are not seen"
		noCaches     = "patch may cut into a file cache that is in use"
		noThrottling = "CPU throttling is not seen, so a limit that throttles is neither raised nor named"
		withLimits   = cadvisor + "; only containers with a CPU limit have it"
		byName       = "deleted pods are matched to their workloads by name alone"
	)
	var missing []MissingSeries
	note := func(m MissingSeries, found bool, err error) {
		if err != nil {
			m.Fix = err.Error()
		}
		if !found || err != nil {
			missing = append(missing, m)
		}
	}
	lacks, err := p.findLackingKillMetric(ctx)
	note(MissingSeries{Metric: cmp.Or(lacks, lastReasonMetric), Effect: "past OOM kills are not counted", Fix: kubeState}, lacks == "", err)
	lacksEnded, err := p.lacksEndedReason(ctx)
	note(MissingSeries{Metric: reasonMetric, Effect: "the OOM kills of Jobs are unknown", Fix: kubeState}, !lacksEnded, err)
	for _, m := range []MissingSeries{
		{Metric: podOwnerMetric, Effect: byName, Fix: kubeState},
		{Metric: "kube_replicaset_owner", Effect: "deleted ReplicaSets are matched to their workloads by name alone", Fix: kubeState},
		{Metric: limitsMetric, Effect: "a past OOM kill counts at the usage last seen, not at its limit, and past throttling not at all", Fix: kubeState},
		{Metric: markMetric, Effect: noPeaks, Fix: cadvisor + "; with cgroup v2 it needs Linux 5.19"},
		{Metric: cacheMetric, Effect: noPeaks + ", and " + noCaches, Fix: cadvisor},
		{Metric: startTimeMetric, Effect: "memory peaks at a container's start are not seen", Fix: cadvisor},
		{Metric: oomEventsMetric, Effect: "OOM kills of child processes are not counted", Fix: cadvisor},
		{Metric: diskReadsMetric, Effect: "a lower limit is judged without disk reads, and " + noCaches, Fix: cadvisor},
		{Metric: diskBytesMetric, Effect: noCaches, Fix: cadvisor},
		{Metric: anonymousMetric, Effect: noCaches, Fix: cadvisor},
		{Metric: periodsMetric, Effect: noThrottling, Fix: withLimits},
		{Metric: throttledMetric, Effect: noThrottling, Fix: withLimits},
	} {
		found, err := p.exists(ctx, p.historyStart(), p.anywhere(m.Metric))
		note(m, found, err)
	}
	return missing, ctx.Err()
}
