package patch

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/checkout"
)

// kustomize writes a plan as a Component.
type kustomize struct{}

// Single holds the patches inline. It has no place for new objects. Each patch is
// indented into its place, since encoding it a second time would take most of a large fleet's run.
func (kustomize) Single(plan *Plan) ([]byte, error) {
	c := newComponent()
	var patches []byte
	for _, piece := range plan.pieces() {
		patch, err := toYAML(piece.body)
		if err != nil {
			return nil, err
		}
		c.add(plan, piece, componentPatch{}, piece.Namespace)
		indented, target := bytes.ReplaceAll(bytes.TrimSpace(patch), []byte("\n"), []byte("\n    ")), c.Patches[0].Target
		patches = fmt.Appendf(patches, "- patch: |\n    %s\n  target:\n    kind: %s\n    name: %q\n    namespace: %q\n", indented, target.Kind, target.Name, target.Namespace)
		c.Patches = nil
	}
	head, err := marked(c)
	return slices.Concat(head, []byte("patches:\n"), patches), err
}

// Warnings says that a component can match nothing.
func (kustomize) Warnings(plan *Plan) []string {
	if plan.options.Strict {
		return nil
	}
	return []string{"A component passes over a workload that its base lacks or names otherwise, as under a namePrefix. " +
		"With --strict the build fails on those, and --write finds them."}
}

// index is a component for the whole plan, and one for each namespace. The latter names
// no namespace, since many bases get theirs only after components have been applied.
func (kustomize) index(plan *Plan, pieces []piece) (files map[string][]byte, err error) {
	whole := newComponent()
	components := map[string]*component{".": whole}
	for _, piece := range pieces {
		if components[piece.Namespace] == nil {
			components[piece.Namespace] = newComponent()
		}
		whole.add(plan, piece, componentPatch{Path: piece.path()}, piece.Namespace)
		components[piece.Namespace].add(plan, piece, componentPatch{Path: path.Base(piece.path())}, "")
	}
	files = map[string][]byte{}
	for directory, c := range components {
		if files[path.Join(directory, "kustomization.yaml")], err = marked(c); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// component is a kustomize Component.
type component struct {
	metav1.TypeMeta `json:",inline"`
	Resources       []string         `json:"resources,omitempty"`
	Patches         []componentPatch `json:"patches,omitempty"`
	Replacements    []replacement    `json:"replacements,omitempty"`
}

func newComponent() *component {
	return &component{TypeMeta: metav1.TypeMeta{APIVersion: "kustomize.config.k8s.io/v1alpha1", Kind: "Component"}}
}

// componentPatch has a target so that a base which lacks the workload still builds.
type componentPatch struct {
	Path   string   `json:"path,omitempty"`
	Patch  string   `json:"patch,omitempty"`
	Target selector `json:"target"`
}

type selector struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"` // a regular expression, except in a replacement's source
	Namespace string `json:"namespace,omitempty"`
}

// replacement copies a value to no field. It is there because kustomize fails on a source that is missing.
type replacement struct {
	Source  selector            `json:"source"`
	Targets []replacementTarget `json:"targets"`
}

type replacementTarget struct {
	Select selector `json:"select"`
}

func (c *component) add(plan *Plan, p piece, patch componentPatch, namespace string) {
	if p.form == newManifest {
		c.Resources = append(c.Resources, patch.Path)
		return
	}
	patch.Target = selector{Kind: p.Kind, Name: regexp.QuoteMeta(p.Name), Namespace: namespace}
	if c.Patches = append(c.Patches, patch); plan.options.Strict {
		c.Replacements = append(c.Replacements, replacement{
			Source: selector{Kind: p.Kind, Name: p.Name, Namespace: namespace}, Targets: []replacementTarget{{Select: selector{Kind: "None", Name: "none"}}},
		})
	}
}

// Renamed looks through the repository around a component's directory for kustomizations that give the plan's workloads their names
// with a prefix or suffix. That happens after components apply. It is an error if one includes the component, and else a warning.
func (p *Plan) Renamed(dir string) (warnings []string, err error) {
	renames := checkout.Renames(dir)
	for _, change := range p.Changes {
		for _, rename := range renames(change.inCheckout()) {
			text := fmt.Sprintf("%s gets its name from a prefix or suffix in %s, so a component there does not patch it. Use --write", change.Ref, rename.Dir)
			if rename.Includes {
				err = errors.Join(err, errors.New(text))
			} else {
				warnings = append(warnings, text+".")
			}
		}
	}
	return warnings, err
}
