package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	vpaclient "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/client/clientset/versioned"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rightsizer/rightsizer/hack/front"
	"github.com/rightsizer/rightsizer/hack/sandbox"
)

// plane is a control plane for a fleet of one size.
type plane struct {
	*sandbox.Cluster
	size    int
	metrics *sandbox.Metrics
	fleet   []*collection
	podSize int
	vpas    vpaclient.Interface // leads to wherever the fleet is
	standIn *standIn            // nil if the fleet is in etcd
}

// origin says how the first workloads are made, of which the others are copies.
type origin struct {
	past historian
	// created makes their VPAs as --create-vpas does, in mode Off.
	created bool
	// serve, if set, gives their VPAs a status.
	serve func(context.Context, *plane) error
}

func startPlane(ctx context.Context, size int, from origin) (*plane, error) {
	cluster, err := sandbox.Start(ctx, sandbox.Options{})
	if err != nil {
		return nil, err
	}
	p := &plane{Cluster: cluster, size: size, vpas: cluster.VPA}
	if p.metrics, err = cluster.ServeMetrics(ctx); err == nil {
		p.podSize, err = createOriginals(ctx, cluster, from)
	}
	if err == nil {
		p.fleet, err = readOriginals(ctx, cluster)
	}
	if err == nil && from.serve != nil {
		err = p.takeStatuses(ctx, from.serve)
	}
	if err != nil {
		return nil, errors.Join(err, cluster.Close())
	}
	return p, nil
}

// takeStatuses keeps only what serve makes of the VPAs. A checkpoint that it saves names its target, and so would suit no copy.
func (p *plane) takeStatuses(ctx context.Context, serve func(context.Context, *plane) error) error {
	if err := serve(ctx, p); err != nil {
		return err
	}
	served, err := readOriginals(ctx, p.Cluster)
	for i, objects := range served {
		if objects.resource == vpaResource {
			p.fleet[i] = objects
		}
	}
	return err
}

// load writes the whole fleet to etcd, over whatever a recommender has made of
// it, and gives it a fresh API server.
func (p *plane) load(ctx context.Context) error {
	const batch = 100
	p.StopAPIServer()
	group, writing := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, objects := range p.fleet {
		for from, count := 0, objects.count(p.size); from < count; from += batch {
			group.Go(func() error {
				var pairs []pair
				for n := from; n < min(from+batch, count); n++ {
					pairs = append(pairs, objects.object(n))
				}
				return etcd(p.EtcdURL).put(writing, pairs)
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := p.StartAPIServer(ctx); err != nil {
		return err
	}
	return sandbox.Await(ctx, func(ctx context.Context) error {
		client := p.Kube.Discovery().RESTClient()
		errs := []error{client.Get().AbsPath("/apis/metrics.k8s.io/v1beta1").Do(ctx).Error()}
		for _, objects := range p.fleet {
			// This is refused until the server's cache of the resource is full.
			errs = append(errs,
				client.Get().AbsPath(objects.group, objects.resource).Param("resourceVersion", "0").Param("labelSelector", "absent").Do(ctx).Error())
		}
		return errors.Join(errs...)
	})
}

// serveStandIn serves the fleet from a stand-in until ctx ends, and returns the kubeconfig that leads there.
func (p *plane) serveStandIn(ctx context.Context) (kubeconfig string, err error) {
	p.standIn = newStandIn(p.fleet, p.size)
	if kubeconfig, err = front.Serve(ctx, p.Cluster, p.standIn.handler); err != nil {
		return "", err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return "", err
	}
	config.QPS = -1
	p.vpas, err = vpaclient.NewForConfig(config)
	return kubeconfig, err
}

// writes returns the recommender's writes that began within a span.
func (p *plane) writes(from, to time.Time) ([]sandbox.Request, error) {
	all, err := p.Requests(sandbox.Filter{User: sandbox.RecommenderUser, Writes: true, Since: from})
	if p.standIn != nil {
		all = append(all, p.standIn.requests()...)
	}
	var within []sandbox.Request
	for _, request := range all {
		if !request.Time.Before(from) && request.Time.Before(to) {
			within = append(within, request)
		}
	}
	return within, err
}
