package load

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// CountNeighbours adds the pods of other namespaces to the load of their nodes, if they may be listed. It needs Read.
func (s *Scope) CountNeighbours(ctx context.Context) {
	if s.Namespace == "" || len(s.Cluster.Nodes()) == 0 {
		return
	}
	s.progress("Reading the pods of other namespaces")
	defer s.progress("")
	err := mirror.Mirror[*corev1.Pod]{
		Source:        mirror.BuiltIn[corev1.Pod](s.Client.CoreV1(), metav1.NamespaceAll, "pods"),
		FieldSelector: fields.OneTermNotEqualSelector("metadata.namespace", s.Namespace).String(),
		Put: func(pod *corev1.Pod) {
			if pod.Namespace != s.Namespace {
				s.Cluster.CountPod(nil, kuberules.NewPod(pod))
			}
		},
	}.List(ctx)
	s.neighboursCounted = err == nil
}

// KnowsRoom reports whether all that limits growth has been read: the nodes, all of their pods, and the quotas.
func (s *Scope) KnowsRoom() bool {
	return len(s.Cluster.Nodes()) > 0 && (s.Namespace == "" || s.neighboursCounted) && !s.unlisted["resourcequotas"]
}
