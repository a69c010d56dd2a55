package podrules

import (
	"math/bits"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rightsizer/rightsizer/internal/units"
)

// Resource is CPU or Memory. `for r := range NumResources` visits both.
type Resource uint8

// The resources that can be resized.
const (
	CPU Resource = iota
	Memory
	NumResources
)

const (
	mi = 1 << 20
	// maxAmount is far above any machine, and low enough that sums over many pods do not overflow.
	maxAmount = 1 << 50
)

// String returns the name that Kubernetes uses.
func (r Resource) String() string {
	if r == CPU {
		return "cpu"
	}
	return "memory"
}

// Format writes an amount for people: 250m, 1.5, 512Mi or 19.2Gi.
func (r Resource) Format(amount int64) string {
	if r == CPU {
		return units.Millicores(amount)
	}
	return units.Memory(amount)
}

// Resources is an amount of CPU and memory. Zero means that it is not set.
type Resources struct {
	CPU    int64 // millicores
	Memory int64 // bytes
}

// NewResources picks CPU and memory from a list.
func NewResources(list corev1.ResourceList) Resources {
	return Resources{CPU: CPU.amount(list[corev1.ResourceCPU]), Memory: Memory.amount(list[corev1.ResourceMemory])}
}

// List is the reverse of NewResources. It leaves out what is not set.
func (a Resources) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	if a.CPU > 0 {
		list[corev1.ResourceCPU] = *resource.NewMilliQuantity(a.CPU, resource.DecimalSI)
	}
	if a.Memory > 0 {
		list[corev1.ResourceMemory] = *resource.NewQuantity(a.Memory, resource.BinarySI)
	}
	return list
}

func (r Resource) amount(q resource.Quantity) int64 {
	scale, unit := resource.Scale(0), 1.0
	if r == CPU {
		scale, unit = resource.Milli, 1000
	}
	if q.AsApproximateFloat64()*unit > maxAmount {
		return maxAmount
	}
	return max(q.ScaledValue(scale), 0)
}

// Get returns the amount of one resource.
func (a Resources) Get(r Resource) int64 {
	if r == CPU {
		return a.CPU
	}
	return a.Memory
}

// Set changes the amount of one resource.
func (a *Resources) Set(r Resource, amount int64) {
	if r == CPU {
		a.CPU = amount
	} else {
		a.Memory = amount
	}
}

// Plus returns a + b.
func (a Resources) Plus(b Resources) Resources {
	return Resources{a.CPU + b.CPU, a.Memory + b.Memory}
}

// Minus returns a − b, which may be negative.
func (a Resources) Minus(b Resources) Resources {
	return Resources{a.CPU - b.CPU, a.Memory - b.Memory}
}

// Max returns the larger amount of each resource.
func (a Resources) Max(b Resources) Resources {
	return Resources{max(a.CPU, b.CPU), max(a.Memory, b.Memory)}
}

// Or returns a, with what it does not set taken from b.
func (a Resources) Or(b Resources) Resources {
	if a.CPU == 0 {
		a.CPU = b.CPU
	}
	if a.Memory == 0 {
		a.Memory = b.Memory
	}
	return a
}

// Covers reports whether a is at least b in both resources.
func (a Resources) Covers(b Resources) bool {
	return a.CPU >= b.CPU && a.Memory >= b.Memory
}

// least returns the smaller amount of each resource among those that are set.
func (a Resources) least(b Resources) Resources {
	a, b = a.Or(b), b.Or(a)
	return Resources{min(a.CPU, b.CPU), min(a.Memory, b.Memory)}
}

// scale returns amount × numerator ÷ denominator, rounded down. None may be negative, nor the denominator zero.
func scale(amount, numerator, denominator int64) int64 {
	hi, lo := bits.Mul64(uint64(amount), uint64(numerator))
	if hi >= uint64(denominator) {
		return maxAmount
	}
	quotient, _ := bits.Div64(hi, lo, uint64(denominator))
	return int64(min(quotient, maxAmount))
}
