package recommender

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/persist"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// withdraw deletes a VPA that the creator made. If a user's VPA replaces it, the
// history is in that one's checkpoints first.
func (c *creator) withdraw(ctx context.Context, v *vpa, heir types.NamespacedName) error {
	r := c.r
	if heir.Name != "" {
		if done, err := r.handOver(ctx, v, heir); !done {
			return err
		}
	}
	if err := r.writer.normal.limiter.Wait(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	// The preconditions keep a VPA that a user has edited in the meantime.
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(v.object.UID), ResourceVersion: new(v.version)}}
	still := v.ownMade && !v.gone
	r.mu.Unlock()
	if !still {
		return nil
	}
	err := r.vpaAPI.Delete().Namespace(v.key.Namespace).Resource(vpaResource).Name(v.key.Name).Timeout(requestTimeout).Body(options).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	r.metrics.wrote("vpa", err)
	if err != nil {
		return fmt.Errorf("deleting VPA %s: %w", v.key, err)
	}
	return nil
}

// handOver gives a VPA's histories to its heir, unless that has older ones of its own.
func (r *recommender) handOver(ctx context.Context, from *vpa, heir types.NamespacedName) (done bool, err error) {
	r.mu.Lock()
	to := r.vpas[heir]
	if !from.opened || to != nil && !to.opened {
		r.mu.Unlock()
		return false, nil
	}
	if to == nil {
		r.mu.Unlock()
		err = r.bequeath(ctx, from, heir)
		return err == nil, err
	}
	for _, old := range from.records {
		if old.history.Empty() {
			continue
		}
		rec := r.record(to, old.name)
		// Both have been fed the same samples and kills since the heir came.
		ours, theirs := old.history.Summary(old.settings), rec.history.Summary(rec.settings)
		if rec.history.Empty() || ours.First.Before(theirs.First) {
			err = errors.Join(err, copyHistory(&rec.history, &old.history))
			rec.active, rec.savedRevision = rec.active || old.active, rec.history.Revision()+1
		}
	}
	r.evaluate(to)
	records := slices.Clone(to.records)
	r.mu.Unlock()
	for _, rec := range records {
		err = errors.Join(err, r.do(ctx, job{checkpointJob, to, rec}, r.writer.normal.limiter))
	}
	return err == nil, err
}

func copyHistory(to, from *sizing.History) error {
	state, err := from.MarshalBinary()
	if err != nil {
		return err
	}
	return to.UnmarshalBinary(state)
}

// bequeath writes the checkpoints that another recommender's VPA does not have yet.
func (r *recommender) bequeath(ctx context.Context, from *vpa, heir types.NamespacedName) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.CheckpointTimeout)
	defer cancel()
	existing, err := r.store.Load(ctx, heir)
	if err != nil {
		return err
	}
	missing := map[checkpoint.Key]checkpoint.Contents{}
	r.mu.Lock()
	for _, rec := range from.records {
		key := checkpoint.Key{Namespace: heir.Namespace, VPA: heir.Name, Container: rec.name}
		if !rec.history.Empty() && !slices.ContainsFunc(existing, func(s checkpoint.Stored) bool { return s.Key == key }) {
			contents, saveErr := persist.Save(&rec.history, rec.settings, r.flags)
			missing[key], err = contents, errors.Join(err, saveErr)
		}
	}
	r.mu.Unlock()
	for key, contents := range missing {
		if err == nil {
			err = r.store.Save(ctx, key, contents)
			r.metrics.wrote("checkpoint", err)
		}
	}
	return err
}
