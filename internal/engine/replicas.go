package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// meanMinutes is about how far back a replica's mean reaches.
const meanMinutes = 24 * 60

// startLasts is how long a container may be throttled because it is starting.
const startLasts = 5 * time.Minute

// replica is one running pod's usage of one container, in millicores and bytes. It is not stored.
type replica struct {
	id      uint32
	minutes float32 // the weight of the means
	// recent reaches back a few minutes: not into its start, nor to a time when its memory limit was other than limitMi.
	mean, recent, last [resource.Kinds]float32
	recentMinutes      float32
	limitMi            uint32
	highest            float32 // working set since its start
	reads              float32 // from disk, in a second
	// cpuLimit has been in force, in a container that is past its start, from the Unix time steadySince.
	cpuLimit, steadySince uint32
}

// replicas are sorted by id. A copy of a record shares them, so a change of the set replaces them.
type replicas []replica

func (all replicas) find(id uint32) *replica {
	if i, found := slices.BinarySearchFunc(all, id, func(r replica, id uint32) int { return cmp.Compare(r.id, id) }); found {
		return &all[i]
	}
	return nil
}

// add counts the values of a sample that were kept.
func (r *replica) add(s *settings.Settings, sample *sizing.Sample, cpu, memory bool) {
	minutes := float32(cmp.Or(sample.Span, time.Minute).Minutes())
	if r == nil || !cpu && !memory || minutes <= 0 {
		return
	}
	r.minutes = min(r.minutes+minutes, max(meanMinutes, minutes))
	if !sample.Backfill {
		r.followCPULimit(sample)
		r.weighRecent(s, sample, minutes)
	}
	values := [...]float32{resource.CPU: float32(sample.CPU * 1000), resource.Memory: float32(sample.Memory)}
	for kind, kept := range [...]bool{resource.CPU: cpu, resource.Memory: memory} {
		if !kept {
			continue
		}
		r.mean[kind] += (values[kind] - r.mean[kind]) * minutes / r.minutes
		if !sample.Backfill {
			r.last[kind] = values[kind]
		}
		if !sample.Backfill && r.recentMinutes > 0 {
			r.recent[kind] = cmp.Or(r.recent[kind], values[kind])
			r.recent[kind] += (values[kind] - r.recent[kind]) * minutes / r.recentMinutes
		}
	}
}

//nolint:gosec // Times fit until 2106, and a limit is cut to fit.
func (r *replica) followCPULimit(sample *sizing.Sample) {
	if limit := uint32(min(sample.Limit.CPU, math.MaxInt32)); limit != r.cpuLimit {
		r.cpuLimit, r.steadySince = limit, uint32(sample.Time.Unix())
	}
	if !sample.Started.IsZero() {
		r.steadySince = max(r.steadySince, uint32(sample.Started.Add(startLasts).Unix()))
	}
}

// weighRecent makes room for a live sample in the recent means. What a container uses while it starts says nothing of its limit.
func (r *replica) weighRecent(s *settings.Settings, sample *sizing.Sample, minutes float32) {
	age := sample.Time.Sub(sample.Started)
	starting, restarted := age < sizing.Settles(s), age <= sample.Span // a gap in the samples may hide its start
	if limit := inMi(sample.Limit.Memory); starting || restarted || limit != r.limitMi {
		r.recent, r.recentMinutes, r.limitMi = [resource.Kinds]float32{}, 0, limit
	}
	if starting || restarted {
		r.highest = 0
	}
	if starting {
		return
	}
	if sizing.ValidMemory(sample.Memory) {
		r.highest = max(r.highest, float32(sample.Memory))
	}
	r.recentMinutes = max(min(r.recentMinutes+minutes, judgedMinutes(s)), minutes)
}

func judgedMinutes(s *settings.Settings) float32 { return float32(sizing.JudgedAfter(s).Minutes()) }

func inMi(bytes int64) uint32 { return uint32(min(bytes>>20, math.MaxUint32)) } //nolint:gosec // It is cut to fit.

// load returns what a container has used of late. It is zero until that has been measured for long enough under the limit that it has.
func (r *replica) load(s *settings.Settings, c *kuberules.Container) sizing.Load {
	if r == nil || c.Started.IsZero() || r.limitMi != inMi(c.ActualLimit.Memory) || r.recentMinutes < judgedMinutes(s) {
		return sizing.Load{}
	}
	return sizing.Load{Millicores: float64(r.recent[resource.CPU]), Bytes: float64(r.recent[resource.Memory]), HighestBytes: float64(r.highest)}
}

// serving reports whether a pod has a container that is taking load, or soon will.
func serving(p *kuberules.Pod, container string) bool {
	return !p.Deleting && !p.Finished() && p.Container(container) != nil
}

// following returns the replicas of the serving pods. It allocates only if the set has changed.
func (all replicas) following(pods []*kuberules.Pod, container string) replicas {
	count, same := 0, true
	for _, p := range pods {
		if serving(p, container) {
			count, same = count+1, same && all.find(ReplicaID(p.Name)) != nil
		}
	}
	if same && count == len(all) {
		return all
	}
	next := make(replicas, 0, count)
	for _, p := range pods {
		if serving(p, container) {
			id := ReplicaID(p.Name)
			next = append(next, *cmp.Or(all.find(id), &replica{id: id}))
		}
	}
	slices.SortFunc(next, func(a, b replica) int { return cmp.Compare(a.id, b.id) })
	return next
}

// followReplicas keeps each pod's usage but for that of many runs, and notes their sum under an HPA.
func (e *Engine) followReplicas(s *Snapshot) {
	e.scaled = len(s.hpas(e.vpa)) > 0
	for _, r := range e.records {
		if !e.scaled && e.runs && len(s.Pods) > 1 {
			r.replicas = nil
			continue
		}
		if r.replicas = r.replicas.following(s.Pods, r.name); e.scaled {
			var sum total
			for _, replica := range r.replicas {
				sum.add(float64(replica.last[resource.CPU]), float64(replica.last[resource.Memory]))
			}
			r.history.AddTotal(r.settings, r.history.Last(), sum.amounts())
		}
	}
}

// total is the usage of several pods, in millicores and bytes.
type total [resource.Kinds]float64

func (t *total) add(millicores, bytes float64) {
	t[resource.CPU], t[resource.Memory] = t[resource.CPU]+millicores, t[resource.Memory]+bytes
}

func (t *total) amounts() resource.Amounts {
	whole := func(v float64) int64 { return int64(math.Round(min(v, resource.MaxAmount))) }
	return resource.Amounts{CPU: whole(t[resource.CPU]), Memory: whole(t[resource.Memory])}
}
