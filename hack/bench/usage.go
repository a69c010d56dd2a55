package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

const (
	// profiles is how many different workloads there are. The others are copies, with noise of their own.
	profiles = 16
	// The deviation of CPU's logarithm, and of memory as a fraction of its level.
	cpuNoise, memoryNoise = 0.3, 0.02
)

// load is the level around which a container's usage varies.
type load struct {
	container    string
	cores, bytes float64
}

// loads returns an application of 0.05 to 1.6 cores and 200 MiB to 1.6 GiB, and its proxy.
func loads(w int) [2]load {
	p := float64(w % profiles)
	return [...]load{
		{"app", 0.05 * math.Exp2(p/3), 200 * sim.Mi * math.Exp2(p/5)},
		{"proxy", 0.04 + p/200, (150 + 5*p) * sim.Mi},
	}
}

// limit is the container's memory request and limit.
func (l load) limit() int64 { return int64(2*l.bytes/sim.Mi) * sim.Mi }

func (l load) sample(random *rand.Rand) (cores, bytes float64) {
	return l.cores * math.Exp(cpuNoise*random.NormFloat64()), l.bytes * (1 + memoryNoise*random.NormFloat64())
}

// judge returns an error unless a recommendation is sensible for the load. CPU's
// 90th percentile is 1.47 times its level and memory peaks at 1.08 times; the
// ranges leave room above for either recommender's margins and buckets.
func (l load) judge(r *vpav1.RecommendedContainerResources) error {
	for name, want := range map[corev1.ResourceName][2]float64{
		corev1.ResourceCPU:    {1.3 * l.cores, 2.2 * l.cores},
		corev1.ResourceMemory: {1.1 * l.bytes, 1.6 * l.bytes},
	} {
		lower, target, upper := r.LowerBound[name], r.Target[name], r.UpperBound[name]
		if got := target.AsApproximateFloat64(); got < want[0] || got > want[1] {
			return fmt.Errorf("container %s: the %s target is %s, outside %.3g to %.3g", l.container, name, &target, want[0], want[1])
		}
		if lower.Cmp(target) > 0 || target.Cmp(upper) > 0 {
			return fmt.Errorf("container %s: the %s target %s is outside its bounds, %s to %s", l.container, name, &target, &lower, &upper)
		}
	}
	return nil
}

// emitUsage emits every pod's usage. A poll's number decides its noise, so both recommenders see the same.
func emitUsage(size, poll int, emit func(*metricsv1.PodMetrics)) {
	random := rand.New(rand.NewPCG(uint64(poll), 0))
	pod := metricsv1.PodMetrics{Timestamp: metav1.Now(), Window: metav1.Duration{Duration: 15 * time.Second}}
	pod.CreationTimestamp = pod.Timestamp
	for w := range size {
		pod.Namespace, pod.Labels = namespaceName(w), podLabels(w)
		for replica := range replicas {
			pod.Name, pod.Containers = podName(w, replica), pod.Containers[:0]
			for _, l := range loads(w) {
				cores, bytes := l.sample(random)
				pod.Containers = append(pod.Containers, metricsv1.ContainerMetrics{Name: l.container, Usage: corev1.ResourceList{
					corev1.ResourceCPU:    *resource.NewScaledQuantity(int64(cores*1e9), resource.Nano),
					corev1.ResourceMemory: *resource.NewQuantity(int64(bytes)&^4095, resource.BinarySI),
				}})
			}
			emit(&pod)
		}
	}
}
