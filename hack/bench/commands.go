package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/rightsizer/rightsizer/hack/sandbox"
)

const (
	// commandBarsAt is the size for which the commands have their bars. A smaller fleet must meet them too.
	commandBarsAt = 10_000
	screen        = 50 // lines
)

// cost is what one run of a command takes and prints. In a bar, zero is no limit.
type cost struct {
	cpu          time.Duration
	rss          float64 // MiB
	lines, bytes int
}

// command is a command line with its bar.
type command struct {
	line string
	bar  cost
}

func commands() []command {
	oneScreen := cost{cpu: 5 * time.Second, rss: 250, lines: screen}
	return []command{
		{"status -A", oneScreen},
		{"history -A", oneScreen},
		{"plan -A", oneScreen},
		{"undo -A --dry-run", oneScreen},
		{"report", cost{cpu: 5 * time.Second, rss: 250}},
		{"report -o html", cost{cpu: 6 * time.Second, rss: 300, bytes: 8e6}},
		{"patch", cost{cpu: 6 * time.Second, rss: 300}},
	}
}

// over names the figures that exceed a bar.
func (c *cost) over(bar cost) (missed []string) {
	check := func(name string, got, most float64) {
		if most > 0 && got > most {
			missed = append(missed, name)
		}
	}
	check("CPU", c.cpu.Seconds(), bar.cpu.Seconds())
	check("RSS", c.rss, bar.rss)
	check("lines", float64(c.lines), float64(bar.lines))
	check("bytes", float64(c.bytes), float64(bar.bytes))
	return missed
}

// serveOriginals lets the recommender give the first workloads their status, which all copies then have.
func (b *bench) serveOriginals(ctx context.Context, p *plane) error {
	p.serveUsage(profiles)
	recommender, err := p.StartRecommender(ctx, b.binary)
	if err != nil {
		return err
	}
	err = recommender.Await(ctx, func(ctx context.Context) error {
		vpas, err := p.VPA.AutoscalingV1().VerticalPodAutoscalers("").List(ctx, metav1.ListOptions{})
		for i := 0; err == nil && i < len(vpas.Items); i++ {
			if vpas.Items[i].Status.Recommendation == nil {
				err = fmt.Errorf("%s has no recommendation", vpas.Items[i].Name)
			}
		}
		return err
	})
	return errors.Join(err, recommender.Stop())
}

func (p *plane) serveUsage(size int) {
	p.metrics.Serve("", func(emit func(*metricsv1.PodMetrics)) error {
		emitUsage(size, 1, emit)
		return nil
	})
}

// timeCommands runs each command once against the whole fleet.
func (b *bench) timeCommands(ctx context.Context, p *plane) (missed []string, err error) {
	if err := p.load(ctx); err != nil {
		return nil, err
	}
	p.serveUsage(p.size)
	binary, err := freshCopy(b.binary, p.Dir)
	if err != nil {
		return nil, err
	}
	costs := map[string]*cost{}
	for _, c := range commands() {
		log.Printf("running %s", c.line)
		var output bytes.Buffer
		if costs[c.line], err = runCommand(ctx, binary, p.Cluster, c.line, &output); err != nil {
			return nil, err
		}
		if b.output == "" {
			continue
		}
		// With dots for spaces, the page's name ends in .html.
		if err := save(filepath.Join(b.output, fmt.Sprint(p.size, ".", strings.ReplaceAll(c.line, " ", "."))), output.Bytes()); err != nil {
			return nil, err
		}
	}
	return printCommands(os.Stdout, p.size, costs), nil
}

func runCommand(ctx context.Context, binary string, cluster *sandbox.Cluster, line string, output *bytes.Buffer) (*cost, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, binary, append(strings.Fields(line), "--kubeconfig="+cluster.Kubeconfig)...)
	cmd.Stdout, cmd.Stderr = output, &stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	// The peak that the kernel reports at the exit would include the memory of this program, from before the exec.
	for rss := 0.0; ; {
		select {
		case err := <-done:
			if err != nil {
				return nil, fmt.Errorf("%s: %w\n%s", line, err, &stderr)
			}
			cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			return &cost{cpu: cpu, rss: rss, lines: bytes.Count(output.Bytes(), []byte("\n")), bytes: output.Len()}, nil
		case <-time.After(5 * time.Millisecond):
			peak, _ := peakRSS(cmd.Process.Pid) // 0 once it has ended
			rss = max(rss, peak)
		}
	}
}

// printCommands prints the costs, and returns the bars that were missed.
func printCommands(out io.Writer, size int, costs map[string]*cost) (missed []string) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\n%d workloads\tCPU\tpeak RSS\tlines\toutput\tbar\t\n", size)
	for _, c := range commands() {
		spent, bar, verdict := costs[c.line], "", ""
		if size <= commandBarsAt {
			bar, verdict = fmt.Sprintf("%s, %.0f MiB", c.bar.cpu, c.bar.rss), "met"
			if over := strings.Join(spent.over(c.bar), ", "); over != "" {
				verdict, missed = "MISSED: "+over, append(missed, c.line+": "+over)
			}
		}
		fmt.Fprintf(table, "%s\t%.2f s\t%.0f MiB\t%d\t%.2f MB\t%s\t%s\n",
			c.line, spent.cpu.Seconds(), spent.rss, spent.lines, float64(spent.bytes)/1e6, bar, verdict)
	}
	_ = table.Flush()
	return missed
}
