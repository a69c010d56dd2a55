package prometheus_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rightsizer/rightsizer/internal/promtest"
	"github.com/rightsizer/rightsizer/metricsource/observed"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

func checkFailures(t *testing.T, w *world) {
	proxy := promtest.NewProxy(t, w.url, nil)
	check := func(address string, failure promtest.Failure, cause prometheus.Cause, mention string) {
		t.Helper()
		proxy.Inject(failure)
		client := w.client(t, func(c *prometheus.Config) {
			c.Address, c.Headers = strings.Replace(address, "://", "://me:hunter2@", 1), http.Header{"X-Api-Key": {"hunter3"}}
			c.Timeout = time.Second // which ends the retries
		})
		found, err := w.read(t, client, prometheus.HistoryQuery{Namespace: "clean"})
		wantFailure(t, err, cause, mention)
		if text := fmt.Sprint(err); len(found) > 0 || strings.Contains(text, "hunter") || strings.Contains(text, "bWU6aHVudGVyMg") ||
			strings.ContainsAny(text, "\n\x1b") {
			t.Errorf("got %d pods and the error %q", len(found), text)
		}
	}
	echo := func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Error(w, fmt.Sprint("bad\n\x1b[0m", r.Header), http.StatusInternalServerError)
	}
	redirect := func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, "/login", http.StatusFound)
	}
	check(proxy.URL, promtest.Answer(401, "who is hunter2?"), prometheus.Denied, "--prometheus-bearer-token-file")
	check(proxy.URL, promtest.Answer(200, "<html>Grafana</html>"), prometheus.WrongAddress, "--prometheus-address")
	check(proxy.URL, promtest.Answer(429, "slow down"), prometheus.Unavailable, "slow down")
	check(proxy.URL, promtest.Answer(422, `{"status":"error","error":"never"}`), prometheus.Refused, "never")
	check(proxy.URL, promtest.Answer(200, `{"status":"success","isPartial":true}`), prometheus.Partial, "isPartial")
	check(proxy.URL, onlyQueries(promtest.Answer(200, strings.Repeat(" ", 9*mi))), prometheus.Refused, "over 8 MiB")
	check(proxy.URL, promtest.Partial, prometheus.Partial, "store 2")
	check(proxy.URL, promtest.HangUp, prometheus.Unreachable, "EOF")
	check(proxy.URL, echo, prometheus.Unavailable, "<secret>")
	check(proxy.URL, redirect, prometheus.WrongAddress, "redirects")
	check(proxy.URL+"/graph", nil, prometheus.WrongAddress, "--prometheus-address")
	check(strings.Replace(proxy.URL, "http", "https", 1), nil, prometheus.WrongAddress, "http://")
	check(strings.Replace(promtest.NewProxy(t, w.url, &tls.Config{MinVersion: tls.VersionTLS12}).URL, "https", "http", 1),
		nil, prometheus.WrongAddress, "https://")
}

func onlyQueries(failure promtest.Failure) promtest.Failure {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Form.Has("query") {
			failure(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func wantSame(t *testing.T, want, got history) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(observed.Series{}, "Signals"), // whose spans end where chunks do
		cmpopts.EquateNaNs(), cmpopts.EquateApprox(1e-6, 0)); diff != "" || len(want) == 0 {
		t.Errorf("of %d pods, undisturbed (-) and disturbed (+) differ:\n%s", len(want), diff)
	}
}

// checkResume has the server go down at each request of a read's second chunk in turn.
func checkResume(t *testing.T, w *world) {
	query := prometheus.HistoryQuery{Namespace: "kills", Workloads: []observed.Workload{{Kind: "StatefulSet", Name: "twice"}}}
	counter := promtest.NewProxy(t, w.url, nil)
	want := w.mustRead(t, w.client(t, func(c *prometheus.Config) { c.Address = counter.URL }), query)
	requests, _ := counter.Requests()
	var group sync.WaitGroup
	for broken := requests - 12; broken < requests; broken++ {
		proxy := promtest.NewProxy(t, w.url, nil)
		var seen atomic.Int64
		proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if int(seen.Add(1)) > broken {
				[]promtest.Failure{promtest.HangUp, promtest.Partial}[broken%2](w, r, next)
			} else {
				next.ServeHTTP(w, r)
			}
		})
		client := w.client(t, func(c *prometheus.Config) { c.Address = proxy.URL })
		group.Go(func() {
			got, query := history{}, query
			query.From, query.To = w.start, w.end
			read := func() error {
				return client.History(t.Context(), query, func(chunk observed.Chunk) error {
					query.From = chunk.To
					return got.add(chunk)
				})
			}
			if read() == nil {
				t.Errorf("an outage from request %d of %d went unnoticed", broken+1, requests)
			}
			proxy.Inject(nil)
			if err := read(); err != nil {
				t.Error(err)
			}
			wantSame(t, want, got)
		})
	}
	group.Wait()
}

// checkServerLimits uses the servers' own limits: on samples, so low that an
// hour of the namespace is too much, and for VictoriaMetrics on series.
func checkServerLimits(t *testing.T, w *world) {
	// VictoriaMetrics leaves a series that begins at midnight out of a range that ends then, so these begin off the hour.
	born := w.end.Add(-3*time.Hour + time.Minute)
	var pods []promtest.Pod
	for i := range 30 {
		pods = append(pods, promtest.Pod{
			Namespace: "many", Name: fmt.Sprint("db-", i), From: born, To: time.Now().Add(10 * time.Minute),
			Containers: steady(float64(i+1) * mi), Owners: []promtest.Owner{{Kind: "StatefulSet", Name: "db"}},
		})
	}
	series := promtest.Stack().Series(pods...)
	limits := []string{"--query.max-samples=300"}
	if w.kind == promtest.VictoriaMetrics {
		limits = []string{"-search.maxSamplesPerQuery=1500", "-search.maxUniqueTimeseries=25"}
	}
	var found [2]history
	refused := 0
	for i, args := range [][]string{nil, limits} {
		server := promtest.New(t, w.kind, promtest.Options{Series: series, Args: args})
		client := w.client(t, func(c *prometheus.Config) {
			c.Address = server.URL
			c.Observe = func(_ string, code int, _ time.Duration) {
				if code != http.StatusOK {
					refused++
				}
			}
		})
		found[i] = w.mustRead(t, client, prometheus.HistoryQuery{Namespace: "many"})
		live := 0
		if err := client.Read(t.Context(), func(observed.Sample) { live++ }); err != nil || live != len(pods) {
			t.Errorf("read %d live samples of %d: %v", live, len(pods), err)
		}
	}
	wantSame(t, found[0], found[1])
	if refused == 0 {
		t.Error("the limits refused nothing")
	}
}

func checkTimeouts(t *testing.T, w *world) {
	proxy := promtest.NewProxy(t, w.url, nil)
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		start, _ := strconv.Atoi(r.Form.Get("start"))
		end, _ := strconv.Atoi(r.Form.Get("end"))
		switch hours := (end - start) / 3600; {
		case !r.Form.Has("step") || hours < 2:
			next.ServeHTTP(w, r)
		case hours < 6:
			promtest.Answer(503, `{"status":"error","errorType":"timeout","error":"query timed out in expression evaluation"}`)(w, r, next)
		default:
			<-r.Context().Done()
		}
	})
	query := prometheus.HistoryQuery{Namespace: "clean"}
	client := w.client(t, func(c *prometheus.Config) { c.Address, c.Timeout = proxy.URL, time.Second })
	wantSame(t, w.mustRead(t, w.client(t, nil), query), w.mustRead(t, client, query))
}

func checkAccess(t *testing.T, w *world) {
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyBytes, _ := x509.MarshalPKCS8PrivateKey(key)
	certificatePEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(certificatePEM)

	proxy := promtest.NewProxy(t, w.url, &tls.Config{
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
	})
	rotate := func(token string) string {
		proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Authorization") != "Bearer "+token || r.Header.Get("X-Scope-OrgID") != "team-a" {
				http.Error(w, "no", http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
		return write("token", []byte(token+"\n"))
	}
	config := prometheus.Config{Address: proxy.URL}
	query := prometheus.HistoryQuery{Namespace: "clean", From: w.start, To: w.end}
	got := history{}
	read := func() error {
		return w.client(t, func(c *prometheus.Config) { *c = config }).History(t.Context(), query, func(chunk observed.Chunk) error {
			rotate(chunk.To.Format("token-150405"))
			return got.add(chunk)
		})
	}
	wantFailure(t, read(), prometheus.Untrusted, "--prometheus-ca-file")
	config.Insecure = true
	wantFailure(t, read(), prometheus.Untrusted, "--prometheus-cert-file")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
	config.Insecure, config.CAFile = false, write("ca", ca)
	config.CertFile, config.KeyFile = write("cert", certificatePEM), write("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}))
	config.BearerTokenFile = rotate("first")
	wantFailure(t, read(), prometheus.Denied, "--prometheus-header")
	config.Headers = http.Header{"X-Scope-Orgid": {"team-a"}}
	if err := read(); err != nil {
		t.Fatal(err)
	}
	wantSame(t, w.mustRead(t, w.client(t, nil), query), got)

	// A running client follows its CA file: first a wrong CA, then the right one.
	write("ca", certificatePEM)
	client := w.client(t, func(c *prometheus.Config) { *c = config })
	_, err := w.read(t, client, query)
	wantFailure(t, err, prometheus.Untrusted, "--prometheus-ca-file")
	write("ca", ca)
	wantSame(t, got, w.mustRead(t, client, query))
}
