package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rightsizer/rightsizer/internal/programtest"
)

// layers says which parts of the module each part may import, lowest first. A part is a
// directory at the top, in internal/ or in internal/cmd/, with all below it. Tests and their helpers may import anything.
func layers() map[string][]string {
	pure := []string{"histogram", "resource", "settings", "sizing", "state", "kuberules", "schedule", "journal", "diagnose"}
	inputs := slices.Concat(pure, []string{"metricsource", "cluster", "checkpoint"})
	sized := slices.Concat(inputs, []string{"engine", "standing", "podresize"})
	command := slices.Concat(sized, []string{"term", "page", "view", "load", "yamledit"})
	fleet := slices.Concat(command, []string{"report"})
	edits := slices.Concat(fleet, []string{"checkout"})
	commands := []string{"checkout", "explain", "history", "status", "plan", "operate", "backtest", "report", "patch", "check", "doctor", "cleanup"}
	return map[string][]string{
		"apilist": nil, "histogram": nil, "resource": nil, "promql": nil, "highwater": nil, "term": nil, "page": nil, "yamledit": nil,

		"schedule":  {"resource"},
		"kuberules": {"resource"},
		"journal":   {"resource"},
		"settings":  {"resource", "kuberules", "schedule"},
		"sizing":    {"histogram", "resource", "kuberules", "schedule", "settings"},
		"state":     slices.Concat(pure, []string{"checkpoint"}),
		"diagnose":  pure,

		"metricsource": {"apilist", "kuberules", "resource", "promql", "highwater"},
		"promauth":     {"metricsource"},
		"cluster":      {"apilist", "kuberules", "resource", "settings", "metricsource"},
		"checkpoint":   {"histogram", "kuberules", "cluster"},

		"engine":    inputs,
		"standing":  slices.Concat(inputs, []string{"engine"}),
		"podresize": {"kuberules", "engine", "resource"},

		"view":       slices.Concat(sized, []string{"term"}),
		"controller": slices.Concat(sized, []string{"highwater"}),
		"load":       slices.Concat(sized, []string{"term"}),

		"explain": command, "history": command, "status": command, "plan": command, "operate": command,
		"backtest": command, "report": slices.Concat(command, []string{"status"}), "doctor": command, "cleanup": command,
		"checkout": fleet, "patch": edits, "check": edits,

		"recommender": slices.Concat(sized, []string{"controller"}),

		"cli": slices.Concat(command, commands, []string{"promql", "promauth", "recommender"}),

		"main": {"cli"}, "examples": {"metricsource"}, "deploy": nil,
	}
}

// partOf returns the part that a package is in, or "" for one of another module.
func partOf(path string) string {
	if path == module {
		return "main"
	}
	rest, ours := strings.CutPrefix(path, module+"/")
	if !ours {
		return ""
	}
	part, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(rest, "internal/"), "cmd/"), "/")
	return part
}

// helpsTests reports whether a package is named like kubetest. Only tests may import it.
func helpsTests(path string) bool {
	return strings.HasSuffix(path, "test") && path != module+"/internal/cmd/backtest"
}

// wrongImports lists the imports of the module at root that run against the layers.
func wrongImports(ctx context.Context, root string) ([]string, error) {
	listing, err := programtest.Go(ctx, nil, "-C", root, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	if err != nil {
		return nil, err
	}
	var found []string
	short := strings.NewReplacer(module+"/", "").Replace
	for line := range strings.Lines(listing) {
		paths := strings.Fields(line)
		if helpsTests(paths[0]) {
			continue
		}
		from := partOf(paths[0])
		allowed, placed := layers()[from]
		if !placed {
			found = append(found, short(paths[0])+" is in no layer")
			continue
		}
		for _, path := range paths[1:] {
			if to := partOf(path); to != "" && (helpsTests(path) || to != from && !slices.Contains(allowed, to)) {
				found = append(found, fmt.Sprintf("%s imports %s", short(paths[0]), short(path)))
			}
		}
	}
	return found, nil
}

// linkedClients lists the clients that a package links, however indirectly. Each of ours is built on client-go or net/http's client.
func linkedClients(ctx context.Context, root, pkg string) ([]string, error) {
	listing, err := programtest.Go(ctx, nil, "-C", root, "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./"+pkg)
	if err != nil {
		return nil, err
	}
	isClient := func(path string) bool { return path == "net/http" || strings.HasPrefix(path, "k8s.io/client-go/") }
	var found []string
	for line := range strings.Lines(listing) {
		paths := strings.Fields(line)
		// apimachinery's types import net/http for its status codes, so only our own packages are held to that.
		ours := partOf(paths[0]) != "" && slices.ContainsFunc(paths[1:], isClient)
		if ours || strings.HasPrefix(paths[0], "k8s.io/client-go/") {
			found = append(found, pkg+" links the client "+strings.TrimPrefix(paths[0], module+"/"))
		}
	}
	return found, nil
}
