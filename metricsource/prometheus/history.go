package prometheus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rightsizer/rightsizer/internal/promql"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// HistoryQuery asks for the past usage of one namespace.
type HistoryQuery struct {
	Namespace string
	// From and To are rounded down to whole steps since 1970.
	From, To time.Time
	// Workloads, if any, spares the server the pods that none of them can have
	// named. Others may still come.
	Workloads []observed.Workload
	// NewestFirst reverses the order of the chunks.
	NewestFirst bool
	// Provisioned also reads requests, limits and file caches.
	Provisioned bool
	// Peaks also reads the peaks that cgroups' high-water marks show.
	Peaks PeakQuery
}

// A chunk's length follows the data, toward chunkPoints. That bounds our
// memory, and maxSteps the samples that the server reads for one series.
const (
	chunkPoints = 100_000
	firstSteps  = 144
	maxSteps    = 1008
)

// Namespaces lists those that had containers between two times, sorted.
func (p *Client) Namespaces(ctx context.Context, from, to time.Time) ([]string, error) {
	if err := p.checkSeries(ctx, from); err != nil {
		return nil, err
	}
	memory := p.cadvisor(p.memory, p.config.Namespace)
	names, err := p.api.labelValues(ctx, p.config.NamespaceLabel, memory.String(), from, to)
	if len(names) == 0 || err != nil { // the store may have no label API, so read the samples
		q := expression{function: "max_over_time", sources: []seriesSource{{series: memory, name: p.config.PodLabel}}, once: true}
		q.by = []string{p.config.NamespaceLabel}
		var found []timeSeries
		found, err = p.fetch(ctx, q, timeSpan{from: from.Truncate(time.Hour), to: to.Truncate(time.Hour).Add(time.Hour), step: time.Hour}, promql.Shard{})
		for _, f := range found {
			names = append(names, f.Labels[p.config.NamespaceLabel])
		}
	}
	for i := range names {
		names[i] = strings.ToLower(names[i])
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// History hands the past to emit in chunks that follow one another without gap
// or overlap, and stops at the first error. A chunk is whole or not emitted, so
// a caller that notes how far it got can go on from there.
//
// Only usage is needed. If the store gives that and keeps failing the queries for kills,
// owners or peaks, those are left out, and each series says so.
func (p *Client) History(ctx context.Context, q HistoryQuery, emit func(observed.Chunk) error) error {
	if q.Namespace == "" {
		return errors.New("reading history: no namespace was given")
	}
	step := p.config.HistoryStep
	floor := func(t time.Time) time.Time { return time.Unix(t.Unix()-t.Unix()%int64(step.Seconds()), 0) }
	rest := timeSpan{floor(q.From), floor(q.To), step}
	if rest.steps() < 1 {
		return nil
	}
	// A short range can be empty with nothing amiss, so the check looks further back.
	if err := p.checkSeries(ctx, rest.from.Add(-p.config.HistoryLength)); err != nil {
		return err
	}
	reached, failures := reachedPeaks{}, map[string]int{}
	var pods map[string]podFacts
	for steps, most := firstSteps, maxSteps; rest.steps() > 0; {
		steps = min(steps, most, rest.steps())
		span, next := rest.cut(steps)
		if q.NewestFirst {
			next, span = rest.cut(rest.steps() - steps)
		}
		chunk := &chunkReader{p: p, query: q, span: span, reached: maps.Clone(reached), failures: failures, pods: pods}
		series, err := chunk.read(ctx)
		switch {
		case errors.Is(err, errOptionalPart):
			continue
		case isRefused(err) && steps > fewSteps:
			most = max(steps/3, fewSteps)
			continue
		case err != nil:
			return err
		}
		if pods = chunk.pods; q.NewestFirst {
			reached = chunk.reached
		}
		if err := emit(observed.Chunk{From: span.from, To: span.to, Series: series}); err != nil {
			return err
		}
		rest, steps = next, max(steps*chunkPoints/max(chunk.size, 1), fewSteps)
	}
	return nil
}
