package histogram

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

const maxPeaks = 32

// Peaks answers "what was the highest value since then?" for any moment, to the second.
//
// It keeps only the values that no later one has reached, which for noisy data
// is about the logarithm of their number. Past 32 of them it merges the two
// closest into the higher value at the later time, so an answer is never too low.
type Peaks struct {
	steps []step // times rise, values fall
}

type step struct {
	at    int64
	value float64
}

// Add records a value, in any order of time. It ignores one that is not positive and finite.
func (p *Peaks) Add(at time.Time, value float64) {
	if !(value > 0 && value <= math.MaxFloat64) {
		return
	}
	t, to := at.Unix(), len(p.steps)
	for to > 0 && p.steps[to-1].at >= t {
		to--
	}
	if to < len(p.steps) && p.steps[to].value >= value {
		return
	}
	from := to
	for from > 0 && p.steps[from-1].value <= value {
		from--
	}
	if to < len(p.steps) && p.steps[to].at == t {
		to++
	}
	p.steps = slices.Replace(p.steps, from, to, step{t, value})
	if len(p.steps) >= maxPeaks {
		p.mergeClosest()
	}
}

func (p *Peaks) mergeClosest() {
	best, least := 0, math.Inf(1)
	for i := range len(p.steps) - 1 {
		// The width is the merged step's whole one, or a step could swallow each new value for ever.
		before, a, b := p.steps[max(i-1, 0)], p.steps[i], p.steps[i+1]
		if excess := (a.value/b.value - 1) * float64(b.at-before.at); excess < least {
			best, least = i, excess
		}
	}
	p.steps[best].at = p.steps[best+1].at
	p.steps = slices.Delete(p.steps, best+1, best+2)
}

// Max returns the highest value at or after since, and when it was last seen.
// The value is 0 if there is none.
func (p *Peaks) Max(since time.Time) (value float64, at time.Time) {
	t := since.Unix()
	for _, s := range p.steps {
		if s.at >= t {
			return s.value, time.Unix(s.at, 0)
		}
	}
	return 0, time.Time{}
}

// Trim forgets the values before from, and moves those after to back to that moment.
func (p *Peaks) Trim(from, to time.Time) {
	first, last := from.Unix(), to.Unix()
	for len(p.steps) > 0 && p.steps[0].at < first {
		p.steps = slices.Delete(p.steps, 0, 1)
	}
	for i := len(p.steps) - 1; i >= 0 && p.steps[i].at >= last; i-- {
		p.steps[i].at, p.steps = last, p.steps[:i+1]
	}
}

// MarshalBinary encodes the peaks exactly.
func (p *Peaks) MarshalBinary() ([]byte, error) {
	b := make([]byte, 0, 12*len(p.steps))
	var last int64
	for _, s := range p.steps {
		b = binary.AppendVarint(b, s.at-last)
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(s.value))
		last = s.at
	}
	return b, nil
}

// UnmarshalBinary reads what MarshalBinary wrote. On an error it changes nothing.
func (p *Peaks) UnmarshalBinary(b []byte) error {
	var steps []step
	for last := (step{}); len(b) > 0; {
		delta, n := binary.Varint(b)
		if n <= 0 || len(b) < n+8 || len(steps) == maxPeaks-1 {
			return errCorrupt
		}
		s := step{last.at + delta, math.Float64frombits(binary.LittleEndian.Uint64(b[n:]))}
		if !(s.value > 0 && s.value <= math.MaxFloat64) || len(steps) > 0 && (s.at <= last.at || s.value >= last.value) {
			return errCorrupt
		}
		steps, last, b = append(steps, s), s, b[n+8:]
	}
	p.steps = steps
	return nil
}
