package recommender

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/rightsizer/rightsizer/internal/sizing"
)

// metricSet holds the counters and histograms. Gauges are read from the state at each scrape.
type metricSet struct {
	*metrics.Set
	samples, future, repeated     *metrics.Counter
	drops                         [sizing.DropSeen + 1]*metrics.Counter
	kills, evictions              *metrics.Counter
	passTime, firstRecommendation *metrics.PrometheusHistogram

	leadingSince atomic.Int64 // Unix nanoseconds; 0 on a standby
	newestSample atomic.Int64 // Unix nanoseconds
	sourceUp     atomic.Bool
}

// seconds are the bounds of every histogram.
func seconds() []float64 {
	return []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800}
}

func newMetricSet(version string) *metricSet {
	set := metrics.NewSet()
	dropped := func(reason string) *metrics.Counter {
		return set.GetOrCreateCounter(series("rightsizer_samples_dropped_total", "reason", reason))
	}
	m := &metricSet{
		Set: set, samples: set.NewCounter("rightsizer_samples_total"), future: dropped("future"), repeated: dropped("repeated"),
		kills: set.NewCounter("rightsizer_oom_kills_total"), evictions: set.NewCounter("rightsizer_memory_evictions_total"),
		passTime:            set.NewPrometheusHistogramExt("rightsizer_pass_duration_seconds", seconds()),
		firstRecommendation: set.NewPrometheusHistogramExt("vpa_recommender_recommendation_latency_seconds", seconds()),
	}
	for drop := sizing.DropMissing; drop <= sizing.DropSeen; drop++ {
		m.drops[drop] = dropped(drop.String())
	}
	// A counter must be there at zero, or increase() misses its first step.
	for _, kind := range []string{"status", "checkpoint", "delete", "vpa"} {
		m.writes(kind, "ok")
		m.writes(kind, "error")
	}
	m.responses(false)
	m.responses(true)
	set.NewGauge(series("rightsizer_build_info", "version", cmp.Or(version, "devel")), func() float64 { return 1 })
	return m
}

// series writes a metric's name with labels, given as names and values in turn.
func series(name string, labels ...string) string {
	var text strings.Builder
	text.WriteString(name)
	for i := 0; i < len(labels); i += 2 {
		value := labels[i+1]
		if strings.ContainsAny(value, "\\\"\n") {
			value = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value)
		}
		fmt.Fprintf(&text, `%c%s="%s"`, "{,"[min(i, 1)], labels[i], value)
	}
	return text.String() + "}"
}

func (m *metricSet) writes(kind, result string) *metrics.Counter {
	return m.GetOrCreateCounter(series("rightsizer_writes_total", "kind", kind, "result", result))
}

func (m *metricSet) wrote(kind string, err error) {
	if err != nil {
		m.writes(kind, "error").Inc()
	} else {
		m.writes(kind, "ok").Inc()
	}
}

func (m *metricSet) responses(failed bool) *metrics.Counter {
	return m.GetOrCreateCounter(series("vpa_recommender_metric_server_responses", "client_name", "default-metrics-client", "is_error", strconv.FormatBool(failed)))
}

func (m *metricSet) read(err error) {
	m.responses(err != nil).Inc()
	m.sourceUp.Store(err == nil)
}

func (m *metricSet) step(name string) *metrics.PrometheusHistogram {
	return m.GetOrCreatePrometheusHistogramExt(series("vpa_recommender_execution_latency_seconds", "step", name), seconds())
}

// sawSample is called by the pass alone.
func (m *metricSet) sawSample(at time.Time) {
	if at.UnixNano() > m.newestSample.Load() {
		m.newestSample.Store(at.UnixNano())
	}
}

func (m *metricSet) dropped(why sizing.Drop) {
	if why != 0 {
		m.drops[why].Inc()
	}
}

// counted notes what became of a sample's two values.
func (m *metricSet) counted(cpu, memory sizing.Drop) {
	if cpu == 0 || memory == 0 {
		m.samples.Inc()
	}
	m.dropped(memory)
	if cpu != memory {
		m.dropped(cpu)
	}
}

func (m *metricSet) observePrometheus(method string, code int, took time.Duration) {
	labels := []string{"code", strconv.Itoa(code), "method", strings.ToLower(method)}
	m.GetOrCreateCounter(series("vpa_recommender_prometheus_client_api_requests_count", labels...)).Inc()
	m.GetOrCreatePrometheusHistogramExt(series("vpa_recommender_prometheus_client_api_requests_duration_seconds", labels...), seconds()).Update(took.Seconds())
}
