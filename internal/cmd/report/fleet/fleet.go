// Package fleet is what report and patch work from: a cluster's workloads as they were read,
// each with the sizes that the engine gives it.
package fleet

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cmd/report/packing"
	"github.com/rightsizer/rightsizer/internal/diagnose"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/load"
)

// Fleet is what was read of a cluster.
type Fleet struct {
	Now       time.Time
	Scope     Scope
	Cluster   Cluster
	Rules     *kuberules.Cluster
	Nodes     []*packing.Node // empty if they were not read
	Guards    packing.Guards
	Workloads []*Workload
	// LimitRanges are by namespace. The map is nil if they were not read.
	LimitRanges map[string][]*corev1.LimitRange
	// Prometheus names the server that history came from, if any did.
	Prometheus string
	ReadErrors load.ReadErrors
	// NoPods is true if pods could not be read, so that only templates are known.
	NoPods bool
}

// Workload is a topmost controller, a group of pods, or a pod that has neither.
type Workload struct {
	kuberules.Ref
	Manager  kuberules.Ref                // the custom resource that controls it, if any
	Pods     []Pod                        // those that have not ended, by name
	VPA      *vpav1.VerticalPodAutoscaler // nil if it has none
	Engine   *engine.Engine               // for its VPA, or else for one in mode Off; nil after Read
	history  *load.History
	Snapshot *engine.Snapshot
	Usage    map[string]load.Usage // by container; nil after Read
	// Labels are the workload's own, over those of its newest pod, over those of its namespace.
	Labels map[string]string
	HPAs   []*kuberules.HPA // wherever in the owner chain they point

	// These are as in cluster.Workload. A patch goes to TemplateOf, which is not always the workload itself.
	TemplateOf, ServedBy             kuberules.Ref
	TemplateAPIVersion, TemplatePath string
	TemplateResources                map[string]corev1.ResourceRequirements
	Deployer                         kuberules.Deployer
	Runs, Unfollowed                 bool

	// Published is the recommendation in its VPA's status.
	Published []engine.Published

	// Size fills in the rest.
	Mode      vpav1.UpdateMode
	HoldsRoom bool // its pods only keep room free for others, which is no waste
	// Lasting is Manifest once any OOM bump has ended. Both are compacted.
	Manifest, Lasting *engine.Manifest
	Findings          diagnose.Findings // those that its conditions would show
	ResizesAlone      bool              // see Manifest.ResizesAlone
	Containers        []*Container      // those of the manifest's pod
	Confidence        Confidence        // the lowest among the containers that have a recommendation
}

// Pod is a pod with its latest sample.
type Pod struct {
	packing.Pod
	Memory []int64 // the working set of each container; nil if there is no sample
}

// ByNamespace returns the namespaces in order, and the workloads of each.
func (f *Fleet) ByNamespace() ([]string, map[string][]*Workload) {
	workloads := map[string][]*Workload{}
	for _, w := range f.Workloads {
		workloads[w.Namespace] = append(workloads[w.Namespace], w)
	}
	return slices.Sorted(maps.Keys(workloads)), workloads
}

// Scope says which pods were read. The zero value is all of them.
type Scope struct {
	Namespace string `json:"namespace,omitempty"` // several are joined with commas
	Selector  string `json:"selector,omitempty"`
	// Ignored are the namespaces that the recommender leaves out of its own page, separated by commas.
	Ignored string `json:"ignored,omitempty"`
}

// Namespaces returns the namespaces to ask the API server for. For all of them that is one empty name.
func (s Scope) Namespaces() []string { return strings.Split(s.Namespace, ",") }

// Cluster is what holds for every workload.
type Cluster struct {
	Version string `json:"version,omitempty"`
	// InPlaceResize says whether pods/resize is served. It is nil if unknown.
	InPlaceResize *bool `json:"inPlaceResize,omitempty"`
	// ResizeHolders are those whom RBAC lets change pods/resize.
	ResizeHolders []ResizeHolder `json:"resizeHolders,omitempty"`
}

// ResizeHolder is a user, group or service account that may resize pods.
type ResizeHolder struct {
	Subject   string `json:"subject"`             // such as "ServiceAccount kube-system/vpa-updater"
	Namespace string `json:"namespace,omitempty"` // where it may; empty for everywhere
	Role      string `json:"role"`
}
