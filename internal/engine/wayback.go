package engine

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// The reasons of Braked while a limit is not lowered because nothing could raise it again.
const (
	NoWayBack     = "NoWayBack"
	singleReplica = "SingleReplica"
)

// obstacle is what keeps a higher limit from a failing pod. The zero value is none.
type obstacle struct {
	reason, why, fix string
	// needsPermission says that the permission to resize pods would remove it.
	needsPermission bool
}

// keepWayBack lowers no limit below the declared one unless a higher one could reach a pod that fails.
func (w *workload) keepWayBack() {
	if !w.needsWayBack() {
		return
	}
	for i := range w.members {
		m := &w.members[i]
		for r := range resource.Kinds {
			least := min(m.requestAtDeclaredLimit(r), m.floor.Get(r))
			if least <= m.Target.Get(r) || !w.guardsWayBack(m) {
				continue
			}
			switch found := w.wayBack(); {
			case found.reason != "":
				w.obstacle = found
			case w.limitNeedsRoom() && w.isFull(r):
				w.obstacle = w.roomObstacle()
				if !m.running { // between runs, no pod shows what it has
					least = min(least, cmp.Or(w.previous(m).Get(r), least))
				}
			default:
				continue
			}
			m.atLeast(r, least, sizing.NoWayBack)
		}
	}
}

func (w *workload) needsWayBack() bool {
	ignored, _ := w.Ignored()
	return w.applies() && !w.forManifest && w.shape != nil && ignored == ""
}

func (w *workload) guardsWayBack(m *member) bool {
	return m.settings.RequireWayBack && m.settings.Pin() != settings.PinDeclared && !w.isSidecar(m)
}

// wayBack returns what findObstacle finds, and looks only once.
func (w *workload) wayBack() obstacle {
	if w.found == nil {
		w.found = new(w.findObstacle())
	}
	return *w.found
}

// isSidecar reports whether a container is one that upstream never sizes.
func (w *workload) isSidecar(m *member) bool {
	c := w.shape.Container(m.Name)
	return c != nil && c.Sidecar
}

// requestAtDeclaredLimit returns the request that brings the declared limit with it, or 0 if no limit follows the request.
func (m *member) requestAtDeclaredLimit(r resource.Kind) int64 {
	ratio, limit := m.Present.Ratio[r], m.Need.Declared.Limit.Get(r)
	switch {
	case ratio == 0:
		return 0
	case limit == 0: // any limit is below none
		return resource.MaxAmount
	}
	return int64(float64(limit)/ratio + 0.5)
}

// findObstacle looks for a way back: a resize of our own, a new pod, or the updater.
func (w *workload) findObstacle() obstacle {
	if w.runsToEnd() && slices.ContainsFunc(w.shape.Containers, func(c kuberules.Container) bool { return c.Probed && !c.Sidecar }) {
		return obstacle{reason: NoWayBack, why: "a Job's container that its probe ends may exit with 0, which hides the failure"}
	}
	unresizable := w.whyUnresizable()
	if w.MayResize && unresizable == "" || w.runsToEnd() && !w.shape.Traits().RestartsInPlace {
		return obstacle{}
	}
	o := w.updatersObstacle(unresizable)
	o.needsPermission = unresizable == ""
	return o
}

// limitNeedsRoom reports whether a higher limit comes only with a higher request.
func (w *workload) limitNeedsRoom() bool {
	return !w.MayResize || w.runsToEnd() || w.shape.QoS() == corev1.PodQOSGuaranteed || w.whyUnresizable() != ""
}

func (w *workload) roomObstacle() obstacle {
	return obstacle{
		reason: NoWayBack, why: "a higher limit needs a higher request, and the nodes have no room for one more such pod", fix: "Add a node.",
		needsPermission: !w.runsToEnd() && w.shape.QoS() != corev1.PodQOSGuaranteed && w.whyUnresizable() == "",
	}
}

// updatersObstacle says why the updater could not give a failing pod more.
func (w *workload) updatersObstacle(unresizable string) obstacle {
	evicts := !w.inPlace() || unresizable != ""
	least := kuberules.MinReplicas(w.VPA)
	if w.engine.options.flags.UpdaterSkipsBudget && !evicts {
		least = 1
	}
	const setMinReplicas = "Set updatePolicy.minReplicas to 1."
	switch replicas := max(w.replicas, 1); {
	case w.runsToEnd():
		return obstacle{reason: NoWayBack, why: "a Job's container restarts in its pod, at the same size", fix: "Give the Job restartPolicy Never."}
	case !w.updatesPods():
		return obstacle{reason: NoWayBack, why: "mode Initial changes no running pod", fix: "Use mode InPlaceOrRecreate."}
	case kuberules.ForbidsRaises(w.VPA):
		return obstacle{reason: NoWayBack, why: "the VPA's evictionRequirements allow no raise"}
	case evicts && w.mode == vpav1.UpdateModeInPlace:
		return obstacle{reason: NoWayBack, why: "mode InPlace never evicts, and " + unresizable, fix: "Use mode InPlaceOrRecreate."}
	case replicas == 1 && least > 1 && w.Created: // whose minReplicas is not the user's to set
		return obstacle{reason: singleReplica, why: "the updater skips a single replica, which an update would evict"}
	case replicas == 1 && least > 1:
		return obstacle{reason: singleReplica, why: "the updater skips a single replica", fix: setMinReplicas}
	case replicas < least:
		return obstacle{reason: NoWayBack, why: "the updater skips a workload with fewer than " + strconv.Itoa(int(least)) + " replicas", fix: setMinReplicas}
	case w.Reach.Rollout.FirstStep(replicas) < least:
		return obstacle{reason: NoWayBack, why: "the updater counts replicas for each ReplicaSet, and so skips the first pod of a rollout", fix: setMinReplicas}
	case evicts && w.Reach.Budget != "":
		return obstacle{
			reason: NoWayBack, why: "PodDisruptionBudget " + w.Reach.Budget + " refuses the eviction of failing pods",
			fix: "Give it unhealthyPodEvictionPolicy AlwaysAllow.",
		}
	case !evicts && slices.ContainsFunc(w.live, w.mayGoStale):
		return obstacle{
			reason: NoWayBack, why: "a bug of the kubelet keeps the updater's resize from a pod in a crash loop (kubernetes/kubernetes#138760)",
			fix: "Upgrade the nodes, or use mode Recreate.",
		}
	}
	return obstacle{}
}

func (w *workload) mayGoStale(p *kuberules.Pod) bool {
	return w.Cluster.HasCgroupBug(p.Node) && p.CgroupLimit() > 0
}

// whyUnresizable says why a limit might not be raised in place. It is empty if every pod takes that.
func (w *workload) whyUnresizable() string {
	pods := w.live
	if w.byTemplate() || len(pods) == 0 {
		pods = []*kuberules.Pod{w.shape}
	}
	for i, p := range pods {
		if i > 0 && p.Alike(pods[i-1]) && w.Cluster.Node(p.Node).ResizesLike(w.Cluster.Node(pods[i-1].Node)) {
			continue
		}
		if why := w.doubt(w.Cluster.Resizing(p, nil)); why != "" {
			return why
		}
	}
	return ""
}

// doubt says why a resize may be refused, or is empty. A static CPU manager pins only whole cores.
func (w *workload) doubt(v kuberules.Verdict) string {
	unpinned := v.Reason == "StaticManagerUnknown" && !w.shape.WholeCores()
	if v.Effect == kuberules.Refused || v.Effect == kuberules.Uncertain && !unpinned {
		return v.Why
	}
	return ""
}

// mayUpdateAlone reports whether minReplicas may be 1. A single replica must not be evicted for it, unless it has been
// shrunk and needs more again. Several replicas need it where only the updater can help the first pod of a rollout.
func (w *workload) mayUpdateAlone() bool {
	switch {
	case w.runsToEnd() || w.shape == nil:
		return false
	case w.replicas > 1:
		return w.Created && w.Reach.Rollout != nil && (!w.MayResize || w.whyUnresizable() != "")
	case w.Created && w.owesGrowth():
		return true
	case w.updatesPods() && !w.inPlace(), w.shrinkPaused(), slices.ContainsFunc(w.live, (*kuberules.Pod).ShrinkRefused):
		return false
	}
	w.predict()
	return len(w.updates) > 0 && w.doubt(w.worstResize()) == ""
}

// owesGrowth reports whether a pod that has been shrunk below its declared size needs more again.
func (w *workload) owesGrowth() bool {
	for i := range w.members {
		m := &w.members[i]
		for r := range resource.Kinds {
			if size := m.floor.Get(r); m.running && size < m.Need.Declared.Request.Get(r) && size < m.Lower.Get(r) {
				return true
			}
		}
	}
	return false
}

// heldForWayBack returns how much more a pod requests because there is no way back.
func (w *workload) heldForWayBack() (held resource.Amounts) {
	for i := range w.members {
		for r := range resource.Kinds {
			if by := w.members[i].Need.Steps.Find(r, sizing.NoWayBack); by.To >= w.members[i].Target.Get(r) {
				held.Set(r, held.Get(r)+by.To-by.From)
			}
		}
	}
	return held
}

// withheld returns the requests of all pods that the permission to resize them would free.
func (w *workload) withheld() resource.Amounts {
	if !w.obstacle.needsPermission {
		return resource.Amounts{}
	}
	held, pods := w.heldForWayBack(), int64(len(w.live))
	return resource.Amounts{CPU: held.CPU * pods, Memory: held.Memory * pods}
}

func (w *workload) describeObstacle(f *findings) {
	held, o := w.heldForWayBack(), &w.obstacle
	if held == (resource.Amounts{}) && !w.leftToTemplate {
		return
	}
	f.add(o.reason, false, "Limits are not lowered, because nothing could raise them again: "+o.why+".")
	if w.leftToTemplate {
		f.add("", false, "What stays at the template's size is left out of the target, so that a new release gets what it declares.")
	}
	if o.fix != "" {
		f.add("", false, o.fix)
	}
	if o.needsPermission && held != (resource.Amounts{}) {
		f.add("", false, "The permission to patch pods/resize would free "+describeRequests(held)+" in each pod.")
	}
}

// inForce reports whether every pod runs a container with a size that passes a test.
func (w *workload) inForce(container string, passes func(*kuberules.Container) bool) bool {
	return !slices.ContainsFunc(w.live, func(p *kuberules.Pod) bool {
		c := p.Container(container)
		return c != nil && (p.Node == "" && p.Phase != corev1.PodRunning || w.isStale(p) || !passes(c))
	})
}
