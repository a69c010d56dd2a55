package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/journal"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// labelled is three replicas on a node of 16 cores under a created VPA, with an admission controller, an updater and our own writes.
type labelled struct {
	*closedLoop
	pod *corev1.Pod
	// usage is what a container uses. It is cut to its CPU limit.
	usage   func(p *kuberules.Pod, c *kuberules.Container) resource.Amounts
	writes  map[string]int // ours, by pod
	created int
}

func newLabelled(t testing.TB, usage string, containers ...corev1.Container) *labelled {
	l := &labelled{closedLoop: newClosedLoop(t, containers[0]), pod: podtest.Pod(containers...), writes: map[string]int{}}
	l.node("16/64Gi")
	l.Replicas, l.MayResize, l.Created, l.SetsValues = 3, true, true, true
	l.run(l.pod)
	return l.using(usage).rollOut()
}

func (l *labelled) usersOwn() *labelled {
	l.Created, l.SetsValues = false, false
	return l
}

func (l *labelled) using(usage string) *labelled {
	l.usage = func(*kuberules.Pod, *kuberules.Container) resource.Amounts { return amounts(usage) }
	return l
}

// rollOut replaces the pods with those that admission makes of the template.
func (l *labelled) rollOut() *labelled {
	for i := range l.Pods {
		p := l.updater().Apply(kuberules.NewPod(l.pod))
		l.created++
		p.Name, p.Node, p.Started, p.Admitted = fmt.Sprint("web-", l.created), "node", l.Now, true
		p.Sized, p.SizedByVPA = len(l.Previous) > 0, len(l.Previous) > 0
		for j := range p.Containers {
			p.Containers[j].Started = l.Now
		}
		l.Pods[i] = p
	}
	return l
}

// lives samples every pod each minute, with a pass after each.
func (l *labelled) lives(d time.Duration) *labelled {
	step := time.Minute
	if d >= day {
		step = 10 * time.Minute
	}
	l.e.Track(&l.Snapshot)
	for range d / step {
		l.Now = l.Now.Add(step)
		for _, p := range l.Pods {
			for i := range p.Containers {
				c := &p.Containers[i]
				used := l.usage(p, c).Least(resource.Amounts{CPU: c.ActualLimit.CPU})
				l.e.AddSample(c.Name, sizing.Sample{
					Time: l.Now, Span: step, CPU: float64(used.CPU) / 1000, Memory: float64(used.Memory),
					Request: c.ActualRequest, Limit: c.ActualLimit, Started: c.Started, Replica: ReplicaID(p.Name),
				})
			}
		}
		l.act()
	}
	return l
}

func (l *labelled) act() *labelled {
	l.result, l.Previous = l.e.Advance(&l.Snapshot), nil
	for _, p := range l.result.Status {
		l.Previous = append(l.Previous, p.Recommendation)
	}
	if l.SetsValues {
		l.VPA.Spec.ResourcePolicy = kuberules.ControlledValues(l.VPA.Spec.ResourcePolicy, l.result.ScaledLimits)
		l.e.Configure(l.VPA)
	}
	for i, p := range l.Pods {
		if j := slices.IndexFunc(l.result.Resizes, func(z Resize) bool { return z.Pod == p.Name }); j >= 0 {
			l.e.NoteResize(l.result.Resizes[j], false, l.Now)
			l.writes[p.Name]++
			l.Pods[i] = l.result.Resizes[j].Apply(p)
			l.Pods[i].Sized, l.Pods[i].SizedByVPA, l.Pods[i].Reshaped = true, true, true
		} else if action, _ := l.updater().Plan(p, l.Now); action != kuberules.Nothing {
			same(l.t, "what the updater does with "+p.Name, action != kuberules.Evict, true)
			l.apply(i)
			l.Pods[i].Sized, l.Pods[i].SizedByVPA = true, true
		}
	}
	return l
}

// has checks a container of each pod, as "REQUESTS LIMITS". The last stands for all that remain.
func (l *labelled) has(container string, sizes ...string) *labelled {
	l.t.Helper()
	for i, p := range l.Pods {
		c := p.Container(container)
		format := func(a resource.Amounts) string {
			return resource.CPU.Format(a.CPU) + "/" + resource.Memory.Format(a.Memory)
		}
		same(l.t, p.Name, format(c.ActualRequest)+" "+format(c.ActualLimit), sizes[min(i, len(sizes)-1)])
	}
	return l
}

// quiet checks that no pod gets more than so many writes while something happens.
func (l *labelled) quiet(most int, during func()) *labelled {
	l.t.Helper()
	clear(l.writes)
	during()
	for pod, writes := range l.writes {
		same(l.t, fmt.Sprint(pod, " gets ", writes, " writes, and so at most ", most), writes <= most, true)
	}
	return l
}

func TestLabelAloneGivesGuaranteedMemoryAndLiftsTheCPULimit(t *testing.T) {
	for usage, want := range map[string]string{"300m/200Mi": "300m/240Mi 16/240Mi", "300m/1100Mi": "300m/1.29Gi 16/1.29Gi"} {
		l := newLabelled(t, usage, app("100m/128Mi", "2/2Gi")).lives(2*day).has("app", want)
		l.quiet(0, func() { l.lives(day) })
		l.quiet(2, func() { l.rollOut().lives(time.Hour).has("app", want) })
		l.wantReason(MemoryGuaranteed, "RequestEqualsLimit")
	}
}

func TestLimitIsLoweredAfterWarmUpAndOnOneReplicaFirst(t *testing.T) {
	const declared, lowered = "100m/600Mi 0/4Gi", "100m/600Mi 0/600Mi"
	l := newLabelled(t, "100m/500Mi", app("1/4Gi", "/4Gi"))
	l.lives(22*time.Hour).has("app", "1/4Gi 0/4Gi")
	l.lives(70*time.Minute).has("app", lowered, declared)
	l.restart()
	l.lives(45*time.Minute).has("app", lowered, declared).lives(15*time.Minute).has("app", lowered)
	l.rollOut().lives(9*time.Minute).has("app", declared).lives(2*time.Minute).has("app", lowered)
	limits := slices.DeleteFunc(l.e.Record("app").Journal().Entries(), func(e journal.Entry) bool { return e.Kind != journal.Limited })
	same(t, "the journal's changes of limits", len(limits), 1)
}

func TestLimitIsRaisedBeforeItsRequestAndAboveTheTemplateAtAdmission(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("100m/256Mi", "/1Gi")).lives(2 * day)
	l.using("100m/580Mi").lives(time.Minute).has("app", "100m/600Mi 0/681Mi").lives(time.Minute).has("app", "100m/681Mi 0/681Mi")
	same(t, "scaled", l.result.ScaledLimits, nil)
	for usage := 600; usage <= 1200; usage += 30 {
		l.using(fmt.Sprint("100m/", usage, "Mi")).lives(time.Hour)
	}
	same(t, "scaled", l.result.ScaledLimits, []string{"app"})
	l.lives(2*day).rollOut().has("app", "100m/1.37Gi 0/5.47Gi").act().has("app", "100m/1.37Gi 0/1.37Gi")
}

func TestUndoTakesBackGrowthThatTheTemplateCanDoWithout(t *testing.T) {
	l := newLabelled(t, "300m/1100Mi", app("100m/128Mi", "2/2Gi")).lives(2 * day)
	l.annotate("pin=declared")
	l.lives(10*time.Minute).has("app", "100m/128Mi 2/2Gi")
	l.quiet(0, func() { l.lives(day) })
	l.using("300m/1900Mi").lives(day).has("app", "100m/2.23Gi 2/2.23Gi")
}

func TestAGuaranteedPodIsNotShrunkToWholeCores(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1500m/1Gi", "1500m/1Gi")).lives(2 * day)
	same(t, "the CPU request", l.Pods[0].Request().CPU, 1001)
}

func TestNoContainerIsRestartedToTrimALimitThatAdmissionScaled(t *testing.T) {
	c := app("100m/512Mi", "/1Gi")
	c.ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: "memory", RestartPolicy: corev1.RestartContainer}}
	l := newLabelled(t, "100m/900Mi", c).lives(2 * day)
	l.quiet(0, func() { l.rollOut().lives(2 * time.Hour) })
	same(t, "the limit", l.Pods[0].Limit().Memory, 2*l.Pods[0].Request().Memory)
}

func TestAdmissionScalesNoLimitPastTheCeiling(t *testing.T) {
	l := newLabelled(t, "100m/1900Mi", app("100m/128Mi", "/2Gi")).lives(2*day).has("app", "100m/2.23Gi 0/2.23Gi")
	l.rollOut().has("app", "100m/2Gi 0/2Gi").act().has("app", "100m/2.23Gi 0/2.23Gi")
}

func TestTemplatePolicyFreesRequestsAndLowersNoLimit(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1/4Gi", "2/4Gi"))
	l.annotate("limits=template")
	l.lives(2*day).using("100m/2Gi").lives(time.Minute).using("100m/500Mi").lives(time.Hour).has("app", "100m/600Mi 2/4Gi")
	same(t, "writes", len(l.writes), 0)
	l.using("100m/4000Mi").lives(time.Minute).using("100m/500Mi").lives(time.Hour).has("app", "100m/600Mi 2/4.2Gi")
	manifest := l.e.Manifest(&l.Snapshot, false)
	request, limit := manifest.Resize(l.Template.Container("app"))
	same(t, "the patch", sizing.Size{Request: request, Limit: limit}, sizing.Size{Request: amounts("100m/600Mi"), Limit: amounts("2/4300Mi")})

	guaranteedClass := newLabelled(t, "100m/500Mi", app("500m/4Gi", "500m/4Gi"))
	guaranteedClass.annotate("limits=template")
	guaranteedClass.lives(2*day).has("app", "500m/4Gi 500m/4Gi")
}

func TestRatioDoesNotMultiplyABump(t *testing.T) {
	l := newLabelled(t, "20m/1100Mi", app("100m/128Mi", "2/2Gi")).usersOwn()
	l.lives(2*day).has("app", "20m/1.29Gi 2/4Gi")
	failure := l.failure(kuberules.OOMKill, 137)
	failure.Pod, failure.Usage, failure.Limit.Memory = l.Pods[0].Name, 2048*mi, 2048*mi
	l.e.AddFailure(failure, l.Now)
	l.lives(5*time.Minute).has("app", "20m/2Gi 2/4Gi") // with a higher request, a new pod would be admitted with over 16 times 2Gi
	l.quiet(0, func() { l.lives(5 * time.Hour) })
	l.quiet(1, func() { l.rollOut().lives(5*time.Minute).has("app", "20m/2Gi 2/4Gi") })
}

func TestBurstIsNeverThrottledMoreThanUnderTheTemplate(t *testing.T) {
	for name, change := range map[string]func(*labelled){
		"created": func(*labelled) {}, "a user's own": func(l *labelled) { l.usersOwn() },
		"without the permission": func(l *labelled) { l.usersOwn().MayResize = false },
	} {
		l, throttled := newLabelled(t, "", app("2/1Gi", "4/1Gi")), 0
		change(l)
		l.VPA.Annotations = annotations("require-way-back=false")
		l.usage = func(_ *kuberules.Pod, c *kuberules.Container) resource.Amounts {
			if l.Now.Hour() != 3 || l.Now.Minute() >= 10 {
				return amounts("300m/500Mi")
			}
			if c.ActualLimit.CPU < 3000 {
				throttled++
			}
			return amounts("3/500Mi")
		}
		l.lives(20 * day)
		same(t, name, throttled, 0)
	}
}

func TestUndoRestoresRequestAndLimitEachToTheTemplates(t *testing.T) {
	l := newLabelled(t, "100m/400Mi", app("1/4Gi", "2/8Gi")).lives(2*day).has("app", "100m/480Mi 16/480Mi")
	l.annotate("pin=declared")
	l.lives(5*time.Minute).has("app", "1/4Gi 2/8Gi")
	l.quiet(0, func() { l.lives(time.Hour) })
}

func TestUndoAsksForNoRequestAboveTheTarget(t *testing.T) {
	l := newLabelled(t, "100m/400Mi", app("1/4Gi", "2/8Gi")).lives(2 * day)
	l.annotate("pin=declared", "max-allowed-cpu=200m")
	l.lives(time.Hour).has("app", "200m/4Gi 2/8Gi")
	l.quiet(0, func() { l.lives(time.Hour) })
}

func TestBrakesHoldLimits(t *testing.T) {
	for _, brake := range []string{"pin=current", "shrink-window=0 0 1 6 * for 1h"} {
		l := newLabelled(t, "100m/200Mi", app("100m/256Mi", "/2Gi")).lives(2 * day)
		l.annotate(brake)
		l.quiet(0, func() { l.rollOut().lives(2*day).has("app", "100m/240Mi 0/2Gi") })
	}
	l := newLabelled(t, "100m/200Mi", app("100m/256Mi", "/2Gi"))
	l.annotate("max-shrink-per-day=0.5")
	l.lives(36*time.Hour).has("app", "100m/256Mi 0/1Gi").lives(day).has("app", "100m/256Mi 0/512Mi").lives(2*day).has("app", "100m/256Mi 0/256Mi")
}

func TestWhatKeepsALimit(t *testing.T) {
	check := func(name, want string, container corev1.Container, change func(*labelled)) {
		t.Run(name, func(t *testing.T) {
			l := newLabelled(t, "100m/500Mi", container)
			change(l)
			l.run(l.pod)
			l.rollOut().lives(2*day).has("app", want)
		})
	}
	burstable := app("1/4Gi", "2/4Gi")
	check("the annotation", "100m/600Mi 2/600Mi", burstable, func(l *labelled) { l.pod.Annotations = map[string]string{"rightsizer/keep-cpu-limit": "true"} })
	check("a LimitRange", "100m/600Mi 2/600Mi", burstable, func(l *labelled) { l.limitRange(kuberules.LimitRange{Max: amounts("4/")}) })
	check("RestartContainer", "100m/600Mi 16/4Gi", burstable, func(l *labelled) {
		l.pod.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: "memory", RestartPolicy: corev1.RestartContainer}}
	})
	check("a user's RequestsOnly", "100m/600Mi 2/4Gi", burstable, func(l *labelled) {
		l.usersOwn().requestsOnly()
		l.e.Configure(l.VPA)
	})
	check("the label for memory alone", "100m/600Mi 2/600Mi", burstable, func(l *labelled) {
		l.usersOwn().Cluster.SetNamespace("shop", &kuberules.Namespace{Metadata: kuberules.Metadata{Labels: map[string]string{guaranteedMemoryLabel: "true"}}})
	})
	check("no limit gains one", "100m/600Mi 0/600Mi", app("1/4Gi", ""), func(*labelled) {})
	check("but not in a system-critical pod", "100m/600Mi 0/0", app("1/4Gi", ""), func(l *labelled) { l.pod.Spec.Priority = new(int32(systemPriority)) })
	check("whole cores", "2/600Mi 2/600Mi", app("2/4Gi", "2/4Gi"), func(l *labelled) { l.annotate("require-way-back=false") })
	check("a pause pod", "1/4Gi 0/0", app("1/4Gi", ""), func(l *labelled) { l.using("0/1Mi").pod.Spec.Priority = new(int32(-1)) })
}

func TestSidecarsAreSizedInPlace(t *testing.T) {
	l := newLabelled(t, "", app("1/4Gi", "/4Gi"), podtest.Sidecar("proxy", "100m/128Mi", "2/1Gi"))
	l.usage = func(_ *kuberules.Pod, c *kuberules.Container) resource.Amounts {
		return amounts(map[string]string{"app": "100m/500Mi", "proxy": "20m/50Mi"}[c.Name])
	}
	l.lives(2*day).has("proxy", "20m/60Mi 16/60Mi").wantReason(NotApplied, "")
	l.quiet(2, func() { l.rollOut().lives(time.Hour).has("proxy", "20m/60Mi 16/60Mi") })
}

func TestPlanPreviewsLimits(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1/4Gi", "2/8Gi"))
	l.inMode(vpav1.UpdateModeOff)
	l.lives(2 * day)
	same(t, "writes in mode Off", len(l.writes), 0)
	after := l.e.Plan(&l.Snapshot, vpav1.UpdateModeInPlaceOrRecreate).Pods[0].After.Containers[0]
	same(t, "after", sizing.Size{Request: after.Request, Limit: after.Limit}, sizing.Size{Request: amounts("100m/600Mi"), Limit: amounts("/600Mi")})
}

func TestUpgradeLowersNoLimitAtOnce(t *testing.T) {
	l := newLabelled(t, "100m/1100Mi", app("100m/128Mi", "/2Gi")).usersOwn()
	l.MayResize, l.VPA.Annotations = false, annotations("require-way-back=false")
	l.lives(2*day).has("app", "100m/1.29Gi 0/20.6Gi")
	l.MayResize, l.Created, l.SetsValues = true, true, true
	l.restart()
	l.lives(5*time.Minute).has("app", "100m/1.29Gi 0/1.29Gi", "100m/1.29Gi 0/20.6Gi")
	l.lives(50*time.Minute).has("app", "100m/1.29Gi 0/1.29Gi", "100m/1.29Gi 0/20.6Gi")
	l.lives(15*time.Minute).has("app", "100m/1.29Gi 0/1.29Gi")
}

func BenchmarkSteadyPass(b *testing.B) {
	for name, created := range map[string]bool{"guaranteed": true, "ratio": false} {
		b.Run(name, func(b *testing.B) {
			l := newLabelled(b, "100m/500Mi", app("1/4Gi", "2/4Gi"))
			l.Created, l.SetsValues = created, created
			l.lives(2 * day)
			l.Room, l.Claims = &Room{}, &Claims{}
			b.ReportAllocs()
			for b.Loop() {
				l.e.Advance(&l.Snapshot)
			}
		})
	}
}

func TestLimitIsNotLoweredToWhatAPodUsesAtTheMoment(t *testing.T) {
	l := newLabelled(t, "100m/500Mi", app("1/4Gi", "/4Gi"))
	l.annotate("memory-peak-guard=false")
	l.lives(3*day).rollOut().lives(sizing.Settles(l.settings("app"))-2*time.Minute).has("app", "100m/600Mi 0/4Gi")
	l.using("100m/700Mi").lives(5*time.Minute).has("app", "100m/600Mi 0/4Gi")
	l.using("100m/500Mi").lives(2*time.Minute).has("app", "100m/600Mi 0/600Mi")
}
