package cli

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/internal/audit"
	"github.com/rightsizer/rightsizer/internal/render"
	"github.com/rightsizer/rightsizer/internal/survey"
)

const (
	// dashboardFresh is how long a report is served before a visit makes a new one.
	dashboardFresh = time.Minute
	// dashboardRetry is how long a failure is served.
	dashboardRetry = 5 * time.Second
	// dashboardPatience bounds the making of a report.
	dashboardPatience = 5 * time.Minute
)

// serveDashboard binds address, and serves the report there until ctx ends. It
// reads checkpoints with clients of its own and only when visited, so it takes
// no lock and no request budget from the recommender's passes.
func serveDashboard(ctx context.Context, address string, config *rest.Config, namespace string, sizingFlags map[string]string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--dashboard-address=%q: %w", address, err)
	}
	config = rest.CopyConfig(config)
	config.RateLimiter = nil
	d := &dashboard{now: time.Now, read: func() (*audit.Report, error) {
		ctx, cancel := context.WithTimeout(ctx, dashboardPatience) // not a visitor's, since others may wait for it too
		defer cancel()
		fleet, err := survey.Read(ctx, survey.Config{
			Cluster: config, Namespace: namespace, SizingFlags: sizingFlags, Sources: []audit.Source{audit.FromCheckpoints, audit.FromLiveSample},
		})
		if err != nil {
			return nil, err
		}
		return audit.New(fleet, audit.Options{}).Report(), nil
	}}
	server := &http.Server{Handler: d.routes(), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: dashboardPatience + time.Minute, IdleTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.ErrorS(err, "The dashboard has stopped")
		}
	}()
	klog.InfoS("Serving the dashboard", "address", listener.Addr().String())
	return nil
}

// dashboard makes one report at a time, and keeps only its compressed pages.
type dashboard struct {
	now  func() time.Time
	read func() (*audit.Report, error)

	mu      sync.Mutex
	expires time.Time
	pages   map[string][]byte // by format
	err     error
}

func (d *dashboard) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", d.handler("html", "text/html; charset=utf-8"))
	mux.Handle("GET /report.json", d.handler("json", "application/json"))
	return mux
}

func (d *dashboard) handler(format, contentType string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		page, err := d.page(format)
		var body io.Reader = bytes.NewReader(page)
		if err == nil && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
		} else if err == nil {
			body, err = gzip.NewReader(body)
		}
		if err != nil {
			http.Error(w, "The report could not be made: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = io.Copy(w, body) // it fails only if the visitor has left
	}
}

func (d *dashboard) page(format string) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if began := d.now(); !began.Before(d.expires) {
		d.pages, d.err = d.build()
		// However slow the cluster or eager the visitors, reports take a tenth of the time at most.
		keep := max(dashboardFresh, 9*d.now().Sub(began))
		if d.err != nil {
			klog.ErrorS(d.err, "Cannot make the dashboard's report")
			keep = dashboardRetry
		}
		d.expires = d.now().Add(keep)
	}
	return d.pages[format], d.err
}

func (d *dashboard) build() (map[string][]byte, error) {
	report, err := d.read()
	if err != nil {
		return nil, err
	}
	pages := map[string][]byte{}
	for format, write := range map[string]func(io.Writer, *audit.Report) error{"html": render.ReportHTML, "json": render.JSON[*audit.Report]} {
		var page bytes.Buffer
		zipped := gzip.NewWriter(&page)
		if err := errors.Join(write(zipped, report), zipped.Close()); err != nil {
			return nil, err
		}
		pages[format] = page.Bytes()
	}
	return pages, nil
}
