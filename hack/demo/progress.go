package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// progress draws a bar on standard error: in place on a terminal, else a line for each day.
type progress struct {
	days, shown int
}

func (p *progress) draw(days float64, note string) {
	const width = 28
	filled := int(width * days / float64(p.days))
	line := fmt.Sprintf("[%s%s] day %2d of %d  %s", strings.Repeat("#", filled), strings.Repeat(".", width-filled), int(days), p.days, note)
	switch onTerminal := term.IsTerminal(int(os.Stderr.Fd())); {
	case onTerminal && int(days) < p.days:
		fmt.Fprint(os.Stderr, "\r", line, "\x1b[K")
	case onTerminal:
		fmt.Fprintln(os.Stderr, "\r"+line+"\x1b[K")
	case int(days) > p.shown:
		fmt.Fprintln(os.Stderr, strings.TrimSpace(line))
	}
	p.shown = int(days)
}
