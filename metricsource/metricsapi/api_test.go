package metricsapi

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/rightsizer/rightsizer/metricsource/observed"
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
			api, err := New(&rest.Config{Host: server.URL}, "shop")
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			err = api.Read(t.Context(), func(s observed.Sample) {
				got = append(got, fmt.Sprintf("%s %d %g %g", s.Pod, s.Time.Year(), s.CPU, s.Memory))
			})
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
	check("huge exponents", before(item(now, `{"cpu": "1e-999999999", "memory": "1e999999999"}`)), "", "web 2026 NaN NaN", read)
	check("a malformed time", before(item(`"today"`, `{"cpu": "1", "memory": "1"}`)), "", "web 1 1 1", read)
	check("a malformed item", before(`{"containers": 7}`), "", read)
	check("a cut answer", `{"items": [`+good+`,`, "EOF", read)
	check("a page of HTML", "<html>", "not a list")
}

// protobufList is what the generated code makes of two pods.
func protobufList(tb testing.TB) []byte {
	tb.Helper()
	pod := metricsv1.PodMetrics{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: map[string]string{"app": "web"}}, Timestamp: metav1.Unix(1773075600, 0),
		Containers: []metricsv1.ContainerMetrics{
			{Name: "app", Usage: corev1.ResourceList{"cpu": resource.MustParse("250m"), "memory": resource.MustParse("1Ki")}},
			{Name: "proxy", Usage: corev1.ResourceList{"cpu": resource.MustParse("2")}},
		},
	}
	list := &metricsv1.PodMetricsList{Items: []metricsv1.PodMetrics{pod, {Containers: pod.Containers[:1]}}}
	encoded, err := runtime.Encode(protobuf.NewSerializer(nil, nil), list)
	if err != nil {
		tb.Fatal(err)
	}
	return encoded
}

func TestAPIReadsProtobuf(t *testing.T) {
	read := func(body []byte) (got []string, err error) {
		err = readPodMetrics(bufio.NewReader(bytes.NewReader(body)), func(s observed.Sample) {
			got = append(got, fmt.Sprintf("%s/%s/%s %s %g %g", s.Namespace, s.Pod, s.Container, s.Time.UTC().Format(time.DateTime), s.CPU, s.Memory))
		})
		return got, err
	}
	whole := protobufList(t)
	got, err := read(whole)
	want := []string{"shop/web/app 2026-03-09 17:00:00 0.25 1024", "shop/web/proxy 2026-03-09 17:00:00 2 NaN", "//app 0001-01-01 00:00:00 0.25 1024"}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v; (-want +got):\n%s", err, diff)
	}
	for length := range len(whole) - 4 { // the last four bytes come after the list
		if _, err := read(whole[:length]); err == nil {
			t.Errorf("the first %d of %d bytes pass for a whole answer", length, len(whole))
		}
	}
}

func FuzzPodMetrics(f *testing.F) {
	f.Add(protobufList(f))
	f.Add([]byte(`{"items": [{"timestamp": "2026-03-09T17:00:00Z", "containers": [{"usage": {"cpu": "1m"}}]}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		samples := 0
		_ = readPodMetrics(bufio.NewReader(bytes.NewReader(body)), func(observed.Sample) { samples++ })
		if samples > len(body)/2 {
			t.Errorf("%d bytes gave %d samples", len(body), samples)
		}
	})
}
