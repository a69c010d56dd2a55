package cluster

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
)

const (
	// How many failures are remembered for one container. Crashes are counted apart, so that they push out no kill.
	killsKept, crashesKept = 16, 4
	// maxMemory is more than any machine has.
	maxMemory = 1 << 46
)

// failure is a Failure as the pod's status shows it.
type failure struct {
	kuberules.Failure
	// staleRoom is the memory that the pod's cgroup left to the container, if its kubelet has the bug that leaves it stale.
	// It is 0 if the cgroup was not stale, and may be kuberules.UnknownLimit.
	staleRoom int64
}

// appendFailures appends a pod's failures, each kill at the limit that really bound.
// That is settled only now because the nodes may be read after the pods.
func (c *Cache) appendFailures(to []kuberules.Failure, p *pod, failures []failure) []kuberules.Failure {
	for _, f := range failures {
		killed := f.Kind == kuberules.OOMKill || kuberules.KilledNearLimit(f.ExitCode, f.Usage, f.staleRoom)
		if killed && f.staleRoom != 0 && f.staleRoom < f.Limit.Memory && c.rules.HasCgroupBug(p.Node) {
			room := max(f.staleRoom, 0)
			share := float64(f.Request.Memory) / float64(f.Limit.Memory)
			f.Kind, f.Request.Memory, f.Limit.Memory = kuberules.OOMKill, int64(share*float64(room)), room
			f.Resized = room == 0
		}
		to = append(to, f.Failure)
	}
	return to
}

// staleRoom returns what the other containers, by their last samples, left to container i in the pod's stale cgroup.
func (p *pod) staleRoom(then *kuberules.Pod, i int) int64 {
	room := then.StaleLimit()
	if room <= 0 {
		return room
	}
	for other := range p.tracks {
		if other != i && !then.Containers[other].Started.IsZero() {
			room -= p.tracks[other].memory
		}
	}
	return max(room, 1)
}

// update is one version of a pod's object.
type update struct {
	object *corev1.Pod
	before *kuberules.Pod // nil if the pod is seen for the first time
	now    time.Time
}

// noteFailures finds the OOM kills and crashes in a pod's status, and returns the new ones.
func (p *pod) noteFailures(u update) (found []failure) {
	for _, statuses := range [][]corev1.ContainerStatus{u.object.Status.ContainerStatuses, u.object.Status.InitContainerStatuses} {
		for s := range statuses {
			status := &statuses[s]
			i := p.index(status.Name)
			if i < 0 {
				continue
			}
			if end := status.LastTerminationState.Terminated; end != nil {
				instance := p.instance(i, end)
				// A running container that has restarted again died again, even if the record reads the same to the second.
				again := u.before != nil && !u.before.Containers[i].Started.IsZero() &&
					status.State.Running != nil && status.RestartCount > p.tracks[i].restarts
				if again && p.knows(kuberules.KillID(p.Name, instance)) {
					instance ^= uint32(status.RestartCount) //nolint:gosec // only an identity
				}
				found = p.noteEnd(found, u, ending{container: i, instance: instance, state: end, earlier: true})
			}
			if end := status.State.Terminated; end != nil {
				found = p.noteEnd(found, u, ending{container: i, instance: p.instance(i, end), state: end})
			}
			p.tracks[i].restarts = status.RestartCount
		}
	}
	return found
}

// ending is the end of one instance of a container.
type ending struct {
	container int
	instance  uint32
	state     *corev1.ContainerStateTerminated
	earlier   bool // it is the status's lastState
}

// instance identifies the instance of container i that ended. Checkpoints hold the result, so it must never change.
func (p *pod) instance(i int, end *corev1.ContainerStateTerminated) uint32 {
	return uint32(kuberules.Hash(fmt.Sprint(p.uid, p.Containers[i].Name, end.ContainerID, end.FinishedAt.Unix())) & math.MaxUint32)
}

// noteEnd notes an ending if it is a failure.
func (p *pod) noteEnd(found []failure, u update, e ending) []failure {
	c, track, id := &p.Containers[e.container], &p.tracks[e.container], kuberules.KillID(p.Name, e.instance)
	outOfMemory := kuberules.OutOfMemory(e.state)
	switch {
	case p.knows(id):
		return found
	case outOfMemory:
	case e.instance == track.excused || !kuberules.Crashed(u.object, c, e.state):
		return found
	case kuberules.RestartedByResize(u.object, u.before, p.Pod, e.container, e.state):
		track.excused = e.instance
		return found
	}

	finished := timeOr(e.state.FinishedAt.Time, u.now)
	f := kuberules.Failure{
		ID: id, Kind: kuberules.Crash, Pod: p.Name, Container: c.Name, Revision: p.Revision, Time: notAfter(finished, u.now),
		PodUID: u.object.UID, ExitCode: e.state.ExitCode, Usage: track.memory, Live: u.before != nil,
	}
	// A container that never started has a start in 1970. Any other keeps its lifetime if its node's clock is ahead.
	if started := e.state.StartedAt.Time; started.Unix() > 0 {
		f.Started = f.Time.Add(-max(finished.Sub(started), 0))
	}
	var staleRoom int64
	if then := p.atTheTime(u, e); then != nil {
		f.Request, f.Limit = then.Containers[e.container].ActualRequest, then.Containers[e.container].ActualLimit
		if !then.HealedBefore(e.state) {
			staleRoom = p.staleRoom(then, e.container)
		}
	} else {
		f.Resized = true
		// A relief raises only the limit. If the recommender that wrote it ended at once, this is all that is left of the kill's size.
		if outOfMemory && kuberules.KeptMemoryRequest(u.object, c, finished) {
			f.Request = c.ActualRequest
		}
	}
	if outOfMemory || kuberules.KilledNearLimit(f.ExitCode, f.Usage, f.Limit.Memory) {
		f.Kind = kuberules.OOMKill
	}
	return p.note(found, failure{Failure: f, staleRoom: staleRoom})
}

// atTheTime returns the pod with the resources under which an instance ended, or nil if they are unknown.
func (p *pod) atTheTime(u update, e ending) *kuberules.Pod {
	if e.earlier && u.before != nil || kuberules.MemoryResizedAfter(u.object, &p.Containers[e.container], e.state.FinishedAt.Time) {
		return u.before
	}
	return p.Pod
}

func (p *pod) knows(id uint64) bool {
	return slices.ContainsFunc(p.failures, func(f failure) bool { return f.ID == id })
}

// note remembers a failure, and appends it to found if it is new.
func (p *pod) note(found []failure, news failure) []failure {
	if p.knows(news.ID) {
		return found
	}
	// Only the same container makes room: a failure that is forgotten while a status still shows it would be found again.
	competes := func(f failure) bool {
		return f.Container == news.Container && (f.Kind == kuberules.Crash) == (news.Kind == kuberules.Crash)
	}
	room := killsKept
	if news.Kind == kuberules.Crash {
		room = crashesKept
	}
	for _, f := range p.failures {
		if competes(f) {
			room--
		}
	}
	if room <= 0 {
		oldest := slices.IndexFunc(p.failures, competes)
		p.failures = slices.Delete(p.failures, oldest, oldest+1)
	}
	p.failures = append(p.failures, news)
	return append(found, news)
}

// putEviction reads the kubelet's record of an eviction. Its annotations are
// parallel lists of containers and their usage, and the starved resource, which
// is given once or for each container.
func (c *Cache) putEviction(event *corev1.Event) {
	if event.InvolvedObject.Kind != "Pod" {
		return
	}
	containers := strings.Split(event.Annotations["offending_containers"], ",")
	usages := strings.Split(event.Annotations["offending_containers_usage"], ",")
	starved := strings.Split(event.Annotations["starved_resource"], ",")
	key := types.NamespacedName{Namespace: event.Namespace, Name: event.InvolvedObject.Name}
	at := notAfter(timeOr(event.FirstTimestamp.Time, timeOr(event.EventTime.Time, event.CreationTimestamp.Time)), c.now())
	c.change(func() []notice {
		p := c.pods[key]
		var found []failure
		if p == nil {
			return nil
		}
		for i, name := range containers[:min(len(containers), len(usages))] {
			usage, ok := parseBytes(usages[i])
			if ok && starved[min(i, len(starved)-1)] == string(corev1.ResourceMemory) && p.index(name) >= 0 {
				found = p.note(found, failure{Failure: kuberules.Failure{
					ID: kuberules.Hash(string(event.UID) + name), Kind: kuberules.Eviction, Pod: p.Name, Container: name, Revision: p.Revision,
					Time: at, Usage: usage,
				}})
			}
		}
		if containers[0] == "" && starved[0] == string(corev1.ResourceMemory) && len(p.Containers) > 0 {
			i := p.furthestAboveRequest()
			found = p.note(found, failure{Failure: kuberules.Failure{
				ID: kuberules.Hash(string(event.UID)), Kind: kuberules.Eviction, Pod: p.Name, Container: p.Containers[i].Name, Revision: p.Revision,
				Time: at, Usage: p.tracks[i].memory, Unnamed: true,
			}})
		}
		return c.notices(key.Namespace, p, found)
	})
}

// furthestAboveRequest returns the index of the container whose last sample was furthest above its memory request.
func (p *pod) furthestAboveRequest() (furthest int) {
	excess := func(i int) int64 { return p.tracks[i].memory - p.Containers[i].ActualRequest.Memory }
	for i := range p.tracks {
		if excess(i) > excess(furthest) {
			furthest = i
		}
	}
	return furthest
}

func parseBytes(text string) (int64, bool) {
	value, err := resource.ParseFloat(text)
	return int64(value), err == nil && value >= 1 && value < maxMemory
}

func notAfter(t, now time.Time) time.Time {
	if t.After(now) {
		return now
	}
	return t
}

func timeOr(t, fallback time.Time) time.Time {
	if t.IsZero() {
		return fallback
	}
	return t
}
