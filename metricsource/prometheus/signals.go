package prometheus

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/internal/promql"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

const (
	diskReadsMetric = "container_fs_reads_total"
	diskBytesMetric = "container_fs_reads_bytes_total"
	anonymousMetric = "container_memory_rss"
	periodsMetric   = "container_cpu_cfs_periods_total"
	throttledMetric = "container_cpu_cfs_throttled_periods_total"

	// diskHistory is how much of a history's end is searched for disk reads. Older ones would weigh nothing.
	diskHistory = 24 * time.Hour
)

// signal is a counter of cAdvisor, and the field that takes its rate.
type signal struct {
	metric string
	set    func(s *observed.Signals, rate float64)
}

var (
	// Of several devices the busiest counts, since a sum would count a logical volume's reads again at its disk.
	diskReads = signal{diskReadsMetric, func(s *observed.Signals, rate float64) { s.Reads, s.ReadsKnown = rate, true }}
	periods   = signal{periodsMetric, func(s *observed.Signals, rate float64) { s.Periods = rate }}
	throttled = signal{throttledMetric, func(s *observed.Signals, rate float64) { s.Throttled = rate }}
)

func (p *Client) signalQuery(of signal, namespace string) expression {
	return p.usageQuery("rate", p.cadvisor(promql.Selector{Metric: of.metric, Matchers: p.memory.Matchers}, namespace))
}

// Signals emits each container's signals of the last minutes. If a query fails, it emits the others and returns that error.
func (p *Client) Signals(ctx context.Context, emit func(observed.LiveSignals)) (failure error) {
	now := time.Now().Truncate(time.Second)
	found := map[containerID]observed.Signals{}
	for _, of := range []signal{diskReads, periods, throttled} {
		series, err := p.latest(ctx, p.signalQuery(of, p.config.Namespace), now, rateWindow)
		if err != nil {
			failure = err
			continue
		}
		for _, s := range series {
			id := p.containerOf(s.Labels)
			signals := found[id]
			of.set(&signals, s.Points[0].value)
			found[id] = signals
		}
	}
	for id, signals := range found {
		signals.Time, signals.Span = now, rateWindow
		emit(observed.LiveSignals{Namespace: id.namespace, Pod: id.pod, Container: id.container, Signals: signals})
	}
	return failure
}

// readSignal adds one signal from a time on to the containers that have usage, for each of the windows in which peaks are searched.
func (c *chunkReader) readSignal(ctx context.Context, of signal, from time.Time) error {
	found, err := c.byWindow(ctx, c.p.signalQuery(of, c.query.Namespace).only(c.named), from, c.span.to)
	for _, f := range found {
		s := c.series[c.containerOf(f.Labels)]
		for i := 0; s != nil && i < len(f.Points); i++ {
			of.set(signalsAt(s, f.Points[i].at), f.Points[i].value)
		}
	}
	return err
}

// signalsAt finds or adds the signals of the window that ends at a time.
func signalsAt(s *observed.Series, at int64) *observed.Signals {
	end := time.Unix(at, 0)
	i, found := slices.BinarySearchFunc(s.Signals, end, func(s observed.Signals, end time.Time) int { return s.Time.Compare(end) })
	if !found {
		s.Signals = slices.Insert(s.Signals, i, observed.Signals{Time: end, Span: end.Sub(end.Add(-time.Second).Truncate(peakWindow))})
	}
	return &s.Signals[i]
}

// diskSpan returns the part of the chunk for which disk reads are wanted. It may have no step.
func (c *chunkReader) diskSpan() timeSpan {
	_, recent := c.span.cut(min(max(int(c.query.To.Add(-diskHistory).Sub(c.span.from)/c.span.step), 0), c.span.steps()))
	return recent
}

func (c *chunkReader) readDiskReads(ctx context.Context) error {
	if c.query.Peaks == OnlyPeaks || c.diskSpan().steps() == 0 {
		return nil
	}
	return c.readSignal(ctx, diskReads, c.diskSpan().from)
}

func (c *chunkReader) readThrottling(ctx context.Context) error {
	if c.query.Peaks == OnlyPeaks {
		return nil
	}
	for _, of := range []signal{periods, throttled} {
		if err := c.readSignal(ctx, of, c.span.from); err != nil {
			return err
		}
	}
	return nil
}

// readThrottledLimits adds the CPU limits at which containers were throttled. A window with a resize gets the lower one.
func (c *chunkReader) readThrottledLimits(ctx context.Context) error {
	pods := map[string]bool{}
	for _, s := range c.series {
		if slices.ContainsFunc(s.Signals, func(s observed.Signals) bool { return s.Throttled > 0 }) {
			pods[s.Pod] = true
		}
	}
	if len(pods) == 0 || c.gaveUp("owners") {
		return nil
	}
	q, err := c.kubeQuery(ctx, kubeStateQuery{
		function: "min_over_time", metric: limitsMetric, matchers: []promql.Matcher{promql.Is("resource", "cpu")}, by: []string{"pod", "container"},
	})
	if err != nil {
		return err
	}
	found, err := c.byWindow(ctx, q.only(c.these(slices.Collect(maps.Keys(pods)))), c.span.from, c.span.to)
	for _, f := range restoreLabels(found) {
		s := c.series[containerID{namespace: c.query.Namespace, pod: f.Labels["pod"], container: f.Labels["container"]}]
		for i := 0; s != nil && i < len(s.Signals); i++ {
			if limit, known := f.Points.valueAt(s.Signals[i].Time.Unix()); known && s.Signals[i].Throttled > 0 {
				s.Signals[i].CPULimit = limit
			}
		}
	}
	return err
}

// readCaches adds the file cache of each run of a container that has read from disk.
func (c *chunkReader) readCaches(ctx context.Context) error {
	if !c.query.Provisioned || c.diskSpan().steps() == 0 {
		return nil
	}
	var highest [4]map[instanceID]float64
	for i, metric := range [...]string{diskBytesMetric, diskReadsMetric, cacheMetric, anonymousMetric} {
		q := c.instanceQuery("max_over_time", metric).only(c.named)
		q.once = true
		found, err := c.p.fetch(ctx, q, c.diskSpan(), promql.Shard{})
		if err != nil || len(found) == 0 {
			return err
		}
		highest[i] = map[instanceID]float64{}
		for _, f := range found {
			id := c.instanceOf(f.Labels)
			highest[i][id] = max(highest[i][id], f.Points[0].value)
		}
	}
	for id, bytes := range highest[0] {
		if s := c.series[id.containerID]; s != nil && bytes > 0 {
			s.Caches = append(s.Caches, observed.Cache{ReadBytes: bytes, Reads: highest[1][id], Bytes: highest[2][id], Anonymous: highest[3][id]})
		}
	}
	return nil
}
