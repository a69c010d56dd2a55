package sizing

import (
	"fmt"
	"math"
	"time"
)

// Inside this package amounts are millicores or bytes, and times are Unix seconds.
const (
	mi = 1 << 20

	minute = 60
	hour   = 60 * minute
	day    = 24 * hour

	// No container uses more than these; a larger sample is a broken one.
	maxCPU    = 4096 * 1000
	maxMemory = 32 << 40
	// maxAmount bounds every computed amount, far below overflow.
	maxAmount = 1 << 53
	// future is later than every sample: the year 2200.
	future = 7_258_118_400
)

func seconds(s int64) time.Duration { return time.Duration(s) * time.Second }

// unix is t within the range that a History stores.
func unix(t time.Time) int64 { return min(max(t.Unix(), 0), future) }

func moment(t int64) time.Time { return time.Unix(t, 0).UTC() }

// ceil rounds up, but not for the error of floating point: 1000 × 1.12 is 1120.
func ceil(v float64) int64 { return int64(math.Ceil(min(v-min(v*1e-12, 0.01), maxAmount))) }

func roundUp(v, step int64) int64 { return (v + step - 1) / step * step }

func scale(v int64, factor float64) int64 { return ceil(float64(v) * factor) }

func formatMemory(bytes float64) string { return fmt.Sprintf("%.0fMi", math.Round(bytes/mi)) }

func formatCPU(millicores float64) string { return fmt.Sprintf("%.0fm", math.Round(millicores)) }
