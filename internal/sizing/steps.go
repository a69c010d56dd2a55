package sizing

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
)

// Steps are the one account of why a container has its size.
type Steps []Step

// Moved reports whether the step changed the size. A pin or an HPA that agrees with it counts too, since it would not let it move.
func (s *Step) Moved() bool {
	return s.From != s.To || s.To == s.Value && s.To > 0 && (s.Reason == Pin || s.Reason == HPASafe || s.Reason == LimitRangeRule)
}

// last returns the last step that moved a resource and passes a test, or the zero Step.
func (steps Steps) last(r resource.Kind, wanted func(Reason) bool) Step {
	for i := range slices.Backward(steps) {
		if s := &steps[i]; s.Resource == r && wanted(s.Reason) && s.Moved() {
			return *s
		}
	}
	return Step{}
}

// Term returns the term that decides a resource's need, or the zero Step.
func (steps Steps) Term(r resource.Kind) Step { return steps.last(r, Reason.IsTerm) }

// Binding returns the step that last moved a request away from the uncapped one, or the zero Step.
func (steps Steps) Binding(r resource.Kind) Step {
	return steps.last(r, func(reason Reason) bool { return reason > Held && !reason.OfLimit() })
}

// Limit returns the step that decides a resource's limit, or the zero Step.
func (steps Steps) Limit(r resource.Kind) Step { return steps.last(r, Reason.OfLimit) }

// Find returns a resource's step with a reason, or the zero Step.
func (steps Steps) Find(r resource.Kind, reason Reason) Step {
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.Resource == r && s.Reason == reason }); i >= 0 {
		return steps[i]
	}
	return Step{}
}

// Before returns a request as it stands when its turn comes to a reason.
func (steps Steps) Before(r resource.Kind, reason Reason) (request int64) {
	for i := range steps {
		if s := &steps[i]; s.Resource == r && s.Reason < reason && !s.Reason.OfLimit() {
			request = s.To
		}
	}
	return request
}

// Why says in a line how a request comes about. The last number in it is the request. Its numbers move with every sample.
func (steps Steps) Why(r resource.Kind) string {
	term, last := steps.Term(r), steps.Binding(r)
	if last.Reason == 0 {
		last = steps.Find(r, Held)
	}
	switch {
	case last.Reason == 0:
		return "no data"
	case term.Reason == 0:
		return last.String()
	case last.Reason == Held && r.Format(resource.RoundUp(term.To, unit(r))) == r.Format(last.To):
		return term.String()
	}
	if float64(term.To)-term.Base < 1 && term.Reason != CPULimit { // nothing was added
		return term.String() + "; " + last.String()
	}
	return term.String() + " = " + r.Format(resource.RoundUp(term.To, unit(r))) + "; " + last.String()
}

// Name returns the kind of step that explain shows.
func (s *Step) Name() string {
	if s.Moved() && s.To == 0 {
		return "omitted"
	}
	return s.Reason.String()
}

// String gives a term's sum, as in "p99 of usage 500Mi + 20%", and for another step what it does and why.
func (s Step) String() string {
	format := s.Resource.Format
	switch {
	case s.Reason.IsTerm():
		return s.sum()
	case s.Reason == Held:
		return "kept at " + format(s.To) + " until " + s.release()
	case s.Reason.OfLimit() && s.To == NoLimit:
		return "no limit, by " + s.Cause()
	case s.Reason.OfLimit() && s.Moved():
		return "the limit is " + format(s.To) + ", by " + s.Cause()
	case s.Reason.OfLimit():
		return "the limit stays " + format(s.To) + " under " + s.Cause()
	case s.Moved() && s.To == 0:
		return "left out because of " + s.Cause()
	case s.Moved():
		return "held at " + format(s.To) + " by " + s.Cause()
	case s.Value == 0:
		return "not held by " + s.Cause()
	case s.Reason.IsCap():
		return "at most " + format(s.Value) + " under " + s.Cause()
	}
	return "at least " + format(s.Value) + " under " + s.Cause()
}

func (b *Bound) sum() string {
	format := b.Resource.Format
	base := format(resource.Ceil(b.Base))
	var plus string
	if b.figures.margin > 0 {
		plus = " + " + percent(b.figures.margin) + "%"
	} else if extra := float64(b.Value) - b.Base; extra >= 1 {
		plus = " + " + format(int64(math.Round(extra)))
	}
	switch b.Reason {
	case Percentile:
		return "p" + percent(b.figures.percentile) + " of usage " + base + plus
	case Peak:
		return "peak usage " + base + plus
	case OOMFloor:
		return "OOM kill at " + base + plus
	case OOMBump:
		return "recent OOM kill at " + base + plus
	case Restored:
		return "target of " + base + " published before a restart"
	case CPULimit:
		return fmt.Sprintf("(p99 of usage %s + 15%%) ÷ %.3g, the CPU limit's ratio to the request", base, b.PerRequest)
	default:
		return "share of the pod's minimum, " + base
	}
}

func percent(share float32) string { return strconv.FormatFloat(float64(share)*100, 'g', 6, 64) }

// release says what ends hysteresis.
func (b *Bound) release() string {
	edge := func(share float32) string {
		return b.Resource.Format(int64(math.Round(float64(b.Value) * float64(share))))
	}
	switch f := b.figures; {
	case f.rise == 0:
		return "it nears its limit, since the last raise has just restarted it"
	case f.fall == 0:
		return "the need rises above " + edge(f.rise) + ", or for a day after the raise that restarted it"
	default:
		return "the need falls below " + edge(f.fall) + " or rises above " + edge(f.rise)
	}
}

// Cause names what is behind a bound, as the rest of "held by". It holds no number that moves with each sample.
func (b *Bound) Cause() string {
	base := b.Resource.Format(int64(b.Base))
	switch b.Reason {
	case NotRaised:
		return "its ample limit, since a target would also bind a release that declares more"
	case Lasting:
		return "what is left once the OOM bump has ended"
	case FollowsLimit:
		return "the JVM's MaxRAMPercentage, under which usage follows the limit and only an OOM kill raises the target"
	case DeclaredHeap:
		return "the declared heap of " + base + " and the overhead of " + b.Detail
	case GoMemLimit:
		return "a GOMEMLIMIT that is read from the limit only at start"
	case MemoryVolume:
		return "room for " + base + " more in memory-backed emptyDirs"
	case Ceiling:
		return "the ceiling over its declared or proven size"
	case LimitCeiling:
		return "the ceiling over its limit, which keeps its ratio to the request"
	case HPASafe:
		return "the request that is safe under " + b.Detail
	case RolledBack:
		return "a rollback after failures below its declared size"
	case TemplateRaised:
		return "the template, which was raised within the last day"
	case StartCPU:
		return "its CPU limit, which follows the request and must still cover a start and its peak"
	case Throttled:
		return "throttling below its declared CPU limit, since the limit follows the request"
	case LimitThrottled:
		return "throttling at a limit of " + base
	case LimitCache:
		return "the " + base + " that it uses with a file cache that was read from disk"
	case Usual:
		return "the setting limits=template, under which only the limit covers peaks and kills"
	case TrialFailed:
		return "a lower memory limit that did harm, since its limit follows the request"
	case SizedByLimit:
		return "a working set that fell when it started under a limit of " + base + ", as that of a heap does"
	case TemplateLimit:
		return "the setting limits=template, since its limit follows the request"
	case WholeCores:
		return "its whole cores, which may be pinned to a Guaranteed pod"
	case SharedCores:
		return "its class Guaranteed, in which whole cores may be pinned and then cannot be resized"
	case Placeholder:
		return "its negative priority, with which a pause pod holds room on purpose"
	case LimitExcess:
		return "twice the declared limit, or the request if that is more"
	case LimitNeed:
		return "its whole need"
	case LimitDeclared:
		return strings.TrimSuffix("the template's, because "+b.Detail, ", because ")
	case LimitTried:
		return "a lower one that did harm"
	case Takeover:
		return "the upstream recommender's last target, for a day"
	case NeverShrink:
		return "never-shrink"
	case WarmUp:
		return "warm-up, with " + units.Count(int(b.Base), "hour") + " of history so far"
	case Undone, Pin:
		return "pin " + b.Detail
	case ShrinkWindow, MaxShrink, MinAllowed, MaxAllowed:
		return b.Reason.String()
	case ShrinkRefused:
		return "a lower memory limit that the kubelet refused, since its limit follows the request"
	case StaleCgroup:
		return "a raise that makes the kubelet update a stale pod cgroup"
	case NoWayBack:
		return "its limit, which nothing could raise again"
	case LeftToTemplate:
		return "the lack of a way back: pods keep the template's size, and a new release gets what it declares"
	case PodRefused:
		return "the refusal to create a larger pod, as under a full ResourceQuota"
	case UpdatesFail:
		return "evictions whose successors came without the target"
	case LimitRangeMin, LimitRangeMax, LimitRangeRule:
		return "the namespace's LimitRange"
	case Autopilot:
		return "GKE Autopilot's smallest pod and its ratio of CPU to memory"
	case PodResources:
		return "the pod-level resources"
	case Quota:
		return "ResourceQuota " + b.Detail
	case BoostEnd:
		return "the declared request, which is published so that the start-up boost can end"
	case LimitKept:
		return "the limit that it has now"
	case LimitScaled:
		return fmt.Sprintf("its ratio to the request, %.3g", b.PerRequest)
	case LimitIsEqual:
		return "its request, for guaranteed memory"
	default:
		return b.Detail
	}
}
