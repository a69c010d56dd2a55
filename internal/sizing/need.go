package sizing

import (
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// Present is what the container's pods are like now.
type Present struct {
	// Containers is how many share the pod's floor.
	Containers int
	// Request is the largest among the pods without start-up boost, else the template's. Limit goes with it.
	Request, Limit resource.Amounts
	// Ratio is the limit ÷ request that an update keeps. It is 0 for a limit that stays as it is, or is absent.
	Ratio [resource.Kinds]float64
	// LimitScales says that controlledValues is not RequestsOnly.
	LimitScales bool
	Limits      Limits
	// Manifest says that the size is to be written into the template, where the memory request becomes the limit too.
	Manifest bool
	CronJob  bool
	Runtime  kuberules.Runtime
	// Volumes is the size of the memory-backed emptyDirs that it writes to.
	Volumes int64
	// Cache is set only for a manifest.
	Cache Cache
	// InPlace says that it is resized while it runs, and Restarts that resizing its memory restarts it.
	InPlace, Restarts bool
	// Loading keeps warm-up from ending while older history is still on its way.
	Loading bool
}

// Need is a container's size with the steps that lead to it. Advance gives those that come from its history
// and its settings, and Add takes those of the cluster. A resource is zero if it has no data or is not controlled.
type Need struct {
	Size  Size
	Steps Steps
	// Uncapped is the largest term, held.
	Uncapped resource.Amounts
	// KillFloor is the memory that OOM kills alone call for; 0 if none counts.
	KillFloor int64
	// KillLevel is the highest level of a kill within the last day; 0 if there was none.
	KillLevel int64
	// Warm says for which resources warm-up is over, and LowConfidence that for some it is not.
	Warm          [resource.Kinds]bool
	LowConfidence bool
	Growth        Growth
	Declared      Declared
	Ceiling       MemoryCeiling
	Rollback      Rollback
	Trial         Trial
	Throttling    Throttling

	held [resource.Kinds]held
}

// Add takes in bounds, and decides again.
func (n *Need) Add(bounds ...Bound) {
	for _, b := range bounds {
		n.add(b)
	}
	n.Size = Decide(n.Steps)
}

func (n *Need) add(b Bound) { n.Steps = append(n.Steps, Step{Bound: b}) }

// Advance applies the rule and remembers the result, from which hysteresis goes on. Without new data it gives the same again.
// The steps are written over room, which may be nil.
func (h *History) Advance(s *settings.Settings, p Present, room Steps) Need {
	before := h.advanced()
	if h.digest != 0 && h.digest != s.Digest {
		h.cpu.held, h.memory.held = held{highest: h.cpu.held.highest}, held{highest: h.memory.held.highest}
		h.restored, h.usual = mark{}, 0
	}
	p.Request, p.Limit = inRange(p.Request), inRange(p.Limit)
	n := Need{Steps: room[:0], Growth: h.growth(s, &p), Declared: h.declared, Rollback: h.judge(s, &p), Trial: h.Trial()}
	n.Throttling = h.Throttling(s)
	if p.Manifest {
		n.Trial = h.FailedTrial()
	}

	h.addTerms(s, &p, &n)
	if len(n.Steps) > 0 {
		h.digest = s.Digest
	}
	h.hold(s, &p, &n)
	if n.Uncapped.Memory > 0 {
		h.addProgram(s, &p, &n)
		h.addCeiling(s, &p, &n)
	}
	for r := range resource.Kinds {
		if n.Uncapped.Get(r) > 0 {
			h.addSafety(s, &p, &n, r)
			n.addAllowed(s, r)
			h.addLimits(s, &p, &n, r)
		}
	}
	n.Add()

	if n.Uncapped == (resource.Amounts{}) {
		n.LowConfidence = s.WarmUpSeconds > 0 && h.Empty()
	}
	if h.advanced() != before {
		h.replaced.cpu.replace(before.cpu.target, h.cpu.held.target)
		h.replaced.memory.replace(before.memory.target, h.memory.held.target)
		h.revision++
	}
	return n
}

// advanced is the state by which a change in Advance shows.
type advanced struct {
	cpu, memory held
	usual       int64
	digest      uint32
	ceiling     ceiling
}

func (h *History) advanced() advanced {
	return advanced{cpu: h.cpu.held, memory: h.memory.held, usual: h.usual, digest: h.digest, ceiling: h.ceiling}
}

// addAllowed adds the VPA's own bounds.
func (n *Need) addAllowed(s *settings.Settings, r resource.Kind) {
	least, most := s.Allowed()
	if least.Get(r) > 0 {
		n.add(Bound{Reason: MinAllowed, Resource: r, Value: least.Get(r)})
	}
	if most.Get(r) > 0 {
		n.add(Bound{Reason: MaxAllowed, Resource: r, Value: most.Get(r)})
	}
}

// DropBump takes memory to what it will be once an OOM bump has ended.
func (n *Need) DropBump(s *settings.Settings) {
	if n.Steps.Term(resource.Memory).Reason != OOMBump {
		return
	}
	var lasting int64
	for _, step := range n.Steps {
		if step.Resource == resource.Memory && step.Reason.IsTerm() && step.Reason != OOMBump {
			lasting = max(lasting, step.Value)
		}
	}
	n.Add(Bound{Reason: Lasting, Resource: resource.Memory, Value: resource.RoundUp(lasting, s.Memory.Step)})
}
