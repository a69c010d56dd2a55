package load

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/engine"
)

// quiet keeps a watch's retries out of a command's output.
func quiet(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }

// FollowPods keeps the pods and their controllers current by watches, until ctx ends. Call it before Read.
// If one of those resources may not be listed, Refresh reads the others again instead.
func (s *Scope) FollowPods(ctx context.Context) {
	s.progress("Reading pods and their controllers")
	ctx, stop := context.WithCancel(quiet(ctx))
	var starting sync.Mutex // held for good once the cache is full, since a later failure is retried
	cache := s.newCache()
	cache.Health = func(_ string, err error) {
		if _, listing := errors.AsType[*mirror.ListError](err); listing && starting.TryLock() {
			stop()
		}
	}
	if cache.Start(ctx, s.Client, s.Namespace) == nil && starting.TryLock() {
		s.cache, s.podsRead = cache, true
	} else {
		s.pollsPods = true
	}
}

func (s *Scope) newCache() *cluster.Cache {
	cache := cluster.NewCache()
	cache.Grouping = s.cache.Grouping
	return cache
}

// changes are what the watches have brought since the last Refresh.
type changes struct {
	sync.Mutex
	vpas        map[types.NamespacedName]*VPA // nil for one that is gone
	checkpoints map[checkpoint.Key]engine.Stored
}

// Refresh brings the scope's VPAs and their checkpoints up to date, and marks those that have been deleted.
// Its first call starts watches, which last until that call's ctx ends. Later ones send no request.
func (s *Scope) Refresh(ctx context.Context) error {
	if s.changes == nil {
		s.changes = &changes{vpas: map[types.NamespacedName]*VPA{}, checkpoints: map[checkpoint.Key]engine.Stored{}}
		if err := s.watch(quiet(ctx)); err != nil {
			return err
		}
	}
	if s.pollsPods {
		s.cache, s.podsRead = s.newCache(), false
		_ = s.readCluster(ctx, false, nil) // it fails only for checkpoints
		s.lookUp(ctx, s.VPAs, false)
	}
	if s.vpasErr != nil { // one who may not list them may still get them
		for _, v := range s.VPAs {
			v.Deleted = apierrors.IsNotFound(s.GetVPA(ctx, v))
		}
	}
	s.changes.applyTo(s.VPAs)
	return ctx.Err()
}

func (s *Scope) watch(ctx context.Context) error {
	c := s.changes
	if s.vpasErr == nil {
		vpas := mirror.Mirror[mirror.Decoded[*vpav1.VerticalPodAutoscaler]]{
			Source: mirror.Custom[vpav1.VerticalPodAutoscaler](s.vpaClient, s.Namespace, vpaResource),
			Put: func(object mirror.Decoded[*vpav1.VerticalPodAutoscaler]) {
				c.putVPA(mirror.Key(object), newVPA(object.Value, object.Err))
			},
			Drop: func(key types.NamespacedName) { c.putVPA(key, nil) },
		}
		go func() { _ = vpas.Start(ctx) }() // it retries until ctx ends
	}
	store, err := checkpoint.NewStore(s.config, s.Namespace)
	if err == nil && s.HistoryErr == nil {
		go func() { _ = store.Watch(ctx, c.putCheckpoint, func(checkpoint.Key) {}) }() // likewise
	}
	return err
}

func (c *changes) putVPA(key types.NamespacedName, v *VPA) {
	c.Lock()
	defer c.Unlock()
	c.vpas[key] = v
}

func (c *changes) putCheckpoint(stored checkpoint.Stored) {
	decoded := decode(stored)
	c.Lock()
	defer c.Unlock()
	c.checkpoints[stored.Key] = decoded
}

func (c *changes) applyTo(vpas []*VPA) {
	c.Lock()
	defer c.Unlock()
	byKey := make(map[types.NamespacedName]*VPA, len(vpas))
	for _, v := range vpas {
		byKey[v.Key()] = v
		if fresh, changed := c.vpas[v.Key()]; fresh != nil {
			v.VerticalPodAutoscaler, v.Err, v.Published, v.Deleted = fresh.VerticalPodAutoscaler, fresh.Err, fresh.Published, false
		} else if changed {
			v.Deleted = true
		}
	}
	for key, stored := range c.checkpoints {
		if v := byKey[types.NamespacedName{Namespace: key.Namespace, Name: key.VPA}]; v != nil {
			v.replaceCheckpoint(stored)
		}
	}
	clear(c.vpas)
	clear(c.checkpoints)
}
