package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpaclient "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/client/clientset/versioned/typed/autoscaling.k8s.io/v1"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
)

const resource = "verticalpodautoscalercheckpoints"

// ErrUnread says that Save met a checkpoint of the same container that the Store
// did not know of. Load it before saving again, or its history is lost.
var ErrUnread = errors.New("a checkpoint exists that has not been read")

// Store reads and writes the checkpoints of a cluster. It needs the verbs get,
// list, watch, create, patch and delete. Call List or Watch first: the other
// methods rely on what those have found. It is safe for concurrent use.
type Store struct {
	client    rest.Interface
	namespace string
	index     index
}

// NewStore returns the store of one namespace, or of all if it is empty.
func NewStore(config *rest.Config, namespace string) (*Store, error) {
	config = rest.CopyConfig(config)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	client, err := vpaclient.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a checkpoint client: %w", err)
	}
	return &Store{
		client: client.RESTClient(), namespace: namespace,
		index: index{vpaOf: map[types.NamespacedName]string{}, byVPA: map[types.NamespacedName][]entry{}},
	}, nil
}

// List hands every checkpoint to found, a page at a time.
func (s *Store) List(ctx context.Context, found func(Stored)) error {
	return s.mirror(found, func(Key) {}).List(ctx)
}

// Watch is like List, but retries until it succeeds. After it has returned, it goes on to tell of
// each checkpoint that is written, and of each that someone else deletes, until ctx ends.
func (s *Store) Watch(ctx context.Context, found func(Stored), deleted func(Key)) error {
	return s.mirror(found, deleted).Start(ctx)
}

func (s *Store) mirror(found func(Stored), deleted func(Key)) mirror.Mirror[decoded] {
	return mirror.Mirror[decoded]{
		Source: mirror.Custom[packed](s.client, s.namespace, resource),
		Put:    func(object decoded) { found(s.note(object)) },
		Drop: func(name types.NamespacedName) {
			if key, known := s.index.drop(name); known {
				deleted(key)
			}
		},
	}
}

func (s *Store) note(object decoded) Stored {
	s.index.put(object.Value.withoutBuckets())
	spec := object.Value.Spec
	return Stored{Key: Key{Namespace: object.GetNamespace(), VPA: spec.VPAObjectName, Container: spec.ContainerName}, object: object}
}

// VPAs names the VPAs that have a checkpoint, in no order.
func (s *Store) VPAs() []types.NamespacedName { return s.index.vpas() }

// Written returns when a checkpoint of the VPA was last written.
func (s *Store) Written(vpa types.NamespacedName) time.Time {
	var last int64
	for _, e := range s.index.entries(vpa) {
		last = max(last, e.written)
	}
	return time.Unix(last, 0)
}

// Load reads the checkpoints of one VPA afresh.
func (s *Store) Load(ctx context.Context, vpa types.NamespacedName) ([]Stored, error) {
	var all []Stored
	for _, e := range s.index.entries(vpa) {
		stored, err := s.get(ctx, vpa.Namespace, e.name)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if stored.Key.VPA == vpa.Name {
			all = append(all, stored)
		}
	}
	return all, nil
}

func (s *Store) get(ctx context.Context, namespace, name string) (Stored, error) {
	body, err := s.client.Get().Namespace(namespace).Resource(resource).Name(name).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		s.index.drop(types.NamespacedName{Namespace: namespace, Name: name})
	}
	if err != nil {
		return Stored{}, fmt.Errorf("reading checkpoint %s/%s: %w", namespace, name, err)
	}
	return s.note(mirror.Decode[packed](body)), nil
}

// Save writes a container's checkpoint. It is named VPA-CONTAINER, with a hash
// added where that name is too long or taken, be it by a newer format.
func (s *Store) Save(ctx context.Context, key Key, contents Contents) error {
	object := Encode(key, contents, time.Now())
	var err error
	for range 3 { // each further round has learnt something about a name
		e, exists := s.index.place(key)
		object.Name = e.name
		if exists {
			err = s.patch(ctx, object, e)
		} else {
			err = s.create(ctx, object)
		}
		outdated := apierrors.IsAlreadyExists(err) || exists && (apierrors.IsNotFound(err) || apierrors.IsInvalid(err))
		if !outdated {
			break
		}
		if stored, _ := s.get(ctx, key.Namespace, e.name); !exists && stored.Key == key {
			err = ErrUnread
			break
		}
	}
	if err != nil {
		return fmt.Errorf("writing checkpoint %s/%s: %w", key.Namespace, object.Name, err)
	}
	return nil
}

func (s *Store) create(ctx context.Context, object *vpav1.VerticalPodAutoscalerCheckpoint) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	err = s.client.Post().Namespace(object.Namespace).Resource(resource).
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
	if err == nil {
		s.index.put(object)
	}
	return err
}

// patch uses a JSON patch, since a merge patch would keep buckets that have emptied.
func (s *Store) patch(ctx context.Context, object *vpav1.VerticalPodAutoscalerCheckpoint, e entry) error {
	spec, specErr := json.Marshal(object.Spec)
	status, statusErr := json.Marshal(object.Status)
	if err := errors.Join(specErr, statusErr); err != nil {
		return err
	}
	path, value := "/metadata/annotations/"+strings.ReplaceAll(stateAnnotation, "/", "~1"), `"`+object.Annotations[stateAnnotation]+`"`
	if !e.annotated {
		path, value = "/metadata/annotations", `{"`+stateAnnotation+`":`+value+`}`
	}
	body := fmt.Appendf(nil,
		`[{"op":"test","path":"/spec","value":%s},{"op":"add","path":"/status","value":%s},{"op":"add","path":%q,"value":%s}]`,
		spec, status, path, value)
	return s.client.Patch(types.JSONPatchType).Namespace(object.Namespace).Resource(resource).Name(e.name).Body(body).Do(ctx).Error()
}

// Delete removes a container's checkpoint, or with an empty Container all of the
// VPA's, and returns how many it removed.
func (s *Store) Delete(ctx context.Context, key Key) (removed int, err error) {
	for _, e := range s.index.entries(types.NamespacedName{Namespace: key.Namespace, Name: key.VPA}) {
		if key.Container != "" && (e.container != key.Container || e.newer) {
			continue
		}
		err := s.client.Delete().Namespace(key.Namespace).Resource(resource).Name(e.name).Do(ctx).Error()
		if err != nil && !apierrors.IsNotFound(err) {
			return removed, fmt.Errorf("deleting checkpoint %s/%s: %w", key.Namespace, e.name, err)
		}
		s.index.drop(types.NamespacedName{Namespace: key.Namespace, Name: e.name})
		removed++
	}
	return removed, nil
}
