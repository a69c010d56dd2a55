package workload

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/podrules"
)

const (
	// killsKept bounds the kills that are remembered for one pod.
	killsKept = 16
	// maxMemory is more than any machine has.
	maxMemory = 1 << 46
)

// Kill is a container's end for want of memory.
type Kill struct {
	ID             uint64 // the same whenever, and in whichever shape, the kill is seen
	Pod, Container string
	Time           time.Time
	// Evicted tells that the kubelet evicted the pod. Usage is then what the
	// kubelet saw; for an OOM kill it is the last sample, or 0.
	Evicted               bool
	Request, Limit, Usage int64 // bytes
}

// KillID makes an OOM kill's ID. Its upper half depends on the pod's name alone,
// so that a source which knows no more than that can recognise the kill.
func KillID(pod string, instance uint32) uint64 { return hash(pod)&^math.MaxUint32 | uint64(instance) }

// PodKills returns the kills that one pod has shown.
func (c *Cache) PodKills(key types.NamespacedName) []Kill {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.pods[key]; p != nil {
		return slices.Clone(p.kills)
	}
	return nil
}

// noteKills finds the OOM kills in a pod's status, and reports whether one is new.
func (p *pod) noteKills(object *corev1.Pod, before *podrules.Pod) (found bool) {
	for _, statuses := range [][]corev1.ContainerStatus{object.Status.ContainerStatuses, object.Status.InitContainerStatuses} {
		for s := range statuses {
			status := &statuses[s]
			i := p.index(status.Name)
			if i < 0 {
				continue
			}
			// An earlier instance died under the resources that were known before this update.
			if kill, ok := p.oomKill(status.LastTerminationState.Terminated, &before.Containers[i], i); ok {
				// A running container that has restarted again died again, even if
				// the record reads the same to the second.
				again := !before.Containers[i].Started.IsZero() && status.State.Running != nil && status.RestartCount > p.tracks[i].restarts
				if again && p.knows(kill) {
					kill.ID ^= uint64(status.RestartCount)
				}
				found = p.note(kill) || found
			}
			if kill, ok := p.oomKill(status.State.Terminated, &p.Containers[i], i); ok {
				found = p.note(kill) || found
			}
			p.tracks[i].restarts = status.RestartCount
		}
	}
	return found
}

func (p *pod) oomKill(end *corev1.ContainerStateTerminated, c *podrules.Container, i int) (Kill, bool) {
	if end == nil || end.Reason != "OOMKilled" {
		return Kill{}, false
	}
	return Kill{
		ID:  KillID(p.Name, uint32(hash(fmt.Sprint(p.uid, c.Name, end.ContainerID, end.FinishedAt.Unix()))&math.MaxUint32)),
		Pod: p.Name, Container: c.Name, Time: timeOr(end.FinishedAt.Time, time.Now()),
		Request: c.ActualRequest.Memory, Limit: c.ActualLimit.Memory, Usage: p.tracks[i].memory,
	}, true
}

func (p *pod) knows(kill Kill) bool {
	return slices.ContainsFunc(p.kills, func(k Kill) bool { return k.ID == kill.ID })
}

func (p *pod) note(kill Kill) (fresh bool) {
	if p.knows(kill) {
		return false
	}
	if len(p.kills) == killsKept {
		// Make room at the expense of the same container: a kill that is forgotten
		// while a status still shows it would be found again.
		oldest := max(0, slices.IndexFunc(p.kills, func(k Kill) bool { return k.Container == kill.Container }))
		p.kills = slices.Delete(p.kills, oldest, oldest+1)
	}
	p.kills = append(p.kills, kill)
	return true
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
	at := timeOr(event.FirstTimestamp.Time, timeOr(event.EventTime.Time, event.CreationTimestamp.Time))
	c.change(func() []Ref {
		p, found := c.pods[key], false
		if p == nil {
			return nil
		}
		for i, name := range containers[:min(len(containers), len(usages))] {
			usage, ok := parseBytes(usages[i])
			if ok && starved[min(i, len(starved)-1)] == string(corev1.ResourceMemory) && p.index(name) >= 0 {
				found = p.note(Kill{ID: hash(string(event.UID) + name), Pod: p.Name, Container: name, Time: at, Evicted: true, Usage: usage}) || found
			}
		}
		if !found {
			return nil
		}
		return c.appendOwners(nil, key.Namespace, p)
	})
}

func parseBytes(text string) (int64, bool) {
	// Plain numbers go first: a quantity with a huge exponent takes minutes to parse.
	value, err := strconv.ParseFloat(text, 64)
	if err != nil && !strings.ContainsAny(text, "eE") {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			value = quantity.AsApproximateFloat64()
		}
	}
	return int64(value), value >= 1 && value < maxMemory
}

func timeOr(t, fallback time.Time) time.Time {
	if t.IsZero() {
		return fallback
	}
	return t
}
