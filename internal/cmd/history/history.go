// Package history tells what has happened to workloads' sizes, from the journals in their checkpoints. It changes nothing in the cluster.
package history

import (
	"slices"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/view"
)

// History is what is remembered of one VPA's workload.
type History struct {
	Namespace  string           `json:"namespace"`
	Name       string           `json:"name"`
	Target     string           `json:"target"`
	Mode       vpav1.UpdateMode `json:"updateMode"`
	Time       time.Time        `json:"time"`
	Containers []Container      `json:"containers"`
	Notes      []string         `json:"notes,omitempty"`
}

// Container is one container name, over all of the workload's pods. Its sizes are requests, unless they are called limits.
type Container struct {
	Name string `json:"name"`
	// Original is its size before rightsizer first changed it, and absent until then.
	Original      view.Amounts `json:"original,omitzero"`
	Declared      view.Amounts `json:"declared,omitzero"`
	Running       view.Amounts `json:"running,omitzero"`
	DeclaredLimit view.Amounts `json:"declaredLimit,omitzero"`
	RunningLimit  view.Amounts `json:"runningLimit,omitzero"`
	TargetLimit   view.Amounts `json:"targetLimit,omitzero"`
	// Target is that of the VPA's status.
	Target  view.Amounts `json:"target,omitzero"`
	Entries []Entry      `json:"entries"` // oldest first
	Days    []Day        `json:"days"`    // oldest first
}

// Kind is what an entry records.
type Kind string

// The kinds of entry.
const (
	Changed     Kind = "change"
	Killed      Kind = "kill"
	Relieved    Kind = "relief"
	Limited     Kind = "limit"
	RolledBack  Kind = "rollback"
	TrialFailed Kind = "failed-trial"
	Reset       Kind = "reset"
)

var kinds = map[journal.Kind]Kind{
	journal.Relieved: Relieved, journal.Changed: Changed, journal.Killed: Killed, journal.RolledBack: RolledBack, journal.Reset: Reset,
	journal.Limited: Limited, journal.TrialFailed: TrialFailed,
}

// Entry is one thing that happened.
type Entry struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	// From of a kill is the memory limit that killed. From and To of a relief or a limit are limits.
	From   view.Amounts `json:"from,omitzero"`
	To     view.Amounts `json:"to,omitzero"`
	Reason string       `json:"reason,omitempty"`
	Count  int          `json:"count"` // of like kills or reliefs in a row; otherwise 1
}

// Day is one day in UTC.
type Day struct {
	Date string `json:"date"`
	// Peak is the highest memory usage of any replica, and Limit what that replica had then.
	Peak  int64 `json:"peakBytes,omitempty"`
	Limit int64 `json:"limitBytes,omitempty"`
	Kills int   `json:"kills,omitempty"`
}

// New returns the history of a scope's one VPA, with its entries from a time on.
func New(s *load.Scope, since, now time.Time) (*History, error) {
	vpa, err := s.One()
	if err != nil {
		return nil, err
	}
	snapshot := s.Snapshot(vpa, now)
	opened, err := vpa.Open(engine.Flags{}, snapshot)
	if err != nil {
		return nil, err
	}
	h := &History{
		Namespace: vpa.Namespace, Name: vpa.Name, Target: vpa.Target(), Mode: kuberules.Mode(vpa.VerticalPodAutoscaler), Time: now,
		Containers: []Container{}, Notes: s.Notes(),
	}
	switch {
	case len(vpa.Checkpoints) == 0:
		h.Notes = append(h.Notes, "This VPA has no checkpoint yet. Check that rightsizer runs, and that spec.recommenders names it.")
	case opened.Adopted():
		h.Notes = append(h.Notes, "The upstream recommender wrote the checkpoint, and it keeps no record of changes.")
	}
	result, status := opened.Recommend(snapshot), engine.ReadStatus(&vpa.Status)
	for _, r := range opened.Records() {
		if err := opened.Damaged[r.Name()]; err != nil {
			h.Notes = append(h.Notes, "Only the readable part of a checkpoint is used: "+err.Error())
		}
		j := r.Journal()
		c := Container{Name: r.Name(), Original: view.Amounts(j.Original()), Entries: entries(j.Entries(), since), Days: days(j.Days(now))}
		if !slices.ContainsFunc(c.Days, func(d Day) bool { return d.Peak > 0 }) && !r.LastSample().IsZero() {
			c.Days = days(j.Days(r.LastSample())) // as for a monthly job
		}
		if sized := result.Container(c.Name); sized != nil {
			c.Declared, c.Running = view.Amounts(sized.Sizes.Declared.Request), view.Amounts(sized.Sizes.Running.Request)
			c.DeclaredLimit, c.RunningLimit = view.Amounts(sized.Sizes.Declared.Limit), view.Amounts(sized.Sizes.Running.Limit)
			c.TargetLimit = view.Amounts(sized.Sizes.Target.Limit)
		}
		published, _ := engine.Find(status, c.Name)
		c.Target = view.Amounts(published.Target)
		h.Containers = append(h.Containers, c)
	}
	return h, nil
}

func entries(stored []journal.Entry, since time.Time) []Entry {
	all := []Entry{}
	for _, e := range stored {
		if kind, known := kinds[e.Kind]; known && !e.Time.Before(since) { // a later version may have more
			all = append(all, Entry{Time: e.Time, Kind: kind, From: view.Amounts(e.From), To: view.Amounts(e.To), Reason: e.Reason, Count: e.Count})
		}
	}
	return all
}

func days(stored []journal.Day) (all []Day) {
	for _, d := range stored {
		all = append(all, Day{Date: d.Date.Format(time.DateOnly), Peak: d.Peak, Limit: d.Limit, Kills: d.Kills})
	}
	return all
}
