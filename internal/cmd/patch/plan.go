// Package patch turns a sized fleet into a plan of changes. It writes that as a kustomize component or a kubectl script, or into a checkout.
package patch

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Plan is what to commit.
type Plan struct {
	Changes []Change
	Objects []Object
	// Skipped says what is left out and why, in a line each.
	Skipped []string

	options Options
	// fleet is without its workloads, which are most of the memory. usage says where theirs came from.
	fleet fleet.Fleet
	usage string
}

// Options choose what a plan has beside its changes, and how it is written.
type Options struct {
	VPAs, LimitRanges bool
	// Recommender is whom the VPAs address. If it is empty, each keeps that of the VPA which it succeeds.
	Recommender string
	// MinChange is the share of its present value by which an amount must change to be changed at all.
	MinChange float64
	// Strict makes a component fail on a base that lacks one of its workloads.
	Strict bool
}

// Ref names an object that is patched.
type Ref struct {
	metav1.TypeMeta `json:",inline"`
	Namespace       string `json:"namespace"`
	Name            string `json:"name"`
}

func (r Ref) String() string { return r.Namespace + "/" + r.Name + " (" + r.Kind + ")" }

// Change is the right size of the template that a workload's pods come from.
type Change struct {
	Ref
	Containers []ContainerChange
	// Scalers must change together with the containers.
	Scalers []ScalerChange
	// Notes say where a size is not simply the recommended one, and what to know before applying it.
	Notes []string

	template []string            // the keys that lead to the pod template
	order    map[string][]string // the names in the template's containers and initContainers
	custom   bool                // the kind is not built in, so it takes no strategic merge patch
	underHPA bool
	pods     int
	pod      string // the name of one of them
	deployer kuberules.Deployer
	files    []string // where it was written in a checkout
}

// ContainerChange is all of a container's CPU and memory: a CPU limit that To lacks is to be removed.
type ContainerChange struct {
	Name     string
	Sidecar  bool
	From, To sizing.Size
	// Restart says that a resize of its memory must restart it.
	Restart bool

	sized         [resource.Kinds]bool // false for a request that To only carries over
	keepsCPULimit bool
	anchor        int64       // of its ceiling, if it has a memory limit
	declared      sizing.Size // as the template has it, without its namespace's defaults
	spelled       corev1.ResourceRequirements
	evidence      evidence
	injector      *injector // set for a mesh's proxy, which is sized by annotations
}

// list is the key of the pod's list that has the container.
func (c ContainerChange) list() string {
	if c.Sidecar {
		return "initContainers"
	}
	return "containers"
}

// New has a change for every workload that can be sized with confidence, even
// if it has that size already: the plan stands in for any earlier one.
func New(sized *fleet.Fleet, options Options) *Plan {
	plan := &Plan{options: options, fleet: *sized, usage: sized.Provenance().Description}
	plan.fleet.Workloads = nil
	namespaces, workloads := sized.ByNamespace()
	for _, namespace := range namespaces {
		for _, w := range workloads[namespace] {
			if why := w.WhyNotPatched(); why != "" {
				plan.skip(w, "not patched, because "+why+".")
			} else if plan.addChange(w) && options.VPAs {
				plan.addVPA(w, workloads[namespace])
			}
		}
		if options.LimitRanges {
			plan.addLimitRange(namespace, workloads[namespace])
		}
	}
	return plan
}

func (p *Plan) skip(w *fleet.Workload, text string) {
	p.Skipped = append(p.Skipped, w.Namespace+"/"+w.Name+" ("+w.Kind+"): "+text)
}

// Notes returns what is skipped and the notes of each change, in a line each.
func (p *Plan) Notes() []string {
	notes := slices.Clone(p.Skipped)
	for _, change := range p.Changes {
		for _, note := range change.Notes {
			notes = append(notes, change.String()+": "+note)
		}
	}
	return notes
}

// addChange reports whether the workload is patched.
func (p *Plan) addChange(w *fleet.Workload) bool {
	manifest := w.Lasting
	change := Change{
		Ref:      Ref{TypeMeta: metav1.TypeMeta{APIVersion: w.TemplateAPIVersion, Kind: w.TemplateOf.Kind}, Namespace: w.Namespace, Name: w.TemplateOf.Name},
		template: strings.Split(w.TemplatePath, "."), order: map[string][]string{"initContainers": manifest.Template.InitContainers()},
		custom: !w.TemplateOf.BuiltIn(), pods: len(w.Pods), deployer: w.Deployer,
	}
	if len(w.Pods) > 0 {
		change.pod = w.Pods[0].Name
	}
	for _, c := range manifest.Template.Containers {
		if !c.Sidecar {
			change.order["containers"] = append(change.order["containers"], c.Name)
		}
	}
	if w.TemplateOf != w.Ref {
		change.Notes = append(change.Notes, "sized from the pods of "+w.String()+", which runs its template.")
	}
	for i, c := range w.Containers {
		switch {
		case manifest.Template.Container(c.Name) == nil && injectors[c.Name] != nil && fleet.Enough(c.Confidence):
			p.addProxy(&change, w, manifest, c)
		case manifest.Template.Container(c.Name) == nil:
			p.skip(w, "container "+c.Name+" is not patched, because it is injected and not in the template.")
		case !w.Patches(c):
			p.skip(w, "container "+c.Name+" is not patched, because it has no recommendation.")
		default:
			change.addContainer(w, manifest, i)
		}
	}
	for _, needed := range manifest.HPAChanges {
		scaler, found := newScalerChange(p.fleet.Rules, w, needed)
		if !found {
			p.skip(w, "not patched, because "+needed.HPA.String()+" would have to change with it, and what makes that HPA could not be read. "+needed.String())
			return false
		}
		change.Scalers, change.Notes = append(change.Scalers, scaler), append(change.Notes, scaler.String())
	}
	p.Changes = append(p.Changes, change)
	return true
}

// addContainer adds the workload's container at an index.
func (c *Change) addContainer(w *fleet.Workload, manifest *engine.Manifest, i int) {
	now, sized := w.Containers[i], manifest.Containers[i]
	instance := manifest.Template.Container(now.Name)
	added := ContainerChange{
		Name: now.Name, Sidecar: instance.Sidecar, From: sizing.Size{Request: instance.Request, Limit: instance.Limit},
		Restart:       instance.Restarts[resource.Memory] || (now.Runtime.WantsRestart() || instance.Runtime.WantsRestart()) && !w.RunsOnce(),
		keepsCPULimit: manifest.KeepCPULimit != "", spelled: w.TemplateResources[now.Name], evidence: newEvidence(now),
	}
	if declared := w.Snapshot.Template.Container(now.Name); declared != nil {
		added.declared = sizing.Size{Request: declared.Request.Or(declared.Limit), Limit: declared.Limit}
	}
	added.To.Request, added.To.Limit = manifest.Resize(instance)
	added.anchor = sized.Anchor
	if instance.Anchor() > 0 && added.To.Limit.Memory == instance.Limit.Memory { // a new annotation alone is worth no rollout
		added.anchor = instance.Anchor()
	}
	if key, value := added.anchorAnnotation(); key != "" && c.custom { // a JSON patch cannot add to a map that may be absent
		c.Notes = append(c.Notes, "unless --write has done so, "+anchorByHand(key, value))
	}
	for r := range resource.Kinds {
		added.sized[r], c.underHPA = sized.Target.Get(r) > 0, c.underHPA || len(sized.HPAs[r]) > 0
	}
	if len(sized.Differences) > 0 {
		c.Notes = append(c.Notes, "patched "+patchedResources(sized.Target)+" of container "+now.Name+". "+strings.Join(sized.Differences, " "))
	}
	lowered := added.To.Limit.Memory > 0 && (instance.Limit.Memory == 0 || added.To.Limit.Memory < instance.Limit.Memory)
	if lowered && sized.Recommended.Confidence[resource.Memory].Unread&engine.Kills != 0 {
		c.Notes = append(c.Notes, "the memory limit of container "+now.Name+" is lowered to "+units.Memory(added.To.Limit.Memory)+
			" although OOM kills could not be read for its history. Check that it had none.")
	} else if unread := sized.Recommended.Overall().Unread &^ engine.TruePeak; unread != 0 {
		c.Notes = append(c.Notes, "the size of container "+now.Name+" rests on a history whose "+unread.String()+" could not be read.")
	}
	c.Containers = append(c.Containers, added)
}

func patchedResources(target resource.Amounts) string {
	switch {
	case target.CPU > 0 && target.Memory > 0:
		return "CPU and memory"
	case target.CPU > 0:
		return "CPU"
	case target.Memory > 0:
		return "memory"
	}
	return "no request"
}
