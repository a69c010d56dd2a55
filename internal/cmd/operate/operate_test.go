package operate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/transport"

	"github.com/rightsizer/rightsizer/internal/cluster/kube/kubetest"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/settings"
)

var pause, undo, resume = Pin(settings.PinCurrent), Pin(settings.PinDeclared), Pin(settings.PinNone)

// fixture has no recommender, and its user may not resize pods. Its usage is simulated.
type fixture struct {
	*kubetest.Server
	t       *testing.T
	options Options
	out     string // of the last run
	lines   int
	// intercept, if set, stands between a command and the server.
	intercept transport.WrapperFunc
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Server: kubetest.New(t), t: t, options: Options{Progress: func(string) {}}}
	f.refuse(func(path, _ string) int {
		if strings.HasSuffix(path, "/resize") {
			return http.StatusForbidden
		}
		return 0
	})
	return f
}

// withoutVPA adds a Deployment that declares 1 CPU and 4Gi, and whose pods run with 500m and 600Mi.
func (f *fixture) withoutVPA(name string, replicas int32) *kubetest.Workload {
	w := f.Deploy(kuberules.Deployment, name, replicas, podtest.Container("app", "1/4Gi", "/4Gi"))
	for _, pod := range w.Pods {
		pod.Spec.Containers = []corev1.Container{podtest.Container("app", "500m/600Mi", "/600Mi")}
		pod.Annotations = map[string]string{"vpaInPlaceUpdated": "true"}
		f.Put(pod)
	}
	return w
}

// shrunk is withoutVPA with a VPA and its history.
func (f *fixture) shrunk(name string, replicas int32, mode vpav1.UpdateMode, edits ...func(*vpav1.VerticalPodAutoscaler)) *vpav1.VerticalPodAutoscaler {
	w := f.withoutVPA(name, replicas)
	vpa := w.VPA(mode, append(edits, func(vpa *vpav1.VerticalPodAutoscaler) {
		vpa.Status.Conditions = append(vpa.Status.Conditions, vpav1.VerticalPodAutoscalerCondition{Type: vpav1.RecommendationProvided, Status: "True"})
	})...)
	f.Put(kubetest.Checkpoint(f.t, vpa, kubetest.History{Cores: 0.5, Memory: 500}))
	return vpa
}

func annotated(annotations map[string]string) func(*vpav1.VerticalPodAutoscaler) {
	return func(vpa *vpav1.VerticalPodAutoscaler) { vpa.Annotations = annotations }
}

// run checks the error, which is empty for none, and parts of the output.
func (f *fixture) run(action Action, args, wantErr string, wants ...string) {
	f.t.Helper()
	q, err := load.Parse(strings.Fields(args), kubetest.Namespace)
	if err != nil {
		f.t.Fatal(err)
	}
	var out strings.Builder
	config := f.Config()
	config.Wrap(f.intercept)
	q.WithoutVPA = action.JudgesPods()
	s, err := load.Select(f.t.Context(), config, q)
	if err == nil {
		err = Run(f.t.Context(), s, action, f.options, &out)
	}
	if (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) {
		f.t.Errorf("got the error %v, want %q", err, wantErr)
	}
	f.lines = strings.Count(out.String(), "\n")
	f.out = strings.Join(strings.Fields(out.String()), " ")
	for _, want := range wants {
		if !strings.Contains(f.out, want) {
			f.t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}

func (f *fixture) wantAnnotations(vpa *vpav1.VerticalPodAutoscaler, want map[string]string) {
	f.t.Helper()
	if diff := cmp.Diff(want, kubetest.Get(f.Server, vpa).Annotations, cmpopts.EquateEmpty()); diff != "" {
		f.t.Errorf("%s (-want +got):\n%s", vpa.Name, diff)
	}
}

func pin(value string) map[string]string { return map[string]string{"rightsizer/pin": value} }

func TestPauseUndoAndResumeSetAndClearThePin(t *testing.T) {
	f := newFixture(t)
	web := f.shrunk("web", 2, vpav1.UpdateModeInPlaceOrRecreate, annotated(map[string]string{"app.rightsizer/pin": "none", "team": "a"}))
	f.run(pause, "deploy/web", "", "Paused shop/Deployment/web.")
	f.wantAnnotations(web, map[string]string{"team": "a", "rightsizer/pin": "current"})
	f.run(pause, "deploy/web", "", "Already paused: shop/Deployment/web.")
	f.run(undo, "deploy/web", "", "2 resized in place", "cpu 500m to 1, memory 600Mi to 4Gi")
	f.wantAnnotations(web, map[string]string{"team": "a", "rightsizer/pin": "declared"})
	f.run(resume, "deploy/web", "", "Resumed shop/Deployment/web.")
	f.wantAnnotations(web, map[string]string{"team": "a"})
}

func TestAnUndoOutlastsAPauseAndItsResume(t *testing.T) {
	for _, args := range []string{"", "deploy/web"} {
		f := newFixture(t)
		web := f.shrunk("web", 2, vpav1.UpdateModeRecreate, annotated(pin("declared")))
		f.run(pause, args, "", "Left undone: shop/Deployment/web.")
		f.run(resume, args, "", "Left undone, until another resume: shop/Deployment/web.")
		f.wantAnnotations(web, pin("declared"))
		f.run(resume, args, "", "Resumed shop/Deployment/web.")
		f.wantAnnotations(web, nil)
	}
}

func TestResumingAPausedNamespaceKeepsALaterUndo(t *testing.T) {
	f := newFixture(t)
	api, web := f.shrunk("api", 2, vpav1.UpdateModeRecreate), f.shrunk("web", 2, vpav1.UpdateModeRecreate)
	f.run(pause, "", "")
	f.run(undo, "web", "")
	f.run(resume, "", "", "Resumed shop/Deployment/api.")
	f.wantAnnotations(api, nil)
	f.wantAnnotations(web, pin("declared"))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

// refuse answers the patches for which it returns a status other than 0.
func (f *fixture) refuse(status func(path, patch string) int) {
	f.intercept = func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodPatch {
				return next.RoundTrip(request)
			}
			body, _ := request.GetBody()
			patch, _ := io.ReadAll(body)
			answer := httptest.NewRecorder()
			if answer.Code = status(request.URL.Path, string(patch)); answer.Code == 0 {
				return next.RoundTrip(request)
			}
			return answer.Result(), nil
		})
	}
}

func TestAPauseDoesNotOverwriteAnUndoThatItHasNotSeen(t *testing.T) {
	f := newFixture(t)
	web := f.shrunk("web", 2, vpav1.UpdateModeRecreate, func(vpa *vpav1.VerticalPodAutoscaler) { vpa.ResourceVersion = "1" })
	f.refuse(func(_, patch string) int {
		web.ResourceVersion, web.Annotations = "2", pin("declared")
		f.Put(web)
		if strings.Contains(patch, `"resourceVersion":"1"`) {
			return http.StatusConflict
		}
		return 0
	})
	f.run(pause, "", "", "Left undone: shop/Deployment/web.")
	f.wantAnnotations(web, pin("declared"))
}

func TestADryRunWritesNothing(t *testing.T) {
	f := newFixture(t)
	f.shrunk("web", 2, vpav1.UpdateModeRecreate)
	f.shrunk("db", 1, vpav1.UpdateModeOff)
	f.refuse(func(path, _ string) int {
		t.Error("a dry run has patched", path)
		return 0
	})
	f.options.DryRun = true
	f.run(undo, "", "", "Would pin 2 VPAs", "2 evicted", "resizes 1 pod", "nothing was changed")
	f.run(Reset(settings.Reset{Until: time.Now().Unix()}), "", "", "Would reset 2 VPAs")
}

func TestADryRunOfUndoSaysWhetherItAllFits(t *testing.T) {
	f := newFixture(t)
	f.shrunk("web", 2, vpav1.UpdateModeInPlaceOrRecreate)
	f.options.DryRun = true
	f.run(undo, "web", "", "Whether it all fits is unknown")
	f.Nodes("8/8Gi", "8/8Gi")
	f.run(undo, "web", "", "It all fits")

	f.Put(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "neighbour"},
		Spec:       corev1.PodSpec{NodeName: "node-1", Containers: []corev1.Container{podtest.Container("app", "1/6Gi", "")}},
	})
	f.run(undo, "web", "", "It does not all fit on node-1: memory 2Gi too little.")
	f.Quota("6Gi")
	f.run(undo, "web", "", "It does not all fit the ResourceQuota shop/memory.")
}

func TestUndoLeavesThePodsOfAVPAThatItCouldNotPin(t *testing.T) {
	f := newFixture(t)
	f.shrunk("web", 2, vpav1.UpdateModeInPlaceOrRecreate)
	f.refuse(func(path, _ string) int {
		if strings.HasSuffix(path, "/resize") {
			t.Error("the updater would shrink it again:", path)
		}
		return http.StatusForbidden
	})
	f.run(undo, "", "1 object could not be changed", "The pods of 1 workload are not restored")
}

func TestUndoWaitsAlsoForOneWhoMayNotListEveryController(t *testing.T) {
	f := newFixture(t)
	web := f.withoutVPA("web", 1)
	f.Forbid("cronjobs")
	f.refuse(func(string, string) int {
		web.Pods[0].Spec.Containers = []corev1.Container{podtest.Container("app", "1/4Gi", "/4Gi")}
		f.Put(web.Pods[0])
		return 0
	})
	f.options.WaitForPods, f.options.Timeout = true, time.Minute
	f.run(undo, "deploy/web", "", "No pod is below its declared size.")
}

func TestUndoGoesByThePodsOfAWorkloadWithoutAVPA(t *testing.T) {
	f := newFixture(t)
	f.withoutVPA("web", 2)
	rolling := f.Deploy(kuberules.Deployment, "rolling", 1, podtest.Container("app", "1/4Gi", "/4Gi")).Pods[0]
	rolling.Spec.Containers = []corev1.Container{podtest.Container("app", "1/1Gi", "/1Gi")} // of an earlier template
	f.Put(rolling)
	f.options.WaitForPods = true
	for _, args := range []string{"", "deploy/web", "web", "pod/web-5d8f9c7b6-0"} {
		f.run(undo, args, "the pods of 1 workload are not restored", "resizes 2 pods", "Warning: shop/Deployment/web:", "no VPA applies a size")
	}
	f.run(undo, "deploy/rolling", "", "No pod is below its declared size.")
	f.run(undo, "deploy/api", "does not exist")
}

func TestResetNamesABadValueOnTheNamespace(t *testing.T) {
	f := newFixture(t)
	f.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: kubetest.Namespace, Annotations: map[string]string{"rightsizer/reset": "2206-01-31T09:30:00Z"},
	}})
	f.shrunk("web", 2, vpav1.UpdateModeRecreate)
	f.run(Reset(settings.Reset{Until: time.Now().Unix()}), "web", "", "forgets 47.8h of usage", "on namespace shop", "2206-01-31T09:30:00Z")
}

func TestUndoNamesThePodsThatWillNotBeRestored(t *testing.T) {
	check := func(name string, replicas int32, mode vpav1.UpdateMode, want string, edits ...func(*vpav1.VerticalPodAutoscaler)) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.shrunk("web", replicas, mode, edits...)
			f.run(undo, "web", "", "Pods stay below their declared size", want, "The pods of 1 workload are not restored")
			f.options.WaitForPods = true
			f.run(undo, "web", "the pods of 1 workload are not restored")
		})
	}
	check("mode Off", 2, vpav1.UpdateModeOff, "mode Off changes no running pod, and you may not resize them")
	check("mode Initial", 2, vpav1.UpdateModeInitial, "mode Initial changes no running pod, and you may not resize them")
	check("a single replica", 1, vpav1.UpdateModeInPlaceOrRecreate, "kubectl -n shop rollout restart deployment/web")
	check("maxAllowed", 2, vpav1.UpdateModeInPlaceOrRecreate, "the memory target of container app is 1Gi", func(vpa *vpav1.VerticalPodAutoscaler) {
		vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{
			ContainerPolicies: []vpav1.ContainerResourcePolicy{{ContainerName: "*", MaxAllowed: podtest.List("/1Gi")}},
		}
	})
	check("a resource that is not controlled", 2, vpav1.UpdateModeInPlaceOrRecreate, "the updater does not restore all of it, and you may not resize them", func(vpa *vpav1.VerticalPodAutoscaler) {
		vpa.Spec.ResourcePolicy = &vpav1.PodResourcePolicy{
			ContainerPolicies: []vpav1.ContainerResourcePolicy{{ContainerName: "*", ControlledResources: &[]corev1.ResourceName{"memory"}}},
		}
	})
}

func TestAPodWithItsRequestButNotItsLimitIsNotRestored(t *testing.T) {
	f := newFixture(t)
	f.shrunk("web", 2, vpav1.UpdateModeInPlaceOrRecreate)
	web := kubetest.Get(f.Server, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: kubetest.Namespace, Name: "web"}})
	web.Spec.Template.Spec.Containers[0] = podtest.Container("app", "100m/128Mi", "/2Gi")
	f.Put(web)
	f.run(undo, "web", "", "limit: memory 600Mi to 2Gi", "2 resized in place", "The pods of 1 workload are not restored")
	if strings.Contains(f.out, "stay below") {
		t.Error(f.out)
	}
}

func TestWithoutARecommenderNothingIsClaimed(t *testing.T) {
	f := newFixture(t)
	f.shrunk("web", 2, vpav1.UpdateModeInPlaceOrRecreate)
	for _, action := range []Action{pause, undo, Reset(settings.Reset{Until: time.Now().Unix()})} {
		f.run(action, "web", "", "Warning: No recommender has acted on shop/Deployment/web within 0s")
	}
}

func TestResumeSaysWhichPinStays(t *testing.T) {
	f := newFixture(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: kubetest.Namespace, Annotations: pin("current")}}
	f.Put(namespace)
	web := f.shrunk("web", 2, vpav1.UpdateModeInPlaceOrRecreate, annotated(pin("current")))
	f.run(resume, "web", "another pin is in force for 1 VPA",
		"The annotation rightsizer/pin on namespace shop still pins it at its current size", "kubectl -n shop annotate vpa web rightsizer/pin=none")

	f.options.DryRun = true
	f.run(resume, "", "", "Would resume namespace shop.")
	f.options.DryRun = false
	f.run(resume, "", "", "Resumed namespace shop.", "This is in force for 1 of 1 VPA.")
	if left := kubetest.Get(f.Server, namespace).Annotations; len(left) > 0 {
		t.Errorf("the namespace has %v", left)
	}

	f.Put(kubetest.Checkpoint(t, web, kubetest.History{Cores: 0.5, Memory: 500, Flags: engine.Flags{Sizing: map[string]string{"pin": "current"}}}))
	f.run(resume, "", "another pin is in force", "The recommender's flag --pin")
}

func TestTheUndoOfAFleetFitsOneScreen(t *testing.T) {
	f := newFixture(t)
	modes := []vpav1.UpdateMode{vpav1.UpdateModeOff, vpav1.UpdateModeInitial, vpav1.UpdateModeRecreate, vpav1.UpdateModeInPlaceOrRecreate}
	for i := range 80 {
		f.shrunk(fmt.Sprint("web-", i), int32(1+i%3), modes[i%len(modes)])
	}
	f.options.DryRun, f.options.Top = true, 10
	f.run(undo, "", "", "80 VPAs", "and 70 more")
	if f.lines > 50 {
		t.Errorf("got %d lines: %s", f.lines, f.out)
	}
}

func TestOneBadObjectStopsNoOther(t *testing.T) {
	f := newFixture(t)
	web := f.shrunk("web", 2, vpav1.UpdateModeInPlaceOrRecreate)
	f.run(pause, "deploy api web", `Deployment "api" in namespace "shop" does not exist`)
	f.wantAnnotations(web, pin("current"))

	f.PutYAML(`{kind: VerticalPodAutoscaler, metadata: {namespace: shop, name: bad}, spec: {updatePolicy: {minReplicas: many}}}`)
	f.run(undo, "", "", "Pinned 2 VPAs", "shop/bad: No recommender acts on the VPA until it is fixed")
	f.wantAnnotations(web, pin("declared"))
}

func TestUndoClaimsNothingOfPodsThatItMayNotRead(t *testing.T) {
	f := newFixture(t)
	web := f.shrunk("web", 2, vpav1.UpdateModeInPlaceOrRecreate)
	f.Forbid("pods", "verticalpodautoscalercheckpoints")
	f.options.WaitForPods = true
	f.run(undo, "deployment/web", "not restored", "you may not list them: pods", "The sizes are unknown")
	f.wantAnnotations(web, pin("declared"))
}
