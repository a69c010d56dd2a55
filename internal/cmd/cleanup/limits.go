package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/kube"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/podresize"
)

const (
	// Pods that a resize restarts take turns. These are the pause between two turns, and how long all may take: helm waits five minutes.
	turnPause, turnsLast = 15 * time.Second, 4 * time.Minute
	// nextTurn is a time by which any pod that is waiting for its turn would have had it.
	nextTurn = time.Minute
)

// restorer gives the declared limits back to the pods that a VPA has sized and none sizes any longer.
// It goes by the pods alone, so a second run finishes what a first has left.
type restorer struct {
	Config
	client kube.Client
	// others are the targets of other recommenders' VPAs that apply.
	others  map[kuberules.Ref]bool
	options *engine.Options
	engines map[kuberules.Ref]*engine.Engine // which remember what was refused
}

// write is a resize with its outcome.
type write struct {
	workload kuberules.Ref
	resize   engine.Resize
	err      error
}

func restoreLimits(ctx context.Context, config *rest.Config, c Config, others map[kuberules.Ref]bool) error {
	client, clientErr := kube.NewClient(config)
	reviews, reviewsErr := authorizationclient.NewForConfig(config)
	options, optionsErr := engine.NewOptions(engine.Flags{})
	if err := errors.Join(clientErr, reviewsErr, optionsErr); err != nil {
		return err
	}
	switch allowed, err := podresize.Review(ctx, reviews, c.Namespace); {
	case err != nil:
		return fmt.Errorf("asking whether pods may be resized: %w", err)
	case !allowed:
		c.Warn("Running pods keep their limits until they are replaced, because this account may not patch pods/resize.")
		return nil
	}
	r := restorer{Config: c, client: client, others: others, options: options, engines: map[kuberules.Ref]*engine.Engine{}}
	deadline := time.Now().Add(turnsLast)
	for {
		waiting, err := r.turn(ctx)
		if err != nil || len(waiting) == 0 {
			return err
		}
		if c.DryRun || time.Now().After(deadline) {
			for _, ref := range waiting {
				c.Warn(fmt.Sprintf("A resize restarts the pods of %s in namespace %s, so they get their limits one at a time, and more are left.", ref, ref.Namespace))
			}
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(turnPause):
		}
	}
}

// turn reads the pods, and resizes those whose turn it is. It returns the workloads that have more to come.
func (r *restorer) turn(ctx context.Context) (waiting []kuberules.Ref, err error) {
	cache := cluster.NewCache()
	for _, err := range cache.Load(ctx, r.client, r.Namespace) {
		if failed, ok := errors.AsType[*mirror.ListError](err); !ok || failed.Resource != "events" {
			return nil, fmt.Errorf("finding the pods that are below their declared limits: %w", err)
		}
	}
	rules, _ := cluster.LoadCluster(ctx, r.client, r.Namespace, cache) // the API server refuses what breaks a rule that was not read
	var writes []write
	for _, w := range cache.TopWorkloads() {
		taken := slices.ContainsFunc(cache.Ancestors([]kuberules.Ref{w.Ref}, w.Ref), func(ref kuberules.Ref) bool { return r.others[ref] })
		if taken || !w.HasSizedPods() || slices.Contains(r.IgnoredNamespaces, w.Ref.Namespace) {
			continue
		}
		now := r.resizes(&w, rules, time.Now())
		for _, resize := range now {
			writes = append(writes, write{workload: w.Ref, resize: resize})
		}
		if len(r.resizes(&w, rules, time.Now().Add(nextTurn))) > len(now) || restartsOneOfSeveral(&w, rules, now) {
			waiting = append(waiting, w.Ref)
		}
	}
	return waiting, r.send(ctx, writes)
}

func restartsOneOfSeveral(w *cluster.Workload, rules *kuberules.Cluster, resizes []engine.Resize) bool {
	return len(resizes) < len(w.Pods) && slices.ContainsFunc(resizes, func(z engine.Resize) bool {
		pod := w.Pods[slices.IndexFunc(w.Pods, func(p *kuberules.Pod) bool { return p.Name == z.Pod })]
		return rules.Resizing(pod, z.Apply(pod)).Effect == kuberules.Restarts
	})
}

func (r *restorer) resizes(w *cluster.Workload, rules *kuberules.Cluster, now time.Time) []engine.Resize {
	if r.engines[w.Ref] == nil {
		r.engines[w.Ref] = engine.New(r.options, engine.DefaultVPA(w.Ref, vpav1.UpdateModeOff))
	}
	return r.engines[w.Ref].Leave(new(feed.Snapshot(w, rules, now)))
}

// send makes the writes. One that is refused is a warning, since trying again would not help.
func (r *restorer) send(ctx context.Context, writes []write) (err error) {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := 0; i < len(writes) && !r.DryRun; i++ {
		group.Go(func() error {
			writes[i].err = podresize.Patch(ctx, r.client.CoreV1(), writes[i].workload.Namespace, writes[i].resize)
			return nil
		})
	}
	_ = group.Wait() // the errors are in writes
	for _, w := range writes {
		pod := types.NamespacedName{Namespace: w.workload.Namespace, Name: w.resize.Pod}
		r.engines[w.workload].NoteResize(w.resize, w.err != nil, time.Now())
		switch {
		case w.err == nil:
			r.Resized(pod, w.resize)
		case apierrors.IsForbidden(w.err) || apierrors.IsInvalid(w.err):
			r.Warn(fmt.Sprintf("Pod %s keeps its limits until it is replaced: %v", pod, w.err))
		case !apierrors.IsNotFound(w.err):
			err = errors.Join(err, fmt.Errorf("pod %s: %w", pod, w.err))
		}
	}
	return err
}
