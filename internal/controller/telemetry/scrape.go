package telemetry

import (
	"bufio"
	"cmp"
	"net/http"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"k8s.io/utils/clock"

	"github.com/rightsizer/rightsizer/internal/controller/served"
)

// Scraper serves /metrics.
type Scraper struct {
	Metrics *Metrics
	VPAs    *served.Registry
	Backlog func() int // of writes
	Clock   clock.PassiveClock
	// PerContainer gives each container and VPA its own series.
	PerContainer bool
}

func (s *Scraper) ServeHTTP(response http.ResponseWriter, _ *http.Request) {
	response.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w := bufio.NewWriter(response)
	defer func() { _ = w.Flush() }()
	s.Metrics.set.WritePrometheus(w)
	metrics.WriteProcessMetrics(w)
	since := s.Metrics.leadingSince.Load()
	metrics.WriteGaugeUint64(w, "rightsizer_leader", bit(since != 0))
	if since == 0 {
		return
	}
	newest := time.Unix(0, cmp.Or(s.Metrics.newestSample.Load(), since))
	metrics.WriteGaugeUint64(w, "rightsizer_metrics_source_up", bit(s.Metrics.sourceUp.Load()))
	metrics.WriteGaugeFloat64(w, "rightsizer_newest_sample_age_seconds", max(0, s.Clock.Since(newest).Seconds()))
	metrics.WriteGaugeFloat64(w, "rightsizer_write_queue_length", float64(s.Backlog()))
	vpas, fleet := s.VPAs.All(), newTotals()
	for _, v := range vpas {
		v.Do(func() { fleet.add(v) })
	}
	fleet.write(w)
	writeStanding(w, vpas, s.Clock.Now())
	writeFailedTrials(w, vpas)
	if s.PerContainer {
		writeWorkloads(w, vpas)
	}
}

func bit(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
