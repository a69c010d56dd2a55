package sizing

import (
	"math"
	"time"

	"github.com/rightsizer/rightsizer/histogram"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

const (
	// ThrottledFrom is the share of its periods from which a container counts as throttled. It must also lose
	// leastThrottled periods a second, since an idle one has so few that a probe could make that share.
	ThrottledFrom, leastThrottled = 0.05, 0.1
	// Throttling does not show how much was missing, so a limit rises throttleRaise times.
	throttleRaise = 2
	// readsHalfLife is the time in which disk reads lose half of their weight in what is usual.
	readsHalfLife = 6 * hour
)

// signals is what Prometheus has shown beside usage.
type signals struct {
	// reads from disk and seconds of CPU are sums that have decayed up to at. Only their ratio is used.
	reads, cpu float32
	at         int64
	// throttled has the CPU limits at which it was throttled, in millicores.
	throttled histogram.Peaks
}

// Throttling is the highest CPU limit at which a container was throttled, in millicores; 0 if it was not.
type Throttling struct {
	// InWindow is for the peak window, and Left says how much longer that counts.
	InWindow int64
	Left     time.Duration
	// Lately is for the last day.
	Lately int64
}

func (h *History) someSignals() *signals {
	if h.signals == nil {
		h.signals = &signals{}
	}
	return h.signals
}

// AddReads counts how often a container read from disk, and for how many seconds it computed, in a span that ends at a time.
// The spans may come in any order. Those since a trial began are not usual, and are left out.
func (h *History) AddReads(at time.Time, reads, cpu float64) {
	t := at.Unix()
	onTrial := h.trial != nil && h.trial.running && t > h.trial.began.at
	if onTrial || t < 0 || t >= future || check(reads, maxMemory) != Kept || check(cpu, maxMemory) != Kept || cpu == 0 || h.Forgot(at, at) {
		return
	}
	sum := h.someSignals()
	decay := func(age int64) float64 { return math.Exp2(-float64(max(age, 0)) / readsHalfLife) }
	old, fresh := decay(t-sum.at), decay(sum.at-t)
	sum.reads = float32(min(float64(sum.reads)*old+reads*fresh, maxMemory))
	sum.cpu = float32(min(float64(sum.cpu)*old+cpu*fresh, maxMemory))
	sum.at = max(sum.at, t)
	h.revision++
}

// UsualReads returns how often the container reads from disk for each second of CPU, if that is known.
func (h *History) UsualReads() (reads float64, known bool) {
	if h.signals == nil || h.signals.cpu == 0 {
		return 0, false
	}
	return float64(h.signals.reads) / float64(h.signals.cpu), true
}

// AddThrottling takes in how many periods a second a container ran under a CPU limit, and in how many of them that stopped it.
func (h *History) AddThrottling(s *settings.Settings, at time.Time, limit int64, periods, throttled float64) {
	hurts := periods > 0 && throttled >= max(ThrottledFrom*periods, leastThrottled)
	if t := at.Unix(); !hurts || t < 0 || t >= future || limit <= 0 || limit > maxCPU || h.Forgot(at, at) {
		return
	}
	before, limits := h.Throttling(s), &h.someSignals().throttled
	limits.Add(at, float64(limit))
	h.revision++
	if now := h.Throttling(s); now.InWindow != before.InWindow || now.Lately != before.Lately {
		h.milestone()
	}
}

// Throttling returns the CPU limits that have been too low.
func (h *History) Throttling(s *settings.Settings) (t Throttling) {
	if h.signals == nil {
		return t
	}
	limit, at := h.signals.throttled.Max(h.memory.clock.since(s.WindowSeconds()))
	if limit == 0 {
		return t
	}
	lately, _ := h.signals.throttled.Max(h.memory.clock.since(min(day, s.WindowSeconds())))
	return Throttling{InWindow: int64(limit), Left: seconds(h.left(at.Unix(), s.WindowSeconds())), Lately: int64(lately)}
}

// throttledLimit is a floor under a CPU limit that rightsizer may raise, as far as the cluster lets it.
func (n *Need) throttledLimit(p *Present) Bound {
	t := n.Throttling
	return Bound{
		Reason: LimitThrottled, Resource: resource.CPU, Value: min(throttleRaise*t.InWindow, p.Limits.MostCPU), Base: float64(t.InWindow), Left: t.Left,
	}
}

func (s *signals) fields(m *message) {
	m.float(1, &s.reads)
	m.float(2, &s.cpu)
	m.time(3, &s.at)
	m.peaks(4, &s.throttled)
}
