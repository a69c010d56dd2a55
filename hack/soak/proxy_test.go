package soak

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// inFlight is how long after a takeover a write may still arrive that was sent before it.
const inFlight = 500 * time.Millisecond

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet }
func isLease(r *http.Request) bool { return strings.Contains(r.URL.Path, "/leases") }
func isPoll(r *http.Request) bool  { return strings.Contains(r.URL.Path, "/metrics.k8s.io/") }
func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

// meddler answers a replica's request in the API server's place, or passes it on.
type meddler func(replica int, w http.ResponseWriter, r *http.Request, apiServer http.Handler)

// proxy stands between the replicas and the API server. It injects disruptions, and
// sees whether a replica writes while the other has the lease.
type proxy struct {
	fail func(error)

	mu        sync.Mutex
	meddle    meddler // nil while all is well
	holder    int
	takenOver time.Time
	lastWrite time.Time
	watches   context.Context // ends those that are open
	cut       context.CancelFunc
	forbidden []string // the paths of resizes
}

func newProxy(fail func(error)) *proxy {
	p := &proxy{fail: fail, holder: -1, cut: func() {}}
	p.cutWatches()
	return p
}

func (p *proxy) set(meddle meddler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.meddle = meddle
}

func (p *proxy) cutWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.watches, p.cut = context.WithCancel(context.Background())
}

// state returns which replica last wrote the lease, and how long ago anything else was written.
func (p *proxy) state() (holder int, idle time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.holder, time.Since(p.lastWrite)
}

func (p *proxy) handler(replica int, apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		meddle, watches := p.meddle, p.watches
		if isWrite(r) && !isLease(r) {
			p.lastWrite = time.Now()
			if late := time.Since(p.takenOver); p.holder != replica && late > inFlight {
				p.fail(fmt.Errorf("replica %d sent %s %s when it had been without the lease for %s", replica, r.Method, r.URL.Path, late))
			}
		}
		p.mu.Unlock()

		switch {
		case isWatch(r):
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(watches, cancel)()
			r = r.WithContext(ctx)
		case isWrite(r) && isLease(r):
			w = beforeReply{w, func(code int) { p.leaseWritten(replica, code) }}
		case strings.HasSuffix(r.URL.Path, "/resize"):
			w = beforeReply{w, func(code int) { p.resizeAnswered(r.URL.Path, code) }}
		}
		if meddle == nil {
			apiServer.ServeHTTP(w, r)
		} else {
			meddle(replica, w, r, apiServer)
		}
	})
}

func (p *proxy) leaseWritten(replica, code int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if code < http.StatusMultipleChoices && p.holder != replica {
		p.holder, p.takenOver = replica, time.Now()
	}
}

func (p *proxy) resizeAnswered(path string, code int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if code == http.StatusForbidden {
		p.forbidden = append(p.forbidden, path)
	}
}

// forbadeResize reports whether a resize of one of a workload's pods has been answered with 403.
func (p *proxy) forbadeResize(workload string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.forbidden, func(path string) bool { return strings.Contains(path, "/pods/"+workload+"-") })
}

// beforeReply calls do when the API server has answered, before the client learns of it.
type beforeReply struct {
	http.ResponseWriter
	do func(code int)
}

func (b beforeReply) WriteHeader(code int) {
	b.do(code)
	b.ResponseWriter.WriteHeader(code)
}

func (b beforeReply) Unwrap() http.ResponseWriter { return b.ResponseWriter }
