package metricsource

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"
)

func TestAPIKeepsWhatIsReadable(t *testing.T) {
	check := func(name, body, wantErr string, want ...string) {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods" {
					t.Errorf("asked for %s", r.URL)
				}
				_, _ = io.WriteString(w, body)
			}))
			defer server.Close()
			api, err := NewAPI(&rest.Config{Host: server.URL}, "shop")
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			err = api.Read(t.Context(), func(s Sample) { got = append(got, fmt.Sprintf("%s %d %g %g", s.Pod, s.Time.Year(), s.CPU, s.Memory)) })
			if (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) {
				t.Errorf("got the error %v, want %q", err, wantErr)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
	item := func(time, usage string) string {
		return fmt.Sprintf(`{"metadata": {"name": "web"}, "timestamp": %s, "containers": [{"name": "app", "usage": %s}]}`, time, usage)
	}
	const now = `"2026-03-09T17:00:00Z"`
	good, read := item(now, `{"cpu": "250000000n", "memory": "1Ki"}`), "web 2026 0.25 1024"
	before := func(bad string) string {
		return `{"kind": "PodMetricsList", "items": [` + bad + `,` + good + `], "metadata": {}}`
	}
	check("no pods", `{"items": null}`, "")
	check("numbers and exponents", before(item(now, `{"cpu": 2, "memory": "1e3"}`)), "", "web 2026 2 1000", read)
	check("a missing value", before(item(now, `{"cpu": "1"}`)), "", "web 2026 1 NaN", read)
	check("malformed values", before(item(now, `{"cpu": "NaN", "memory": {}}`)), "", "web 2026 NaN NaN", read)
	check("huge exponents", before(item(now, `{"cpu": "1e-999999999", "memory": "1e999999999"}`)), "", "web 2026 0 +Inf", read)
	check("a malformed time", before(item(`"today"`, `{"cpu": "1", "memory": "1"}`)), "", "web 1 1 1", read)
	check("a malformed item", before(`{"containers": 7}`), "", read)
	check("a cut answer", `{"items": [`+good+`,`, "EOF", read)
	check("a page of HTML", "<html>", "not a JSON object")
}
