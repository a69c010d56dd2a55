package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rightsizer/rightsizer/internal/cluster"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/term"
)

// fleetFlags are what report, patch and check share: which workloads to read, and how to size them.
type fleetFlags struct {
	kube                                 *kubeFlags
	prometheus                           *prometheusFlags
	sizing                               func() map[string]string
	namespace, selector, source          string
	groupPodsBy                          []string
	all, fitNodes, access, keepCPULimits bool
}

// addFleetFlags comes after a command's own flags, so that its help starts with the ones most used.
func addFleetFlags(fs *pflag.FlagSet) *fleetFlags {
	var f fleetFlags
	defer group(fs, "Workloads")()
	fs.StringVarP(&f.namespace, "namespace", "n", "", "Namespaces to read, such as shop or shop,cart. By default all are read.")
	fs.BoolVarP(&f.all, "all-namespaces", "A", false, "Read all namespaces, even if --namespace is given.")
	fs.StringVarP(&f.selector, "selector", "l", "", "Label selector that a workload or its pods must match.")
	fs.StringSliceVar(&f.groupPodsBy, "group-pods-by", nil, cluster.GroupingHelp)
	fs.StringVar(&f.source, "source", "auto", "Where usage comes from: prometheus, checkpoints, live, or auto for all of them.")
	fs.BoolVar(&f.keepCPULimits, "keep-cpu-limits", false, "Keep CPU limits instead of removing them.")
	fs.BoolVar(&f.fitNodes, "fit-nodes", true, "Keep each pod within the largest node that it may run on.")
	f.kube, f.prometheus, f.sizing = addKubeFlags(fs), addPrometheusFlags(fs), addSizingFlags(fs)
	return &f
}

// distinct returns a flag's names in their order, without spaces around them, empty ones and repeats.
func distinct(given []string) (names []string) {
	for _, name := range given {
		if name = strings.TrimSpace(name); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (f *fleetFlags) config() (fleet.Config, error) {
	c := fleet.Config{KeepCPULimits: f.keepCPULimits, Config: load.Config{
		Flags:   engine.Flags{Sizing: f.sizing(), IgnoreNodeSize: !f.fitNodes},
		Sources: []load.Source{load.FromPrometheus, load.FromCheckpoints, load.FromLiveSample},
	}}
	var errs []error
	namespaces := distinct(strings.Split(f.namespace, ","))
	invalid := func(name string) bool { return len(validation.IsDNS1123Label(name)) > 0 }
	if f.namespace != "" && len(namespaces) == 0 || slices.ContainsFunc(namespaces, invalid) {
		errs = append(errs, fmt.Errorf("--namespace=%q: want names of namespaces, such as shop or shop,cart", f.namespace))
	}
	if !f.all {
		c.Namespaces = namespaces
	}
	c.Audit = f.access
	c.Access = f.access && len(c.Namespaces) == 0 && f.selector == ""
	var err error
	if c.Grouping, err = cluster.ParseGrouping(f.groupPodsBy); err != nil {
		errs = append(errs, err)
	}
	if c.Selector, err = labels.Parse(f.selector); err != nil {
		errs = append(errs, fmt.Errorf("--selector=%q: %w", f.selector, err))
	}
	switch source := load.Source(strings.ToLower(f.source)); source {
	case "auto":
	case load.FromPrometheus, load.FromCheckpoints, load.FromLiveSample:
		c.Sources = []load.Source{source}
	default:
		errs = append(errs, fmt.Errorf("--source=%q: want auto, prometheus, checkpoints or live", f.source))
	}
	_, sizingErr := settings.Parse(c.Flags.Sizing)
	c.Prometheus, err = f.prometheus.config()
	return c, errors.Join(append(errs, err, sizingErr)...)
}

// read reads and sizes the fleet, unless these flags have an error or there is an earlier one.
func (f *fleetFlags) read(cmd *cobra.Command, earlier error) (*fleet.Fleet, error) {
	config, err := f.config()
	if err = errors.Join(earlier, err); err != nil {
		return nil, err
	}
	if config.Cluster, config.Home, err = f.kube.load(); err != nil {
		return nil, err
	}
	config.Progress = term.StatusLine(cmd.ErrOrStderr())
	defer config.Progress("")
	return fleet.Read(cmd.Context(), config)
}

// notify tells the user something beside the command's output.
func notify(cmd *cobra.Command, text string) { cmd.PrintErrln(term.Text(text)) }

// notifySources says where usage came from and what could not be read, for an output that has no place for that.
func notifySources(cmd *cobra.Command, sized *fleet.Fleet) {
	notify(cmd, sized.Provenance().Description)
	for _, e := range sized.ReadErrors {
		notify(cmd, e.String())
	}
}
