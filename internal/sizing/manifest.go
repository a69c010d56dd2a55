package sizing

// A limit that is written into a template gets no trial. So it stays clear of one that has failed, and of a file cache that is in use.

import (
	"cmp"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

const (
	// A cache has come from disk if the container has read readIn times its size, and has been replaced after readOver times.
	readIn, readOver = 0.5, 2
	// streamedRead is the least mean size of a read with which a file is streamed. The kernel's readahead makes those 128Ki or more.
	streamedRead = 96 << 10
	// leastCache is more than the programs and libraries of most images.
	leastCache = 128 * mi
	// hotShare of a cache that fits is taken to be in use.
	hotShare = 0.75
)

// Cache is a file cache that a container may live on, although its working set leaves it out. The zero value is none.
type Cache struct {
	// Total is the container's memory with it, and a limit below Least would cut into it.
	Total, Least int64
	// Reread says that it is too small already, and its files are read again and again.
	Reread bool
}

// NewCache judges a cache by all that its container has read from disk. One that was written, or that files stream through, is none.
// One that was read once and has stayed may be hot or cold, which only a trial could tell.
func NewCache(size, anonymous, reads, readBytes float64) Cache {
	total := size + anonymous
	switch {
	case !ValidMemory(total) || !(reads > 0 && readBytes >= readIn*size):
		return Cache{}
	case readBytes > readOver*size && readBytes/reads >= streamedRead:
		return Cache{}
	case readBytes > readOver*size && size >= anonymous/2:
		return Cache{Total: int64(total), Least: int64(total), Reread: true}
	case size < leastCache:
		return Cache{}
	}
	return Cache{Total: int64(total), Least: int64(anonymous + hotShare*size)}
}

// FailedTrial returns the last trial that failed, however long ago, unless one has passed since.
func (h *History) FailedTrial() Trial {
	t := h.trial
	if trial := h.Trial(); trial.Harm != 0 || t == nil || t.harm == 0 || t.accepted > 0 {
		return trial
	}
	return Trial{Harm: t.harm, Limit: t.failed.value, Before: t.before, After: t.after, Least: t.least}
}

// Condemns reports whether a memory limit is no better than one that has failed its trial.
func (t *Trial) Condemns(limit int64) bool {
	return t.Harm != 0 && limit > 0 && limit < t.Least && sameTrial*float64(limit) < float64(t.Limit)
}

// limitAfter returns the memory limit that a failed trial leaves. If the template has taken on the one that failed, that is doubled.
func (t *Trial) limitAfter(declared int64) int64 {
	limit := min(t.Least, cmp.Or(declared, NoLimit))
	if t.Condemns(limit) {
		return min(t.Least, 2*t.Limit)
	}
	return limit
}

// addManifestFloors adds what keeps a template's memory limit above its request.
func (h *History) addManifestFloors(s *settings.Settings, p *Present, n *Need) {
	const memory = resource.Memory
	n.Add()
	declared, limit := h.declared.Limit.Memory, n.Size.Limit.Memory
	if limit == 0 {
		return
	}
	if n.Trial.Harm != 0 {
		n.add(Bound{Reason: LimitTried, Resource: memory, Value: n.Trial.limitAfter(declared)})
	}
	if limit >= p.Cache.Least || n.Trial.Accepted > 0 && !p.Cache.Reread {
		return
	}
	// A cache that is too small does not show how much it needs. A declared limit that is near enough stays, so that not every run writes another.
	limit = cmp.Or(declared, NoLimit)
	if !p.Cache.Reread && limit > 2*p.Cache.Total {
		limit = min(limit, resource.RoundUp(scale(p.Cache.Total, 1+s.Memory.Margin), s.Memory.Step))
	}
	n.add(Bound{Reason: LimitCache, Resource: memory, Value: limit, Base: float64(p.Cache.Total)})
}
