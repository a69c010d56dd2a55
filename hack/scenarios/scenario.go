package main

import (
	"math"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

const (
	mi = 1 << 20
	gi = 1 << 30
)

// seconds is a duration, or a time since the scenario began.
type seconds int

const (
	minute seconds = 60
	hour           = 60 * minute
	day            = 24 * hour
	never  seconds = math.MaxInt32
)

// interval includes from and excludes to.
type interval struct{ from, to seconds }

func (i interval) contains(t seconds) bool { return i.from <= t && t < i.to }

// recurs is contains for an interval that comes again after each period.
func (i interval) recurs(t, period seconds) bool {
	return t >= i.from && (t-i.from)%period < i.to-i.from
}

// A load is how a program's live data changes.
type load string

const (
	steady load = "steady"
	daily  load = "daily"
	weekly load = "weekly"
	idle   load = "idle" // nearly nothing until the change
	step   load = "step"
	growth load = "growth"
	// These come with a release, which changes the template by as much as the load.
	largerRelease  load = "larger-release"
	smallerRelease load = "smaller-release"
	undoneRelease  load = "undone-release"
)

// A quirk is what a program does with memory besides holding its live data.
type quirk string

const (
	noQuirk  quirk = ""
	slowLeak quirk = "slow-leak"
	fastLeak quirk = "fast-leak" // of a bad release
	cache    quirk = "cache"     // fills most of any limit, and gives way
	heap     quirk = "heap"      // is a share of the limit at start, and exits with an error when it is full
	loader   quirk = "loader"    // loads its data for a long time before it is of use
	worker   quirk = "worker"    // climbs through a task, and exits cleanly
	runaway  quirk = "runaway"   // now and then takes all the memory there is
	burst    quirk = "burst"     // now and then needs more, too briefly for any sample

	hiddenCache quirk = "hidden-cache" // lives on file cache that its working set leaves out
	partCache   quirk = "part-cache"   // lives on file cache of which its working set shows a part
	slowHeap    quirk = "slow-heap"    // is a share of the limit at start, and is collected ever more often as it gets full
	streamer    quirk = "streamer"     // fills any limit with files that it reads only once
)

// A startup is what a program needs in order to start.
type startup string

const (
	plainStart  startup = ""
	spikeStart  startup = "spike"  // more memory than later, too briefly for any sample
	refuseStart startup = "refuse" // exits with an error unless its limit is high enough
	slowStart   startup = "slow"   // so much CPU that a low limit makes it miss its start-up probe
)

// A defect makes the first container fail, whatever its size.
type defect string

const (
	noDefect defect = ""
	bug      defect = "bug"     // a release in which every replica crashes at start
	flaky    defect = "flaky"   // crashes at random
	badPod   defect = "bad-pod" // one replica crashes for days
	hog      defect = "hog"     // one replica is OOM-killed for days
	blips    defect = "blips"   // a dependency fails every few days, and all replicas crash
)

// A mode is how a new size reaches a running pod.
type mode string

const (
	inPlace          mode = "in-place"
	restartContainer mode = "restart-container"
	recreate         mode = "recreate"
	initial          mode = "initial"
)

// A quota is what the namespace's ResourceQuota restricts. It holds the templates of all replicas, and no more.
type quota string

const (
	noQuota      quota = ""
	requestQuota quota = "requests"
	limitQuota   quota = "requests and limits"
)

// scenario is one workload, and all that happens to it whatever its size.
type scenario struct {
	seed uint64
	// extra marks a seed's further scenarios, which count only for the promises on memory and on slowness.
	extra  bool
	length seconds
	mode   mode
	// limits is the policy where rightsizer has our permissions. It then creates the VPA, unless the policy is ratio.
	limits   settings.Limits
	replicas int
	programs []*program // one for each container
	// schedule is the time between a CronJob's runs, and 0 for a Deployment.
	schedule seconds
	// rollouts is the time between releases that change nothing that matters here; 0 if there are none.
	rollouts seconds
	// phase is the second of each minute at which running containers fail. The updater's loop runs at second 0.
	phase seconds
	// hidesKills says that the runtime reports an OOM kill as Error with exit code 137.
	hidesKills bool
	// exitsCleanly says that the programs exit with 0 when a probe ends them. Others ignore SIGTERM, and end with 137.
	exitsCleanly bool

	// nodeMemory is the size of a node, unless the workload takes larger ones.
	nodeMemory int64
	// greed is the share of freed room that neighbours take. Where it is not 0, they have also filled the nodes from the start.
	greed float64
	quota quota
	// budget says that a PodDisruptionBudget lets one replica be down, and never the last.
	budget bool
	// cgroupBug says that the kubelet leaves the pod's cgroup as it is when it resizes a container that is not running.
	cgroupBug bool

	defect    defect
	defective interval // for blips, the first one
	flakeRate float64  // crashes a day, over all replicas
	// byProbe says that flakes are kills by a liveness probe.
	byProbe bool

	restarts []restart // in order
	// prometheus says that rightsizer is told of disk reads.
	prometheus bool
}

// restart is a restart of the recommender.
type restart struct {
	down     interval
	graceful bool // it saves its checkpoints first
}

// program is what runs in one container. Memory is in bytes.
type program struct {
	name    string
	load    load
	quirk   quirk
	startup startup

	size   float64 // of the live data, before load scales it
	cores  float64
	factor float64 // by which idle, step and the releases change the load
	swing  float64 // of a daily or weekly load
	// changed is the time after a step or a release. For daily and weekly loads its start gives the phase.
	changed interval

	quirky   interval
	period   seconds // between runaways or bursts
	leakRate float64 // a second
	extra    float64 // what a burst adds
	fillTime seconds // how long a cache takes to fill the limit
	// share is the part of the limit that a cache fills or a heap may take. Touched is the part of a heap that is in use however little is live.
	share, touched float64
	task           seconds // how long a load or a task takes; 0 for a service

	slowTraits

	// hangs says that a full heap makes the program fail its liveness probe, where another exits.
	hangs bool
	// During rush, which recurs after rushPeriod, the program wants rushCores.
	rush       interval
	rushPeriod seconds
	rushCores  float64

	startMemory float64
	startWork   float64 // core-seconds

	// template applies outside changed, and released within it.
	template, released size
}

// size is a container's resources. A limit of zero is none.
type size struct{ request, limit resource.Amounts }

func (s size) plus(other size) size {
	return size{request: s.request.Plus(other.request), limit: s.limit.Plus(other.limit)}
}

func (s size) max(other size) size {
	return size{request: s.request.Max(other.request), limit: s.limit.Max(other.limit)}
}

func (s size) String() string {
	describe := func(r resource.Kind) string {
		request, limit := s.request.Get(r), s.limit.Get(r)
		switch {
		case limit == 0 && r == resource.Memory:
			return r.Format(request) + " (no limit)"
		case limit == 0 || limit == request:
			return r.Format(request)
		}
		return r.Format(request) + " (limit " + r.Format(limit) + ")"
	}
	return "memory " + describe(resource.Memory) + ", CPU " + describe(resource.CPU)
}

// declared is the memory that the owner vouches for.
func (s size) declared() int64 { return s.limit.Or(s.request).Memory }

func (p *program) templateAt(t seconds) size {
	if p.changed.contains(t) {
		return p.released
	}
	return p.template
}

func (p *program) changesTemplate() bool {
	return p.load == largerRelease || p.load == smallerRelease || p.load == undoneRelease
}

// demand is what a program wants.
type demand struct{ live, cores float64 }

// demandAt is the demand at one time of the pods that were released at another.
func (p *program) demandAt(t, released seconds) demand {
	if !p.changesTemplate() {
		released = t
	}
	level := p.level(released)
	if p.rushPeriod > 0 && p.rush.recurs(t, p.rushPeriod) {
		return demand{live: p.live(level), cores: p.rushCores}
	}
	return demand{live: p.live(level), cores: p.cores * min(level, 2)}
}

// level is the load at a time, as a multiple of the program's size.
func (p *program) level(t seconds) float64 {
	const week = 7 * day
	switch changed := p.changed.contains(t); p.load {
	case daily:
		return 1 + p.swing*math.Sin(2*math.Pi*float64(t+p.changed.from)/float64(day))
	case weekly: // for four hours, reached in 20 minutes
		if since := (t + week - p.changed.from%week) % week; since < 4*hour {
			return 1 + 4*p.swing*min(float64(since+5*minute)/float64(20*minute), 1)
		}
	case growth: // fivefold in two months
		return math.Pow(5, float64(t)/float64(60*day))
	case idle:
		if !changed {
			return 1 / p.factor
		}
	case step, largerRelease, undoneRelease:
		if changed {
			return p.factor
		}
	case smallerRelease:
		if !changed {
			return p.factor
		}
	case steady:
	}
	return 1
}

// live is the program's live data at a level.
func (p *program) live(level float64) float64 { return max(p.size*level, 15*mi) }

// needAt is the lowest limit at which the program never fails at a level, leaks and runaways aside.
func (p *program) needAt(level float64) float64 {
	need := p.live(level)*(1+jitter) + p.extra
	if p.quirk == heap {
		need /= p.share
	}
	return max(need, p.startMemory)
}

// peakLevel is the highest level of a scenario of that length.
func (p *program) peakLevel(length seconds) (peak float64) {
	for t := seconds(0); t < length; t += loadStep {
		peak = max(peak, p.level(t))
	}
	return peak
}

// headroom is the declared size divided by the need, at the time when that is least.
func (p *program) headroom(length seconds) float64 {
	if !p.changesTemplate() {
		return float64(p.template.declared()) / p.needAt(p.peakLevel(length))
	}
	at := func(t seconds) float64 { return float64(p.templateAt(t).declared()) / p.needAt(p.level(t)) }
	return min(at(0), at(p.changed.from))
}

// tight reports whether there is no room for one more pod, so that a rollout has no surge.
func (s *scenario) tight() bool { return s.greed > 0 || s.quota != noQuota }

// broken reports whether the defect keeps a replica from running at a time.
func (s *scenario) broken(replica int, t, released seconds) bool {
	switch s.defect {
	case bug:
		return s.defective.contains(released)
	case badPod, hog:
		return replica == 0 && s.defective.contains(t)
	case blips:
		return s.defective.recurs(t, blipPeriod)
	case noDefect, flaky:
	}
	return false
}
