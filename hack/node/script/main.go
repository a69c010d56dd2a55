//go:build linux

// Script is a workload for the real node. It takes the steps in its arguments in order, and then waits for SIGTERM. Sizes are in MiB.
//
//	memory=600        use this much anonymous memory from now on
//	ramp=600:2m       move to that much, evenly, over a time
//	cpu=250           use this many millicores from now on
//	sleep=3s          wait
//	write=PATH:250    add to a file, which fills the file cache or a tmpfs
//	read=PATH         read a file; a second read makes its cache active
//	stream=PATH:8     read a file round and round, so much a second, and log how much that has come to
//	remove=PATH       delete a file, and so its cache
//	need=500          from now on, exit with code 1 whenever the cgroup's memory limit is below this
//	exit=1            exit with this code
//	follow=PATH       take the steps in a file, and again whenever it changes
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// tick is how often the program looks at a file or moves along a ramp.
const tick = 500 * time.Millisecond

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM, os.Interrupt)
	go func() {
		if err := new(program).run(os.Args[1:]); err != nil {
			log.Print(err)
			os.Exit(2)
		}
	}()
	<-terminated
}

type program struct {
	memory memory
	cpu    cpu
}

func (p *program) run(steps []string) error {
	for _, step := range steps {
		name, value, _ := strings.Cut(step, "=")
		if err := p.step(name, value); err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
		log.Print("did ", step)
	}
	return nil
}

func (p *program) step(name, value string) error {
	first, second, _ := strings.Cut(value, ":")
	switch name {
	case "memory":
		return withNumber(value, p.memory.use)
	case "ramp":
		duration, err := time.ParseDuration(second)
		if err != nil {
			return err
		}
		return withNumber(first, func(size int) error { return p.memory.ramp(size, duration) })
	case "cpu":
		return withNumber(value, p.cpu.use)
	case "sleep":
		duration, err := time.ParseDuration(value)
		time.Sleep(duration)
		return err
	case "write":
		return withNumber(second, func(size int) error { return writeFile(first, size) })
	case "read":
		return readFile(value)
	case "stream":
		return withNumber(second, func(rate int) error { return streamFile(first, rate) })
	case "remove":
		return os.Remove(value)
	case "need":
		return withNumber(value, need)
	case "exit":
		return withNumber(value, exit)
	case "follow":
		return p.follow(value)
	}
	return errors.New("there is no such step")
}

func withNumber(text string, do func(int) error) error {
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return err
	}
	return do(int(number))
}

func exit(code int) error {
	os.Exit(code)
	return nil
}

// follow returns only with an error. A file that is missing has no steps yet.
func (p *program) follow(path string) error {
	for last := ""; ; time.Sleep(tick) {
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		if string(content) != last {
			last = string(content)
			if err := p.run(strings.Fields(last)); err != nil {
				return err
			}
		}
	}
}
