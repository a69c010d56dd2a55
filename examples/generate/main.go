// Command generate writes examples/simulated.csv.gz to standard output: ten days
// of made-up usage of a small shop, at steps of ten minutes.
//
//	go run ./examples/generate > examples/simulated.csv.gz
package main

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"github.com/rightsizer/rightsizer/metricsource"
)

const (
	days        = 10
	stepsPerDay = 144
	mebibyte    = 1 << 20
)

type workload struct {
	name             string
	pods             int
	cores, mebibytes float64 // as provisioned
	usage            func(step int, day float64) (cores, mebibytes float64)
}

func workloads(random *rand.Rand) []workload {
	traffic := func(day float64) float64 { return (1 - math.Cos(2*math.Pi*day)) / 2 } // 0 at midnight, 1 at noon
	return []workload{
		{"web", 2, 1, 2048, func(_ int, day float64) (float64, float64) { // follows the day's traffic
			return 0.08 + 0.3*traffic(day), 420 + 140*traffic(day)
		}},
		{"search", 1, 2, 4096, func(step int, day float64) (float64, float64) { // rebuilds its index every fourth night
			if step%(4*stepsPerDay) == stepsPerDay+18 {
				return 1.4, 1900
			}
			return 0.2 + 0.2*traffic(day), 900
		}},
		{"catalog", 1, 0.5, 2048, func(_ int, day float64) (float64, float64) { // its data grows
			return 0.05 + 0.1*traffic(day), 500 + 55*day
		}},
		{"thumbnails", 1, 2, 2048, func(int, float64) (float64, float64) { // now and then gets a large picture
			if random.Float64() < 0.015 {
				return 0.9, 350 + 200*random.ExpFloat64()
			}
			return 0.12, 300
		}},
	}
}

func generate(out io.Writer) error {
	random := rand.New(rand.NewPCG(1, 1))
	start := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
	trace := metricsource.NewTraceWriter(out)
	for _, w := range workloads(random) {
		for step := range days * stepsPerDay {
			for pod := range w.pods {
				cores, mebibytes := w.usage(step, float64(step)/stepsPerDay)
				err := trace.Write(metricsource.TraceRow{
					Sample: metricsource.Sample{
						Namespace: "simulated", Pod: fmt.Sprintf("%s-%d", w.name, pod), Container: "app",
						Time:   start.Add(time.Duration(step) * 24 * time.Hour / stepsPerDay),
						CPU:    math.Round(1000*cores*(1+0.1*random.NormFloat64())) / 1000,
						Memory: math.Round(mebibytes*(1+0.015*random.NormFloat64())) * mebibyte,
					},
					Workload: w.name, CPURequest: w.cores, MemoryRequest: w.mebibytes * mebibyte,
				})
				if err != nil {
					return err
				}
			}
		}
	}
	return trace.Flush()
}

func main() {
	packed := gzip.NewWriter(os.Stdout)
	if err := errors.Join(generate(packed), packed.Close()); err != nil {
		log.Fatal(err)
	}
}
