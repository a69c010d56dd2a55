package sizing

import (
	"github.com/rightsizer/rightsizer/internal/resource"
)

// fields names each tagged field once, for reading and for writing. A new field takes a new number, and must
// work when it is zero, as it is in an earlier release's state. A number that is missing here is spent.
func (h *History) fields(m *message) {
	whole(m, 1, &h.digest)
	m.bool(2, &h.seen.truePeak)
	m.bool(3, &h.seen.start)
	m.mark(4, &h.replaced.cpu)
	m.mark(5, &h.replaced.memory)
	m.nested(6, h.declared.fields)
	m.time(7, &h.templateRose[resource.CPU])
	m.time(8, &h.templateRose[resource.Memory])
	m.time(9, &h.raised)
	m.nested(10, h.ceiling.fields)
	optional(m, 14, &h.failures, (*failures).fields)
	m.amounts(15, &h.safe)
	optional(m, 16, &h.scaled, (*scaled).fields)
	optional(m, 17, &h.brakes, (*brakes).fields)
	optional(m, 18, &h.resets, (*resets).fields)
	m.amount(19, &h.usual)
	optional(m, 20, &h.trial, (*limitTrial).fields)
	optional(m, 21, &h.signals, (*signals).fields)
}

func (sc *scaled) fields(m *message) {
	m.peaks(1, &sc.totals[resource.CPU])
	m.peaks(2, &sc.totals[resource.Memory])
	m.time(3, &sc.since)
	m.time(4, &sc.until)
}

func (b *brakes) fields(m *message) {
	m.amounts(1, &b.pinned)
	m.amounts(2, &b.size)
	m.peaks(3, &b.ended[resource.CPU])
	m.peaks(4, &b.ended[resource.Memory])
}

func (r *resets) fields(m *message) {
	m.time(1, &r.before)
	repeated(m, 2, &r.stretches, maxResets, func(s *span, m *message) {
		m.time(1, &s.from)
		m.time(2, &s.to)
	})
}

func (d *Declared) fields(m *message) {
	m.bool(1, &d.Known)
	m.amounts(2, &d.Request)
	m.amounts(3, &d.Limit)
}

func (c *ceiling) fields(m *message) {
	m.amount(1, &c.proven)
	m.amount(2, &c.granted)
	m.time(3, &c.since)
	m.time(5, &c.probation.from)
	m.time(6, &c.probation.seen)
	m.amount(7, &c.probation.request)
	m.amount(8, &c.probation.peak)
	whole(m, 9, &c.probation.run)
	whole(m, 10, &c.probation.replica)
	whole(m, 11, &c.probation.revision)
	m.time(12, &c.probation.started)
	m.mark(13, &c.limit)
	m.amount(14, &c.original)
	m.amount(15, &c.passed.request)
	m.amount(16, &c.passed.peak)
}

func (f *failures) fields(m *message) {
	m.nested(1, f.streak.fields)
	repeated(m, 4, &f.crashIDs.newest, maxCrashIDs, (*event).fields)
	m.time(5, &f.crashIDs.forgotten)
	repeated(m, 16, &f.log, maxFailures, (*entry).fields)
	repeated(m, 17, &f.killIDs.newest, maxKillIDs, (*event).fields)
	m.time(18, &f.killIDs.forgotten)
	m.amount(19, &f.kills)
}

func (e *entry) fields(m *message) {
	m.time(1, &e.first)
	m.time(2, &e.last)
	m.time(3, &e.at)
	m.amount(4, &e.count)
	m.bool(5, &e.killed)
	m.amount(6, &e.level)
	m.amounts(7, &e.request)
	m.amount(8, &e.size)
	whole(m, 9, &e.exitCode)
	m.bool(10, &e.below)
	m.bool(11, &e.cronJob)
	m.bool(12, &e.isolated)
	m.amount(13, &e.retries)
	m.bool(14, &e.cannotStay)
	bounded(m, 15, &e.rollback, ScatteredCrashes)
	m.amounts(16, &e.floor)
	bounded(m, 17, &e.repeats, maxRepeats)
	whole(m, 18, &e.replica)
	m.bool(19, &e.alone)
}

func (st *streak) fields(m *message) {
	m.time(1, &st.since)
	m.time(2, &st.last)
	m.amount(3, &st.retries)
	m.time(4, &st.nextStart)
	m.bool(5, &st.killed)
}

func (e *event) fields(m *message) {
	m.time(1, &e.at)
	whole(m, 2, &e.id)
}
