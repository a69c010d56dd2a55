// Package dashboard serves the report and the status over HTTP from inside the recommender.
package dashboard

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

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/format"
	"github.com/rightsizer/rightsizer/internal/cmd/status"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/term"
	"github.com/rightsizer/rightsizer/internal/view"
)

const (
	// freshFor is how long a report is served before a visit makes a new one.
	freshFor = time.Minute
	// retryAfter is how long a failure is served.
	retryAfter = 5 * time.Second
	// reportTimeout bounds the making of a report.
	reportTimeout = 5 * time.Minute
)

// Served is what the recommender serves, and how.
type Served struct {
	Namespace         string // all if empty
	IgnoredNamespaces []string
	GroupPodsBy       []string
	Flags             engine.Flags
}

// Serve binds address, and serves the report there until ctx ends. It
// reads checkpoints with clients of its own and only when visited, so it takes
// no lock and no request budget from the recommender's passes.
func Serve(ctx context.Context, address string, config *rest.Config, served Served) error {
	grouping, err := cluster.ParseGrouping(served.GroupPodsBy)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--dashboard-address=%q: %w", address, err)
	}
	config = rest.CopyConfig(config)
	config.RateLimiter = nil
	d := &dashboard{now: time.Now}
	d.readStatus = func() (*status.Status, error) {
		return readStatus(ctx, config, load.Query{Namespace: served.Namespace, Ignored: served.IgnoredNamespaces, Grouping: grouping})
	}
	d.read = func() (*report.Report, error) {
		ctx, cancel := context.WithTimeout(ctx, reportTimeout) // not a visitor's, since others may wait for it too
		defer cancel()
		sized, err := fleet.Read(ctx, fleet.Config{Audit: true, Config: load.Config{
			Cluster: config, Namespaces: strings.Fields(served.Namespace), Ignored: served.IgnoredNamespaces, Flags: served.Flags, Grouping: grouping,
			Sources: []load.Source{load.FromCheckpoints, load.FromLiveSample},
		}})
		if err != nil {
			return nil, err
		}
		made := report.New(sized, view.Prices{})
		made.StatusPage = "status"
		return made, nil
	}
	server := &http.Server{
		Handler: d.routes(), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: reportTimeout + time.Minute, IdleTimeout: time.Minute,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.ErrorS(err, "The dashboard has stopped")
		}
	}()
	klog.InfoS("Serving the dashboard", "address", listener.Addr().String())
	return nil
}

func readStatus(ctx context.Context, config *rest.Config, q load.Query) (*status.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	q.WithoutVPA = true
	s, err := load.Select(ctx, config, q)
	if err == nil {
		err = s.Read(ctx)
	}
	if err != nil {
		return nil, err
	}
	return status.New(s, status.Options{GroupBy: view.ByNamespace}, time.Now().UTC().Truncate(time.Second))
}

// dashboard makes one document at a time, and keeps only its compressed pages.
type dashboard struct {
	now        func() time.Time
	read       func() (*report.Report, error)
	readStatus func() (*status.Status, error)

	mu             sync.Mutex
	report, status document
}

// document is the report or the status, in each format.
type document struct {
	expires time.Time
	pages   map[string][]byte // by format
	err     error
}

// writers write one document, by format.
type writers map[string]func(io.Writer) error

func (d *dashboard) routes() http.Handler {
	const html, json = "text/html; charset=utf-8", "application/json"
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", d.handler(&d.report, d.makeReport, "html", html))
	mux.Handle("GET /report.json", d.handler(&d.report, d.makeReport, "json", json))
	mux.Handle("GET /status", d.handler(&d.status, d.makeStatus, "html", html))
	mux.Handle("GET /status.json", d.handler(&d.status, d.makeStatus, "json", json))
	return mux
}

func (d *dashboard) handler(doc *document, build func() (writers, error), name, contentType string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		page, err := d.page(doc, build, name)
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

func (d *dashboard) page(doc *document, build func() (writers, error), name string) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if began := d.now(); !began.Before(doc.expires) {
		doc.pages, doc.err = compress(build)
		// However slow the cluster or eager the visitors, a document takes a tenth of the time at most.
		keep := max(freshFor, 9*d.now().Sub(began))
		if doc.err != nil {
			klog.ErrorS(doc.err, "Cannot make the dashboard's report")
			keep = retryAfter
		}
		doc.expires = d.now().Add(keep)
	}
	return doc.pages[name], doc.err
}

func (d *dashboard) makeReport() (writers, error) {
	made, err := d.read()
	if err != nil {
		return nil, err
	}
	all := writers{}
	for _, name := range []string{"html", "json"} {
		write, err := format.Writer(name, 0)
		if err != nil {
			return nil, err
		}
		all[name] = func(out io.Writer) error { return write(out, made) }
	}
	return all, nil
}

func (d *dashboard) makeStatus() (writers, error) {
	made, err := d.readStatus()
	return writers{
		"html": func(out io.Writer) error { return status.WriteHTML(out, made) },
		"json": func(out io.Writer) error { return term.JSON(out, made) },
	}, err
}

func compress(build func() (writers, error)) (map[string][]byte, error) {
	all, err := build()
	if err != nil {
		return nil, err
	}
	pages := map[string][]byte{}
	for name, write := range all {
		var page bytes.Buffer
		zipped := gzip.NewWriter(&page)
		if err := errors.Join(write(zipped), zipped.Close()); err != nil {
			return nil, err
		}
		pages[name] = page.Bytes()
	}
	return pages, nil
}
