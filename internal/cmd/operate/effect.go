package operate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/view"
)

// effect is what comes of an action for one workload.
type effect struct {
	vpa *load.VPA
	// withoutVPA says that vpa only stands in for one, so that nobody but this command acts on the pods.
	withoutVPA bool
	changes    []change
	updates    view.Pods // by the updater
	warnings   []warning
	pending    bool // the recommender has not acted yet
	unknown    bool // whether it has cannot be told
	overruled  bool // another pin is in force
	// Of the pods below their declared size, others will restore some, this command resizes some, and the rest are stuck.
	restoring, resizing, stuck int
	// shrinking counts the pods whose growth has yet to be taken back. That may free what another workload lacksRoom for.
	shrinking int
	lacksRoom bool
	resizes   []engine.Resize // that are due now
	growths   []growth
}

func (e *effect) below() int { return e.restoring + e.resizing + e.stuck }

// change is what happens to one container.
type change struct{ container, what string }

// warning is the same for all workloads with one cause. Only the command differs.
type warning struct{ text, command string }

func (e *effect) warn(text, command string) {
	if w := (warning{text, command}); !slices.Contains(e.warnings, w) {
		e.warnings = append(e.warnings, w)
	}
}

// predict runs the engine on the VPA as it is annotated now.
func (r *run) predict(v *load.VPA, withoutVPA bool, now time.Time) *effect {
	s, e := r.scope, &effect{vpa: v, withoutVPA: withoutVPA}
	vpa, published, snapshot := v.VerticalPodAutoscaler, v.Published, s.Snapshot(v, now)
	snapshot.Room = &r.room
	if withoutVPA {
		vpa, published = engine.DefaultVPA(v.Ref(), vpav1.UpdateModeOff), nil
		vpa.Annotations = map[string]string{settings.PinAnnotation: string(r.pin)}
	}
	opened, err := engine.Open(vpa, published, v.Checkpoints, engine.Flags{}, snapshot)
	if v.Err != nil || err != nil {
		e.unknown, e.stuck = true, 1
		e.warn(fmt.Sprintf("No recommender acts on the VPA until it is fixed: %v.", cmp.Or(v.Err, err)), "")
		return e
	}
	if !withoutVPA {
		e.pending = opened.Pending || len(v.Status.Conditions) == 0
		r.checkSettings(e, opened)
	}
	if s.HistoryErr != nil && !withoutVPA {
		e.unknown = r.resets() // a reset shows only in the checkpoints
		e.stuck++
		return e
	}
	if r.undoes() {
		r.predictUndo(e, opened, snapshot)
		return e
	}
	plan := opened.Plan(snapshot, kuberules.Mode(vpa))
	for _, p := range plan.Pods {
		e.updates.Add(p.Outcome)
	}
	if r.resets() {
		e.changes = r.describeReset(v, &plan)
	} else if e.updates.Updated() > 0 {
		e.changes = describeMoves(&plan)
	}
	return e
}

func describeMoves(plan *engine.Plan) (changes []change) {
	for _, c := range plan.Containers {
		if running := c.Sizes.Running.Request; c.Target.Or(running) != running {
			changes = append(changes, change{c.Name, view.Amounts(running).To(view.Amounts(c.Target))})
		}
	}
	return changes
}

// checkSettings names bad annotations for a reset, and otherwise finds a pin at another level that the action could not lift.
func (r *run) checkSettings(e *effect, opened *engine.Opened) {
	if r.resets() {
		for _, err := range opened.SettingErrors() {
			e.warn("A bad value is ignored: "+err.Error()+".", "")
		}
		return
	}
	for _, record := range opened.Records() {
		pin := record.Settings().Pin()
		if !record.Sized() || r.satisfiedBy(pin) {
			continue
		}
		origins := opened.Origins(record.Name())
		from := origins[slices.IndexFunc(origins, func(o settings.Origin) bool { return o.Name == "pin" })].From
		if from == "flag" {
			from = "recommender's flag --pin"
		}
		e.overruled = true
		e.warn(fmt.Sprintf("The %s still pins it at its %s size. Remove that, or exempt the VPA.", from, pin),
			fmt.Sprintf("kubectl -n %s annotate vpa %s %s=%s", e.vpa.Namespace, e.vpa.Name, settings.PinAnnotation, settings.PinNone))
	}
}
