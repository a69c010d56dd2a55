package main

import (
	"context"
	_ "embed"
	"path/filepath"

	"github.com/rightsizer/rightsizer/hack/node"
	"github.com/rightsizer/rightsizer/internal/programtest"
)

const (
	redisImage = "localhost/redis:latest"
	javaImage  = "localhost/sessions:latest"
	// rightsizerTag is the version that the demo's image is stamped and tagged with.
	rightsizerTag = "demo"
)

//go:embed Sessions.java
var javaSource string

// programImages returns the archives of Redis and of a Java program.
func programImages(ctx context.Context) ([]string, error) {
	var archives []string
	for _, image := range []node.Image{
		{Name: redisImage, Entrypoint: []string{"/usr/bin/redis-server"}, Packages: []string{"redis-server", "redis-tools"}},
		node.JavaImage(javaImage, "Sessions", javaSource),
	} {
		archive, err := image.Build(ctx)
		if err != nil {
			return nil, err
		}
		archives = append(archives, archive)
	}
	return archives, nil
}

// buildRightsizerImage runs what "make dist" runs, for the guest's platform alone. It keeps this machine's paths in the binary,
// since leaving them out would compile Kubernetes once more.
func buildRightsizerImage(ctx context.Context, root string) error {
	_, err := programtest.Go(ctx, nil, "-C", filepath.Join(root, "hack"), "run", "./dist",
		"-platforms=linux/amd64", "-trimpath=false", "-version="+rightsizerTag, "-out="+filepath.Dir(rightsizerArchive(root)))
	return err
}

func rightsizerArchive(root string) string {
	return filepath.Join(root, ".tools", "demo-dist", "rightsizer_"+rightsizerTag+"_oci.tar")
}
