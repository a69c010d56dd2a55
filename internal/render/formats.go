package render

import (
	_ "embed"
	"encoding/json"
	"html/template"
	"io"
	"strings"
)

// baseCSS styles every page, in light and dark.
//
//go:embed base.css
var baseCSS string

// BaseCSS returns the style sheet that all pages share, for a <style> element.
func BaseCSS() template.CSS { return template.CSS(baseCSS) } //nolint:gosec // our own file

// JSON writes value indented, with a final newline.
func JSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// CSVText guards a cell of foreign text, so that no spreadsheet takes it for a
// formula. It is not for numbers, whose minus sign it would spoil.
func CSVText(text string) string {
	text = Text(text)
	if start := strings.TrimSpace(text); start != "" && strings.ContainsRune("=+-@＝＋－＠", []rune(start)[0]) {
		return "'" + text
	}
	return text
}
