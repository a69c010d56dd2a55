// Package feed turns what clients have read into the inputs of an engine, so that the engine links none of them.
package feed

import (
	"slices"
	"time"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// Snapshot describes a workload. rules may be nil.
func Snapshot(w *cluster.Workload, rules *kuberules.Cluster, now time.Time) engine.Snapshot {
	s := engine.Snapshot{
		Kind: w.Ref.Kind, Pods: w.Pods, Template: w.Template(), Replicas: w.Replicas(), Failures: w.Failures,
		Declared: w.Declared, Revision: w.Revision, Selected: w.Selected, Cluster: rules, Now: now,
		Unfollowed: w.Unfollowed, Runs: w.Runs, HPAs: w.HPAs(rules), Reach: w.Reach, RefusedShrink: w.RefusedShrink,
	}
	if annotations := w.Metadata.Annotations; annotations != nil {
		s.Levels = append(s.Levels, settings.Level{Object: w.Ref.Kind + " " + w.Ref.Name, Annotations: annotations})
	}
	if annotations := rules.NamespaceMetadata(w.Ref.Namespace).Annotations; annotations != nil {
		s.Levels = append(s.Levels, settings.Level{Object: engine.NamespaceObject(w.Ref.Namespace), Annotations: annotations})
	}
	if len(w.Ended) > 0 {
		s.Pods = slices.Concat(w.Pods, w.Ended)
	}
	if w.OwnerIsTop {
		s.Owner = w.Owner.String()
	}
	return s
}

// Sample joins a sample with what the cluster knows of its container.
func Sample(s observed.Sample, context *cluster.SampleContext) sizing.Sample {
	c := context.Container
	sample := sizing.Sample{
		Time: s.Time, CPU: s.CPU, Memory: s.Memory,
		Request: c.ActualRequest, Limit: c.ActualLimit, Started: c.Started, Run: context.Run,
		Replica: engine.ReplicaID(s.Pod), Revision: uint32(context.Revision),
	}
	if !context.Previous.IsZero() {
		sample.Span = s.Time.Sub(context.Previous)
	}
	return sample
}

// Checkpoint reads a checkpoint of the cluster.
func Checkpoint(stored checkpoint.Stored) engine.Stored {
	contents, err := stored.Contents()
	return engine.Stored{Container: stored.Key.Container, Contents: contents, Err: err}
}
