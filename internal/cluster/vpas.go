package cluster

import (
	"context"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	vpaclient "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/client/clientset/versioned/typed/autoscaling.k8s.io/v1"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
)

// ListVPAs visits the VPAs of one namespace, or of all if it is empty. One that
// cannot be decoded comes with an error, and only its metadata is sure to be there.
func ListVPAs(ctx context.Context, config *rest.Config, namespace string, visit func(*vpav1.VerticalPodAutoscaler, error)) error {
	const resource = "verticalpodautoscalers"
	client, err := vpaclient.NewForConfig(config)
	if err != nil {
		return err
	}
	return mirror.Mirror[mirror.Decoded[*vpav1.VerticalPodAutoscaler]]{
		Source: mirror.Custom[vpav1.VerticalPodAutoscaler](client.RESTClient(), namespace, resource),
		Put: func(object mirror.Decoded[*vpav1.VerticalPodAutoscaler]) {
			visit(object.Value, object.Err)
		},
	}.List(ctx)
}
