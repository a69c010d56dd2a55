package sizing

import (
	"encoding/csv"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/rightsizer/rightsizer/internal/settings"
)

// perDay is how many steps a trace has in a day.
const perDay = 24 * 12

// BenchmarkFalseAlarms replays the trace that TRACE names, whose steps are five minutes. From its second day on, each pod
// is put on trial every seven hours, alone. Nothing changes for it, so each trial that fails is a false alarm.
// Then it is taken to start under a lower limit, every 26 hours.
func BenchmarkFalseAlarms(b *testing.B) {
	file, err := os.Open(os.Getenv("TRACE"))
	if err != nil {
		b.Skip("set TRACE to a trace's CSV file: ", err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		b.Fatal(err)
	}
	pods := map[string][]Sample{}
	for _, row := range rows[1:] {
		number := func(column int) float64 {
			value, err := strconv.ParseFloat(row[column], 64)
			if err != nil {
				b.Fatal(err)
			}
			return value
		}
		pods[row[3]] = append(pods[row[3]], Sample{Time: time.Unix(int64(number(0)), 0), Span: 5 * time.Minute, CPU: number(5), Memory: number(6)})
	}
	s := parse(b)
	for b.Loop() {
		trials, harms := 0.0, map[Harm]float64{}
		for _, samples := range pods {
			for _, harm := range emptyTrials(s, samples) {
				trials++
				harms[harm]++
			}
		}
		var starts, failed, replaced float64
		for _, samples := range pods {
			for _, end := range emptyStarts(s, samples) {
				starts++
				if end.Harm != 0 {
					failed++
				}
				if end.SizedAtStart {
					replaced++
				}
			}
		}
		b.ReportMetric(100*failed/starts, "%starts-failed")
		b.ReportMetric(100*replaced/starts, "%starts-replaced")
		b.ReportMetric(starts, "starts")
		b.ReportMetric(trials, "trials")
		for harm, name := range map[Harm]string{CPURose: "cpu-rose", CPUFell: "cpu-fell", WorkingSetFell: "working-set-fell"} {
			b.ReportMetric(100*harms[harm]/trials, "%"+name)
		}
	}
}

// emptyTrials returns how each trial ends.
func emptyTrials(s *settings.Settings, samples []Sample) (harms []Harm) {
	const every = 7 * 12
	var h History
	for i, sample := range samples {
		h.Add(s, sample)
		on := Subject{Limit: mi}
		switch {
		case i >= perDay && i%every == 0:
			h.trial = nil
			on.CPUBefore.Add(1000 * sample.CPU)
			h.Try(s, on)
		case h.trial != nil && h.trial.running:
			on.Load = Load{Millicores: 1000 * sample.CPU, Bytes: sample.Memory}
			if h.Try(s, on); !h.trial.running {
				harms = append(harms, h.trial.harm)
			}
		}
	}
	return harms
}

// emptyStarts returns how the watch over each start ends.
func emptyStarts(s *settings.Settings, samples []Sample) (ends []Trial) {
	const every = perDay + 2*12
	var h History
	var started time.Time
	var highest float64
	for i, sample := range samples {
		h.Add(s, sample)
		on := Subject{Limit: maxMemory, Started: started, Back: h.Trial().Harm != 0}
		switch {
		case i > 0 && i%every == 0:
			if h.trial != nil && h.trial.restartDue { // a squeezed one would be watched for longer
				ends = append(ends, h.Trial())
			}
			started, h.trial = sample.Time, &limitTrial{began: mark{at: unix(sample.Time), value: on.Limit}, restartDue: true}
			on.Started, highest = started, 0
			on.CPUBefore.Add(1000 * sample.CPU)
			h.Try(s, on)
		case h.trial != nil && h.trial.restartDue && sample.Time.Sub(started) > Settles(s):
			highest = max(highest, sample.Memory)
			on.Load = Load{Millicores: 1000 * sample.CPU, Bytes: sample.Memory, HighestBytes: highest}
			if h.Try(s, on); !h.trial.restartDue {
				ends = append(ends, h.Trial())
			}
		}
	}
	return ends
}
