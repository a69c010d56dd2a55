package nodetest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/node"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

// The steps of which the scripts are made. A rest spans three of cAdvisor's readings, which reach Prometheus up to 33 seconds apart.
const (
	spike     = "memory=500 sleep=3s memory=80"
	fillCache = "write=/data/file:250"
	dropCache = "remove=/data/file"
	rest      = "sleep=100s"
)

// script deploys a container that uses 80Mi of 1Gi and takes some steps. Its request is small, to leave the node to other tests.
func (f *fixture) script(name string, steps ...string) {
	f.t.Helper()
	all := strings.Fields("memory=80 " + strings.Join(steps, " ") + " cpu=0 follow")
	f.deploy(name, vpav1.UpdateModeOff, node.Script("app", "1Gi", all...), func(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) {
		d.Spec.Template.Spec.Containers[0].Resources.Requests = sim.Resources("cpu=10m memory=100Mi")
	})
}

// awaitLog waits until a workload's container has logged a text.
func (f *fixture) awaitLog(workload, text string) {
	f.t.Helper()
	f.eventually(func(ctx context.Context) error {
		pod, err := shared.Pod(ctx, f.namespace, workload)
		if err != nil {
			return err
		}
		log, err := shared.Kube.CoreV1().Pods(f.namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
		if err == nil && !strings.Contains(string(log), text) {
			err = fmt.Errorf("the log of %s lacks %q:\n%s", pod.Name, text, log)
		}
		return err
	})
}

// N3
func TestPeaksThatNoSampleShowsCountAndCacheDoesNot(t *testing.T) {
	f := newSerialFixture(t)
	noError(t, shared.StartPrometheus(t.Context(), 15*time.Second))
	// A peak of 500Mi gets 300Mi of headroom. With the cache counted, it would come to 1050Mi.
	const covered, withHeadroom, steady = 500 * sim.Mi, 850 * sim.Mi, 150 * sim.Mi
	cases := []struct {
		name        string
		steps       []string
		least, most int64
	}{
		{name: "peak", steps: []string{spike}, least: covered, most: withHeadroom},
		{name: "cache-then-peak", steps: []string{fillCache, rest, dropCache, rest, spike}, least: covered, most: withHeadroom},
		{name: "peak-then-cache", steps: []string{spike, rest, fillCache, rest, dropCache}, least: covered, most: withHeadroom},
		{name: "peak-over-cache", steps: []string{fillCache, rest, spike, rest, dropCache}, least: covered, most: withHeadroom},
		{name: "cache-stays", steps: []string{fillCache}, least: 80 * sim.Mi, most: steady},
		{name: "cache-goes", steps: []string{rest, fillCache, rest, dropCache}, least: 80 * sim.Mi, most: steady},
	}
	for _, c := range cases {
		f.script(c.name, append(c.steps, rest)...)
	}
	for _, c := range cases {
		f.awaitLog(c.name, "did cpu=0")
	}

	// rightsizer starts when all is over, so it has no sample of a peak from metrics-server.
	f.recommender("--prometheus-address="+node.PrometheusURL, "--history-length=1h", "--history-resolution=1m")
	for _, c := range cases {
		f.awaitTarget(c.name, c.least, node.Unlimited)
	}
	check := func(when string) {
		for _, c := range cases {
			target := f.target(c.name)
			t.Logf("%s, the target of %s is %dMi.", when, c.name, target/sim.Mi)
			if target < c.least || target > c.most {
				t.Errorf("want %dMi to %dMi", c.least/sim.Mi, c.most/sim.Mi)
			}
		}
	}
	check("After backfill")

	began := time.Now()
	f.script("later", spike)
	f.awaitTarget("later", covered, withHeadroom)
	check(fmt.Sprintf("When a later peak had counted, after %s", since(began)))
}
