package sim

import (
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	listers "k8s.io/client-go/listers/core/v1"
	podresource "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// load is an amount of what a node offers.
type load struct{ millicores, bytes, pods int64 }

func loadOf(list corev1.ResourceList, pods int64) load {
	return load{list.Cpu().MilliValue(), list.Memory().Value(), pods}
}

func requestsOf(pod *corev1.Pod) load {
	return loadOf(podresource.PodRequests(pod, podresource.PodResourcesOptions{}), 1)
}

func (l load) plus(m load) load {
	return load{l.millicores + m.millicores, l.bytes + m.bytes, l.pods + m.pods}
}

// share returns the largest fraction that l takes of any of a node's resources.
func (l load) share(node *corev1.Node) float64 {
	room := loadOf(node.Status.Allocatable, node.Status.Allocatable.Pods().Value())
	return max(float64(l.millicores)/float64(room.millicores), float64(l.bytes)/float64(room.bytes), float64(l.pods)/float64(room.pods))
}

// charge returns what a pod counts against a quota's resource.
func charge(pod *corev1.Pod, name corev1.ResourceName) resource.Quantity {
	if name == corev1.ResourcePods {
		return resource.MustParse("1")
	}
	if limit, ok := strings.CutPrefix(string(name), "limits."); ok {
		return podresource.PodLimits(pod, podresource.PodResourcesOptions{})[corev1.ResourceName(limit)]
	}
	return podresource.PodRequests(pod, podresource.PodResourcesOptions{})[corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))]
}

type booking struct {
	node string
	load load
}

// scheduler knows what the simulated namespaces' pods ask of each node.
type scheduler struct {
	nodes listers.NodeLister

	mu     sync.Mutex
	booked map[string]map[types.UID]booking // by namespace and pod
}

// rebook replaces a namespace's bookings.
func (s *scheduler) rebook(namespace string, pods []*corev1.Pod) {
	bookings := map[types.UID]booking{}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && !finished(pod) {
			bookings[pod.UID] = booking{pod.Spec.NodeName, requestsOf(pod)}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.booked[namespace] = bookings
}

// loads returns each node's load, with pod on it. The caller holds the lock.
func (s *scheduler) loads(pod *corev1.Pod) func(*corev1.Node) load {
	others, own := map[string]load{}, requestsOf(pod)
	for _, bookings := range s.booked {
		for uid, b := range bookings {
			if uid != pod.UID {
				others[b.node] = others[b.node].plus(b.load)
			}
		}
	}
	return func(node *corev1.Node) load { return others[node.Name].plus(own) }
}

// eligible returns the nodes that a pod's selector, affinity and tolerations allow, by name.
func (s *scheduler) eligible(pod *corev1.Pod) []*corev1.Node {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	nodes := slices.DeleteFunc(all(s.nodes), func(node *corev1.Node) bool {
		_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations,
			func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, false)
		matches, err := affinity.Match(node)
		return repelled || !matches || err != nil || node.Spec.Unschedulable
	})
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// place books the least loaded node that has room for a pod. It returns "" if none has.
func (s *scheduler) place(pod *corev1.Pod) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	with := s.loads(pod)
	best, least := "", 0.0
	for _, node := range s.eligible(pod) {
		if share := with(node).share(node); share <= 1 && (best == "" || share < least) {
			best, least = node.Name, share
		}
	}
	if best != "" {
		s.booked[pod.Namespace][pod.UID] = booking{best, requestsOf(pod)}
	}
	return best
}

// admit says whether a pod's node has room for its resize.
func (s *scheduler) admit(pod *corev1.Pod) Resize {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch node, err := s.nodes.Get(pod.Spec.NodeName); {
	case err != nil:
		return ResizeApplied // a node that is only a name sets no bounds
	case requestsOf(pod).share(node) > 1:
		return ResizeInfeasible
	case s.loads(pod)(node).share(node) > 1:
		return ResizeDeferred
	default:
		return ResizeApplied
	}
}
