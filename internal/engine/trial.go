package engine

import (
	"fmt"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// restartGap is how long after its pod a container must have started to have been restarted.
const restartGap = 5 * time.Minute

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

// noteRefusal takes a lower limit that a kubelet has refused for a failed trial, where the limit is ours to keep up.
func (w *workload) noteRefusal(m *member) (news bool) {
	if !w.shrinkPaused() || !m.Present.Limits.Owned || m.Present.Ratio[resource.Memory] > 0 {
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

func (w *workload) subject(m *member) (on sizing.Subject) {
	trial, declared := m.history.Trial(), m.history.Declared().Limit.Memory
	var tried, restarted *kuberules.Pod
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
		case m.history.AwaitsRestart(c.Started) && new(sizing.Trial).Needs(limit, declared) && c.Started.Sub(p.Started) > restartGap:
			restarted = p
		}
	}
	if tried == nil && restarted != nil {
		c := restarted.Container(m.Name)
		tried, on.Limit, on.Restarted = restarted, c.ActualLimit.Memory, c.Started
	}
	if tried != nil {
		w.measure(m, tried, &on)
	}
	return on
}

// measure fills in what the replica on trial uses, and what those do that it can be compared with.
func (w *workload) measure(m *member, tried *kuberules.Pod, on *sizing.Subject) {
	for _, p := range w.live {
		c, usage := p.Container(m.Name), m.record.replicas.find(ReplicaID(p.Name))
		// What a container uses while it starts says nothing of its limit.
		if c == nil || usage == nil || c.Started.IsZero() || m.record.LastSample().Sub(c.Started) < sizing.Settles(m.settings) {
			continue
		}
		load := usage.load()
		switch limit := c.ActualLimit.Memory; {
		case p == tried:
			on.Load, on.Unready = load, c.Unready
			on.Reads, on.UsualReads = m.record.diskReads(usage)
		case load.Bytes == 0, on.Restarted.IsZero() && limit > 0 && float64(limit) < excessFrom*float64(on.Limit):
		case on.Restarted.IsZero() || c.Started.Before(on.Restarted) && !m.history.AwaitsRestart(c.Started):
			on.Busiest = max(on.Busiest, load.Millicores)
			if on.Smallest == 0 || load.Bytes < on.Smallest {
				on.Smallest = load.Bytes
			}
		}
	}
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
	return "was tried with a memory limit of " + resource.Memory.Format(t.Limit) + ", and its " + describeHarm(t) + ". It is to have " + kept +
		" until " + t.Until.Add(time.Minute-time.Second).Format("2006-01-02 15:04 UTC")
}
