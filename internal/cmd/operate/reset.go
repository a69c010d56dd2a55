package operate

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/view"
)

// findForgotten compares each container's history with what the reset will leave of it.
func (r *run) findForgotten(now time.Time) {
	r.forgotten = map[*load.VPA]map[string]string{}
	for v := range r.scope.Each("Reading histories") {
		reset := v.Object()
		r.edits(&reset.ObjectMeta).pretend(&reset.ObjectMeta)
		snapshot := r.scope.Snapshot(v, now)
		before, beforeErr := v.Open(engine.Flags{}, snapshot)
		after, afterErr := engine.Open(reset, v.Published, v.Checkpoints, engine.Flags{}, snapshot)
		if beforeErr != nil || afterErr != nil {
			continue // predict says why
		}
		r.forgotten[v] = map[string]string{}
		for _, record := range before.Records() {
			if left := after.Record(record.Name()); left != nil {
				r.forgotten[v][record.Name()] = r.describeLoss(record, left)
			}
		}
	}
}

// describeLoss is, for example, "2d of usage, the peak of 900Mi, 3 OOM kills". It is empty if nothing is lost.
func (r *run) describeLoss(before, after *engine.Record) string {
	had, has := before.Seen(), after.Seen()
	var lost []string
	if had.Samples > 0 && has.Samples == 0 {
		lost = append(lost, units.Duration(had.Last.Sub(had.First))+" of usage")
	}
	if has.Peak < had.Peak {
		lost = append(lost, "the peak of "+units.Memory(had.Peak))
	}
	kills := 0
	for _, e := range before.Journal().Entries() {
		if at := e.Time.Unix(); e.Kind == journal.Killed && at >= r.reset.Since && at <= r.reset.Until {
			kills += e.Count
		}
	}
	if kills > 0 {
		lost = append(lost, units.Count(kills, "OOM kill"))
	}
	return strings.Join(lost, ", ")
}

// describeReset says for each container that loses something what that is, and where its target goes.
func (r *run) describeReset(v *load.VPA, plan *engine.Plan) (changes []change) {
	for _, name := range slices.Sorted(maps.Keys(r.forgotten[v])) {
		lost := r.forgotten[v][name]
		if lost == "" {
			continue
		}
		what := "forgets " + lost
		published, _ := engine.Find(v.Published, name)
		if c := plan.Container(name); c != nil && published.Target.Memory > 0 && c.Target != published.Target {
			what += "; " + view.Amounts(published.Target).To(view.Amounts(c.Target))
		}
		changes = append(changes, change{name, what})
	}
	return changes
}
