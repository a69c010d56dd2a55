package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// A command decodes many times what it keeps, and most of a collection's cost is in what is kept. So the heap
// may grow to five times that, but beyond roomyMemory only by a quarter.
const (
	roomyMemory = 206 << 20
	mostGrowth  = 400 // percent
	// runtimeMemory is for what the limit counts beside the heap, such as the gaps in it.
	runtimeMemory = 32 << 20
)

// paceCollector sets the collector's pace, unless the user has.
var paceCollector = sync.OnceFunc(func() {
	runtime.MemProfileRate = 0 // no command serves a profile
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(mostGrowth)
		followLiveHeap()
	}
})

// followLiveHeap sets the limit anew after each collection.
func followLiveHeap() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetMemoryLimit(max(roomyMemory, int64(live[0].Value.Uint64())*5/4+runtimeMemory))
	runtime.AddCleanup(new(*int), func(struct{}) { followLiveHeap() }, struct{}{})
}
