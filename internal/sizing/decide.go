// Package sizing is the sizing rule. It turns one container's usage, failures and settings into bounds, and Decide
// turns bounds into a size. It has no I/O, clock or client, and nothing in it locks. Time is the samples' own.
//
// This file has the whole order of the rule.
package sizing

import (
	"cmp"
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// Reason is why a size is bounded. Bounds are applied in the order of their reasons, so a later one wins.
type Reason uint8

// The need is the largest of these terms, held still. That is uncappedTarget.
const (
	_          Reason = iota
	Percentile        // usage, with a margin
	Peak              // the highest usage of the window, with headroom
	OOMFloor          // an OOM kill of the window
	OOMBump           // an OOM kill of the last hours
	Restored          // what was published before a restart that lost the evidence for it
	CPULimit          // a CPU limit that follows the request must leave demand room to show
	PodFloor          // the least that a pod gets
	Held              // hysteresis and rounding

	NotRaised // a target would also be that of a release that declares more, and nothing could correct it

	// What the program needs beyond its usage. It all falls under the ceiling.

	Lasting      // a template outlasts an OOM bump
	FollowsLimit // the usage of a heap that fills any limit says nothing
	DeclaredHeap // a heap may be larger than what it has touched
	GoMemLimit   // GOMEMLIMIT is read only at start
	DefaultHeap  // a heap that is a share of the limit shrinks with it
	MemoryVolume // files in memory count against the limit

	// The ceiling ends every loop in which more memory invites more usage.

	Ceiling      // a multiple of a size that rightsizer did not cause
	LimitCeiling // the same for a limit that follows the request

	// Under the policy template only the limit covers peaks and kills.

	Usual // the percentile, held

	// An HPA divides usage by the request.

	HPASafe    // the request that leaves the HPA its room
	HPALeftOut // no request at all, or the two would chase each other

	// Safety: no pod is worse off than under its template.

	RolledBack     // it has failed below its declared size
	TemplateRaised // a release that asks for more gets it
	TrialFailed    // a lower limit did harm, and the limit follows the request
	SizedByLimit   // its working set fell when it started under a lower limit, so it would fall again under the next
	TemplateLimit  // the policy template, where the limit follows the request
	StartCPU       // a CPU limit that follows the request must cover a start and any burst
	Throttled      // it has throttled below the declared one
	WholeCores     // cores that may be pinned to it
	SharedCores    // whole cores would get a Guaranteed pod pinned, and so keep it from being resized
	Placeholder    // a pause pod holds room on purpose
	Takeover       // upstream's checkpoints leave out the last day's peak
	NeverShrink    // the owner allows only growth
	WarmUp         // there is too little history to shrink

	// The owner's brakes.

	Undone // growth that the template can do without, since its room may be what others need back
	Pin
	ShrinkWindow
	MaxShrink

	// The cluster: a pod must be admitted, scheduled and resized. No cap takes away what all running pods have.

	ShrinkRefused  // a kubelet has refused to lower the limit, which follows the request
	StaleCgroup    // any raise makes the kubelet update a stale pod cgroup
	NoWayBack      // nothing could raise the limit again
	LimitRangeMin  // the namespace's minimum
	Autopilot      // GKE Autopilot would raise a pod to its minimum and its ratio of CPU to memory
	LimitRangeMax  // the namespace's maximum
	PodResources   // the pod-level resources
	NodeSize       // the largest node
	FreeRoom       // what the nodes have free for all replicas
	PodRefused     // a larger pod could not be created
	Quota          // what a ResourceQuota leaves
	LimitRangeRule // the present request, where any other would break a rule for whole pods
	UpdatesFail    // no request at all, since evictions do not bring it to the pods
	LeftToTemplate // no request at all, since it would only repeat the template's, and bind the next release

	// The VPA's policy always wins.

	MinAllowed
	MaxAllowed
	BoostEnd // the updater ends a start-up boost only if there is a target

	// The request stands now, and the limit is decided from it. Without any of these there is none.

	LimitKept      // nothing changes it
	LimitScaled    // upstream keeps its ratio to the request
	LimitIsEqual   // guaranteed memory
	LimitExcess    // a ratio multiplies it only so far
	LimitNeed      // it takes no room on a node, so it covers the need where the request may not
	LimitDeclared  // it is not to be lower than the template's, for now or for good
	LimitTried     // a lower one did harm
	LimitCache     // a template gets no trial, so its limit leaves the file cache
	LimitThrottled // a lower CPU limit has throttled
	LimitBraked    // a brake keeps it from falling

	reasons
)

// way is how a bound changes a size.
type way uint8

const (
	atLeast way = iota
	atMost
	exactly
)

// effect is what a bound means for pods that are not at the target.
type effect uint8

const (
	waits  effect = iota // they are moved once they are far enough from it
	urgent               // those below the bound are raised at once
	keeps                // it only keeps larger pods from shrinking, and raises none that is smaller
	exact                // all are moved to it at once
)

// order says what each reason does. Its name is shown by explain, and capped is its reason in the condition Capped.
var order = [reasons]struct {
	way    way
	effect effect
	name   string
	capped string
}{
	Percentile:     {atLeast, waits, "percentile", ""},
	Peak:           {atLeast, waits, "peak", ""},
	OOMFloor:       {atLeast, waits, "oom-floor", ""},
	OOMBump:        {atLeast, waits, "oom-surge", ""},
	Restored:       {atLeast, waits, "restored", ""},
	CPULimit:       {atLeast, waits, "cpu-limit", ""},
	PodFloor:       {atLeast, waits, "pod-floor", ""},
	Held:           {exactly, waits, "hold", ""},
	NotRaised:      {atMost, waits, "no-way-back", ""},
	Lasting:        {atMost, waits, "lasting", ""},
	FollowsLimit:   {exactly, waits, "follows-limit", "HeapFollowsLimit"},
	DeclaredHeap:   {atLeast, urgent, "floor", "DeclaredHeap"},
	GoMemLimit:     {atLeast, urgent, "floor", "DeclaredHeap"},
	DefaultHeap:    {atLeast, urgent, "floor", "DefaultHeap"},
	MemoryVolume:   {atLeast, urgent, "floor", "MemoryVolume"},
	Ceiling:        {atMost, waits, "ceiling", "Ceiling"},
	LimitCeiling:   {atMost, waits, "ceiling", "Ceiling"},
	Usual:          {atMost, waits, "usual", ""},
	HPASafe:        {exactly, waits, "hpa", ""},
	HPALeftOut:     {atMost, waits, "omitted", ""},
	RolledBack:     {atLeast, urgent, "rollback", ""},
	TemplateRaised: {atLeast, urgent, "template-raised", ""},
	TrialFailed:    {atLeast, urgent, "failed-trial", ""},
	SizedByLimit:   {atLeast, keeps, "sized-by-limit", ""},
	TemplateLimit:  {atLeast, urgent, "template-limit", ""},
	StartCPU:       {atLeast, urgent, "start-cpu", ""},
	Throttled:      {atLeast, urgent, "throttled", ""},
	WholeCores:     {exactly, urgent, "whole-cores", ""},
	SharedCores:    {atLeast, waits, "shared-cores", ""},
	Placeholder:    {exactly, waits, "placeholder", ""},
	Takeover:       {atLeast, waits, "takeover", ""},
	NeverShrink:    {atLeast, waits, "never-shrink", ""},
	WarmUp:         {atLeast, waits, "warm-up", ""},
	Undone:         {atMost, exact, "pin", ""},
	Pin:            {atLeast, exact, "pin", ""},
	ShrinkWindow:   {atLeast, keeps, "shrink-window", ""},
	MaxShrink:      {atLeast, keeps, "max-shrink-per-day", ""},
	ShrinkRefused:  {atLeast, urgent, "floor", "ShrinkRefused"},
	StaleCgroup:    {atLeast, urgent, "floor", "StalePodCgroup"},
	NoWayBack:      {atLeast, keeps, "no-way-back", ""},
	LimitRangeMin:  {atLeast, urgent, "floor", "LimitRange"},
	Autopilot:      {atLeast, urgent, "floor", "Autopilot"},
	LimitRangeMax:  {atMost, waits, "cap", "LimitRange"},
	PodResources:   {atMost, waits, "cap", "PodResources"},
	NodeSize:       {atMost, waits, "cap", "NodeSize"},
	FreeRoom:       {atMost, waits, "cap", "FreeRoom"},
	PodRefused:     {atMost, exact, "cap", "PodRefused"},
	Quota:          {atMost, waits, "cap", "ResourceQuota"},
	LimitRangeRule: {exactly, urgent, "cap", "LimitRange"},
	UpdatesFail:    {atMost, waits, "omitted", ""},
	LeftToTemplate: {atMost, waits, "omitted", ""},
	MinAllowed:     {atLeast, urgent, "minAllowed", ""},
	MaxAllowed:     {atMost, waits, "maxAllowed", "MaxAllowed"},
	BoostEnd:       {exactly, exact, "boost-end", ""},
	LimitKept:      {atLeast, waits, "limit-kept", ""},
	LimitScaled:    {exactly, waits, "limit-scaled", ""},
	LimitIsEqual:   {exactly, waits, "limit-guaranteed", ""},
	LimitExcess:    {atMost, waits, "limit-excess", ""},
	LimitNeed:      {atLeast, waits, "limit-need", ""},
	LimitDeclared:  {atLeast, waits, "limit-declared", ""},
	LimitTried:     {atLeast, waits, "limit-tried", ""},
	LimitCache:     {atLeast, waits, "limit-cache", ""},
	LimitThrottled: {atLeast, waits, "limit-throttled", ""},
	LimitBraked:    {atLeast, waits, "limit-braked", ""},
}

// Size is a container's requests and limits. A zero is not set.
type Size struct{ Request, Limit resource.Amounts }

// GrownBy returns the size with the difference between two others added.
func (s Size) GrownBy(from, to Size) Size {
	return Size{Request: s.Request.Plus(to.Request.Minus(from.Request)), Limit: s.Limit.Plus(to.Limit.Minus(from.Limit))}
}

// Bound is a floor or a cap on a request or a limit, in millicores or bytes.
type Bound struct {
	Reason   Reason
	Resource resource.Kind
	Value    int64
	// PerRequest makes the bound on a limit at least this many times the request.
	PerRequest float64
	// Base is the measurement that Value comes from, and Detail names whatever else its words need.
	Base   float64
	Detail string
	// Left is how much more usage must be seen before it ends, and Until when it ends by the clock. Each is zero if it does not.
	Left  time.Duration
	Until time.Time

	figures figures
}

// figures are the settings that a bound's words quote.
type figures struct {
	percentile, margin float32 // of a term
	fall, rise         float32 // the shares of a held target between which the need may move; 0 for no such edge
}

// Step is a bound with what it did.
type Step struct {
	Bound
	From, To int64
}

// Decide is the only writer of a size. It puts the steps in order, applies each, and notes what it did.
// A resource with no need has no size, and a cap of zero leaves it out.
func Decide(steps Steps) (size Size) {
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.Reason, b.Reason) })
	for i := range steps {
		step := &steps[i]
		field, value := &size.Request, min(step.Value, maxAmount)
		request := size.Request.Get(step.Resource)
		if step.Reason.OfLimit() {
			field, value = &size.Limit, max(value, int64(min(float64(request)*step.PerRequest+0.001, maxAmount)))
		}
		step.From = field.Get(step.Resource)
		switch way := order[step.Reason].way; {
		case request == 0 && !step.Reason.IsTerm() && step.Reason != Held && step.Reason != BoostEnd:
			step.To = 0
		case way == atLeast:
			step.To = max(step.From, value)
		case way == atMost:
			step.To = min(step.From, value)
		default:
			step.To = value
		}
		field.Set(step.Resource, step.To)
	}
	if size.Limit.Memory == NoLimit {
		size.Limit.Memory = 0
	}
	return size
}

// IsTerm reports whether a reason is one of those of which the need is the largest.
func (r Reason) IsTerm() bool { return r > 0 && r < Held }

// OfProgram reports whether a reason is the program's runtime or its volumes.
func (r Reason) OfProgram() bool { return r >= FollowsLimit && r < Ceiling }

// IsBrake reports whether a reason is one of the owner's brakes.
func (r Reason) IsBrake() bool { return r >= Pin && r <= MaxShrink }

// OfCluster reports whether a reason comes from the cluster.
func (r Reason) OfCluster() bool { return r > MaxShrink && r < MinAllowed }

// OfLimit reports whether a reason bounds a limit, and not a request.
func (r Reason) OfLimit() bool { return r >= LimitKept }

// IsCap reports whether a reason can only lower a size.
func (r Reason) IsCap() bool { return order[r].way == atMost }

// String returns the name that explain shows.
func (r Reason) String() string { return order[r].name }

// Capped returns the reason of the condition Capped, or "" if that condition does not name it.
func (r Reason) Capped() string { return order[r].capped }
