package checkout

import (
	"context"
	"slices"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/internal/yamledit"
)

// standIn returns as much of a workload's manifest as the cluster tells: its name, and the containers that resources gives some for.
func standIn(w *fleet.Workload, resources func(c *kuberules.Container) (any, bool)) object {
	var containers, inits []any
	for _, name := range w.Snapshot.Template.InitContainers() {
		inits = append(inits, object{"name": name})
	}
	for i := range w.Snapshot.Template.Containers {
		c := &w.Snapshot.Template.Containers[i]
		value, known := resources(c)
		at := slices.IndexFunc(inits, func(other any) bool { return textAt(other, "name") == c.Name })
		switch {
		case known && c.Sidecar && at >= 0:
			inits[at] = object{"name": c.Name, "resources": value, "restartPolicy": "Always"}
		case known:
			containers = append(containers, object{"name": c.Name, "resources": value})
		case at >= 0:
			inits = slices.Delete(inits, at, at+1)
		}
	}
	pod := object{"containers": containers}
	if inits != nil {
		pod["initContainers"] = inits
	}
	head := object{"apiVersion": w.TemplateAPIVersion, "kind": w.TemplateOf.Kind, "metadata": object{"name": w.TemplateOf.Name}}
	return merged(head, nested(TemplateOf(w).Keys("spec"), pod))
}

// standInForBase returns the unit's workloads that no local file defines, with the sizes that they have in the cluster.
func (u *unit) standInForBase(f files, b *build) (objects []object) {
	for _, w := range u.runs {
		isLocal := slices.ContainsFunc(b.layers, func(l layer) bool {
			return l.kind == definition &&
				slices.ContainsFunc(l.split(f, w.TemplateOf.Kind), func(l layer) bool { return refOf(mapAt(l.content)).Name == w.TemplateOf.Name })
		})
		if isLocal {
			continue
		}
		objects = append(objects, standIn(w, func(c *kuberules.Container) (any, bool) {
			resources := object{}
			for side, amounts := range map[string]resource.Amounts{"requests": c.Request, "limits": c.Limit} {
				for name, amount := range amounts.List() {
					resources = merged(resources, nested(yamledit.Keys(side, string(name)), amount.String()))
				}
			}
			return resources, true
		}))
	}
	return objects
}

// block is a map in a chart's values that has the name and the form of a container's resources.
type block struct {
	key  yamledit.Path
	size sizing.Size
}

// completed gives a request that is left out the value of its limit, as the API server does.
func completed(size sizing.Size) sizing.Size {
	return sizing.Size{Request: size.Request.Or(size.Limit), Limit: size.Limit}
}

func blocksIn(values map[string]any) (blocks []block) {
	walk(values, nil, func(key yamledit.Path, value any) {
		if len(key) == 0 || !blockName.MatchString(key[len(key)-1].Name()) {
			return
		}
		if size, err := Size(value); err == nil && size != (sizing.Size{}) {
			blocks = append(blocks, block{key: key, size: completed(size)})
		}
	})
	return blocks
}

// edits moves edits of a container's requests and limits to the block.
func (b block) edits(edits []yamledit.Edit) []yamledit.Edit {
	keyed := slices.Clone(edits)
	for i, edit := range edits {
		keyed[i].Path = b.key.To(edit.Path[len(edit.Path)-2:]...)
	}
	return keyed
}

// bind pairs containers with blocks of values where only one pairing is possible: they are the only two of their size, or the only two at all.
func bind(runs []*fleet.Workload, values map[string]any) map[[2]string]block {
	blocks, bound := blocksIn(values), map[[2]string]block{}
	containers, count := map[sizing.Size][][2]string{}, 0
	for _, w := range runs {
		for _, c := range w.Snapshot.Template.Containers {
			size := completed(sizing.Size{Request: c.Request, Limit: c.Limit})
			containers[size] = append(containers[size], [2]string{w.TemplateOf.Name, c.Name})
			count++
		}
	}
	for size, named := range containers {
		equal := slices.DeleteFunc(slices.Clone(blocks), func(b block) bool { return b.size != size && (count > 1 || len(blocks) > 1) })
		if len(named) == 1 && len(equal) == 1 {
			bound[named[0]] = equal[0]
		}
	}
	return bound
}

// standIn renders a release whose chart is absent: the unit's workloads, with the containers whose block of values is known.
func (r release) standIn(ctx context.Context, c *Checkout, u *unit, f files, absent error) (output, error) {
	values, err := mergedValues(f, nil, r.all())
	if err != nil {
		return output{}, err
	}
	if u.bound == nil {
		u.bound = bind(u.runs, c.deployedValues(ctx, u, values))
	}
	if len(u.bound) == 0 {
		return output{}, absent
	}
	out := output{inputs: r.entries(), unproved: absent}
	for _, w := range u.runs {
		out.objects = append(out.objects, standIn(w, func(c *kuberules.Container) (any, bool) {
			b, isBound := u.bound[[2]string{w.TemplateOf.Name, c.Name}]
			resources, found := yamledit.Lookup(values, b.key)
			return resources, isBound && found
		}))
	}
	return out, nil
}

// deployedValues returns a release's values with those that its deployer has in the cluster, since these are what the workloads' sizes came from.
func (c *Checkout) deployedValues(ctx context.Context, u *unit, present map[string]any) map[string]any {
	if specs := c.specs(ctx, deployer{object: u.live, live: u.live}); u.part < len(specs) {
		r, _ := specs[u.part].source.(release)
		if values, err := mergedValues(c.files, present, r.all()); err == nil {
			return values
		}
	}
	return present
}

// standInEdits moves edits to the container's block. It removes nothing, since the chart's default would take its place unseen.
func (u *unit) standInEdits(target Object, edits []yamledit.Edit) ([]yamledit.Edit, error) {
	path := edits[0].Path
	if len(path) < 4 || path[len(path)-3] != yamledit.Key("resources") || slices.ContainsFunc(edits, func(edit yamledit.Edit) bool { return edit.Remove }) {
		return nil, u.unproved
	}
	return u.bound[[2]string{refOf(target.Fields()).Name, path[len(path)-4].Name()}].edits(edits), nil
}
