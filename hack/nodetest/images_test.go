package nodetest

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rightsizer/rightsizer/hack/node"
	"github.com/rightsizer/rightsizer/internal/programtest"
)

var (
	//go:embed testdata/postgres.sh
	postgresScript string
	//go:embed testdata/Catalog.java
	catalogSource string
)

const (
	postgresPackage = "postgresql-15"
	// nobody runs PostgreSQL, which refuses to be root.
	nobody = 65534
)

var (
	postgresImage = node.Image{
		Name: "localhost/database:latest", Entrypoint: []string{"/bin/sh", "/postgres.sh"},
		Packages: []string{postgresPackage, "postgresql-client-15", "busybox-static", "coreutils"},
		Add:      addDatabase, Inputs: postgresScript,
	}
	// Neither its name nor a pod's spec shows that this is a JVM.
	catalogImage = node.JavaImage("localhost/catalog:latest", "Catalog", catalogSource, "-XX:TieredStopAtLevel=1", "-cp", "/app", "Catalog")
)

// buildImages builds the images of real programs while there is a network, unless -run leaves out the test that needs them.
func buildImages(ctx context.Context) error {
	tests, _, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	if runs, err := regexp.MatchString(tests, "TestRealProgramsKeepTheirSpeed"); !runs {
		return err
	}
	_, postgresErr := postgresImage.Build(ctx)
	_, catalogErr := catalogImage.Build(ctx)
	return errors.Join(postgresErr, catalogErr)
}

// addDatabase creates the database on this machine, since the guest would take minutes.
func addDatabase(ctx context.Context, root string) error {
	// An image leaves out /usr/share, of which PostgreSQL needs its own part.
	if err := programtest.UnpackDebian(ctx, root, postgresPackage); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(root, "postgres.sh"), []byte(postgresScript), 0o600); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "sh", "-ec", `
		mkdir -p dev etc tmp
		touch dev/null
		echo nobody:x:65534:65534::/:/bin/sh >etc/passwd
		ln -s busybox bin/sh
		unshare --map-user=65534 --map-group=65534 --root=. /bin/sh /postgres.sh create
		rm -r dev usr/lib/*/libLLVM* usr/lib/*/libz3*`)
	cmd.Dir = root
	_, err := programtest.Output(cmd)
	return err
}
