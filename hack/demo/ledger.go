package main

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

// ledger remembers what the API server has shown of each pod, also of those that are gone.
type ledger struct {
	entries []*entry
	reads   int
}

type entry struct {
	first, last         *corev1.Pod
	firstRead, lastRead int
}

// read lists a namespace's pods, and enters those that run.
func (l *ledger) read(ctx context.Context, cluster *sandbox.Cluster, namespace string) ([]corev1.Pod, error) {
	list, err := cluster.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	l.reads++
	for _, pod := range list.Items {
		if pod.Status.Phase != corev1.PodRunning {
			continue
		}
		if i := slices.IndexFunc(l.entries, func(e *entry) bool { return e.first.UID == pod.UID }); i >= 0 {
			l.entries[i].last, l.entries[i].lastRead = &pod, l.reads
		} else {
			l.entries = append(l.entries, &entry{&pod, &pod, l.reads, l.reads})
		}
	}
	return list.Items, nil
}

// of returns a workload's entries, oldest first; for "", all of them.
func (l *ledger) of(workload string) []*entry {
	return slices.DeleteFunc(slices.Clone(l.entries), func(e *entry) bool {
		return workload != "" && e.first.Labels[sim.WorkloadLabel] != workload
	})
}

// ends returns a workload's pods as they were when it was first seen, and when last.
func (l *ledger) ends(workload string) (before, after []*corev1.Pod) {
	entries, lastRead := l.of(workload), 0
	for _, e := range entries {
		lastRead = max(lastRead, e.lastRead)
	}
	for _, e := range entries {
		if e.firstRead == entries[0].firstRead {
			before = append(before, e.first)
		}
		if e.lastRead == lastRead {
			after = append(after, e.last)
		}
	}
	return before, after
}

// resized counts the pods whose resources in force have changed under the same UID.
func (l *ledger) resized(workload string) (pods int) {
	for _, e := range l.of(workload) {
		if !slices.EqualFunc(e.first.Status.ContainerStatuses, e.last.Status.ContainerStatuses, func(a, b corev1.ContainerStatus) bool {
			return equality.Semantic.DeepEqual(a.Resources, b.Resources)
		}) {
			pods++
		}
	}
	return pods
}

// oomKills counts the restarts of containers whose last end was an OOM kill; nothing else restarts them here.
func (l *ledger) oomKills(workload string) (kills int) {
	for _, e := range l.of(workload) {
		for _, status := range e.last.Status.ContainerStatuses {
			if ended := status.LastTerminationState.Terminated; ended != nil && ended.Reason == "OOMKilled" {
				kills += int(status.RestartCount)
			}
		}
	}
	return kills
}

// among counts the requests that succeeded on a workload's pods.
func (l *ledger) among(workload string, requests []sandbox.Request) (count int) {
	entries := l.of(workload)
	for _, r := range requests {
		if r.Code < 300 && slices.ContainsFunc(entries, func(e *entry) bool { return e.first.Name == r.Name }) {
			count++
		}
	}
	return count
}
