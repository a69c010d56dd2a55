package load

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

// Config says which workloads to read, and where their usage comes from.
type Config struct {
	Cluster *rest.Config
	// Namespaces are those to read. With none all are read, or Home if that is not allowed.
	Namespaces []string
	Home       string
	// NewNamespaces are those of Namespaces that need not exist yet.
	NewNamespaces []string
	// Ignored are namespaces whose workloads are left out.
	Ignored []string
	// Grouping makes workloads of pods that share only a label.
	Grouping cluster.Grouping
	// Selector picks workloads by their own labels or their pods'. It may be nil.
	Selector labels.Selector
	// Sources are those to take usage from. Checkpoints and Prometheus add up, and a live sample serves where they have none.
	Sources []Source
	// Prometheus is looked for among the Services if it has no address.
	Prometheus prometheus.Config
	// Flags are those that the user gave. They win over a checkpoint's.
	Flags engine.Flags
	// Seen, if set, is called with each whole pod before it is trimmed.
	Seen func(*corev1.Pod)
	// Progress, if set, is told of each slow step.
	Progress func(step string)
}

// Inventory is the workloads that run, with or without a VPA.
type Inventory struct {
	*Reader
	Now time.Time
	// Version is the API server's, if it could be read.
	Version string
	// Prometheus names the server that history came from, if any did.
	Prometheus string
	// Workloads are those that the selector picks.
	Workloads []*Workload

	asked Config
	all   []*Workload                        // those that the selector leaves out too, which still claim their pods
	byPod map[types.NamespacedName]*Workload // pods that have ended too
}

// Workload is a topmost controller, a group of pods, or a pod that has neither.
type Workload struct {
	cluster.Workload
	VPA      *VPA     // nil if it has none
	History  *History // for its VPA, or else for one in mode Off
	Snapshot *engine.Snapshot
	// Memory is the working set in the live sample, in the order of Pods and their containers. A pod without a sample has nil.
	Memory [][]int64

	selected bool
}

// Workloads reads the workloads and their usage. It fails only if there is nothing to report on.
func Workloads(ctx context.Context, config Config) (*Inventory, error) {
	if _, err := engine.NewOptions(config.Flags); err != nil {
		return nil, err
	}
	r, err := newReader(config.Cluster, config.Grouping, config.Progress)
	if err != nil {
		return nil, err
	}
	in := &Inventory{Reader: r, Now: time.Now(), asked: config, byPod: map[types.NamespacedName]*Workload{}}
	unconfirmed, err := in.connect(ctx)
	if err != nil {
		return nil, err
	}
	historyErr, err := in.readWorkloads(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range unconfirmed {
		if !slices.ContainsFunc(in.all, func(w *Workload) bool { return w.Ref.Namespace == name }) {
			return nil, fmt.Errorf("namespace %s has no workload, and may not exist: telling that needs the verb get on namespaces", name)
		}
	}
	if err := in.readUsage(ctx, historyErr); err != nil {
		return nil, err
	}
	return in, ctx.Err()
}

// Namespaces returns the namespaces that were read, in order. For all of them that is one empty name.
func (in *Inventory) Namespaces() []string { return in.namespaces }

// connect fails early if there is no cluster or no such namespace, and settles on the namespaces that the user may read.
// It returns those of which it could not tell that they exist.
func (in *Inventory) connect(ctx context.Context) (unconfirmed []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	core := in.Client.CoreV1()
	body, err := core.RESTClient().Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("reaching the cluster: %w", err)
	}
	var info version.Info
	if err == nil && json.Unmarshal(body, &info) == nil {
		in.Version = info.GitVersion
	}
	in.namespaces = slices.Compact(slices.Sorted(slices.Values(in.asked.Namespaces)))
	for _, name := range in.namespaces {
		if slices.Contains(in.asked.NewNamespaces, name) {
			continue
		}
		if _, err := core.Namespaces().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("namespace %s does not exist; kubectl get namespaces lists them", name)
		} else if err != nil {
			unconfirmed = append(unconfirmed, name)
		}
	}
	if len(in.namespaces) > 0 {
		return unconfirmed, nil
	}
	in.namespaces = []string{metav1.NamespaceAll}
	if home := in.asked.Home; home != "" {
		if _, err := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsForbidden(err) {
			in.namespaces = []string{home}
			in.note("pods of all namespaces", err, "only namespace "+home+" is covered; -n names another")
		}
	}
	return nil, nil
}

// readWorkloads reads the VPAs, the pods and what surrounds them, and makes workloads of them.
func (in *Inventory) readWorkloads(ctx context.Context) (historyErr, err error) {
	anyPod, selectedPods := false, map[types.NamespacedName]bool{}
	in.cache.Seen = func(pod *corev1.Pod) {
		anyPod = true
		if !in.selectsAll() && in.asked.Selector.Matches(labels.Set(pod.Labels)) {
			selectedPods[mirror.Key(pod)] = true
		}
		if in.asked.Seen != nil {
			in.asked.Seen(pod)
		}
	}
	in.readVPAs(ctx)
	historyErr = in.readCluster(ctx, slices.Contains(in.asked.Sources, FromCheckpoints), in.vpas)
	in.lookUp(ctx, in.vpas, true)
	for _, known := range in.cache.TopWorkloads() {
		in.add(&Workload{Workload: known, Memory: make([][]int64, len(known.Pods))}, selectedPods)
	}
	in.assignVPAs()
	if in.PodsErr != nil && (anyPod || len(in.all) == 0) { // some of the pods would give a wrong diagnosis
		return nil, fmt.Errorf("nothing to report on: %w", in.PodsErr)
	}
	return historyErr, ctx.Err()
}

func (in *Inventory) selectsAll() bool { return in.asked.Selector == nil || in.asked.Selector.Empty() }

func (in *Inventory) add(w *Workload, selectedPods map[types.NamespacedName]bool) {
	w.selected = in.selectsAll() || w.Labels() != nil && in.asked.Selector.Matches(w.Labels())
	for _, pod := range podsOf(w.Workload) {
		key := types.NamespacedName{Namespace: w.Ref.Namespace, Name: pod.Name}
		in.byPod[key] = w
		w.selected = w.selected || selectedPods[key]
	}
	w.selected = w.selected && !slices.Contains(in.asked.Ignored, w.Ref.Namespace)
	in.all = append(in.all, w)
	if !w.selected {
		return
	}
	in.Workloads = append(in.Workloads, w)
	if err := in.cache.Denied(w.Ref); err != nil {
		in.note("objects of kind "+w.Ref.Kind, err, withoutObjects)
	}
}

// assignVPAs gives each workload the VPA that targets it, or else its manager, or the controller whose template
// it runs, or one that selects its pods. A user's comes before one that was created.
func (in *Inventory) assignVPAs() {
	selecting := map[*Workload][]*VPA{}
	for _, v := range in.vpas {
		if v.Err != nil {
			in.note("VPA "+v.Key().String(), v.Err, "its settings and checkpoints are not used")
		}
		target := v.Ref()
		if !target.Custom() {
			continue
		}
		if selected := in.cache.Workload(target); selected.Selected {
			for _, pod := range selected.Pods {
				w := in.byPod[types.NamespacedName{Namespace: target.Namespace, Name: pod.Name}]
				selecting[w] = append(selecting[w], v)
			}
		}
	}
	on := func(target kuberules.Ref) []*VPA {
		if target == (kuberules.Ref{}) {
			return nil
		}
		return in.byTarget[target]
	}
	for _, w := range in.Workloads {
		for _, candidates := range [...][]*VPA{on(w.Ref), on(w.Owner), on(w.Lender()), selecting[w]} {
			v := leading(candidates)
			if v != nil && (w.VPA == nil || cluster.Created(w.VPA.VerticalPodAutoscaler) && !cluster.Created(v.VerticalPodAutoscaler)) {
				w.VPA = v
			}
		}
	}
}
