//go:build linux

package main

import (
	"errors"
	"io"
	"log"
	"os"
	"time"
)

// writeFile syncs, so that the cache that it leaves is clean and the kernel may reclaim it.
func writeFile(path string, sizeMiB int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	block := make([]byte, mebibyte)
	for i := 0; i < sizeMiB && err == nil; i++ {
		_, err = file.Write(block)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

func readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(io.Discard, file)
	return err
}

// streamFile returns only with an error.
func streamFile(path string, mibPerSecond int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	block, done := make([]byte, mebibyte), 0
	for range time.Tick(time.Second) {
		for range mibPerSecond {
			if _, err = file.Read(block); errors.Is(err, io.EOF) {
				_, err = file.Seek(0, io.SeekStart)
			}
			if err != nil {
				return err
			}
		}
		done += mibPerSecond
		log.Print("operations=", done)
	}
	return nil
}
