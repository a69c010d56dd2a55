package main

import (
	"math"
	"testing"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// strained returns a container of a program that has started under a limit, in Mi.
func strained(traits slowTraits, limit int64) *container {
	limits := resource.Amounts{Memory: limit * mi}
	p := &program{slowTraits: traits, share: 0.5, fillTime: minute, template: size{limit: resource.Amounts{Memory: gi}}}
	return &container{
		program: p, demand: &demand{cores: 1}, size: size{limit: limits}, startLimit: float64(limits.Memory),
		pod: &pod{node: &node{allocatable: resource.Amounts{Memory: 16 * gi}}},
	}
}

// The wanted figures are those of real programs on a real kubelet.
func TestSlowProgramsAreLikeTheRealOnes(t *testing.T) {
	check := func(name string, c *container, workingSet, wantMi, wantTime float64) {
		near := func(got, want float64) bool { return math.Abs(got/want-1) <= 0.15 }
		if !near(workingSet/mi, wantMi) || !near(1+c.strain.delay, wantTime) {
			t.Errorf("%s has a working set of %.0fMi and takes %.1f times as long, want %vMi and %v", name, workingSet/mi, 1+c.strain.delay, wantMi, wantTime)
		}
	}
	files := func(name string, traits slowTraits, live float64, limit int64, wantMi, wantTime float64) {
		c := strained(traits, limit)
		check(name, c, c.useFiles(live*mi, float64(hour)), wantMi, wantTime)
	}
	heap := func(name string, live float64, limit int64, wantMi, wantTime float64) {
		c := strained(slowTraits{garbage: 1.55}, limit)
		check(name, c, c.useHeap(live*mi), wantMi, wantTime)
	}
	hidden := slowTraits{files: 242 * mi, missCost: 1.8, reads: 1200, mostReads: 50}
	files("PostgreSQL with room", hidden, 45, 1024, 45, 1)
	files("PostgreSQL on a slow disk", hidden, 45, 100, 45, 19)
	files("SQLite", slowTraits{files: 197 * mi, missCost: 7.5}, 4, 100, 4, 4.7)
	files("PostgreSQL under the classic LRU", slowTraits{files: 242 * mi, missCost: 3.5, shown: 0.95, shownWhenFull: 0.56}, 42, 240, 154, 1.7)
	heap("a JVM with room", 100, 494, 175, 1)
	heap("a JVM with 2% to spare", 100, 204, 121, 10)
	heap("a JVM with 21% to spare", 70, 170, 105, 1.56)
}

func TestNoProgramIsSlowUnderItsTemplate(t *testing.T) {
	for seed := range uint64(24) {
		if r := simulate(newSlow(seed), untouched, nil); r.slowness != (slowness{}) || r.failures > 0 {
			t.Errorf("seed %d: %s", seed, r)
		}
	}
}

func TestPromisesOnSlownessCanBreak(t *testing.T) {
	with := func(s slowness) []*trial { return []*trial{{result: result{slowness: s, memory: 100}}} }
	for name, take := range map[string]struct{ kept, broken reading }{
		"slow for long": {late(slowFor)(with(slowness{longest: slowTime})), late(slowFor)(with(slowness{longest: slowTime + minute}))},
		"a spiral":      {count(0, spirals)(with(slowness{firstLimit: 210, lowestLimit: 200})), count(0, spirals)(with(slowness{firstLimit: 210, lowestLimit: 156}))},
		"memory":        {memoryOfAlarms(with(slowness{alarmMemory: 2})), memoryOfAlarms(with(slowness{alarmMemory: 3}))},
	} {
		if take.kept.broken || !take.broken.broken {
			t.Errorf("%s: got %+v", name, take)
		}
	}
}
