package term

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// Progress shows how far a long run has come: on a terminal in one line that it
// redraws, elsewhere in a new line now and then. A short run shows nothing.
type Progress struct {
	phase atomic.Pointer[progressPhase]
	// Stop ends the display and clears its line. It may be called again.
	Stop func()
}

type progressPhase struct {
	verb  string
	total int // 0 if unknown
	done  atomic.Int64
}

// StartProgress starts the display.
func StartProgress(out io.Writer) *Progress {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return newProgress(out, 250*time.Millisecond, "\r%s\x1b[K", "\r\x1b[K")
	}
	return newProgress(out, 3*time.Second, "%s\n", "")
}

func newProgress(out io.Writer, every time.Duration, format, erase string) *Progress {
	var p Progress
	var running sync.WaitGroup
	quit := make(chan struct{})
	p.Begin("Starting", 0)
	p.Stop = sync.OnceFunc(func() {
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

// Begin starts a phase and returns its counter of rows.
func (p *Progress) Begin(verb string, total int) *atomic.Int64 {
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

// patience is how long a command runs before it shows that it is at work.
const patience = 2 * time.Second

var started = time.Now()

// StatusLine returns a function that redraws one line of a terminal, and does nothing elsewhere. An empty text clears the line.
// For the program's first two seconds it draws nothing.
func StatusLine(out io.Writer) func(text string) {
	if file, ok := out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return func(string) {}
	}
	line := &statusLine{out: out}
	time.AfterFunc(patience-time.Since(started), line.show)
	return line.set
}

type statusLine struct {
	mu          sync.Mutex
	out         io.Writer
	visible     bool
	text, drawn string
}

func (l *statusLine) set(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = text
	l.draw()
}

func (l *statusLine) show() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.visible = true
	l.draw()
}

func (l *statusLine) draw() {
	if l.visible && l.text != l.drawn {
		_, _ = fmt.Fprintf(l.out, "\r%s\x1b[K", l.text)
		l.drawn = l.text
	}
}
