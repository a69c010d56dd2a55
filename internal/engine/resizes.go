package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

const (
	// retryRefusedAfter is how long a resize that was refused or withdrawn is not asked for again.
	retryRefusedAfter = 5 * time.Minute
	// retryReliefAfter is the first pause for a relief that the API server has refused, perhaps only for a moment. It doubles up to that.
	retryReliefAfter = 5 * time.Second
	// watchLag is how long a write may take to show in the pods that we watch.
	watchLag = 5 * time.Second
	// writesLast is how long a write is remembered. The updater evicts for a resize within that time or never.
	writesLast = time.Hour
)

// ResizeCause says why rightsizer resizes a pod itself. The values are reasons of events, and labels of a metric.
type ResizeCause string

// The causes.
const (
	OOMKilled      ResizeCause = "OOMKilled"
	CrashLoop      ResizeCause = "CrashLoop"
	NearLimit      ResizeCause = "NearLimit"
	StaleCgroup    ResizeCause = StalePodCgroup
	Withdrawn      ResizeCause = "Withdrawn"      // the kubelet has not taken the last write
	RequestFollows ResizeCause = "RequestFollows" // the updater would multiply a limit that was given back
	ExcessLimit    ResizeCause = "ExcessLimit"    // it has done so
	NoRoom         ResizeCause = "NoRoom"
	Limits         ResizeCause = "Limits"
	LimitLowered   ResizeCause = "LimitLowered"
	Sidecar        ResizeCause = "Sidecar"
	Undo           ResizeCause = "Undo"
	Leaving        ResizeCause = "Leaving"
)

// Relief reports whether the cause is a container that has failed or is about to.
func (c ResizeCause) Relief() bool { return c == OOMKilled || c == CrashLoop || c == NearLimit }

// Urgency says how long a resize can wait.
type Urgency uint8

// The urgencies.
const (
	AtOnce Urgency = iota // the pod is failing, or the updater may evict it
	Soon
	InTurn
	Urgencies
)

// Urgency says how long a resize for that cause can wait.
func (c ResizeCause) Urgency() Urgency {
	switch c {
	case OOMKilled, CrashLoop, StaleCgroup, Withdrawn:
		return AtOnce
	case NearLimit, RequestFollows, NoRoom, Limits:
		return Soon
	default:
		return InTurn
	}
}

var resizeReasons = map[ResizeCause]string{
	OOMKilled:      "a container was OOM-killed",
	CrashLoop:      "a container keeps failing",
	NearLimit:      "a container is close to its memory limit",
	StaleCgroup:    "the kubelet may have left the pod's cgroup at an old limit",
	Withdrawn:      "the kubelet did not take the last resize",
	RequestFollows: "a request has to follow the limit that was given back",
	ExcessLimit:    "the updater multiplied a limit that was given back",
	NoRoom:         "no node has taken the pod at its earlier target",
	Limits:         "its limits are to follow the setting limits",
	LimitLowered:   "its memory limit is to follow its request",
	Sidecar:        "upstream does not size sidecars",
	Undo:           "the workload is pinned at its declared size",
	Leaving:        "no VPA sizes the pod any longer",
}

// Why is the cause as a clause.
func (c ResizeCause) Why() string { return resizeReasons[c] }

// ResizeCauses returns all causes.
func ResizeCauses() []ResizeCause { return slices.Sorted(maps.Keys(resizeReasons)) }

// Resize is one write to a pod's resize subresource.
type Resize struct {
	Pod        string
	UID        types.UID
	Cause      ResizeCause
	Containers []ContainerResize // only those that change
}

// ContainerResize is what a container's spec has, and what it is to get.
type ContainerResize struct {
	Name     string
	Sidecar  bool // it is among the init containers
	From, To sizing.Size
}

// Equal reports whether two resizes write the same to the same pod, for whatever cause.
func (z Resize) Equal(other Resize) bool {
	return z.Pod == other.Pod && z.UID == other.UID && slices.Equal(z.Containers, other.Containers)
}

// String is a phrase such as "app: memory limit 600Mi to 4Gi".
func (z Resize) String() string {
	var containers []string
	for _, c := range z.Containers {
		var moves []string
		move := func(r resource.Kind, field string, from, to resource.Amounts) {
			if from.Get(r) != to.Get(r) {
				moves = append(moves, r.String()+" "+field+" "+r.Format(from.Get(r))+" to "+r.Format(to.Get(r)))
			}
		}
		for r := range resource.Kinds {
			move(r, "request", c.From.Request, c.To.Request)
			move(r, "limit", c.From.Limit, c.To.Limit)
		}
		containers = append(containers, c.Name+": "+strings.Join(moves, ", "))
	}
	return strings.Join(containers, "; ")
}

// Apply returns the pod as it is once the resize is in force.
func (z Resize) Apply(p *kuberules.Pod) *kuberules.Pod {
	return p.With(func(c *kuberules.Container) (request, limit resource.Amounts) {
		for _, changed := range z.Containers {
			if changed.Name == c.Name {
				return changed.To.Request, changed.To.Limit
			}
		}
		return c.Request, c.Limit
	})
}

// podWrites is what has lately been written to one pod. Without it a resize is at worst asked for once more.
type podWrites struct {
	last         Resize // that the API server took
	at           time.Time
	raisedAt     time.Time // of the last that was more than a refresh of the cgroup
	relievedAt   time.Time
	refreshes    int      // of the cgroup, since relievedAt
	refused      []Resize // by the API server or the kubelet
	refusedAt    time.Time
	refusedSince time.Time // when the API server began to refuse every write; zero if it took the last
	reported     bool      // a refusal by the API server has been
}

func (p podWrites) wasRefused(z Resize, now time.Time) bool {
	pause := retryRefusedAfter
	if z.Cause.Relief() && !p.refusedSince.IsZero() {
		pause = min(max(p.refusedAt.Sub(p.refusedSince), retryReliefAfter), pause)
	}
	return now.Sub(p.refusedAt) < pause && slices.ContainsFunc(p.refused, z.Equal)
}

// NoteResize takes in that a resize has been written, or that the API server has refused it. A refused one is left out
// of the results for a while. It reports whether this is news, as all but a pod's further refusals are.
func (e *Engine) NoteResize(z Resize, refused bool, now time.Time) (news bool) {
	if e.writes == nil {
		e.writes = map[string]podWrites{}
	}
	writes := e.writes[z.Pod]
	refuse := func(z Resize) {
		if now.Sub(writes.refusedAt) >= retryRefusedAfter {
			writes.refused = nil
		}
		writes.refused, writes.refusedAt = append(writes.refused, z), now
	}
	news = !refused || !writes.reported
	switch {
	case refused:
		refuse(z)
		writes.reported, writes.refusedSince = true, cmp.Or(writes.refusedSince, now)
	case z.Cause == Withdrawn:
		refuse(writes.last)
		writes.last, writes.at, writes.refusedSince = z, now, time.Time{}
	default:
		writes.last, writes.at, writes.refusedSince = z, now, time.Time{}
		e.journalResize(z, now)
	}
	if !refused && z.Cause == StaleCgroup {
		writes.refreshes++
	} else if !refused {
		writes.raisedAt = now
	}
	if !refused && z.Cause.Relief() {
		writes.relievedAt, writes.refreshes = now, 0
	}
	e.writes[z.Pod] = writes
	return news
}

// journalResize records changes of limits. Requests have entries of their own.
func (e *Engine) journalResize(z Resize, now time.Time) {
	for _, c := range z.Containers {
		r := e.Record(c.Name)
		entry := journal.Entry{Time: now, From: c.From.Limit, To: c.To.Limit, Reason: string(z.Cause)}
		switch {
		case r == nil || entry.From == entry.To:
		case z.Cause.Relief() || z.Cause == Undo || z.Cause == Leaving:
			entry.Kind = journal.Relieved
			r.note(entry)
		case z.Cause == Limits || z.Cause == LimitLowered:
			entry.Kind, entry.Reason = journal.Limited, ""
			r.noteLimits(entry)
		}
	}
}

// noteLimits records what changes, unless another pod has been given that last. Nodes differ, so any higher CPU limit counts as the same.
func (r *Record) noteLimits(entry journal.Entry) {
	var last journal.Entry
	for _, e := range r.journal.Entries() {
		if e.Kind == journal.Limited || e.Kind == journal.Relieved {
			last.From, last.To = e.From.Or(last.From), e.To.Or(last.To)
		}
	}
	if entry.From.CPU == entry.To.CPU || entry.From.CPU < entry.To.CPU && last.From.CPU < last.To.CPU {
		entry.From.CPU, entry.To.CPU = 0, 0
	}
	if entry.From.Memory == entry.To.Memory || entry.To.Memory == last.To.Memory {
		entry.From.Memory, entry.To.Memory = 0, 0
	}
	if entry.To != (resource.Amounts{}) {
		r.note(entry)
	}
}

// followPermission has the checkpoints saved when the recommender gains or loses the right to resize pods.
func (e *Engine) followPermission(s *Snapshot) {
	for _, r := range e.records {
		if r.checkpoint.resizes != s.MayResize {
			r.checkpoint.resizes = s.MayResize
			r.checkpoint.notes++
		}
	}
}

func (e *Engine) forgetOldWrites(now time.Time) {
	for pod, writes := range e.writes {
		if now.Sub(kuberules.Later(writes.at, writes.refusedAt)) > writesLast {
			delete(e.writes, pod)
		}
	}
}

// resizeRule says what size a container of a pod should have, and why. An empty cause asks for nothing.
type resizeRule func(*podResizer, *candidate) (sizing.Size, ResizeCause)

// resizeRules are tried in order, and the first that changes a pod makes its next write.
// So a limit, which needs no room on the node, never waits for a request.
var resizeRules = [...]resizeRule{
	(*podResizer).relieve,
	(*podResizer).restoreLimits,
	(*podResizer).withdraw,
	(*podResizer).fitPending,
	(*podResizer).refreshCgroup,
	(*podResizer).restoreRequests,
	(*podResizer).followWithRoom,
	(*podResizer).trimExcess,
	(*podResizer).shapeWithSidecars,
	(*podResizer).shapeLimits,
	(*podResizer).sizeSidecar,
	(*podResizer).lowerLimit,
}

// Leave returns the writes that give the declared limits back to the pods of a workload that no VPA sizes any longer.
// The engine's VPA must be in mode Off. It changes nothing.
func (e *Engine) Leave(s *Snapshot) []Resize {
	leaving := *s
	leaving.MayResize, leaving.StatusOnly = true, true
	leaving.Owner, leaving.Selected, leaving.Unfollowed = "", false, false // whichever VPA it was, it has reached the pods
	return e.Recommend(&leaving).Resizes
}

// resizes returns the writes that the pods need now. It goes by the pods as they are, so it is safe to repeat.
func (w *workload) resizes() (all []Resize) {
	if ignored, _ := w.Ignored(); !w.MayResize || ignored != "" {
		return nil
	}
	if w.advance {
		w.engine.forgetOldWrites(w.Now)
	}
	resizer := podResizer{workload: w, template: w.limits.Defaulted(cmp.Or(w.Declared, w.Template))}
	for _, p := range w.live {
		if z, ok := resizer.next(p); ok {
			all = append(all, z)
		}
	}
	return all
}
