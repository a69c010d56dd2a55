package sizing

import (
	"cmp"
	"time"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// Some programs do not fail in too little memory. They get slow, and their working set falls. So a lower limit is a trial,
// in which a container is compared with its own past and with its replicas that still have the old limit.

const (
	// A limit is lowered once a container has run for settlesAfter, and in the other replicas after trialLasts.
	// A shorter warm-up shortens both.
	settlesAfter, trialLasts = 10 * minute, hour
	// judgedAfter is how long usage takes to show a new limit.
	judgedAfter = 5 * minute
	// sameTrial is the share of an accepted limit that needs no trial of its own.
	sameTrial = 0.9
	// A failed trial is tried again after retryAfter, which doubles with each repeat up to maxRetries.
	// Only a start shows whether a heap is large enough, and that costs a pod, so one that was not counts as heapRepeats more.
	retryAfter, maxRetries, heapRepeats = 7 * day, 4, 1

	// It is harm if the working set falls to squeezedTo, or CPU moves by leastSlowed millicores and slowedBy times.
	// A container whose CPU usually moves further than that must move further too.
	squeezedTo, slowedBy, leastSlowed = 0.8, 1.4, 20
	// So are leastReads from disk in a second, if that is rereadBy times as many for each second of CPU.
	leastReads, rereadBy = 10, 4
)

// Harm is what got worse under a lower memory limit. The numbers are stored.
type Harm uint8

// The kinds of harm.
const (
	LimitRefused   Harm = iota + 1 // the kubelet found more file cache than the limit holds
	WorkingSetFell                 // from Before to After bytes
	CPURose                        // from Before to After millicores
	ReadsRose                      // from Before to After disk reads in a second
	NotReady
	CPUFell // from Before to After millicores, as that of a program that waits for its disk
)

// Trial is how far a container's memory limit has been tried.
type Trial struct {
	// Accepted is the lowest limit that has done no harm; 0 if none below the declared one has been tried.
	Accepted int64
	// Harm is zero unless a trial has failed, and the rest then describes that.
	Harm          Harm
	Limit         int64 // that was tried
	Before, After int64
	// Least is the limit that it keeps, or NoLimit for the declared one.
	Least     int64
	At, Until time.Time
	// SizedAtStart says that a container which had started under that limit stayed slow once it had its limit back.
	SizedAtStart bool
}

// Needs reports whether a limit must be tried on one replica before all may have it.
func (t *Trial) Needs(limit, declared int64) bool {
	return limit > 0 && float64(limit) < sameTrial*float64(min(cmp.Or(t.Accepted, NoLimit), cmp.Or(declared, NoLimit)))
}

// limitTrial is what is remembered of lower limits. A copy of a History shares it, so a change replaces it.
type limitTrial struct {
	accepted int64
	began    mark // the last trial, and its limit
	running  bool
	// restartDue says that the accepted limit has yet to see a restart, at which a runtime sizes itself anew.
	restartDue bool
	start      int64 // of the container that is judged for that
	awaitsPeak bool  // it has passed its first hour
	slowSince  int64 // it has shown a small heap from then on, although it has its limit back
	// peakBytes is the highest working set that was usual when the trial began, and peakCPU the highest CPU usage before the start that is judged.
	peakBytes, peakCPU int64
	// shaped is the limit by which a container has sized itself, so that its working set no longer shows what it needs.
	shaped mark
	// The container on trial is expected to use from leastCPU to mostCPU millicores. Just before, the replicas used from idlest to busiest.
	leastCPU, idlest, busiest, mostCPU int64

	sizedAtStart         bool
	harm                 Harm
	failed               mark  // when, and at which limit
	renewed              int64 // when the failure was last extended, for a container that is still slow
	least, before, after int64
	repeats              int64
}

// Load is what one container has used in the last minutes.
type Load struct {
	Millicores, Bytes float64
	HighestBytes      float64 // since it started
	// Reads is from disk, in a second, and UsualReads is the same for each second of CPU before the trial. Both are 0 if unknown.
	Reads, UsualReads float64
}

// Range is the lowest and the highest of some values. Its zero value has none.
type Range struct{ Low, High float64 }

// Add widens the range to a value, if that is above zero.
func (r *Range) Add(value float64) {
	if value > 0 {
		r.Low, r.High = min(cmp.Or(r.Low, value), value), max(r.High, value)
	}
}

// Subject is the replica that has the lowest memory limit, as far as it is on trial.
type Subject struct {
	Limit int64 // 0 if no replica is on trial
	// Started is when it started under that limit, if it is judged for its start and not for a limit that is new; else zero.
	Started time.Time
	// Back says that it has started under that limit, and has a higher one again.
	Back    bool
	Unready bool
	Load    // zero until it has been measured under the limit that it has
	// CPUBefore is that of the replicas just before the trial. OthersCPU and OthersBytes are of those that have no part in it.
	CPUBefore, OthersCPU, OthersBytes Range
}

// Settles returns how long a container must have run before its limit is lowered.
func Settles(s *settings.Settings) time.Duration { return seconds(min(settlesAfter, s.WarmUpSeconds)) }

// JudgedAfter returns how long a container must have been measured under a limit to be judged.
func JudgedAfter(s *settings.Settings) time.Duration {
	return seconds(min(judgedAfter, s.WarmUpSeconds/2))
}

// Trial returns how far the memory limit has been tried.
func (h *History) Trial() Trial {
	t := h.trial
	if t == nil {
		return Trial{}
	}
	trial, from, lasts := Trial{Accepted: t.accepted}, max(t.failed.at, t.renewed), int64(retryAfter)<<t.repeats
	if t.harm != 0 && h.left(from, lasts) > 0 {
		trial.Harm, trial.Limit, trial.Before, trial.After, trial.Least = t.harm, t.failed.value, t.before, t.after, t.least
		trial.At, trial.Until, trial.SizedAtStart = moment(t.failed.at), moment(from+lasts), t.sizedAtStart
	}
	return trial
}

// Try takes the replica that is on trial now, and reports whether it has just shown harm.
func (h *History) Try(s *settings.Settings, on Subject) (failed bool) {
	if h.trial == nil && on.Limit == 0 {
		return false
	}
	t, now := h.copyTrial(), h.memory.clock.now()
	switch {
	case !on.Started.IsZero():
		t.running = false
		failed = t.watchStart(s, h, &on)
	case on.Limit == 0, on.Limit < h.Trial().Least: // none is, or it is about to get its limit back
		t.running = false
	case !t.running || on.Limit < scale(t.began.value, sameTrial):
		t.running, t.began, t.peakBytes = true, mark{at: now, value: on.Limit}, h.peakBytes()
		t.expect(h, on.CPUBefore)
	case !on.measured():
	case t.judge(h, &on):
		t.fail(now, on.Limit, NoLimit)
		failed = true
	case now-t.began.at >= min(trialLasts, s.WarmUpSeconds):
		t.running, t.accepted, t.restartDue = false, t.began.value, true
	}
	h.keepTrial(t)
	return failed
}

func (on *Subject) measured() bool { return on.Load != Load{} || on.Unready }

// RefuseLimit takes in that a kubelet would not lower the memory limit from one size to another. It reports whether that is news.
func (h *History) RefuseLimit(from, to int64) (news bool) {
	if from = cmp.Or(from, NoLimit); h.Trial().Least > to {
		return false
	}
	t := h.copyTrial()
	t.began = mark{at: h.memory.clock.now(), value: to}
	t.note(LimitRefused, 0, 0)
	t.fail(t.began.at, to, min(from, NoLimit))
	h.keepTrial(t)
	return true
}

func (h *History) copyTrial() (t limitTrial) {
	if h.trial != nil {
		t = *h.trial
	}
	return t
}

func (h *History) keepTrial(t limitTrial) {
	if t != h.copyTrial() {
		h.trial = new(t)
		h.milestone()
	}
}

func (t *limitTrial) fail(now, limit, least int64) {
	if t.failed.at > 0 {
		t.repeats = min(t.repeats+1, maxRetries)
	}
	t.failed, t.least = mark{at: max(now, 1), value: limit}, least
	t.running, t.restartDue, t.sizedAtStart, t.accepted = false, true, false, 0
}

// expect settles what CPU usage is ordinary, before the trial can become part of the history. Where the usage just before it
// is unknown, nearly all of the past stands in.
func (t *limitTrial) expect(h *History, before Range) {
	quantile := func(q float64) float64 { return max(h.cpu.histogram.Quantile(q), 1) }
	if before.High == 0 {
		before = Range{Low: quantile(0.05), High: quantile(0.95)}
	}
	rise, fall := max(slowedBy, quantile(0.99)/quantile(0.5)), max(slowedBy, quantile(0.5)/quantile(0.01))
	t.awaitsPeak, t.peakCPU = false, resource.Ceil(quantile(0.99))
	t.idlest, t.leastCPU = resource.Ceil(before.Low), int64(max(min(before.Low/fall, before.Low-leastSlowed), 0))
	if h.cpu.clock.now()-h.cpu.clock.first() < settlesAfter { // all that is known is a start, after which CPU usage falls anyway
		t.leastCPU = 0
	}
	t.busiest, t.mostCPU = resource.Ceil(before.High), resource.Ceil(max(before.High*rise, before.High+leastSlowed))
}

// cpuRose reports whether a subject uses more CPU than is ordinary, also beside the other replicas.
func (t *limitTrial) cpuRose(on *Subject) bool {
	return t.mostCPU > 0 && on.Millicores >= max(float64(t.mostCPU), slowedBy*on.OthersCPU.High)
}

func (t *limitTrial) cpuFell(on *Subject) bool {
	unlikeOthers := on.OthersCPU.Low == 0 || slowedBy*on.Millicores <= on.OthersCPU.Low
	return on.Millicores > 0 && on.Millicores <= float64(t.leastCPU) && unlikeOthers
}

// judge notes the harm that a subject shows, if any.
func (t *limitTrial) judge(h *History, on *Subject) (harmed bool) {
	bytes := h.memory.histogram.Quantile(0.1) * mi
	if on.OthersBytes.Low > 0 {
		bytes = min(h.memory.histogram.Quantile(0.5)*mi, on.OthersBytes.Low)
	}
	switch expected := on.UsualReads * on.Millicores / 1000; {
	case on.Unready:
		t.note(NotReady, 0, 0)
	case on.Reads >= leastReads && on.Reads >= rereadBy*expected:
		t.note(ReadsRose, expected, on.Reads)
	case t.cpuRose(on):
		t.note(CPURose, float64(t.busiest), on.Millicores)
	case on.Started.IsZero() && on.Bytes > 0 && on.Bytes <= squeezedTo*bytes: // any fresh process is small
		t.note(WorkingSetFell, bytes, on.Bytes)
	case t.cpuFell(on):
		t.note(CPUFell, float64(t.idlest), on.Millicores)
	default:
		return false
	}
	return true
}

func (t *limitTrial) note(harm Harm, before, after float64) {
	t.harm, t.before, t.after = harm, resource.Ceil(before), resource.Ceil(after)
}

func (t *limitTrial) fields(m *message) {
	m.amount(1, &t.accepted)
	m.mark(2, &t.began)
	m.bool(3, &t.running)
	m.bool(4, &t.restartDue)
	bounded(m, 5, &t.harm, CPUFell)
	m.mark(6, &t.failed)
	m.amount(7, &t.least)
	m.amount(8, &t.before)
	m.amount(9, &t.after)
	bounded(m, 10, &t.repeats, maxRetries)
	m.time(11, &t.start)
	m.amount(12, &t.leastCPU)
	m.amount(13, &t.idlest)
	m.amount(14, &t.busiest)
	m.amount(15, &t.mostCPU)
	m.bool(16, &t.sizedAtStart)
	m.bool(17, &t.awaitsPeak)
	m.amount(18, &t.peakBytes)
	m.mark(19, &t.shaped)
	m.time(20, &t.renewed)
	m.time(21, &t.slowSince)
	m.amount(22, &t.peakCPU)
}
