package explain

import (
	"cmp"
	"math"
	"time"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// account is all that is known of how one container was sized.
type account struct {
	sizing.Seen
	advised *engine.Container
	clock   time.Time // from which what is left of a term runs
}

func (c *Container) describe(r *engine.Record, advised *engine.Container, published engine.Published, now time.Time, overridden bool) {
	a := account{Seen: r.Seen(), advised: advised, clock: now}
	if age := now.Sub(a.Last); age >= 0 && age < time.Hour { // the checkpoint lags; after longer, samples have stopped
		a.clock = a.Last
	}
	if !a.Last.IsZero() {
		c.History = &History{From: a.First.UTC(), To: a.Last.UTC(), Samples: a.Samples, Hours: a.Hours, Adopted: r.Adopted()}
		c.History.StartSeen, c.History.TruePeakSeen = a.StartSeen, a.TruePeakSeen
	}
	if !a.LastKill.IsZero() {
		c.LastOOM = &Kill{Time: a.LastKill.UTC(), Level: a.LastKillLevel, Count: a.Kills}
	}
	c.Memory, c.CPU = a.resource(resource.Memory, published), a.resource(resource.CPU, published)

	switch {
	case published.Target == advised.Target && published.Uncapped == advised.Uncapped:
	case overridden:
		c.Notes = append(c.Notes, "These numbers follow the flags given here, so they differ from the published ones.")
	case r.Adopted():
		c.Notes = append(c.Notes, "These numbers differ from the published ones. The upstream recommender wrote this checkpoint, "+
			"and they are what rightsizer makes of it with default flags.")
	default:
		c.Notes = append(c.Notes, "These numbers differ from the published ones. The recommender has not yet written its latest status "+
			"or checkpoint, is not running, or sees caps that are not visible from here.")
	}
}

func numbers(kind resource.Kind, target, lower, upper, uncapped resource.Amounts) Numbers {
	return Numbers{Target: target.Get(kind), Lower: lower.Get(kind), Upper: upper.Get(kind), Uncapped: uncapped.Get(kind)}
}

func whole(amount float64) int64 { return int64(math.Round(amount)) }

func (a *account) ends(left time.Duration) time.Time {
	if left <= 0 {
		return time.Time{}
	}
	return a.clock.Add(left).UTC()
}

// resource is nil for one without data, or outside controlledResources.
func (a *account) resource(kind resource.Kind, published engine.Published) *Resource {
	c := a.advised
	unit, usage := "millicores", a.CPU
	if kind == resource.Memory {
		unit, usage = "bytes", a.Memory
	}
	r := &Resource{
		Kind: kind, Unit: unit, Request: c.Present.Request.Get(kind), Limit: c.Present.Limit.Get(kind),
		Numbers:   numbers(kind, c.Target, c.Lower, c.Upper, c.Uncapped),
		Published: numbers(kind, published.Target, published.Lower, published.Upper, published.Uncapped),
	}
	if r.Uncapped == 0 {
		return nil
	}
	size := func(s sizing.Size) Size { return Size{Request: s.Request.Get(kind), Limit: s.Limit.Get(kind)} }
	r.Declared, r.Running, r.AtTarget = size(c.Sizes.Declared), size(c.Sizes.Running), size(c.Sizes.Target)
	confidence := c.Confidence[kind]
	r.Confidence = Confidence{Level: confidence.Level, RestsOn: confidence.RestsOn.Names(), Unread: confidence.Unread.Names(), text: confidence.String()}
	if s := c.Scaling[kind]; s.HPA != nil {
		r.HPA = &HPA{Name: s.HPA.String(), Utilization: s.Utilization, SafeRequest: s.Safe, Idle: s.Idle}
	}
	total := 0.0
	for _, b := range usage.Buckets {
		total += b.Weight
	}
	if total > 0 {
		r.Usage = &Usage{
			Mean: whole(min(usage.Mean, usage.Max)),
			P50:  whole(usage.P50), P90: whole(usage.P90), P99: whole(usage.P99), Max: whole(usage.Max),
		}
		for _, b := range usage.Buckets {
			r.Histogram = append(r.Histogram, Bucket{From: b.Low, To: b.High, Share: b.Weight / total})
		}
	}
	a.addSteps(r)
	return r
}

// addSteps lists the steps that decided a resource, in their order.
func (a *account) addSteps(r *Resource) {
	need := &a.advised.Need
	term, binding := need.Steps.Term(r.Kind), need.Steps.Binding(r.Kind)
	r.reason = term.String()
	if binding.Reason != 0 {
		r.reason = binding.Name() + ", " + binding.String() + details(need, binding.Reason)
	}
	for _, step := range need.Steps {
		ends := cmp.Or(a.ends(step.Left), step.Until.UTC())
		switch farAway := step.Reason.IsCap() && step.Reason != sizing.MaxAllowed && step.Value > 2*r.Target; {
		case step.Resource != r.Kind, farAway:
		case step.Reason.IsTerm():
			r.Terms = append(r.Terms, Term{Kind: step.Reason.String(), Text: step.String(), Value: step.Value, Decides: step == term, Ends: ends})
		default:
			r.Steps = append(r.Steps, Step{Kind: step.Name(), Text: step.String() + details(need, step.Reason), Value: step.To, Binds: step == binding, Ends: ends})
		}
	}
}

// details adds what a step is measured from.
func details(need *sizing.Need, reason sizing.Reason) string {
	format := resource.Memory.Format
	switch {
	case reason == sizing.RolledBack:
		return ": the container " + engine.DescribeRollback(need.Rollback)
	case reason != sizing.Ceiling:
		return ""
	case !need.Declared.Known:
		return ", which is " + format(need.Ceiling.Anchor) + "; the template is unknown"
	}
	return ", which is " + format(need.Ceiling.Anchor) + "; " + format(need.Ceiling.Proven) + " is proven"
}
