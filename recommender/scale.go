package recommender

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"

	"github.com/rightsizer/rightsizer/internal/mirror"
	"github.com/rightsizer/rightsizer/internal/workload"
)

// scalePasses is how many passes apart a custom target that has pods is looked up.
const scalePasses = 5

// scaleState is what the scale subresource of a custom target last said.
type scaleState struct {
	selector string
	replicas int32
	fault    string
}

// scaleReader reads scale subresources. It runs discovery when it is first used.
type scaleReader struct {
	mapper     *restmapper.DeferredDiscoveryRESTMapper
	client     scale.ScalesGetter
	rediscover rate.Sometimes
}

func newScaleReader(config *rest.Config) (*scaleReader, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(client)
	s := &scaleReader{mapper: restmapper.NewDeferredDiscoveryRESTMapper(cached), rediscover: rate.Sometimes{Interval: 10 * time.Second}}
	s.client, err = scale.NewForConfig(rest.CopyConfig(config), s.mapper, dynamic.LegacyAPIPathResolverFunc, scale.NewDiscoveryScaleKindResolver(cached))
	return s, err
}

func (s *scaleReader) read(ctx context.Context, ref workload.Ref) (*autoscalingv1.Scale, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	kind := schema.GroupKind{Group: ref.Group, Kind: ref.Kind}
	mapping, err := s.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		s.rediscover.Do(s.mapper.Reset) // its CRD may be new
		mapping, err = s.mapper.RESTMapping(kind)
	}
	if err != nil {
		return nil, err
	}
	return s.client.Scales(ref.Namespace).Get(ctx, mapping.Resource.GroupResource(), ref.Name, metav1.GetOptions{})
}

func (v *vpa) custom() bool { return v.target != (workload.Ref{}) && !v.target.BuiltIn() }

// lookUpScale refreshes what is known of a custom target. A failure changes
// nothing but the condition, and the next pass tries again.
func (r *recommender) lookUpScale(ctx context.Context, v *vpa) {
	r.mu.Lock()
	target, custom := v.target, v.custom()
	r.mu.Unlock()
	if !custom {
		return
	}
	found, err := r.scales.read(ctx, target)
	// An empty selector would match every pod of the namespace.
	if err == nil && found.Status.Selector != "" {
		var selector labels.Selector
		if selector, err = labels.Parse(found.Status.Selector); err == nil {
			r.workloads.Select(target, selector)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.byTarget[target]) == 0 {
		r.workloads.Unselect(target)
	}
	if v.target != target || ctx.Err() != nil {
		return
	}
	if v.scale == nil {
		v.scale = &scaleState{}
	}
	switch {
	case err == nil:
		*v.scale = scaleState{selector: found.Status.Selector, replicas: found.Spec.Replicas}
	case meta.IsNoMatchError(err):
		v.scale.fault = fmt.Sprintf("The cluster has no kind %s in the API group %q.", target.Kind, target.Group)
	case apierrors.IsNotFound(err):
		v.scale.fault = fmt.Sprintf("%s does not exist or has no scale subresource.", target)
	case v.scale.fault == "": // the text of a passing fault changes from try to try
		v.scale.fault = fmt.Sprintf("The scale subresource of %s cannot be read: %.200s", target, err)
	}
}

// ownerState is what is known of the custom resource that controls a target.
type ownerState struct {
	ref      workload.Ref
	scalable bool
}

// topOwner names the target's controller if the stock updater takes that for the
// pods' top controller, and so ignores this VPA. It looks past a custom resource
// that has no scale subresource.
func (r *recommender) topOwner(v *vpa, w *workload.Workload) string {
	if w.Owner != v.owner.ref {
		v.owner = ownerState{ref: w.Owner, scalable: w.Owner.BuiltIn()}
		if w.Owner != (workload.Ref{}) && !w.Owner.BuiltIn() {
			r.writer.add(job{kind: ownerJob, vpa: v})
		}
	}
	if !v.owner.scalable {
		return ""
	}
	return w.Owner.String()
}

func (r *recommender) lookUpOwner(ctx context.Context, v *vpa) error {
	r.mu.Lock()
	owner := v.owner.ref
	r.mu.Unlock()
	_, err := r.scales.read(ctx, owner)
	if err != nil && !meta.IsNoMatchError(err) && !mirror.Refused(err) {
		return fmt.Errorf("looking up %s: %w", owner, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if v.owner.ref == owner {
		v.owner.scalable = err == nil
	}
	return nil
}
