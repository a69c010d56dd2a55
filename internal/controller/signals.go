package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// signalInterval is how often signals are asked for. Each answer is a rate over five minutes.
const signalInterval = time.Minute

// SignalSource is where disk reads and CPU throttling come from.
type SignalSource interface {
	Signals(ctx context.Context, emit func(observed.LiveSignals)) error
}

// FollowSignals gives each VPA its pods' signals every signalInterval, until ctx ends. No pass waits for it.
func (c *Controller) FollowSignals(ctx context.Context, source SignalSource) {
	ticker := c.Clock.NewTicker(signalInterval)
	defer ticker.Stop()
	var place cluster.SampleContext
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
		}
		err := source.Signals(ctx, func(signals observed.LiveSignals) { c.feedSignals(&signals, &place) })
		if err != nil && !failing && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot read disk reads or CPU throttling from Prometheus; limits are judged without them")
		}
		failing = err != nil
	}
}

func (c *Controller) feedSignals(signals *observed.LiveSignals, place *cluster.SampleContext) {
	if !c.Workloads.Locate(place, types.NamespacedName{Namespace: signals.Namespace, Name: signals.Pod}, signals.Container) {
		return
	}
	for _, owner := range place.Owners {
		for _, v := range c.VPAs.Of(owner) {
			v.Do(func() { v.Engine.AddSignals(signals.Pod, signals.Container, signals.Signals) })
		}
	}
}
