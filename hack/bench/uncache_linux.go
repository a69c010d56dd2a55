package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// uncache drops a file from the page cache. The kernel maps a binary in the
// pieces in which it is cached, and a linker leaves pieces of 2 MiB, so RSS
// would depend on which recommender was built last.
func uncache(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
}
