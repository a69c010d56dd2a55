package prometheus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rightsizer/rightsizer/internal/kuberules/podname"
	"github.com/rightsizer/rightsizer/internal/promql"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// chunkReader gathers one chunk from several queries.
type chunkReader struct {
	p     *Client
	query HistoryQuery
	span  timeSpan

	series map[containerID]*observed.Series
	marks  []markWindow
	size   int // of the largest answer, in points

	// These are carried from chunk to chunk.
	reached  reachedPeaks
	pods     map[string]podFacts // what kube-state-metrics has told of the last chunk's pods
	failures map[string]int      // in a row, of each optional part
}

// chunkPart reads one kind of fact into a chunk.
type chunkPart struct {
	name     string
	read     func(context.Context) error
	optional bool
}

// partTries is how often an optional part may fail before the rest of the history is read without it.
const partTries = 2

// errOptionalPart asks for the chunk to be read again. Its usage then shows whether
// the whole store is failing, which is an error, or only the part that was optional.
var errOptionalPart = errors.New("an optional part of the history failed")

func (c *chunkReader) read(ctx context.Context) ([]observed.Series, error) {
	c.series = map[containerID]*observed.Series{}
	onlyPeaks := c.query.Peaks == OnlyPeaks
	finding := []chunkPart{{name: "marks", read: c.readMarks, optional: !onlyPeaks}}
	if !onlyPeaks {
		finding = slices.Insert(finding, 0, chunkPart{name: "usage", read: c.readUsage}, chunkPart{name: "kills", read: c.readKills, optional: true})
	}
	finding = append(finding, chunkPart{name: "kills of children", read: c.readChildKills, optional: true})
	if err := c.readParts(ctx, finding); err != nil || len(c.series) == 0 {
		return nil, err
	}
	err := c.readParts(ctx, []chunkPart{
		{name: "twins", read: c.checkTwins, optional: true},
		{name: "owners", read: c.readOwners, optional: true},
		{name: "pod labels", read: c.readPodLabels, optional: true},
		{name: "configured labels", read: c.readConfiguredLabels, optional: true},
		{name: "short runs", read: c.readShortRuns, optional: true},
		{name: "requests and limits", read: c.readProvisioned, optional: true},
		{name: "peaks", read: c.readPeaks, optional: !onlyPeaks},
		{name: "disk reads", read: c.readDiskReads, optional: true},
		{name: "caches", read: c.readCaches, optional: true},
		{name: "throttling", read: c.readThrottling, optional: true},
		{name: "throttled limits", read: c.readThrottledLimits, optional: true},
		{name: "evidence of kills", read: c.noteKillsRead, optional: true},
	})
	if err != nil {
		return nil, err
	}
	all := make([]observed.Series, 0, len(c.series))
	for _, id := range slices.SortedFunc(maps.Keys(c.series), containerID.compare) {
		all = append(all, *c.series[id])
	}
	return all, nil
}

func (c *chunkReader) readParts(ctx context.Context, parts []chunkPart) error {
	for _, part := range parts {
		if c.gaveUp(part.name) {
			continue
		}
		err := part.read(ctx)
		if err == nil {
			c.failures[part.name] = 0
			continue
		}
		if !part.optional || isManyClusters(err) || ctx.Err() != nil {
			return err
		}
		c.failures[part.name]++
		return errOptionalPart
	}
	return nil
}

func (c *chunkReader) gaveUp(part string) bool { return c.failures[part] >= partTries }

// containerOf takes the namespace from the query, since a gateway may map it to another.
func (c *chunkReader) containerOf(labels map[string]string) containerID {
	id := c.p.containerOf(labels)
	id.namespace = c.query.Namespace
	return id
}

func (c *chunkReader) container(pod, container string) *observed.Series {
	id := containerID{namespace: c.query.Namespace, pod: pod, container: container}
	if c.series[id] == nil {
		c.series[id] = &observed.Series{Namespace: id.namespace, Pod: pod, Container: container}
	}
	return c.series[id]
}

// prefixes returns how the names begin that the wanted workloads can give, or nil if they can give any.
func (c *chunkReader) prefixes() (prefixes []string) {
	for _, w := range c.query.Workloads {
		prefix, ok := podname.Prefix(w.Kind, w.Name)
		if !ok {
			return nil
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes
}

// named matches, in a label, the names that the wanted workloads can give.
func (c *chunkReader) named(label string) []promql.Matcher {
	return startsWith(label, c.prefixes())
}

// longestMatcher keeps a query, which may repeat it for init containers, within the 16 KiB that VictoriaMetrics takes.
const longestMatcher = 7000

// startsWith matches every name if there are no prefixes, or too many for a query.
func startsWith(label string, prefixes []string) []promql.Matcher {
	if matcher := promql.StartsWith(label, prefixes); prefixes != nil && len(matcher.String()) <= longestMatcher {
		return []promql.Matcher{matcher}
	}
	return nil
}

// fitting cuts names into batches that take no more than so many bytes in a query.
func fitting(names []string, most int) (batches [][]string) {
	size := 0
	for _, name := range names {
		length := len(name) + 2*strings.Count(name, ".") + 1 // a dot is escaped twice
		if size += length; batches == nil || size > most {
			batches, size = append(batches, nil), length
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], name)
	}
	return batches
}

// namesLength is how many bytes of names a query lists. It keeps the query short enough for a GET.
const namesLength = 1500

// these matches some names: exactly if they are few, and otherwise among all that the wanted workloads can give.
func (c *chunkReader) these(names []string) nameMatchers {
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(strings.Join(names, "%7C")) <= namesLength {
		return oneOf(names)
	}
	return c.named
}

func (c *chunkReader) checkTwins(ctx context.Context) error {
	return c.p.checkTwins(ctx, c.p.cadvisor(c.p.memory, c.query.Namespace).With(c.named(c.p.config.PodLabel)...), c.span.to)
}

func (c *chunkReader) readProvisioned(ctx context.Context) error {
	if !c.query.Provisioned {
		return nil
	}
	for i, metric := range []string{requestsMetric, limitsMetric} {
		found, err := c.present(ctx, c.named, metric, []string{"pod", "container", "resource"}, promql.OneOf("resource", []string{"cpu", "memory"}))
		if err != nil {
			return err
		}
		for _, f := range found {
			s := c.series[containerID{namespace: c.query.Namespace, pod: f.Labels["pod"], container: f.Labels["container"]}]
			if s == nil {
				continue
			}
			field := [2]*float64{&s.MemoryRequest, &s.MemoryLimit}[i]
			if f.Labels["resource"] == "cpu" {
				field = [2]*float64{&s.CPURequest, &s.CPULimit}[i]
			}
			*field = max(*field, f.Points[0].value)
		}
	}
	return nil
}
