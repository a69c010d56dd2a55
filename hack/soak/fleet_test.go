package soak

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
)

const (
	app, sidecar         = "app", "sidecar"
	soundNode, buggyNode = "node", "buggy"
	step                 = 2 * time.Hour // between samples
	// In each round one workload is OOM-killed and the next three have ever higher
	// peaks. With this many, a kill runs out before its workload has peaks again.
	workloads = 12
	// Nights use half as much as days, so a recommender that has lost its history shows it.
	dayCores, dayMemory = 0.5, 400 * sim.Mi
	memoryLimit         = 2 * sim.Gi
)

// fleet is the simulated workloads, and the ledger of each one's VPA.
type fleet struct {
	*sim.Namespace
	cluster *sandbox.Cluster

	mu      sync.Mutex
	ledgers [workloads]ledger
	peaks   [workloads]*promise // those that usage is to reach
	floors  map[string]floor    // by VPA
}

func name(w int) string { return strconv.Itoa(w) }

// numbered tells the workloads that have a ledger from those that have a floor.
func numbered(name string) bool {
	_, err := strconv.Atoi(name)
	return err == nil
}

func (f *fleet) hold(vpa string, to floor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.floors[vpa] = to
}

func (f *fleet) create(ctx context.Context) error {
	for w := range workloads {
		// The small requests keep warm-up from hiding a loss.
		d := sim.Deployment(name(w), 2, sim.Container(app, "cpu=10m memory=2Gi", "memory=2Gi"), sim.Container(sidecar, "cpu=10m memory=10Mi", ""))
		d.Namespace, d.Spec.Template.Spec.NodeSelector = f.Name, map[string]string{corev1.LabelHostname: soundNode}
		if err := errors.Join(f.cluster.Create(ctx, d), f.cluster.Create(ctx, sim.VPA(d, vpav1.UpdateModeInPlaceOrRecreate))); err != nil {
			return err
		}
		f.Use(name(w), sidecar, daily)
		f.Use(name(w), app, func(at sim.Moment) (cores, bytes float64) {
			cores, bytes = daily(at)
			f.mu.Lock()
			defer f.mu.Unlock()
			// A peak comes again until it is published, since a disruption may hide it.
			if p := f.peaks[w]; p != nil && !p.published && !p.evicted && at.Elapsed/step%3 == 1 {
				bytes = float64(p.least)
			}
			return cores, bytes
		})
	}
	return f.Settle(ctx)
}

func daily(at sim.Moment) (cores, bytes float64) {
	share := 1 - 0.01*math.Abs(math.Sin(at.Elapsed.Hours()))
	if at.Elapsed%sim.Day >= sim.Day/2 {
		share /= 2
	}
	return share * dayCores, share * dayMemory
}

// follow has the ledgers judge every status from now on.
func (f *fleet) follow(ctx context.Context, fail func(error)) error {
	return mirror.Mirror[mirror.Decoded[*vpav1.VerticalPodAutoscaler]]{
		Source: mirror.Custom[vpav1.VerticalPodAutoscaler](f.cluster.VPA.AutoscalingV1().RESTClient(), f.Name, "verticalpodautoscalers"),
		Drop: func(key types.NamespacedName) {
			if numbered(key.Name) {
				fail(fmt.Errorf("VPA %s is gone", key))
			}
		},
		Put: func(decoded mirror.Decoded[*vpav1.VerticalPodAutoscaler]) {
			vpa := decoded.Value
			now := f.Now()
			f.mu.Lock()
			defer f.mu.Unlock()
			w, err := strconv.Atoi(vpa.Name)
			if err == nil {
				err = f.ledgers[w].check(vpa.Status.Recommendation, now)
			} else {
				err = f.floors[vpa.Name].check(vpa, now)
			}
			if err != nil {
				fail(fmt.Errorf("VPA %s: %w", vpa.Name, err))
			}
		},
	}.Start(ctx)
}

// churn deletes a workload's pods, and with them the last trace of its kill, and rolls out another.
func (f *fleet) churn(ctx context.Context, deleted, rolled int) error {
	return sandbox.Await(ctx, func(ctx context.Context) error {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: f.Name, Name: name(rolled)}}
		return errors.Join(
			f.cluster.Kube.CoreV1().Pods(f.Name).DeleteCollection(ctx, metav1.DeleteOptions{},
				metav1.ListOptions{LabelSelector: sim.WorkloadLabel + "=" + name(deleted)}),
			f.cluster.Update(ctx, d, func() { d.Spec.Template.Spec.Containers[0].Image = fmt.Sprint(app, ":", d.Generation) }))
	})
}

// strain OOM-kills a workload, gives the next ones their peaks, and returns the kill's promise.
func (f *fleet) strain(ctx context.Context, killed int) (*promise, error) {
	f.calm()
	until := f.Now().Add(promiseLasts)
	kill := &promise{what: "the OOM floor", least: memoryLimit * 6 / 5, most: math.MaxInt64, until: until}
	var evicted *promise
	f.mu.Lock()
	f.ledgers[killed].promises = append(f.ledgers[killed].promises, kill)
	for i, peak := range []int64{1600 * sim.Mi, 1100 * sim.Mi, 650 * sim.Mi} { // each above the target that the next leads to
		if w := (killed + 1 + i) % workloads; f.ledgers[w].memory() < peak {
			f.peaks[w] = &promise{what: fmt.Sprintf("the peak of %dMi", peak/sim.Mi), least: peak, most: peak + 500*sim.Mi, until: until}
			f.ledgers[w].promises = append(f.ledgers[w].promises, f.peaks[w])
			if i == 0 && killed%2 == 0 { // only the kubelet sees this one
				evicted = f.peaks[w]
				evicted.what, evicted.evicted = "the eviction at 1600Mi", true
			}
		}
	}
	kill.published = f.ledgers[killed].memory() >= kill.least // if an earlier one still holds
	f.mu.Unlock()
	if evicted != nil {
		if err := f.strike(ctx, (killed+1)%workloads, func(pod string) error { return f.Evict(ctx, pod, app, evicted.least) }); err != nil {
			return nil, err
		}
	}
	return kill, f.strike(ctx, killed, func(pod string) error { return f.OOMKill(ctx, pod, app, sim.Restarted) })
}

// strike ends a pod that no rollout is about to replace. The simulated controllers
// lag after a restart of the API server, and a pod that is killed and deleted while
// the recommender has no watch leaves it nothing to find.
func (f *fleet) strike(ctx context.Context, w int, end func(pod string) error) error {
	return sandbox.Await(ctx, func(ctx context.Context) error { return f.tryStrike(ctx, name(w), end) })
}

func (f *fleet) tryStrike(ctx context.Context, workload string, end func(pod string) error) error {
	d, err := f.cluster.Kube.AppsV1().Deployments(f.Name).Get(ctx, workload, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pods, err := f.Pods(ctx, workload)
	for _, pod := range pods {
		if pod.Spec.Containers[0].Image == d.Spec.Template.Spec.Containers[0].Image {
			return end(pod.Name)
		}
	}
	return errors.Join(errors.New("there is no pod of the present template to kill"), err)
}

// calm ends the peaks.
func (f *fleet) calm() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.peaks = [workloads]*promise{}
}

// skip lets time pass without samples, which may cost a promise a day at most.
func (f *fleet) skip(gap time.Duration) {
	now := f.Now()
	f.mu.Lock()
	for _, l := range f.ledgers {
		for _, p := range l.promises {
			if p.until.After(now) {
				p.until = p.until.Add(max(0, gap-sim.Day))
			}
		}
	}
	f.mu.Unlock()
	f.Skip(gap)
}

func (f *fleet) awaitPublished(ctx context.Context, p *promise) error {
	return sandbox.Await(ctx, func(context.Context) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !p.published {
			return fmt.Errorf("%s is not published", p.what)
		}
		return nil
	})
}

// usual returns an error unless every target is what daily use calls for.
func (f *fleet) usual(ctx context.Context) error {
	vpas, err := f.cluster.VPA.AutoscalingV1().VerticalPodAutoscalers(f.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, vpa := range vpas.Items {
		if !numbered(vpa.Name) {
			continue
		}
		if vpa.Status.Recommendation == nil || len(vpa.Status.Recommendation.ContainerRecommendations) != 2 {
			return fmt.Errorf("VPA %s lacks a recommendation", vpa.Name)
		}
		for _, c := range vpa.Status.Recommendation.ContainerRecommendations {
			cores, bytes := c.Target.Cpu().AsApproximateFloat64()/dayCores, c.Target.Memory().AsApproximateFloat64()/dayMemory
			if cores < 0.9 || cores > 1.2 || bytes < 1.1 || bytes > 1.7 {
				return fmt.Errorf("VPA %s gives %s %s and %s", vpa.Name, c.ContainerName, c.Target.Cpu(), c.Target.Memory())
			}
		}
	}
	return nil
}

// tally counts the peaks and floors that there were, and those that were published, and the evictions among these.
func (f *fleet) tally() (made, published, evictions int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.ledgers {
		for _, p := range l.promises {
			if made++; p.published {
				published++
			}
			if p.evicted && p.published {
				evictions++
			}
		}
	}
	return made, published, evictions
}
