package metricsource

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of a trace.
const (
	maxTraceBytes = 4 << 30 // of text, after unpacking
	maxTraceLines = 20_000_000
	maxTraceRow   = 1 << 20  // bytes, give or take a buffer of maxTraceHead
	maxTraceHead  = 64 << 10 // bytes in which the header must end
	maxTraceTitle = 100      // lines in which it must stand
	maxTraceName  = 253      // bytes, as in Kubernetes
)

// traceText yields a trace as UTF-8 with "\n" for every line end, and fails as soon as a limit is passed.
type traceText struct {
	r                    io.Reader
	bytes, lines, rowEnd int64
	afterCR              bool
	err                  error // the first one, other than io.EOF
}

func openTrace(r io.Reader) (*traceText, error) {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxTraceBytes {
			return nil, traceTooLarge(maxTraceBytes>>30, "GiB")
		}
	}
	buffered := bufio.NewReader(r)
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r = buffered
	if string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("the gzip header is damaged: %w", err)
		}
	}
	return &traceText{r: transform.NewReader(r, unicode.BOMOverride(transform.Nop)), rowEnd: maxTraceRow}, nil
}

func traceTooLarge(limit int, unit string) error {
	return fmt.Errorf("the trace is over the limit of %d %s: split it by namespace", limit, unit)
}

// startRow gives the next row its allowance of bytes.
func (t *traceText) startRow() { t.rowEnd = t.bytes + maxTraceRow }

func (t *traceText) Read(p []byte) (int, error) {
	switch {
	case t.err != nil:
	case t.bytes > maxTraceBytes:
		t.err = traceTooLarge(maxTraceBytes>>30, "GiB")
	case t.lines > maxTraceLines:
		t.err = traceTooLarge(maxTraceLines/1_000_000, "million lines")
	case t.bytes > t.rowEnd:
		t.err = fmt.Errorf("no row ends within the limit of %d MiB: a quote may be left open", maxTraceRow>>20)
	}
	if t.err != nil {
		return 0, t.err
	}
	n, err := t.r.Read(p)
	n = t.unifyLineEnds(p[:n])
	t.bytes += int64(n)
	t.lines += int64(bytes.Count(p[:n], []byte{'\n'}))
	if err != nil && !errors.Is(err, io.EOF) {
		t.err = err
		if errors.Is(err, io.ErrUnexpectedEOF) {
			t.err = fmt.Errorf("the file is cut short: %w", err)
		}
		return n, t.err
	}
	return n, err
}

// unifyLineEnds turns "\r\n" and "\r" into "\n" in place, and returns the new length.
func (t *traceText) unifyLineEnds(p []byte) int {
	if !t.afterCR && bytes.IndexByte(p, '\r') < 0 {
		return len(p)
	}
	n := 0
	for _, b := range p {
		second := t.afterCR && b == '\n'
		if t.afterCR = b == '\r'; t.afterCR {
			b = '\n'
		}
		if !second {
			p[n] = b
			n++
		}
	}
	return n
}
