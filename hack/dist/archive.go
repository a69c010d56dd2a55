package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"time"
)

// entry is a member of a tar file.
type entry struct {
	header  tar.Header
	content []byte
}

func file(name string, mode int64, content []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}, content}
}

func directory(name string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}}
}

// writeTar gives all entries one owner and one time, so that the same source
// gives the same checksums.
func writeTar(w io.Writer, entries ...entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		e.header.ModTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
		if err := archive.WriteHeader(&e.header); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

// writeArchive writes one platform's .tar.gz. kubectl finds a plugin by its file's name.
func writeArchive(w io.Writer, binary, license []byte) error {
	plugin := entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: "kubectl-rightsizer", Linkname: "rightsizer", Mode: 0o777}}
	compressed := gzip.NewWriter(w)
	err := writeTar(compressed, file("LICENSE", 0o644, license), file("rightsizer", 0o755, binary), plugin)
	return errors.Join(err, compressed.Close())
}
