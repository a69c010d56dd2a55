package soak

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rightsizer/rightsizer/hack/sandbox"
)

// replicas keeps two recommenders running and probes them, as a kubelet would.
type replicas struct {
	processes [2]atomic.Pointer[sandbox.Process]
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

// replica is a process, and which of the two it is.
type replica struct {
	*sandbox.Process
	index int
}

func (s *soak) startReplicas(lease time.Duration) {
	ctx, cancel := context.WithCancel(s.ctx)
	r := &replicas{cancel: cancel}
	s.replicas = r
	for i := range r.processes {
		r.running.Go(func() {
			for ctx.Err() == nil {
				var p *sandbox.Process
				err := sandbox.Await(s.ctx, func(ctx context.Context) (err error) { // the API server may be down
					p, err = s.cluster.StartRecommender(ctx, s.binary, "--kubeconfig="+s.kubeconfigs[i],
						"--recommender-interval=20ms", "--kube-api-qps=-1", "--profiling", "--leader-elect", "--leader-elect-retry-period=200ms",
						fmt.Sprint("--leader-elect-lease-duration=", lease), fmt.Sprint("--leader-elect-renew-deadline=", lease*2/3))
					return err
				})
				if err == nil {
					r.processes[i].Store(p)
					err = supervise(ctx, p)
				}
				if err != nil {
					s.fail(fmt.Errorf("replica %d: %w", i, err))
				}
			}
		})
	}
}

// supervise probes a process until it ends, and stops it when ctx ends. It
// returns an error for a failed probe, and for an end that has no good reason.
func supervise(ctx context.Context, p *sandbox.Process) error {
	for alive := p.Context(ctx); alive.Err() == nil; time.Sleep(100 * time.Millisecond) {
		request, err := http.NewRequestWithContext(alive, http.MethodGet, "http://"+p.Address+"/health-check", http.NoBody)
		if err != nil {
			return err
		}
		// One that is starting, ending or paused gives no answer; awaitPair insists on one.
		if response, err := http.DefaultClient.Do(request); err == nil {
			if response.Body.Close(); response.StatusCode != http.StatusOK {
				return fmt.Errorf("its probe got %s", response.Status)
			}
		}
	}
	err := p.Stop()
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch log := p.Log(); {
	case strings.Contains(log, "DATA RACE"):
		return fmt.Errorf("it has a data race:\n%s", log)
	case err == nil, exit != nil && !exit.Exited(), strings.Contains(log, "the lease was lost"), strings.Contains(log, "address already in use"):
		return nil
	default:
		return fmt.Errorf("it ended with %w:\n%s", err, p.Tail(60))
	}
}

func (r *replicas) stop() {
	r.cancel()
	r.running.Wait()
}

// awaitPair waits until one replica leads, the other stands by, and both pass their probes.
func (r *replicas) awaitPair(ctx context.Context) (leader, standby replica, err error) {
	err = sandbox.Await(ctx, func(ctx context.Context) error {
		leader, standby = replica{}, replica{}
		for i := range r.processes {
			p := r.processes[i].Load()
			if p == nil {
				return fmt.Errorf("replica %d has not started", i)
			}
			_, probeErr := p.Get(ctx, "/health-check")
			leads, err := number(ctx, p, "/metrics", `(?m)^rightsizer_leader (\d)`)
			switch {
			case probeErr != nil || err != nil:
				return fmt.Errorf("replica %d: %w", i, errors.Join(probeErr, err))
			case leads == 1:
				leader = replica{p, i}
			default:
				standby = replica{p, i}
			}
		}
		if leader.Process == nil || standby.Process == nil {
			return errors.New("there is not one leader and one standby")
		}
		return nil
	})
	return leader, standby, err
}

// number returns what a pattern captures on one of a process's pages.
func number(ctx context.Context, p *sandbox.Process, page, pattern string) (int, error) {
	text, err := p.Get(ctx, page)
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("%s has no %s", page, pattern)
	}
	return strconv.Atoi(match[1])
}

// footprint is what must stay flat in a process.
type footprint struct{ heap, goroutines int }

func footprintOf(ctx context.Context, p *sandbox.Process) (footprint, error) {
	heap, heapErr := number(ctx, p, "/debug/pprof/heap?gc=1&debug=1", `# HeapAlloc = (\d+)`)
	goroutines, err := number(ctx, p, "/debug/pprof/goroutine?debug=1", `total (\d+)`)
	return footprint{heap, goroutines}, errors.Join(heapErr, err)
}

// awaitFlat waits until a process is back near an earlier footprint. The heap has
// room for what is bounded but fills slowly: deleted objects, events, profiles.
func awaitFlat(ctx context.Context, p *sandbox.Process, first footprint) (now footprint, err error) {
	const heapRoom, goroutineRoom = 3 << 20, 5
	err = p.Await(ctx, func(ctx context.Context) (err error) {
		if now, err = footprintOf(ctx, p); err == nil && (now.heap > first.heap+heapRoom || now.goroutines > first.goroutines+goroutineRoom) {
			err = fmt.Errorf("it has grown from %+v to %+v", first, now)
		}
		return err
	})
	return now, err
}
