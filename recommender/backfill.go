package recommender

import (
	"context"

	"github.com/rightsizer/rightsizer/internal/advice"
	"github.com/rightsizer/rightsizer/internal/workload"
	"github.com/rightsizer/rightsizer/metricsource"
)

// backfill loads the history that records lack from Prometheus.
type backfill struct {
	r          *recommender
	prometheus *metricsource.Prometheus
}

// backfillState is one VPA's part of it.
type backfillState struct{}

func newBackfill(r *recommender, prometheus *metricsource.Prometheus) *backfill {
	return &backfill{r: r, prometheus: prometheus}
}

// run loads history until ctx ends.
func (b *backfill) run(ctx context.Context) { <-ctx.Done() }

// follow notes what a VPA lacks and returns its conditions. It is called in every
// evaluation, with the lock held.
func (b *backfill) follow(*vpa, *workload.Workload) []advice.Condition { return nil }
