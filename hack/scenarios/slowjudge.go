package main

import (
	"fmt"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// The figures of the promises on programs that get slow.
const (
	// A replica is slow while an operation takes slowFrom times as long as under its template, or longer.
	slowFrom                  = 1.5
	slowTime, curedInTime     = 30 * minute, 0.95
	falseAlarms, alarmsMemory = 0.1, 0.03
	// spiralFrom is the share of a limit that has made a program slow, below which a later one is a further step down.
	spiralFrom = 0.9
)

// slowness is what lower limits, and the trials of them, did in one run.
type slowness struct {
	// longest is the longest time for which one replica was slow, and longestFrom is when that began.
	longest, longestFrom seconds
	// longestLimited is the same for as long as the replica has a lower limit than its template's. A heap stays small beyond that.
	longestLimited seconds
	// firstLimit is the first limit that made a replica slow, and lowestLimit the lowest. For a heap that is the limit at its start.
	firstLimit, lowestLimit float64
	overTemplate            bool // a memory limit was above that of the first template
	// alarmed says that a trial has failed. alarmMemory is what was requested beyond the need while that held, in byte-minutes.
	alarmed     bool
	alarmMemory float64
}

// scoreSlowness counts the minute that has ended for a running container.
func (w *world) scoreSlowness(c *container) {
	s, limit := &w.result.slowness, c.size.limit.Memory
	if needs := w.alarmedNeeds; needs != nil && needs[c.index] > 0 {
		s.alarmMemory += float64(max(c.size.request.Memory-needs[c.index], 0))
	}
	s.overTemplate = s.overTemplate || limit > c.program.template.limit.Memory
	if 1+c.strain.delay < slowFrom {
		c.slowFor, c.limitedFor = 0, 0
		return
	}
	if limit < c.program.template.limit.Memory {
		c.limitedFor += minute
		s.longestLimited = max(s.longestLimited, c.limitedFor)
	}
	if c.slowFor += minute; c.slowFor > s.longest {
		s.longest, s.longestFrom = c.slowFor, w.now-c.slowFor
	}
	slowedBy := float64(limit)
	if c.program.quirk == slowHeap {
		slowedBy = c.startLimit
	}
	if s.firstLimit == 0 {
		s.firstLimit, s.lowestLimit = slowedBy, slowedBy
	}
	s.lowestLimit = min(s.lowestLimit, slowedBy)
}

// scoreTrials notes for which containers a failed trial holds.
func (r *rightsizer) scoreTrials(status []engine.Published) {
	r.w.alarmedNeeds = nil
	for i, p := range r.w.programs {
		published, found := engine.Find(status, p.name)
		if !found || r.engine.Record(p.name).Trial().Harm == 0 {
			continue
		}
		if r.w.alarmedNeeds == nil {
			r.w.alarmedNeeds = make([]int64, len(r.w.programs))
		}
		r.w.result.slowness.alarmed, r.w.alarmedNeeds[i] = true, published.Uncapped.Memory
	}
}

func (t *trial) mayGetSlow() bool { return t.programs[0].mayGetSlow() && !t.streams() }

func (t *trial) streams() bool { return t.programs[0].quirk == streamer }

func (t *trial) getsGuaranteedMemory() bool {
	return t.oversizedAndWellBehaved() && t.limits == settings.Guaranteed
}

func slowMeasures() []measure {
	replaceable := func(t *trial) bool { return t.mayGetSlow() && (t.replicas > 1 || !t.budget) }
	return []measure{
		{
			name: "One more for each seed that may get slow: limit not back within 30 minutes, of those slowed", class: (*trial).mayGetSlow, extra: true,
			promise: "5%", under: ours, take: late(limitedFor),
		},
		{name: "  slow for over 30 minutes, also with the limit back", class: (*trial).mayGetSlow, extra: true, take: late(slowFor)},
		{name: "  the same, where no budget forbids a new pod", class: replaceable, extra: true, take: late(slowFor)},
		{name: "  slow under one limit, and then under a lower one", class: (*trial).mayGetSlow, extra: true, promise: "0", under: ours, take: count(0, spirals)},
		{name: "  memory ÷ the template's", class: (*trial).mayGetSlow, extra: true, take: memoryShare(1)},
		{name: "Streamers: a higher limit than the template's", class: (*trial).streams, extra: true, promise: "0", under: ours, take: count(0, passesTemplate)},
		{name: "  memory ÷ the template's", class: (*trial).streams, extra: true, take: memoryShare(1)},
		{
			name: "Well-behaved, with the policy guaranteed: a trial fails", class: (*trial).getsGuaranteedMemory, extra: true,
			promise: "10%", under: ours, take: count(falseAlarms, func(t *trial) bool { return t.result.slowness.alarmed }),
		},
		{
			name: "  with any policy: memory that failed trials add", class: (*trial).oversizedAndWellBehaved, extra: true,
			promise: "3%", under: ours, take: memoryOfAlarms,
		},
	}
}

func slowFor(t *trial) seconds { return t.result.slowness.longest }

func limitedFor(t *trial) seconds { return t.result.slowness.longestLimited }

// late counts those of the slowed for which something has lasted too long.
func late(lasted func(*trial) seconds) func([]*trial) reading {
	return func(trials []*trial) reading {
		slowed := those(trials, func(t *trial) bool { return slowFor(t) > 0 })
		r := count(1-curedInTime, func(t *trial) bool { return lasted(t) > slowTime })(slowed)
		r.text += fmt.Sprint(" of ", len(slowed))
		return r
	}
}

func spirals(t *trial) bool {
	return t.result.slowness.lowestLimit < spiralFrom*t.result.slowness.firstLimit
}

func passesTemplate(t *trial) bool { return t.result.slowness.overTemplate }

func memoryOfAlarms(trials []*trial) reading {
	var added, requested float64
	for _, t := range trials {
		added, requested = added+t.result.slowness.alarmMemory, requested+t.result.memory
	}
	share := added / (requested - added)
	return reading{text: fmt.Sprintf("%.1f%%", 100*share), broken: share > alarmsMemory}
}

func (s slowness) String() string {
	if s.longest == 0 {
		return ""
	}
	return fmt.Sprintf("; slow for %dm from %s, first under %.0fMi and at least under %.0fMi", s.longest/minute, s.longestFrom, s.firstLimit/mi, s.lowestLimit/mi)
}
