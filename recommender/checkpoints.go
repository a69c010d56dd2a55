package recommender

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/persist"
)

const (
	// checkpointPasses is how many passes apart a changed record is saved, unless
	// that would take more than checkpointBudget writes a pass.
	checkpointPasses = 20
	checkpointBudget = 1500
	// flushTime fits within a pod's default grace period of 30 seconds.
	flushTime = 20 * time.Second
)

// putCheckpoint restores a record that has not been restored or saved yet. That
// is all of them at start-up, and later one whose checkpoint arrives after its VPA.
func (r *recommender) putCheckpoint(stored checkpoint.Stored) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if v := r.vpas[types.NamespacedName{Namespace: stored.Key.Namespace, Name: stored.Key.VPA}]; v != nil {
		r.restore(v, stored)
	}
}

func (r *recommender) restore(v *vpa, stored checkpoint.Stored) {
	if stored.Key.Container == "" {
		return
	}
	rec := r.record(v, stored.Key.Container)
	if rec.stored {
		return
	}
	origin, err := persist.Restore(&rec.history, rec.settings, stored)
	// A newer format is left as it is, and the record gets a checkpoint beside it, which may come next.
	rec.stored = !errors.Is(err, checkpoint.ErrNewer)
	rec.foreign, rec.savedRevision, rec.savedHeld = origin.Foreign, rec.history.Revision(), rec.history.Held()
	v.adopted = v.adopted || origin.Foreign
	if err != nil {
		klog.ErrorS(err, "Using what is readable of a checkpoint", "vpa", v.key, "container", rec.name)
		r.events.warn(v, "BadCheckpoint", "Container "+rec.name+" goes on from what is readable: "+err.Error())
	}
}

// load reads the checkpoints of a VPA that has become ours while running.
func (r *recommender) load(ctx context.Context, v *vpa) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	all, err := r.store.Load(ctx, v.key)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if v.gone {
		return nil
	}
	for _, stored := range all {
		r.restore(v, stored)
	}
	if !v.opened {
		r.open(v)
	}
	if len(all) > 0 {
		r.evaluate(v)
	}
	return nil
}

// open lets a VPA be sampled and written, once its checkpoints have been read.
// The status that it has may know more than they do.
func (r *recommender) open(v *vpa) {
	for _, c := range v.found.containers {
		rec := r.record(v, c.Container)
		rec.active = true
		if rec.foreign {
			rec.history.Resume(rec.settings, c.Target, true)
		} else {
			rec.history.Resume(rec.settings, c.uncapped, false)
		}
	}
	w := r.workloads.Workload(v.target)
	r.track(v, &w)
	if v.adopted {
		// Adopting writes no checkpoint; what raises the target from here on does.
		r.advise(v, &w)
		for _, rec := range v.records {
			if rec.foreign {
				rec.savedRevision, rec.savedHeld = rec.history.Revision(), rec.history.Held()
			}
		}
	}
	v.opened = true
	if r.countKills(v, &w) {
		r.evaluate(v)
	}
}

// scheduleCheckpoints queues the records whose turn it is in this pass.
func (r *recommender) scheduleCheckpoints(v *vpa) {
	period := uint32(max(checkpointPasses, r.records/checkpointBudget))
	for _, rec := range v.records {
		if (r.passes+rec.serial-1)%period == 0 && rec.unsaved() > 0 {
			r.writer.add(job{kind: checkpointJob, vpa: v, record: rec})
		}
	}
}

// save writes a record's checkpoint as it is now.
func (r *recommender) save(ctx context.Context, v *vpa, rec *record) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.CheckpointTimeout)
	defer cancel()
	// One save at a time, so that an older state never overtakes a newer one. A
	// mutex would not let the answer to a kill stop waiting.
	if err := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		return rec.saving.CompareAndSwap(false, true), nil
	}); err != nil {
		return err
	}
	defer rec.saving.Store(false)
	if rec.unread {
		if err := r.load(ctx, v); err != nil {
			return err
		}
	}

	r.mu.Lock()
	contents, err := persist.Save(&rec.history, rec.settings, r.flags)
	revision, held, kill, first, gone := rec.history.Revision(), rec.history.Held(), rec.unsavedKill, !rec.stored, v.gone
	rec.stored, rec.unsavedKill = true, false
	r.mu.Unlock()
	if gone {
		return nil
	}
	if err == nil {
		err = r.store.Save(ctx, checkpoint.Key{Namespace: v.key.Namespace, VPA: v.key.Name, Container: rec.name}, contents)
	}
	r.metrics.wrote("checkpoint", err)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		rec.savedRevision, rec.savedHeld = revision, held
	}
	// After the first try, what is found there is our own, whose reply was lost.
	rec.unread = first && errors.Is(err, checkpoint.ErrUnread)
	rec.stored, rec.unsavedKill = !rec.unread, rec.unsavedKill || kill && err != nil
	return err
}

// flush saves what is unsaved, the most changed first, for as long as a pod that
// is being stopped can count on.
func (r *recommender) flush(ctx context.Context) {
	type pending struct {
		job
		changes uint64
	}
	var all []pending
	r.eachVPA(func(v *vpa) {
		for _, rec := range v.records {
			if changes := rec.unsaved(); v.opened && changes > 0 {
				if rec.raised() {
					changes += 1 << 32
				}
				all = append(all, pending{job{checkpointJob, v, rec}, changes})
			}
		}
	})
	if len(all) == 0 || ctx.Err() != nil {
		return
	}
	slices.SortFunc(all, func(a, b pending) int { return cmp.Compare(b.changes, a.changes) })
	ctx, cancel := context.WithTimeout(ctx, flushTime)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(r.config.Workers)
	for _, p := range all {
		group.Go(func() error { return r.do(ctx, p.job, r.writer.normal.limiter) })
	}
	if err := group.Wait(); err != nil {
		klog.InfoS("Stopping before all checkpoints are current", "err", err)
	}
}
