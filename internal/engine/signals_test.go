package engine

import (
	"strings"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

func TestMoreDiskReadsForTheSameWorkFailATrial(t *testing.T) {
	tried := func(usual, squeezed float64) *labelled {
		l := newLabelled(t, "100m/500Mi", app("1/4Gi", "/4Gi")).lives(22 * time.Hour)
		for range 90 {
			for _, p := range l.Pods {
				reads := usual
				if p.Containers[0].ActualLimit.Memory < 1024*mi {
					reads = squeezed
				}
				l.e.AddSignals(p.Name, "app", observed.Signals{Span: 5 * time.Minute, Reads: reads, ReadsKnown: true})
			}
			l.lives(time.Minute)
		}
		return l
	}
	tried(2, 50).wantReason(RolledBack, "TrialFailed", "disk reads rose", "to 50/s", "a limit of 4Gi")
	for name, l := range map[string]*labelled{"a streamer": tried(200, 300), "a few reads": tried(0, 5)} {
		l.wantReason(RolledBack, "")
		same(t, "the limit of "+name, l.Pods[0].Containers[0].Limit.Memory, 600*mi)
	}
}

func TestKillOfAChildProcessCountsOnce(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1/1Gi", "/1Gi")).lives(time.Hour)
	load := &Load{Step: 5 * time.Minute, Now: l.Now}
	series := []*observed.Series{{Pod: l.Pods[0].Name, Container: "app", Kills: []observed.Kill{{Time: l.Now, Request: 1024 * mi, Limit: 1024 * mi}}}}
	same(t, "it is new", [...]bool{l.e.AddKills(load, series), l.e.AddKills(load, series)}, [...]bool{true, false})
	same(t, "memory rises above the limit", l.act().result.Container("app").Target.Memory > 1024*mi, true)
}

// past loads the last day of the first pod from stored history, at 100m and 45Mi.
func (l *labelled) past(signals observed.Signals, caches ...observed.Cache) *labelled {
	const step, window = 5 * time.Minute, 30 * time.Minute
	series := &observed.Series{Pod: l.Pods[0].Name, Container: "app", Caches: caches, KillsRead: true, Owners: []observed.Workload{}}
	from := l.Now.Add(-25 * time.Hour)
	for at := from.Add(step); !at.After(l.Now); at = at.Add(step) {
		series.Points = append(series.Points, observed.Point{Time: at, CPU: 0.1, Memory: 45 * mi})
		if signals.Time, signals.Span = at, window; at.Sub(from)%window == 0 {
			series.Signals = append(series.Signals, signals)
		}
	}
	l.e.Track(&l.Snapshot)
	l.e.AddHistory(&Load{Step: step, Now: l.Now}, observed.Chunk{From: from, To: l.Now}, []*observed.Series{series})
	return l
}

// patched returns the size that patch writes, and its notes.
func (l *labelled) patched() (size sizing.Size, notes string) {
	manifest := l.e.Manifest(&l.Snapshot, false)
	size.Request, size.Limit = manifest.Resize(l.Template.Container("app"))
	return size, strings.Join(manifest.Containers[0].Differences, " ")
}

func TestTrialHasTheDiskReadsOfStoredHistoryAlsoAfterARestart(t *testing.T) {
	for usual, reason := range map[float64]string{1: "TrialFailed", 40: ""} {
		l := newLabelled(t, "100m/45Mi", app("1/1Gi", "/1Gi")).past(observed.Signals{Reads: usual, ReadsKnown: true})
		for l.Pods[0].Containers[0].ActualLimit.Memory == 1024*mi {
			l.lives(time.Minute)
		}
		l.lives(time.Minute).restart()
		for range 10 {
			l.lives(time.Minute).e.AddSignals(l.Pods[0].Name, "app", observed.Signals{Span: 5 * time.Minute, Reads: 50, ReadsKnown: true})
		}
		l.wantReason(RolledBack, reason)
	}
}

// The figures are cAdvisor's, from a real kubelet.
func TestPatchLeavesACacheThatMayBeInUseAndShrinksAStreamer(t *testing.T) {
	for name, c := range map[string]struct {
		cache observed.Cache
		limit string
	}{
		"PostgreSQL whose data fits":  {observed.Cache{Bytes: 301.8e6, Anonymous: 6.3e6, Reads: 2093, ReadBytes: 253e6}, "/353Mi"},
		"SQLite whose data fits":      {observed.Cache{Bytes: 208e6, Anonymous: 0.6e6, Reads: 2176, ReadBytes: 203e6}, "/239Mi"},
		"PostgreSQL that reads again": {observed.Cache{Bytes: 154e6, Anonymous: 6.4e6, Reads: 48633, ReadBytes: 633e6}, "/1Gi"},
		"SQLite that reads again":     {observed.Cache{Bytes: 1025e6, Anonymous: 0.6e6, Reads: 42520, ReadBytes: 3551e6}, "/1Gi"},  // ten times as large
		"a streamer":                  {observed.Cache{Bytes: 1010e6, Anonymous: 1.1e6, Reads: 3563, ReadBytes: 3678e6}, "/100Mi"}, // with ten times the cache
		"a writer":                    {observed.Cache{Bytes: 1010e6, Anonymous: 53e3, Reads: 1, ReadBytes: 4096}, "/100Mi"},       // the same
		"the files of an image":       {observed.Cache{Bytes: 30.7e6, Anonymous: 181e6, Reads: 351, ReadBytes: 30.7e6}, "/100Mi"},
	} {
		size, notes := newLabelled(t, "", app("1/1Gi", "/1Gi")).past(observed.Signals{}, c.cache).patched()
		same(t, name, size, sizing.Size{Request: amounts("100m/100Mi"), Limit: amounts(c.limit)})
		same(t, "the note on "+name, strings.Contains(notes, "file cache"), c.limit != "/100Mi")
	}
}

func TestPatchWritesNoLimitThatFailedHoweverLongAgo(t *testing.T) {
	l := squeezed(t, "900m/500Mi").lives(24 * time.Hour)
	l.inMode(vpav1.UpdateModeOff)
	l.lives(30*day).wantReason(RolledBack, "")
	size, notes := l.patched()
	same(t, "the patch", size, sizing.Size{Request: amounts("100m/600Mi"), Limit: amounts("/4Gi")})
	wantPhrase(t, notes, "Memory has a limit of 4Gi, not 600Mi, because its CPU usage rose")

	l.limitRange(kuberules.LimitRange{MaxRatio: resource.Amounts{Memory: 2000}})
	size, _ = l.patched()
	same(t, "where the limit may be twice the request", size, sizing.Size{Request: amounts("100m/2Gi"), Limit: amounts("/4Gi")})

	l.limitRange(kuberules.LimitRange{}).run(podtest.Pod(app("100m/600Mi", "/600Mi")))
	size, _ = l.patched()
	same(t, "once the template has that limit", size.Limit, amounts("/1200Mi"))
}
