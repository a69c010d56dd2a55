// Package e2e drives the built binary against a real control plane.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/hack/sandbox/sim"
	"github.com/rightsizer/rightsizer/internal/programtest"
)

// world is a control plane with its simulated parts and one node that has room for everything.
type world struct {
	cluster   *sandbox.Cluster
	metrics   *sandbox.Metrics
	simulator *sim.Simulator
	stop      context.CancelFunc
}

const sharedNode = "shared"

func startWorld(options sandbox.Options) (_ *world, err error) {
	ctx, stop := context.WithCancel(context.Background())
	w := &world{stop: stop}
	defer func() {
		if err != nil {
			err = errors.Join(err, w.close())
		}
	}()
	if w.cluster, err = sandbox.Start(ctx, options); err != nil {
		return nil, err
	}
	if w.metrics, err = w.cluster.ServeMetrics(ctx); err != nil {
		return nil, err
	}
	if err = w.cluster.Create(ctx, sim.Node(sharedNode, "cpu=1000 memory=4Ti pods=10000")); err != nil {
		return nil, err
	}
	w.simulator, err = sim.Start(ctx, w.cluster.Kube, w.metrics)
	return w, err
}

func (w *world) close() error {
	w.stop()
	if w.cluster == nil {
		return nil
	}
	return w.cluster.Close()
}

// The first test that needs one of these makes it.
var (
	sharedWorld func() (*world, error)
	builtBinary = sync.OnceValues(func() (string, error) {
		return sandbox.Build(context.Background(), sandbox.Race())
	})
)

func TestMain(m *testing.M) {
	var started *world
	sharedWorld = sync.OnceValues(func() (w *world, err error) {
		if started, err = startWorld(sandbox.Options{}); err == nil {
			// Each poll moves a namespace's clock. One of all namespaces, as doctor makes, would take a sample from every other test.
			started.metrics.Fail("", errors.New("on the shared control plane, a test may read only its own namespace's usage"))
		}
		return started, err
	})
	// The tests mostly wait, so run more of them at once than a small machine has cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	m.Run()
	if started != nil {
		if err := started.close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// binary returns the path of rightsizer, which has the race detector if SANDBOX_RACE is set.
func binary(t *testing.T) string {
	t.Helper()
	path, err := builtBinary()
	noError(t, err)
	return path
}

// slow skips a test that takes half a minute or more, unless all tests are asked for.
func slow(t *testing.T) {
	t.Helper()
	if !programtest.All() {
		t.Skip("slow: make test-all runs it")
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until check returns nil, and else fails with its last error.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	noError(t, sandbox.Await(t.Context(), func(context.Context) error { return check() }))
}
