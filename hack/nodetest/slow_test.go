package nodetest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/hack/node"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
)

const (
	// warmUp is also how long a container runs before its limit is lowered, and how long a trial lasts.
	warmUp = 90 * time.Second
	// streamRate is in MiB a second.
	streamRate = 8
	// An operation may end at mostCost times what it began with. fewReads counts as none, which is where a cached database begins.
	mostCost, fewReads = 1.5, 0.01
)

// realProgram is a workload that gets slow, or might, before it fails.
type realProgram struct {
	name      string
	container corev1.Container
	mode      vpav1.UpdateMode
	edits     []edit
	// fails says that it crashes under its target, so that a rollback keeps its template's request for some hours.
	fails bool
	// disturb is what happens to it once it has been sized.
	disturb func(*fixture, *corev1.Pod)
}

func TestRealProgramsKeepTheirSpeed(t *testing.T) {
	for _, image := range []node.Image{postgresImage, catalogImage} {
		archive, err := image.Build(t.Context())
		noError(t, err)
		noError(t, shared.Import(t.Context(), archive))
	}
	noError(t, shared.StartPrometheus(t.Context(), 20*time.Second))

	const inPlace = vpav1.UpdateModeInPlaceOrRecreate
	postgres := node.Container("app", postgresImage.Name, "1Gi", "serve")
	catalog := node.Container("app", catalogImage.Name, "1Gi")
	database := realProgram{name: "postgres", container: postgres, mode: inPlace, edits: []edit{withDatabase, guaranteed}, disturb: replacePod}
	t.Run("ClassicLRU", func(t *testing.T) {
		keepTheirSpeed(t, "n", database,
			realProgram{name: "jvm-that-fails", container: catalog, mode: inPlace, edits: []edit{guaranteed}, fails: true, disturb: restartContainer},
			realProgram{name: "streamer", container: streamer(), mode: inPlace, edits: []edit{guaranteed}, disturb: replacePod})
	})
	// Here the working set hides the cache. Under a user's own VPA a new pod gets the lower limit at admission, where no kubelet refuses it.
	t.Run("MultiGenerationalLRU", func(t *testing.T) {
		keepTheirSpeed(t, "y", database,
			realProgram{name: "jvm", container: catalog, mode: inPlace, edits: []edit{guaranteed, heapBarelyFits}, disturb: restartContainer},
			realProgram{name: "postgres-ratio", container: postgres, mode: inPlace, edits: []edit{withDatabase}, disturb: replacePod},
			realProgram{name: "postgres-recreated", container: postgres, mode: vpav1.UpdateModeRecreate, edits: []edit{withDatabase}, disturb: replacePod})
	})
}

// keepTheirSpeed has rightsizer size programs side by side, with the multi-generational LRU on ("y") or off ("n").
func keepTheirSpeed(t *testing.T, multiGenerational string, programs ...realProgram) {
	t.Helper()
	const lruSwitch = "/sys/kernel/mm/lru_gen/enabled"
	was, err := shared.Shell(t.Context(), fmt.Sprintf("cat %[1]s && echo %[2]s >%[1]s", lruSwitch, multiGenerational))
	noError(t, err)
	t.Cleanup(func() {
		_, err := shared.Shell(context.Background(), fmt.Sprintf("echo %s >%s", strings.TrimSpace(was), lruSwitch))
		noError(t, err)
	})

	f := newSerialFixture(t)
	f.allowResizes()
	f.allowEviction()
	f.create(node.Deployment(yardstick, streamer()))
	for _, p := range programs {
		f.deploy(p.name, p.mode, p.container, p.edits...)
	}
	for _, p := range programs {
		f.count(p.name)
	}
	f.awaitOperations(yardstick, f.count(yardstick).operations+measuredOperations/2) // the code that they run is compiled by then
	before := make([]cost, len(programs))
	f.sideBySide(programs, "Before", func(f *fixture, i int) { before[i] = f.measure(programs[i].name) })

	f.recommender(fmt.Sprint("--warm-up=", warmUp), "--prometheus-address="+node.PrometheusURL, "--history-length=1m", "--history-resolution=1m")
	f.updater()
	f.sideBySide(programs, "Sized", func(f *fixture, i int) { f.keepsItsSpeed(programs[i], before[i]) })
	for _, event := range f.events() {
		if strings.Contains(event, "VerticalPodAutoscaler/") || strings.Contains(event, " Resized ") {
			t.Log(event)
		}
	}
}

// sideBySide runs a subtest for each program, all at once.
func (f *fixture) sideBySide(programs []realProgram, step string, do func(f *fixture, program int)) {
	var all sync.WaitGroup
	for i, p := range programs {
		all.Go(func() {
			f.t.Run(step+"-"+p.name, func(t *testing.T) { do(&fixture{t: t, namespace: f.namespace}, i) })
		})
	}
	all.Wait()
}

func (f *fixture) keepsItsSpeed(p realProgram, before cost) {
	f.t.Helper()
	declared := p.container.Resources.Limits.Memory().Value()
	if p.container.Image == postgresImage.Name && before.diskReads > fewReads {
		f.t.Fatalf("the database should begin in its cache, and an operation takes %s", before)
	}
	f.awaitPod(p.name, func(pod *corev1.Pod) bool { return memoryRequest(pod) < declared })
	p.disturb(f, f.awaitRest(p.name, warmUp+30*time.Second))

	// In this time it settles, and a trial is judged.
	pod := f.awaitRest(p.name, 2*warmUp+30*time.Second)
	after := f.measure(p.name)
	_, cgroups := f.running(p.name)
	f.t.Logf("An operation took %s, and takes %s. It requests %dMi of its template's %dMi, and has %s.\n%s",
		before, after, memoryRequest(pod)/sim.Mi, declared/sim.Mi, cgroups, find(f.conditions(p.name), "RolledBack="))
	if after.cpu > mostCost*before.cpu || after.diskReads > mostCost*max(before.diskReads, fewReads) {
		f.t.Errorf("an operation should cost at most %v times what it did", mostCost)
	}
	const cgroupRefresh = sim.Mi
	if memoryRequest(pod) >= declared && !p.fails || cgroups.Max > declared+cgroupRefresh {
		f.t.Error("it should request less than its template, and have no higher limit")
	}
}

// awaitRest waits until one run of a workload's container has had the same limit for a time. That is counted in samples,
// of which a busy guest misses some.
func (f *fixture) awaitRest(workload string, lasts time.Duration) (pod *corev1.Pod) {
	f.t.Helper()
	const sampleInterval = 15 * time.Second
	var last string
	samples := map[string]bool{}
	f.eventually(func(ctx context.Context) error {
		var cgroups node.Cgroups
		pod, cgroups = f.running(workload)
		state := fmt.Sprintf("Pod %s has %d restarts and a limit of %dMi.", pod.Name, restarts(pod), cgroups.Max/sim.Mi)
		if state != last {
			last = state
			clear(samples)
			f.t.Logf("%s %s It requests %dMi.", time.Now().Format(time.TimeOnly), state, memoryRequest(pod)/sim.Mi)
		}
		answer, err := shared.Kube.Discovery().RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/namespaces", f.namespace, "pods", pod.Name).
			SetHeader("Accept", "application/json").DoRaw(ctx)
		if err != nil {
			return err
		}
		var sample struct{ Timestamp string }
		if err := json.Unmarshal(answer, &sample); err != nil {
			return err
		}
		samples[sample.Timestamp] = true
		if time.Duration(len(samples))*sampleInterval < lasts {
			return fmt.Errorf("%s has not come to rest", workload)
		}
		return nil
	})
	return pod
}

func memoryRequest(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Memory().Value()
}

// streamer reads a file that is larger than its limit, round and round.
func streamer() corev1.Container {
	return node.Script("app", "256Mi", "write=/data/file:600", fmt.Sprint("stream=/data/file:", streamRate))
}

func guaranteed(_ *appsv1.Deployment, vpa *vpav1.VerticalPodAutoscaler) {
	vpa.Annotations = map[string]string{"rightsizer/limits": "guaranteed"}
	vpa.Spec.ResourcePolicy.ContainerPolicies[0].ControlledValues = new(vpav1.ContainerControlledValuesRequestsOnly)
}

// heapBarelyFits keeps a limit under which the JVM starts, and then does little but collect. Under its target it fails to start.
func heapBarelyFits(_ *appsv1.Deployment, vpa *vpav1.VerticalPodAutoscaler) {
	vpa.Spec.ResourcePolicy.ContainerPolicies[0].MinAllowed = sim.Resources("memory=220Mi")
}

// withDatabase gives each pod a copy of the database that is not in the file cache.
func withDatabase(d *appsv1.Deployment, _ *vpav1.VerticalPodAutoscaler) {
	pod := &d.Spec.Template.Spec
	pod.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(nobody))}
	pod.InitContainers = []corev1.Container{node.Container("copy", postgresImage.Name, "256Mi", "copy")}
	data := []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	pod.InitContainers[0].VolumeMounts, pod.Containers[0].VolumeMounts = data, data
}

func replacePod(f *fixture, pod *corev1.Pod) {
	f.t.Helper()
	f.kubectl("delete", "pod", pod.Name, "--wait=false")
}

func restartContainer(f *fixture, pod *corev1.Pod) {
	f.t.Helper()
	noError(f.t, shared.Terminate(f.t.Context(), pod))
}
