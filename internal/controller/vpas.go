package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

type decodedVPA = mirror.Decoded[*vpav1.VerticalPodAutoscaler]

func (c *Controller) vpaMirror() mirror.Mirror[decodedVPA] {
	return mirror.Mirror[decodedVPA]{
		Source: mirror.Custom[vpav1.VerticalPodAutoscaler](c.API, c.Namespace, served.Resource),
		Put:    c.putVPA, Drop: c.dropVPA,
		Health: func(err error) { c.Probes.Listed(served.Resource, err) },
	}
}

func (c *Controller) putVPA(decoded decodedVPA) {
	object, key := decoded.Value, mirror.Key(decoded.Value)
	if slices.Contains(c.IgnoredNamespaces, key.Namespace) {
		return
	}
	v, ours := c.VPAs.Get(key), slices.Contains(kuberules.Recommenders(object), c.Name)
	created := cluster.OwnershipOf(object) == cluster.Untouched
	if v != nil && (!ours || v.UID != object.UID) {
		c.dropVPA(key)
		v = nil
	}
	if !ours {
		c.putOther(key, served.Other{Target: kuberules.TargetOf(object), Created: created, Mode: kuberules.Mode(object), Since: object.CreationTimestamp.Unix()})
		return
	}

	first, trimmed := v == nil, trim(object)
	if first {
		v = &served.VPA{Key: key, UID: object.UID, Engine: engine.New(c.Options, trimmed)}
	}
	v.Lock()
	defer v.Unlock()
	v.Version, v.Found = object.ResourceVersion, served.ReadStatus(&object.Status)
	v.SetOwnership(object)
	if v.InSync() {
		v.Found = v.Latest() // one copy is enough
	}
	if first {
		c.setTarget(v, kuberules.TargetOf(object)) // first, so that whoever finds its name finds its target taken
		c.VPAs.Add(v)
		if c.listed.Load() {
			c.lookups.Add(lookup{kind: checkpointsLookup, vpa: v})
		}
		if !created {
			c.changed() // so that a created VPA steps aside before the next pass
		}
	} else if before := v.Engine.VPA(); before.Generation == trimmed.Generation && maps.Equal(before.Annotations, trimmed.Annotations) {
		return
	}
	v.Engine.Configure(trimmed)
	v.Spec.Store(trimmed)
	if v.SpecProblem = ""; decoded.Err != nil {
		v.SpecProblem = fmt.Sprintf("The VPA cannot be read: %.200s", decoded.Err)
	}
	if target := kuberules.TargetOf(object); target != v.Target {
		c.setTarget(v, target)
		if v.Opened {
			c.recountFailures(v)
		}
	}
	if v.Want != nil {
		c.evaluate(v, false)
	}
	c.rivalChanged(v.Target, v)
}

func (c *Controller) putOther(key types.NamespacedName, other served.Other) {
	before := c.VPAs.Other(key)
	if other == before {
		return
	}
	c.VPAs.SetOther(key, other)
	c.rivalChanged(before.Target, nil)
	c.rivalChanged(other.Target, nil)
	if !other.Created {
		c.changed()
	}
}

// trim keeps what the engine reads of a VPA.
func trim(object *vpav1.VerticalPodAutoscaler) *vpav1.VerticalPodAutoscaler {
	key := mirror.Key(object)
	trimmed := &vpav1.VerticalPodAutoscaler{Spec: object.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: key.Namespace, Name: key.Name, Generation: object.Generation, CreationTimestamp: object.CreationTimestamp,
	}}
	for name, value := range object.Annotations {
		if !strings.HasPrefix(name, "kubectl.kubernetes.io/") {
			metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, name, value)
		}
	}
	return trimmed
}

func (c *Controller) setTarget(v *served.VPA, target kuberules.Ref) {
	before := v.Target
	c.VPAs.SetTarget(v, target)
	c.release(before)
	c.abandon(before)
	c.queueResizes(v, nil)
	c.rivalChanged(before, v)
	if target.Custom() {
		c.lookups.Add(lookup{kind: scaleLookup, vpa: v})
	}
}

// release lets the cache forget what it looked up of a target that no VPA has any longer.
func (c *Controller) release(target kuberules.Ref) {
	if target.Custom() && len(c.VPAs.Of(target)) == 0 {
		c.Workloads.Forget(target)
	}
}

// dropVPA lets go of a VPA. Its checkpoints stay, for whoever serves it next.
func (c *Controller) dropVPA(key types.NamespacedName) {
	v, other := c.VPAs.Get(key), c.VPAs.Other(key)
	c.VPAs.Remove(key)
	if v == nil {
		c.rivalChanged(other.Target, nil)
		return
	}
	v.Do(func() {
		v.Gone = true
		c.setTarget(v, kuberules.Ref{})
		c.Writer.Forget(v)
		if c.Backfill != nil {
			c.Backfill.Forget(v)
		}
		if c.Modes != nil {
			c.Modes.Forget(v)
		}
		if c.Evict != nil {
			c.Evict(v, nil)
		}
	})
}
