package histogram

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func ExamplePeaks() {
	monday := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	var p Peaks
	for day, value := range []float64{900, 400, 500, 300} {
		p.Add(monday.AddDate(0, 0, day), value)
	}
	value, at := p.Max(monday.AddDate(0, 0, 1))
	fmt.Println(value, at.UTC().Weekday())
	// Output: 500 Wednesday
}

func TestPeaksAreExactInAnyOrder(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 2))
		var p Peaks
		values := make([]float64, 200)
		for range 400 {
			at, value := random.IntN(len(values)), float64(random.IntN(1000))
			values[at] = max(values[at], value)
			p.Add(time.Unix(int64(at), 0), value)
		}
		data, _ := p.MarshalBinary()
		var read Peaks
		if err := read.UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
		for since := range values {
			if got, _ := read.Max(time.Unix(int64(since), 0)); got != slices.Max(values[since:]) {
				t.Fatalf("seed %d: the peak since %d is %v, want %v", seed, since, got, slices.Max(values[since:]))
			}
		}
	}
}

func TestLongDeclineIsBoundedAndNeverTooLow(t *testing.T) {
	var p Peaks
	value := func(at int64) float64 { return float64(20000 - at) }
	for at := range int64(10000) {
		p.Add(time.Unix(at, 0), value(at))
	}
	for at := range int64(10000) {
		if got, _ := p.Max(time.Unix(at, 0)); got < value(at) || got > 1.05*value(at) || len(p.steps) >= maxPeaks {
			t.Fatalf("the peak since %d is %v of %d stored, want %v or a little more", at, got, len(p.steps), value(at))
		}
	}
}

func TestTrim(t *testing.T) {
	var p Peaks
	for at, value := range []float64{9, 8, 7, 6, 5, math.NaN(), math.Inf(1), -1} {
		p.Add(time.Unix(int64(at), 0), value)
	}
	p.Trim(time.Unix(1, 0), time.Unix(2, 0))
	if want := []step{{1, 8}, {2, 7}}; !slices.Equal(p.steps, want) {
		t.Errorf("got %v, want %v", p.steps, want)
	}
}

func TestCorruptPeaksAreRefused(t *testing.T) {
	for _, steps := range [][]step{{{1, 1}, {2, 2}}, {{2, 2}, {1, 1}}, {{1, math.NaN()}}} {
		data, _ := (&Peaks{steps}).MarshalBinary()
		if new(Peaks).UnmarshalBinary(data) == nil || new(Peaks).UnmarshalBinary(data[:5]) == nil {
			t.Errorf("%v was accepted", steps)
		}
	}
}
