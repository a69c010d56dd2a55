package pages

import (
	"flag"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rightsizer/rightsizer/hack/browsertest"
)

var page = flag.String("page", "", "The absolute path of a report's page, for BenchmarkOpen.")

// search types into the filter, and gives the milliseconds that the page takes to draw the result.
const search = `(() => {
	const field = document.querySelector("[name=search]"), began = performance.now();
	field.value = "1";
	field.dispatchEvent(new Event("input", { bubbles: true }));
	document.body.offsetHeight;
	return performance.now() - began;
})()`

// BenchmarkOpen times a page until it is usable, and then its answer to a filter.
func BenchmarkOpen(b *testing.B) {
	if *page == "" {
		b.Skip("needs -page")
	}
	browser := browsertest.New(b)
	slowest := map[string]float64{}
	note := func(unit, expression string) {
		took, err := strconv.ParseFloat(browser.Eval(expression), 64)
		if err != nil {
			b.Fatal(err)
		}
		slowest[unit] = max(slowest[unit], took)
	}
	for b.Loop() {
		browser.Do(chromedp.Navigate("about:blank"), chromedp.Navigate("file://"+*page), chromedp.WaitVisible(chromedp.CSS("#containers tbody tr")))
		note("ms-until-usable", "performance.now()")
		note("ms-to-filter", search)
	}
	for unit, took := range slowest {
		b.ReportMetric(took, unit)
	}
}
