package cli

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"testing"
)

func TestOnlyASmallHeapIsCollectedEarly(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	runtime.GC() // which measures the live heap
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for large, want := range map[uint64]int{math.MaxUint64: smallHeapPercent, 1: largeHeapPercent} {
		paceCollector(ctx, large)
		if got := debug.SetGCPercent(100); got != want {
			t.Errorf("with a large heap at %d bytes, GOGC is %d, want %d", large, got, want)
		}
	}
}
