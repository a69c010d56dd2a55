package main

import (
	"bytes"
	"context"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/hack/sandbox"
)

const (
	vpaGroup           = "/apis/autoscaling.k8s.io/v1"
	vpaResource        = "verticalpodautoscalers"
	checkpointResource = "verticalpodautoscalercheckpoints"
)

// collection is all of the fleet's objects of one resource. The first few were
// made through the API, and the others are their bytes under other names.
type collection struct {
	group, resource string
	prefix          string // of the originals' keys in etcd
	each, every     int    // there are each objects for every so many workloads
	originals       []original
}

// original is an object as etcd holds it.
type original struct{ key, value stencil }

// createOriginals creates a workload of each profile.
func createOriginals(ctx context.Context, c *sandbox.Cluster, from origin) (podSize int, err error) {
	for _, object := range []sandbox.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaceName(0)}}, node()} {
		if err := c.Create(ctx, object); err != nil {
			return 0, err
		}
	}
	for w := range profiles {
		if podSize, err = createWorkload(ctx, c, w, from); err != nil {
			return 0, err
		}
		for _, l := range loads(w) {
			object, err := from.past(checkpoint.Key{Namespace: namespaceName(w), VPA: from.vpaName(w), Container: l.container}, l)
			if err != nil {
				return 0, err
			}
			object.Namespace, object.Name = namespaceName(w), from.vpaName(w)+"-"+l.container
			if err := c.Create(ctx, object); err != nil {
				return 0, err
			}
		}
	}
	return podSize, nil
}

// readOriginals reads those workloads back from etcd.
func readOriginals(ctx context.Context, c *sandbox.Cluster) ([]*collection, error) {
	fleet := []*collection{
		{group: "/api/v1", resource: "namespaces", prefix: "namespaces/team", each: 1, every: perNamespace},
		{group: "/api/v1", resource: "nodes", prefix: "minions/", each: 1, every: perNode},
		{group: "/api/v1", resource: "pods", prefix: "pods/", each: replicas, every: 1},
		{group: "/apis/apps/v1", resource: "deployments", prefix: "deployments/", each: 1, every: 1},
		{group: "/apis/apps/v1", resource: "replicasets", prefix: "replicasets/", each: 1, every: 1},
		{group: vpaGroup, resource: vpaResource, prefix: "autoscaling.k8s.io/" + vpaResource + "/", each: 1, every: 1},
		{group: vpaGroup, resource: checkpointResource, prefix: "autoscaling.k8s.io/" + checkpointResource + "/", each: len(loads(0)), every: 1},
	}
	for _, objects := range fleet {
		pairs, err := etcd(c.EtcdURL).list(ctx, "/registry/"+objects.prefix)
		if err != nil {
			return nil, err
		}
		if len(pairs) == 0 {
			return nil, fmt.Errorf("etcd has no %s under /registry/%s", objects.resource, objects.prefix)
		}
		for _, p := range pairs {
			objects.originals = append(objects.originals, original{newStencil(p.Key), newStencil(p.Value)})
		}
	}
	return fleet, nil
}

// count returns how many objects there are for so many workloads.
func (c *collection) count(size int) int { return (size + c.every - 1) / c.every * c.each }

// object returns the nth object.
func (c *collection) object(n int) pair {
	o, w := c.originals[n%len(c.originals)], n/c.each*c.every
	return pair{Key: o.key.fill(w), Value: o.value.fill(w)}
}

// stencil is JSON or protobuf with the places of its names and UIDs. They are
// replaced by others of the same length, which keeps protobuf valid.
type stencil struct {
	text  []byte
	holes [][]int
}

func newStencil(text []byte) stencil {
	names := regexp.MustCompile(`svc-\d{5}|team-\d{4}|node-\d{4}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	return stencil{text, names.FindAllIndex(text, -1)}
}

func (s stencil) fill(w int) []byte {
	text := bytes.Clone(s.text)
	for _, at := range s.holes {
		switch hole := text[at[0]:at[1]]; hole[0] {
		case 's':
			copy(hole, workloadName(w))
		case 't':
			copy(hole, namespaceName(w))
		case 'n':
			copy(hole, nodeName(w))
		default:
			copy(hole, fmt.Sprintf("%08x", w))
		}
	}
	return text
}
