package cli

import (
	"flag"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/kuberules/names"
	"github.com/rightsizer/rightsizer/metricsource/metricsapi"
	"github.com/rightsizer/rightsizer/recommender"
)

//go:generate go test -run TestFlagReference -update

const (
	// noEffect begins the usage of a flag that is accepted only because upstream has it.
	noEffect = "No effect: "

	fromAPI        = "metrics-api"
	fromExternal   = "external"
	fromPrometheus = "prometheus"
)

// recommenderFlags are all of the upstream recommender's flags, and ours.
type recommenderFlags struct {
	fs         *pflag.FlagSet
	values     recommender.Config
	lease      recommender.Lease
	external   metricsapi.ExternalConfig
	sizing     func() map[string]string
	prometheus *prometheusFlags

	kubeconfig, ignored, storage, source, lock, gates, dashboard   string
	qps, burst                                                     float64
	elect, useExternal, fitNodes, perContainer, evictStuck, resize bool
}

func addRecommenderFlags(fs *pflag.FlagSet) *recommenderFlags {
	fs.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	f := &recommenderFlags{fs: fs, sizing: addSizingFlags(fs), prometheus: addPrometheusFlags(fs)}
	c := &f.values
	end := group(fs, "What to serve")
	fs.StringVar(&c.Name, "recommender-name", recommender.DefaultName,
		`Serve the VPAs whose spec.recommenders has this name. "default" also serves those that name none.`)
	fs.StringVar(&c.Namespace, "vpa-object-namespace", "", "Serve only the VPAs of this namespace.")
	fs.StringVar(&f.ignored, "ignored-vpa-object-namespaces", "", "Namespaces to leave alone, separated by commas.")
	durationVar(fs, &c.Interval, "recommender-interval", time.Minute, "Time between two reads of usage.")
	fs.BoolVar(&f.fitNodes, "fit-nodes", true,
		"Keep a pod's targets within the largest node that it may run on. Turn it off if an autoscaler can bring larger nodes.")
	fs.BoolVar(&f.resize, "resize-pods", true,
		"Give a pod its declared limits back in place when it fails, nears its memory limit or loses its VPA. It needs the verb patch on pods/resize. "+
			"Without either, a limit is lowered only where the updater can raise it again.")
	fs.BoolVar(&f.evictStuck, "evict-stuck-pods", true,
		"Evict a pod that is OOM-killed in a loop because its kubelet has not applied a resize to the pod's cgroup, or that stays slow because it started under too low a memory limit. "+
			"It needs the verb create on pods/eviction, and a VPA whose mode allows recreation.")
	fs.BoolVar(&c.UpdaterSkipsDisruptionBudget, "updater-skips-disruption-budget", false,
		"Set it if the updater has --in-place-skip-disruption-budget. Conditions, plan and explain then expect a single replica to be resized.")
	fs.BoolVar(&c.CreateVPAs, "create-vpas", false,
		"Keep a VPA for each workload that has none. Its mode is Off unless the workload or its namespace has the label "+cluster.ModeLabel+".")
	fs.StringVar(&c.CreateVPAsSelector, "create-vpas-namespace-selector", "",
		"Label selector of the namespaces that --create-vpas covers. By default it covers all.")
	fs.StringSliceVar(&c.GroupPodsBy, "group-pods-by", nil, cluster.GroupingHelp)
	end()

	end = group(fs, "Live usage")
	fs.StringVar(&f.source, "metrics-source", fromAPI, "Where live usage comes from: metrics-api, external or prometheus.")
	fs.BoolVar(&f.useExternal, "use-external-metrics", false, "The same as --metrics-source=external.")
	fs.StringVar(&f.external.CPUMetric, "external-metrics-cpu-metric", "", "Metric of the external metrics API that holds CPU usage, in cores.")
	fs.StringVar(&f.external.MemoryMetric, "external-metrics-memory-metric", "", "Metric of the external metrics API that holds the working set, in bytes.")
	end()

	end = group(fs, "History")
	fs.StringVar(&f.storage, "storage", "checkpoint",
		"checkpoint or prometheus. Checkpoints are kept either way; "+
			"prometheus adds history from --prometheus-address, or without one from "+upstreamPrometheusAddress+".")
	durationVar(fs, &c.CollectionInterval, "checkpoints-gc-interval", 10*time.Minute, "How often to look for checkpoints that have outlived their VPA by the peak window.")
	durationVar(fs, &c.CheckpointTimeout, "checkpoints-timeout", time.Minute, "How long the write of a checkpoint may take.")
	end()

	end = group(fs, clusterGroup)
	fs.StringVar(&f.kubeconfig, "kubeconfig", "", "Path of a kubeconfig file. Needed outside a cluster.")
	fs.Float64Var(&f.qps, "kube-api-qps", 150,
		"Writes a second to the API server; negative for no limit. Reads and responses to OOM kills each have their own limit of this size.")
	fs.Float64Var(&f.burst, "kube-api-burst", 300, "Requests that may go out at once before --kube-api-qps applies.")
	fs.IntVar(&c.Workers, "update-worker-count", 10, "Writes that may be under way at once.")
	end()

	end = group(fs, "Probes and metrics")
	fs.StringVar(&c.Address, "address", ":8942", "Where /health-check, /readyz and /metrics are served.")
	fs.BoolVar(&c.Profiling, "profiling", false, "Serve /debug/pprof/ at --address.")
	fs.BoolVar(&f.perContainer, "per-container-metrics", true, "Give each container and VPA its own series in /metrics.")
	fs.StringVar(&f.dashboard, "dashboard-address", "", "Serve the fleet report as a page here, without authentication. Off by default.")
	end()

	end = group(fs, "Leader election")
	fs.BoolVar(&f.elect, "leader-elect", false, "Work only while holding a lease, so that several replicas can run.")
	fs.StringVar(&f.lease.Name, "leader-elect-resource-name", names.Lease(recommender.DefaultName),
		`Name of the lease. A recommender that is not named "default" uses NAME-lease unless this is given.`)
	fs.StringVar(&f.lease.Namespace, "leader-elect-resource-namespace", "kube-system", "Namespace of the lease.")
	fs.StringVar(&f.lock, "leader-elect-resource-lock", "leases", "Kind of the lock. Only leases is supported.")
	durationVar(fs, &f.lease.Duration, "leader-elect-lease-duration", 15*time.Second, "How long after its last renewal another replica may take the lease.")
	durationVar(fs, &f.lease.RenewDeadline, "leader-elect-renew-deadline", 10*time.Second, "How long the leader tries to renew the lease before it exits.")
	durationVar(fs, &f.lease.RetryPeriod, "leader-elect-retry-period", 2*time.Second, "Time between two tries to take or renew the lease.")
	end()

	end = group(fs, "Accepted for upstream's sake")
	fs.Bool("memory-saver", false, noEffect+"usage is only ever kept for pods that have a VPA.")
	fs.Int("min-checkpoints", 10, noEffect+"upstream ignores it too. Checkpoints are spread evenly over the passes.")
	fs.StringVar(&f.gates, "feature-gates", "", noEffect+"the VPA fields that upstream puts behind a gate are always honoured.")
	end()

	defer group(fs, loggingGroup)()
	fs.AddGoFlagSet(loggingFlags())
	return f
}

func loggingFlags() *flag.FlagSet {
	fs := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(fs)
	return fs
}
