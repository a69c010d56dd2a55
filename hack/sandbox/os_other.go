//go:build !linux

package sandbox

import (
	"errors"
	"syscall"
)

// childAttributes leaves a child in its parent's process group, where Ctrl-C reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }

func leaveNetwork() error { return errors.ErrUnsupported }
