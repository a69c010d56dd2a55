package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// squeezed has a program that changes once its limit is under 1Gi.
func squeezed(t *testing.T, usage string) *labelled {
	l := newLabelled(t, "", app("1/4Gi", "/4Gi"))
	l.usage = func(_ *kuberules.Pod, c *kuberules.Container) resource.Amounts {
		if c.ActualLimit.Memory < 1024*mi {
			return amounts(usage)
		}
		return amounts("100m/500Mi")
	}
	return l
}

func TestLimitThatDoesHarmIsTakenBackAndTriedEverMoreSeldom(t *testing.T) {
	for usage, phrase := range map[string]string{
		"100m/300Mi": "working set fell from 500Mi to 300Mi", "150m/500Mi": "CPU usage rose from 100m to 150m", "30m/500Mi": "CPU usage fell from 100m to 30m",
	} {
		l := squeezed(t, usage).lives(23*time.Hour+20*time.Minute).has("app", "100m/600Mi 0/4Gi")
		l.wantReason(RolledBack, "TrialFailed", phrase, "a limit of 4Gi")
		same(t, "pods that were tried", len(l.writes), 1)
		l.restart()
		_, limit := l.e.Manifest(&l.Snapshot, false).Resize(l.Template.Container("app"))
		same(t, "the limit of a patch", limit.Memory, 4096*mi)
		l.lives(48*day).has("app", "100m/600Mi 0/4Gi")
		failed := slices.DeleteFunc(l.e.Record("app").Journal().Entries(), func(e journal.Entry) bool { return e.Kind != journal.TrialFailed })
		same(t, "trials in 48 days", len(failed), 3)
	}
}

func TestWithoutThePermissionTheRequestGoesBack(t *testing.T) {
	l := squeezed(t, "100m/300Mi").usersOwn()
	l.MayResize, l.VPA.Annotations = false, annotations("require-way-back=false")
	l.rollOut().lives(23*time.Hour+2*time.Minute).has("app", "100m/600Mi 0/600Mi")
	l.lives(15*time.Minute).has("app", "100m/4Gi 0/4Gi").wantReason(RolledBack, "TrialFailed", "working set fell")
}

// alone leaves one replica, which the updater may act on.
func (l *labelled) alone() *labelled {
	l.Replicas, l.Pods, l.VPA.Spec.UpdatePolicy.MinReplicas = 1, l.Pods[:1], new(int32(1))
	return l
}

func TestWorkingSetThatFollowsItsLimitTakesOneStepDown(t *testing.T) {
	for name, change := range map[string]func(*labelled){
		"a created VPA, with one replica": func(l *labelled) { l.alone() }, "a user's own": func(l *labelled) { l.usersOwn() },
	} {
		l, lowest := newLabelled(t, "", app("1/4Gi", "/4Gi")), int64(4096*mi)
		change(l)
		l.usage = func(_ *kuberules.Pod, c *kuberules.Container) resource.Amounts {
			lowest = min(lowest, c.ActualLimit.Memory, c.ActualRequest.Memory)
			if c.ActualLimit.Memory < 1024*mi {
				return resource.Amounts{CPU: 100, Memory: c.ActualLimit.Memory * 6 / 10}
			}
			return amounts("100m/500Mi")
		}
		l.rollOut().lives(48 * day)
		same(t, "the lowest size under "+name, lowest, 600*mi)
	}
}

func TestChangeInAllReplicasIsNoHarm(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1/4Gi", "/4Gi")).lives(23*time.Hour + 10*time.Minute)
	l.using("500m/300Mi").lives(2*time.Hour).wantReason(RolledBack, "")
	same(t, "the limit", l.Pods[2].Containers[0].Limit.Memory, 600*mi)
}

func TestCPUThatAlwaysJumpsIsNoHarm(t *testing.T) {
	l := newLabelled(t, "", app("1/4Gi", "/4Gi"))
	l.usage = func(p *kuberules.Pod, _ *kuberules.Container) resource.Amounts {
		if p == l.Pods[0] && l.Now.Minute() >= 30 && l.Now.Minute() < 40 {
			return amounts("400m/500Mi")
		}
		return amounts("100m/500Mi")
	}
	l.lives(20*time.Hour).lives(6*time.Hour).wantReason(RolledBack, "")
	same(t, "the limit", l.Pods[2].Containers[0].Limit.Memory, 600*mi)
}

func TestNewTrafficJustAfterAShrinkCostsAtWorstTheDeclaredLimit(t *testing.T) {
	for name, change := range map[string]func(*labelled){
		"halved":   func(l *labelled) { l.using("50m/300Mi") },
		"doubled":  func(l *labelled) { l.using("200m/500Mi") },
		"released": func(l *labelled) { l.using("200m/480Mi").rollOut() },
	} {
		for _, created := range []bool{true, false} {
			l := newLabelled(t, "100m/500Mi", app("1/4Gi", "/4Gi"))
			l.Created, l.SetsValues = created, created
			l.alone().rollOut().lives(23*time.Hour + 5*time.Minute)
			what := fmt.Sprintf("%s, created %t: ", name, created)
			same(t, what+"the limit on trial", l.Pods[0].Containers[0].Limit.Memory, 600*mi)
			change(l)
			for range 120 {
				c := l.lives(time.Minute).Pods[0].Containers[0]
				same(t, what+"no eviction, request or limit beyond that", len(l.result.Evict) == 0 && c.Request.Memory <= 600*mi && c.Limit.Memory <= 4096*mi, true)
			}
			if c := l.lives(9 * day).Pods[0].Containers[0]; created {
				same(t, what+"the limit after a while", c.Limit.Memory, c.Request.Memory)
			}
		}
	}
}

func TestLoadThatOutgrowsALowerLimitIsNoHarm(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1/4Gi", "/4Gi")).lives(3 * day)
	for _, p := range l.Pods {
		p.Containers[0].Started = l.Now
	}
	l.lives(time.Minute).using("400m/1000Mi").lives(2*time.Hour).wantReason(RolledBack, "")
}

// withUnseenHeap has a JVM of which the spec shows nothing. It is slow for as long as it runs, if it started under less than 1Gi.
func withUnseenHeap(t *testing.T) *labelled {
	l, startLimits := newLabelled(t, "", app("1/4Gi", "/4Gi")), map[string]int64{}
	l.usage = func(p *kuberules.Pod, c *kuberules.Container) resource.Amounts {
		run := fmt.Sprint(p.Name, c.Started)
		if startLimits[run] == 0 {
			startLimits[run] = c.ActualLimit.Memory
		}
		if startLimits[run] < 1024*mi {
			return amounts("1/350Mi")
		}
		return amounts("100m/500Mi")
	}
	return l
}

// replace gives a replica a new pod.
func (l *labelled) replace(pod int) *labelled {
	all := l.Pods
	l.Pods = all[pod : pod+1]
	l.rollOut().Pods = all
	return l
}

func TestPodWhoseHeapWasSizedByALowerLimitIsReplaced(t *testing.T) {
	l := withUnseenHeap(t).lives(3*day).has("app", "100m/600Mi 0/600Mi")
	l.rollOut().lives(time.Hour).wantReason(RolledBack, "") // a new pod starts with its template's limit
	l.Pods[1].Containers[0].Started = l.Now
	l.lives(16*time.Minute).wantReason(RolledBack, "TrialFailed", "CPU usage rose from 100m to 1")
	same(t, "the limit, and the pods to evict", []any{l.Pods[1].Containers[0].Limit.Memory, len(l.result.Evict)}, []any{int64(4096 * mi), 0})

	l.lives(11 * time.Minute).restart()
	l.lives(time.Minute)
	same(t, "the pods to evict, once the limit has not helped", l.result.Evict, []string{l.Pods[1].Name})
	c := l.result.condition(RolledBack)
	same(t, c.Message, c.Status == "False" && strings.Contains(c.Message, l.Pods[1].Name+" stays slow"), true)
	l.Pods[0].Containers[0].Unready = true
	same(t, "the pods to evict while another is down", l.act().result.Evict, nil)
	l.Pods[0].Containers[0].Unready = false
	same(t, "the pods to evict in mode InPlace", l.inMode(vpav1.UpdateModeInPlace).step().result.Evict, nil)

	l.inMode(vpav1.UpdateModeInPlaceOrRecreate)
	l.replace(1).lives(time.Hour).wantReason(RolledBack, "TrialFailed")
	l.Pods[2].Containers[0].Started = l.Now
	l.lives(20*day).has("app", "100m/600Mi 0/4Gi")
	same(t, "the pods to evict after a later restart", l.result.Evict, nil)
}

func TestBusierPodWhoseMemoryMovesIsNotReplaced(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1/4Gi", "/4Gi")).alone().lives(3 * day)
	l.Pods[0].Containers[0].Started = l.Now
	l.using("300m/400Mi").lives(16*time.Minute).wantReason(RolledBack, "TrialFailed", "CPU usage rose")
	same(t, "the pods to evict", l.using("300m/370Mi").lives(time.Hour).result.Evict, nil)
}

func TestHeapThatAdmissionWouldKeepSmallGetsItsRequestBack(t *testing.T) {
	l := withUnseenHeap(t).usersOwn().rollOut().lives(3*day).has("app", "100m/600Mi 0/600Mi")
	l.rollOut().lives(27 * time.Minute)
	for i := range l.Pods {
		same(t, "the next pod to evict", l.result.Evict, []string{l.Pods[i].Name})
		l.replace(i).lives(time.Minute)
		same(t, "the limit that it starts with", l.Pods[i].Containers[0].Limit.Memory, 4096*mi)
	}
	same(t, "the pods to evict", l.result.Evict, nil)
}

// withSqueezedHeap has a JVM that uses 60% of a lower limit that it starts with, and then so many millicores.
func withSqueezedHeap(t *testing.T, millicores int64) *labelled {
	l, startLimits := newLabelled(t, "", app("1/4Gi", "/4Gi")), map[string]int64{}
	l.usage = func(p *kuberules.Pod, c *kuberules.Container) resource.Amounts {
		run := fmt.Sprint(p.Name, c.Started)
		startLimits[run] = cmp.Or(startLimits[run], c.ActualLimit.Memory)
		if startLimits[run] < 1024*mi {
			return resource.Amounts{CPU: millicores, Memory: startLimits[run] * 6 / 10}
		}
		return amounts("200m/500Mi")
	}
	return l
}

func TestHeapThatWorksInLessIsNotSqueezedAgain(t *testing.T) {
	l := withSqueezedHeap(t, 200).alone().lives(3*day).has("app", "200m/600Mi 0/600Mi")
	l.Pods[0].Containers[0].Started = l.Now
	l.lives(day).restart()
	l.lives(30*day).wantReason(RolledBack, "")
	c := l.Pods[0].Containers[0]
	same(t, "it keeps about the size that it started with", c.Request.Memory >= 600*mi && c.Limit.Memory < 700*mi, true)
}

func TestSqueezedHeapGetsItsLimitBackOnLessEvidenceThanAnEvictionTakes(t *testing.T) {
	alone := withSqueezedHeap(t, 265).alone().lives(3 * day)
	alone.Pods[0].Containers[0].Started = alone.Now
	alone.lives(20*time.Minute).wantReason(RolledBack, "TrialFailed", "CPU usage rose")
	same(t, "the pods to evict, with nothing to compare it with", alone.lives(2*time.Hour).result.Evict, nil)

	l := withSqueezedHeap(t, 265).lives(3 * day)
	l.Pods[1].Containers[0].Started = l.Now
	same(t, "the pods to evict beside other replicas", l.lives(30*time.Minute).result.Evict, []string{l.Pods[1].Name})
}

func TestFailedTrialLastsWhileTheSmallHeapDoes(t *testing.T) {
	l := withUnseenHeap(t).alone().lives(3 * day)
	l.Pods[0].Containers[0].Started = l.Now
	c := l.lives(40 * day).result.condition(RolledBack)
	same(t, c.Message, strings.Contains(c.Message, "stays slow"), true)
	same(t, "its limit", l.Pods[0].Containers[0].Limit.Memory, 4096*mi)
}

func TestUntriedLimitThatANewPodIsAdmittedWithWaitsUntilItHasSettled(t *testing.T) {
	l := newLabelled(t, "100m/45Mi", app("1/512Mi", "/512Mi")).usersOwn()
	l.inMode(vpav1.UpdateModeInitial)
	l.lives(day).rollOut().act().has("app", "100m/100Mi 0/512Mi")
	l.lives(12*time.Minute).has("app", "100m/100Mi 0/100Mi", "100m/100Mi 0/512Mi")
	l.lives(2*time.Hour).has("app", "100m/100Mi 0/100Mi")
	l.rollOut().act().has("app", "100m/100Mi 0/100Mi")
}

func TestLowerLimitOnItsWayWarnsOfNoEviction(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1/4Gi", "/4Gi")).lives(23*time.Hour+10*time.Minute).has("app", "100m/600Mi 0/600Mi", "100m/600Mi 0/4Gi")
	l.Pods[0].Containers[0].ActualLimit.Memory = 4096 * mi
	c := l.act().result.condition(InPlaceReady)
	same(t, c.Message, c.Warn, false)
}

// refuse lives until a pod is given a lower memory limit, and has its kubelet refuse that.
func (l *labelled) refuse() *labelled {
	had := l.Pods[0].Containers[0]
	for end := l.Now.Add(2 * day); l.Pods[0].Containers[0].Limit.Memory == had.Limit.Memory && l.Now.Before(end); {
		had = l.Pods[0].Containers[0]
		l.lives(time.Minute)
	}
	p := l.Pods[0]
	p.Resize = &kuberules.Resize{State: kuberules.Failed, Since: l.Now}
	p.Containers[0].ActualRequest, p.Containers[0].ActualLimit = had.Request, had.Limit
	l.RefusedShrink = &kuberules.RefusedShrink{Pod: p, Time: l.Now}
	l.act()
	same(l.t, "the next write withdraws it", slices.ContainsFunc(l.result.Resizes, func(z Resize) bool { return z.Cause == Withdrawn }), true)
	return l
}

func TestHiddenCacheIsKeptAlsoInLaterPods(t *testing.T) {
	const kept = "100m/100Mi 0/512Mi"
	l := newLabelled(t, "100m/45Mi", app("1/512Mi", "/512Mi")).refuse()
	l.quiet(0, func() { l.lives(day).rollOut().lives(day).has("app", kept) })

	own := newLabelled(t, "100m/45Mi", app("1/512Mi", "/512Mi")).usersOwn().refuse()
	own.lives(time.Minute).has("app", kept).rollOut().act().has("app", kept)
	own.lives(20*day).rollOut().act().has("app", kept)

	tied := newLabelled(t, "100m/45Mi", app("200m/512Mi", "200m/512Mi")).refuse()
	tied.lives(day).rollOut().has("app", "200m/512Mi 200m/512Mi")
}

func TestRefusalCountsWhereOnlyRightsizerResizes(t *testing.T) {
	l := newLabelled(t, "100m/45Mi", app("1/512Mi", "/512Mi")).usersOwn()
	l.inMode(vpav1.UpdateModeInitial)
	l.lives(day).rollOut().act().refuse()
	l.quiet(1, func() { l.lives(day).has("app", "100m/100Mi 0/512Mi") })
}

func TestStreamerFreesItsRequestAndGetsNoMoreThanItsTemplate(t *testing.T) {
	for _, created := range []bool{true, false} {
		l := newLabelled(t, "100m/4Mi", app("1/1Gi", "/1Gi"))
		l.Created, l.SetsValues = created, created
		l.rollOut().refuse().lives(6*day).has("app", "100m/100Mi 0/1Gi")
	}
}
