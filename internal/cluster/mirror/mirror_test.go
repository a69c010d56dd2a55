package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

func TestMain(m *testing.M) {
	utilruntime.ErrorHandlers = nil //nolint:reassign // One of them paces errors by the real clock, which the tests replace.
	m.Run()
}

// server is an API server of pods, and notes what a mirror of it is told.
type server struct {
	mu                sync.Mutex
	names             []string
	listErr, watchErr error
	lists             []metav1.ListOptions
	watcher           *watch.RaceFreeFakeWatcher
	events            []string
	health            error
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "2"}}
}

func (s *server) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *server) list(_ context.Context, options metav1.ListOptions, put func(*corev1.Pod)) (metav1.ListMeta, error) {
	var names []string
	var err error
	s.with(func() { s.lists, names, err = append(s.lists, options), s.names, s.listErr })
	from, _ := strconv.Atoi(options.Continue)
	to := min(from+int(options.Limit), len(names))
	page := metav1.ListMeta{ResourceVersion: "1"}
	if err != nil {
		return page, err
	}
	if to < len(names) {
		page.Continue = strconv.Itoa(to)
	}
	for _, name := range names[from:to] {
		put(pod(name))
	}
	return page, nil
}

func (s *server) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watcher = watch.NewRaceFreeFake()
	return s.watcher, s.watchErr
}

func (s *server) mirror() Mirror[*corev1.Pod] {
	return Mirror[*corev1.Pod]{
		Source: Source[*corev1.Pod]{resource: "pods", list: s.list, watch: s.Watch}, PutLast: true,
		Put:    func(p *corev1.Pod) { s.with(func() { s.events = append(s.events, "+"+p.Name) }) },
		Drop:   func(key types.NamespacedName) { s.with(func() { s.events = append(s.events, "-"+key.Name) }) },
		Health: func(err error) { s.with(func() { s.health = err }) },
	}
}

// want checks the health and the events since the last call, once some time has passed.
func (s *server) want(t *testing.T, after time.Duration, events string, health error) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	s.with(func() {
		if got := strings.Join(s.events, " "); got != events || !errors.Is(s.health, health) {
			t.Errorf("got the events %q and the health %v, want %q and %v", got, s.health, events, health)
		}
		s.events = nil
	})
}

func forbidden() error { return apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no")) }

func TestAListComesInSmallPages(t *testing.T) {
	s := &server{}
	var want []string
	for i := range 120 {
		s.names, want = append(s.names, fmt.Sprint(i)), append(want, fmt.Sprint("+", i))
	}
	if err := s.mirror().List(t.Context()); err != nil || !slices.Equal(s.events, want) {
		t.Errorf("got %v, %v", s.events, err)
	}
	// The API server ignores the page size of a list that names a version.
	if want := []metav1.ListOptions{{Limit: 50}, {Limit: 51, Continue: "50"}, {Limit: 52, Continue: "101"}}; !slices.Equal(s.lists, want) {
		t.Errorf("got the requests %v", s.lists)
	}
}

func TestChangesAreFollowedThroughAnExpiredWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{names: []string{"a", "b"}}
		if err := s.mirror().Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		s.want(t, 0, "+a +b", nil)
		s.watcher.Add(pod("c"))
		s.watcher.Delete(pod("a"))
		s.want(t, 0, "+c +a -a", nil) // the last state of a deleted pod comes first
		s.with(func() { s.names = []string{"b", "d"} })
		s.watcher.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		s.want(t, time.Minute, "+b +d -c", nil)
	})
}

func TestAFailingListIsReportedAndBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := forbidden()
		s := &server{names: []string{"a"}, listErr: failure}
		started := make(chan error, 1)
		go func() { started <- s.mirror().Start(t.Context()) }()
		s.want(t, 10*time.Minute, "", failure)
		if len(started) > 0 || len(s.lists) < 10 || len(s.lists) > 60 {
			t.Errorf("%d starts ended, after %d lists", len(started), len(s.lists))
		}
		s.with(func() { s.listErr = nil })
		s.want(t, time.Minute, "+a", nil)
		if err := <-started; err != nil {
			t.Error(err)
		}
	})
}

func TestAGoodListDoesNotHideAFailingWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{watchErr: forbidden()}
		m := s.mirror()
		var reports []error
		m.Health = func(err error) { s.with(func() { reports = append(reports, err) }) }
		if err := m.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		s.with(func() {
			if len(reports) < 4 || slices.Contains(reports[1:], nil) {
				t.Errorf("got %v", reports)
			}
			s.watchErr = nil
		})
		time.Sleep(time.Minute)
		s.with(func() {
			if err := reports[len(reports)-1]; err != nil {
				t.Errorf("it did not recover: %v", err)
			}
		})
	})
}

func TestARefusedOptionalResourceIsTriedAgainRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{names: []string{"a"}, listErr: forbidden()}
		m := s.mirror()
		m.Optional = true
		if err := m.Start(t.Context()); !Refused(err) {
			t.Fatalf("got %v", err)
		}
		s.want(t, 11*time.Minute, "", nil)
		s.with(func() {
			if s.listErr = nil; len(s.lists) != 3 {
				t.Errorf("got %d lists, want 3", len(s.lists))
			}
		})
		s.want(t, refusedRetry, "+a", nil)
	})
}

func TestADeletedObjectIsNotPutAgainUnlessAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{names: []string{"a"}}
		m := s.mirror()
		m.PutLast = false
		if err := m.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		s.want(t, 0, "+a", nil)
		s.with(func() { s.watcher.Delete(pod("a")) })
		s.want(t, 0, "-a", nil)
	})
}
