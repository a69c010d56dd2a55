package sizing

const (
	// Below fullShare of the limit the rule asks for no more, so nothing can spiral.
	fullShare = 0.85
	// Right after a raise the rule leaves lasting usage below 0.9 of the limit, unless it follows.
	refilledShare = 0.92
	refillTime    = 30 * minute
	// Usage that passes every share seen so far by this much is pushing, not following.
	pushingShare = 0.03
)

// filling recognises usage that follows the memory limit, as file cache does:
// each time the limit is raised, usage is at once as close to the new one.
// Growth of a program's own carries on from where it was.
type filling struct {
	base, limit    int64   // the limit before the first raise, and the present one
	raised, seen   int64   // when the present limit was first and last seen
	full           int64   // when usage was last near it
	share, before  float64 // the highest share of this limit, and of the one before
	highest        float64 // share of any limit since base
	follows, skips int64   // raises that usage followed, and raises in a row that it did not
	followed       bool    // the last raise
}

func (f *filling) add(s *Settings, clock *timeline, sample *Sample) {
	t, limit := sample.Time.Unix(), sample.Limit.Memory
	if limit <= 0 || limit > maxMemory || t < f.seen && sample.Backfill {
		return
	}
	share := min(sample.Memory/float64(limit), 1)
	switch {
	case limit < f.limit && t-f.seen <= hour:
		return // a replica that has not been resized yet
	case f.base == 0 || limit < f.limit || clock.age(f.full) > s.window():
		*f = filling{base: limit, limit: limit, full: t}
	case limit > f.limit:
		f.raise(t, limit)
	}
	if !f.followed && f.before >= fullShare && t-f.raised <= refillTime && share >= min(refilledShare, f.before-0.01) {
		f.followed, f.skips = true, 0
		f.follows++
	}
	if f.recognised() && f.highest < refilledShare+pushingShare-0.005 && share > f.highest+pushingShare {
		*f = filling{base: limit, limit: limit}
	}
	f.share, f.seen = max(f.share, share), t
	if share >= fullShare {
		f.full = t
	}
}

func (f *filling) raise(t, limit int64) {
	if !f.followed {
		f.skips++
	}
	if f.follows == 0 || f.skips > 1 { // one miss may be noise
		f.base, f.follows, f.skips, f.highest = f.limit, 0, 0, 0
	}
	f.highest = max(f.highest, f.share)
	f.limit, f.raised, f.before, f.share, f.followed = limit, t, f.share, 0, false
}

func (f *filling) recognised() bool {
	return f.follows >= 3 && f.limit >= scale(f.base, 1.3) || f.follows >= 1 && f.limit >= scale(f.base, 1.6)
}
