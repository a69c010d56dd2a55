package node

import (
	"context"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Unlimited is the memory.max of a cgroup that has no limit.
const Unlimited = math.MaxInt64

// Cgroups is what the guest's kernel says of a running container, in bytes.
type Cgroups struct {
	// Max, Current and Peak are the container's memory.max, memory.current and memory.peak.
	Max, Current, Peak int64
	// PodMax is the memory.max of the pod's cgroup, which binds the container too.
	PodMax int64
}

func (c Cgroups) String() string {
	const mebibyte = 1 << 20
	return fmt.Sprintf("memory.max %dMi (the pod's %dMi), memory.current %dMi, memory.peak %dMi",
		c.Max/mebibyte, c.PodMax/mebibyte, c.Current/mebibyte, c.Peak/mebibyte)
}

// Cgroups reads the cgroups of a pod's first container, which must be running.
func (n *Node) Cgroups(ctx context.Context, pod *corev1.Pod) (Cgroups, error) {
	statuses := pod.Status.ContainerStatuses
	if len(statuses) == 0 || statuses[0].State.Running == nil {
		return Cgroups{}, fmt.Errorf("the container of pod %s is not running", pod.Name)
	}
	id := containerID(pod)
	values, err := n.readCgroup(ctx, pod, id+"/memory.max", id+"/memory.current", id+"/memory.peak", "memory.max")
	if err != nil {
		return Cgroups{}, err
	}
	return Cgroups{Max: values[0], Current: values[1], Peak: values[2], PodMax: values[3]}, nil
}

// PodMemoryMax reads memory.max of a pod's cgroup, whether or not its containers run.
func (n *Node) PodMemoryMax(ctx context.Context, pod *corev1.Pod) (int64, error) {
	values, err := n.readCgroup(ctx, pod, "memory.max")
	if err != nil {
		return 0, err
	}
	return values[0], nil
}

// CPU is what the guest's kernel says of the CPU of a running container and of its pod.
type CPU struct {
	// Max and PodMax are cpu.max in millicores.
	Max, PodMax int64
	// Periods counts the scheduler's periods in which the container ran, and Throttled those in which it or its pod hit the limit.
	Periods, Throttled int64
}

// CPU reads the cgroups of a pod's first container, which must be running with a CPU limit, as must its pod.
func (n *Node) CPU(ctx context.Context, pod *corev1.Pod) (c CPU, err error) {
	out, err := n.exchange(ctx, fmt.Sprintf("cd %s && cat %[2]s/cpu.max cpu.max && grep -h -e nr_periods -e nr_throttled %[2]s/cpu.stat cpu.stat",
		cgroupOf(pod), containerID(pod)), strings.NewReader(""))
	if err != nil {
		return c, err
	}
	var period, podPeriod, podPeriods, podThrottled int64
	if _, err := fmt.Sscanf(out, "%d %d\n%d %d\nnr_periods %d\nnr_throttled %d\nnr_periods %d\nnr_throttled %d",
		&c.Max, &period, &c.PodMax, &podPeriod, &c.Periods, &c.Throttled, &podPeriods, &podThrottled); err != nil {
		return c, fmt.Errorf("reading the CPU of pod %s from %q: %w", pod.Name, out, err)
	}
	c.Max, c.PodMax, c.Throttled = 1000*c.Max/period, 1000*c.PodMax/podPeriod, max(c.Throttled, podThrottled)
	return c, nil
}

// Work is what a container has done since it started.
type Work struct {
	CPU       time.Duration
	DiskReads int64
}

// Work reads the counters of a pod's first container, which must be running.
func (n *Node) Work(ctx context.Context, pod *corev1.Pod) (w Work, err error) {
	out, err := n.Shell(ctx, fmt.Sprintf("cd %s && cat cpu.stat io.stat", containerCgroupOf(pod)))
	if err != nil {
		return w, err
	}
	var microseconds int64
	if _, err := fmt.Sscanf(out, "usage_usec %d", &microseconds); err != nil {
		return w, fmt.Errorf("reading the CPU time of pod %s from %q: %w", pod.Name, out, err)
	}
	w.CPU = time.Duration(microseconds) * time.Microsecond
	// The guest has one disk, which is not listed before its first use.
	if _, reads, used := strings.Cut(out, "rios="); used {
		_, err = fmt.Sscan(reads, &w.DiskReads)
	}
	return w, err
}

// Terminate sends SIGTERM to the processes of a pod's first container, which the kubelet then starts again.
func (n *Node) Terminate(ctx context.Context, pod *corev1.Pod) error {
	_, err := n.Shell(ctx, fmt.Sprintf("kill $(cat %s/cgroup.procs)", containerCgroupOf(pod)))
	return err
}

func containerID(pod *corev1.Pod) string {
	return strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
}

func containerCgroupOf(pod *corev1.Pod) string { return path.Join(cgroupOf(pod), containerID(pod)) }

func cgroupOf(pod *corev1.Pod) string {
	class := strings.ToLower(string(pod.Status.QOSClass))
	if pod.Status.QOSClass == corev1.PodQOSGuaranteed {
		class = ""
	}
	return path.Join("/sys/fs/cgroup/kubepods", class, "pod"+string(pod.UID))
}

// readCgroup returns the number in each of some files under a pod's cgroup.
func (n *Node) readCgroup(ctx context.Context, pod *corev1.Pod, files ...string) ([]int64, error) {
	values := make([]int64, len(files))
	for i, file := range files {
		line, err := n.files.firstLine(ctx, path.Join(cgroupOf(pod), file))
		if err != nil {
			return nil, err
		}
		if line == "max" {
			values[i] = Unlimited
		} else if values[i], err = strconv.ParseInt(line, 10, 64); err != nil {
			return nil, err
		}
	}
	return values, nil
}
