package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
)

// answers follows what a recommender publishes.
type answers struct {
	mu       sync.Mutex
	vpas     []answer // by workload
	served   int
	complete time.Time // when the last VPA got its first recommendation
}

type answer struct {
	served bool
	err    error     // why its latest recommendation is not sensible
	killed bool      // so it should be above the sensible range
	raised time.Time // when its memory target first exceeded the limit
}

func followAnswers(ctx context.Context, p *plane) (*answers, error) {
	a := &answers{vpas: make([]answer, p.size)}
	err := mirror.Mirror[mirror.Decoded[*vpav1.VerticalPodAutoscaler]]{
		Source: mirror.Custom[vpav1.VerticalPodAutoscaler](p.vpas.AutoscalingV1().RESTClient(), "", vpaResource),
		Put:    func(d mirror.Decoded[*vpav1.VerticalPodAutoscaler]) { a.put(d.Value) }, Drop: func(types.NamespacedName) {},
	}.Start(ctx)
	if served, _ := a.progress(); served > 0 {
		err = fmt.Errorf("%d VPAs have a recommendation before the start", served)
	}
	return a, err
}

func (a *answers) put(vpa *vpav1.VerticalPodAutoscaler) {
	w, err := workloadOf(vpa.Name)
	if err != nil || vpa.Status.Recommendation == nil || len(vpa.Status.Recommendation.ContainerRecommendations) == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	v := &a.vpas[w]
	if !v.served {
		if v.served, a.served = true, a.served+1; a.served == len(a.vpas) {
			a.complete = time.Now()
		}
	}
	v.err = nil
	for i, l := range loads(w) {
		var found vpav1.RecommendedContainerResources
		for _, c := range vpa.Status.Recommendation.ContainerRecommendations {
			if c.ContainerName == l.container {
				found = c
			}
		}
		switch {
		case i > 0 || !v.killed:
			v.err = errors.Join(v.err, l.judge(&found))
		case v.raised.IsZero() && found.Target.Memory().Value() > l.limit():
			v.raised = time.Now()
		}
	}
}

// progress returns how many VPAs have a recommendation, and since when if all have.
func (a *answers) progress() (served int, complete time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.served, a.complete
}

// insensible returns how many VPAs have a recommendation that is not sensible, and one example.
func (a *answers) insensible() (count int, example error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for w, v := range a.vpas {
		if v.err != nil {
			count, example = count+1, fmt.Errorf("%s: %w", workloadName(w), v.err)
		}
	}
	return count, example
}

// timeKills kills a container at each fifth of the first backlog, in a workload that
// is still waiting in it, and returns the longest wait for a target above the limit.
func (a *answers) timeKills(ctx context.Context, cluster *sandbox.Cluster) (longest time.Duration, err error) {
	const kills = 5
	for kill := range kills {
		victim := -1
		if err := sandbox.Await(ctx, func(context.Context) error {
			a.mu.Lock()
			defer a.mu.Unlock()
			if a.served <= kill*len(a.vpas)/kills {
				return fmt.Errorf("only %d VPAs have a recommendation", a.served)
			}
			for w, v := range a.vpas {
				if !v.killed && (!v.served || victim < 0) {
					victim = w
				}
			}
			a.vpas[victim].killed = true
			return nil
		}); err != nil {
			return 0, err
		}
		began := time.Now()
		if _, err := oomKill(ctx, cluster, victim); err != nil {
			return 0, err
		}
		if err := sandbox.Await(ctx, func(context.Context) error {
			a.mu.Lock()
			defer a.mu.Unlock()
			if a.vpas[victim].raised.IsZero() {
				return fmt.Errorf("the OOM kill of %s has no answer", workloadName(victim))
			}
			longest = max(longest, a.vpas[victim].raised.Sub(began))
			return nil
		}); err != nil {
			return 0, err
		}
	}
	return longest, nil
}
