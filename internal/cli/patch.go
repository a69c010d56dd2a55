package cli

import "github.com/spf13/cobra"

func newPatchCommand() *cobra.Command {
	return &cobra.Command{Use: "patch"}
}
