package recommender

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/checkpoint"
)

// collect deletes the checkpoints of VPAs that are gone, whoever wrote them, and
// those of containers that left their workload more than a window ago.
func (r *recommender) collect(ctx context.Context) {
	var failure error
	remove := func(key checkpoint.Key) {
		if r.writer.normal.limiter.Wait(ctx) != nil {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		removed, err := r.store.Delete(ctx, key)
		for range removed {
			r.metrics.wrote("delete", nil)
		}
		if err != nil {
			failure = err
			r.metrics.wrote("delete", err)
		}
	}
	for _, key := range r.store.VPAs() {
		if r.orphaned(ctx, key) {
			remove(checkpoint.Key{Namespace: key.Namespace, VPA: key.Name})
		}
	}
	var retired []checkpoint.Key
	r.eachVPA(func(v *vpa) { retired = append(retired, r.retire(v)...) })
	for _, key := range retired {
		remove(key)
	}
	if failure != nil && ctx.Err() == nil {
		klog.ErrorS(failure, "Some checkpoints are left for the next collection")
	}
}

// orphaned reports whether a VPA is gone. The watch may lag, so the API server has the last word.
func (r *recommender) orphaned(ctx context.Context, key types.NamespacedName) bool {
	r.mu.Lock()
	_, foreign := r.foreign[key]
	known := foreign || r.vpas[key] != nil
	r.mu.Unlock()
	if known || r.ignores(key.Namespace) || r.writer.normal.limiter.Wait(ctx) != nil {
		return false
	}
	return key.Name == "" ||
		apierrors.IsNotFound(r.vpaAPI.Get().Namespace(key.Namespace).Resource(vpaResource).Name(key.Name).Timeout(requestTimeout).Do(ctx).Error())
}

// retire drops the records that are out of the status and have nothing recent.
func (r *recommender) retire(v *vpa) (retired []checkpoint.Key) {
	if v.want == nil {
		return nil
	}
	var newest time.Time
	for _, rec := range v.records {
		if last := rec.history.Last(); last.After(newest) {
			newest = last
		}
	}
	v.records = slices.DeleteFunc(v.records, func(rec *record) bool {
		old := !rec.active && (rec.history.Empty() || newest.Sub(rec.history.Last()) > rec.settings.Window())
		if old {
			r.records--
			retired = append(retired, checkpoint.Key{Namespace: v.key.Namespace, VPA: v.key.Name, Container: rec.name})
		}
		return old
	})
	return retired
}
