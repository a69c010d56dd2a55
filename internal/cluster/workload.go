package cluster

import (
	"cmp"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// Workload is a controller with everything below it, or a group of pods, at one moment.
type Workload struct {
	Ref      kuberules.Ref
	Spec     *Spec               // nil if it is missing or not of a built-in kind
	Owner    kuberules.Ref       // the zero Ref if nothing controls it
	Pods     []*kuberules.Pod    // those that have not ended, by name
	Ended    []*kuberules.Pod    // those that have succeeded or failed and are still there
	Failures []kuberules.Failure // those that its pods still show, oldest first
	// Declared has the resources that the owner asked for. It is the template, else the template of the pods' built-in owner,
	// else the newest pod that no VPA has sized, else nil. It can become nil again when the last such pod is sized.
	Declared *kuberules.Pod
	// Revision is that of the template now, to compare with those of pods, samples and failures. It is zero while unknown.
	Revision kuberules.Revision
	// RefusedShrink is the last that one of its pods has had, even if the pod is gone; nil if there was none.
	RefusedShrink *kuberules.RefusedShrink
	Reach         kuberules.Reach
	// Selected tells that the pods were found by label, not by owner.
	Selected bool
	// Scale is nil unless it is a custom controller that has been looked up.
	Scale *Scale
	// OwnerIsTop tells that the upstream updater follows Owner, and so ignores a VPA on this
	// controller. For a custom owner that is unknown until LookUpOwner has been called.
	OwnerIsTop, OwnerUnknown bool
	// Unfollowed tells that the upstream updater applies no VPA on it: it is a group of pods, or has no scale subresource.
	Unfollowed bool
	// Runs tells that its pods are runs that come to an end, as a CronJob's are.
	Runs bool

	// Metadata is its own, with what shareMetadata and the source of its template add. A custom controller has none before it has been read.
	Metadata kuberules.Metadata
	// TemplateOf is the object whose template the pods come from: itself, or the one that it borrows or copies it from.
	// It is the zero Ref if that is unknown, or if a change to it would not last. Deployer deploys that object, or else this one.
	TemplateOf kuberules.Ref
	Deployer   kuberules.Deployer
	// TemplateAPIVersion is that of TemplateOf, and TemplatePath leads to the pod template in it, as in spec.template.
	TemplateAPIVersion, TemplatePath string
	// TemplateResources has each container's resources as a custom kind's template spells them, since a JSON patch replaces them whole.
	TemplateResources map[string]corev1.ResourceRequirements
	// ServedBy is the workload that runs this one's template in its place. It is the zero Ref if there is none.
	ServedBy kuberules.Ref

	described *Spec          // its own Spec, or a custom controller's; may be nil
	template  *kuberules.Pod // where that is not Spec's
	// above are the controllers over it, and below those whose pods are its own, Jobs aside.
	above, below []kuberules.Ref
	lender       kuberules.Ref         // whose template it borrows
	podLabels    unique.Handle[string] // of the newest pod
	grouping     Grouping
}

// Workload returns what is known of a controller. What it points to is never changed.
func (c *Cache) Workload(ref kuberules.Ref) Workload {
	c.mu.Lock()
	w := c.workload(ref, nil)
	c.mu.Unlock()
	w.sortFailures()
	return w
}

// sortFailures is most of the work for a large workload in a crash loop, so it needs no lock.
func (w *Workload) sortFailures() {
	slices.SortStableFunc(w.Failures, func(a, b kuberules.Failure) int { return a.Time.Compare(b.Time) })
}

// workload describes a controller with the given pods, or with all that belong to it if that is nil.
func (c *Cache) workload(ref kuberules.Ref, pods []*pod) Workload {
	w := Workload{Ref: ref, Scale: c.scales[ref], Unfollowed: ref.Grouped(), grouping: c.Grouping}
	node := c.controllers[ref]
	if node != nil {
		w.Spec, w.described, w.RefusedShrink = node.spec, node.spec, node.refused
		c.addOwners(&w, node)
	}
	if o := c.objects[ref]; o != nil {
		w.described, w.Unfollowed = o.spec, !o.scalable
		if o.owner != (kuberules.Ref{}) {
			w.above = append(w.above, o.owner)
		}
	}
	w.Metadata, w.Deployer = w.described.described()
	c.shareMetadata(&w, node)
	c.findTemplate(&w, node)

	found := gathering{Workload: w}
	for _, p := range pods {
		found.add(p)
	}
	if pods == nil {
		c.gather(&found, node)
	}
	w = found.Workload
	w.Failures = slices.Grow(w.Failures, found.failures)
	for _, p := range found.failed {
		w.Failures = c.appendFailures(w.Failures, p, p.failures)
	}
	byName := func(a, b *kuberules.Pod) int { return cmp.Compare(a.Name, b.Name) }
	slices.SortFunc(w.Pods, byName)
	slices.SortFunc(w.Ended, byName)
	if found.newest != nil {
		w.podLabels = found.newest.labels
	}
	w.Runs = ref.Kind == kuberules.CronJob || !ref.BuiltIn() && !found.lasting && (found.newest != nil || w.Unfollowed)
	w.Declared, w.Revision = declared(node, found.newest, &w), templateRevision(node, &w)
	w.Reach = c.reach(&w, node)
	return w
}

func (c *Cache) addOwners(w *Workload, node *controller) {
	if node.parent == nil {
		return
	}
	w.Owner, w.above = node.parent.ref, node.appendChain(nil)[1:]
	owner := c.objects[w.Owner]
	w.OwnerIsTop = w.Owner.BuiltIn() || owner != nil && owner.scalable
	w.OwnerUnknown = w.Owner.Custom() && owner == nil
	if owner != nil && owner.owner != (kuberules.Ref{}) {
		w.above = append(w.above, owner.owner)
	}
}

// shareMetadata makes it all the same whether a setting is on an operator's resource or on its only controller.
// The VPA is on the one, and the report's row is the other. The node may be nil.
func (c *Cache) shareMetadata(w *Workload, node *controller) {
	if owner := c.objects[w.Owner]; owner != nil && owner.scalable {
		above, _ := owner.spec.described()
		w.Metadata = w.Metadata.Or(above)
	}
	if node == nil || w.Ref.BuiltIn() || w.Unfollowed {
		return
	}
	var only *controller
	for _, child := range node.children {
		if child.spec == nil || child.maker() != child {
			continue
		}
		if only != nil {
			return
		}
		only = child
	}
	if only != nil {
		below, _ := only.spec.described()
		w.Metadata = below.Or(w.Metadata)
	}
}

// gathering is a workload while it gets its pods.
type gathering struct {
	Workload
	newest   *pod
	failed   []*pod
	failures int
	lasting  bool        // some pod is meant to keep running
	owner    *controller // of the pod before
}

// gather adds a controller's own pods, or if it has none those that it selects or that use its template. The node may be nil.
func (c *Cache) gather(found *gathering, node *controller) {
	if node != nil {
		node.eachPod(func(p *pod) {
			if node != p.group || c.inGroup(p) {
				found.add(p)
			}
		})
		for _, child := range node.children { // one that is scaled to zero has no pod to tell of it
			if !child.ref.IsRevision() {
				found.addBelow(child.ref)
			}
		}
	}
	if len(found.Pods) > 0 {
		return
	}
	if s := c.selections[found.Ref.Namespace][found.Ref]; s != nil {
		for p := range s.pods {
			found.add(p)
		}
	} else if borrower := c.controllers[found.ServedBy]; borrower != nil && c.lender(borrower) == node {
		borrower.eachPod(found.add)
	}
	found.Selected = len(found.Pods) > 0
}

func (g *gathering) add(p *pod) {
	if len(p.failures) > 0 {
		g.failed, g.failures = append(g.failed, p), g.failures+len(p.failures)
	}
	if p.gone {
		return
	}
	if g.newest == nil || p.NewerThan(g.newest.Pod) {
		g.newest = p
	}
	if p.Finished() {
		g.Ended = append(g.Ended, p.Pod)
	} else {
		g.Pods = append(g.Pods, p.Pod)
	}
	g.lasting = g.lasting || (p.owner == nil || !p.owner.ref.IsRun()) && !p.Traits().RunsOnce
	if p.owner != g.owner && g.Ref.Kind != kuberules.PodGroup { // whose pods each have an owner of their own
		g.owner = p.owner
		// A chain that leads elsewhere is that of a selected pod. The bound ends a cycle.
		for n, steps := p.owner, 0; n != nil && n.ref != g.Ref && steps < 4; n, steps = n.parent, steps+1 {
			g.addBelow(n.ref)
		}
	}
}

func (g *gathering) addBelow(ref kuberules.Ref) {
	if !ref.IsRun() && !slices.Contains(g.below, ref) {
		g.below = append(g.below, ref)
	}
}

// Template returns the pod template that the pods come from, or nil if none is known.
func (w *Workload) Template() *kuberules.Pod {
	if w.template != nil || w.Spec == nil {
		return w.template
	}
	return w.Spec.Template
}

// Replicas returns how many pods the controller wants, or 0 if that is unknown.
func (w *Workload) Replicas() int32 {
	switch {
	case w.Spec != nil:
		return w.Spec.Replicas
	case w.Scale != nil:
		return w.Scale.Replicas
	}
	return 0
}

// Selector returns the selector of the controller's pods, or "" if it is unknown.
func (w *Workload) Selector() string {
	switch {
	case w.Spec != nil:
		return w.Spec.Selector
	case w.Scale != nil:
		return w.Scale.Selector
	}
	return ""
}

// Labels returns all of the controller's own labels, or nil if it has not been read.
func (w *Workload) Labels() labels.Set {
	if spec := cmp.Or(w.described, w.Spec); spec != nil {
		return spec.Labels()
	}
	return nil
}

// PodLabels returns the labels of the newest pod.
func (w *Workload) PodLabels() labels.Set { return unpackLabels(w.podLabels) }

// Lender names the controller whose template it runs, as a Rollout's workloadRef does. It is the zero Ref if there is none.
func (w *Workload) Lender() kuberules.Ref { return w.lender }

// HPAs returns those that scale the workload on utilisation, wherever in its pods' owner chain they point. rules may be nil.
func (w *Workload) HPAs(rules *kuberules.Cluster) []*kuberules.HPA {
	all := rules.HPAs(w.Ref.Namespace, w.Ref.Kind, w.Ref.Name)
	for _, refs := range [...][]kuberules.Ref{w.above, w.below} {
		for _, ref := range refs {
			for _, hpa := range rules.HPAs(ref.Namespace, ref.Kind, ref.Name) {
				if !slices.Contains(all, hpa) {
					all = append(slices.Clip(all), hpa)
				}
			}
		}
	}
	return all
}
