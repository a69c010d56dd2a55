package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// restartGap is the least time after its pod at which a container is taken to have started again.
const restartGap = time.Minute

// tryLimit shows a container's history the replica that has a lower memory limit than has been tried, whoever lowered it.
func (w *workload) tryLimit(m *member) {
	if kuberules.Mode(w.engine.vpa) == vpav1.UpdateModeOff || w.runsToEnd() {
		return
	}
	failed := w.noteRefusal(m)
	on := w.subject(m)
	failed = m.history.Try(m.settings, on) || failed
	if w.advance {
		m.record.onTrial = on.Limit > 0
		w.noteCPU(m)
	}
	if trial := m.history.Trial(); failed && w.advance {
		m.record.checkpoint.failures++
		m.record.note(journal.Entry{
			Time: w.Now, Kind: journal.TrialFailed, From: resource.Amounts{Memory: trial.Limit},
			To: resource.Amounts{Memory: keptLimit(trial, m.history.Declared())}, Reason: describeHarm(trial),
		})
	}
}

// Trial returns how far the container's memory limit has been tried.
func (r *Record) Trial() sizing.Trial { return r.history.Trial() }

// noteRefusal takes a lower limit that a kubelet has refused for a failed trial, whoever wrote it.
func (w *workload) noteRefusal(m *member) (news bool) {
	if !w.shrinkPaused() {
		return false
	}
	c := w.RefusedShrink.Pod.Container(m.Name)
	if c == nil || c.Limit.Memory == 0 || c.ActualLimit.Memory > 0 && c.Limit.Memory >= c.ActualLimit.Memory {
		return false
	}
	return m.history.RefuseLimit(c.ActualLimit.Memory, c.Limit.Memory)
}

// ownLimit returns a container's memory limit, or 0 if that is not rightsizer's doing, or stands for none.
func (w *workload) ownLimit(p *kuberules.Pod, c *kuberules.Container, limit int64) int64 {
	declared := w.member(c.Name).history.Declared()
	if !declared.Known || !p.Sized || declared.Limit.Memory == 0 && (!p.Reshaped || w.lifted(p, resource.Memory, limit)) {
		return 0
	}
	return limit
}

// lifted reports whether a limit is so high that it stands for none.
func (w *workload) lifted(p *kuberules.Pod, r resource.Kind, limit int64) bool {
	node := w.Cluster.Node(p.Node)
	return p.Reshaped && node != nil && node.Whole().Get(r) > 0 && limit >= node.Whole().Get(r)
}

// subject returns the replica with the lowest limit that is still to be tried, or else the first to have started under a lower one.
func (w *workload) subject(m *member) (on sizing.Subject) {
	trial, declared := m.history.Trial(), m.history.Declared().Limit.Memory
	var tried, started *kuberules.Pod
	for _, p := range w.live {
		c := p.Container(m.Name)
		if c == nil || c.Started.IsZero() {
			continue
		}
		switch limit := w.ownLimit(p, c, c.ActualLimit.Memory); {
		case trial.Needs(limit, declared):
			if tried == nil || limit < on.Limit || limit == on.Limit && p.Name < tried.Name {
				tried, on.Limit = p, limit
			}
		case m.history.AwaitsStart() && w.lowerStartLimit(m, p, c) > 0:
			if started == nil || m.judgedFirst(c, started.Container(m.Name)) {
				started = p
			}
		}
	}
	if tried == nil && started != nil {
		c := started.Container(m.Name)
		tried, on.Limit, on.Started = started, w.lowerStartLimit(m, started, c), c.Started
		on.Back = !hasAbout(c, on.Limit)
	}
	if tried != nil {
		w.measure(m, tried, &on)
	}
	return on
}

// judgedFirst reports whether a container's start is to be judged before another's: it is older, and as surely under the lower limit.
func (m *member) judgedFirst(c, other *kuberules.Container) bool {
	if unsure := m.history.BeganAfter(c.Started); unsure != m.history.BeganAfter(other.Started) {
		return !unsure
	}
	return c.Started.Before(other.Started)
}

// hasAbout reports whether a container's memory limit is not much above one.
func hasAbout(c *kuberules.Container, limit int64) bool {
	return c.ActualLimit.Memory > 0 && float64(c.ActualLimit.Memory) < excessFrom*float64(limit)
}

// lowerStartLimit returns the memory limit that a container has started with since the last trial, if that was below the declared one.
// It has one if it was restarted in its pod, or if admission scales limits. A runtime sizes its heap by that limit, once.
func (w *workload) lowerStartLimit(m *member, p *kuberules.Pod, c *kuberules.Container) int64 {
	ratio := m.Present.Ratio[resource.Memory]
	restarted := c.Started.Sub(p.Started) > max(restartGap, sizing.Settles(m.settings))
	if !restarted && ratio == 0 || !m.history.SinceTrial(m.settings, c.Started, !restarted) {
		return 0
	}
	limit := c.ActualLimit.Memory
	if trial := m.history.Trial(); c.Started.Before(trial.At) {
		limit = trial.Limit
	} else if !restarted {
		limit = min(limit, resource.Ceil(ratio*float64(c.ActualRequest.Memory)))
	}
	if !new(sizing.Trial).Needs(w.ownLimit(p, c, limit), m.history.Declared().Limit.Memory) {
		return 0
	}
	return limit
}

// measure fills in what the replica on trial uses, and what it can be compared with.
func (w *workload) measure(m *member, tried *kuberules.Pod, on *sizing.Subject) {
	on.CPUBefore = m.record.lastCPU
	for _, p := range w.live {
		c, usage := p.Container(m.Name), m.record.replicas.find(ReplicaID(p.Name))
		if c == nil {
			continue
		}
		switch load := usage.load(m.settings, c); {
		case p == tried:
			on.Load, on.Unready = load, c.Unready && m.record.LastSample().Sub(c.Started) >= sizing.Settles(m.settings)
			if load.Bytes > 0 {
				on.Reads, on.UsualReads = m.record.diskReads(usage)
			}
		case on.Started.IsZero() && hasAbout(c, on.Limit), w.lowerStartLimit(m, p, c) > 0:
		default:
			on.OthersCPU.Add(load.Millicores)
			on.OthersBytes.Add(load.Bytes)
		}
	}
}

// noteCPU remembers what the replicas use, for a trial that begins in the next pass.
func (w *workload) noteCPU(m *member) {
	var used sizing.Range
	for i := range m.record.replicas {
		if r := &m.record.replicas[i]; r.recentMinutes >= judgedMinutes(m.settings) {
			used.Add(float64(r.recent[resource.CPU]))
		}
	}
	m.record.lastCPU = cmp.Or(used, m.record.lastCPU)
}

// startedTooSmall reports whether a pod has a container whose heap was sized by a limit that has proved too low.
func (w *workload) startedTooSmall(m *member, p *kuberules.Pod) bool {
	c := p.Container(m.Name)
	return m.Need.Trial.SizedAtStart && c != nil && c.Started.Before(m.Need.Trial.At) && w.lowerStartLimit(m, p, c) > 0
}

// nextTooSmall returns a pod that only a new start can cure, or nil. It goes once all the others serve, and its successor would get more.
func (w *workload) nextTooSmall() *kuberules.Pod {
	for i := range w.members {
		m := &w.members[i]
		if !m.Need.Trial.SizedAtStart || len(w.live) < int(w.replicas) || m.Target.Memory == 0 {
			continue
		}
		if ratio := m.Present.Ratio[resource.Memory]; ratio > 0 && ratio*float64(m.Target.Memory) < excessFrom*float64(m.Need.Trial.Limit) {
			continue
		}
		for _, p := range w.live {
			if w.startedTooSmall(m, p) && w.othersServe(p) {
				return p
			}
		}
	}
	return nil
}

func (w *workload) othersServe(p *kuberules.Pod) bool {
	down := func(c kuberules.Container) bool { return c.Started.IsZero() || c.Unready }
	return !slices.ContainsFunc(w.live, func(other *kuberules.Pod) bool { return other != p && slices.ContainsFunc(other.Containers, down) })
}

// keptLimit returns the memory limit that a failed trial leaves, or 0 for none.
func keptLimit(t sizing.Trial, declared sizing.Declared) int64 {
	if t.Least == sizing.NoLimit || declared.Limit.Memory > 0 && t.Least > declared.Limit.Memory {
		return declared.Limit.Memory
	}
	return t.Least
}

// describeHarm says in a few words what got worse, and by how much.
func describeHarm(t sizing.Trial) string {
	switch t.Harm {
	case sizing.WorkingSetFell:
		return "working set fell from " + resource.Memory.Format(t.Before) + " to " + resource.Memory.Format(t.After)
	case sizing.CPURose:
		return "CPU usage rose from " + resource.CPU.Format(t.Before) + " to " + resource.CPU.Format(t.After)
	case sizing.CPUFell:
		return "CPU usage fell from " + resource.CPU.Format(t.Before) + " to " + resource.CPU.Format(t.After)
	case sizing.ReadsRose:
		return fmt.Sprintf("disk reads rose from %d/s to %d/s", t.Before, t.After)
	case sizing.NotReady:
		return "readiness was lost"
	default:
		return "file cache did not fit"
	}
}

// DescribeTrial says what a lower limit did and what is restored, as the rest of a sentence about the container.
func DescribeTrial(t sizing.Trial, declared sizing.Declared) string {
	kept := "no memory limit"
	if limit := keptLimit(t, declared); limit > 0 {
		kept = "a limit of " + resource.Memory.Format(limit)
	}
	tried, restart := "was tried with", ""
	if t.SizedAtStart {
		tried, restart = "started with", " from its next start,"
	}
	return tried + " a memory limit of " + resource.Memory.Format(t.Limit) + ", and its " + describeHarm(t) + ". It is to have " + kept +
		restart + " until " + t.Until.Add(time.Minute-time.Second).Format("2006-01-02 15:04 UTC")
}
