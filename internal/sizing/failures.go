package sizing

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// The log and the lists of IDs hold fewer than these.
const maxFailures, maxKillIDs, maxCrashIDs = 48, 256, 64

// Failure is an OOM kill or a crash. Whatever is unknown of it is zero.
type Failure struct {
	ID uint64
	// Killed says that it is an OOM kill. Any other end with an error is a crash.
	Killed bool
	// Started is when the container had started.
	Time, Started  time.Time
	Request, Limit resource.Amounts // those in force
	LastUsage      int64            // of memory
	ExitCode       int32
	// Replica identifies the pod. Replicas and CronJob describe the workload.
	Replica  uint32
	Replicas int
	CronJob  bool
}

// failures is all that is remembered of a container's failures. Every floor that they leave is judged from the log.
type failures struct {
	log               []entry // oldest first
	streak            streak
	killIDs, crashIDs events // evictions are among the kills
	kills             int64  // how many there have ever been
}

// entry is one failure, or several of one kind at one size that have followed one another closely.
type entry struct {
	first, last int64 // by the failures' own clock, which goes on when a container dies too fast to be sampled
	at          int64 // last, by the samples' clock
	count       int64
	killed      bool
	level       int64 // the memory that a kill proved too little
	request     resource.Amounts
	size        int64 // the larger of the memory request and limit
	exitCode    uint32
	below       bool // the declared size is larger
	cronJob     bool
	isolated    bool   // it followed no other failure
	retries     int64  // how many in a row came before it
	cannotStay  bool   // the kill came within hours of both the container's start and the kill before
	replica     uint32 // 0 if it is unknown, or there were several
	alone       bool   // one of several replicas is killed again and again, and the others are not

	// Of the failure that started a rollback:
	rollback RollbackCause
	floor    resource.Amounts
	repeats  int64
}

// AddFailure counts a failure once for each ID. It reports whether it was new, and for a crash also
// whether it has moved a rollback or brings one nearer.
func (h *History) AddFailure(s *settings.Settings, f Failure) (matters bool) {
	log, at := h.someFailures(), unix(f.Time)
	if f.Killed && !log.killIDs.add(f.ID, at, maxKillIDs) || !f.Killed && !log.crashIDs.add(f.ID, at, maxCrashIDs) {
		return false
	}
	h.revision++
	e := entry{
		first: at, last: at, at: at, count: 1, killed: f.Killed, request: inRange(f.Request), cronJob: f.CronJob,
		size: inRange(f.Request.Max(f.Limit)).Memory, replica: f.Replica,
	}
	if f.Killed {
		log.kills++
		e.level = h.KillLevel(s, f)
	} else {
		e.exitCode = uint32(f.ExitCode)
	}
	if f.Killed && (s.IgnoresKills() || at < log.lastKill().last-loopPause) { // old news sets a floor and no more
		log.insert(e)
		return true
	}
	h.ceiling.noteFailure(&f)
	if f.Killed {
		h.filling = filling{} // cache would have been reclaimed
		h.trend.level = 0     // the next instance starts afresh
	}
	return h.classify(s, &f, e) || f.Killed
}

// AddEviction counts the usage at which the kubelet evicted a pod as a peak, once for each ID.
func (h *History) AddEviction(id uint64, at time.Time, usage int64) (counted bool) {
	if usage <= 0 || usage > maxMemory || !h.someFailures().killIDs.add(id, unix(at), maxKillIDs) {
		return false
	}
	h.revision++
	h.peaks.Add(moment(unix(at)), float64(usage))
	return true
}

func (h *History) someFailures() *failures {
	if h.failures == nil {
		h.failures = &failures{}
	}
	return h.failures
}

// entries returns the log. The failures may be nil.
func (f *failures) entries() []entry {
	if f == nil {
		return nil
	}
	return f.log
}

// insert adds a failure to the entry that it continues, or makes one. It returns how many that entry has.
func (f *failures) insert(e entry) (count int64) {
	i := slices.IndexFunc(f.log, e.continues)
	if i >= 0 {
		old := f.log[i]
		e.first, e.count, e.isolated, e.cannotStay = old.first, min(old.count+1, maxAmount), old.isolated, e.cannotStay || old.cannotStay
		if old.replica != e.replica {
			e.replica = 0
		}
		f.log = slices.Delete(f.log, i, i+1)
	}
	f.log = append(f.log, e)
	slices.SortStableFunc(f.log, func(a, b entry) int { return cmp.Compare(a.last, b.last) })
	if len(f.log) >= maxFailures {
		i := f.leastNeeded()
		f.log = slices.Delete(f.log, i, i+1)
	}
	return e.count
}

func (e *entry) continues(old entry) bool {
	same := e.killed == old.killed && e.request == old.request && e.level == old.level && e.below == old.below && e.alone == old.alone
	soon := e.last >= old.last && e.last-old.last <= loopPause
	return same && soon && e.rollback == 0 && old.rollback == 0 && (e.killed || !e.isolated)
}

// leastNeeded picks the oldest entry that leaves no floor of its own, or else the lowest.
func (f *failures) leastNeeded() (lowest int) {
	for i, e := range f.log[:len(f.log)-1] {
		outdone := slices.ContainsFunc(f.log[i+1:], func(later entry) bool { return later.level >= e.level && (e.alone || !later.alone) })
		if e.rollback == 0 && outdone {
			return i
		}
		if e.level < f.log[lowest].level {
			lowest = i
		}
	}
	return lowest
}

// without returns a copy that has forgotten the kills of a stretch of time. Their IDs stay, so that they are not counted again.
func (f *failures) without(stretch span) *failures {
	if f == nil {
		return nil
	}
	kept := *f
	kept.log, kept.killIDs.newest, kept.crashIDs.newest = nil, slices.Clone(f.killIDs.newest), slices.Clone(f.crashIDs.newest)
	for _, e := range f.log {
		switch {
		case !e.killed && e.rollback != RepeatedKills, e.last < stretch.from, e.last > stretch.to:
		case e.first < stretch.from:
			e.last, e.at = e.first, min(e.at, e.first)
		default:
			continue
		}
		kept.log = append(kept.log, e)
	}
	return &kept
}

// lastKill returns the newest kill, or the zero entry.
func (f *failures) lastKill() entry {
	for _, e := range slices.Backward(f.entries()) {
		if e.killed {
			return e
		}
	}
	return entry{}
}

// highestKill returns the newest of the highest kills within so many seconds, or the zero entry.
func (h *History) highestKill(within int64) entry { return h.highestSharedKill(within, false) }

// highestSharedKill is like highestKill. Where one replica can be given a limit of its own, it leaves out the kills that
// only that one suffers: it may fail at any size, and the requests of all would fill the nodes. If it does get up, its usage counts.
func (h *History) highestSharedKill(within int64, ownLimits bool) (highest entry) {
	log := h.failures.entries()
	for i := range log {
		if e := &log[i]; e.level > 0 && e.level >= highest.level && h.left(e.at, within) > 0 && (!ownLimits || !e.alone) {
			highest = *e
		}
	}
	return highest
}

// KillLevel is how much memory a kill proved too little. Far below its limit, a container was more likely killed by its node.
// Where it has no sample of its own, the history's usage stands in.
func (h *History) KillLevel(s *settings.Settings, kill Failure) int64 {
	request, limit, usage := kill.Request.Memory, kill.Limit.Memory, kill.LastUsage
	if usage == 0 && limit > request {
		usage = h.UsualMemory()
	}
	level := max(request, usage)
	// A start is over before any sample, so the usual usage says nothing of it. A limit that was cut to the need is then the likelier cause.
	atStart := kill.LastUsage == 0 && unix(kill.Time)-unix(kill.Started) < startsWithin && h.declared.trimmed(request, limit)
	if limit > 0 && (limit == request || usage > limit/2 || atStart || h.declared.raisedAlone(request, limit)) {
		level = limit
	}
	if level > 0 {
		return min(level, maxMemory)
	}
	peak, _ := h.peak(s) // it has no request and no limit
	return max(resource.Ceil(peak), resource.Ceil(s.Memory.PodFloor), mi)
}

// UsualMemory returns the p99 of memory in bytes, or 0 without a sample.
func (h *History) UsualMemory() int64 { return int64(h.memory.histogram.Quantile(0.99) * mi) }

// CorrectKill raises the level of a kill that has been counted to what the usage now shows.
func (h *History) CorrectKill(s *settings.Settings, kill Failure) {
	log, at, level := h.failures.entries(), unix(kill.Time), h.KillLevel(s, kill)
	for i := range log {
		if e := &log[i]; e.killed && e.first <= at && at <= e.last && level > e.level {
			e.level = level
			h.revision++
		}
	}
}

// Counted yields the ID and time of each kill and eviction that is remembered, oldest first.
func (h *History) Counted() iter.Seq2[uint64, time.Time] {
	return func(yield func(uint64, time.Time) bool) {
		for _, e := range h.killIDs() {
			if !yield(e.id, moment(e.at)) {
				return
			}
		}
	}
}

func (h *History) killIDs() []event {
	if h.failures == nil {
		return nil
	}
	return h.failures.killIDs.newest
}

// events remembers which failures have been counted.
type events struct {
	newest    []event // oldest first
	forgotten int64   // all up to this time are taken as counted
}

type event struct {
	at int64
	id uint64
}

// add records an event, unless it has been counted before. It keeps fewer than room.
func (e *events) add(id uint64, at int64, room int) (isNew bool) {
	if e.forgotten > 0 && at <= e.forgotten || slices.ContainsFunc(e.newest, func(old event) bool { return old.id == id }) {
		return false
	}
	i := len(e.newest)
	for i > 0 && e.newest[i-1].at > at {
		i--
	}
	e.newest = slices.Insert(e.newest, i, event{at: at, id: id})
	if len(e.newest) >= room {
		e.forgotten = e.newest[0].at
		e.newest = slices.Delete(e.newest, 0, 1)
	}
	return true
}
