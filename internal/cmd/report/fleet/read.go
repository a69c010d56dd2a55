package fleet

import (
	"context"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/load"
)

// Config says what to read, and how to size it.
type Config struct {
	load.Config
	// KeepCPULimits keeps CPU limits where they would be removed.
	KeepCPULimits bool
	// Access also reads RBAC, for who may resize pods.
	Access bool
	// Audit also reads what keeps a node from being drained, and finds why pods are larger than they need be.
	Audit bool
}

// Read loads the workloads, adds what only an audit needs, and sizes them. It fails only if there is nothing to report on.
func Read(ctx context.Context, config Config) (*Fleet, error) {
	ties := map[types.NamespacedName]*packing.Ties{}
	var last *packing.Ties
	config.Seen = func(pod *corev1.Pod) {
		if !config.Audit {
			return
		}
		// Pods come by name, so replicas follow one another, and can share what they have in common.
		if own := packing.NewTies(pod); !reflect.DeepEqual(own, last) {
			last = own
		}
		ties[mirror.Key(pod)] = last
	}
	in, err := load.Workloads(ctx, config.Config)
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		Now: in.Now, Scope: Scope{Namespace: strings.Join(in.Namespaces(), ",")}, Cluster: Cluster{Version: in.Version},
		Rules: in.Cluster, Prometheus: in.Prometheus, NoPods: in.PodsErr != nil,
	}
	f.Scope.Ignored = strings.Join(config.Ignored, ",")
	if config.Selector != nil {
		f.Scope.Selector = config.Selector.String()
	}
	if f.Rules.Minor() > 0 {
		f.Cluster.InPlaceResize = new(f.Rules.ResizesInPlace())
	}
	for _, w := range in.Workloads {
		f.Workloads = append(f.Workloads, newWorkload(in, w, ties))
	}
	f.readNodes(ctx, in.Reader)
	f.readLimitRanges(ctx, in.Reader)
	if config.Audit && f.Scope == (Scope{}) && len(f.Nodes) > 0 {
		f.readGuards(ctx, in.Reader)
	}
	if config.Access {
		f.readAccess(ctx, in.Reader)
	}
	f.ReadErrors = in.ReadErrors
	in.Workloads = nil
	if config.Progress != nil {
		config.Progress("Sizing workloads")
	}
	var rooms rooms
	for _, w := range f.Workloads {
		if w.Engine, w.Usage, err = w.history.Open(&f.ReadErrors); err != nil {
			return nil, err
		}
		w.size(config.KeepCPULimits, config.Audit, &rooms)
		w.history, w.Engine, w.Usage = nil, nil, nil // they are a third of the memory
	}
	return f, ctx.Err()
}

func newWorkload(in *load.Inventory, loaded *load.Workload, ties map[types.NamespacedName]*packing.Ties) *Workload {
	w := &Workload{
		Ref: loaded.Ref, Manager: loaded.Owner, Labels: in.Labels(&loaded.Workload), HPAs: loaded.Snapshot.HPAs,
		history: loaded.History, Snapshot: loaded.Snapshot,
		TemplateOf: loaded.TemplateOf, TemplateAPIVersion: loaded.TemplateAPIVersion, TemplatePath: loaded.TemplatePath,
		TemplateResources: loaded.TemplateResources,
		ServedBy:          loaded.ServedBy, Deployer: loaded.Deployer, Runs: loaded.Runs, Unfollowed: loaded.Unfollowed,
	}
	if loaded.VPA != nil {
		w.VPA, w.Published = loaded.VPA.VerticalPodAutoscaler, loaded.VPA.Published
	}
	w.Pods = slices.Grow(w.Pods, len(loaded.Pods))
	for i, pod := range loaded.Pods {
		key := types.NamespacedName{Namespace: w.Namespace, Name: pod.Name}
		w.Pods = append(w.Pods, Pod{Pod: packing.Pod{Pod: pod, Ties: ties[key]}, Memory: loaded.Memory[i]})
	}
	return w
}

func (f *Fleet) readNodes(ctx context.Context, r *load.Reader) {
	err := mirror.Mirror[*corev1.Node]{
		Source: mirror.BuiltIn[corev1.Node](r.Client.CoreV1(), "", "nodes"),
		Put:    func(node *corev1.Node) { f.Nodes = append(f.Nodes, packing.NewNode(node)) },
	}.List(ctx)
	if err != nil {
		f.Nodes = nil
		r.NoteListErrors(err)
	}
}

func (f *Fleet) readGuards(ctx context.Context, r *load.Reader) {
	r.NoteListErrors(
		mirror.Mirror[*policyv1.PodDisruptionBudget]{
			Source: mirror.BuiltIn[policyv1.PodDisruptionBudget](r.Client.PolicyV1(), "", "poddisruptionbudgets"), Put: f.Guards.AddBudget,
		}.List(ctx),
		mirror.Mirror[*corev1.PersistentVolume]{
			Source: mirror.BuiltIn[corev1.PersistentVolume](r.Client.CoreV1(), "", "persistentvolumes"), Put: f.Guards.AddVolume,
		}.List(ctx),
	)
}

func (f *Fleet) readLimitRanges(ctx context.Context, r *load.Reader) {
	ranges, err := load.ListIn[corev1.LimitRange](ctx, r, r.Client.CoreV1(), "limitranges")
	if err != nil {
		r.NoteListErrors(err)
		return
	}
	f.LimitRanges = map[string][]*corev1.LimitRange{}
	for _, l := range ranges {
		f.LimitRanges[l.Namespace] = append(f.LimitRanges[l.Namespace], l)
	}
}
