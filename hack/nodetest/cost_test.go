package nodetest

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/hack/node"
)

// yardstick is a workload that nothing resizes. The guest's clock runs on while a busy host stalls it,
// so CPU time is counted in what the yardstick takes for one of its operations at the same time.
const yardstick = "yardstick"

// measuredOperations is how many operations of the yardstick a measurement lasts.
const measuredOperations = 60 * streamRate

// cost is what one operation takes.
type cost struct{ cpu, diskReads float64 }

func (c cost) String() string {
	return fmt.Sprintf("%.3f yardsticks of CPU and %.3f disk reads", c.cpu, c.diskReads)
}

// counters are those of one run of a container.
type counters struct {
	node.Work
	operations int64
	container  string
}

var operationsLine = regexp.MustCompile(`operations=(\d+)\n$`)

// count waits until a workload's container is at work, and reads its counters.
func (f *fixture) count(workload string) (c counters) {
	f.t.Helper()
	f.eventually(func(ctx context.Context) error {
		pod, err := shared.Pod(ctx, f.namespace, workload)
		if err != nil {
			return err
		}
		log, err := shared.Kube.CoreV1().Pods(f.namespace).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(1))}).DoRaw(ctx)
		if err != nil {
			return err
		}
		match := operationsLine.FindSubmatch(log)
		if match == nil {
			return fmt.Errorf("the log of %s ends with %q", pod.Name, log)
		}
		if c.operations, err = strconv.ParseInt(string(match[1]), 10, 64); err != nil {
			return err
		}
		c.container = pod.Status.ContainerStatuses[0].ContainerID
		c.Work, err = shared.Work(ctx, pod)
		return err
	})
	return c
}

// costSince returns the cost of a workload's operations since its counters were read, with CPU in seconds.
func (f *fixture) costSince(workload string, from counters) cost {
	f.t.Helper()
	to := f.count(workload)
	operations := float64(to.operations - from.operations)
	if to.container != from.container || operations <= 0 {
		f.t.Fatalf("%s has not gone on working: it went from %+v to %+v", workload, from, to)
	}
	return cost{cpu: (to.CPU - from.CPU).Seconds() / operations, diskReads: float64(to.DiskReads-from.DiskReads) / operations}
}

// measure returns the cost of an operation of a workload.
func (f *fixture) measure(workload string) cost {
	f.t.Helper()
	from, yardstickFrom := f.count(workload), f.count(yardstick)
	f.awaitOperations(yardstick, yardstickFrom.operations+measuredOperations)
	c := f.costSince(workload, from)
	c.cpu /= f.costSince(yardstick, yardstickFrom).cpu
	return c
}

func (f *fixture) awaitOperations(workload string, least int64) {
	f.t.Helper()
	// Each look takes the guest from its work.
	pace := time.Tick(10 * time.Second)
	f.eventually(func(context.Context) error {
		<-pace
		if done := f.count(workload).operations; done < least {
			return fmt.Errorf("%s has done %d of %d operations", workload, done, least)
		}
		return nil
	})
}
