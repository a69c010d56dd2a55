package kuberules

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// load is what the pods on one node request.
type load struct {
	request resource.Amounts
	pods    int64
	// deferred is the part of a growing workload's own request for which the node has had no room.
	deferred resource.Amounts
}

// CountPod keeps the sum of requests on each node. It takes a pod as it was last counted and as it is now, either of which may be nil.
func (c *Cluster) CountPod(before, after *Pod) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if before.takesRoom() {
		l := c.loads[before.Node]
		c.loads[before.Node] = load{request: l.request.Minus(before.Request()), pods: l.pods - 1}
		if l.pods <= 1 {
			delete(c.loads, before.Node)
		}
	}
	if after.takesRoom() {
		if c.loads == nil {
			c.loads = map[string]load{}
		}
		l := c.loads[after.Node]
		c.loads[after.Node] = load{request: l.request.Plus(after.Request()), pods: l.pods + 1}
	}
}

func (p *Pod) takesRoom() bool { return p != nil && p.Node != "" && !p.Finished() }

func (p *Pod) deferredRequest() (more resource.Amounts) {
	if p.Resize == nil || p.Resize.State != Deferred {
		return more
	}
	for i := range p.Containers {
		more = more.Plus(p.Containers[i].Request).Minus(p.Containers[i].ActualRequest)
	}
	return more.Max(resource.Amounts{})
}

// Free returns what a node has left. It is false if the node sets no bound, since it is virtual or unknown.
func (c *Cluster) Free(name string) (free resource.Amounts, ok bool) {
	node := c.Node(name)
	if node == nil || node.Virtual || node.Allocatable.Memory == 0 {
		return free, false
	}
	taken := read(c, func() resource.Amounts { return c.loads[name].request })
	return node.Allocatable.Max(taken).Minus(taken), true
}

// NoteScaleUp records that a node autoscaler has added a node for a pod.
func (c *Cluster) NoteScaleUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.autoscaled = true
}

// Autoscaled reports whether a node autoscaler is known to add nodes for such pods. Without pods any node tells.
func (c *Cluster) Autoscaled(pods []*Pod) bool {
	return read(c, func() bool {
		if !slices.ContainsFunc(pods, (*Pod).takesRoom) {
			for _, node := range c.nodes {
				if node.provisioned {
					return true
				}
			}
		}
		return c.autoscaled || slices.ContainsFunc(pods, func(p *Pod) bool {
			node := c.nodes[p.Node]
			return node != nil && node.provisioned
		})
	})
}

// Growth is a workload whose pods are all to get a larger request.
type Growth struct {
	Pods     []*Pod // those that are being deleted too
	Replicas int
	Next     *Pod // what a new pod is like
	// DaemonSet names the workload if it is one.
	DaemonSet Ref
	// Least is the request that a pod has in any case, and Want is the one that it should get.
	Least, Want resource.Amounts
	// Stays says that each pod must grow on the node that it has. Those without one are left out.
	Stays bool
	// Evicts says that each pod is replaced, and so cannot grow on a cordoned node.
	Evicts bool
	// Promised, if set, gives the room on a node that other workloads are about to take.
	Promised func(node string) resource.Amounts

	keepsApart bool // of Next
}

// nodeRoom is one node as a growing workload sees it.
type nodeRoom struct {
	name string
	free resource.Amounts // with the room of its own pods
	own  load
	most int64 // how many of its pods the node takes, however small
}

// holds returns how many pods of that request the node has room for.
func (n *nodeRoom) holds(request resource.Amounts) int64 {
	if !n.free.Covers(request) {
		return 0
	}
	count := n.most
	for r := range resource.Kinds {
		if request.Get(r) > 0 {
			count = min(count, n.free.Get(r)/request.Get(r))
		}
	}
	return count
}

// FreeRoom is the nodes that can take a workload's pods.
type FreeRoom struct {
	nodes []nodeRoom // those that have its pods first
	pods  int64
}

// FreeRoom finds the room for a growth. It is false if nodes set no bound, since they are virtual or unknown.
// It looks at other nodes only if the pods cannot all grow where they are.
func (c *Cluster) FreeRoom(g *Growth) (room FreeRoom, ok bool) {
	if c == nil {
		return FreeRoom{}, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.nodes) == 0 {
		return FreeRoom{}, false
	}
	g.keepsApart = g.Next.Traits().keepsApart
	own := map[string]load{}
	for _, p := range g.Pods {
		if !p.Deleting && !p.Finished() {
			room.pods++
		}
		if !p.takesRoom() {
			continue
		}
		if node := c.nodes[p.Node]; node == nil || node.Virtual || node.Allocatable.Memory == 0 {
			return FreeRoom{}, false
		}
		l := own[p.Node]
		own[p.Node] = load{request: l.request.Plus(p.Request()), pods: l.pods + 1, deferred: l.deferred.Plus(p.deferredRequest())}
	}
	if d := c.daemons[objectKey{namespace: g.DaemonSet.Namespace, name: g.DaemonSet.Name}]; d != nil {
		return c.daemonNodes(g, d, own), true
	}
	room.pods = max(room.pods, int64(g.Replicas))
	for name, l := range own {
		room.nodes = append(room.nodes, c.nodeRoom(g, c.nodes[name], l))
	}
	slices.SortFunc(room.nodes, func(a, b nodeRoom) int { return cmp.Compare(a.name, b.name) })
	if g.Stays {
		room.pods = 0
		for i := range room.nodes {
			n := &room.nodes[i]
			n.most = min(n.most, n.own.pods)
			room.pods += n.own.pods
		}
		return room, true
	}
	return room, room.Holds(g.Want) || c.addOtherNodes(&room, g, own)
}

// addOtherNodes adds nodes that could take a pod and have none yet, until all pods have the room that they want.
// It is false if a virtual node would take any.
func (c *Cluster) addOtherNodes(room *FreeRoom, g *Growth, own map[string]load) bool {
	matches := g.Next.Traits().Placement.Matcher()
	missing := room.missing(g.Want)
	for _, node := range c.sortedNodes() {
		if _, added := own[node.Name]; added || node.closed || node.onePod {
			continue
		}
		other := c.nodeRoom(g, node, load{})
		if !node.Virtual && other.holds(g.Least) == 0 || !matches(node) {
			continue
		}
		if node.Virtual {
			return false
		}
		room.nodes = append(room.nodes, other)
		missing -= other.holds(g.Want)
		if missing <= 0 {
			break
		}
	}
	return true
}

// daemonNodes has one pod for each of a DaemonSet's nodes, but for those that have no room for it even now.
func (c *Cluster) daemonNodes(g *Growth, d *daemon, own map[string]load) (room FreeRoom) {
	for name, node := range c.nodes {
		n := c.nodeRoom(g, node, own[name])
		n.most = 1
		if n.own.pods > 0 || !node.Virtual && n.holds(g.Least) > 0 && d.runsOn(node) {
			room.nodes = append(room.nodes, n)
		}
	}
	room.pods = int64(len(room.nodes))
	return room
}

func (c *Cluster) nodeRoom(g *Growth, node *Node, own load) nodeRoom {
	all := c.loads[node.Name]
	taken := all.request.Max(own.request)
	if g.Promised != nil {
		taken = taken.Plus(g.Promised(node.Name))
	}
	free := node.Allocatable.Minus(taken).Plus(own.request).Max(own.request.Minus(own.deferred))
	n := nodeRoom{name: node.Name, own: own, free: free, most: resource.MaxAmount}
	if node.MaxPods > 0 {
		n.most = max(node.MaxPods-all.pods, 0) + own.pods
	}
	switch {
	case node.closed && g.Evicts:
		n.most = 0
	case node.closed:
		n.most = own.pods
	case g.keepsApart:
		n.most = min(n.most, max(own.pods, 1))
	}
	return n
}

// Empty reports whether no node has room for a pod even at its least request, as when a pool is scaled to zero.
func (f FreeRoom) Empty() bool { return len(f.nodes) == 0 }

// Holds reports whether there is room for all pods at that request.
func (f FreeRoom) Holds(request resource.Amounts) bool { return f.missing(request) <= 0 }

// missing counts the pods that find no room at that request.
func (f FreeRoom) missing(request resource.Amounts) int64 {
	missing := f.pods
	for i := 0; i < len(f.nodes) && missing > 0; i++ {
		missing -= f.nodes[i].holds(request)
	}
	return missing
}

// Largest returns the largest request between least and want for which all pods have room. Memory is served first, since its lack kills.
func (f FreeRoom) Largest(least, want resource.Amounts) resource.Amounts {
	size := least
	for _, r := range [...]resource.Kind{resource.Memory, resource.CPU} {
		tooLarge := func(more int) bool {
			larger := size
			larger.Set(r, least.Get(r)+int64(more)+1)
			return !f.Holds(larger)
		}
		size.Set(r, least.Get(r)+int64(sort.Search(int(max(want.Get(r)-least.Get(r), 0)), tooLarge)))
	}
	return size
}

// Taken yields the nodes on which pods of that request will take more room than they do now, and how much more.
// A pod stays where it is if it can.
func (f FreeRoom) Taken(request resource.Amounts) iter.Seq2[string, resource.Amounts] {
	return func(yield func(string, resource.Amounts) bool) {
		moving := f.pods
		for i := range f.nodes {
			moving -= min(f.nodes[i].holds(request), f.nodes[i].own.pods)
		}
		for i := range f.nodes {
			n := &f.nodes[i]
			staying := min(n.holds(request), n.own.pods)
			arriving := min(n.holds(request)-staying, max(moving, 0))
			moving -= arriving
			count := staying + arriving
			more := resource.Amounts{CPU: count * request.CPU, Memory: count * request.Memory}.Minus(n.own.request).Max(resource.Amounts{})
			if more != (resource.Amounts{}) && !yield(n.name, more) {
				return
			}
		}
	}
}
