package promtest

import (
	"fmt"
	"hash/fnv"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"
)

// Owner is a controller.
type Owner struct{ Kind, Name string }

// Pod is a simulated pod's whole life.
type Pod struct {
	Namespace, Name string
	Owners          []Owner           // its controller, then that one's
	Labels          map[string]string // those on kube-state-metrics' allow list, as Prometheus spells them
	From, To        time.Time
	Containers      []Container
}

// Container is a simulated container. Its requests and limits are in cores and
// bytes, and zero if unset.
type Container struct {
	Name                                             string
	CPU, Memory                                      func(time.Time) float64 // cores and bytes
	CPURequest, CPULimit, MemoryRequest, MemoryLimit float64
	Kills                                            []time.Time // OOM kills, oldest first; it restarts at once
	ChildKills                                       []time.Time // OOM kills that it outlives; if not nil, their counter is exported
	DiskReads                                        float64     // in a second; exported unless zero
	ReadSize                                         float64     // bytes in each of those; exported unless zero
	Throttled                                        float64     // share of periods, if it has a CPU limit
	Sidecar                                          bool        // it is a native sidecar
	// Cache is bytes of file cache outside the working set. If it is set, the cgroup's high-water mark is exported too.
	Cache func(time.Time) float64
}

// Steady is usage that never changes.
func Steady(value float64) func(time.Time) float64 { return func(time.Time) float64 { return value } }

// Spike is steady usage but for one stretch of time.
func Spike(usual, peak float64, at time.Time, length time.Duration) func(time.Time) float64 {
	return func(t time.Time) float64 {
		if t.Before(at) || !t.Before(at.Add(length)) {
			return usual
		}
		return peak
	}
}

// Install is how a monitoring stack scrapes and labels a cluster.
type Install struct {
	Interval  time.Duration
	Cadvisor  map[string]string // labels of cAdvisor's series
	KubeState map[string]string // labels of kube-state-metrics' series; nil if it is not installed
	Cluster   map[string]string // labels of both
	// Exported has the labels of kube-state-metrics' own pod, for a job without honor_labels. Those that they displace get the prefix exported_.
	Exported  map[string]string
	DropsSpec bool // cAdvisor's container_spec_* series are not stored
}

// Stack is kube-prometheus-stack, scraping once a minute to keep tests small.
func Stack() Install {
	return Install{
		Interval:  time.Minute,
		Cadvisor:  map[string]string{"job": "kubelet", "metrics_path": "/metrics/cadvisor", "node": "node-1"},
		KubeState: map[string]string{"job": "kube-state-metrics", "container": "kube-state-metrics"}, // where a series has none of its own
		DropsSpec: true,
	}
}

// Community is the prometheus-community/prometheus chart.
func Community() Install {
	return Install{
		Interval:  time.Minute,
		Cadvisor:  map[string]string{"job": "kubernetes-nodes-cadvisor", "instance": "node-1", "kubernetes_io_hostname": "node-1"},
		KubeState: map[string]string{"job": "kubernetes-service-endpoints", "service": "prometheus-kube-state-metrics"},
	}
}

// Series returns what the install would have stored of the pods.
func (in Install) Series(pods ...Pod) []Series {
	var all []Series
	for _, pod := range pods {
		hash := fnv.New32a()
		_, _ = fmt.Fprint(hash, pod.Namespace, pod.Name, pod.From.Unix(), in.Cluster)
		uid := strconv.FormatUint(uint64(hash.Sum32()), 16)
		all = append(all, in.cadvisor(pod, uid)...)
		if in.KubeState != nil {
			all = append(all, in.kubeState(pod, uid)...)
		}
	}
	return all
}

func (in Install) series(name string, job map[string]string, samples iter.Seq2[time.Time, float64], pairs ...string) Series {
	labels := map[string]string{}
	maps.Copy(labels, job)
	maps.Copy(labels, in.Cluster)
	for pair := range slices.Chunk(pairs, 2) {
		labels[pair[0]] = pair[1]
	}
	return Series{name, labels, samples}
}

// cadvisor gives each instance of a container its own series, as cAdvisor does.
func (in Install) cadvisor(pod Pod, uid string) []Series {
	var all []Series
	for _, c := range pod.Containers {
		bounds := slices.Concat([]time.Time{pod.From}, c.Kills, []time.Time{pod.To.Add(time.Second)})
		for i, from := range bounds[:len(bounds)-1] {
			to := bounds[i+1].Add(-time.Second)
			add := func(name string, samples iter.Seq2[time.Time, float64]) {
				all = append(all, in.series(name, in.Cadvisor, samples, "namespace", pod.Namespace,
					"pod", pod.Name, "container", c.Name, "id", fmt.Sprintf("/%s/%s%d", uid, c.Name, i)))
			}
			add("container_memory_working_set_bytes", Gauge(from, to, in.Interval, c.Memory))
			add("container_cpu_usage_seconds_total", Counter(from, to, in.Interval, c.CPU))
			if c.Cache != nil {
				add("container_memory_cache", Gauge(from, to, in.Interval, c.Cache))
				add("container_memory_rss", Gauge(from, to, in.Interval, c.Memory))
				add("container_memory_max_usage_bytes", highWater(from, to, in.Interval, c))
				add("container_start_time_seconds", Gauge(from, to, in.Interval, Steady(float64(from.Unix()))))
				if !in.DropsSpec {
					add("container_spec_memory_limit_bytes", Gauge(from, to, in.Interval, Steady(c.MemoryLimit)))
				}
			}
			if c.ChildKills != nil {
				add("container_oom_events_total", Gauge(from, to, in.Interval, func(t time.Time) float64 { return upTo(c.ChildKills, t) - upTo(c.ChildKills, from) }))
			}
			if c.DiskReads > 0 {
				add("container_fs_reads_total", Counter(from, to, in.Interval, Steady(c.DiskReads)))
			}
			if c.ReadSize > 0 {
				add("container_fs_reads_bytes_total", Counter(from, to, in.Interval, Steady(c.DiskReads*c.ReadSize)))
			}
			if c.CPULimit > 0 {
				add("container_cpu_cfs_periods_total", Counter(from, to, in.Interval, Steady(10)))
				add("container_cpu_cfs_throttled_periods_total", Counter(from, to, in.Interval, Steady(10*c.Throttled)))
			}
		}
	}
	return all
}

// highWater samples the most that a container has used, cache included. It looks at the usage 20 times in each interval.
func highWater(from, to time.Time, interval time.Duration, c Container) iter.Seq2[time.Time, float64] {
	return func(yield func(time.Time, float64) bool) {
		mark, next := 0.0, from
		Gauge(from, to, interval, func(scrape time.Time) float64 {
			for ; !next.After(scrape); next = next.Add(interval / 20) {
				mark = max(mark, c.Memory(next)+c.Cache(next))
			}
			if c.MemoryLimit > 0 {
				return min(mark, c.MemoryLimit)
			}
			return mark
		})(yield)
	}
}

func (in Install) kubeState(pod Pod, uid string) []Series {
	var all []Series
	add := func(name string, from time.Time, value func(time.Time) float64, pairs ...string) {
		first := pod.From.Add((from.Sub(pod.From) + in.Interval - 1).Truncate(in.Interval))
		s := in.series(name, in.KubeState, Gauge(first, pod.To, in.Interval, value), append(pairs, "namespace", pod.Namespace)...)
		for label, target := range in.Exported {
			if own, clashes := s.Labels[label]; clashes {
				s.Labels["exported_"+label] = own
			}
			s.Labels[label] = target
		}
		all = append(all, s)
	}
	ownedBy := func(i int, pairs ...string) []string {
		if i >= len(pod.Owners) {
			return append(pairs, "owner_kind", "<none>", "owner_name", "<none>", "owner_is_controller", "<none>")
		}
		return append(pairs, "owner_kind", pod.Owners[i].Kind, "owner_name", pod.Owners[i].Name, "owner_is_controller", "true")
	}
	add("kube_pod_owner", pod.From, Steady(1), ownedBy(0, "pod", pod.Name, "uid", uid)...)
	if pod.Labels != nil {
		pairs := []string{"pod", pod.Name, "uid", uid}
		for name, value := range pod.Labels {
			pairs = append(pairs, "label_"+name, value)
		}
		add("kube_pod_labels", pod.From, Steady(1), pairs...)
	}
	// The instance keeps apart what several pods of one controller would write twice.
	switch {
	case len(pod.Owners) == 0:
	case pod.Owners[0].Kind == "ReplicaSet":
		add("kube_replicaset_owner", pod.From, Steady(1), ownedBy(1, "replicaset", pod.Owners[0].Name, "instance", uid)...)
	case pod.Owners[0].Kind == "ReplicationController":
		add("kube_replicationcontroller_owner", pod.From, Steady(1), ownedBy(1, "replicationcontroller", pod.Owners[0].Name, "instance", uid)...)
	case pod.Owners[0].Kind == "Job":
		add("kube_job_owner", pod.From, Steady(1), ownedBy(1, "job_name", pod.Owners[0].Name, "instance", uid)...)
	}
	for _, c := range pod.Containers {
		of := func(pairs ...string) []string { return append(pairs, "pod", pod.Name, "uid", uid, "container", c.Name) }
		prefix := "kube_pod_container_"
		if c.Sidecar {
			prefix = "kube_pod_init_container_"
		}
		for resource, amounts := range map[string][2]float64{"cpu": {c.CPURequest, c.CPULimit}, "memory": {c.MemoryRequest, c.MemoryLimit}} {
			for i, name := range []string{prefix + "resource_requests", prefix + "resource_limits"} {
				if amounts[i] > 0 {
					add(name, pod.From, Steady(amounts[i]), of("resource", resource)...)
				}
			}
		}
		add(prefix+"status_restarts_total", pod.From, func(t time.Time) float64 { return upTo(c.Kills, t) }, of()...)
		if len(pod.Owners) > 0 && pod.Owners[0].Kind == "Job" {
			add(prefix+"status_terminated_reason", pod.To.Add(-in.Interval), Steady(1), of("reason", "Completed")...)
		}
		if len(c.Kills) == 0 {
			continue // its pod's start would never be read
		}
		add(prefix+"status_last_terminated_reason", c.Kills[0], Steady(1), of("reason", "OOMKilled")...)
		add("kube_pod_start_time", pod.From, Steady(float64(pod.From.Unix())), "pod", pod.Name, "uid", uid, "instance", c.Name)
	}
	return all
}

// upTo counts the times that are not after t.
func upTo(times []time.Time, t time.Time) float64 {
	count, _ := slices.BinarySearchFunc(times, t.Add(1), time.Time.Compare)
	return float64(count)
}
