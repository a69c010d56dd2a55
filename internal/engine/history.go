package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// Missing returns the parts of a range that the record has neither sampled nor loaded, oldest first.
func (r *Record) Missing(from, to time.Time) []sizing.Span { return r.history.Missing(from, to) }

// Cover notes that a range has been loaded for every sized container, whether or not it held samples.
func (e *Engine) Cover(from, to time.Time) {
	for _, r := range e.records {
		if r.Sized() {
			r.history.Cover(from, to)
		}
	}
}

// Load is one reading of stored history into one engine.
type Load struct {
	Step time.Duration // between the points
	Now  time.Time
	// OldestFirst tells that the chunks come in that order. Restarts can then be told from them, which shows leaks.
	OldestFirst bool
	// Unsized also loads the containers whose policy has mode Off, for their usage alone.
	Unsized bool

	started map[instance]time.Time // when each pod's present container was first seen
}

type instance struct{ pod, container string }

// AddHistory adds the workload's series of a chunk, and notes the chunk as loaded. Only time that a
// record has not seen counts, so that a checkpoint and Prometheus add up and nothing counts twice.
// It reports whether any of the chunk was missing.
func (e *Engine) AddHistory(load *Load, chunk observed.Chunk, series []*observed.Series) (progress bool) {
	if len(series) > 0 {
		e.followTarget()
	}
	for _, r := range e.records {
		if wanted := r.Sized() || load.Unsized && r.active; !wanted {
			continue
		}
		missing := r.history.Missing(chunk.From, chunk.To)
		progress = progress || len(missing) > 0
		var evidence chunkEvidence
		for _, s := range series {
			if s.Container == r.name {
				evidence.add(s, e.addSeries(r, load, s, missing), r.replicas.find(ReplicaID(s.Pod)) != nil)
				r.addPeaks(s)
				r.addPastSignals(load, s)
			}
		}
		r.blind.note(evidence, chunk.To)
		if e.scaled {
			r.addTotals(load, series)
		}
		r.history.Cover(chunk.From, chunk.To)
		e.measureKills(r)
	}
	return progress
}

// addTotals adds up the pods' usage at each step. Like peaks, totals count in time that has been seen too.
func (r *Record) addTotals(load *Load, series []*observed.Series) {
	totals := map[int64]total{}
	for _, s := range series {
		for i := 0; i < len(s.Points) && s.Container == r.name; i++ {
			point := &s.Points[i]
			sum := totals[point.Time.Unix()]
			sum.add(sizing.Counted(point.CPU, point.Memory))
			totals[point.Time.Unix()] = sum
		}
	}
	for _, t := range slices.Sorted(maps.Keys(totals)) {
		if at, sum := time.Unix(t, 0), totals[t]; !r.history.Forgot(at.Add(time.Second-load.Step), at) {
			r.history.AddTotal(r.settings, at, sum.amounts())
		}
	}
}

// AddKills counts the kills in stored history that no pod's status shows, in time that has been seen too. It reports whether any was new.
func (e *Engine) AddKills(load *Load, series []*observed.Series) (changed bool) {
	for _, s := range series {
		r := e.Record(s.Container)
		if r == nil || !r.Sized() {
			continue
		}
		before := r.history.Revision()
		for _, kill := range s.Kills {
			e.addPastKill(r, load, s.Pod, kill)
		}
		changed = changed || r.history.Revision() != before
	}
	return changed
}

// AddPeaks counts the peaks that cgroups' high-water marks showed. Live samples miss them, so they
// count in time that has been seen too. Adding a peak again changes nothing. It reports whether any was new.
func (e *Engine) AddPeaks(series []*observed.Series) (changed bool) {
	for _, s := range series {
		if len(s.Peaks) > 0 {
			e.followTarget()
		}
		if r := e.Record(s.Container); r != nil && r.Sized() {
			changed = r.addPeaks(s) || changed
		}
	}
	return changed
}

func (r *Record) addPeaks(s *observed.Series) (changed bool) {
	before := r.history.Revision()
	for _, peak := range s.Peaks {
		if r.history.AddPeak(peak.Time, peak.Memory, peak.Start) {
			r.journal.Observe(peak.Time, int64(peak.Memory), int64(s.MemoryLimit))
		}
	}
	return r.history.Revision() != before
}

// PeaksRead returns the time up to which peaks have been read for every sized container, within a window.
// At the first call for a container, that is the start of what it has seen: loading what is missing reads peaks too.
func (e *Engine) PeaksRead(window sizing.Span) time.Time {
	earliest := window.To.Unix()
	for _, r := range e.records {
		if !r.Sized() {
			continue
		}
		if r.peaksRead == 0 {
			r.peaksRead = window.From.Unix()
			if missing := r.Missing(window.From, window.To); len(missing) > 0 && missing[0].From.Equal(window.From) {
				r.peaksRead = missing[0].To.Unix()
			}
		}
		earliest = min(earliest, r.peaksRead)
	}
	return kuberules.Later(time.Unix(earliest, 0), window.From)
}

// CoverPeaks notes that peaks have been read up to a time. The next checkpoint takes that along, but none is written for it.
func (e *Engine) CoverPeaks(to time.Time) {
	for _, r := range e.records {
		if r.Sized() && r.peaksRead != 0 {
			r.peaksRead = to.Unix()
		}
	}
}

// addSeries returns how many of the series' points were new.
func (e *Engine) addSeries(r *Record, load *Load, s *observed.Series, missing []sizing.Span) (counted int) {
	key := instance{s.Pod, s.Container}
	sample := sizing.Sample{Backfill: true, Started: load.started[key]}
	if e.hasRuns() {
		sample.Run = kuberules.RunID(cmp.Or(s.Job(), s.Pod))
	}
	kills, replica := s.Kills, r.replicas.find(ReplicaID(s.Pod))
	for _, point := range s.Points {
		for ; len(kills) > 0 && kills[0].Time.Before(point.Time); kills = kills[1:] {
			e.addPastKill(r, load, s.Pod, kills[0])
			sample.Started = time.Time{}
		}
		if load.OldestFirst && sample.Started.IsZero() {
			sample.Started = point.Time
		}
		if sample.Time, sample.Span = unseenPart(missing, point.Time, load.Step); sample.Span > 0 {
			sample.CPU, sample.Memory = point.CPU, point.Memory
			r.history.Add(r.settings, sample)
			counted++
		}
		// The means of replicas are not stored, and a day's peak can be told twice.
		if !r.history.Forgot(point.Time.Add(time.Second-load.Step), point.Time) {
			millicores, bytes := sizing.Counted(point.CPU, point.Memory)
			replica.add(r.settings, &sizing.Sample{Span: load.Step, CPU: point.CPU, Memory: bytes, Backfill: true}, millicores > 0 || point.CPU == 0, bytes > 0)
			if bytes > 0 {
				r.journal.Observe(point.Time.Add(-time.Second), int64(bytes), int64(s.MemoryLimit))
			}
		}
	}
	for _, kill := range kills {
		e.addPastKill(r, load, s.Pod, kill)
		sample.Started = time.Time{}
	}
	if load.OldestFirst {
		if load.started == nil {
			load.started = map[instance]time.Time{}
		}
		load.started[key] = sample.Started
	}
	return counted
}

// unseenPart returns how much of the step that ends at end is missing, and when that part ends. A step
// that was partly seen live counts for the rest, so the peak of a gap shorter than a step is not lost.
func unseenPart(missing []sizing.Span, end time.Time, step time.Duration) (at time.Time, unseen time.Duration) {
	for _, span := range missing {
		to := span.To
		if to.After(end) {
			to = end
		}
		if part := to.Sub(kuberules.Later(span.From, end.Add(-step))); part > 0 {
			at, unseen = to, unseen+part
		}
	}
	return at, unseen
}

// killDelay is how long before its step a kill can have happened: the longest back-off, and a scrape or two.
const killDelay = 7 * time.Minute

// addPastKill counts a kill, unless a pod's status has already told of it, with its true time.
func (e *Engine) addPastKill(r *Record, load *Load, pod string, kill observed.Kill) {
	if r.history.Forgot(kill.Time.Add(-load.Step-killDelay), kill.Time) {
		return
	}
	idAt := func(at time.Time) uint64 { return kuberules.KillID(pod, uint32(at.Unix())) } //nolint:gosec // Any 32 bits of it do.
	for id, at := range r.history.Counted() {
		samePod, fromStatus := id>>32 == idAt(at)>>32, id != idAt(at)
		if early := kill.Time.Sub(at); samePod && fromStatus && early >= -time.Minute && early <= load.Step+killDelay {
			return
		}
	}
	e.addFailure(r, kuberules.Failure{
		ID: idAt(kill.Time), Kind: kuberules.OOMKill, Pod: pod, Container: r.name, Time: kill.Time, Usage: int64(kill.Usage),
		Request: resource.Amounts{Memory: int64(kill.Request)}, Limit: resource.Amounts{Memory: int64(kill.Limit)},
	}, load.Now)
}
