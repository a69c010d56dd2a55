package main

import (
	"bytes"
	"encoding/pem"
	"io"
	"io/fs"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// newImage returns an image of one layer, laid out and started as the Dockerfile's is.
func newImage(platform v1.Platform, version string, binary, license []byte) (v1.Image, error) {
	var content bytes.Buffer
	if err := writeTar(&content,
		file("LICENSE", 0o644, license),
		directory("etc"), directory("etc/ssl"), directory("etc/ssl/certs"),
		file("etc/ssl/certs/ca-certificates.crt", 0o644, publicRoots()),
		file("recommender", 0o755, binary),
	); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint:   []string{"/recommender"},
			User:         "65534:65534", // a number, or the kubelet cannot check runAsNonRoot
			ExposedPorts: map[string]struct{}{"8942/tcp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "rightsizer",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// publicRoots returns Mozilla's root certificates, for a Prometheus behind a
// public CA. The build machine's own may hold private ones.
func publicRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // PEM cannot say that a root is trusted only in part
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

// writeImages writes an OCI archive that holds one multi-platform image, tagged
// with the version. It lays the files out in dir first.
func writeImages(w io.Writer, dir, version string, images []v1.Image) error {
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		config, err := image.ConfigFile()
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := path.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": version,
		"io.containerd.image.name":          "localhost/rightsizer:" + version,
	})); err != nil {
		return err
	}
	var entries []entry
	files := os.DirFS(dir)
	if err := fs.WalkDir(files, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if d.IsDir() {
			entries = append(entries, directory(name))
			return nil
		}
		content, err := fs.ReadFile(files, name)
		entries = append(entries, file(name, 0o644, content))
		return err
	}); err != nil {
		return err
	}
	return writeTar(w, entries...)
}
