package engine

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
)

func TestPodLevelRequestBindsOnlyIfANewPodWouldHaveIt(t *testing.T) {
	// The pods run with a pod-level request of 300Mi and a limit of 4Gi. The template states the given values.
	running := func(version, request, limit, usage string) *fixture {
		pod := podtest.Pod(app("100m/300Mi", ""))
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: podtest.List("100m/300Mi"), Limits: podtest.List("/4Gi")}
		s := newFixture(t).run(pod)
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: podtest.List(request), Limits: podtest.List(limit)}
		s.Template = kuberules.NewTemplate(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
		s.Cluster.SetServer(version, true)
		return s.use("app", usage)
	}
	running("v1.37.1", "", "/4Gi", "100m/1080Mi").wantTargets("100m/1080Mi").want(InPlaceReady, "False", "PodLevelResources")
	running("v1.37.1", "/300Mi", "/4Gi", "100m/200Mi").wantTargets("100m/200Mi").want(InPlaceReady, "True", "InPlace")
	running("v1.37.1", "", "/4Gi", "100m/5Gi").wantTargets("100m/4Gi").want(Capped, "True", "PodResources")
	running("v1.37.1", "", "/4Gi", "100m/3Gi").withoutSurge().node("4/2Gi").wantTargets("100m/2Gi").want(Capped, "True", "NodeSize")
	running("v1.37.1", "/300Mi", "/4Gi", "100m/1080Mi").wantTargets("100m/300Mi").want(Capped, "True", "PodResources")
	running("v1.37.1", "", "", "100m/1080Mi").wantTargets("100m/300Mi").want(Capped, "True", "PodResources")
	running("v1.36.7", "", "/4Gi", "100m/1080Mi").wantTargets("100m/300Mi").want(Capped, "True", "PodResources")
}
