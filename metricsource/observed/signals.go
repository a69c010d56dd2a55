package observed

import "time"

// Signals show whether a limit has slowed a container, during the Span that ends at Time. Each is a rate for one second.
type Signals struct {
	Time time.Time
	Span time.Duration
	// Reads are from the busiest disk. They count only if ReadsKnown is set.
	Reads      float64
	ReadsKnown bool
	// Periods are the CPU scheduler's in which it ran under a limit, and Throttled those of them in which the limit stopped it.
	Periods, Throttled float64
	// CPULimit is the lowest of the span, in cores. It is zero unless the span is from the past, was throttled, and kube-state-metrics has it.
	CPULimit float64
}

// LiveSignals are the latest of one container.
type LiveSignals struct {
	Namespace, Pod, Container string
	Signals
}

// Cache is the file cache of one run of a container, with all that it has read from its busiest disk since it started.
type Cache struct {
	// Bytes is the cache at its largest, and Anonymous the rest of its memory.
	Bytes, Anonymous float64
	Reads, ReadBytes float64
}
