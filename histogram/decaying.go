// Package histogram summarises a stream of measurements in little space: a
// histogram whose weights fade, and the highest values of a sliding window.
// Zero values are empty and ready to use. Nothing here locks.
package histogram

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

const (
	// Bucket 0 holds the values up to 1, and bucket i those up to growth^i.
	growth     = 1.025
	maxBuckets = 1024 // up to 9.3e10
	// maxGain is how far weights may inflate before they are scaled back, in half-lives.
	maxGain = 4
	// An outermost bucket with less than this share of the weight is forgotten.
	negligible = 1e-8
	maxWeight  = 1e30
)

var errCorrupt = errors.New("histogram: corrupt encoding")

// Bucket is the weight of the values in (Low, High].
type Bucket struct{ Low, High, Weight float64 }

// Decaying is a histogram whose weights fade. Its buckets are 2.5% wide from 1
// up to 9e10, so choose a unit in which 1 is the smallest value of interest.
// It stores four bytes for each bucket between the lowest and the highest in use.
type Decaying struct {
	weights []float32
	// gain makes Age cheap: instead of halving every weight, it doubles those to come.
	gain    float64
	highest float64
	// carry is what the last addition lost to rounding. Passing it on keeps a
	// bucket growing when it holds more than 2^24 samples.
	carry float32
	first int32 // the bucket of weights[0]
}

var upperEdges = func() (edges [maxBuckets]float64) {
	for bucket := range edges {
		edges[bucket] = math.Pow(growth, float64(bucket))
	}
	return edges
}()

func bucketOf(value float64) int {
	if value <= 1 {
		return 0
	}
	return int(min(math.Ceil(math.Log(value)*(1/math.Log(growth))), maxBuckets-1))
}

// Add counts a value. It ignores a negative or NaN value and a weight that is
// not positive. It allocates only to widen the range of buckets.
func (d *Decaying) Add(value, weight float64) {
	weight = min(weight*math.Exp2(d.gain), maxWeight)
	if !(value >= 0 && float32(weight) > 0) {
		return
	}
	slot := d.slot(bucketOf(value))
	sum := float64(*slot) + weight + float64(d.carry)
	if *slot == 0 {
		sum = max(sum, weight)
	}
	sum = min(sum, maxWeight)
	*slot = max(*slot, float32(sum))
	d.carry = float32(sum - float64(*slot))
	d.highest = max(d.highest, min(value, math.MaxFloat32))
}

func (d *Decaying) slot(bucket int) *float32 {
	if len(d.weights) == 0 {
		d.first = int32(bucket)
	}
	first := int(d.first)
	if bucket < first || bucket >= first+len(d.weights) {
		// Widening by whole groups of 8 saves most of the copies.
		from, to := min(first, bucket)&^7, max(first+len(d.weights)-1, bucket)|7
		wider := make([]float32, to-from+1)
		copy(wider[first-from:], d.weights)
		d.weights, d.first = wider, int32(from)
	}
	return &d.weights[bucket-int(d.first)]
}

// Age halves every weight the given number of times, which may be a fraction.
func (d *Decaying) Age(halfLives float64) {
	if !(halfLives > 0) || len(d.weights) == 0 {
		return
	}
	if d.gain += halfLives; d.gain < maxGain {
		return
	}
	scale := math.Exp2(-d.gain)
	for i, w := range d.weights {
		d.weights[i] = float32(float64(w) * scale)
	}
	d.gain, d.carry = 0, 0
	least := float32(d.total() * negligible)
	from, to := 0, len(d.weights)
	for ; from < to && d.weights[from] <= least; from++ {
		d.weights[from] = 0
	}
	for ; from < to && d.weights[to-1] <= least; to-- {
		d.weights[to-1] = 0
	}
	if from == to {
		*d = Decaying{}
		return
	}
	d.highest = min(d.highest, upperEdges[int(d.first)+to-1])
	if to-from < len(d.weights)/2 && len(d.weights) > 32 {
		d.weights = append([]float32(nil), d.weights[from:to]...)
		d.first += int32(from)
	}
}

func (d *Decaying) total() (sum float64) {
	for _, w := range d.weights {
		sum += float64(w)
	}
	return sum
}

// Empty reports whether the histogram holds no weight.
func (d *Decaying) Empty() bool { return len(d.weights) == 0 }

// Quantile returns a value that the share q of the weight does not exceed: the
// upper edge of a bucket, cut to the highest value. It is 0 if the histogram is empty.
func (d *Decaying) Quantile(q float64) float64 {
	// Counting from the top is short for the high quantiles that matter.
	allowed, above, found := (1-q)*d.total(), 0.0, -1
	for i, w := range slices.Backward(d.weights) {
		if w == 0 {
			continue
		}
		found = i
		if above += float64(w); above > allowed {
			break
		}
	}
	if found < 0 {
		return 0
	}
	return min(upperEdges[int(d.first)+found], d.highest)
}

// Buckets returns the buckets that hold weight, lowest first, the last one cut to the highest value.
func (d *Decaying) Buckets() []Bucket {
	buckets := slices.Grow([]Bucket(nil), len(d.weights))
	scale := math.Exp2(-d.gain)
	for i, w := range d.weights {
		if w == 0 {
			continue
		}
		n := int(d.first) + i
		b := Bucket{High: min(upperEdges[n], d.highest), Weight: float64(w) * scale}
		if n > 0 {
			b.Low = min(upperEdges[n-1], b.High)
		}
		buckets = append(buckets, b)
	}
	return buckets
}

// MarshalBinary encodes the histogram exactly: a header, then each run of
// occupied buckets as its distance from the last, its length and its weights.
func (d *Decaying) MarshalBinary() ([]byte, error) {
	if d.Empty() {
		return nil, nil
	}
	b := make([]byte, 0, 32+4*len(d.weights))
	b = binary.LittleEndian.AppendUint64(b, math.Float64bits(d.gain))
	b = binary.LittleEndian.AppendUint64(b, math.Float64bits(d.highest))
	b = binary.LittleEndian.AppendUint32(b, math.Float32bits(d.carry))
	for i, end := 0, -int(d.first); i < len(d.weights); i++ {
		from := i
		for i < len(d.weights) && d.weights[i] != 0 {
			i++
		}
		if i == from {
			continue
		}
		b = binary.AppendUvarint(b, uint64(from-end))
		b = binary.AppendUvarint(b, uint64(i-from))
		for _, w := range d.weights[from:i] {
			b = binary.LittleEndian.AppendUint32(b, math.Float32bits(w))
		}
		end = i
	}
	return b, nil
}

// UnmarshalBinary reads what MarshalBinary wrote. On an error it changes nothing.
func (d *Decaying) UnmarshalBinary(b []byte) error {
	if len(b) == 0 {
		*d = Decaying{}
		return nil
	}
	if len(b) <= 20 {
		return errCorrupt
	}
	read := Decaying{
		gain:    math.Float64frombits(binary.LittleEndian.Uint64(b)),
		highest: math.Float64frombits(binary.LittleEndian.Uint64(b[8:])),
		carry:   math.Float32frombits(binary.LittleEndian.Uint32(b[16:])),
	}
	if !(within(read.gain, maxGain) && within(read.highest, math.MaxFloat32) && within(math.Abs(float64(read.carry)), maxWeight)) {
		return errCorrupt
	}
	var all [maxBuckets]float32
	end := 0
	for b = b[20:]; len(b) > 0; {
		skip, n := binary.Uvarint(b)
		if n <= 0 {
			return errCorrupt
		}
		count, m := binary.Uvarint(b[n:])
		if m <= 0 || skip > maxBuckets || count == 0 || count > maxBuckets || end+int(skip+count) > maxBuckets || len(b) < n+m+4*int(count) {
			return errCorrupt
		}
		if end == 0 {
			read.first = int32(skip)
		}
		b, end = b[n+m:], end+int(skip)
		for range count {
			all[end] = math.Float32frombits(binary.LittleEndian.Uint32(b))
			if !(all[end] > 0 && all[end] <= maxWeight) {
				return errCorrupt
			}
			b, end = b[4:], end+1
		}
	}
	read.weights = append(read.weights, all[read.first:end]...)
	*d = read
	return nil
}

// within is false for NaN.
func within(value, most float64) bool { return value >= 0 && value <= most }
