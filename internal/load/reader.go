// Package load is the one reader of a cluster for every command. It only gets, lists and watches.
// What it cannot read, it names and goes on without.
//
// A command enters by the VPAs that a user names ([Select]), or by the workloads that run ([Workloads]).
// Both read through one [Reader], so that they see the same pods, quotas and history.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/kube"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// Reader holds what has been read of some namespaces. It keeps trimmed objects and undecoded
// histories, and no engine, so that a command can go through a large cluster one workload at a time.
type Reader struct {
	// Client reaches the built-in API groups.
	Client kube.Client
	// Cluster is what surrounds the pods.
	Cluster *kuberules.Cluster
	ReadErrors
	// PodsErr says why the pods could not be read, or is nil.
	PodsErr error

	config     *rest.Config
	namespaces []string // for all of them, one empty name
	progress   func(step string)
	scales     *cluster.ScaleReader
	cache      *cluster.Cache
	unlisted   map[string]bool // by resource
	podsRead   bool
	vpas       []*VPA
	vpasErr    error
	byTarget   map[kuberules.Ref][]*VPA
	claims     *engine.Claims
}

func newReader(config *rest.Config, grouping cluster.Grouping, progress func(string)) (*Reader, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	client, clientErr := kube.NewClient(config)
	scales, scalesErr := cluster.NewScaleReader(config)
	if err := errors.Join(clientErr, scalesErr); err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	scales.Quiet = true
	if progress == nil {
		progress = func(string) {}
	}
	r := &Reader{Client: client, config: config, progress: progress, scales: scales, cache: cluster.NewCache(), unlisted: map[string]bool{}}
	r.cache.Grouping = grouping
	return r, nil
}

// inEachNamespace goes on past an error, and returns the first.
func (r *Reader) inEachNamespace(read func(namespace string) error) (first error) {
	for _, namespace := range r.namespaces {
		first = cmp.Or(first, read(namespace))
	}
	return first
}

func (r *Reader) readVPAs(ctx context.Context) {
	r.progress("Reading VPAs")
	r.byTarget = map[kuberules.Ref][]*VPA{}
	r.vpasErr = r.inEachNamespace(func(namespace string) error {
		return cluster.ListVPAs(ctx, r.config, namespace, func(vpa *vpav1.VerticalPodAutoscaler, err error) {
			v, target := newVPA(vpa, err), kuberules.TargetOf(vpa)
			r.vpas = append(r.vpas, v)
			r.byTarget[target] = append(r.byTarget[target], v)
		})
	})
}

// readPods reads the pods and their controllers when it is first called.
func (r *Reader) readPods(ctx context.Context) {
	if r.podsRead {
		return
	}
	r.podsRead = true
	r.progress("Reading pods and their controllers")
	for _, namespace := range r.namespaces {
		for _, err := range r.cache.Load(ctx, r.Client, namespace) {
			r.NoteListErrors(err)
			if failed, ok := errors.AsType[*mirror.ListError](err); ok && failed.Resource == "pods" {
				r.PodsErr = err
			}
		}
	}
}

// readCluster reads the pods and all that surrounds them, and meanwhile the checkpoints of some VPAs, whose error it returns.
func (r *Reader) readCluster(ctx context.Context, withHistory bool, vpas []*VPA) (historyErr error) {
	var history sync.WaitGroup
	if withHistory {
		history.Go(func() { historyErr = r.readCheckpoints(ctx, vpas) })
	}
	r.readPods(ctx)
	var errs []error
	r.Cluster, errs = cluster.LoadNamespaces(ctx, r.Client, r.namespaces, r.cache)
	r.NoteListErrors(errs...)
	r.progress("Reading checkpoints")
	history.Wait()
	return historyErr
}

func (r *Reader) readCheckpoints(ctx context.Context, vpas []*VPA) error {
	byKey := make(map[types.NamespacedName]*VPA, len(vpas))
	for _, v := range vpas {
		byKey[v.Key()] = v
	}
	return r.inEachNamespace(func(namespace string) error {
		store, err := checkpoint.NewStore(r.config, namespace)
		if err != nil {
			return err
		}
		return store.List(ctx, func(stored checkpoint.Stored) {
			if v := byKey[types.NamespacedName{Namespace: stored.Key.Namespace, Name: stored.Key.VPA}]; v != nil {
				v.putCheckpoint(stored)
			}
		})
	})
}

// lookUp reads the custom controllers that some VPAs target, and with allOwners every one that owns a pod.
// Without them the present pods stand in.
func (r *Reader) lookUp(ctx context.Context, vpas []*VPA, allOwners bool) {
	for _, v := range vpas {
		target := v.Ref()
		if !target.Custom() {
			continue
		}
		if err := r.cache.LookUpScale(ctx, r.scales, target); err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
			r.note("the scale of kind "+target.Kind, err, "the pods that it selects are not traced to its VPA")
		}
	}
	var err error
	if allOwners {
		err = r.cache.LookUpOwners(ctx, r.scales)
	} else {
		for _, v := range vpas {
			if w := r.cache.Workload(v.Ref()); w.OwnerUnknown {
				err = cmp.Or(err, r.cache.LookUpOwner(ctx, r.scales, w.Owner))
			}
		}
	}
	if err != nil {
		r.note("some custom controllers", err, withoutObjects)
	}
}

// snapshot describes a workload. All snapshots share the room in quotas, less what the VPAs have published.
func (r *Reader) snapshot(w *cluster.Workload, now time.Time) *engine.Snapshot {
	if r.claims == nil {
		r.claims = &engine.Claims{}
		for _, v := range r.vpas {
			if v.Err == nil && len(r.Cluster.Quotas(v.Namespace)) > 0 {
				target := r.cache.Workload(v.Ref())
				engine.ClaimPublished(v.Object(), r.snapshot(&target, now))
			}
		}
	}
	snapshot := new(feed.Snapshot(w, r.Cluster, now))
	snapshot.Claims = r.claims
	return snapshot
}

// Labels returns a workload's own labels, over those of its newest pod, over those of its namespace.
func (r *Reader) Labels(w *cluster.Workload) map[string]string {
	all := map[string]string{}
	if found := r.Cluster.Namespace(w.Ref.Namespace); found != nil {
		maps.Copy(all, found.AllLabels)
	}
	maps.Copy(all, w.PodLabels())
	maps.Copy(all, w.Labels())
	return all
}

// List returns all objects of a built-in resource, as in List[corev1.Node](ctx, client.CoreV1(), "", "nodes").
func List[S any, T mirror.Message[S]](ctx context.Context, group mirror.Group, namespace, resource string) (all []T, err error) {
	err = mirror.Mirror[T]{Source: mirror.BuiltIn[S, T](group, namespace, resource), Put: func(object T) { all = append(all, object) }}.List(ctx)
	return all, err
}

// ListIn is List for each of a reader's namespaces. It goes on past an error, and returns the first.
func ListIn[S any, T mirror.Message[S]](ctx context.Context, r *Reader, group mirror.Group, resource string) (all []T, err error) {
	err = r.inEachNamespace(func(namespace string) error {
		some, err := List[S, T](ctx, group, namespace, resource)
		all = append(all, some...)
		return err
	})
	return all, err
}
