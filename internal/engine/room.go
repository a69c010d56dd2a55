package engine

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	// scaleUpTimeout is how long a pod may wait for a new node before its growth is taken back.
	scaleUpTimeout = 5 * time.Minute
	// retryAfter is how long what has cost a running pod, and did not work, is not tried again.
	retryAfter = 24 * time.Hour
)

// fitFreeRoom lets requests grow only as far as all replicas find room, so that no running pod is traded for a Pending one.
func (w *workload) fitFreeRoom() {
	ignored, _ := w.Ignored()
	if !w.applies() || w.forManifest || ignored != "" || w.Cluster.Serverless(w.Pods) {
		return
	}
	w.keepRolloutRoom()
	grown := w.growth().Least
	// Unlike other caps, this one undercuts the pods that have grown already if the others cannot follow them.
	w.undercut(true)
	defer w.undercut(false)
	g := w.growth()
	if g.Least.Covers(g.Want) {
		return
	}
	room, bounded := w.findRoom(&g)
	if !bounded || w.runsToEnd() && room.Empty() {
		return
	}
	rooms := append([]kuberules.FreeRoom{room}, w.roomWithMissing(g)...)
	if grown.Covers(g.Least) && !slices.ContainsFunc(rooms, func(room kuberules.FreeRoom) bool { return !room.Holds(grown) }) {
		w.undercut(false)
		g.Least = grown
	}
	w.freeRoom = &room
	why := cause{reason: sizing.FreeRoom, detail: "the room that is free for all of its replicas on their nodes"}
	most := g.Want
	for _, room := range rooms {
		if !room.Holds(most) {
			most = room.Largest(g.Least, most)
		}
	}
	if g.Stays && w.next.Traits().HasVolume && w.placed() < int(w.replicas) && !w.failing() { // the node of a missing replica is unknown, so nothing rises meanwhile
		most = most.Least(w.publishedRequest().Max(g.Least))
	}
	for r := range resource.Kinds {
		if most.Get(r) < g.Want.Get(r) {
			w.share(r, most.Get(r)-w.next.Traits().Overhead.Get(r), requests, why)
		}
	}
}

// roomWithMissing returns the room that also binds pods that grow where they are: that of all replicas, while some have no node and could find one.
func (w *workload) roomWithMissing(g kuberules.Growth) []kuberules.FreeRoom {
	if !g.Stays || w.placed() >= int(w.replicas) || w.nodesAreAdded() {
		return nil
	}
	g.Stays = false
	if room, bounded := w.Cluster.FreeRoom(&g); bounded && room.Holds(g.Least) {
		return []kuberules.FreeRoom{room}
	}
	return nil
}

// keepRolloutRoom lets no growth above the declared size take the room that a rollout's surge has with that size.
func (w *workload) keepRolloutRoom() {
	g := w.growth()
	if w.surge() == 0 || w.template == nil || g.Least.Max(w.template.Request()).Covers(g.Want) || w.nodesAreAdded() {
		return
	}
	if w.limitNeedsRoom() && w.mostPodsAreKilled() { // a rollout is worth less than a cure
		return
	}
	g.Replicas += int(w.surge())
	g.Least = w.template.Request().Least(g.Want)
	if w.Claims != nil {
		g.Promised = w.Claims.nodes.promisedBesides(w.vpaKey())
	}
	room, bounded := w.Cluster.FreeRoom(&g)
	if !bounded || room.Holds(g.Want) || !room.Holds(g.Least) {
		return
	}
	most := room.Largest(g.Least, g.Want).Minus(w.next.Traits().Overhead)
	for r := range resource.Kinds {
		w.shareAboveDeclared(r, most.Get(r), requests, cause{reason: sizing.FreeRoom, detail: "the room that is free for all of its replicas and a rollout"})
	}
}

// undercut sets whether a cap may go down to the smallest pod, and not only to the largest.
func (w *workload) undercut(on bool) {
	for i := range w.members {
		m := &w.members[i]
		m.smallest = resource.Amounts{}
		if on {
			m.smallest = w.smallestRequest(m)
		}
	}
}

// findRoom decides where the pods may go, and finds the room there.
func (w *workload) findRoom(g *kuberules.Growth) (room kuberules.FreeRoom, bounded bool) {
	failing := w.failing()
	if w.Claims != nil {
		g.Promised = w.Claims.nodes.promisedBesides(w.vpaKey())
	}
	g.Stays = true
	if w.Kind == kuberules.DaemonSet || w.mode == vpav1.UpdateModeInPlace || failing && w.inPlace() && w.Reach.Budget != "" {
		return w.Cluster.FreeRoom(g)
	}
	// A resize helps a failing pod within seconds, and a move takes more than five minutes. So what its own node has comes first.
	if failing && w.inPlace() && w.placed() > 0 {
		step := g.Least
		step.Memory = min(int64(float64(step.Memory)*leastBump), g.Want.Memory)
		if room, bounded := w.Cluster.FreeRoom(g); !bounded || step != g.Least && room.Holds(step) {
			return room, bounded
		}
	}
	if w.nodesAreAdded() {
		return room, false
	}
	g.Stays = w.next.Traits().HasVolume && !failing
	return w.Cluster.FreeRoom(g)
}

// growth describes a pod without and with the growth that the targets ask for.
func (w *workload) growth() kuberules.Growth {
	g := kuberules.Growth{Pods: w.Pods, Replicas: int(w.replicas), Next: w.next, Evicts: w.mode == vpav1.UpdateModeRecreate}
	if w.Kind == kuberules.DaemonSet {
		g.DaemonSet = kuberules.TargetOf(w.VPA)
	}
	for r := range resource.Kinds {
		fixed, sized, base := w.sum(r, requests)
		g.Least.Set(r, int64(fixed+base))
		g.Want.Set(r, int64(fixed+sized))
	}
	t := w.next.Traits()
	g.Least = t.PodRequest.Or(g.Least.Max(t.InitRequest)).Plus(t.Overhead)
	g.Want = t.PodRequest.Or(g.Want.Max(t.InitRequest)).Plus(t.Overhead)
	return g
}

// smallestRequest returns the least that a container is known to be scheduled with.
func (w *workload) smallestRequest(m *member) (smallest resource.Amounts) {
	for _, p := range w.live {
		if c := p.Container(m.Name); c != nil && p.Node != "" && !c.Boosted {
			smallest = smallest.Least(c.ActualRequest)
		}
	}
	// A pod that found no node counts with what it had before, until it or its own successor has had time to find one.
	waits := w.Reach.GaveUp.IsZero() || w.Now.Sub(w.Reach.GaveUp) < scaleUpTimeout && w.placed() < int(w.replicas)
	if evicted := w.Reach.Unplaced.Evicted; evicted != nil && evicted.Container(m.Name) != nil && waits {
		smallest = smallest.Least(evicted.Container(m.Name).ActualRequest)
	}
	if !m.running {
		smallest = smallest.Or(w.previous(m))
	}
	return smallest.Or(m.floor)
}

// nodesAreAdded reports whether an autoscaler can be trusted to make room. It cannot for a day after it has left a grown pod waiting.
func (w *workload) nodesAreAdded() bool {
	if unplaced, end := w.Reach.Unplaced, w.Reach.GaveUp; unplaced.Successor != nil {
		if end.IsZero() {
			end = w.Now
		}
		if end.Sub(unplaced.Time) >= scaleUpTimeout && w.Now.Sub(end) < retryAfter {
			return false
		}
	}
	return w.engine.options.flags.IgnoreNodeSize || w.Cluster.Autoscaled(w.Pods)
}

// isFull reports whether the nodes lack the room for one more pod with the declared request of a resource, and for each to double.
// What the pods free there will be taken.
func (w *workload) isFull(r resource.Kind) bool {
	if w.template == nil || w.Kind == kuberules.DaemonSet || w.Cluster.Serverless(w.Pods) || w.nodesAreAdded() {
		return false
	}
	var declared resource.Amounts
	declared.Set(r, w.template.Request().Get(r))
	holds := func(g kuberules.Growth) bool {
		g.Pods, g.Next, g.Least = w.Pods, w.next, declared
		room, bounded := w.Cluster.FreeRoom(&g)
		return !bounded || room.Empty() || room.Holds(g.Want)
	}
	doubles := w.placed() > 0 && holds(kuberules.Growth{Want: declared.Plus(declared), Stays: true})
	return !doubles && !holds(kuberules.Growth{Want: declared, Replicas: int(max(w.replicas, 1)) + 1})
}

// failing reports whether the pods do not work as they are.
func (w *workload) failing() bool {
	for i := range w.members {
		if m := &w.members[i]; m.Need.Rollback.State == sizing.Restoring {
			return true
		}
	}
	return slices.ContainsFunc(w.live, looping) || slices.ContainsFunc(w.Failures, w.isRecentKill)
}

func (w *workload) isRecentKill(f kuberules.Failure) bool {
	return f.Kind == kuberules.OOMKill && w.Now.Sub(f.Time) < reliefLasts
}

func (w *workload) mostPodsAreKilled() bool {
	killed := map[string]bool{}
	for _, f := range w.Failures {
		killed[f.Pod] = killed[f.Pod] || w.isRecentKill(f)
	}
	failing := 0
	for _, p := range w.live {
		if killed[p.Name] {
			failing++
		}
	}
	return 2*failing > len(w.live)
}

func looping(p *kuberules.Pod) bool {
	return slices.ContainsFunc(p.Containers, func(c kuberules.Container) bool { return c.Looping })
}

// placed counts the pods that have a node.
func (w *workload) placed() (count int) {
	for _, p := range w.live {
		if p.Node != "" {
			count++
		}
	}
	return count
}

// publishedUpdater predicts what upstream does with the status that was last published.
func (w *workload) publishedUpdater() *kuberules.Updater {
	u := &kuberules.Updater{VPA: w.VPA, Replicas: w.replicas, Cluster: w.Cluster}
	for _, p := range w.engine.published {
		u.Recommendations = append(u.Recommendations, p.Recommendation)
	}
	return u
}

func (w *workload) publishedRequest() resource.Amounts {
	return w.publishedUpdater().Apply(w.next).Request()
}

// claimNodes promises the workload the room on nodes that the updater is about to give to its pods.
func (w *workload) claimNodes() {
	if w.Claims == nil {
		return
	}
	var taken map[string]resource.Amounts
	moves := func(p *kuberules.Pod) bool {
		due, _ := w.updater.Due(p, w.Now)
		skipped, _ := w.updater.Skips(p)
		return due && skipped == ""
	}
	if w.freeRoom != nil && w.updatesPods() && slices.ContainsFunc(w.live, moves) {
		taken = maps.Collect(w.freeRoom.Taken(w.updater.Apply(w.next).Request()))
	}
	w.Claims.nodes.set(w.vpaKey(), taken, w.Now)
}

func (w *workload) vpaKey() types.NamespacedName {
	return types.NamespacedName{Namespace: w.VPA.Namespace, Name: w.VPA.Name}
}

// nodeClaims is the room on nodes that has been promised and is not taken yet.
type nodeClaims struct {
	total map[string]resource.Amounts // by node
	byVPA map[types.NamespacedName]nodeClaim
	swept time.Time
}

type nodeClaim struct {
	taken map[string]resource.Amounts
	made  time.Time
}

// promisedBesides gives the room on a node that the other VPAs have claimed.
func (c *nodeClaims) promisedBesides(vpa types.NamespacedName) func(node string) resource.Amounts {
	own := c.byVPA[vpa].taken
	return func(node string) resource.Amounts { return c.total[node].Minus(own[node]) }
}

// set replaces a VPA's claim, and frees those of VPAs that are no longer served.
func (c *nodeClaims) set(vpa types.NamespacedName, taken map[string]resource.Amounts, now time.Time) {
	c.release(vpa)
	if now.Sub(c.swept) >= time.Minute {
		c.swept = now
		for other, claim := range c.byVPA {
			if now.Sub(claim.made) > claimLifetime {
				c.release(other)
			}
		}
	}
	if len(taken) == 0 {
		return
	}
	if c.byVPA == nil {
		c.total, c.byVPA = map[string]resource.Amounts{}, map[types.NamespacedName]nodeClaim{}
	}
	c.byVPA[vpa] = nodeClaim{taken: taken, made: now}
	for node, amounts := range taken {
		c.total[node] = c.total[node].Plus(amounts)
	}
}

func (c *nodeClaims) release(vpa types.NamespacedName) {
	for node, amounts := range c.byVPA[vpa].taken {
		c.total[node] = c.total[node].Minus(amounts)
		if c.total[node] == (resource.Amounts{}) {
			delete(c.total, node)
		}
	}
	delete(c.byVPA, vpa)
}
