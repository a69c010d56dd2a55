package engine

import (
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// scrapeLag is how much older than their span says the scrapes behind live signals may be.
const scrapeLag = time.Minute

// AddSignals takes in the latest signals of a pod's container. They are dated by its samples.
func (e *Engine) AddSignals(pod, container string, s observed.Signals) {
	r := e.Record(container)
	if r == nil {
		return
	}
	replica := r.replicas.find(ReplicaID(pod))
	if replica == nil {
		return
	}
	if s.ReadsKnown && s.Reads >= 0 && s.Reads < math.MaxFloat32 {
		replica.reads = float32(s.Reads)
	}
	s.Time, s.ReadsKnown = r.history.Last(), s.ReadsKnown && !r.onTrial
	if s.Time.Add(-s.Span-scrapeLag).Unix() >= int64(replica.steadySince) {
		s.CPULimit = float64(replica.cpuLimit) / 1000
	}
	r.addSignals(&s, float64(replica.recent[resource.CPU])/1000, scrapeLag)
}

// addPastSignals takes in those of stored history. A pod's start is left out, as it is from live ones.
func (r *Record) addPastSignals(load *Load, series *observed.Series) {
	after := func(t time.Time) int {
		i, _ := slices.BinarySearchFunc(series.Points, t.Add(time.Second), func(p observed.Point, t time.Time) int { return p.Time.Compare(t) })
		return i
	}
	for _, s := range series.Signals {
		from := s.Time.Add(-s.Span)
		if after(from.Add(load.Step)) == 0 {
			continue
		}
		var cores, points float64
		for _, point := range series.Points[after(from):after(s.Time)] {
			if point.CPU >= 0 {
				cores, points = cores+point.CPU, points+1
			}
		}
		r.addSignals(&s, cores/max(points, 1), s.Span)
	}
	for _, c := range series.Caches {
		if cache := sizing.NewCache(c.Bytes, c.Anonymous, c.Reads, c.ReadBytes); cache.Least > ptr.Deref(r.cache, sizing.Cache{}).Least {
			r.cache = &cache
		}
	}
}

// addSignals is the one way into a history for signals, which stand for so long a time at so many cores.
func (r *Record) addSignals(s *observed.Signals, cores float64, counts time.Duration) {
	if s.ReadsKnown {
		r.history.AddReads(s.Time, s.Reads*counts.Seconds(), cores*counts.Seconds())
	}
	r.history.AddThrottling(r.settings, s.Time, int64(math.Round(s.CPULimit*1000)), s.Periods, s.Throttled)
}

// diskReads returns a replica's reads, and the usual ones for each second of CPU. Both are 0 while nothing is known to be usual.
func (r *Record) diskReads(of *replica) (reads, usual float64) {
	usual, known := r.history.UsualReads()
	if !known {
		return 0, 0
	}
	return float64(of.reads), usual
}

// cacheOf returns the file cache that a template's limit must leave. A run that has read its files once is done with them.
func (w *workload) cacheOf(m *member) sizing.Cache {
	cache := ptr.Deref(m.record.cache, sizing.Cache{})
	if w.runsToEnd() && !cache.Reread {
		return sizing.Cache{}
	}
	return cache
}
