package cli

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rightsizer/rightsizer/internal/audit"
	"github.com/rightsizer/rightsizer/internal/render"
)

func TestReportAndPatchNameEveryBadFlag(t *testing.T) {
	check := func(command string, flags ...string) {
		var stdout, stderr bytes.Buffer
		status := Run(append([]string{"rightsizer", command, "--kubeconfig=" + os.DevNull}, flags...), nil, &stdout, &stderr)
		for _, flag := range flags {
			if name, _, _ := strings.Cut(flag, "="); status != 1 || stdout.Len() > 0 || !strings.Contains(stderr.String(), name) {
				t.Errorf("%s %s: status %d, %s", command, flag, status, &stderr)
			}
		}
	}
	check("report", "--output=pdf", "--top=-1", "--fail-on=", "--node-price=NaN", "--cpu-price=-1", "--namespace=a/b", "--selector=a in", "--source=guess", "--history-length=x", "--warm-up=x")
	check("patch", "--output=helm", "--source=guess")
	check("patch", "--vpas")
}

func TestPatchReplacesOnlyItsOwnFiles(t *testing.T) {
	dir := t.TempDir()
	ours := func(text string) []byte { return []byte(render.PatchMark + text) }
	if _, err := writePatchFiles(dir, map[string][]byte{"shop/a.yaml": ours("1"), "shop/b.yaml": ours("1"), "shop/theirs.yaml": []byte("theirs")}); err != nil {
		t.Fatal(err)
	}
	if stale, err := writePatchFiles(dir, map[string][]byte{"shop/a.yaml": ours("2")}); err != nil || !slices.Equal(stale, []string{"shop/b.yaml"}) {
		t.Errorf("got %v, %v", stale, err)
	}
	if _, err := writePatchFiles(dir, map[string][]byte{"shop/a.yaml": ours("3"), "shop/theirs.yaml": ours("3")}); err == nil {
		t.Error("a user's file was replaced")
	}
	if text, err := os.ReadFile(filepath.Join(dir, "shop", "a.yaml")); err != nil || !bytes.Equal(text, ours("2")) {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestDashboardCachesReportsAndRetriesFailures(t *testing.T) {
	now, reads, failure := time.Now(), 0, errors.New("the cluster is away")
	d := &dashboard{now: func() time.Time { return now }, read: func() (*audit.Report, error) {
		reads++
		return &audit.Report{APIVersion: audit.APIVersion}, failure
	}}
	visit := func(method, path string, code int, text string, wantReads int) {
		t.Helper()
		var visitors sync.WaitGroup
		for range 4 {
			visitors.Go(func() {
				answer := httptest.NewRecorder()
				d.routes().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, path, nil))
				if answer.Code != code || !strings.Contains(answer.Body.String(), text) {
					t.Errorf("%s %s: %d %.200s", method, path, answer.Code, answer.Body)
				}
			})
		}
		if visitors.Wait(); reads != wantReads {
			t.Errorf("%s %s: %d reads, want %d", method, path, reads, wantReads)
		}
	}
	visit("GET", "/favicon.ico", http.StatusNotFound, "", 0)
	visit("POST", "/", http.StatusMethodNotAllowed, "", 0)
	visit("GET", "/", http.StatusServiceUnavailable, "the cluster is away", 1)
	now, failure = now.Add(dashboardRetry), nil
	visit("GET", "/", http.StatusOK, "<!doctype html>", 2)
	now = now.Add(dashboardFresh - time.Second)
	visit("GET", "/report.json", http.StatusOK, audit.APIVersion, 2)
	now = now.Add(time.Second)
	visit("GET", "/", http.StatusOK, "<!doctype html>", 3)
}
