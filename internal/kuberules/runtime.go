package kuberules

import (
	"cmp"
	"math"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
)

const mi = 1 << 20

// RuntimeKind is a program that sets the size of its own heap, once, when it starts.
type RuntimeKind uint8

// The runtimes that are told apart.
const (
	OtherRuntime RuntimeKind = iota
	JVM
	BuildpackJVM // started by a buildpack's memory calculator
	NodeJS
	DotNET
	Go // only with GOMEMLIMIT
	Redis
)

// runtimes is all that is known of how each runtime uses memory.
var runtimes = [...]struct {
	name string
	// option declares a fixed heap.
	option string
	// A full heap of a fixed size needs this much again beside it: a fraction, and leastOverhead bytes at least.
	overhead      float64
	leastOverhead int64
	// With no heap declared, it takes share of what the limit leaves after reserved bytes. A share of 0 ignores the limit.
	share    float64
	reserved int64
}{
	JVM:          {name: "a JVM", option: "-Xmx", overhead: 0.25, leastOverhead: 192 * mi, share: 0.25},
	BuildpackJVM: {name: "a buildpack's JVM", option: "-Xmx", overhead: 0.25, leastOverhead: 640 * mi, share: 1, reserved: 640 * mi},
	NodeJS:       {name: "Node.js", option: "--max-old-space-size", overhead: 0.125, leastOverhead: 128 * mi, share: 0.5},
	DotNET:       {name: ".NET", option: "DOTNET_GCHeapHardLimit", overhead: 1.0 / 3, leastOverhead: 64 * mi, share: 0.75},
	Go:           {name: "Go", option: "GOMEMLIMIT", overhead: 0.1}, // which covers Go's own overhead, but is soft
	Redis:        {name: "Redis", option: "--maxmemory", overhead: 0.25, leastOverhead: 32 * mi},
}

// String names the runtime as in "the container runs a JVM".
func (k RuntimeKind) String() string { return runtimes[k].name }

// HeapOption returns the option or variable that gives the runtime a heap of a fixed size.
func (k RuntimeKind) HeapOption() string { return runtimes[k].option }

// Runtime is what a container's image name, command, arguments, environment, probes and ports say of its runtime.
// What is set inside the image, a ConfigMap or a Secret is not seen.
type Runtime struct {
	Heap    int64   // declared bytes, else 0
	Percent float32 // the declared share of the memory limit, else 0
	Kind    RuntimeKind
	// Grows says that Heap is only a minimum, as -Xms is, and the heap follows the limit all the same.
	Grows bool
}

// Merge returns a runtime that is as demanding as both, for two versions of a container that get one target.
func (r Runtime) Merge(other Runtime) Runtime {
	merged := Runtime{Heap: max(r.Heap, other.Heap), Percent: max(r.Percent, other.Percent), Kind: cmp.Or(r.Kind, other.Kind)}
	merged.Grows = merged.Heap > 0 && (r.WantsRestart() || other.WantsRestart())
	return merged
}

// Share returns the part of the memory limit that the heap takes, or 0 if the heap does not follow the limit.
func (r Runtime) Share() float64 {
	if r.Heap > 0 && !r.Grows {
		return 0
	}
	return cmp.Or(float64(r.Percent)/100, runtimes[r.Kind].share)
}

// WantsRestart reports whether memory should have the resizePolicy RestartContainer: the heap follows the limit, but only at start.
func (r Runtime) WantsRestart() bool { return r.Share() > 0 }

// FillsLimit reports whether usage follows the limit so closely that it says nothing of the need.
func (r Runtime) FillsLimit() bool { return r.Kind == JVM && r.Percent > 0 && r.WantsRestart() }

// Footprint returns the memory that a declared heap needs once it is full, in whole Mi, or 0 if there is none.
func (r Runtime) Footprint() int64 {
	if r.Heap == 0 {
		return 0
	}
	facts := &runtimes[r.Kind]
	return wholeMi(float64(r.Heap + max(int64(float64(r.Heap)*facts.overhead), facts.leastOverhead)))
}

// LimitFor returns the memory limit under which the heap alone can hold a need, in whole Mi, or 0 if it does not follow the limit.
func (r Runtime) LimitFor(need int64) int64 {
	if !r.WantsRestart() {
		return 0
	}
	return wholeMi(min(float64(need)/r.Share(), resource.MaxAmount) + float64(runtimes[r.Kind].reserved))
}

// DescribeShare words the heap that follows the limit, as in "25% of the limit".
func (r Runtime) DescribeShare() string {
	if reserved := runtimes[r.Kind].reserved; reserved > 0 {
		return "the limit less " + units.Memory(reserved)
	}
	return units.Percent(r.Share()) + " of the limit"
}

// RestartAdvice says what to do about a runtime that WantsRestart, and what that costs.
const RestartAdvice = "Give its memory the resizePolicy RestartContainer, or declare a fixed heap. " +
	"The updater makes such restarts without regard to readiness or disruption budgets."

func wholeMi(bytes float64) int64 { return int64(math.Ceil(bytes/mi)) * mi }
