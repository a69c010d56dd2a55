package cluster

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// identity names the one workload that a pod is part of.
func (c *Cache) identity(namespace string, p *pod) kuberules.Ref {
	switch {
	case c.inGroup(p):
		return p.group.ref
	case p.owner == nil || p.owner.ref.Kind == "Node": // a static pod's
		return kuberules.Ref{Namespace: namespace, Kind: kuberules.BarePod, Name: p.Name}
	}
	top := p.owner.maker()
	// If ReplicaSets may not be read, a Deployment's are still known by their names.
	if top.ref.Kind == kuberules.ReplicaSet && top == p.owner && top.spec == nil {
		if name, ok := strings.CutSuffix(top.ref.Name, "-"+unpackLabels(p.labels)[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			return top.ref.Sibling(kuberules.Deployment, name)
		}
	}
	return top.ref
}

// maker follows the owners up to the last built-in controller. A revision or a run belongs to its owner, whatever that one's kind.
func (n *controller) maker() *controller {
	const longestChain = 8 // owner references can form a cycle
	for range longestChain {
		if n.parent == nil || !n.parent.ref.BuiltIn() && !n.ref.IsRevision() && !n.ref.IsRun() {
			break
		}
		n = n.parent
	}
	return n
}

// inGroup reports whether a pod belongs to the group that its labels name. It does not if it has a controller
// that outlasts its pods, or if it owns pods of that group.
func (c *Cache) inGroup(p *pod) bool {
	if p.group == nil {
		return false
	}
	if p.owner != nil {
		top := p.owner.maker().ref
		if o := c.objects[top]; top.BuiltIn() && !top.IsRun() || p.owner.ref.IsRevision() || o != nil && o.scalable {
			return false
		}
	}
	owned := c.controllers[kuberules.GroupRef(p.group.ref.Namespace, kuberules.OwnedPods, p.Name)]
	return owned == nil || !owned.anyPod(func(other *pod) bool { return other.group == p.group })
}

// TopWorkloads files each pod under its workload, and adds the controllers that have a template and no pod at
// the moment, unless another workload runs that template. It is sorted by namespace and name.
func (c *Cache) TopWorkloads() []Workload {
	c.mu.Lock()
	defer c.mu.Unlock()
	tops := map[kuberules.Ref][]*pod{}
	for ref, node := range c.controllers {
		// Without pods, a Job or a ReplicaSet of its own is over.
		if top := node.maker(); node.spec != nil && (top != node || ref.Kind != kuberules.Job && ref.Kind != kuberules.ReplicaSet) {
			tops[top.ref] = []*pod{}
		}
	}
	for ref := range c.scales {
		tops[ref] = []*pod{}
	}
	for key, p := range c.pods {
		top := c.identity(key.Namespace, p)
		tops[top] = append(tops[top], p)
	}
	all := make([]Workload, 0, len(tops))
	for _, ref := range slices.SortedFunc(maps.Keys(tops), kuberules.Ref.Compare) {
		w := c.workload(ref, tops[ref])
		idle := w.Template() != nil && ref.Kind != kuberules.Job && w.ServedBy == kuberules.Ref{} && (ref.BuiltIn() || len(w.below) > 0 || c.makes(ref))
		betweenRuns := len(w.Ended) > 0 && (ref.Kind == kuberules.PodGroup || c.controllers[ref] != nil && !ref.BuiltIn() && c.makes(ref))
		if len(w.Pods) > 0 || idle || betweenRuns {
			w.sortFailures()
			all = append(all, w)
		}
	}
	return all
}

// makes reports whether a controller has revisions or runs, or nothing below it that would be a workload of its own.
func (c *Cache) makes(ref kuberules.Ref) bool {
	node := c.controllers[ref]
	if node == nil {
		return c.selections[ref.Namespace][ref] == nil || len(c.selections[ref.Namespace][ref].pods) == 0
	}
	return slices.ContainsFunc(node.children, func(child *controller) bool { return child.maker() == node })
}

// VPATarget is a workload that --create-vpas gives a VPA.
type VPATarget struct {
	kuberules.Ref
	APIVersion string
	UID        types.UID // empty for a group of pods
	// Labels are its own. Where a custom controller may not be read, they are those of a controller below it.
	Labels   labels.Set
	Deleting bool
}

// VPATargets lists where VPAs belong, in no order. It leaves out what is below a custom controller until LookUpOwners has been called.
func (c *Cache) VPATargets() []VPATarget {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []VPATarget
	for ref, node := range c.controllers {
		if node.maker() != node {
			continue
		}
		if target, known := c.vpaTarget(node); !known || target != ref {
			continue
		}
		t, spec := VPATarget{Ref: ref, APIVersion: ref.APIVersion()}, node.spec
		switch o := c.objects[ref]; {
		case ref.Kind == kuberules.PodGroup:
			if !slices.ContainsFunc(node.pods, func(p *pod) bool { return !p.gone && c.inGroup(p) }) {
				continue
			}
		case ref.Grouped(): // one pod's, so that only Jobs are worth a history
			if !c.makes(ref) {
				continue
			}
		case ref.BuiltIn():
			if spec == nil || ref.IsRun() && !node.hasLivePods() { // such a Job has ended, or has yet to begin
				continue
			}
			t.UID = spec.UID
		default:
			child := node.newestChild()
			if o.missing || child == nil && (!o.scalable || !node.hasLivePods()) || !o.scalable && !c.makes(ref) {
				continue
			}
			if t.APIVersion, t.UID, spec = o.apiVersion, o.uid, o.spec; child != nil && spec == nil {
				t.Labels = child.spec.Labels()
			}
			if t.UID == "" && child != nil && child.spec.marks != nil {
				t.UID = child.spec.marks.ownerUID
			}
		}
		if spec != nil {
			t.Labels, t.Deleting = spec.Labels(), spec.Deleting
		}
		all = append(all, t)
	}
	return all
}

// VPATargetOf says where the VPA for a controller's pods belongs: on it, on another workload, or nowhere, which is the zero Ref.
// It is not known while a custom controller has yet to be looked up.
func (c *Cache) VPATargetOf(ref kuberules.Ref) (target kuberules.Ref, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if node := c.controllers[ref]; node != nil {
		return c.vpaTarget(node)
	}
	return ref, true
}

// vpaTarget is the topmost controller that the upstream updater follows. Where that is one revision
// or one run, whose history would end with it, it is what makes them, or their group.
func (c *Cache) vpaTarget(node *controller) (target kuberules.Ref, known bool) {
	if node.ref.Kind == kuberules.PodGroup {
		return node.ref, true
	}
	top := node.maker()
	if top.ref.BuiltIn() && top.parent != nil && top.parent.ref.Custom() {
		owner := c.objects[top.parent.ref]
		if owner == nil {
			return kuberules.Ref{}, false
		}
		if owner.scalable {
			top = top.parent
		}
	}
	if top.ref.Custom() && c.objects[top.ref] == nil {
		return kuberules.Ref{}, false
	}
	if served := c.controllers[c.servedBy(top)]; served != nil {
		if c.lender(served) == top {
			return served.ref, true
		}
		if served.parent != nil { // without an operator, the names alone are too little to delete a history for
			return kuberules.Ref{}, true // a canary's usage says nothing of what serves
		}
	}
	if !top.ref.BuiltIn() || top.ref.IsRun() {
		var group *controller
		if !top.anyPod(func(p *pod) bool { group = p.group; return !c.inGroup(p) }) && group != nil {
			return group.ref, true
		}
	}
	return top.ref, true
}

// newestChild returns the current revision below a controller, or else the existing child with the last name, or nil.
func (n *controller) newestChild() (newest *controller) {
	if current := n.current(); current != n {
		return current
	}
	for _, child := range n.children {
		if child.spec != nil && (newest == nil || child.ref.Compare(newest.ref) > 0) {
			newest = child
		}
	}
	return newest
}

func (n *controller) anyPod(matches func(*pod) bool) (found bool) {
	n.eachPod(func(p *pod) { found = found || matches(p) })
	return found
}

func (n *controller) hasLivePods() bool { return n.anyPod((*pod).live) }
