// Package browsertest opens the project's pages in a real Chromium, and checks what every page must get right.
package browsertest

import (
	"cmp"
	"context"
	_ "embed"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

var (
	//go:embed contrast.js
	contrastJS string
	//go:embed cutoff.js
	cutOffJS string
)

// Browser is one tab. Each method fails the test on an error.
type Browser struct {
	t   testing.TB
	ctx context.Context

	mu       sync.Mutex
	requests []string
}

// New starts $CHROMIUM, or the chromium on PATH, 1280 pixels wide. It reaches nothing but 127.0.0.1.
// It skips the rest of the test unless SANDBOX_PAGES is set.
func New(t testing.TB) *Browser {
	t.Helper()
	if os.Getenv("SANDBOX_PAGES") == "" {
		t.Skip("needs Chromium: make test-all runs it, and so does SANDBOX_PAGES=1")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium")),
		chromedp.StartTimeout(2*time.Minute), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	for _, flag := range []string{
		"disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &Browser{t: t, ctx: ctx}
	b.Resize(1280, 900)
	sent := chromedp.Events(ctx, network.RequestWillBeSent)
	go func() {
		for event, err := range sent {
			if b.mu.Lock(); err == nil && !strings.HasPrefix(event.Request.URL, "data:") {
				b.requests = append(b.requests, event.Request.URL)
			}
			b.mu.Unlock()
		}
	}()
	return b
}

func (b *Browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// Do runs steps, such as chromedp.Click.
func (b *Browser) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.must(chromedp.Do(b.ctx, steps...))
}

// Open saves a page as a file and opens it. It returns the address.
func (b *Browser) Open(html string) string {
	b.t.Helper()
	file := filepath.Join(b.t.TempDir(), "page.html")
	b.must(os.WriteFile(file, []byte(html), 0o600))
	b.Do(chromedp.Navigate("file://" + file))
	return "file://" + file
}

// Eval returns the value of a JavaScript expression as text.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	b.must(err)
	return value
}

// Text returns the words of the visible elements that a CSS selector matches, with " | " between elements.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return b.Eval("[...document.querySelectorAll(`" + selector + "`)].filter(e => e.checkVisibility())" +
		`.map(e => (e.innerText ?? e.textContent).replace(/\s+/g, " ").trim()).join(" | ")`)
}

// Resize sets the size of the window's content.
func (b *Browser) Resize(width, height int64) {
	b.t.Helper()
	b.Do(chromedp.EmulateViewport(width, height))
}

// Media sets the medium, "screen" or "print", and the preferred scheme, "light" or "dark".
func (b *Browser) Media(medium, scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: medium, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.must(err)
}

// Requests returns the addresses that the tab has asked for.
func (b *Browser) Requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return append([]string{}, b.requests...)
}

// LowContrast lists the visible text that misses WCAG AA by its computed colours, in light or in dark.
func (b *Browser) LowContrast() (found string) {
	b.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		b.Media("screen", scheme)
		found += b.Eval(contrastJS)
	}
	return found
}

// CutOff lists the visible text that sticks out of the window's sides, or that a box hides or scrolls.
func (b *Browser) CutOff() string {
	b.t.Helper()
	return b.Eval(cutOffJS)
}

// Screenshot saves what the window shows as NAME.png, if $SCREENSHOTS names a directory.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	if os.Getenv("SCREENSHOTS") != "" {
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		b.must(err)
		b.keep(name+".png", image)
	}
}

// Print prints the page on the paper that its style asks for, and returns the number of sheets and their size in points.
// It saves NAME.pdf if $SCREENSHOTS names a directory.
func (b *Browser) Print(name string) (sheets int, size string) {
	b.t.Helper()
	b.Media("", "light")
	pdf, err := chromedp.Run(b.ctx, chromedp.PrintToPDF(chromedp.PDFPreferCSSPageSize()))
	b.must(err)
	b.keep(name+".pdf", pdf)
	boxes := regexp.MustCompile(`/MediaBox \[0 0 (\d+)\S* (\d+)`).FindAllSubmatch(pdf, -1)
	if len(boxes) == 0 {
		b.t.Fatal("the PDF has no page")
	}
	return len(boxes), string(boxes[0][1]) + "×" + string(boxes[0][2])
}

func (b *Browser) keep(name string, content []byte) {
	b.t.Helper()
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		b.must(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
}
