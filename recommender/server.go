package recommender

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"
)

// health fails only when passes have stopped ending, which a restart may mend.
// A standby, a slow start and an outage of the API server or the metrics are all healthy.
type health struct {
	last atomic.Pointer[time.Time] // nil until the work has begun
}

func (h *health) beat() { h.last.Store(new(time.Now())) }

func (h *health) handler(patience time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if last := h.last.Load(); last != nil && time.Since(*last) > patience {
			http.Error(w, fmt.Sprintf("no pass has ended for %s", time.Since(*last).Round(time.Second)), http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, "OK")
	}
}

// serve answers probes and scrapes until stop is called.
func (r *recommender) serve(ctx context.Context) (stop func(), err error) {
	if r.config.Address == "" {
		return func() {}, nil
	}
	mux := http.NewServeMux()
	mux.Handle("/health-check", r.health.handler(5*r.readTimeout()))
	mux.HandleFunc("/metrics", r.serveMetrics)
	if r.config.Profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
		// There is no /debug/pprof/cmdline, since flags can hold secrets.
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.config.Address)
	if err != nil {
		return nil, fmt.Errorf("serving probes and metrics: %w", err)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.ErrorS(err, "Stopped serving probes and metrics")
		}
	}()
	return func() { _ = server.Close() }, nil
}
