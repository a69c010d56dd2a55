package controller

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/controller/writer"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/standing"
)

// room is the memory that one VPA after another is evaluated in. Nothing may point into it afterwards.
type room struct {
	engine   engine.Room
	workload cluster.Workload
	snapshot engine.Snapshot
}

func (c *Controller) snapshot(v *served.VPA, w *cluster.Workload) engine.Snapshot {
	s := feed.Snapshot(w, c.rules, c.Clock.Now())
	s.Claims, s.Loading = &c.claims, c.Backfill != nil && c.Backfill.Loading(v)
	s.Created, s.Preferred = v.Created, engine.Preferred(v.Engine.VPA(), c.VPAs.Rivals(v))
	s.MayResize, s.SetsValues = c.mayResize(), v.SetsValues && c.Modes != nil
	if c.Modes != nil {
		s.Mode = c.Modes.SizeFor(v)
	}
	return s
}

// evaluate works out the status of a VPA, whose lock must be held, and queues whatever
// has to be written. urgent says that a failed container is waiting for it.
func (c *Controller) evaluate(v *served.VPA, urgent bool) {
	c.evaluateWorkload(v, c.Workloads.Workload(v.Target), urgent)
}

func (c *Controller) evaluateWorkload(v *served.VPA, workload cluster.Workload, urgent bool) {
	r, _ := c.rooms.Get().(*room)
	if r == nil {
		r = &room{}
	}
	defer c.rooms.Put(r)
	r.workload = workload
	w, s := &r.workload, &r.snapshot
	if w.OwnerUnknown {
		c.lookups.Add(lookup{kind: ownerLookup, vpa: v})
	}
	result := engine.Result{Status: v.Found.Containers} // which a VPA that cannot be read keeps
	if v.SpecProblem == "" {
		*s = c.snapshot(v, w)
		s.Room = &r.engine
		result = v.Engine.Advance(s)
		v.Freed = standing.Freed(v.Engine.VPA(), c.VPAs.Rivals(v), s)
	}
	c.queueResizes(v, result.Resizes)
	if result.ResizeDueIn > 0 {
		c.followUp(v, result.ResizeDueIn)
	}
	v.Pods, v.Stuck = int32(len(w.Pods)), result.StuckResizes
	v.SetSizes(result.Containers)
	if !slices.ContainsFunc(w.Pods, func(p *kuberules.Pod) bool { return p.Phase == corev1.PodRunning }) {
		v.Silent = 0
	}

	sourceProblem := ptr.Deref(c.sourceProblem.Load(), "")
	conditions := slices.Concat(ownConditions(v, w, len(result.Status) > 0, sourceProblem), result.Conditions)
	conditions = append(conditions, c.checkSettings(v, w, &result)...)
	if c.Backfill != nil {
		conditions = append(conditions, c.Backfill.Plan(v, w, sourceProblem != "" || v.Silent > silentPasses)...)
	}
	want := &served.Status{Generation: v.Engine.VPA().Generation, Containers: result.Status, Conditions: dated(conditions, v.Latest(), c.Clock.Now())}
	c.noteMoves(v, result.Changes)
	if v.Want == nil || !v.Want.Equal(want) {
		if v.Want != nil && !sameAdvice(v.Want, want) { // the commands work it out from the checkpoints
			c.Writer.Save(v, engine.NewSamples)
		}
		for i := range want.Conditions { // most VPAs say the same
			want.Conditions[i].Message = kuberules.Intern(want.Conditions[i].Message)
		}
		v.Want, v.Events = want, news(v, &result, conditions)
	}
	c.Writer.Sync(v, urgent)
	if c.Evict != nil {
		c.Evict(v, stuckPods(result.Evict, w.Failures))
	}
}

// sameAdvice reports whether two statuses have the same numbers, and are both past warm-up or both not.
func sameAdvice(a, b *served.Status) bool {
	return slices.Equal(a.Containers, b.Containers) && a.Is(vpav1.LowConfidence) == b.Is(vpav1.LowConfidence)
}

// noteMoves logs the changes that will move pods, and leaves their event for the writer.
func (c *Controller) noteMoves(v *served.VPA, changes []engine.Change) {
	const mostWaiting = 20 // while the API server takes no writes
	if len(changes) == 0 {
		return
	}
	phrases := make([]string, len(changes))
	for i, change := range changes {
		phrases[i] = change.String()
	}
	move := served.Move{Time: c.Clock.Now(), Message: strings.Join(phrases, "; ")}
	klog.InfoS("A new target will move pods", "vpa", v.Key, "workload", v.Target.String(), "change", move.Message)
	c.Metrics.Moved()
	v.Moves = append(v.Moves[max(len(v.Moves)+1-mostWaiting, 0):], move)
}

// dated gives each condition the time at which its status last changed.
func dated(conditions []engine.Condition, before *served.Status, now time.Time) []served.Condition {
	all := make([]served.Condition, len(conditions))
	for i, c := range conditions {
		// JSON would change invalid text, and the status would then never read as written.
		all[i] = served.Condition{Type: c.Type, Status: c.Status, Reason: c.Reason, Message: strings.ToValidUTF8(c.Message, "?"), Since: now.Unix()}
		if old := before.Condition(c.Type); old.Status == c.Status && old.Since > 0 {
			all[i].Since = old.Since
		}
	}
	return all
}

// news lists the events that the wanted status calls for. Taking over a VPA is not news, or a migration would begin with an event for each.
func news(v *served.VPA, result *engine.Result, conditions []engine.Condition) (events []served.Event) {
	takingOver := v.Engine.Adopted() && !v.Written
	for _, c := range conditions {
		before := v.Found.Condition(c.Type)
		// A rollback is news when it is decided, and not again when it comes into force.
		fresh := before.Reason != c.Reason || before.Status != c.Status && c.Type != engine.RolledBack
		if c.Type == invalidSettings && before.Message != c.Message || c.Warn && fresh && !takingOver {
			events = append(events, served.Event{Type: corev1.EventTypeWarning, Reason: c.Reason, Message: c.Message, Condition: c.Type})
		}
	}
	var changes []string
	for i := range result.Containers {
		c := &result.Containers[i]
		before, ok := engine.Find(v.Found.Containers, c.Name)
		if !ok || before.Target == c.Target || takingOver || len(v.Moves) > 0 { // a move has its own event
			continue
		}
		change := engine.Change{Container: c.Name}
		change.Why[resource.CPU], change.Why[resource.Memory] = c.Reason(resource.CPU), c.Reason(resource.Memory)
		change.From, change.To = before.Target, c.Target
		changes = append(changes, change.String())
	}
	if len(changes) > 0 {
		events = append(events, served.Event{Type: corev1.EventTypeNormal, Reason: writer.TargetChanged, Message: strings.Join(changes, "; ")})
	}
	return events
}
