package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rightsizer/rightsizer/internal/settings"
	"github.com/rightsizer/rightsizer/internal/term"
)

// The groups of flags that several commands share. Help lists them in this order, after a command's own.
const (
	prometheusGroup = "Prometheus"
	sizingGroup     = "Sizing"
	clusterGroup    = "Cluster"
	seldomGroup     = "Sizing, seldom needed"
	loggingGroup    = "Logging"
)

var sharedGroups = []string{prometheusGroup, sizingGroup, clusterGroup, seldomGroup, loggingGroup}

const (
	groupAnnotation = "group"
	// helpWidth is the width of help that does not go to a terminal.
	helpWidth = 100
)

// group files the flags that are added until end is called under a title in the help. An inner group keeps its flags.
func group(fs *pflag.FlagSet, title string) (end func()) {
	fs.SortFlags = false
	earlier := map[*pflag.Flag]bool{}
	fs.VisitAll(func(f *pflag.Flag) { earlier[f] = true })
	return func() {
		fs.VisitAll(func(f *pflag.Flag) {
			if !earlier[f] && groupOf(f) == "" {
				_ = fs.SetAnnotation(f.Name, groupAnnotation, []string{title}) // the flag exists
			}
		})
	}
}

func groupOf(f *pflag.Flag) string { return strings.Join(f.Annotations[groupAnnotation], "") }

func addSizingFlags(fs *pflag.FlagSet) func() map[string]string {
	defer group(fs, sizingGroup)()
	given := settings.AddFlags(fs)
	for _, s := range settings.Table() {
		if !s.Common && !s.AnnotationOnly {
			_ = fs.SetAnnotation(s.Name, groupAnnotation, []string{seldomGroup}) // the flag exists
		}
	}
	return given
}

// helpPrinter writes help for a terminal.
type helpPrinter struct{ *term.Terminal }

func newHelpPrinter(cmd *cobra.Command) helpPrinter {
	t := term.New(cmd.OutOrStdout())
	t.Width = cmp.Or(t.Width, helpWidth)
	return helpPrinter{t}
}

// section is a part of the list of commands.
type section struct {
	title    string
	commands []*cobra.Command
}

// addSections adds commands to the root, and the help that lists them in this order.
func addSections(root *cobra.Command, sections ...section) {
	for _, s := range sections {
		root.AddCommand(s.commands...)
	}
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		if p := newHelpPrinter(cmd); cmd.HasParent() {
			p.command(cmd, cmd.UseLine(), cmd.Flags())
		} else {
			p.overview(root, sections)
		}
	})
}

// newRecommenderTopic is the help of the root command's own flags, which would not fit the overview.
func newRecommenderTopic(root *cobra.Command) *cobra.Command {
	topic := &cobra.Command{
		Use: "recommender", Long: root.Long,
		Example: `  rightsizer --kubeconfig ~/.kube/config --recommender-name rightsizer
  rightsizer --create-vpas --prometheus-address http://prometheus.monitoring.svc:9090`,
	}
	topic.SetHelpFunc(func(cmd *cobra.Command, _ []string) { newHelpPrinter(cmd).command(topic, root.UseLine(), root.Flags()) })
	return topic
}

// overview fits a screen of 24 lines and 80 columns.
func (p helpPrinter) overview(root *cobra.Command, sections []section) {
	p.Paragraph("", "", root.Short+".")
	p.Line()
	for _, s := range sections {
		p.Paragraph(term.Bold, "", s.title+":")
		for _, cmd := range s.commands {
			p.Paragraph("", fmt.Sprintf("  %-10s", cmd.Name()), cmd.Short)
		}
	}
	p.examples(root)
	p.Line()
	help := root.DisplayName() + " help "
	p.Paragraph("", "", fmt.Sprintf("See %q. Also: cleanup, completion, version.", help+"COMMAND"))
	if slices.ContainsFunc(root.Commands(), (*cobra.Command).IsAdditionalHelpTopicCommand) {
		p.Paragraph("", "", fmt.Sprintf("With no command it runs as the recommender: see %q.", help+"recommender"))
	}
}

func (p helpPrinter) command(cmd *cobra.Command, usage string, fs *pflag.FlagSet) {
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
		p.text(paragraph)
		p.Line()
	}
	p.Paragraph(term.Bold, "", "Usage:")
	p.Paragraph("", "  ", usage)
	for _, sub := range cmd.Commands() {
		p.Paragraph("", "  ", sub.UseLine())
	}
	if cmd.HasExample() {
		p.Line()
		p.examples(cmd)
	}
	p.flags(fs)
}

// text wraps a paragraph anew. An indented line is kept as it is.
func (p helpPrinter) text(paragraph string) {
	var prose []string
	flush := func() {
		if prose != nil {
			p.Paragraph("", "", strings.Join(prose, " "))
		}
		prose = nil
	}
	for line := range strings.SplitSeq(paragraph, "\n") {
		if strings.TrimLeft(line, " \t") == line {
			prose = append(prose, line)
		} else {
			flush()
			p.Line(line)
		}
	}
	flush()
}

// examples are not wrapped, so that they can be copied.
func (p helpPrinter) examples(cmd *cobra.Command) {
	p.Paragraph(term.Bold, "", "Examples:")
	p.Line(strings.ReplaceAll("\n"+cmd.Example, "\n  rightsizer ", "\n  "+cmd.Root().DisplayName()+" ")[1:])
}

func (p helpPrinter) flags(fs *pflag.FlagSet) {
	var titles []string
	groups := map[string][]*pflag.Flag{}
	fs.VisitAll(func(f *pflag.Flag) {
		if f.Hidden || f.Name == "help" {
			return
		}
		title := cmp.Or(groupOf(f), "Flags")
		if groups[title] == nil {
			titles = append(titles, title)
		}
		groups[title] = append(groups[title], f)
	})
	slices.SortStableFunc(titles, func(a, b string) int { return slices.Index(sharedGroups, a) - slices.Index(sharedGroups, b) })
	for _, title := range titles {
		p.Line()
		p.Paragraph(term.Bold, "", title+":")
		for _, f := range groups[title] {
			p.flag(f)
		}
	}
}

// flag writes the name and the meaning side by side, or the meaning below a name that is too long.
func (p helpPrinter) flag(f *pflag.Flag) {
	kind, usage := pflag.UnquoteUsage(f)
	name := "      --" + f.Name
	if f.Shorthand != "" {
		name = "  -" + f.Shorthand + ", --" + f.Name
	}
	name = strings.TrimRight(name+" "+kind, " ")
	if value := strings.Trim(f.DefValue, "[]"); !slices.Contains([]string{"", "false", "0", "0s"}, value) {
		usage += " (default " + value + ")"
	}
	indent := min(30, p.Width/3)
	if len(name)+2 > indent {
		p.Line(name)
		name = ""
	}
	p.Paragraph("", fmt.Sprintf("%-*s", indent, name), usage)
}
