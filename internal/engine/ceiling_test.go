package engine

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// cache is a closed loop whose program uses a share of any limit that it gets.
type cache struct {
	*closedLoop
	pod     *corev1.Pod // as its template has it
	share   float64
	started time.Time
	highest sizing.Size // that has been published or patched
}

func newCache(t *testing.T, request, limit string, share float64) *cache {
	c := &cache{closedLoop: newClosedLoop(t, app("100m/"+request, "/"+limit)), share: share}
	c.MayResize = false
	c.pod = podtest.Pod(app("100m/"+request, "/"+limit))
	return c.rollOut()
}

func (c *cache) rollOut() *cache {
	c.run(c.pod)
	c.started = c.Now
	return c
}

func (c *cache) withVolume(size string) *cache {
	dir := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(apiresource.MustParse(size))}
	c.pod.Spec.Volumes = []corev1.Volume{{Name: "shm", VolumeSource: corev1.VolumeSource{EmptyDir: dir}}}
	c.pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "shm", MountPath: "/dev/shm"}}
	return c.rollOut()
}

// fills samples a container five minutes after its start, and then every two hours.
func (c *cache) fills(d time.Duration) *cache {
	for end := c.Now.Add(d); c.Now.Before(end); {
		span := 2 * time.Hour
		if c.Now.Equal(c.started) {
			span = 5 * time.Minute
		}
		c.Now = c.Now.Add(span)
		now := c.container()
		c.e.AddSample("app", sizing.Sample{
			Time: c.Now, Span: span, CPU: 0.1, Memory: c.share * float64(now.ActualLimit.Memory),
			Request: now.ActualRequest, Limit: now.ActualLimit, Started: c.started, Replica: 1,
		})
		c.step()
		c.highest.Request = c.highest.Request.Max(c.result.Status[0].Target)
		c.highest.Limit = c.highest.Limit.Max(c.container().ActualLimit)
	}
	return c
}

func (c *cache) reset() {
	c.VPA.Annotations[settings.ResetAnnotation] = settings.Reset{Until: c.Now.Unix()}.String()
	c.e.Configure(c.VPA)
	c.e.Track(&c.Snapshot)
}

func (c *cache) loseCheckpoint() {
	c.e = New(c.e.options, c.VPA)
	c.e.Resume(c.result.Status, &c.Snapshot)
}

func (c *cache) recreateVPA() {
	c.result.Status = nil
	c.loseCheckpoint()
}

// patch commits what the command patch would write, and returns its notes.
func (c *cache) patch() (notes string) {
	manifest := c.e.Manifest(&c.Snapshot, false).Lasting()
	request, limit := manifest.Resize(c.Template.Container("app"))
	c.pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: request.List(), Limits: limit.List()}
	if anchor := manifest.Containers[0].Anchor; anchor > 0 && limit.Memory > anchor {
		key, value := kuberules.AnchorAnnotation("app", anchor, limit.Memory)
		c.pod.Annotations = map[string]string{key: value}
	}
	c.highest.Request = c.highest.Request.Max(request)
	c.rollOut()
	return strings.Join(manifest.Containers[0].Differences, " ")
}

func TestMemoryVolumeDoesNotLiftTheCeiling(t *testing.T) {
	c := newCache(t, "1Gi", "1Gi", 0.95).withVolume("64Mi").fills(10 * day)
	same(t, "the highest target", c.highest.Request.Memory, 2048*mi)
}

func TestPatchLeavesRoomForAMemoryVolume(t *testing.T) {
	c := newCache(t, "256Mi", "", 0).withVolume("1Gi")
	c.uses(200*mi, 2*day)
	c.patch()
	same(t, "the limit", c.container().Limit.Memory, (240+1024)*mi)
}

func TestCeilingStaysWhenHistoryIsForgotten(t *testing.T) {
	for name, forget := range map[string]func(*cache){"reset": (*cache).reset, "lost": (*cache).loseCheckpoint, "recreated": (*cache).recreateVPA} {
		c := newCache(t, "1Gi", "1Gi", 0.95)
		c.annotate()
		for range 3 {
			forget(c.fills(3 * day))
		}
		same(t, name, c.fills(3*day).highest.Request.Memory, 2048*mi)
	}
}

func TestWeeklyPatchesStopAtTheCeiling(t *testing.T) {
	for _, between := range []string{"restart", "lose", "recreate"} {
		c := newCache(t, "1Gi", "1Gi", 0.95)
		c.inMode(vpav1.UpdateModeOff)
		var notes string
		for range 12 {
			notes = c.fills(7 * day).patch()
			c.undergo(between)
		}
		same(t, "the highest size, with "+between, c.highest.Request.Memory, 2048*mi)
		wantPhrase(t, notes, "its usage may only be following its limit")

		c.pod.Spec.Containers[0] = app("100m/3Gi", "/3Gi")
		c.rollOut().fills(7 * day).patch()
		same(t, "once its owner has raised it", c.container().Limit.Memory, 3503*mi)
	}
}

// Without a kill the documented multiples are 2 for a request, and 16 for a limit that keeps its ratio.
func TestPublishedSizeStaysUnderTheCeiling(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 19))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		c := newCache(t, pick("1Gi", "1Gi", "256Mi", "64Mi"), "1Gi", 0.86+0.13*random.Float64())
		c.pod.Spec.Containers[0].Env = []corev1.EnvVar{{
			Name: "JAVA_TOOL_OPTIONS", Value: pick("", "", "-XX:MaxRAMPercentage=75", "-Xmx700m", "-Xms200m"),
		}}
		c.withVolume(pick("0", "64Mi", "1Gi"))
		c.annotate(
			pick("warm-up=1h", "never-shrink=true", "max-shrink-per-day=0.1", "pin=current", "round-memory-bytes=134217728"),
			pick("memory-margin-fraction=0.2", "memory-margin-fraction=0.5", "memory-peak-margin-fraction=0.9"),
		)
		declared := c.container()
		anchor := max(1024*mi, declared.Runtime.Footprint()+declared.MemoryVolumes)
		var story []string
		for range 12 {
			c.fills(time.Duration(1+random.IntN(4)) * day)
			if !(resource.Amounts{CPU: 1000, Memory: 2 * anchor}).Covers(c.highest.Request) || c.highest.Limit.Memory > 16*anchor {
				t.Fatalf("seed %d: %+v after %v, with an anchor of %dMi", seed, c.highest, story, anchor/mi)
			}
			event := pick("reset", "lose", "recreate", "restart", "patch", "patch", "Off", "Recreate", "InPlaceOrRecreate")
			story = append(story, event)
			c.undergo(event)
		}
	}
}

func (c *cache) undergo(event string) {
	switch event {
	case "reset":
		c.reset()
	case "lose":
		c.loseCheckpoint()
	case "recreate":
		c.recreateVPA()
	case "restart":
		c.restart()
		c.started = c.Now
	case "patch":
		c.patch()
	default:
		c.inMode(vpav1.UpdateMode(event))
	}
}
