package cli

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// The heap is mostly histories that stay, so Go's default of doubling it between
// collections would buy almost nothing. A small one is collected at 10% of growth,
// which costs a few millicores. For a large one that would be most of a pass's CPU.
const (
	smallHeapPercent, largeHeapPercent = 10, 30
	largeHeap                          = 64 << 20
)

// paceCollector keeps the heap tight until it has grown to large bytes, or ctx ends.
func paceCollector(ctx context.Context, large uint64) {
	debug.SetGCPercent(smallHeapPercent)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	if wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (bool, error) {
		metrics.Read(live)
		return live[0].Value.Uint64() >= large, nil
	}) == nil {
		debug.SetGCPercent(largeHeapPercent)
	}
}
