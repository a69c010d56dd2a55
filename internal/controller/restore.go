package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/engine/feed"
)

// putCheckpoint restores a record that has not been restored or saved yet. That
// is all of them at start-up, and later one whose checkpoint arrives after its VPA.
func (c *Controller) putCheckpoint(stored checkpoint.Stored) {
	if v := c.VPAs.Get(types.NamespacedName{Namespace: stored.Key.Namespace, Name: stored.Key.VPA}); v != nil {
		v.Do(func() { c.restore(v, stored) })
	}
}

// dropCheckpoint has a checkpoint written again that was deleted while its history is in use.
func (c *Controller) dropCheckpoint(key checkpoint.Key) {
	v := c.VPAs.Get(types.NamespacedName{Namespace: key.Namespace, Name: key.VPA})
	if v == nil {
		return
	}
	v.Do(func() {
		if r := v.Engine.Record(key.Container); r != nil {
			r.Saved(engine.Version{})
		}
		if v.Opened {
			c.Writer.Save(v, engine.NewTarget)
		}
	})
}

func (c *Controller) restore(v *served.VPA, stored checkpoint.Stored) {
	container := stored.Key.Container
	if !v.Engine.Wants(container) {
		return
	}
	if err := v.Engine.Restore(feed.Checkpoint(stored)); err != nil {
		klog.ErrorS(err, "Using what is readable of a checkpoint", "vpa", v.Key, "container", container)
		c.Writer.Warn(v, "BadCheckpoint", "Container "+container+" goes on from what is readable: "+err.Error())
	}
	if v.Opened { // the restored history may lack failures that the replaced one had
		c.recountFailures(v)
	}
}

// Reload reads the checkpoints of a VPA that has become ours while running.
func (c *Controller) Reload(ctx context.Context, v *served.VPA) error {
	ctx, cancel := context.WithTimeout(ctx, served.RequestTimeout)
	defer cancel()
	all, err := c.Checkpoints.Load(ctx, v.Key)
	if err != nil {
		return err
	}
	v.Do(func() {
		for _, stored := range all {
			c.restore(v, stored)
		}
		c.open(v)
		if len(all) > 0 {
			c.evaluate(v, false)
		}
	})
	return nil
}

// open lets a VPA be sampled and written, once its checkpoints have been read.
func (c *Controller) open(v *served.VPA) {
	if !v.Opened {
		v.Opened = true
		c.counted(v, v.Engine.Resume(v.Found.Containers, new(c.snapshot(v, new(c.Workloads.Workload(v.Target)))))...)
	}
}

// Refresh evaluates a VPA whose histories were changed from outside the loop, and saves them if asked. Its lock must be held.
func (c *Controller) Refresh(v *served.VPA, save bool) {
	c.evaluateWorkload(v, *c.recountFailures(v), false)
	if save {
		c.Writer.Save(v, engine.NewSamples)
	}
}
