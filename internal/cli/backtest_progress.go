package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// progress shows how far a long run has come: on a terminal in one line that it
// redraws, elsewhere in a new line now and then. A short run shows nothing.
type progress struct {
	phase atomic.Pointer[progressPhase]
	// stop ends the display and clears its line. It may be called again.
	stop func()
}

type progressPhase struct {
	verb  string
	total int // 0 if unknown
	done  atomic.Int64
}

func startProgress(out io.Writer) *progress {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return newProgress(out, 250*time.Millisecond, "\r%s\x1b[K", "\r\x1b[K")
	}
	return newProgress(out, 3*time.Second, "%s\n", "")
}

func newProgress(out io.Writer, every time.Duration, format, erase string) *progress {
	var p progress
	var running sync.WaitGroup
	quit := make(chan struct{})
	p.begin("Starting", 0)
	p.stop = sync.OnceFunc(func() {
		close(quit)
		running.Wait()
	})
	running.Go(func() {
		for {
			select {
			case <-time.After(every):
				_, _ = fmt.Fprintf(out, format, p.phase.Load())
			case <-quit:
				_, _ = io.WriteString(out, erase)
				return
			}
		}
	})
	return &p
}

// begin starts a phase and returns its counter of rows.
func (p *progress) begin(verb string, total int) *atomic.Int64 {
	phase := &progressPhase{verb: verb, total: total}
	p.phase.Store(phase)
	return &phase.done
}

func (p *progressPhase) String() string {
	if p.total == 0 {
		return fmt.Sprintf("%s: %d rows", p.verb, p.done.Load())
	}
	return fmt.Sprintf("%s: %d%%", p.verb, p.done.Load()*100/int64(p.total))
}
