package histogram

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func ExampleDecaying() {
	var d Decaying
	d.Add(1000, 1)
	d.Age(4) // the first value now weighs 1/16
	d.Add(100, 1)
	fmt.Printf("%.0f %.0f\n", d.Quantile(0.9), d.Quantile(0.99))
	// Output: 101 1000
}

func TestQuantileIsWithinABucketOfTheTruth(t *testing.T) {
	type sample struct{ value, weight float64 }
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		var d Decaying
		var samples []sample
		var age, total float64
		for range 1 + random.IntN(2000) {
			step, value, weight := random.Float64()/100, 1+100*math.Exp(2*random.NormFloat64()), 0.1+random.Float64()
			d.Age(step)
			d.Add(value, weight)
			age += step
			samples = append(samples, sample{value, weight * math.Exp2(age)})
			total += weight * math.Exp2(age)
		}
		slices.SortFunc(samples, func(a, b sample) int { return int(math.Copysign(1, a.value-b.value)) })
		for _, q := range []float64{0.01, 0.5, 0.9, 0.99} {
			i, sum := 0, samples[0].weight
			for ; sum < q*total; sum += samples[i].weight {
				i++
			}
			if got, want := d.Quantile(q), samples[i].value; got < want || got > want*growth {
				t.Errorf("seed %d: quantile %v is %v, want %v or up to 2.5%% more", seed, q, got, want)
			}
		}
	}
}

func TestEdges(t *testing.T) {
	check := func(name string, want float64, fill func(*Decaying)) {
		var d Decaying
		if fill(&d); d.Quantile(0.5) != want || d.Empty() != (len(d.Buckets()) == 0) {
			t.Errorf("%s: the median is %v of %v, want %v", name, d.Quantile(0.5), d.Buckets(), want)
		}
	}
	check("empty", 0, func(*Decaying) {})
	check("cut to the highest value", 500, func(d *Decaying) { d.Add(500, 1) })
	check("below the first edge", 0.25, func(d *Decaying) { d.Add(0.25, 1) })
	check("beyond the last", upperEdges[maxBuckets-1], func(d *Decaying) { d.Add(math.Inf(1), math.Inf(1)) })
	check("bad input", 0, func(d *Decaying) { d.Add(math.NaN(), 1); d.Add(-1, 1); d.Add(1, math.NaN()); d.Add(1, -1) })
	check("a bad age", 7, func(d *Decaying) { d.Add(7, 1); d.Age(math.NaN()); d.Age(-1) })
	check("an endless age", 7, func(d *Decaying) { d.Add(900, 1); d.Age(math.Inf(1)); d.Add(7, 1) })
}

func TestHeavyBucketKeepsCounting(t *testing.T) {
	var d Decaying
	d.Add(5, 1<<26)
	for range 1000 {
		d.Add(5, 1)
	}
	if got := d.Buckets()[0].Weight - 1<<26; got != 1000 {
		t.Errorf("1000 samples added %v", got)
	}
}

func TestFadedBucketsAreFreed(t *testing.T) {
	var d Decaying
	d.Add(1, 1)
	d.Add(1e9, 1)
	for range 40 {
		d.Age(1)
		d.Add(500, 1)
	}
	if len(d.weights) > 8 || d.Quantile(1) > 500*growth {
		t.Errorf("%d buckets are stored, up to %v", len(d.weights), d.Quantile(1))
	}
}

func FuzzDecayingRoundTrip(f *testing.F) {
	var d Decaying
	for i := range 50 {
		d.Add(float64(i*i), 1)
		d.Age(0.3)
	}
	data, _ := d.MarshalBinary()
	f.Add(data)
	f.Add(data[:len(data)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Decaying
		if first.UnmarshalBinary(data) != nil {
			return
		}
		encoded, _ := first.MarshalBinary()
		if err := second.UnmarshalBinary(encoded); err != nil {
			t.Fatal(err)
		}
		for _, d := range []*Decaying{&first, &second} {
			d.Age(5)
			d.Add(300, 1)
		}
		a, _ := first.MarshalBinary()
		if b, _ := second.MarshalBinary(); !bytes.Equal(a, b) || !(first.Quantile(0.5) >= 0) {
			t.Errorf("%v became %v", first.Buckets(), second.Buckets())
		}
	})
}
