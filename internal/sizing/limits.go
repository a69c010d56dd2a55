package sizing

import (
	"cmp"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

const (
	// NoLimit is the value of a bound that calls for no limit at all.
	NoLimit = maxAmount
	// mostScaled is how many times the declared limit a limit may become for its ratio's sake.
	mostScaled = 2
	// A CPU limit that must follow its request stays at startCPU, or at peakCPU times the peak, unless it declares less.
	startCPU, peakCPU = 1000, 2
)

// CPULimitRule is what may become of a CPU limit under guaranteed memory.
type CPULimitRule uint8

// The rules.
const (
	CPULimitLifted CPULimitRule = iota
	CPULimitRaised              // there must be one, and it may rise with demand
	CPULimitFixed
)

// Limits says who decides a container's limits, and how.
type Limits struct {
	// Policy is the one that is asked for. It is empty if the VPA's owner keeps the limits.
	Policy settings.Limits
	// Owned says that rightsizer can write them. Otherwise they stay, or follow their requests as Present.Ratio says.
	Owned bool
	// AdmittedRatio is the memory limit ÷ request with which upstream may admit a new pod, before an owned limit is corrected.
	AdmittedRatio float64
	CPU           CPULimitRule
	// MostCPU is how far throttling may raise the CPU limit.
	MostCPU int64
	// Kept says why the memory limit may not go below the declared one, as the rest of "because". It is empty if it may.
	Kept string
}

func (l *Limits) owned(policy settings.Limits) bool { return l.Owned && l.Policy == policy }

// addLimits adds the bounds on a limit, and those on a request that are there for its limit's sake.
func (h *History) addLimits(s *settings.Settings, p *Present, n *Need, r resource.Kind) {
	switch {
	case !p.Limits.Owned && p.Ratio[r] > 0:
		n.add(Bound{Reason: LimitScaled, Resource: r, PerRequest: p.Ratio[r]})
		h.addTiedFloors(s, p, n, r)
	case !p.Limits.Owned && p.Limit.Get(r) > 0:
		n.add(Bound{Reason: LimitKept, Resource: r, Value: p.Limit.Get(r)})
	case !p.Limits.Owned:
	case r == resource.CPU:
		h.addCPULimit(s, p, n)
	case p.Limits.Policy == settings.Template:
		h.addTemplateLimit(s, p, n)
	case p.Limits.Policy == settings.Ratio:
		h.addRatioLimit(s, p, n)
	case p.Manifest:
		n.add(Bound{Reason: LimitIsEqual, Resource: r, PerRequest: 1})
	default:
		h.addGuaranteedLimit(s, p, n)
	}
	if r == resource.Memory && p.Manifest {
		h.addManifestFloors(s, p, n)
	}
}

// addTiedFloors keeps a request high enough for a limit that follows it.
func (h *History) addTiedFloors(s *settings.Settings, p *Present, n *Need, r resource.Kind) {
	atLeast := func(reason Reason, limit int64) {
		if limit > 0 {
			n.add(Bound{Reason: reason, Resource: r, Value: resource.RoundUp(p.requestFor(r, limit), s.Of(r).Step)})
		}
	}
	declared := h.declared.Limit.Get(r)
	if r == resource.Memory && n.Trial.Harm != 0 && !p.Manifest && !p.raisesLimitAlone(n.Trial) {
		reason := TrialFailed
		if n.Trial.Harm == LimitRefused {
			reason = ShrinkRefused
		}
		atLeast(reason, min(n.Trial.Least, cmp.Or(declared, p.Limit.Memory)))
	}
	if p.Limits.Policy == settings.Template {
		atLeast(TemplateLimit, declared)
	}
	if r == resource.CPU && !s.Advisory {
		atLeast(StartCPU, min(declared, h.tiedCPULimit(p)))
		if n.Throttling.InWindow > 0 {
			atLeast(Throttled, declared)
		}
	}
}

// tiedCPULimit returns the least CPU limit that hides no demand. One that binds shows nothing of how much is missing.
func (h *History) tiedCPULimit(p *Present) int64 {
	peak := h.cpu.histogram.Quantile(1)
	if p.Limit.CPU > 0 && peak >= fullShare*float64(p.Limit.CPU) {
		return NoLimit
	}
	// It moves in steps of a quarter, so that each new peak resizes no pod.
	limit := float64(startCPU)
	for limit < peakCPU*peak {
		limit *= 1.25
	}
	return resource.Ceil(limit)
}

func (h *History) addCPULimit(s *settings.Settings, p *Present, n *Need) {
	const cpu = resource.CPU
	declared, pinned := h.declared.Limit.CPU, s.Pin() == settings.PinDeclared
	if declared == 0 && p.Manifest {
		declared = p.Limit.CPU
	}
	if declared == 0 || p.Limits.Policy == settings.Guaranteed && p.Limits.CPU == CPULimitLifted && !pinned {
		return
	}
	n.add(Bound{Reason: LimitDeclared, Resource: cpu, Value: declared, PerRequest: 1})
	if pinned || p.Limits.Policy == settings.Template {
		return
	}
	if n.Throttling.InWindow > 0 && p.Limits.CPU != CPULimitFixed {
		n.add(n.throttledLimit(p))
	}
	if p.Manifest {
		return
	}
	if p.Limits.Policy == settings.Ratio && h.declared.Request.CPU > 0 {
		n.add(Bound{Reason: LimitScaled, Resource: cpu, PerRequest: float64(declared) / float64(h.declared.Request.CPU)})
	}
	if p.Limits.CPU != CPULimitFixed {
		n.add(Bound{Reason: LimitNeed, Resource: cpu, Value: resource.Ceil(h.cpu.histogram.Quantile(0.99) * cpuLimitHeadroom)})
	}
}

// declaredLimit is a floor at the declared memory limit, which may be none.
func (h *History) declaredLimit(because string) Bound {
	return Bound{Reason: LimitDeclared, Resource: resource.Memory, Value: cmp.Or(h.declared.Limit.Memory, NoLimit), Detail: because}
}

// wholeNeed is a floor under the memory limit. A limit takes no room on a node, so of all the caps only the ceiling holds it.
func (h *History) wholeNeed(s *settings.Settings) Bound {
	need := h.ceiling.granted
	if _, most := s.Allowed(); most.Memory > 0 {
		need = min(need, max(most.Memory, cmp.Or(h.declared.Limit.Memory, NoLimit)))
	}
	return Bound{Reason: LimitNeed, Resource: resource.Memory, Value: need, PerRequest: 1}
}

func (h *History) addTemplateLimit(s *settings.Settings, p *Present, n *Need) {
	const memory = resource.Memory
	n.add(h.declaredLimit("the setting limits is template"))
	n.add(h.wholeNeed(s))
	usual := n.Steps.Find(memory, Percentile)
	if usual.Reason == 0 {
		return
	}
	usual.To = max(usual.Value, n.Steps.Find(memory, PodFloor).Value)
	request := usage{held: held{target: h.usual}}
	request.move(&s.Memory, &usual, h.memoryBand(s, p, n))
	if restarts(s, p) && h.usual > 0 && request.held.target > max(h.usual, p.Request.Memory) { // one restart must do, as in moveMemory
		request.held.target = max(request.held.target, min(h.memory.held.target, scale(p.Request.Memory, secondRaise)))
	}
	h.usual = request.held.target
	n.add(Bound{Reason: Usual, Resource: memory, Value: h.usual})
}

func (h *History) addRatioLimit(s *settings.Settings, p *Present, n *Need) {
	const memory = resource.Memory
	declared := h.declared.Limit.Memory
	if p.Ratio[memory] == 0 || declared == 0 {
		n.add(Bound{Reason: LimitKept, Resource: memory, Value: p.Limit.Memory})
		return
	}
	n.add(Bound{Reason: LimitScaled, Resource: memory, PerRequest: p.Ratio[memory]})
	n.add(Bound{Reason: LimitExcess, Resource: memory, Value: mostScaled * declared, PerRequest: 1})
	if s.Pin() == settings.PinDeclared {
		n.add(Bound{Reason: LimitExcess, Resource: memory, Value: max(declared, h.ceiling.granted), PerRequest: 1})
	}
	if !p.Manifest {
		n.add(h.wholeNeed(s))
	}
	h.addTiedFloors(s, p, n, memory)
	// Unless the request went back too, another trial would free nothing, and so this floor stays.
	if failed := h.FailedTrial(); failed.Harm != 0 && !p.Manifest && (n.Trial.Harm != 0 || !h.trial.sizedAtStart) {
		n.add(Bound{Reason: LimitTried, Resource: memory, Value: min(failed.Least, declared)})
	}
}

// raisesLimitAlone reports whether it is enough to give each pod its limit back, once admission has scaled that with the lower request.
func (p *Present) raisesLimitAlone(t Trial) bool {
	return p.Limits.Owned && !t.SizedAtStart
}

func (h *History) addGuaranteedLimit(s *settings.Settings, p *Present, n *Need) {
	const memory = resource.Memory
	n.add(Bound{Reason: LimitIsEqual, Resource: memory, PerRequest: 1})
	n.add(h.wholeNeed(s))
	if least := min(n.Rollback.Least.Memory, h.declared.Limit.Memory); n.Rollback.State == Floored && least > 0 { // a cap may hold the request below it
		n.add(Bound{Reason: LimitNeed, Resource: memory, Value: least})
	}
	if because := h.whyDeclaredLimit(s, p, n); because != "" {
		n.add(h.declaredLimit(because))
	}
	if n.Trial.Harm != 0 {
		n.add(Bound{Reason: LimitTried, Resource: memory, Value: min(n.Trial.Least, h.declaredLimit("").Value), Until: n.Trial.Until})
	}
}

// whyDeclaredLimit says why a memory limit may not be below the declared one now, or is empty.
func (h *History) whyDeclaredLimit(s *settings.Settings, p *Present, n *Need) string {
	unlimited := h.declared.Limit.Memory == 0
	switch {
	case s.Pin() == settings.PinDeclared:
		return "it is pinned there"
	case n.Rollback.State >= Waiting:
		return "it has failed"
	case !n.Warm[resource.Memory]:
		return "it is warming up"
	case s.Memory.NeverShrink:
		return "never-shrink is set"
	case h.templateRose[resource.Memory] > 0 && h.left(h.templateRose[resource.Memory], raiseLasts) > 0:
		return "the template has just raised it"
	case p.Runtime.WantsRestart() && (unlimited || p.Runtime.FillsLimit() || p.Runtime.Kind == kuberules.Go):
		return "its runtime sizes itself by the limit that it starts with"
	case unlimited && n.Steps.Before(resource.Memory, Ceiling) > h.ceiling.granted:
		return "it needs more than its ceiling"
	}
	return p.Limits.Kept
}

// brakeLimit keeps a memory limit from falling while a brake holds. Pods that have less keep what they have.
func (h *History) brakeLimit(s *settings.Settings, p *Present, n *Need) {
	const memory = resource.Memory
	if !p.Limits.owned(settings.Guaranteed) || p.Manifest || s.Advisory {
		return
	}
	b := Bound{Reason: LimitBraked, Resource: memory, Value: cmp.Or(p.Limit.Memory, NoLimit)}
	switch window := n.Steps.Find(memory, ShrinkWindow); {
	case s.Pin() == settings.PinCurrent:
		b.Detail = "pin current"
	case window.Value > 0:
		b.Detail, b.Until = ShrinkWindow.String(), window.Until
	case s.MaxShrinkPerDay() < 1:
		b.Detail, b.Value = MaxShrink.String(), h.dailyLimit(s, p)
	default:
		return
	}
	n.add(b)
}

// dailyLimit returns the least memory limit that max-shrink-per-day allows.
func (h *History) dailyLimit(s *settings.Settings, p *Present) int64 {
	from := p.Limit.Memory
	if t := h.trial; t != nil {
		if t.began.at > 0 && h.left(t.began.at, day) > 0 {
			return t.began.value
		}
		from = cmp.Or(t.accepted, from)
	}
	return resource.RoundUp(scale(from, 1-s.MaxShrinkPerDay()), s.Memory.Step)
}
