package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

// Explain works out the numbers of a scope's one VPA, with the flags that the recommender left in
// its checkpoints. Sizing flags in overrides take their place. It may change s.Cluster.
func Explain(s *load.Scope, overrides map[string]string, now time.Time) (*Explanation, error) {
	vpa, err := s.One()
	if err != nil {
		return nil, err
	}
	snapshot := s.Snapshot(vpa, now)
	opened, result, note, err := recommend(vpa, snapshot, overrides)
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Namespace: vpa.Namespace, Name: vpa.Name, Target: vpa.Target(), Mode: kuberules.Mode(vpa.VerticalPodAutoscaler), Time: now,
		Flags: opened.Stored.Sizing, Overrides: overrides, Annotations: map[string]string{},
		Containers: []Container{}, Pods: plan(vpa, snapshot, opened.Stored), Conditions: vpa.Status.Conditions, Notes: s.Notes(),
	}
	for key, value := range vpa.Annotations {
		if strings.Contains(key, "rightsizer/") {
			e.Annotations[key] = value
		}
	}
	if opened.FlagsErr != nil {
		e.Notes = append(e.Notes, "The checkpoint may be from another version: "+opened.FlagsErr.Error())
	}

	if note != "" {
		e.Notes = append(e.Notes, note)
	}
	for _, err := range opened.SettingErrors() {
		e.Notes = append(e.Notes, "The next level applies, since "+err.Error()+".")
	}

	status := engine.ReadStatus(&vpa.Status)
	for _, r := range opened.Records() {
		published, inStatus := engine.Find(status, r.Name())
		if !r.Active() && !inStatus {
			continue // its history is kept for a rollback
		}
		c := Container{Name: r.Name(), Settings: nameFlags(opened.Origins(r.Name()), overrides)}
		if err := opened.Damaged[c.Name]; err != nil {
			c.Notes = append(c.Notes, "Only the readable part of a checkpoint is used: "+err.Error())
		}
		if recommended := result.Container(c.Name); recommended != nil {
			c.describe(r, recommended, published, now, len(overrides) > 0)
		} else {
			c.Notes = append(c.Notes, whyNoNumber(r, published.Target))
		}
		e.Containers = append(e.Containers, c)
	}
	if len(vpa.Status.Conditions) == 0 {
		e.Notes = append(e.Notes, "No recommender has written this VPA's status. Check that one runs, and that spec.recommenders names it.")
	}
	return e, nil
}

// recommend runs the engine. If its targets are not the published ones, it tries without what a recommender
// may lack the permissions to see, and if that gives them, says so in a note.
func recommend(vpa *load.VPA, snapshot *engine.Snapshot, overrides map[string]string) (_ *engine.Opened, _ engine.Result, note string, _ error) {
	open := func(s *engine.Snapshot) (*engine.Opened, error) {
		return vpa.Open(engine.Flags{Sizing: overrides}, s)
	}
	opened, err := open(snapshot)
	if err != nil {
		return nil, engine.Result{}, "", err
	}
	status, result := engine.ReadStatus(&vpa.Status), opened.Recommend(snapshot)
	if isPublished(result, status) {
		return opened, result, "", nil
	}
	blind, hidden := *snapshot, []string(nil)
	for _, hide := range []func(*engine.Snapshot, string) string{hideNamespace, hideHPAsAndQuotas} {
		what := hide(&blind, vpa.Namespace)
		if what == "" {
			continue
		}
		hidden = append(hidden, what)
		if other, err := open(&blind); err == nil && isPublished(other.Recommend(&blind), status) {
			return other, other.Recommend(&blind), "The published targets take no account of the namespace's " + strings.Join(hidden, ", ") +
				". The recommender probably lacks permission to list and watch them, as it does under the upstream VPA's RBAC.", nil
		}
	}
	return opened, result, "", nil
}

// nameFlags tells the recommender's flags from those given here.
func nameFlags(origins []settings.Origin, overrides map[string]string) []settings.Origin {
	alone, _ := settings.Parse(overrides) // the engine has accepted them
	given := alone.Origins(&vpav1.VerticalPodAutoscaler{}, "")
	for i, o := range origins {
		if o.From != "flag" {
			continue
		}
		if origins[i].From = "recommender's flags"; given[i].From == "flag" && given[i].Value == o.Value {
			origins[i].From = "flags given here"
		}
	}
	return slices.DeleteFunc(origins, func(o settings.Origin) bool { return o.Value == "" })
}

func whyNoNumber(r *engine.Record, published resource.Amounts) string {
	switch {
	case r.Settings().Off():
		return "Its container policy has mode Off, so it gets no recommendation."
	case !r.Active():
		return "Neither the pods nor the template have this container now, so it will leave the status."
	case !r.Empty():
		return "There is history, but none for the resources that its container policy controls."
	case published != (resource.Amounts{}):
		return fmt.Sprintf("The status has a target of %s CPU and %s memory, but no checkpoint holds the history behind it.",
			resource.CPU.Format(published.CPU), resource.Memory.Format(published.Memory))
	}
	return "No checkpoint holds a sample or a kill of it yet. Without data there is no recommendation."
}

// isPublished reports whether the status has the result's targets.
func isPublished(result engine.Result, status []engine.Published) bool {
	return !slices.ContainsFunc(result.Containers, func(c engine.Container) bool {
		published, found := engine.Find(status, c.Name)
		return !found || published.Target != c.Target
	})
}

// hideNamespace and hideHPAsAndQuotas remove what a recommender under the upstream VPA's RBAC cannot see, and name it if there was any.
func hideNamespace(s *engine.Snapshot, namespace string) string {
	if len(s.Levels) == 0 || s.Cluster.NamespaceMetadata(namespace).Annotations == nil {
		return ""
	}
	s.Levels = s.Levels[:len(s.Levels)-1]
	return "annotations"
}

func hideHPAsAndQuotas(s *engine.Snapshot, namespace string) string {
	quotas := s.Cluster.Quotas(namespace)
	if len(s.HPAs)+len(quotas) == 0 {
		return ""
	}
	s.HPAs = []*kuberules.HPA{}
	for _, quota := range quotas {
		s.Cluster.SetQuota(namespace, quota.Name, nil)
	}
	return "HorizontalPodAutoscalers and ResourceQuotas"
}

// plan says what the upstream updater does with each pod under the published status.
func plan(vpa *load.VPA, snapshot *engine.Snapshot, flags engine.Flags) []Pod {
	updater := kuberules.Updater{
		VPA: vpa.VerticalPodAutoscaler, Recommendations: kuberules.Recommendations(vpa.VerticalPodAutoscaler),
		Replicas: snapshot.Replicas, Cluster: snapshot.Cluster, SkipsBudget: flags.UpdaterSkipsBudget,
	}
	_, ignored := snapshot.Ignored()
	pods := []Pod{}
	for _, pod := range snapshot.Pods {
		if pod.Finished() {
			continue
		}
		action, why := updater.Plan(pod, snapshot.Now)
		if ignored != "" && action != kuberules.Nothing {
			action, why = kuberules.Nothing, why+", but "+ignored
		}
		pods = append(pods, Pod{Name: pod.Name, Action: action, Reason: why})
	}
	return pods
}
