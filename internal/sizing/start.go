package sizing

import (
	"cmp"
	"time"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// A runtime sizes its heap once, by the limit that it starts with. So a limit that has passed its trial is judged again at the first start
// under it. Little evidence gives the limit back. Only a new start cures a small heap, and that costs a pod, so it takes more.

const (
	// A heap that is too small keeps the working set under smallHeap times the highest that is usual, and at fullHeap of its own highest.
	smallHeap, fullHeap = 0.9, 0.98
	// If the working set also stays under squeezedTo, less CPU shows it: overPeak times the usual peak, or overOthers times that of the other replicas.
	overPeak, overOthers = 1.1, 1.3
	// A start is watched through a day's load, and through a week's if its working set is squeezed.
	startWatched, squeezedWatched = day, 7 * day
	// shapedLasts is how long a limit is not lowered further, once a container has sized itself by it.
	shapedLasts = 56 * day
)

// SinceTrial reports whether a container started with the last trial, or later. The trial of a limit that a pod
// was admitted with begins once that pod has settled.
func (h *History) SinceTrial(s *settings.Settings, started time.Time, admitted bool) bool {
	if started = started.Add(JudgedAfter(s)); admitted {
		started = started.Add(Settles(s))
	}
	return h.trial != nil && unix(started) > h.trial.began.at
}

// BeganAfter reports whether the last trial began after a container's start, which may then have been under the limit before.
func (h *History) BeganAfter(started time.Time) bool {
	return h.trial != nil && unix(started) < h.trial.began.at
}

// AwaitsStart reports whether the limit that was tried last has yet to see a start, or has left containers that stay slow.
func (h *History) AwaitsStart() bool {
	return h.trial != nil && (h.trial.restartDue || h.Trial().SizedAtStart)
}

// addShapedFloor keeps a request from following a working set that has followed its limit.
func (h *History) addShapedFloor(s *settings.Settings, p *Present, n *Need) {
	const memory = resource.Memory
	t := h.trial
	if t == nil || t.shaped.value == 0 || t.shaped.value >= cmp.Or(h.declared.Limit.Memory, NoLimit) {
		return
	}
	if left := h.left(t.shaped.at, shapedLasts); left > 0 {
		request := cmp.Or(p.requestFor(memory, t.shaped.value), t.shaped.value)
		n.add(Bound{Reason: SizedByLimit, Resource: memory, Value: resource.RoundUp(request, s.Memory.Step), Base: float64(t.shaped.value), Left: seconds(left)})
	}
}

// watchStart judges a container that has started under a lower limit, and reports whether it has just shown harm.
func (t *limitTrial) watchStart(s *settings.Settings, h *History, on *Subject) (failed bool) {
	now, trial, started := h.memory.clock.now(), h.Trial(), unix(on.Started)
	watched := now - unix(on.Started.Add(Settles(s)))
	if on.Back {
		watched = min(watched, now-t.failed.at)
	}
	switch {
	case on.Back && trial.SizedAtStart: // by the next trial, its slowness would be what is usual
		if trial.Until.Sub(moment(now)) < seconds(day) {
			t.renewed, t.shaped.at = now, now
		}
	case t.start != started:
		t.start, t.slowSince = started, now
		if !on.Started.Before(trial.At) { // or the harm has become its past
			t.expect(h, on.CPUBefore)
		}
	case !on.measured():
	case on.Bytes > float64(max(t.began.value, t.failed.value)): // its load has grown past the limit, and no heap has held it back
		t.restartDue, t.shaped = false, mark{}
	case on.Back && t.failed.at > started && !t.cpuRose(on) && !t.squeezed(h, on) && !on.Unready: // the limit has cured it
		t.restartDue = false
	case on.Back && t.staysSlow(s, h, on):
		t.fail(now, on.Limit, NoLimit)
		t.sizedAtStart, t.restartDue, t.shaped = true, false, t.failed
		t.repeats = min(t.repeats+heapRepeats, maxRetries)
		return true
	case !on.Back && (!t.awaitsPeak && t.judge(h, on) || t.judgeHeap(h, on) || t.suspectHeap(h, on)):
		t.fail(now, on.Limit, NoLimit)
		return true
	case watched >= min(trialLasts, s.WarmUpSeconds):
		t.expectPeak()
		t.noteShape(h, on)
		lasts := min(startWatched, s.WarmUpSeconds)
		if t.shaped.value == on.Limit {
			lasts *= squeezedWatched / startWatched
		}
		if watched >= lasts && !h.BeganAfter(on.Started) {
			t.passStart(on.Limit)
		}
	}
	return false
}

// expectPeak goes on to watch a container past its first hour, since a heap may be too small only at the peak of its load.
func (t *limitTrial) expectPeak() {
	peak := float64(t.peakCPU)
	t.awaitsPeak, t.busiest, t.mostCPU = true, t.peakCPU, resource.Ceil(max(peak*slowedBy, peak+leastSlowed))
}

// passStart ends the watch. A limit below that of the start has not seen one, and so needs a trial again.
func (t *limitTrial) passStart(limit int64) {
	t.restartDue = false
	if t.accepted > 0 {
		t.accepted = max(t.accepted, limit)
	}
}

func (h *History) peakBytes() int64 { return resource.Ceil(h.memory.histogram.Quantile(0.99) * mi) }

// staysUnder reports whether a subject's working set has never passed a share of the highest that is usual.
func (t *limitTrial) staysUnder(h *History, on *Subject, share float64) bool {
	return on.HighestBytes <= share*float64(max(t.peakBytes, h.peakBytes()))
}

func (t *limitTrial) squeezed(h *History, on *Subject) bool { return t.staysUnder(h, on, squeezedTo) }

func (on *Subject) standsStill() bool { return on.Bytes > fullHeap*on.HighestBytes }

// noteShape remembers the limit that a container has started with, for as long as its working set is squeezed.
func (t *limitTrial) noteShape(h *History, on *Subject) {
	switch noted := t.shaped.value == on.Limit; {
	case !noted && t.squeezed(h, on) && on.standsStill():
		t.shaped = mark{at: h.memory.clock.now(), value: on.Limit}
	case noted && !t.squeezed(h, on):
		t.shaped = mark{}
	}
}

// judgeHeap notes the harm of a heap that is too small: the subject works harder or stays unready, while its memory stands still, below what it would use.
func (t *limitTrial) judgeHeap(h *History, on *Subject) (harmed bool) {
	others := on.OthersCPU.High
	switch {
	case !on.standsStill() || !t.staysUnder(h, on, smallHeap):
		return false
	case t.cpuRose(on):
		t.note(CPURose, float64(t.busiest), on.Millicores)
	case others > 0 && on.usesOver(others, overOthers) && t.squeezed(h, on) && on.Bytes < on.OthersBytes.Low:
		t.note(CPURose, others, on.Millicores)
	case on.Unready && t.harm == NotReady && on.Back:
	default:
		return false
	}
	return true
}

// staysSlow notes the harm of a heap that has been too small without a break, also since its limit came back.
func (t *limitTrial) staysSlow(s *settings.Settings, h *History, on *Subject) (harmed bool) {
	now, judged := h.memory.clock.now(), *t
	switch {
	case !judged.judgeHeap(h, on):
		t.slowSince = 0
	case t.slowSince == 0:
		t.slowSince = now
	case seconds(now-max(t.slowSince, t.failed.at)) >= 2*JudgedAfter(s):
		*t = judged
		return true
	}
	return false
}

// suspectHeap notes that a subject with nothing to compare it with uses more CPU than at its peak, and less memory.
func (t *limitTrial) suspectHeap(h *History, on *Subject) (harmed bool) {
	peak := float64(t.peakCPU)
	harmed = on.OthersCPU.High == 0 && on.standsStill() && t.squeezed(h, on) && on.usesOver(peak, overPeak)
	if harmed {
		t.note(CPURose, peak, on.Millicores)
	}
	return harmed
}

func (on *Subject) usesOver(millicores, times float64) bool {
	return on.Millicores >= max(times*millicores, millicores+leastSlowed)
}
