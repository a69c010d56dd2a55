package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/checkout"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/internal/yamledit"
)

// Miss is a part of a change that could not be made in a checkout.
type Miss struct {
	Change
	Why string
}

// reason says why, and then the values to set by hand.
func (m Miss) reason() string {
	var containers []string
	for _, c := range m.Containers {
		if c.injector != nil {
			containers = append(containers, c.injector.byHand(c.To))
			continue
		}
		var sides []string
		for _, side := range []struct {
			name     string
			from, to resource.Amounts
		}{{"requests", c.From.Request, c.To.Request}, {"limits", c.From.Limit, c.To.Limit}} {
			var values []string
			for r := range resource.Kinds {
				if side.to.Get(r) > 0 {
					values = append(values, r.String()+": "+spell(side.to, r))
				} else if side.from.Get(r) > 0 {
					values = append(values, r.String()+": null")
				}
			}
			sides = append(sides, side.name+": {"+strings.Join(values, ", ")+"}")
		}
		containers = append(containers, c.Name+" {"+strings.Join(sides, ", ")+"}")
	}
	return "not written, because " + strings.TrimSuffix(m.Why, ".") + ". By hand: " + strings.Join(containers, "; ") + "."
}

// spell returns an amount as a manifest has it.
func spell(amounts resource.Amounts, r resource.Kind) string {
	quantity := amounts.List()[corev1.ResourceName(r.String())]
	return quantity.String()
}

// Edit makes the plan's changes in a checkout, in memory. It returns a plan of what it changed, from the checkout's sizes, and what it could not.
func (p *Plan) Edit(ctx context.Context, into *checkout.Checkout, progress func(string)) (done *Plan, missed []Miss, err error) {
	done = &Plan{Skipped: p.Skipped, options: p.options, fleet: p.fleet, usage: p.usage}
	objects, errs := make([]checkout.Object, len(p.Changes)), make([]error, len(p.Changes))
	for i, change := range p.Changes { // all first, so that no edit changes another of them
		progress(fmt.Sprintf("Rendering %d of %d workloads", i+1, len(p.Changes)))
		objects[i], errs[i] = into.Find(ctx, change.inCheckout(), change.deployer, checkout.Object{})
	}
	for i, change := range p.Changes {
		progress(fmt.Sprintf("Editing %d of %d workloads", i+1, len(p.Changes)))
		if errs[i] != nil {
			missed = append(missed, Miss{Change: change, Why: errs[i].Error()})
			continue
		}
		e := editor{into: into, object: objects[i], minChange: p.minChange(change)}
		made, misses := e.change(ctx, change)
		missed = append(missed, misses...)
		if len(made.Containers)+len(made.Scalers) > 0 {
			done.Changes = append(done.Changes, made)
		}
	}
	return done, missed, ctx.Err()
}

func (r Ref) inCheckout() checkout.Ref {
	return checkout.Ref{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// editor makes one workload's change.
type editor struct {
	into      *checkout.Checkout
	object    checkout.Object
	minChange float64
	files     []string
	notes     []string
}

// set makes edits, and keeps what there is to say of them.
func (e *editor) set(ctx context.Context, object checkout.Object, edits ...yamledit.Edit) error {
	written, err := e.into.Set(ctx, object, edits...)
	if err != nil {
		return err
	}
	e.files = appendNew(e.files, written.Files...)
	for _, other := range written.Also {
		e.notes = appendNew(e.notes, "the edit also reaches "+other+".")
	}
	if absent := object.Unproved(); absent != nil {
		e.notes = appendNew(e.notes, "the edit is not proved whole, because "+absent.Error()+".")
	}
	return nil
}

func appendNew(list []string, more ...string) []string {
	for _, text := range more {
		if !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}

// change edits each container that it can. Under an HPA, whose target holds for the requests together, it edits all or nothing.
func (e *editor) change(ctx context.Context, change Change) (made Change, missed []Miss) {
	undo := e.into.Savepoint()
	made = change
	made.Containers, made.Scalers = nil, nil
	for _, c := range change.Containers {
		written, err := e.container(ctx, yamledit.Keys(change.template...), c)
		switch {
		case err != nil && change.underHPA:
			undo()
			return Change{}, []Miss{{Change: change, Why: err.Error()}}
		case err != nil && len(missed) > 0 && missed[len(missed)-1].Why == err.Error():
			missed[len(missed)-1].Containers = append(missed[len(missed)-1].Containers, c)
		case err != nil:
			part := change
			part.Containers = []ContainerChange{c}
			missed = append(missed, Miss{Change: part, Why: err.Error()})
		case written.From != written.To:
			made.Containers = append(made.Containers, written)
		}
	}
	for _, scaler := range change.Scalers {
		changed, err := e.scaler(ctx, scaler)
		if err != nil {
			undo()
			return Change{}, []Miss{{Change: change, Why: scaler.HPA.String() + " must change with it, and " + err.Error()}}
		}
		if changed {
			made.Scalers = append(made.Scalers, scaler)
		}
	}
	made.files, made.Notes = e.files, slices.Concat(change.Notes, e.notes)
	return made, missed
}

// container returns the change as it was made, from the checkout's size.
func (e *editor) container(ctx context.Context, template yamledit.Path, c ContainerChange) (ContainerChange, error) {
	if c.injector != nil {
		return e.proxy(ctx, template, c)
	}
	at := template.Keys("spec", c.list()).To(yamledit.Item("name", c.Name))
	if _, found := e.object.Lookup(at); !found {
		return c, cmp.Or(e.object.Unproved(), errors.New(e.object.Source()+" has no container "+c.Name))
	}
	resources, _ := e.object.Lookup(at.Keys("resources"))
	spelled, err := checkout.Size(resources)
	if err != nil {
		return c, fmt.Errorf("%s %w", e.object.Source(), err)
	}
	live := c.From
	c.From = sizing.Size{Request: spelled.Request.Or(spelled.Limit), Limit: spelled.Limit} // as the API server completes it
	c.To = c.over(c.From, live)
	if !e.isSource(c) {
		return c, cmp.Or(e.object.Unproved(), fmt.Errorf("%s gives container %s other sizes (%s) than the cluster has (%s), so it may not be what runs there",
			e.object.Source(), c.Name, describe(c.From), describe(c.declared)))
	}
	c.To = withoutSmall(c.From, c.To, e.minChange)
	if c.From == c.To {
		return c, nil
	}
	err = e.set(ctx, e.object, sizeEdits(at, spelled, c.To)...)
	if err != nil && c.To.Limit.CPU == 0 && c.From.Limit.CPU >= max(c.To.Request.CPU, 1) {
		// Some charts cannot do without a CPU limit. One that the request fits under is no reason to leave the rest.
		c.To.Limit.CPU = c.From.Limit.CPU
		if c.From == c.To {
			return c, nil
		}
		if e.set(ctx, e.object, sizeEdits(at, spelled, c.To)...) == nil {
			e.notes, err = append(e.notes, "the CPU limit of container "+c.Name+" stays, because "+err.Error()+"."), nil
		}
	}
	if err != nil {
		return c, err
	}
	e.anchor(ctx, template, c)
	policy := at.Keys("resizePolicy").To(yamledit.Item("resourceName", "memory")).Keys("restartPolicy")
	if now, _ := e.object.Lookup(policy); c.Restart && now != string(corev1.RestartContainer) {
		if e.set(ctx, e.object, yamledit.Edit{Path: policy, Value: string(corev1.RestartContainer)}) != nil {
			e.notes = append(e.notes, "if a VPA is to resize container "+c.Name+", set its resizePolicy for memory to RestartContainer by hand.")
		}
	}
	return c, nil
}

// earlierRun is the share by which the sizes that a run wrote, and that are not deployed yet, may differ from the next run's.
const earlierRun = 0.2

// isSource reports whether the checkout's size is the one in the cluster's template, or one that an earlier run has written.
// A source that is certain may also give no size at all, since the cluster's then comes from elsewhere, such as a policy.
func (e *editor) isSource(c ContainerChange) bool {
	to := c.To
	to.Limit.CPU = c.From.Limit.CPU // a chart may have kept it
	sameShape := (c.From.Request.Memory == c.From.Limit.Memory) == (to.Request.Memory == to.Limit.Memory)
	isEarlier := sameShape && c.sized != [resource.Kinds]bool{} && withoutSmall(c.From, to, earlierRun) == c.From
	return c.From == c.declared || isEarlier || c.From == sizing.Size{} && e.object.Certain()
}

func describe(size sizing.Size) string {
	return "CPU " + spellOrNone(size.Request, resource.CPU) + "/" + spellOrNone(size.Limit, resource.CPU) +
		", memory " + spellOrNone(size.Request, resource.Memory) + "/" + spellOrNone(size.Limit, resource.Memory)
}

// over returns the size to write over a checkout's. What the engine only carried over from the cluster stays as the checkout has it.
func (c ContainerChange) over(checkout, live sizing.Size) sizing.Size {
	to := c.To
	if !c.sized[resource.Memory] {
		to.Request.Memory, to.Limit.Memory = checkout.Request.Memory, checkout.Limit.Memory
	}
	if !c.sized[resource.CPU] {
		to.Request.CPU = checkout.Request.CPU
	}
	if c.keepsCPULimit && checkout.Limit.CPU > 0 {
		to.Limit.CPU = max(checkout.Limit.CPU, to.Request.CPU)
		if c.To.Limit.CPU > live.Limit.CPU { // it has throttled
			to.Limit.CPU = max(to.Limit.CPU, c.To.Limit.CPU)
		}
	} else if to.Limit.CPU == live.Limit.CPU { // it is a LimitRange's default
		to.Limit.CPU = 0
	}
	return to
}

// sizeEdits returns an edit for each amount that must change. A request that is left out stays so while it equals its limit, and that stays.
func sizeEdits(at yamledit.Path, spelled, to sizing.Size) (edits []yamledit.Edit) {
	add := func(side string, r resource.Kind, from, to resource.Amounts) {
		if path := at.Keys("resources", side, r.String()); to.Get(r) == 0 && from.Get(r) > 0 {
			edits = append(edits, yamledit.Edit{Path: path, Remove: true})
		} else if to.Get(r) != from.Get(r) {
			edits = append(edits, yamledit.Edit{Path: path, Value: spell(to, r)})
		}
	}
	for r := range resource.Kinds {
		if spelled.Request.Get(r) > 0 || to.Request.Get(r) != spelled.Limit.Get(r) || to.Limit.Get(r) != spelled.Limit.Get(r) {
			add("requests", r, spelled.Request, to.Request)
		}
	}
	add("limits", resource.Memory, spelled.Limit, to.Limit) // before the CPU limit goes, so that the map is never empty
	add("limits", resource.CPU, spelled.Limit, to.Limit)
	return edits
}

// scaler reports whether it had to change anything.
func (e *editor) scaler(ctx context.Context, s ScalerChange) (bool, error) {
	object, err := e.into.Find(ctx, s.Object.inCheckout(), s.HPA.Deployer, e.object)
	if err != nil {
		return false, err
	}
	edit, found := s.in(object.Lookup)
	if !found {
		return false, errors.New(object.Source() + " does not give it that metric")
	}
	if now, _ := object.Lookup(edit.Path); fmt.Sprint(now) == fmt.Sprint(edit.Value) {
		return false, nil
	}
	return true, e.set(ctx, object, edit)
}

// HelmRelease returns the release of the plan's workloads, if all that have one have the same.
func (p *Plan) HelmRelease() string {
	var names []string
	for _, change := range p.Changes {
		if name := change.deployer.Release; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) != 1 {
		return ""
	}
	return names[0]
}
