package node

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rightsizer/rightsizer/hack/sandbox"
	"github.com/rightsizer/rightsizer/internal/programtest"
)

// JavaImage returns an image with the smallest Java runtime in /jre, and one class in /app. Its entrypoint is java with some arguments.
func JavaImage(name, class, source string, args ...string) Image {
	add := func(ctx context.Context, root string) error {
		if err := os.WriteFile(filepath.Join(root, class+".java"), []byte(source), 0o600); err != nil {
			return err
		}
		for tool, args := range map[string][]string{
			"javac": {"-d", "app", class + ".java"},
			"jlink": {"--add-modules=java.base", "--no-header-files", "--no-man-pages", "--output=jre"},
		} {
			program, err := sandbox.Program(ctx, tool)
			if err != nil {
				return err
			}
			cmd := exec.CommandContext(ctx, program, args...)
			cmd.Dir = root
			if _, err := programtest.Output(cmd); err != nil {
				return err
			}
		}
		return nil
	}
	return Image{
		Name: name, Entrypoint: append([]string{"/jre/bin/java"}, args...), Packages: []string{"libstdc++6", "zlib1g"},
		Add: add, Inputs: source,
	}
}
