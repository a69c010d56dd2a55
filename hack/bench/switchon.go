package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/internal/cluster"
)

// The kills that are timed while a fleet is being switched on.
const reliefKills, reliefKillInterval = 20, 5 * time.Second

// switchOn labels the first namespace, and later all others at once. Meanwhile it kills pods of the first, and times their relief.
func (b *bench) switchOn(ctx context.Context, p *plane) (missed []string, err error) {
	if err := errors.Join(p.allowAll(ctx), p.load(ctx), p.label(ctx, 0)); err != nil {
		return nil, err
	}
	p.serveUsage(p.size)
	recommender, err := p.StartRecommender(ctx, b.binary, "--create-vpas")
	if err != nil {
		return nil, err
	}
	defer recommender.Kill()
	first := min(p.size, perNamespace)
	if err := recommender.Await(ctx, func(ctx context.Context) error {
		on, err := p.countOn(ctx, namespaceName(0))
		if err == nil && on < first {
			err = fmt.Errorf("only %d workloads of the first namespace are switched on", on)
		}
		return err
	}); err != nil {
		return nil, err
	}

	log.Print("labelling all other namespaces")
	labelled := make(chan error, 1)
	go func() {
		var err error
		for w := perNamespace; w < p.size && err == nil; w += perNamespace {
			err = p.label(ctx, w)
		}
		labelled <- err
	}()
	var r result
	began := time.Now()
	for w := range min(reliefKills, first) {
		time.Sleep(time.Until(began.Add(time.Duration(w)*reliefKillInterval + time.Second)))
		took, err := p.timeRelief(recommender.Context(ctx), w)
		if err != nil {
			return nil, fmt.Errorf("%w\nThe recommender's log ends:\n%s", err, recommender.Tail(10))
		}
		log.Printf("%s was relieved in %.2f s", podName(w, 0), took.Seconds())
		r.slowestKill = max(r.slowestKill, took)
	}
	took := time.Since(began)
	var rssErr error
	r.peakRSS, rssErr = peakRSS(recommender.PID())
	recommender.Kill()
	on, err := p.countOn(ctx, metav1.NamespaceAll)
	missed = printSwitchOn(os.Stdout, p.size, &r)
	fmt.Printf("After %.0f s, %d workloads were switched on.\n", took.Seconds(), on)
	return missed, errors.Join(<-labelled, rssErr, err)
}

func printSwitchOn(out io.Writer, size int, ours *result) []string {
	t := newTable(out, fmt.Sprint(size, " workloads, switched on at once"), ours, nil)
	t.limit(figure{"Slowest relief of an OOM kill", "%.2f s", func(r *result) float64 { return r.slowestKill.Seconds() }}, mostKillWait.Seconds(), nil)
	t.limit(rssFigure(), mostRSS, nil)
	_ = t.out.Flush()
	return t.missed
}

// allowAll lets the recommender resize pods, and create VPAs and set their modes.
func (p *plane) allowAll(ctx context.Context) error {
	for _, args := range [][]string{
		{"clusterrole", "bench", "--verb=list,watch,create,patch,delete", "--resource=namespaces,pods/resize," + vpaResource},
		{"clusterrolebinding", "bench", "--clusterrole=bench", "--user=" + sandbox.RecommenderUser},
	} {
		if _, err := p.Kubectl(ctx, "", append([]string{"create"}, args...)...); err != nil {
			return err
		}
	}
	return nil
}

// label switches on a workload's namespace.
func (p *plane) label(ctx context.Context, w int) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, cluster.ModeLabel, vpav1.UpdateModeInPlaceOrRecreate)
	_, err := p.Kube.CoreV1().Namespaces().Patch(ctx, namespaceName(w), types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (p *plane) countOn(ctx context.Context, namespace string) (int, error) {
	on := metav1.ListOptions{LabelSelector: cluster.PolicyLabel + "=" + string(vpav1.UpdateModeInPlaceOrRecreate)}
	vpas, err := p.vpas.AutoscalingV1().VerticalPodAutoscalers(namespace).List(ctx, on)
	if err != nil {
		return 0, err
	}
	return len(vpas.Items), nil
}

// timeRelief kills a container, and waits until its pod asks for a higher limit.
func (p *plane) timeRelief(ctx context.Context, w int) (time.Duration, error) {
	killed, err := oomKill(ctx, p.Cluster, w)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	limit := func(pod *corev1.Pod) int64 { return pod.Spec.Containers[0].Resources.Limits.Memory().Value() }
	err = sandbox.Await(ctx, func(ctx context.Context) error {
		pod, err := p.Kube.CoreV1().Pods(killed.Namespace).Get(ctx, killed.Name, metav1.GetOptions{})
		if err == nil && limit(pod) <= limit(killed) {
			err = fmt.Errorf("pod %s still has the limit that killed it", pod.Name)
		}
		return err
	})
	return time.Since(began), err
}
