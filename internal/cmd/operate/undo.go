package operate

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/podresize"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/standing"
	"github.com/rightsizer/rightsizer/internal/view"
)

// predictUndo goes by the pods: it finds those below their declared size, and who will restore each.
func (r *run) predictUndo(e *effect, opened *engine.Opened, snapshot *engine.Snapshot) {
	if r.scope.PodsErr != nil {
		e.stuck++
		return
	}
	mode := kuberules.Mode(opened.VPA())
	plan := opened.Plan(snapshot, mode)
	u := undoing{
		effect: e, resizer: &r.resizer, snapshot: snapshot, plan: &plan, off: mode == vpav1.UpdateModeOff,
		declared: standing.Declared(e.vpa.Namespace, snapshot),
	}
	// The engine works out the resizes as it would for a recommender that may make them.
	u.possible = sync.OnceValue(func() []engine.Resize {
		allowed := *snapshot
		allowed.MayResize, allowed.Room = true, nil // the first plan is still in use
		return opened.Plan(&allowed, mode).Resizes
	})
	for i := range plan.Pods {
		if p := &plan.Pods[i]; p.Pod.Sized || !e.withoutVPA { // without a VPA, any other differs only by a rollout
			u.judge(p)
		}
	}
}

// undoing is the undo of one workload.
type undoing struct {
	*effect
	resizer  *resizer
	snapshot *engine.Snapshot
	plan     *engine.Plan
	declared *kuberules.Pod
	off      bool
	possible func() []engine.Resize
}

const staysBelow = "Pods stay below their declared size, because "

func (u *undoing) judge(p *engine.PodPlan) {
	if u.declared == nil {
		u.stuck++
		u.warn("The declared size is unknown, since there is no template that rightsizer can read and every pod has been sized. "+
			"To restore it, set updateMode Off and recreate the pods.", "")
		return
	}
	restored := u.withoutGrowth(raised(u.declared, p.Pod))
	more := growth{pod: p.Pod, request: restored.Request().Minus(p.Pod.Request()), limit: restored.Limit().Minus(p.Pod.Limit())}
	if more.request != (resource.Amounts{}) || more.limit != (resource.Amounts{}) {
		u.growths = append(u.growths, more)
	}
	if !restored.Request().Covers(p.Pod.Request()) && !p.Pod.TurnedDown() {
		u.shrinking++
	}
	if !isShort(u.declared, p.Pod, inForce) {
		return
	}
	u.noteChanges(p.Pod)
	updated := p.Outcome == engine.Resized || p.Outcome == engine.Restarted || p.Outcome == engine.Evicted
	switch capped := u.capped(); {
	case capped != "": // the updater would take back whatever the pod is given
		u.stuck++
		u.lacksRoom = true
		u.warn(staysBelow+capped+". With updateMode Off, new pods get that size.", "")
	case updated && !isShort(u.declared, p.After, asked):
		u.restoring++
		u.updates.Add(p.Outcome)
	default:
		u.resize(p)
	}
}

// withoutGrowth returns a pod without the growth that the pin takes back.
func (u *undoing) withoutGrowth(pod *kuberules.Pod) *kuberules.Pod {
	return pod.With(func(c *kuberules.Container) (request, limit resource.Amounts) {
		request = c.Request
		if planned := u.plan.Container(c.Name); planned != nil {
			for r := range resource.Kinds {
				request.Set(r, planned.WithoutGrowth(r, request.Get(r)))
			}
		}
		return request, c.Limit
	})
}

// resize judges a pod that the updater will not reach.
func (u *undoing) resize(p *engine.PodPlan) {
	pod, why := p.Pod, p.Why
	if u.withoutVPA {
		why = "no VPA applies a size to them"
	} else if p.Outcome != engine.Stranded && !u.off && p.Outcome != engine.AtNextStart {
		why = "the updater does not restore all of it"
	}
	due := slices.IndexFunc(u.possible(), func(z engine.Resize) bool { return z.Pod == pod.Name })
	verdict := u.snapshot.Cluster.Resizing(pod, raised(u.declared, pod))
	refusal := u.resizer.refused[u.key(pod.Name)]
	switch {
	case pod.TurnedDown(): // one that only takes long is left to the timeout
		why = "the kubelet has not carried out their resize (" + string(pod.Resize.State) + ")"
	case !isShort(u.declared, pod, asked):
		u.restoring++
		return
	case refusal != nil && u.snapshot.MayResize && !u.withoutVPA: // the recommender will
		u.restoring++
		return
	case apierrors.IsForbidden(refusal):
		why += ", and you may not resize them yourself: that needs patch on pods/resize, within quotas and LimitRanges"
	case refusal != nil:
		why += ", and their resize was refused: " + string(apierrors.ReasonForError(refusal))
	case due >= 0:
		u.resizing++
		u.resizes = append(u.resizes, u.possible()[due])
		return
	case verdict.Effect == kuberules.Refused:
		why = verdict.Why
	case (pod.Resize != nil || verdict.Effect == kuberules.Restarts) && (pod.SizedByVPA || !u.off): // it waits for its limits, or for its turn
		u.resizing++
		return
	}
	u.stuck++
	if command := view.RestartCommand(u.vpa.Ref()); command != "" {
		u.warn(staysBelow+why+". New pods get that size.", command)
	} else {
		u.warn(staysBelow+why+". New pods get that size: delete these one at a time, or wait for the next run.", "")
	}
}

func (e *effect) key(pod string) types.NamespacedName {
	return types.NamespacedName{Namespace: e.vpa.Namespace, Name: pod}
}

// noteChanges describes each container by the first pod in which it is short.
func (u *undoing) noteChanges(pod *kuberules.Pod) {
	for i := range pod.Containers {
		c := &pod.Containers[i]
		want := u.declared.Container(c.Name)
		if want == nil || slices.ContainsFunc(u.changes, func(known change) bool { return known.container == c.Name }) {
			continue
		}
		if request := c.ActualRequest.Max(want.Request); request != c.ActualRequest {
			u.changes = append(u.changes, change{c.Name, view.Amounts(c.ActualRequest).To(view.Amounts(request))})
		} else if limit := raisedLimit(c.ActualLimit, want.Limit); limit != c.ActualLimit {
			u.changes = append(u.changes, change{c.Name, "limit: " + view.Amounts(c.ActualLimit).To(view.Amounts(limit))})
		}
	}
}

// raised returns a pod with nothing below its declared size.
func raised(declared, pod *kuberules.Pod) *kuberules.Pod {
	return pod.With(func(c *kuberules.Container) (request, limit resource.Amounts) {
		if want := declared.Container(c.Name); want != nil {
			return c.Request.Max(want.Request), raisedLimit(c.Limit, want.Limit)
		}
		return c.Request, c.Limit
	})
}

// raisedLimit adds no limit, since none is more than any.
func raisedLimit(limit, declared resource.Amounts) resource.Amounts {
	for r := range resource.Kinds {
		if limit.Get(r) > 0 {
			limit.Set(r, max(limit.Get(r), declared.Get(r)))
		}
	}
	return limit
}

func inForce(c *kuberules.Container) (request, limit resource.Amounts) {
	return c.ActualRequest, c.ActualLimit
}
func asked(c *kuberules.Container) (request, limit resource.Amounts) { return c.Request, c.Limit }

// isShort reports whether a container has a request or a limit that is less than is declared.
func isShort(declared, pod *kuberules.Pod, size func(*kuberules.Container) (request, limit resource.Amounts)) bool {
	const almost = 0.99 // a limit is scaled by the request, there and back
	for i := range pod.Containers {
		c := &pod.Containers[i]
		want := declared.Container(c.Name)
		if want == nil {
			continue
		}
		request, limit := size(c)
		for r := range resource.Kinds {
			if request.Get(r) < want.Request.Get(r) || limit.Get(r) > 0 && float64(limit.Get(r)) < almost*float64(want.Limit.Get(r)) {
				return true
			}
		}
	}
	return false
}

// capped says which target is held below the declared request, and why. It is empty if none is.
func (u *undoing) capped() string {
	for i := range u.plan.Containers {
		c := &u.plan.Containers[i]
		want := u.declared.Container(c.Name)
		for r := range resource.Kinds {
			if target := c.Target.Get(r); !u.off && want != nil && target > 0 && target < want.Request.Get(r) {
				return fmt.Sprintf("the %s target of container %s is %s (%s)", r, c.Name, r.Format(target), c.Reason(r))
			}
		}
	}
	return ""
}

// resizer remembers this command's writes to pods, so that it makes each once.
type resizer struct {
	mu      sync.Mutex
	sent    map[types.NamespacedName]engine.Resize // the last for each pod
	refused map[types.NamespacedName]error
}

// sendResizes writes the resizes that are due, and reports whether there was one.
func (r *run) sendResizes(ctx context.Context, effects []*effect) (sent bool) {
	z := &r.resizer
	if z.sent == nil {
		z.sent, z.refused = map[types.NamespacedName]engine.Resize{}, map[types.NamespacedName]error{}
	}
	var group errgroup.Group
	group.SetLimit(writers)
	for _, e := range effects {
		for _, resize := range e.resizes {
			key := e.key(resize.Pod)
			if last := z.sent[key]; last.UID == resize.UID && slices.Equal(last.Containers, resize.Containers) { // the watch has not shown it yet
				continue
			}
			z.sent[key], sent = resize, true
			group.Go(func() error {
				z.note(key, podresize.Patch(ctx, r.scope.Client.CoreV1(), key.Namespace, resize))
				return nil
			})
		}
	}
	_ = group.Wait() // each pod keeps its error
	return sent
}

// note keeps a refusal. A pod that has gone or changed meanwhile is judged again as it then is.
func (z *resizer) note(key types.NamespacedName, err error) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		z.refused[key] = err
	}
}
