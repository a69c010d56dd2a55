package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/internal/cluster/kube"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

const (
	// clusterTimeout is how long start-up waits for a resource that fails without being refused.
	clusterTimeout = 20 * time.Second
	daemonInterval = time.Minute
	serverInterval = 10 * time.Minute
)

// LoadCluster reads once what surrounds the pods of one namespace, or of all if it is empty. It goes on
// past a resource that it cannot read, and returns an error for each. The cache, if one is given, tells
// what the pods of DaemonSets really request.
func LoadCluster(ctx context.Context, client kube.Client, namespace string, pods *Cache) (*kuberules.Cluster, []error) {
	return LoadNamespaces(ctx, client, []string{namespace}, pods)
}

// LoadNamespaces is LoadCluster for several namespaces.
func LoadNamespaces(ctx context.Context, client kube.Client, namespaces []string, pods *Cache) (*kuberules.Cluster, []error) {
	r := newClusterReader(client, pods)
	var errs []error
	if err := r.readServer(ctx); err != nil {
		errs = append(errs, err)
	}
	for _, check := range r.checks(namespaces...) {
		if err := check.List(ctx); err != nil {
			errs = append(errs, err)
		}
	}
	return r.cluster, errs
}

// FollowCluster is LoadCluster for a cluster that stays current until ctx ends. For each resource that it
// may not read, it logs one line that says which check is skipped.
func FollowCluster(ctx context.Context, client kube.Client, namespace string, pods *Cache) *kuberules.Cluster {
	r := newClusterReader(client, pods)
	checks := append(r.checks(namespace), check{r.scaleUps(namespace), "for a Cluster Autoscaler that leaves no mark on nodes"})
	if namespace != "" {
		checks = append(checks, check{r.neighbours(namespace), "for the room that pods of other namespaces take"})
	}
	settled := make(chan struct{}, len(checks)+1)
	for _, check := range checks {
		go func() {
			if err := check.Start(ctx); err != nil && ctx.Err() == nil {
				klog.InfoS("Skipping a check until its resource may be listed and watched", "check", check.purpose, "err", err)
			}
			settled <- struct{}{}
		}()
	}
	go r.poll(ctx, settled)

	timeout := time.After(clusterTimeout)
	for range cap(settled) {
		select {
		case <-settled:
		case <-timeout:
			return r.cluster
		}
	}
	return r.cluster
}

type clusterReader struct {
	client  kube.Client
	cluster *kuberules.Cluster
	pods    *Cache

	mu      sync.Mutex
	daemons map[types.NamespacedName]*kuberules.Pod // templates
}

func newClusterReader(client kube.Client, pods *Cache) *clusterReader {
	rules := &kuberules.Cluster{}
	if pods != nil {
		pods.SetRules(rules)
	}
	return &clusterReader{client: client, cluster: rules, pods: pods, daemons: map[types.NamespacedName]*kuberules.Pod{}}
}

// check is a feed, and what is lost without it.
type check struct {
	feed
	purpose string
}

func (r *clusterReader) checks(namespaces ...string) []check {
	core, c := r.client.CoreV1(), r.cluster
	template := func(o *appsv1.DaemonSet) *kuberules.Pod { return kuberules.NewTemplate(&o.Spec.Template) }
	setNode := func(_, name string, node *kuberules.Node) { c.SetNode(name, node) }
	all := []check{
		{trimmed(core, "", "nodes", kuberules.NewNode, setNode), "that pods fit a node"},
		// Those of every namespace take room on the nodes.
		{trimmed(r.client.AppsV1(), "", "daemonsets", template, r.setDaemon), "that pods fit beside DaemonSets"},
	}
	for _, namespace := range namespaces {
		all = append(all, []check{
			{trimmed(core, namespace, "limitranges", kuberules.NewLimitRange, c.SetLimitRange), "that targets fit LimitRanges"},
			{trimmed(core, namespace, "resourcequotas", kuberules.NewQuota, c.SetQuota), "that targets fit ResourceQuotas"},
			{trimmed(r.client.AutoscalingV2(), namespace, "horizontalpodautoscalers",
				kuberules.NewHPA, c.SetHPA), "for conflicts with HorizontalPodAutoscalers"},
			{ifAllowed{trimmed(r.client.PolicyV1(), namespace, "poddisruptionbudgets", kuberules.NewBudget, c.SetBudget)},
				"for disruption budgets that keep a failing pod from being replaced"},
			{newScaledObjects(r.client, namespace, c), "for KEDA ScaledObjects that have no HorizontalPodAutoscaler"},
			{r.namespaces(namespace), "for annotations and labels on namespaces"},
		}...)
	}
	return all
}

// trimmed is an optional feed that hands set each object trimmed, and nil when it is gone.
func trimmed[S, V any, T mirror.Message[S]](
	group mirror.Group, namespace, resource string, trim func(T) *V, set func(namespace, name string, value *V),
) feed {
	return mirror.Mirror[T]{
		Source: mirror.BuiltIn[S, T](group, namespace, resource), Optional: true,
		Put:  func(object T) { set(object.GetNamespace(), object.GetName(), trim(object)) },
		Drop: func(key types.NamespacedName) { set(key.Namespace, key.Name, nil) },
	}
}

func (r *clusterReader) setDaemon(namespace, name string, template *kuberules.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if r.daemons[key] = template; template == nil {
		delete(r.daemons, key)
	}
	r.countDaemon(key)
}

func (r *clusterReader) countDaemon(key types.NamespacedName) {
	var pods []*kuberules.Pod
	if r.pods != nil {
		pods = r.pods.Workload(kuberules.Ref{Namespace: key.Namespace, Kind: kuberules.DaemonSet, Name: key.Name}).Pods
	}
	r.cluster.SetDaemonSet(key.Namespace, key.Name, r.daemons[key], pods...)
}

// poll keeps up with what has no watch: the server's version, and resizes of DaemonSets' pods.
func (r *clusterReader) poll(ctx context.Context, settled chan<- struct{}) {
	err := r.readServer(ctx)
	if err != nil && ctx.Err() == nil {
		klog.InfoS("Assuming for now that the cluster can resize pods in place", "err", err)
	}
	settled <- struct{}{}
	for read := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(daemonInterval):
		}
		if err != nil || time.Since(read) >= serverInterval {
			read, err = time.Now(), r.readServer(ctx) // a failure keeps the last answer
		}
		r.mu.Lock()
		for key := range r.daemons {
			r.countDaemon(key)
		}
		r.mu.Unlock()
	}
}

func (r *clusterReader) readServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	var info version.Info
	var core metav1.APIResourceList
	if err := errors.Join(getJSON(ctx, r.client, "/version", &info), getJSON(ctx, r.client, "/api/v1", &core)); err != nil {
		return fmt.Errorf("reading the server's version: %w", err)
	}
	resizes := slices.ContainsFunc(core.APIResources, func(a metav1.APIResource) bool { return a.Name == "pods/resize" })
	r.cluster.SetServer(info.GitVersion, resizes)
	return nil
}

func getJSON[T any](ctx context.Context, client kube.Client, path string, into *T) error {
	body, err := client.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
