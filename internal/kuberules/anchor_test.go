package kuberules_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
)

func TestAnAnchorCountsOnlyForTheLimitThatItNames(t *testing.T) {
	for value, want := range map[string]int64{
		"1024Mi for 2048Mi": 1 << 30, "1024Mi for 1500Mi": 0, "4096Mi for 2048Mi": 0, "-1Mi for 2048Mi": 0, "1Gi": 0, "": 0,
	} {
		template := &corev1.PodTemplateSpec{Spec: podtest.Pod(podtest.Container("app", "", "/2Gi")).Spec}
		template.Annotations = map[string]string{"app.rightsizer/anchor": value}
		if got := kuberules.NewTemplate(template).Containers[0].Anchor(); got != want {
			t.Errorf("%q gives %d, want %d", value, got, want)
		}
	}
}
