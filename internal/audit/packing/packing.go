// Package packing finds how few nodes hold a set of pods, by placing each pod
// under the scheduler's hard rules. First fit decreasing gives a packing that
// exists, which need not be the smallest.
package packing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Fill is the share of a node's CPU and memory that pods may request.
const Fill = 0.8

// Result is a packing.
type Result struct {
	// Nodes are those needed. One that is listed again stands for a new node like it.
	Nodes []*corev1.Node
	// Unplaced counts the pods that fitted nowhere. Each keeps the node that it has, if any.
	Unplaced int
}

// amounts is what a pod requests or a node has.
type amounts struct {
	cpu, memory, pods int64
	other             map[corev1.ResourceName]int64 // GPUs, huge pages, ephemeral storage
}

func newAmounts(list corev1.ResourceList) amounts {
	a := amounts{cpu: list.Cpu().MilliValue(), memory: list.Memory().Value(), pods: list.Pods().Value(), other: map[corev1.ResourceName]int64{}}
	for name, quantity := range list {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourcePods {
			a.other[name] = quantity.Value()
		}
	}
	return a
}

type pod struct {
	*corev1.Pod
	request amounts
	allowed []bool // by the index of a node's original
	choices int    // how many of allowed are true
	rules
}

type node struct {
	*corev1.Node
	index          int // of the original in packer.originals
	labels         map[string]string
	capacity, used amounts
	residents      []*pod // DaemonSets' and static pods, which come with the node
	open           bool
	guests         int
	ports          []corev1.ContainerPort
}

type packer struct {
	originals []*node // largest first
	open      []*node
	byName    map[string]*node
	terms     terms
}

// Pack places pods on as few nodes as it can. It takes the largest nodes first,
// and adds copies of them if they do not suffice.
func Pack(nodes []*corev1.Node, pods []*corev1.Pod) Result {
	p := newPacker(nodes)
	movable := p.settle(pods)
	var result Result
	for _, pod := range movable {
		n := p.find(pod)
		if n == nil {
			result.Unplaced++
			n = p.byName[pod.Spec.NodeName]
		}
		if n != nil {
			p.use(n)
			n.reserve(pod)
			n.guests++
			pod.count(n)
		}
	}
	for _, n := range p.open {
		result.Nodes = append(result.Nodes, n.Node)
	}
	return result
}

func newPacker(nodes []*corev1.Node) *packer {
	p := &packer{byName: map[string]*node{}}
	for _, n := range nodes {
		p.byName[n.Name] = &node{Node: n, labels: n.Labels, capacity: newAmounts(n.Status.Allocatable), used: newAmounts(nil)}
	}
	p.originals = slices.SortedFunc(maps.Values(p.byName), func(a, b *node) int {
		return cmp.Or(cmp.Compare(len(a.capacity.other), len(b.capacity.other)), // nodes with devices last: they are dear
			cmp.Compare(b.capacity.cpu, a.capacity.cpu), cmp.Compare(b.capacity.memory, a.capacity.memory), strings.Compare(a.Name, b.Name))
	})
	for i, n := range p.originals {
		n.index = i
	}
	return p
}

// settle gives each node its residents, and returns the other pods, hardest first.
func (p *packer) settle(specs []*corev1.Pod) []*pod {
	pods := make([]*pod, len(specs))
	alike := map[string]*pod{}
	for i, spec := range specs {
		pods[i] = &pod{Pod: spec, request: newAmounts(resource.PodRequests(spec, resource.PodResourcesOptions{}))}
		pods[i].rules = p.terms.declare(spec)
	}
	var movable []*pod
	for _, pod := range pods {
		pod.matches = p.terms.matching(pod.Pod)
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		resident := static || len(pod.OwnerReferences) > 0 && pod.OwnerReferences[0].Kind == "DaemonSet"
		home := p.byName[pod.Spec.NodeName]
		if !resident || home == nil {
			p.restrict(pod, alike)
		}
		if !resident {
			movable = append(movable, pod)
			continue
		}
		if home == nil && pod.choices == 1 { // a DaemonSet's pod that waits for room on its node
			home = p.originals[slices.Index(pod.allowed, true)]
		}
		if home != nil {
			home.residents = append(home.residents, pod)
			home.reserve(pod)
		}
	}
	var most amounts
	for _, n := range p.originals {
		most.cpu, most.memory = max(most.cpu, n.capacity.cpu, 1), max(most.memory, n.capacity.memory, 1)
		if slices.ContainsFunc(n.residents, isControlPlane) {
			p.use(n)
		}
	}
	size := func(pod *pod) float64 {
		return max(float64(pod.request.cpu)/float64(most.cpu), float64(pod.request.memory)/float64(most.memory))
	}
	slices.SortStableFunc(movable, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(len(a.near), len(b.near)), cmp.Compare(a.choices, b.choices), cmp.Compare(size(b), size(a)))
	})
	return movable
}

// isControlPlane tells the static pods that make their node indispensable from
// those, such as kube-proxy on some clouds, that every node runs.
func isControlPlane(p *pod) bool { return p.Labels["tier"] == "control-plane" }

// restrict works out which nodes a pod may run on, once for all pods that are alike.
func (p *packer) restrict(pod *pod, alike map[string]*pod) {
	zone := ""
	if home := p.byName[pod.Spec.NodeName]; home != nil && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
		zone = home.labels[corev1.LabelTopologyZone] // most volumes cannot leave their zone
	}
	placement := corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}
	if pod.Spec.Affinity != nil {
		placement.Affinity = &corev1.Affinity{NodeAffinity: pod.Spec.Affinity.NodeAffinity}
	}
	key := zone + placement.String()
	if twin := alike[key]; twin != nil {
		pod.allowed, pod.choices = twin.allowed, twin.choices
		return
	}
	alike[key], pod.allowed = pod, make([]bool, len(p.originals))
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod.Pod)
	for i, n := range p.originals {
		matches, _ := affinity.Match(n.Node) // a broken term matches nothing
		_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), n.Spec.Taints, pod.Spec.Tolerations, func(t *corev1.Taint) bool {
			return t.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(t.Key, "node.kubernetes.io/") // those pass
		}, true)
		if matches && !repelled && (zone == "" || zone == n.labels[corev1.LabelTopologyZone]) {
			pod.allowed[i] = true
			pod.choices++
		}
	}
}

// find returns a node for the pod: one in use, else an unused one, else a new one.
// A pod too large for Fill of any node gets one to itself.
func (p *packer) find(pod *pod) *node {
	fewest := pod.fewest(p)
	takes := func(n *node, fill float64) bool {
		return pod.allowed[n.index] && n.holds(pod, fill) && pod.permit(n, fewest)
	}
	for _, n := range p.open {
		if takes(n, Fill) {
			return n
		}
	}
	for _, fill := range []float64{Fill, 1} {
		for _, n := range p.originals {
			if n.guests == 0 && takes(n, fill) {
				return n
			}
		}
		for _, original := range p.originals {
			if pod.allowed[original.index] && !slices.ContainsFunc(original.residents, isControlPlane) {
				if n := original.copy(len(p.open)); takes(n, fill) {
					return n
				}
			}
		}
	}
	return nil
}

func (p *packer) use(n *node) {
	if !n.open {
		n.open, p.open = true, append(p.open, n)
		for _, resident := range n.residents {
			resident.count(n)
		}
	}
}

// copy returns a new node like n, with only its residents.
func (n *node) copy(serial int) *node {
	fresh := &node{Node: n.Node, index: n.index, labels: map[string]string{}, capacity: n.capacity, used: newAmounts(nil), residents: n.residents}
	maps.Copy(fresh.labels, n.labels)
	fresh.labels[corev1.LabelHostname] = fmt.Sprintf("new/%d", serial)
	for _, resident := range n.residents {
		fresh.reserve(resident)
	}
	return fresh
}

func (n *node) holds(pod *pod, fill float64) bool {
	if float64(n.used.cpu+pod.request.cpu) > fill*float64(n.capacity.cpu) ||
		float64(n.used.memory+pod.request.memory) > fill*float64(n.capacity.memory) ||
		n.capacity.pods > 0 && n.used.pods >= n.capacity.pods {
		return false
	}
	for name, amount := range pod.request.other {
		if n.used.other[name]+amount > n.capacity.other[name] {
			return false
		}
	}
	return !slices.ContainsFunc(pod.ports, func(port corev1.ContainerPort) bool { return slices.Contains(n.ports, port) })
}

func (n *node) reserve(pod *pod) {
	n.used.cpu += pod.request.cpu
	n.used.memory += pod.request.memory
	n.used.pods++
	for name, amount := range pod.request.other {
		n.used.other[name] += amount
	}
	n.ports = append(n.ports, pod.ports...)
}
