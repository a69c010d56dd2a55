package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rightsizer/rightsizer/internal/audit"
	"github.com/rightsizer/rightsizer/internal/render"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/internal/survey"
)

// fleetFlags are what report and patch share: which workloads to read, and how to size them.
type fleetFlags struct {
	kube                        *kubeFlags
	prometheus                  *prometheusFlags
	sizing                      func() map[string]string
	namespace, selector, source string
	all, fitNodes, access       bool
	options                     audit.Options
}

// addFleetFlags comes after a command's own flags, so that its help starts with the ones most used.
func addFleetFlags(fs *pflag.FlagSet) *fleetFlags {
	var f fleetFlags
	fs.SortFlags = false
	fs.StringVarP(&f.namespace, "namespace", "n", "", "Namespace to read. By default all are read.")
	fs.BoolVarP(&f.all, "all-namespaces", "A", false, "Read all namespaces, even if --namespace is given.")
	fs.StringVarP(&f.selector, "selector", "l", "", "Label selector that a workload or its pods must match.")
	f.kube = addKubeFlags(fs)
	fs.StringVar(&f.source, "source", "auto", "Where usage comes from: prometheus, checkpoints, live, or auto for the first of them that has any.")
	fs.BoolVar(&f.options.KeepCPULimits, "keep-cpu-limits", false, "Keep CPU limits instead of removing them.")
	fs.BoolVar(&f.fitNodes, "fit-nodes", true, "Keep each pod within the largest node that it may run on.")
	f.prometheus = addPrometheusFlags(fs)
	f.sizing = sizing.AddFlags(fs)
	return &f
}

func (f *fleetFlags) config() (survey.Config, error) {
	c := survey.Config{SizingFlags: f.sizing(), Access: f.access, Sources: []audit.Source{audit.FromPrometheus, audit.FromCheckpoints, audit.FromLiveSample}}
	var faults []error
	if !f.all {
		c.Namespace = f.namespace
	}
	if problems := validation.IsDNS1123Label(f.namespace); f.namespace != "" && len(problems) > 0 {
		faults = append(faults, fmt.Errorf("--namespace=%q: want the name of one namespace", f.namespace))
	}
	var err error
	if c.Selector, err = labels.Parse(f.selector); err != nil {
		faults = append(faults, fmt.Errorf("--selector=%q: %w", f.selector, err))
	}
	switch source := audit.Source(strings.ToLower(f.source)); source {
	case "auto":
	case audit.FromPrometheus, audit.FromCheckpoints, audit.FromLiveSample:
		c.Sources = []audit.Source{source}
	default:
		faults = append(faults, fmt.Errorf("--source=%q: want auto, prometheus, checkpoints or live", f.source))
	}
	_, sizingErr := sizing.Parse(c.SizingFlags)
	c.Prometheus, err = f.prometheus.config()
	return c, errors.Join(append(faults, err, sizingErr)...)
}

// audit reads and sizes the fleet, unless these flags have a fault or there is an earlier one.
func (f *fleetFlags) audit(cmd *cobra.Command, earlier error) (*audit.Audit, error) {
	config, err := f.config()
	if err = errors.Join(earlier, err); err != nil {
		return nil, err
	}
	if config.Cluster, config.Home, err = f.kube.load(); err != nil {
		return nil, err
	}
	if file, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		config.Progress = func(step string) { _, _ = fmt.Fprintf(file, "\r%s\x1b[K", step) }
		defer config.Progress("")
	}
	fleet, err := survey.Read(cmd.Context(), config)
	if err != nil {
		return nil, err
	}
	f.options.AnyNodeSize = !f.fitNodes
	return audit.New(fleet, f.options), nil
}

// notify tells the user something beside the command's output.
func notify(cmd *cobra.Command, text string) { cmd.PrintErrln(render.Text(text)) }

func notifyUnread(cmd *cobra.Command, unread []audit.Unread) {
	for _, u := range unread {
		notify(cmd, "Not read: "+u.String())
	}
}
