package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/rightsizer/rightsizer/internal/cmd/checkout"
	"github.com/rightsizer/rightsizer/internal/cmd/patch"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/resource/units"
	"github.com/rightsizer/rightsizer/internal/term"
	"github.com/rightsizer/rightsizer/internal/view"
)

func newPatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "patch",
		Short: "Write the recommended sizes into a checkout, or as patches",
		Long: `Patch writes each workload's recommended size: memory request = limit, the CPU request, and no CPU limit.
With --write it follows each workload's Application, HelmRelease, Kustomization or Helmfile to the file that sizes it, and proves each edit by rendering.
It never changes the cluster, and fetches nothing without --pull. Workloads with too little history are skipped, and named on standard error.`,
		Example: `  rightsizer patch --write . --pull --dry-run
  rightsizer patch -n shop --write . --min-change 10% --summary pr.md
  rightsizer patch -n shop --write . --helm-chart charts/shop --values envs/prod.yaml --release shop
  rightsizer patch --dir components/rightsizer
  rightsizer patch -n shop -o kubectl --vpas --limit-ranges > apply.sh`,
		Args: cobra.NoArgs,
	}
	f := addPatchFlags(cmd.Flags())
	selection := addFleetFlags(cmd.Flags())
	priceFlags := addPriceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		run := patchRun{cmd: cmd, patchFlags: f}
		run.prices, err = priceFlags.prices()
		sized, err := selection.read(cmd, errors.Join(f.check(cmd.Flags()), err))
		if err != nil {
			return err
		}
		notifySources(cmd, sized)
		api, _, err := selection.kube.load()
		if err != nil {
			return err
		}
		plan := patch.New(sized, f.options)
		warnings, err := plan.KeepDemandedCPULimits(cmd.Context(), api)
		if err != nil {
			return err
		}
		run.notify(warnings...)
		if f.checkout.Dir == "" {
			return run.patches(plan)
		}
		return run.write(plan, api, sized)
	}
	return cmd
}

// patchRun is a run of patch whose flags are checked.
type patchRun struct {
	*patchFlags
	cmd    *cobra.Command
	prices view.Prices
}

func (r patchRun) notify(lines ...string) {
	for _, line := range lines {
		notify(r.cmd, line)
	}
}

// patches writes a component or a script.
func (r patchRun) patches(plan *patch.Plan) error {
	plan.KeepSmallChanges()
	r.notify(plan.Notes()...)
	if err := r.summarize(plan, nil); err != nil {
		return err
	}
	if len(plan.Changes)+len(plan.Objects) == 0 { // an empty component would undo an earlier one
		r.notify("Nothing can be patched, so nothing was written.")
		return nil
	}
	r.notify(r.format.Warnings(plan)...)
	progress := term.StatusLine(r.cmd.ErrOrStderr())
	progress("Writing patches")
	if r.dir == "" {
		text, err := r.format.Single(plan)
		progress("")
		if err == nil {
			_, err = r.cmd.OutOrStdout().Write(text)
		}
		return err
	}
	written, notes, err := plan.WriteDir(r.dir, r.format)
	progress("")
	if err != nil {
		return fmt.Errorf("--dir=%q: %w", r.dir, err)
	}
	r.notify(notes...)
	r.notify(fmt.Sprintf("Wrote %s for %s to %s.", units.Count(written, "file"), units.Count(len(plan.Changes), "workload"), r.dir))
	if r.output == "kustomize" {
		notes, err = plan.Renamed(r.dir)
		r.notify(notes...)
	}
	return err
}

// write edits a checkout.
func (r patchRun) write(plan *patch.Plan, api *rest.Config, sized *fleet.Fleet) (err error) {
	options := r.checkout
	if release := &options.Release; release.Name == "" && release.Chart != "" {
		if release.Name = plan.HelmRelease(); release.Name == "" {
			release.Name = filepath.Base(release.Chart)
		}
		r.notify("Rendering the chart as release " + release.Name + ". Pass --release for another.")
	}
	progress := term.StatusLine(r.cmd.ErrOrStderr())
	into, err := checkout.Open(r.cmd.Context(), options, api, sized)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, into.Close()) }()
	done, missed, err := plan.Edit(r.cmd.Context(), into, progress)
	progress("")
	if err != nil {
		return err
	}
	if err := r.summarize(done, missed); err != nil {
		return err
	}
	verb := "Changed"
	if r.dryRun {
		verb = "Would change"
		_, err = io.WriteString(r.cmd.OutOrStdout(), into.Diff())
	} else {
		err = into.Write()
	}
	if err != nil {
		return err
	}
	r.notify(into.Notes()...)
	r.notify(done.Outcome(missed)...)
	unwritten := map[patch.Ref]bool{}
	for _, miss := range missed {
		unwritten[miss.Ref] = true
	}
	if files := into.Changed(); len(files) > 0 {
		r.notify(fmt.Sprintf("%s %s for %s.", verb, units.Count(len(files), "file"), units.Count(len(done.Changes), "workload")))
	} else {
		r.notify("No file was changed.")
	}
	if r.options.Strict && len(missed) > 0 {
		return &exitError{status: 2, err: fmt.Errorf("--strict: %s could not be written", units.Count(len(unwritten), "workload"))}
	}
	return nil
}

func (r patchRun) summarize(plan *patch.Plan, missed []patch.Miss) error {
	if r.summary == "" {
		return nil
	}
	if err := os.WriteFile(r.summary, []byte(plan.Summary(missed, r.prices)), 0o644); err != nil { //nolint:gosec // text to publish
		return fmt.Errorf("--summary: %w", err)
	}
	return nil
}
