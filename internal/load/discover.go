package load

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// service is a Service that looks like a Prometheus.
type service struct {
	name string // namespace/name
	url  string // through the API server's proxy
	rank int    // of the selector that found it
}

// findPrometheus returns the Services that carry a well-known Prometheus label, likeliest first.
func (r *Reader) findPrometheus(ctx context.Context) ([]service, error) {
	known := []labels.Set{
		{"app": "kube-prometheus-stack-prometheus"},
		{"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/component": "server"},     // the community chart
		{"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/component": "prometheus"}, // kube-prometheus
		{"app": "prometheus", "component": "server"},
		{"app": "prometheus-server"},
		{"app": "rancher-monitoring-prometheus"},
		{"app": "prometheus-operator-prometheus"},
		{"operated-prometheus": "true"},
		{"app.kubernetes.io/name": "thanos-query"},
		{"app.kubernetes.io/name": "thanos", "app.kubernetes.io/component": "query"},
		{"app.kubernetes.io/name": "vmsingle"},
		{"app.kubernetes.io/name": "victoria-metrics-single"},
		{"app.kubernetes.io/name": "prometheus"},
		{"app": "prometheus"},
	}
	services, err := List[corev1.Service](ctx, r.Client.CoreV1(), metav1.NamespaceAll, "services")
	var found []service
	for _, s := range services {
		rank := slices.IndexFunc(known, func(set labels.Set) bool { return set.AsSelector().Matches(labels.Set(s.Labels)) })
		if rank < 0 || len(s.Spec.Ports) == 0 {
			continue
		}
		port := s.Spec.Ports[max(0, slices.IndexFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
			return p.Port == 9090 || slices.Contains([]string{"web", "http-web", "http"}, p.Name)
		}))]
		target := fmt.Sprintf("%s:%d", s.Name, port.Port)
		if strings.HasPrefix(port.Name, "https") || port.Port == 443 {
			target = "https:" + target
		}
		proxy := r.Client.CoreV1().RESTClient().Get().Namespace(s.Namespace).Resource("services").Name(target).SubResource("proxy").URL()
		address := url.URL{Scheme: proxy.Scheme, Host: proxy.Host, Path: proxy.Path}
		found = append(found, service{name: s.Namespace + "/" + s.Name, url: address.String(), rank: rank})
	}
	slices.SortStableFunc(found, func(a, b service) int { return cmp.Compare(a.rank, b.rank) })
	return found, err
}
