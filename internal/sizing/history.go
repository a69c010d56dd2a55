package sizing

import (
	"math"
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/histogram"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

const (
	maxSampleSpan   = 15 * time.Minute
	firstSampleSpan = time.Minute
	// coverSlack closes the small holes that restarts leave, which are not worth a query.
	coverSlack = 90
	// Peaks are kept this long even under a shorter window, which may be lengthened again.
	keepPeaks  = 35 * day
	warmUpRuns = 3
)

// History is all that is remembered of one container of one VPA, over all of its
// pods. The zero value is empty. A copy shares memory with the original.
type History struct {
	cpu, memory  usage
	peaks        histogram.Peaks
	seen         coverage
	covered      spans
	runs         [warmUpRuns]uint64 // a CronJob's first runs
	samples      int64
	trend        trend
	filling      filling
	failures     *failures // nil until there is one
	declared     Declared
	templateRose [resource.Kinds]int64 // when each declared size last rose
	raised       int64                 // when a raise of memory last restarted the container
	ceiling      ceiling
	// inherited is the upstream recommender's last memory target, and restored is
	// one of our own for which the checkpoint came too late.
	inherited, restored mark
	replaced            struct{ cpu, memory mark } // the targets before their last change
	digest              uint32                     // of the settings under which the targets are held
	safe                resource.Amounts           // the safe request under an HPA, held
	scaled              *scaled                    // nil without an HPA
	usual               int64                      // the memory request under the policy template, held
	trial               *limitTrial                // nil until a limit is lowered
	signals             *signals                   // nil without Prometheus
	brakes              *brakes                    // nil while none is on
	resets              *resets                    // nil until there is one
	revision            uint32
	milestones          uint32
}

// Copy returns a History on which Declare, Advance, Scale, Brake, AddTotal and Forget leave the original as it is.
func (h *History) Copy() History {
	copied := *h
	if h.scaled != nil {
		copied.scaled = new(*h.scaled)
		for r := range resource.Kinds {
			copied.scaled.totals[r] = keepIf(&h.scaled.totals[r], func(time.Time) bool { return true })
		}
	}
	return copied
}

func (h *History) usage(r resource.Kind) *usage {
	if r == resource.CPU {
		return &h.cpu
	}
	return &h.memory
}

// milestone notes a change of the state that must be saved at once, though no uncapped target has moved.
func (h *History) milestone() {
	h.milestones++
	h.revision++
}

// Milestones moves with each change of a safe request or of what a brake remembers. It is not stored.
func (h *History) Milestones() uint32 { return h.milestones }

// usage is one resource's history. Each has its own clock, so that a source that
// loses one of them for weeks lowers nothing.
type usage struct {
	histogram histogram.Decaying // in millicores or Mi; weights are minutes
	clock     timeline
	held      held
}

// mark is an amount that counts for some time after at. One that is dated future starts with the next sample.
type mark struct {
	at    int64
	value int64
}

// Add counts a sample, in any order of time, and says which of its values it
// dropped. The caller drops repeated samples and those from the future.
func (h *History) Add(s *settings.Settings, sample Sample) (cpu, memory Drop) {
	t := sample.Time.Unix()
	if t < 0 || t >= future {
		return DropBadTime, DropBadTime
	}
	if sample.Backfill && slices.ContainsFunc(h.covered, func(c span) bool { return c.from < t && t <= c.to }) {
		return DropSeen, DropSeen
	}
	cpu, memory = check(sample.CPU, maxCPU/1000), check(sample.Memory, maxMemory)
	if memory == Kept && sample.Memory < 1 {
		memory = DropZero
		if sample.CPU == 0 {
			cpu = DropZero
		}
	}
	if memory == Kept && sample.Backfill && h.Forgot(sample.Time.Add(min(time.Second-sample.Span, 0)), sample.Time) {
		memory = DropSeen
	}
	if cpu != Kept && memory != Kept {
		return cpu, memory
	}
	length := min(sample.Span, maxSampleSpan)
	if length <= 0 {
		length = firstSampleSpan
	}
	if cpu == Kept {
		h.cpu.add(t, sample.CPU*1000, length.Minutes(), s.CPU.HalfLife)
	}
	if memory == Kept {
		h.addMemory(s, &sample, length)
	}
	if !sample.Backfill {
		h.covered.add(span{max(t-int64(length/time.Second), 0), t}, coverSlack)
	}
	if free := slices.Index(h.runs[:], 0); sample.Run != 0 && free >= 0 && !slices.Contains(h.runs[:], sample.Run) {
		h.runs[free] = sample.Run
	}
	h.samples++
	h.revision++
	return cpu, memory
}

func (u *usage) add(t int64, value, minutes float64, halfLife int64) {
	if now := u.clock.now(); t > now {
		u.histogram.Age(float64(min(t-now, day)) / float64(halfLife))
	} else if t < now {
		// A weight cannot be corrected later, so assume that the gap after a late
		// sample is about to be filled, as it is when history is loaded oldest first.
		age, skipped := u.clock.walk(t)
		minutes *= math.Exp2(-float64(age+skipped) / float64(halfLife))
	}
	u.histogram.Add(value, minutes)
	u.clock.add(span{t, t})
}

func (h *History) addMemory(s *settings.Settings, sample *Sample, length time.Duration) {
	t := sample.Time.Unix()
	newest := t > h.memory.clock.now()
	h.memory.add(t, sample.Memory/mi, length.Minutes(), s.Memory.HalfLife)
	h.peaks.Add(sample.Time, sample.Memory)
	h.seen.start = h.seen.start || !sample.Backfill && sample.showsStart()
	if newest && !sample.Backfill {
		h.tieToSamples(s, t)
	}
	if h.failures != nil && sample.Run != 0 {
		h.failures.streak.noteStart(unix(sample.Started))
	}
	h.ceiling.watch(sample, h.failures.lastKill().last)
	h.filling.add(s, &h.memory.clock, sample)
	if sample.Run == 0 {
		h.watchTrend(sample)
	}
}

// tieToSamples ties whatever is dated later than the newest live sample to that
// sample, so that it ages with the data even when the data is a replay.
func (h *History) tieToSamples(s *settings.Settings, t int64) {
	keep := h.memory.clock.since(max(keepPeaks, s.WindowSeconds()))
	h.peaks.Trim(keep, moment(t))
	notAfter(t, &h.inherited.at, &h.restored.at, &h.replaced.cpu.at, &h.replaced.memory.at, &h.raised,
		&h.templateRose[resource.CPU], &h.templateRose[resource.Memory])
	h.ceiling.since = min(h.ceiling.since, max(t, 1))
	log := h.failures.entries()
	for i := range log {
		notAfter(t, &log[i].at)
	}
}

func notAfter(t int64, times ...*int64) {
	for _, at := range times {
		*at = min(*at, t)
	}
}

// left is how much longer something from that moment counts, if it lasts so long.
func (h *History) left(at, lasts int64) int64 { return max(lasts-h.memory.clock.age(at), 0) }

// Span is a stretch of time.
type Span struct{ From, To time.Time }

// Missing returns the parts of a range that neither live samples nor Cover have covered, oldest first.
func (h *History) Missing(from, to time.Time) []Span {
	var missing []Span
	for _, c := range h.covered {
		if c.to <= from.Unix() {
			continue
		}
		if c.from >= to.Unix() {
			break
		}
		if c.from > from.Unix() {
			missing = append(missing, Span{from, moment(c.from)})
		}
		from = moment(c.to)
	}
	if from.Unix() < to.Unix() {
		missing = append(missing, Span{from, to})
	}
	return missing
}

// Cover notes that a range has been loaded, whether or not it held samples.
func (h *History) Cover(from, to time.Time) {
	if len(h.Missing(from, to)) > 0 {
		h.covered.add(span{unix(from), unix(to)}, coverSlack)
		h.revision++
	}
}

// Revision moves whenever the stored state does. It is not stored itself.
func (h *History) Revision() uint32 { return h.revision }

// Held returns the uncapped target as of the last call to Advance.
func (h *History) Held() resource.Amounts {
	return resource.Amounts{CPU: h.cpu.held.target, Memory: h.memory.held.target}
}

// Empty reports whether there has been no sample, kill or eviction.
func (h *History) Empty() bool {
	return h.cpu.clock.empty() && h.memory.clock.empty() && len(h.killIDs()) == 0
}

// HasUsage reports whether there has been a sample of a resource.
func (h *History) HasUsage(r resource.Kind) bool { return !h.usage(r).clock.empty() }

// TruePeakSeen reports whether a cgroup's high-water mark has been counted.
func (h *History) TruePeakSeen() bool { return h.seen.truePeak }

// PeakOfDay returns the highest memory usage of the last 24 hours of samples, in bytes.
func (h *History) PeakOfDay() float64 {
	peak, _ := h.peaks.Max(h.memory.clock.since(day))
	return peak
}

// Length returns the time from the oldest sample to the newest.
func (h *History) Length() time.Duration { return h.Last().Sub(h.first()) }

// Last returns the time of the newest sample, or the zero time.
func (h *History) Last() time.Time {
	if h.cpu.clock.empty() && h.memory.clock.empty() {
		return time.Time{}
	}
	return moment(max(h.cpu.clock.now(), h.memory.clock.now()))
}

func (h *History) first() time.Time {
	switch {
	case h.cpu.clock.empty() && h.memory.clock.empty():
		return time.Time{}
	case h.cpu.clock.empty() || h.memory.clock.empty():
		return moment(max(h.cpu.clock.first(), h.memory.clock.first()))
	}
	return moment(min(h.cpu.clock.first(), h.memory.clock.first()))
}
