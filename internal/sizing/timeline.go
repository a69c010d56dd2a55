package sizing

import (
	"slices"
	"time"
)

const maxSpans = 64

// span is a stretch of time, both ends included.
type span struct{ from, to int64 }

// spans is a sorted set of separate spans.
type spans []span

// add joins s with every span that is at most slack away. When the set is full
// it closes its smallest gap, or the oldest if all are longer than a day.
func (set *spans) add(s span, slack int64) {
	list := *set
	to := len(list)
	for to > 0 && list[to-1].from > s.to+slack {
		to--
	}
	from := to
	for ; from > 0 && list[from-1].to >= s.from-slack; from-- {
		s = span{min(s.from, list[from-1].from), max(s.to, list[from-1].to)}
	}
	list = slices.Replace(list, from, to, s)
	if len(list) >= maxSpans {
		best, least := 0, int64(day)
		for i := range len(list) - 1 {
			if gap := list[i+1].from - list[i].to; gap < least {
				best, least = i, gap
			}
		}
		list[best].to = list[best+1].to
		list = slices.Delete(list, best+1, best+2)
	}
	*set = list
}

// timeline is a clock that runs on samples: it stops at the newest one, and a
// gap between two counts as one day at most. Ages are worked out when they are
// asked for, so they come right when a gap is filled later.
type timeline struct {
	spans spans
	hours int64 // different hours that hold a sample
}

func (l *timeline) empty() bool { return len(l.spans) == 0 }

func (l *timeline) first() int64 {
	if l.empty() {
		return 0
	}
	return l.spans[0].from
}

func (l *timeline) now() int64 {
	if l.empty() {
		return 0
	}
	return l.spans[len(l.spans)-1].to
}

func (l *timeline) add(s span) {
	from, to := s.from/hour, s.to/hour
	fresh, counted := to-from+1, to+1
	for i := len(l.spans) - 1; i >= 0 && l.spans[i].to/hour >= from; i-- {
		if a, b := max(l.spans[i].from/hour, from), min(l.spans[i].to/hour, counted-1); a <= b {
			fresh, counted = fresh-(b-a+1), a
		}
	}
	l.hours += fresh
	l.spans.add(s, hour)
}

// age is the time from t to the newest sample; 0 if t is later.
func (l *timeline) age(t int64) int64 {
	age, _ := l.walk(t)
	return age
}

// walk returns t's age, and what was left out of it for the gap in which t itself lies.
func (l *timeline) walk(t int64) (age, skipped int64) {
	for i := len(l.spans) - 1; i >= 0 && t < l.spans[i].to; i-- {
		s := l.spans[i]
		if t >= s.from {
			return age + s.to - t, 0
		}
		age += s.to - s.from
		if i == 0 || t >= l.spans[i-1].to {
			return age + min(s.from-t, day), max(s.from-t-day, 0)
		}
		age += min(s.from-l.spans[i-1].to, day)
	}
	return age, 0
}

// since returns the earliest moment whose age is below the given one.
func (l *timeline) since(age int64) time.Time {
	for i, s := range slices.Backward(l.spans) {
		if age -= s.to - s.from; age <= 0 {
			return moment(s.from - age + 1)
		}
		gap := int64(day)
		if i > 0 {
			gap = min(gap, s.from-l.spans[i-1].to)
		}
		if age <= gap {
			return moment(s.from - age + 1)
		}
		age -= gap
	}
	return moment(0)
}
