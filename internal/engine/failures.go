package engine

import (
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	// liveDelay is how long news of a failure may take. A live one that is dated earlier comes from a node with a slow clock.
	liveDelay = 10 * time.Minute
	// crashWindow is how long ago a crash can have been and still lead to a rollback.
	crashWindow = 3 * 24 * time.Hour
)

// AddFailure counts a failure that a pod shows, unless the history has it already. It returns true for a new
// kill or eviction, and for a crash that moves a rollback or brings one nearer: a pod may be waiting for the result.
func (e *Engine) AddFailure(failure kuberules.Failure, now time.Time) (counted bool) {
	e.followTarget()
	r := e.record(failure.Container)
	if !e.addFailure(r, failure, now) {
		return false
	}
	r.active = true
	r.checkpoint.failures++
	if failure.Kind == kuberules.OOMKill {
		r.kills++
	}
	return true
}

func (e *Engine) addFailure(r *Record, f kuberules.Failure, now time.Time) (counted bool) {
	if f.Live && f.Started.IsZero() { // it could not be started
		f.Started = f.Time
	}
	// Age is by the clock or by the samples, whichever gives less.
	age := now.Sub(f.Time)
	if last := r.history.Last(); !last.IsZero() {
		age = min(age, last.Sub(f.Time))
	}
	if f.Time.After(now) || f.Live && age > liveDelay {
		f.Time, f.Started, age = now, shifted(f.Started, now.Sub(f.Time)), 0
	}
	switch {
	case age > r.settings.Window(): // a pod's status shows its last failure for ever
		return false
	case !f.Live && r.history.Forgot(f.Time, f.Time):
		return false
	case f.Kind == kuberules.Eviction:
		if counted = r.history.AddEviction(f.ID, f.Time, f.Usage); counted {
			r.journal.Observe(f.Time, f.Usage, f.Limit.Memory)
		}
		return counted
	case f.Kind == kuberules.Crash && age > crashWindow:
		return false
	case f.Kind == kuberules.OOMKill && f.Resized: // Today's usage says nothing of the size that killed it, and the resize has answered the kill.
		f.Usage = max(f.Usage, 1)
	}
	failure := sizing.Failure{
		ID: f.ID, Killed: f.Kind == kuberules.OOMKill, Time: f.Time, Started: f.Started, Request: f.Request, Limit: f.Limit,
		LastUsage: f.Usage, ExitCode: f.ExitCode, Replica: ReplicaID(f.Pod), Replicas: int(e.replicas), CronJob: e.hasRuns(),
	}
	counted = r.history.AddFailure(r.settings, failure)
	if counted && failure.Killed {
		e.noteUnmeasured(r, failure)
		r.noteKill(failure)
	}
	return counted
}

func (e *Engine) hasRuns() bool { return e.runs || kuberules.TargetOf(e.vpa).Kind == kuberules.CronJob }

// shifted moves a time, unless it is unknown.
func shifted(t time.Time, by time.Duration) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(by)
}

// ReplicaID is never zero for a pod with a name.
func ReplicaID(pod string) uint32 {
	if pod == "" {
		return 0
	}
	return uint32(kuberules.KillID(pod, 0)>>32) | 1
}

// declare tells each history its declared size, and keeps what AddFailure needs to know of the workload.
func (e *Engine) declare(s *Snapshot) {
	e.replicas, e.runs = s.Replicas, s.runs()
	if e.replicas == 0 {
		e.replicas = int32(len(s.Pods))
	}
	limits, _ := s.Cluster.LimitRange(e.vpa.Namespace)
	template := s.Declared
	if template == nil {
		template = s.Template
	}
	template = limits.Defaulted(template)
	for _, r := range e.records {
		var declared *kuberules.Container
		if template != nil {
			declared = template.Container(r.name)
		}
		// An injected container is in no template, but a pod that no VPA has sized shows what it was given.
		for i := 0; declared == nil && i < len(s.Pods); i++ {
			if p := s.Pods[i]; template != nil && p.Container(r.name) != nil && (!p.Sized || p.Container(r.name).Injected && !p.Reshaped && !r.history.Declared().Known) {
				declared = s.Pods[i].Container(r.name)
			}
		}
		if declared != nil {
			r.history.Declare(declared.Request, declared.Limit)
			r.history.RaisedFrom(declared.Anchor())
		}
	}
}
