package operate

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource/units"
)

// writers is how many patches may be under way at once.
const writers = 8

// conflicts outlasts a recommender that writes a VPA's status several times a second.
var conflicts = wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 1}

// write is the edit of one object.
type write struct {
	title string
	vpa   *load.VPA // nil for a namespace
	// metadata returns the object's as it was last read. patch and reread both renew it.
	metadata func() *metav1.ObjectMeta
	patch    func([]byte) error
	reread   func() error

	changed bool
	err     error
}

// annotate edits each VPA, and for a resume the namespaces. It leaves in the scope the VPAs that have the edit now.
// The VPA is the level that wins, and the only one that a recommender under upstream's RBAC can read.
func (r *run) annotate(ctx context.Context) (writes []*write) {
	s := r.scope
	for _, v := range s.VPAs {
		writes = append(writes, &write{
			title: v.Title(), vpa: v,
			metadata: func() *metav1.ObjectMeta { return &v.ObjectMeta },
			patch:    func(patch []byte) error { return s.PatchVPA(ctx, v, patch) },
			reread:   func() error { return s.GetVPA(ctx, v) },
		})
	}
	if s.Whole && r.resumes() {
		writes = append(writes, r.namespaceWrites(ctx)...)
	}
	r.keepsUndone = r.resumes() && slices.ContainsFunc(writes, func(w *write) bool { return isPaused(w.metadata()) })

	r.Progress("Annotating " + units.Count(len(writes), "object"))
	defer r.Progress("")
	var group errgroup.Group
	group.SetLimit(writers)
	for _, w := range writes {
		group.Go(func() error {
			w.err = retry.RetryOnConflict(conflicts, func() error { return r.send(w) })
			return nil
		})
	}
	_ = group.Wait() // each write keeps its error

	s.VPAs = nil
	for _, w := range writes {
		switch {
		case w.err != nil:
			r.unwritten++
		case w.vpa != nil:
			s.VPAs = append(s.VPAs, w.vpa)
		case r.DryRun:
			r.pretended = append(r.pretended, &corev1.Namespace{ObjectMeta: *w.metadata()})
		}
	}
	return writes
}

// send decides from the object as it was read, and writes only if it is still that. So of two commands at once, the second sees the first.
func (r *run) send(w *write) error {
	e := r.edits(w.metadata())
	w.changed = !e.none()
	if !w.changed {
		return nil
	}
	if r.DryRun {
		e.pretend(w.metadata())
		return nil
	}
	patch, _ := json.Marshal(map[string]edits{"metadata": e}) // plain text
	err := w.patch(patch)
	if apierrors.IsConflict(err) {
		if err := w.reread(); err != nil {
			return err
		}
	}
	return err
}

// namespaceWrites has the scope's namespaces that have a pin. If those cannot be read, a pin that stays shows in the VPAs' status.
func (r *run) namespaceWrites(ctx context.Context) (writes []*write) {
	core := r.scope.Client.CoreV1()
	var all []*corev1.Namespace
	if r.scope.Namespace == "" {
		all, _ = load.List[corev1.Namespace](ctx, core, "", "namespaces")
	} else if namespace, err := core.Namespaces().Get(ctx, r.scope.Namespace, metav1.GetOptions{}); err == nil {
		all = append(all, namespace)
	}
	for _, namespace := range all {
		if r.edits(&namespace.ObjectMeta).none() {
			continue
		}
		take := func(fresh *corev1.Namespace, err error) error {
			if err == nil {
				namespace = fresh
			}
			return err
		}
		writes = append(writes, &write{
			title:    "namespace " + namespace.Name,
			metadata: func() *metav1.ObjectMeta { return &namespace.ObjectMeta },
			patch: func(patch []byte) error {
				return take(core.Namespaces().Patch(ctx, namespace.Name, types.MergePatchType, patch, metav1.PatchOptions{}))
			},
			reread: func() error { return take(core.Namespaces().Get(ctx, namespace.Name, metav1.GetOptions{})) },
		})
	}
	return writes
}
