// Package plan says what a change of VPAs' mode would do to their pods. It changes nothing in the cluster.
package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/view"
)

// Plan is what the upstream updater would do if the VPAs had a mode now.
type Plan struct {
	Mode vpav1.UpdateMode `json:"updateMode"`
	Time time.Time        `json:"time"`
	Pods view.Pods        `json:"pods"`
	// Freed is by how much the pods' requests fall, less what others grow; it can be negative.
	// FreedLater is the same for the pods that change only when they are next created.
	Freed      view.Amounts `json:"freed"`
	FreedLater view.Amounts `json:"freedLater"`
	// Withheld is what the recommender would free besides, if it might patch pods/resize.
	Withheld  view.Amounts `json:"withheld,omitzero"`
	Workloads []Workload   `json:"workloads"`
	// Shrinks has the largest share first, and Fixes the most urgent.
	Shrinks []Shrink `json:"shrinks"`
	Fixes   []Fix    `json:"fixes"`
	Limits  []Limit  `json:"limits"`
	Notes   []string `json:"notes,omitempty"`
}

// Workload is one VPA's part.
type Workload struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Target    string `json:"target"`
	// Mode is the one that it has now. Created says that the label rightsizer/mode sets it.
	Mode    vpav1.UpdateMode `json:"updateMode"`
	Created bool             `json:"created"`
	Counts  view.Pods        `json:"counts"`
	Freed   view.Amounts     `json:"freed"`
	Pods    []Pod            `json:"pods"`
	// labelled says that a label asks for the planned mode already, and the recommender has yet to set it.
	labelled bool
}

// Pod is what becomes of one pod. From and To are its requests; To of a pod that stays is what its successor gets.
type Pod struct {
	Name    string         `json:"name"`
	Outcome engine.Outcome `json:"outcome"`
	Reason  string         `json:"reason"`
	From    view.Amounts   `json:"from"`
	To      view.Amounts   `json:"to"`
}

// Shrink is a request that falls, in millicores or bytes.
type Shrink struct {
	Namespace string `json:"namespace"`
	Target    string `json:"target"`
	Container string `json:"container"`
	Resource  string `json:"resource"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	// FromLimit and ToLimit are absent without a limit.
	FromLimit  int64  `json:"fromLimit,omitempty"`
	ToLimit    int64  `json:"toLimit,omitempty"`
	Confidence string `json:"confidence"`
	kind       resource.Kind
}

func (s *Shrink) share() float64 { return 1 - float64(s.To)/float64(s.From) }

// New plans a mode for the VPAs of a scope. They take the room in quotas in their order.
func New(s *load.Scope, mode vpav1.UpdateMode, overrides map[string]string, now time.Time) (*Plan, error) {
	p := &Plan{Mode: mode, Time: now, Workloads: []Workload{}, Shrinks: []Shrink{}, Limits: []Limit{}, Fixes: []Fix{}, Notes: s.Notes()}
	if err := s.PodsErr; err != nil {
		return nil, err
	}
	var room engine.Room
	for v := range s.Each("Planning") {
		if v.Err != nil {
			p.fix(v, urgent, "InvalidVPA", "It cannot be read, and is left out of this plan: "+v.Err.Error()+".")
			continue
		}
		snapshot := s.SnapshotInMode(v, mode, now)
		label, own := modeLabel(s, v)
		if s.Whole && snapshot.Created && own && !strings.EqualFold(label, string(mode)) {
			p.fix(v, idle, "OwnModeLabel", "Its label "+cluster.ModeLabel+"="+label+" wins over its namespace's. Name it to plan it.")
			continue
		}
		if s.Whole && snapshot.Created && !own && snapshot.Reach.Uncounted && mode != vpav1.UpdateModeOff {
			p.fix(v, urgent, "UncountedPods", "A namespace's label does not switch it on, since "+kuberules.UncountedPods+". Name it to plan it.")
			continue
		}
		opened, err := v.Open(engine.Flags{Sizing: overrides}, snapshot)
		if err != nil {
			return nil, err
		}
		snapshot.Room = &room
		planned := opened.Plan(snapshot, mode)
		snapshot.Room = nil
		planned.Claim()
		p.add(v, snapshot, strings.EqualFold(label, string(mode)), &planned)
		p.findFixes(v, snapshot, opened, &planned)
	}
	p.findUncovered(s.Uncovered())
	slices.SortStableFunc(p.Shrinks, func(a, b Shrink) int { return cmp.Compare(b.share(), a.share()) })
	slices.SortStableFunc(p.Fixes, func(a, b Fix) int { return cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(a.Reason, b.Reason)) })
	return p, nil
}

// modeLabel returns the mode that a label gives a VPA's workload, and whether that label is the workload's own.
func modeLabel(s *load.Scope, v *load.VPA) (mode string, own bool) {
	if mode, own = s.Workload(v).Metadata.Labels[cluster.ModeLabel]; own {
		return mode, true
	}
	return s.Cluster.NamespaceMetadata(v.Namespace).Labels[cluster.ModeLabel], false
}

func (p *Plan) add(v *load.VPA, snapshot *engine.Snapshot, labelled bool, planned *engine.Plan) {
	w := Workload{
		Namespace: v.Namespace, Name: v.Name, Target: v.Target(), Mode: kuberules.Mode(v.VerticalPodAutoscaler),
		Created: snapshot.Created, Pods: []Pod{}, labelled: labelled,
	}
	p.Withheld = p.Withheld.Plus(planned.Withheld)
	ignored, _ := snapshot.Ignored()
	for _, pod := range planned.Pods {
		from, to := pod.Pod.Request(), pod.After.Request()
		if ignored != "" { // its successor gets no target either
			to = from
		}
		w.Pods = append(w.Pods, Pod{Name: pod.Pod.Name, Outcome: pod.Outcome, Reason: pod.Why, From: view.Amounts(from), To: view.Amounts(to)})
		w.Counts.Add(pod.Outcome)
		p.Pods.Add(pod.Outcome)
		switch freed := from.Minus(to); pod.Outcome {
		case engine.Resized, engine.Restarted, engine.Evicted:
			w.Freed, p.Freed = w.Freed.Plus(freed), p.Freed.Plus(freed)
		case engine.AtNextStart, engine.Stranded:
			p.FreedLater = p.FreedLater.Plus(freed)
		default:
		}
	}
	p.Workloads = append(p.Workloads, w)
	if p.Mode == vpav1.UpdateModeOff || ignored != "" {
		return
	}
	p.addLimits(&w, snapshot.Cluster, planned.Pods)
	if len(w.Pods) > 0 && w.Counts.Unchanged == len(w.Pods) {
		return
	}
	for _, c := range planned.Containers {
		// Between a CronJob's runs the template stands for its pods.
		from, to := cmp.Or(c.Sizes.Running, c.Sizes.Declared), c.Sizes.Target
		for r := range resource.Kinds {
			if c.Target.Get(r) > 0 && to.Request.Get(r) < from.Request.Get(r) {
				p.Shrinks = append(p.Shrinks, Shrink{
					Namespace: w.Namespace, Target: w.Target, Container: c.Name, Resource: r.String(), kind: r,
					From: from.Request.Get(r), To: to.Request.Get(r), FromLimit: from.Limit.Get(r), ToLimit: to.Limit.Get(r),
					Confidence: string(c.Confidence[r].Level),
				})
			}
		}
	}
}
