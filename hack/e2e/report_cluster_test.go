package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/promtest"
)

// prometheusPodIP exists only in podNetwork: no packet is sent to it.
const prometheusPodIP = "192.0.2.10"

// podNetwork stands in for the cluster's network, as the API server's egress
// proxy on a Unix socket. It leads prometheusPodIP to the address in prometheus,
// loopback to itself, and nothing else anywhere. It returns the server's flag.
func podNetwork(t *testing.T, prometheus *atomic.Pointer[string]) string {
	dir, err := os.MkdirTemp("", "egress") //nolint:usetesting // a socket's path must be short
	noError(t, err)
	socket, config := filepath.Join(dir, "socket"), filepath.Join(dir, "config.yaml")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	noError(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), os.RemoveAll(dir) })
	tunnel := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		request, err := http.ReadRequest(bufio.NewReader(client))
		if err != nil {
			return
		}
		target := request.RequestURI
		if target == prometheusPodIP+":9090" {
			target = *prometheus.Load()
		} else if !strings.HasPrefix(target, "127.0.0.1:") {
			return
		}
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
		if err != nil {
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
		_, _ = io.Copy(client, server)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go tunnel(client)
		}
	}()
	noError(t, os.WriteFile(config, fmt.Appendf(nil, `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}]
`, socket), 0o600))
	return "--egress-selector-config-file=" + config
}

func TestReportOnAClusterWithNothingInstalled(t *testing.T) {
	var address atomic.Pointer[string]
	s := newPrivateFixture(t, sandbox.Options{WithoutVPA: true, APIServerArgs: []string{podNetwork(t, &address)}})
	noError(t, s.cluster.Delete(t.Context(), sim.Node(sharedNode, "")))
	for i := range 4 {
		noError(t, s.cluster.Create(t.Context(), sim.Node(fmt.Sprint("node-", i), "cpu=4 memory=16Gi")))
	}
	s.Live()
	s.Use("web", "app", sim.Steady(0.5, 400*sim.Mi))
	s.create(sim.Deployment("web", 8, sim.Container("app", "cpu=1900m memory=1Gi", "cpu=3 memory=1Gi")))
	pods := s.pods("web", 8)

	// One live sample gives the diagnosis, and nothing to patch.
	live := reportFrom(t, s.cli("report", "-o", "json", "--node-price=1"))
	sameInReport(t, live.ReadErrors, []load.ReadError{})
	sameInReport(t, []float64{live.Summary.CPU.Allocated, live.Summary.Memory.Allocated, live.Summary.Cost.Saved},
		[]float64{0.95, 0.125, 2 * 730})
	if u := live.Usage; u.Source != load.FromLiveSample || !u.TooLittle || live.Summary.Verdict != report.RequestsProblem ||
		live.Summary.CPU.Utilized < 0.245 || live.Summary.CPU.Utilized > 0.25 {
		t.Errorf("got %+v and %+v", u, live.Summary)
	}
	if holders := live.Cluster.ResizeHolders; !slices.ContainsFunc(holders, func(h fleet.ResizeHolder) bool { return h.Subject == "Group system:masters" }) {
		t.Errorf("pods/resize is held by %v", holders)
	}
	if run := s.cli("patch"); run.stdout != "" || !strings.Contains(run.stderr, "low confidence") {
		t.Errorf("patch from a live sample: %+v", run)
	}
	if run := s.cli("report", "--source=checkpoints"); run.status != 1 || !strings.Contains(run.stderr, "verticalpodautoscalers") {
		t.Errorf("checkpoints without CRDs: %+v", run)
	}

	// Prometheus has a pod that is long gone, with the peak, and one of another workload.
	now := time.Now()
	killed := now.Add(-7 * time.Minute) // the pod's status and Prometheus both show this kill
	s.update(pods[0], func() {
		pods[0].Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.NewTime(killed),
		}
	}, "status")
	pod := func(name, deployment string, from, to time.Duration, memory float64, kills ...time.Time) promtest.Pod {
		return promtest.Pod{
			Namespace: s.Name, Name: name, From: now.Add(from), To: now.Add(to),
			Owners: []promtest.Owner{{Kind: "ReplicaSet", Name: deployment + "-5d8f9c7b6"}, {Kind: "Deployment", Name: deployment}},
			Containers: []promtest.Container{
				{
					Name: "app", CPU: promtest.Steady(0.5), Memory: promtest.Steady(memory),
					CPULimit: 3, MemoryRequest: sim.Gi, MemoryLimit: sim.Gi, Throttled: 0.25, Kills: kills,
				},
			},
		}
	}
	server := promtest.New(t, promtest.Prometheus, promtest.Options{Series: promtest.Stack().Series(
		pod(pods[0].Name, "web", -30*time.Hour, 0, 400*sim.Mi, killed),
		pod("web-5d8f9c7b6-x2x4z", "web", -40*time.Hour, -30*time.Hour, 900*sim.Mi, now.Add(-35*time.Hour)),
		pod("web-api-5d8f9c7b6-x2x4z", "web-api", -40*time.Hour, 0, 8*sim.Gi),
	)})
	address.Store(new(strings.TrimPrefix(server.URL, "http://")))
	s.servePrometheus()
	s.onlyReads(func(kubeconfig string) {
		result := reportFrom(t, runCLI(t, kubeconfig, "report", "-o", "json", "--prometheus-bearer-token=not-for-the-api-server"))
		row := rowOf(t, result, "web")
		if !strings.Contains(result.Usage.Description, "Service monitoring/prometheus") || row.Confidence != fleet.HighConfidence ||
			row.Memory.Usage.Peak != 900*sim.Mi || row.OOMKills != 2 || row.Throttled == nil || *row.Throttled < 0.24 || *row.Throttled > 0.26 {
			t.Fatalf("got %+v with %+v, from %s without %v", row, row.Memory.Usage, result.Usage.Description, result.ReadErrors)
		}
		sameInReport(t, rowOf(t, s.report("--prometheus-address="+server.URL), "web").Memory, row.Memory)
	})
	server.Close()
	if down := s.report(); down.Usage.Source != load.FromLiveSample || len(down.ReadErrors) != 1 || down.ReadErrors[0].What != "Prometheus" {
		t.Errorf("with Prometheus down: %+v, without %v", down.Usage, down.ReadErrors)
	}

	// A user who may list the pods of one namespace, and nothing else.
	kubeconfig, err := s.cluster.KubeconfigFor(t.Context(), s.Name, "developer")
	noError(t, err)
	if run := runCLI(t, kubeconfig, "report"); run.status != 1 || !strings.Contains(run.stderr, "forbidden") {
		t.Errorf("with no permissions: %+v", run)
	}
	s.kubectl("", "create", "role", "pods", "--verb=list", "--resource=pods")
	s.kubectl("", "create", "rolebinding", "pods", "--role=pods", "--serviceaccount="+s.Name+":developer")
	s.shell(t.TempDir(), "kubectl --kubeconfig="+kubeconfig+" config set-context --current --namespace="+s.Name)
	partial := reportFrom(t, runCLI(t, kubeconfig, "report", "-o", "json"))
	sameInReport(t, rowOf(t, partial, "web").OOMKills, 1)
	sameInReport(t, findingsOf(partial, func(report.Finding) bool { return true }), "CPULimit:web UndersizedMemoryLimit:web")
	for _, what := range []string{
		"pods of all namespaces", "nodes", "deployments", "limitranges", "clusterroles", "services", "the metrics API",
	} {
		if !slices.ContainsFunc(partial.ReadErrors, func(u load.ReadError) bool {
			return strings.Contains(u.What, what) && u.Reason == "forbidden"
		}) {
			t.Errorf("%s are not named in %v", what, partial.ReadErrors)
		}
	}
}

// servePrometheus makes the Service of kube-prometheus-stack, with a pod at prometheusPodIP.
func (s *fixture) servePrometheus() {
	s.t.Helper()
	meta := metav1.ObjectMeta{Namespace: "monitoring", Name: "prometheus", Labels: map[string]string{"app": "kube-prometheus-stack-prometheus"}}
	pod := &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{sim.Container("prometheus", "", "")}}}
	for _, object := range []sandbox.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: meta.Namespace}}, pod,
		&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
			Ports: []corev1.ServicePort{{Name: "reloader-web", Port: 8080}, {Name: "http-web", Port: 9090}},
		}},
	} {
		noError(s.t, s.cluster.Create(s.t.Context(), object))
	}
	s.update(pod, func() { pod.Status.PodIP, pod.Status.PodIPs = prometheusPodIP, []corev1.PodIP{{IP: prometheusPodIP}} }, "status")
	// The API server's proxy reads Endpoints in Kubernetes 1.34, and EndpointSlices in 1.37.
	_, err := s.cluster.Kubectl(s.t.Context(), fmt.Sprintf(`apiVersion: v1
kind: Endpoints
metadata: {namespace: monitoring, name: prometheus}
subsets: [{addresses: [{ip: %[1]s, targetRef: {kind: Pod, namespace: monitoring, name: prometheus}}], ports: [{name: http-web, port: 9090}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: monitoring, name: prometheus, labels: {kubernetes.io/service-name: prometheus}}
addressType: IPv4
endpoints: [{addresses: [%[1]s], conditions: {ready: true}, targetRef: {kind: Pod, namespace: monitoring, name: prometheus}}]
ports: [{name: http-web, port: 9090}]
`, prometheusPodIP), "create", "-f", "-")
	noError(s.t, err)
	eventually(s.t, func() error {
		return s.cluster.Kube.CoreV1().RESTClient().Get().Namespace(meta.Namespace).
			Resource("services").Name("prometheus:9090").SubResource("proxy").Suffix("-", "ready").Do(s.t.Context()).Error()
	})
}
