// Package nodetest tests rightsizer against a real kubelet. Package node says how to write such a test.
package nodetest

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/hack/node"
	"github.com/rightsizer/rightsizer/hack/sandbox"
)

// All tests share these.
var (
	shared *node.Node
	binary string
)

func TestMain(m *testing.M) {
	log.SetFlags(0)
	klog.SetLogger(klog.Logger{})
	// The tests mostly wait, so run more of them at once than a small machine has cores.
	if err := flag.Set("test.parallel", "10"); err != nil {
		log.Fatal(err)
	}
	flag.Parse()
	if err := start(); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := shared.Close(); err != nil {
		log.Fatal(err)
	}
}

func start() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	build := func(ctx context.Context) (err error) {
		if binary, err = sandbox.Build(ctx, false); err != nil {
			return err
		}
		return buildImages(ctx)
	}
	if err := node.Enter(ctx, build); err != nil {
		return err
	}
	if err := build(ctx); err != nil {
		return err
	}
	began := time.Now()
	var err error
	if shared, err = node.Start(ctx); err != nil {
		return err
	}
	fmt.Printf("The node was ready in %s, with kubelet %s, %s and Linux %s. Its kubeconfig is %s, for nsenter --net --target %d.\n",
		time.Since(began).Round(time.Second), shared.Info.KubeletVersion, shared.Info.ContainerRuntimeVersion, shared.Info.KernelVersion,
		shared.Kubeconfig, os.Getpid())
	return nil
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
