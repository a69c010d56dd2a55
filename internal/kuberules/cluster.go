package kuberules

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// Cluster holds what surrounds a pod: nodes, DaemonSets, namespaces, LimitRanges, quotas, HPAs, budgets and the server's version.
// The zero value is empty, a nil Cluster answers as an empty one, and it is safe for concurrent use.
// A Set method removes the object when given nil. What goes in or comes out must not be changed.
type Cluster struct {
	mu          sync.Mutex
	minor       int
	noResize    bool
	nodes       map[string]*Node
	daemons     map[objectKey]*daemon
	namespaces  map[string]*Namespace
	limitRanges grouped[string, LimitRange] // by namespace
	quotas      grouped[string, Quota]      // by namespace
	hpas        grouped[targetKey, HPA]
	hpaTargets  map[objectKey]targetKey
	budgets     grouped[string, Budget] // by namespace
	loads       map[string]load         // by node
	autoscaled  bool                    // the Cluster Autoscaler has been seen at work

	// Derived when asked for, and dropped when a node or a DaemonSet changes.
	sorted []*Node
	rooms  map[*Node]resource.Amounts
	fronts map[Placement][]resource.Amounts
}

type (
	objectKey struct{ namespace, name string }
	targetKey struct{ namespace, kind, name string }
)

type daemon struct {
	placement Placement
	request   resource.Amounts
	runsOn    func(*Node) bool
	room      *resource.Amounts // derived
}

// maxFronts bounds the cache in a cluster whose nodes never change while placements come and go.
const maxFronts = 1 << 14

// SetServer records the server's version, such as v1.34.3-eks-1, and whether it serves pods/resize.
func (c *Cluster) SetServer(gitVersion string, resize bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.minor, c.noResize = minorVersion(gitVersion), !resize
}

// Minor returns the server's minor version, or 0 if it is unknown.
func (c *Cluster) Minor() int {
	return read(c, func() int { return c.minor })
}

// ResizesInPlace is false if the server is known to have no pods/resize.
func (c *Cluster) ResizesInPlace() bool {
	return !read(c, func() bool { return c.noResize })
}

// SetNode records a node.
func (c *Cluster) SetNode(name string, node *Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.autoscaled = c.autoscaled || node != nil && node.autoscaled
	if old := c.nodes[name]; !reflect.DeepEqual(old, node) {
		delete(c.rooms, old)
		put(&c.nodes, name, node)
		c.sorted = nil
		c.dropFronts()
	}
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *Node {
	if c == nil {
		return nil
	}
	c.mu.Lock() // read would allocate, and this is asked for every pod in every pass
	defer c.mu.Unlock()
	return c.nodes[name]
}

// Nodes returns all nodes, sorted by name.
func (c *Cluster) Nodes() []*Node {
	return read(c, func() []*Node { return slices.Clone(c.sortedNodes()) })
}

func (c *Cluster) sortedNodes() []*Node {
	if c.sorted == nil {
		c.sorted = slices.SortedFunc(maps.Values(c.nodes), func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	}
	return c.sorted
}

// SetDaemonSet records a DaemonSet. Its largest pod, which a VPA may have resized, counts; without pods, its template.
func (c *Cluster) SetDaemonSet(namespace, name string, template *Pod, pods ...*Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := objectKey{namespace: namespace, name: name}
	var d *daemon
	if template != nil {
		var request resource.Amounts
		for _, pod := range pods {
			request = request.Max(pod.Request())
		}
		d = &daemon{placement: template.Traits().Placement, request: request.Or(template.Request())}
		if old := c.daemons[key]; old != nil && old.placement == d.placement && old.request == d.request {
			return
		}
		d.runsOn = d.placement.Matcher()
	}
	put(&c.daemons, key, d)
	c.rooms = nil
	c.dropFronts()
}

func (c *Cluster) dropFronts() {
	c.fronts = nil
	for _, d := range c.daemons {
		d.room = nil
	}
}

// room returns a node's allocatable less the DaemonSets that run on it.
func (c *Cluster) room(node *Node) resource.Amounts {
	room, ok := c.rooms[node]
	if !ok {
		room = node.Allocatable
		for _, d := range c.daemons {
			if !node.Virtual && d.runsOn(node) {
				room = room.Minus(d.request)
			}
		}
		if c.rooms == nil {
			c.rooms = map[*Node]resource.Amounts{}
		}
		c.rooms[node] = room
	}
	return room
}

// Room returns what is left after DaemonSets on the node that best holds a pod of the wanted size: one that holds
// all of it, or else the most of its memory. It is false if the pod may run on no known node, or on a virtual one.
func (c *Cluster) Room(placement Placement, want resource.Amounts) (room resource.Amounts, ok bool) {
	front := read(c, func() []resource.Amounts { return c.front(placement) })
	if len(front) == 0 {
		return resource.Amounts{}, false
	}
	room = front[0]
	for _, other := range front[1:] { // ever less memory, ever more CPU
		if room.CPU < want.CPU && other.Memory >= want.Memory {
			room = other
		}
	}
	return room, true
}

// front returns the rooms of the matching nodes that no other exceeds in both resources, by falling memory.
// It is empty if a virtual node would take the pod at any size.
func (c *Cluster) front(placement Placement) []resource.Amounts {
	front, ok := c.fronts[placement]
	if ok {
		return front
	}
	matches := placement.Matcher()
	for _, node := range c.nodes {
		if node.Virtual {
			if !node.onePod && matches(node) {
				front = nil
				break
			}
			continue
		}
		room := c.room(node)
		covered := slices.ContainsFunc(front, func(other resource.Amounts) bool { return other.Covers(room) })
		if !covered && node.Allocatable.Memory > 0 && matches(node) {
			front = append(slices.DeleteFunc(front, room.Covers), room)
		}
	}
	slices.SortFunc(front, func(a, b resource.Amounts) int { return cmp.Compare(b.Memory, a.Memory) })
	if c.fronts == nil || len(c.fronts) >= maxFronts {
		c.fronts = map[Placement][]resource.Amounts{}
	}
	c.fronts[placement] = front
	return front
}

// DaemonRoom returns what the other DaemonSets leave on the smallest of a DaemonSet's nodes, since it must fit on them all.
func (c *Cluster) DaemonRoom(namespace, name string) (room resource.Amounts, ok bool) {
	found := read(c, func() *resource.Amounts {
		d := c.daemons[objectKey{namespace: namespace, name: name}]
		if d == nil {
			return nil
		}
		if d.room != nil {
			return d.room
		}
		for _, node := range c.nodes {
			if node.Virtual || node.Allocatable.Memory == 0 || !d.runsOn(node) {
				continue
			}
			left := c.room(node).Plus(d.request)
			if d.room != nil {
				left = resource.Amounts{CPU: min(left.CPU, d.room.CPU), Memory: min(left.Memory, d.room.Memory)}
			}
			d.room = &left
		}
		return d.room
	})
	if found == nil {
		return resource.Amounts{}, false
	}
	return *found, true
}

// SetNamespace records a namespace.
func (c *Cluster) SetNamespace(name string, namespace *Namespace) {
	c.mu.Lock()
	defer c.mu.Unlock()
	put(&c.namespaces, name, namespace)
}

// Namespace returns the namespace of that name, or nil if it has not been read.
func (c *Cluster) Namespace(name string) *Namespace {
	return read(c, func() *Namespace { return c.namespaces[name] })
}

// NamespaceMetadata returns a namespace's metadata, which is empty if it has not been read.
func (c *Cluster) NamespaceMetadata(name string) Metadata {
	if namespace := c.Namespace(name); namespace != nil {
		return namespace.Metadata
	}
	return Metadata{}
}

// SetLimitRange records a LimitRange.
func (c *Cluster) SetLimitRange(namespace, name string, limitRange *LimitRange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limitRanges.set(namespace, name, limitRange)
}

// LimitRange returns a namespace's LimitRanges merged into one, and whether it has any.
func (c *Cluster) LimitRange(namespace string) (merged LimitRange, ok bool) {
	for _, l := range read(c, func() []*LimitRange { return c.limitRanges[namespace].values }) {
		merged.merge(l)
		ok = true
	}
	return merged, ok
}

// SetQuota records a ResourceQuota.
func (c *Cluster) SetQuota(namespace, name string, quota *Quota) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quotas.set(namespace, name, quota)
}

// Quotas returns a namespace's quotas on CPU or memory, sorted by name.
func (c *Cluster) Quotas(namespace string) []*Quota {
	return read(c, func() []*Quota { return c.quotas[namespace].values })
}

// SetHPA records a HorizontalPodAutoscaler.
func (c *Cluster) SetHPA(namespace, name string, hpa *HPA) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := objectKey{namespace: namespace, name: name}
	c.hpas.set(c.hpaTargets[key], name, nil)
	delete(c.hpaTargets, key)
	if hpa != nil {
		if c.hpaTargets == nil {
			c.hpaTargets = map[objectKey]targetKey{}
		}
		c.hpaTargets[key] = targetKey{namespace: namespace, kind: hpa.TargetKind, name: hpa.TargetName}
		c.hpas.set(c.hpaTargets[key], name, hpa)
	}
}

// SetScaledObject records a KEDA ScaledObject, as the HPA that KEDA makes of it.
func (c *Cluster) SetScaledObject(namespace, name string, hpa *HPA) {
	c.SetHPA(namespace, "ScaledObject/"+name, hpa) // which no HPA can be named
}

// HPAs returns those that scale one controller on utilisation, in a fixed order. A ScaledObject counts only while its own HPA is not seen.
func (c *Cluster) HPAs(namespace, kind, name string) []*HPA {
	all := read(c, func() []*HPA { return c.hpas[targetKey{namespace: namespace, kind: kind, name: name}].values })
	if len(all) < 2 {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), func(h *HPA) bool {
		return h.unseen && slices.ContainsFunc(all, func(other *HPA) bool { return !other.unseen && other.ScaledObject == h.ScaledObject })
	})
}

// WrittenHPAs returns the HPAs and ScaledObjects on a controller that no other object makes, and that a change therefore goes to.
func (c *Cluster) WrittenHPAs(namespace, kind, name string) []*HPA {
	all := read(c, func() []*HPA { return c.hpas[targetKey{namespace: namespace, kind: kind, name: name}].values })
	return slices.DeleteFunc(slices.Clone(all), func(h *HPA) bool { return !h.unseen && (h.Owner != "" || h.ScaledObject != "") })
}

// read calls get under the lock, unless the cluster is nil.
func read[T any](c *Cluster, get func() T) (value T) {
	if c == nil {
		return value
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return get()
}

func put[K comparable, V any](m *map[K]*V, key K, value *V) {
	switch {
	case value == nil:
		delete(*m, key)
	case *m == nil:
		*m = map[K]*V{key: value}
	default:
		(*m)[key] = value
	}
}

// grouped keeps small groups of objects sorted by name. A change copies values, so readers need no lock.
type grouped[K comparable, V any] map[K]struct {
	names  []string
	values []*V
}

func (g *grouped[K, V]) set(key K, name string, value *V) {
	group := (*g)[key]
	group.values = slices.Clone(group.values)
	i, found := slices.BinarySearch(group.names, name)
	if found {
		group.names, group.values = slices.Delete(group.names, i, i+1), slices.Delete(group.values, i, i+1)
	}
	if value != nil {
		group.names, group.values = slices.Insert(group.names, i, name), slices.Insert(group.values, i, value)
	}
	switch {
	case len(group.names) == 0:
		delete(*g, key)
	case *g == nil:
		*g = grouped[K, V]{key: group}
	default:
		(*g)[key] = group
	}
}
