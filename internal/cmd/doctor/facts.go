package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/kube"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/metricsource/prometheus"
)

const (
	vpaAPI       = "/apis/autoscaling.k8s.io/v1"
	admissionAPI = "/apis/admissionregistration.k8s.io/"
	policyName   = "rightsizer-guaranteed-memory"
)

// reading is what was read, or why it could not be.
type reading[T any] struct {
	value T
	err   error
}

func read[T any](value T, err error) reading[T] { return reading[T]{value, err} }

// facts is all that the checks judge.
type facts struct {
	now          time.Time
	version      string
	vpaResources reading[[]string] // with subresources
	podMetrics   reading[int]
	components   reading[[]component]
	vpas         reading[[]vpaFacts]
	leases       map[types.NamespacedName]reading[time.Time] // when those that updaters look at were renewed; zero if missing
	webhooks     reading[[]webhook]
	policy       reading[bool]
	denied       map[types.NamespacedName]reading[[]permission] // by Deployment
	withheld     reading[withheld]                              // read only if a recommender does not resize pods
	kubelets     reading[[]kubelet]
	prometheus   *reading[[]prometheus.MissingSeries] // nil if there is no address
}

type vpaFacts struct {
	types.NamespacedName
	recommenders []string
	applying     bool // its mode is not Off
	recommended  bool
}

type kubelet struct {
	node, version string
	cgroupBug     bool
}

// Run checks a cluster, and a Prometheus unless that is nil. It changes nothing: its only writes are access
// reviews and a dry run. The error is for a cluster that does not answer at all.
func Run(ctx context.Context, config *rest.Config, prometheus *prometheus.Client) (Report, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return Report{}, err
	}
	a := api{client}
	info, err := get[version.Info](ctx, a, "/version")
	if err != nil {
		return Report{}, fmt.Errorf("reaching the cluster: %w", err)
	}
	f := &facts{
		version:      info.GitVersion,
		vpaResources: read(a.resources(ctx, vpaAPI)),
		podMetrics:   read(a.podMetrics(ctx)),
		components:   read(a.components(ctx)),
		vpas:         read(readVPAs(ctx, config)),
		webhooks:     read(a.webhooks(ctx)),
		policy:       read(a.policy(ctx)),
		kubelets:     read(a.kubelets(ctx)),
		leases:       map[types.NamespacedName]reading[time.Time]{},
		denied:       map[types.NamespacedName]reading[[]permission]{},
	}
	keda, _ := a.resources(ctx, "/apis/keda.sh/v1alpha1") // without it, its permission is not asked about
	for _, c := range f.components.value {
		if wanted := c.permissions(len(keda) > 0); len(wanted) > 0 {
			f.denied[c.NamespacedName] = read(a.denied(ctx, c, wanted))
		}
	}
	for _, c := range f.running(updater) {
		f.leases[c.admissionLease()] = read(a.renewed(ctx, c.admissionLease()))
	}
	if f.lacksResizes() && f.applying() > 0 {
		f.withheld = read(readWithheld(ctx, config))
	}
	f.now = time.Now()
	if prometheus != nil {
		f.prometheus = new(read(prometheus.Missing(ctx)))
	}
	return diagnose(f), ctx.Err()
}

func (f *facts) running(r role) []component {
	return slices.DeleteFunc(slices.Clone(f.components.value), func(c component) bool { return c.role != r })
}

// api reaches groups that kube.Client leaves out by their paths, which links no further client into the recommender.
type api struct{ kube.Client }

func get[T any](ctx context.Context, a api, path ...string) (T, error) {
	return answer[T](ctx, a.CoreV1().RESTClient().Get().AbsPath(path...))
}

// post sends an object, and returns the server's version of it.
func post[T any](ctx context.Context, request *rest.Request, object T) (T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return object, err
	}
	return answer[T](ctx, request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}

func answer[T any](ctx context.Context, request *rest.Request) (value T, err error) {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return value, err
	}
	body, _ := result.Raw()
	err = json.Unmarshal(body, &value)
	return value, err
}

// resources returns what a version of an API group serves, which is nothing if the cluster lacks it.
func (a api) resources(ctx context.Context, path string) (names []string, err error) {
	list, err := get[metav1.APIResourceList](ctx, a, path)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	for _, r := range list.APIResources {
		names = append(names, r.Name)
	}
	return names, err
}

func (a api) podMetrics(ctx context.Context) (int, error) {
	list, err := get[struct{ Items []struct{} }](ctx, a, "/apis/metrics.k8s.io/v1beta1/pods")
	return len(list.Items), err
}

func (a api) components(ctx context.Context) (all []component, err error) {
	err = mirror.Mirror[*appsv1.Deployment]{
		Source: mirror.BuiltIn[appsv1.Deployment](a.AppsV1(), "", "deployments"),
		Put: func(d *appsv1.Deployment) {
			if c, ok := newComponent(d); ok {
				all = append(all, c)
			}
		},
	}.List(ctx)
	return all, err
}

func (a api) kubelets(ctx context.Context) (all []kubelet, err error) {
	err = mirror.Mirror[*corev1.Node]{
		Source: mirror.BuiltIn[corev1.Node](a.CoreV1(), "", "nodes"),
		Put: func(n *corev1.Node) {
			all = append(all, kubelet{n.Name, n.Status.NodeInfo.KubeletVersion, kuberules.NewNode(n).CgroupBug})
		},
	}.List(ctx)
	return all, err
}

func readVPAs(ctx context.Context, config *rest.Config) (all []vpaFacts, err error) {
	err = cluster.ListVPAs(ctx, config, "", func(vpa *vpav1.VerticalPodAutoscaler, _ error) {
		all = append(all, vpaFacts{
			NamespacedName: mirror.Key(vpa), recommenders: kuberules.Recommenders(vpa), applying: kuberules.Mode(vpa) != vpav1.UpdateModeOff,
			recommended: vpa.Status.Recommendation != nil && len(vpa.Status.Recommendation.ContainerRecommendations) > 0,
		})
	})
	return all, err
}

func (a api) renewed(ctx context.Context, key types.NamespacedName) (time.Time, error) {
	lease, err := get[coordinationv1.Lease](ctx, a, "/apis/coordination.k8s.io/v1/namespaces", key.Namespace, "leases", key.Name)
	switch {
	case apierrors.IsNotFound(err):
		return time.Time{}, nil
	case lease.Spec.RenewTime != nil:
		return lease.Spec.RenewTime.Time, nil
	}
	return lease.CreationTimestamp.Time, err
}

// policy reports whether the admission policy is installed.
func (a api) policy(ctx context.Context) (installed bool, err error) {
	const resource = "mutatingadmissionpolicies"
	for _, version := range []string{"v1", "v1beta1"} {
		served, err := a.resources(ctx, admissionAPI+version)
		if err != nil {
			return false, err
		}
		if slices.Contains(served, resource) {
			_, err := get[metav1.PartialObjectMetadata](ctx, a, admissionAPI+version, resource, policyName)
			if apierrors.IsNotFound(err) {
				return false, nil
			}
			return err == nil, err
		}
	}
	return false, nil
}
