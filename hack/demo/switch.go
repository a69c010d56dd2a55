package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/hack/fleet"
	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/term"
)

const (
	// A lower limit waits ten minutes, and then an hour on one replica.
	switchSpan, switchStep = 3 * time.Hour, 15 * time.Minute
	// The label must give this share of the containers the shape, and come this close to the CPU that the report promised.
	leastShaped, mostOffPromise = 0.95, 0.03
)

// switching is the large fleet from the label until after its undo.
type switching struct {
	*stage
	fleet    *fleet.Fleet
	original []corev1.Pod
	checks   [][]term.Cell
	missed   int
}

// switchOnAndUndo labels every namespace, checks what comes of it against the report from before, and takes it all back.
func (s *switching) switchOnAndUndo(ctx context.Context, before *report.Report) error {
	admission, err := s.cluster.StartAdmissionController(ctx, "")
	if err != nil {
		return err
	}
	updater, err := s.cluster.StartUpdater(ctx, "", "--updater-interval=1s", "--kube-api-qps=1000", "--kube-api-burst=1000")
	if err != nil {
		return err
	}
	recommender, err := s.fleet.StartRecommender(ctx, s.binary, 500*time.Millisecond)
	if err != nil {
		return err
	}
	defer updater.Kill()
	ctx = admission.Context(updater.Context(recommender.Context(ctx)))
	if err := s.switchOn(ctx, before); err != nil {
		return err
	}
	undoErr := s.undo(ctx)
	s.heading("What the label did, read back from the API server (usage is simulated)")
	s.out.Table([]term.Column{{Title: "MEASURE"}, {Title: "RESULT", Right: true}, {Title: "GOAL"}, {Title: "MET"}}, s.checks)
	if s.missed > 0 {
		return errors.Join(undoErr, fmt.Errorf("the fleet missed %s", units.Count(s.missed, "goal")))
	}
	return errors.Join(undoErr, recommender.Stop())
}

func (s *switching) check(measure, result, goal string, met bool) {
	verdict := term.Cell{Text: "yes"}
	if !met {
		verdict = term.Cell{Text: "no", Style: term.Red}
		s.missed++
	}
	s.checks = append(s.checks, append(term.Cells(measure, result, goal), verdict))
}

func (s *switching) pods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := s.cluster.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	return list.Items, err
}

func (s *switching) switchOn(ctx context.Context, before *report.Report) (err error) {
	if s.original, err = s.pods(ctx); err != nil {
		return err
	}
	s.heading("$ kubectl label namespace --all rightsizer/mode=InPlaceOrRecreate")
	if _, err := s.cluster.Kubectl(ctx, "", "label", "namespace", "--all", "rightsizer/mode=InPlaceOrRecreate"); err != nil {
		return err
	}
	s.say(fmt.Sprintf("Playing %s, with the upstream updater and admission controller.", units.Duration(switchSpan)))
	for range switchSpan / switchStep {
		if err := errors.Join(s.awaitRest(ctx), s.fleet.Play(ctx, switchStep, switchStep)); err != nil {
			return err
		}
	}
	if err := s.awaitRest(ctx); err != nil {
		return err
	}
	after, err := s.audit(ctx)
	if err != nil {
		return err
	}
	s.compare(before, after)
	pods, err := s.pods(ctx)
	if err != nil {
		return err
	}
	shaped, all := countShaped(pods)
	s.check("Containers outside Guaranteed pods with memory request = limit and no binding CPU limit",
		fmt.Sprintf("%d of %d (%.1f%%)", shaped, all, 100*float64(shaped)/float64(all)), units.Percent(leastShaped), float64(shaped) >= leastShaped*float64(all))
	restarted := s.countRestarted(pods)
	s.check("Pods that could be resized, and were evicted or restarted", fmt.Sprint(restarted), "0", restarted == 0)
	promised, allocated := before.Summary.CPUAllocatedByLabel(), after.Summary.CPU.Allocated
	s.check("CPU allocated, against what the report promised for the label", fmt.Sprintf("%.1f%%", 100*allocated), fmt.Sprintf("%.1f%% ± %.0f", 100*promised, 100*mostOffPromise),
		math.Abs(allocated-promised) <= mostOffPromise)
	return nil
}

// awaitRest waits until nobody has written to a pod or a VPA's spec for some turns of the updater. The clock would else outrun them.
func (s *switching) awaitRest(ctx context.Context) error {
	const rest, patience = 4 * time.Second, 10 * time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the writes to pods and VPAs do not end"))
	defer cancel()
	for {
		since := time.Now()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(rest):
		}
		writes, err := s.cluster.Requests(sandbox.Filter{Writes: true, Since: since})
		if !slices.ContainsFunc(writes, movesPods) {
			return err
		}
	}
}

func movesPods(r sandbox.Request) bool {
	return r.Code < 300 && slices.Contains([]string{"pods/resize", "pods/eviction", "verticalpodautoscalers"}, r.Resource)
}

func countShaped(pods []corev1.Pod) (shaped, all int) {
	for i := range pods {
		if pods[i].Status.QOSClass == corev1.PodQOSGuaranteed {
			continue
		}
		for _, c := range kuberules.NewPod(&pods[i]).Containers {
			all++
			unbound := c.ActualLimit.CPU == 0 || c.ActualLimit.CPU >= fleet.NodeCores*1000
			if unbound && c.ActualLimit.Memory > 0 && c.ActualLimit.Memory == c.ActualRequest.Memory {
				shaped++
			}
		}
	}
	return shaped, all
}

// countRestarted leaves out BestEffort pods, which cannot be resized, and those whose leak had been killing them before.
func (s *switching) countRestarted(pods []corev1.Pod) (restarted int) {
	for _, old := range s.original {
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.UID == old.UID })
		switch {
		case old.Status.QOSClass == corev1.PodQOSBestEffort:
		case i < 0, restarts(&old) == 0 && restarts(&pods[i]) > 0:
			restarted++
		}
	}
	return restarted
}

func restarts(pod *corev1.Pod) (count int32) {
	for _, status := range pod.Status.ContainerStatuses {
		count += status.RestartCount
	}
	return count
}

func (s *switching) undo(ctx context.Context) error {
	undoErr := s.show(ctx, "undo", "-A", "--wait", "--top=4")
	if err := s.awaitRest(ctx); err != nil {
		return err
	}
	pods, err := s.pods(ctx)
	if err != nil {
		return err
	}
	templates, killed := map[string]*kuberules.Pod{}, map[string]bool{}
	for i := range s.original {
		workload := s.original[i].Labels[sim.WorkloadLabel]
		templates[workload], killed[workload] = kuberules.NewPod(&s.original[i]), killed[workload] || restarts(&s.original[i]) > 0
	}
	back, pending := 0, 0
	for i := range pods {
		workload := pods[i].Labels[sim.WorkloadLabel]
		if pods[i].Status.Phase == corev1.PodPending {
			pending++
		} else if restored(kuberules.NewPod(&pods[i]), templates[workload], killed[workload]) {
			back++
		}
	}
	s.check("Pods back at their template's size after undo -A", fmt.Sprintf("%d of %d", back, len(s.original)), "all", back == len(s.original))
	s.check("Pods Pending after undo -A", fmt.Sprint(pending), "0", pending == 0)
	return undoErr
}

// restored reports whether a pod has every request and limit that its template declares. A resize cannot remove the others.
// One that was OOM-killed under its template may keep more memory.
func restored(pod, template *kuberules.Pod, killed bool) bool {
	return slices.EqualFunc(pod.Containers, template.Containers, func(c, declared kuberules.Container) bool {
		if killed {
			c.ActualRequest.Memory, c.ActualLimit.Memory = min(c.ActualRequest.Memory, declared.Request.Memory), min(c.ActualLimit.Memory, declared.Limit.Memory)
		}
		return declared.Request.Or(c.ActualRequest) == c.ActualRequest && declared.Limit.Or(c.ActualLimit) == c.ActualLimit
	})
}
