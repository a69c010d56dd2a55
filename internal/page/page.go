// Package page is what the HTML pages share: their frame, their base style and a few elements.
package page

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

// baseCSS styles every page, in light and dark.
//
//go:embed base.css
var baseCSS string

// packingLevel is where gzip stops getting much smaller for its time.
const packingLevel = 5

// Write writes a page that may load nothing and run no script but its own.
// css and script, which may be empty, must be ours: they alone are not escaped.
func Write(out io.Writer, title, css, script string, content ...g.Node) error {
	policy := "default-src 'none'; style-src 'unsafe-inline'"
	if script != "" {
		digest := sha256.Sum256([]byte(script))
		policy += "; script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
	}
	buffered := bufio.NewWriter(out)
	err := g.Group{h.Doctype(h.HTML(h.Lang("en"),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.Meta(g.Attr("http-equiv", "Content-Security-Policy"), h.Content(policy)),
			h.TitleEl(g.Text(title)),
			h.StyleEl(g.Raw(baseCSS+css)),
		),
		h.Body(h.Main(content...), g.If(script != "", h.Script(g.Raw(script)))),
	)), g.Text("\n")}.Render(buffered)
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// LineEach writes an element for each item, on a line of its own. It builds them
// one at a time, so that a long list is never held whole.
func LineEach[T any](items []T, element func(int, T) g.Node) g.Node {
	return g.NodeFunc(func(out io.Writer) error {
		for i, item := range items {
			if err := (g.Group{g.Text("\n"), element(i, item)}).Render(out); err != nil {
				return err
			}
		}
		return nil
	})
}

// Data packs what a script is to draw as a compressed JSON array, one element for each item, in a template that has the name as data-name.
func Data[T, D any](name string, items []T, convert func(*T) D) g.Node {
	return h.Template(h.Data("name", name), g.NodeFunc(func(out io.Writer) error {
		encoded := base64.NewEncoder(base64.StdEncoding, out)
		zipped, _ := gzip.NewWriterLevel(encoded, packingLevel) // the level is valid
		encoder := json.NewEncoder(zipped)
		// The writer keeps its first error, and Close returns it.
		_, _ = io.WriteString(zipped, "[")
		for i := range items {
			if i > 0 {
				_, _ = io.WriteString(zipped, ",")
			}
			if err := encoder.Encode(convert(&items[i])); err != nil {
				return err
			}
		}
		_, _ = io.WriteString(zipped, "]")
		return errors.Join(zipped.Close(), encoded.Close())
	}))
}

// Classed is an element of a class that holds only text.
func Classed(element func(...g.Node) g.Node, class, text string) g.Node {
	return element(h.Class(class), g.Text(text))
}

// SVGPath is a path of a class, or nothing if there is nothing to draw.
func SVGPath(class, path string) g.Node {
	return g.If(path != "", g.El("path", g.If(class != "", h.Class(class)), g.Attr("d", path)))
}
