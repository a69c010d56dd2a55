package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rightsizer/rightsizer/hack/sandbox"
)

// cpuTime returns the user and system time that a process has had.
func cpuTime(pid int) (time.Duration, error) {
	const userField, tick = 11, 10 * time.Millisecond // counted from after the name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system int64
	_, err = fmt.Sscan(strings.Join(fields[userField:], " "), &user, &system)
	return time.Duration(user+system) * tick, err
}

// peakRSS returns the most MiB that a process has had resident.
func peakRSS(pid int) (float64, error) { return memory(pid, "VmHWM") }

// memory returns a line of a process's status, in MiB.
func memory(pid int, line string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), line+":")
	amount, _, _ := strings.Cut(rest, "kB")
	kib, err := strconv.ParseFloat(strings.TrimSpace(amount), 64)
	return kib / 1024, err
}

// probe checks a process as upstream's manifest has the kubelet do, until ctx ends,
// and returns the longest run of failures. The third in a row would restart it.
func probe(ctx context.Context, p *sandbox.Process) (longest int) {
	const initialDelay, period, timeout = 5 * time.Second, 10 * time.Second, time.Second
	for run, pause := 0, initialDelay; ; pause = period {
		select {
		case <-ctx.Done():
			return longest
		case <-time.After(pause):
		}
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		if _, err := p.Get(attempt, "/health-check"); err != nil {
			run++
		} else {
			run = 0
		}
		cancel()
		longest = max(longest, run)
	}
}

// saveProfile stores what a page under /debug/pprof/ returns, once the process serves it.
func saveProfile(ctx context.Context, p *sandbox.Process, page, file string) error {
	if err := p.Await(ctx, func(ctx context.Context) error {
		_, err := p.Get(ctx, "/health-check")
		return err
	}); err != nil {
		return err
	}
	profile, err := p.Get(ctx, "/debug/pprof/"+page)
	if err != nil {
		return err
	}
	return save(file, []byte(profile))
}

func save(file string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return err
	}
	return os.WriteFile(file, content, 0o600)
}

// freshCopy copies a program into a directory in small writes, as a container runtime unpacks an image. The kernel caches a file in
// units as large as the writes that made it, and maps whole units. A linker's output would thus count many MiB more as resident.
func freshCopy(program, dir string) (string, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(dir, filepath.Base(program)), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return "", err
	}
	for chunk := range slices.Chunk(content, 32<<10) {
		if _, err = file.Write(chunk); err != nil {
			break
		}
	}
	return file.Name(), errors.Join(err, file.Close())
}
