// Package mirror follows a Kubernetes resource without holding its objects.
//
// Where the API server cannot stream lists, an informer reads a whole list into
// memory before any of it can be trimmed. A Mirror lists in pages and hands
// each object on at once. At 10,000 workloads that takes an eleventh of the
// memory: see docs/architecture.md.
package mirror

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

const (
	// Pages grow with the list, by a fiftieth, so what the transport buffers is small beside what has been kept.
	leastPage, mostPage, pageGrowth = 50, 500, 50
	// refusedRetry is how often an optional resource that was refused is tried again.
	refusedRetry = 5 * time.Minute
)

// Object is an API object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Mirror tells Put and Drop about every change to one resource. It calls them
// one at a time, and may put an object again that has not changed.
type Mirror[T Object] struct {
	Source                       Source[T]
	LabelSelector, FieldSelector string
	// Optional makes Start give up waiting when the resource is forbidden or not served.
	Optional bool
	// PutLast hands Put the last state of a deleted object, before Drop.
	PutLast bool
	Put     func(T)
	Drop    func(types.NamespacedName)
	// Health, if not nil, gets the error when Start's list or watch fails, and nil when they succeed.
	// A list that succeeds does not clear a failure to watch. An Optional resource that is refused has not failed.
	Health func(error)
}

// ListError is a failure to list a resource.
type ListError struct {
	Resource string
	Err      error
}

func (e *ListError) Error() string { return "listing " + e.Resource + ": " + e.Err.Error() }
func (e *ListError) Unwrap() error { return e.Err }

// Key names an object. Keys of one namespace share its text.
func Key(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: kuberules.Intern(object.GetNamespace()), Name: object.GetName()}
}

// Refused reports whether err says that a resource is forbidden or not served.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

// List puts every object once.
func (m Mirror[T]) List(ctx context.Context) error {
	_, err := m.list(ctx, m.Put)
	return err
}

func (m Mirror[T]) list(ctx context.Context, put func(T)) (version string, err error) {
	options := metav1.ListOptions{Limit: leastPage, LabelSelector: m.LabelSelector, FieldSelector: m.FieldSelector}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, time.Minute)
		page, err := m.Source.list(pageCtx, options, put)
		cancel()
		if err != nil {
			return "", &ListError{Resource: m.Source.resource, Err: err}
		}
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		options.Continue, options.Limit = page.Continue, min(options.Limit+options.Limit/pageGrowth, mostPage)
	}
}

// Start follows the resource until ctx ends, and returns once every object has
// been put. Failures are logged, and retried with client-go's back-off. If an Optional resource is refused,
// Start returns that error, and quietly tries again every few minutes.
func (m Mirror[T]) Start(ctx context.Context) error {
	f := &follower[T]{Mirror: m, known: map[types.NamespacedName]struct{}{}, started: make(chan error, 1)}
	go f.run(ctx)
	select {
	case err := <-f.started:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// follower is both the lister and the store of a client-go reflector. Its list
// comes back empty, because the objects have been put by then.
type follower[T Object] struct {
	Mirror[T]
	known    map[types.NamespacedName]struct{}
	watchErr error // of the latest attempt to watch
	started  chan error
}

func (f *follower[T]) run(ctx context.Context) {
	lister := &cache.ListWatch{ListWithContextFunc: f.listWhenAllowed, WatchFuncWithContext: f.watch}
	options := cache.ReflectorOptions{Name: f.Source.resource, TypeDescription: f.Source.resource}
	cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(lister, f), nil, f, options).RunWithContext(ctx)
}

// listWhenAllowed waits out the refusal of an Optional resource, which the reflector would log and retry at once.
func (f *follower[T]) listWhenAllowed(ctx context.Context, _ metav1.ListOptions) (list runtime.Object, err error) {
	err = wait.PollUntilContextCancel(ctx, refusedRetry, true, func(ctx context.Context) (done bool, err error) {
		if list, err = f.relist(ctx); f.Optional && Refused(err) {
			f.report(err)
			return false, nil
		}
		return true, err
	})
	return list, err
}

func (f *follower[T]) report(err error) {
	select {
	case f.started <- err:
	default:
	}
}

func (f *follower[T]) relist(ctx context.Context) (runtime.Object, error) {
	seen := make(map[types.NamespacedName]struct{}, len(f.known))
	version, err := f.list(ctx, func(object T) {
		seen[Key(object)] = struct{}{}
		f.put(object)
	})
	if err != nil {
		f.health(err)
		return nil, err
	}
	for key := range f.known {
		if _, ok := seen[key]; !ok {
			f.Drop(key)
		}
	}
	f.known = seen
	f.health(f.watchErr)
	f.report(nil)
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, nil
}

func (f *follower[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector, options.FieldSelector = f.LabelSelector, f.FieldSelector
	watcher, err := f.Source.watch(ctx, options)
	f.watchErr = nil
	if err != nil {
		f.watchErr = fmt.Errorf("watching %s: %w", f.Source.resource, err)
	}
	f.health(f.watchErr)
	return watcher, err
}

func (f *follower[T]) health(err error) {
	if f.Optional && Refused(err) {
		err = nil
	}
	if f.Health != nil {
		f.Health(err)
	}
}

func (f *follower[T]) put(object T) {
	f.known[Key(object)] = struct{}{}
	f.Put(object)
}

// IsWatchListSemanticsUnSupported keeps the reflector from streaming the first
// list, which it would gather in a store of its own.
func (f *follower[T]) IsWatchListSemanticsUnSupported() bool { return true }

// The methods below are cache.ReflectorStore, whose signatures are untyped.

func (f *follower[T]) Add(item any) error {
	object, ok := item.(T)
	if !ok {
		return fmt.Errorf("watching %s: got a %T", f.Source.resource, item)
	}
	f.put(object)
	return nil
}

func (f *follower[T]) Delete(item any) error {
	if object, ok := item.(T); ok {
		if f.PutLast {
			f.Put(object)
		}
		delete(f.known, Key(object))
		f.Drop(Key(object))
	}
	return nil
}

func (f *follower[T]) Update(item any) error       { return f.Add(item) }
func (f *follower[T]) Replace([]any, string) error { return nil }
func (f *follower[T]) Resync() error               { return nil }
