package cli

import "github.com/spf13/cobra"

func newRecommenderCommand() *cobra.Command {
	return &cobra.Command{Use: "rightsizer"}
}
