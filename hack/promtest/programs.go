// Package promtest runs a real Prometheus or VictoriaMetrics on loopback, loaded
// with simulated history, and a proxy that injects faults in front of it.
package promtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Program returns the path of prometheus, promtool or victoria-metrics. One that
// is not on PATH is taken from its Debian package, which is unpacked under the
// user's cache directory, so that nothing is installed and no service starts.
func Program(ctx context.Context, name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	debianPackage := strings.Replace(name, "promtool", "prometheus", 1)
	dir := filepath.Join(cache, "rightsizer", "debian", debianPackage)
	path := filepath.Join(dir, "usr", "bin", name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	err = unpack(ctx, debianPackage, dir)
	if _, missing := os.Stat(path); missing != nil { // another test may have been quicker
		if err == nil {
			err = missing
		}
		return "", fmt.Errorf("%s is not on PATH, and Debian's package %s could not supply it (put it on PATH, or run apt-get update): %w", name, debianPackage, err)
	}
	return path, nil
}

func unpack(ctx context.Context, debianPackage, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "unpack")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := run(ctx, work, "apt-get", "download", debianPackage); err != nil {
		return err
	}
	archives, _ := filepath.Glob(filepath.Join(work, "*.deb"))
	if len(archives) != 1 {
		return fmt.Errorf("apt-get left %d archives", len(archives))
	}
	if err := run(ctx, work, "dpkg", "-x", archives[0], "root"); err != nil {
		return err
	}
	return os.Rename(filepath.Join(work, "root"), dir)
}

func run(ctx context.Context, dir, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, output)
	}
	return nil
}
