package recommender

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

const (
	requestTimeout = 30 * time.Second
	// aheadTimeout is how long a higher target waits for its checkpoints.
	aheadTimeout = 2 * time.Second
)

func (r *recommender) do(ctx context.Context, j job, limiter *rate.Limiter) error {
	if !r.due(j) {
		return nil
	}
	if err := limiter.Wait(ctx); err != nil {
		return err
	}
	switch j.kind {
	case loadJob:
		return r.load(ctx, j.vpa)
	case scaleJob:
		r.lookUpScale(ctx, j.vpa)
		return nil
	case ownerJob:
		return r.lookUpOwner(ctx, j.vpa)
	case checkpointJob:
		return r.save(ctx, j.vpa, j.record)
	default:
		return r.publish(ctx, j.vpa, limiter)
	}
}

// due reports whether a job still has something to do.
func (r *recommender) due(j job) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case j.vpa.gone:
		return false
	case j.kind == checkpointJob:
		return j.record.unsaved() > 0
	case j.kind == statusJob:
		return !j.vpa.inSync()
	}
	return true
}

// publish writes a VPA's status. A peak or kill that raises it is saved first, so
// that nothing which was published is lost in a crash. If that fails the status
// still goes out, since a pod is waiting for it.
func (r *recommender) publish(ctx context.Context, v *vpa, limiter *rate.Limiter) error {
	v.writing.Lock()
	defer v.writing.Unlock()
	r.mu.Lock()
	want, found, version, uid, notices := v.want, v.found, v.version, v.object.UID, v.notices
	skip := v.gone || v.inSync()
	var ahead []*record
	for _, rec := range v.records {
		if rec.raised() {
			ahead = append(ahead, rec)
		}
	}
	r.mu.Unlock()

	aheadCtx, cancel := context.WithTimeout(ctx, aheadTimeout)
	defer cancel()
	for _, rec := range ahead {
		limiter.Reserve() // later jobs pay for it
		if r.save(aheadCtx, v, rec) != nil {
			r.writer.add(job{kind: checkpointJob, vpa: v, record: rec})
		}
	}
	if skip {
		return nil
	}

	body, err := want.patch(uid)
	if err == nil {
		err = r.vpaAPI.Patch(types.MergePatchType).Namespace(v.key.Namespace).Resource(vpaResource).Name(v.key.Name).SubResource("status").
			Timeout(requestTimeout).Body(body).Do(ctx).Error()
	}
	r.metrics.wrote("status", err)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if v.version == version { // otherwise the watch knows better, or soon will
		v.found = want
	}
	if v.want == want {
		v.notices = nil
	} else {
		r.writer.add(job{kind: statusJob, vpa: v})
	}
	v.written = true
	if len(found.containers) == 0 && len(want.containers) > 0 {
		r.metrics.firstRecommendation.UpdateDuration(v.object.CreationTimestamp.Time)
	}
	r.events.announce(v, notices)
	return nil
}
