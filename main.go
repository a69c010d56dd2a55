// Rightsizer recommends CPU and memory requests for Kubernetes workloads. With
// no subcommand it takes the place of the Vertical Pod Autoscaler's recommender.
package main

import (
	"os"

	"github.com/rightsizer/rightsizer/internal/cli"
)

func main() {
	os.Exit(cli.Run(os.Args, os.Stdin, os.Stdout, os.Stderr))
}
