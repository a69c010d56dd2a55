package cli

import "github.com/spf13/cobra"

func newBacktestCommand() *cobra.Command {
	return &cobra.Command{Use: "backtest"}
}
