// Package cli turns flags into a validated configuration and runs a command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// exitError ends the program with a status other than 1.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

// Run runs the command that args name and returns the exit status. args[0] is
// the program's own name.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	defer klog.Flush()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the program at once

	program, args := filepath.Base(args[0]), append([]string{}, args[1:]...)
	// kubectl completes a plugin's arguments by running it under this name.
	completes := strings.HasPrefix(program, "kubectl_complete-")
	if completes {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root := newRootCommand(completes || strings.HasPrefix(program, "kubectl-"))
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletion(root)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "rightsizer:", err)
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.status
	}
	return 1
}

// newRootCommand returns the command tree. As a kubectl plugin it has the
// subcommands alone, so that a bare "kubectl rightsizer" writes nothing.
func newRootCommand(plugin bool) *cobra.Command {
	root := &cobra.Command{
		Use: "rightsizer", Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl rightsizer"},
		RunE: func(*cobra.Command, []string) error { return pflag.ErrHelp },
	}
	if !plugin {
		root = newRecommenderCommand()
		root.AddCommand(newRecommenderTopic(root))
	}
	root.Short = "Recommend CPU and memory requests from measured usage"
	root.Example = `  rightsizer report
  rightsizer explain -n shop deployment/web`
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		if cmd != root { // the recommender sets its own pace
			paceCollector()
		}
	}
	root.SilenceErrors = true
	root.SilenceUsage = true
	addSections(root,
		section{"Audit, with nothing installed", []*cobra.Command{newReportCommand(), newPatchCommand(), newCheckCommand(), newBacktestCommand()}},
		section{"Roll out and watch", []*cobra.Command{newDoctorCommand(), newPlanCommand(), newStatusCommand(), newExplainCommand(), newHistoryCommand()}},
		section{"In an incident", []*cobra.Command{newPauseCommand(), newUndoCommand(), newResumeCommand(), newResetCommand()}},
	)
	root.AddCommand(newCleanupCommand())
	addVersion(root)
	return root
}
