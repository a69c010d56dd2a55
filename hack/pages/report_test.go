package pages

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/hack/browsertest"
	"github.com/rightsizer/rightsizer/internal/cmd/report"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet/fleettest"
	"github.com/rightsizer/rightsizer/internal/cmd/report/format"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/view"
)

// hostile is what an owner's name may be.
const hostile = `"><img src=x onerror="document.title='run'"></script>`

var priced = report.Options{Prices: view.Prices{Core: 100.0 / 730, GiB: 25.0 / 730, Currency: "EUR"}, GroupBy: "label:team"}

// neglected is a simulated fleet with one of each kind of row, and enough others to scroll.
func neglected(t *testing.T) *fleet.Fleet {
	f := fleettest.New(t, 12)
	in := func(namespace string, w *fleet.Workload) *fleet.Workload {
		w.Namespace, w.Labels = namespace, map[string]string{"team": namespace + "-team"}
		return w
	}
	killed := in("pay", f.Deploy("ledger", 3, "1/128Mi", "2/2Gi", 0, 0))
	f.Use(killed, 12*24, func(hour float64) (float64, float64) { return 0.4 + 0.2*math.Sin(hour/4), 1300 + 500*math.Sin(hour/30) })
	f.Kill(killed)
	in("pay", f.Deploy("checkout", 4, "4/8Gi", "/8Gi", 0.5, 1000)).Snapshot.Unread = engine.Owners
	resized := in("pay", f.Deploy("fraud", 2, "500m/900Mi", "/900Mi", 0.5, 750))
	resized.Snapshot.Template = kuberules.NewTemplate(&corev1.PodTemplateSpec{Spec: podtest.Pod(podtest.Container("app", "2/4Gi", "/4Gi")).Spec})
	f.Use(in("pay", f.Deploy("young", 2, "9/16Gi", "", 0, 0)), 2, func(float64) (float64, float64) { return 0.1, 100 })

	f.Deploy("web", 6, "2/600Mi", "/600Mi", 0.25, 500)
	f.Scale("web", corev1.ResourceCPU).MinReplicas = 6
	meshed := in("shop", f.Deploy("cart", 2, "1/2Gi", "/2Gi", 0.5, 500, fleettest.Container("proxy", "1/1Gi", "/1Gi")))
	f.UseIn(meshed, "proxy", 48, func(float64) (float64, float64) { return 0.05, 80 })
	in("shop", f.Deploy("images", 8, "500m/600Mi", "600m/600Mi", 0.5, 500, func(p *corev1.Pod) { p.OwnerReferences = nil })).
		Usage["app"] = load.Usage{Source: load.FromPrometheus, Periods: 100, Throttled: 31}
	in("shop", f.Deploy(hostile, 1, "", "", 0.1, 90))
	for i := range 20 {
		in("search", f.Deploy(fmt.Sprint("indexer-of-the-product-catalogue-", i), 2, "1/1Gi", "2/4Gi", 0.1+0.02*float64(i), 200+30*float64(i)))
	}
	f.ReadErrors = []load.ReadError{{What: "resourcequotas", Reason: "forbidden", Without: "recommendations may exceed a quota"}}
	f.Prometheus = "prometheus:9090"
	f.LimitRanges, f.Cluster = map[string][]*corev1.LimitRange{}, fleet.Cluster{Version: "v1.35.0", InPlaceResize: new(true)}
	return f.Sized(false)
}

// reportPage is a browser that shows a report.
type reportPage struct {
	*browsertest.Browser
	t *testing.T
}

func newReportPage(t *testing.T) reportPage {
	t.Parallel()
	return reportPage{browsertest.New(t), t}
}

func (p reportPage) show(options report.Options, inputs ...report.Input) (address string) {
	p.t.Helper()
	r, err := report.Build(inputs, options)
	write, formatErr := format.Writer("html", 0)
	var html strings.Builder
	if err := errors.Join(err, formatErr); err != nil {
		p.t.Fatal(err)
	}
	if err := write(&html, r); err != nil {
		p.t.Fatal(err)
	}
	address = p.Open(html.String())
	p.await("#filters")
	return address
}

func (p reportPage) await(selector string) {
	p.t.Helper()
	p.Do(chromedp.WaitVisible(chromedp.CSS(selector)))
}

// visit opens an address afresh, as one who was sent it.
func (p reportPage) visit(address string) {
	p.t.Helper()
	p.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(address))
	p.await("#filters")
}

func (p reportPage) inWindow(selector string) {
	p.t.Helper()
	if p.Eval("(({top, bottom}) => top >= 0 && bottom <= innerHeight)(document.querySelector(`"+selector+"`).getBoundingClientRect())") != "true" {
		p.t.Errorf("%s is not in the window", selector)
	}
}

func (p reportPage) click(selector string) {
	p.t.Helper()
	p.Do(chromedp.Click(chromedp.CSS(selector)))
}

func (p reportPage) choose(filter, option string) {
	p.t.Helper()
	p.Do(chromedp.SendKeys(chromedp.CSS("#"+filter), option))
}

func (p reportPage) same(got, want string) {
	p.t.Helper()
	if got != want {
		p.t.Errorf("got  %s\nwant %s", got, want)
	}
}

// says checks that the visible elements of a selector hold each text.
func (p reportPage) says(selector string, texts ...string) {
	p.t.Helper()
	got := p.Text(selector)
	for _, text := range texts {
		if !strings.Contains(got, text) {
			p.t.Errorf("%s lacks %q: %.1000s", selector, text, got)
		}
	}
}

const (
	names  = "td.name > button"
	ledger = `tr[data-key$="pay/ledger/app"]`
)

func TestReportPageKeepsItsViewInTheAddress(t *testing.T) {
	p := newReportPage(t)
	p.show(priced, report.Input{Fleet: neglected(t)})
	p.choose("namespace", "pay")
	p.click("th.memory-running button")
	p.click(ledger + " .pods")
	p.click(`details[data-kind="EvictionRisk"] summary`)
	view := func() string {
		return p.Eval(`document.getElementById("namespace").value`) + p.Text(names+", th[aria-sort], .detail .sizes, details[open] li, #selection")
	}
	// The guess has the most memory, and stays last. As text, 900Mi would come before 8Gi.
	p.same(p.Text("td.memory-running"), "8Gi | 900Mi | 128Mi | 16Gi")
	p.says(".detail", "recent OOM kill")
	want, address := view(), p.Eval("location.href")

	p.Do(chromedp.Navigate("about:blank"))
	p.Do(chromedp.NavigateBack())
	p.Do(chromedp.WaitVisible(chromedp.CSS(".detail")))
	p.same(view(), want)
	p.visit(address)
	p.same(view(), want)

	p.click("th.memory-running button")
	p.same(p.Text("td.memory-running"), "128Mi | 900Mi | 8Gi | 16Gi")
	p.Do(chromedp.NavigateBack())
	p.Do(chromedp.WaitVisible(chromedp.CSS(`th.memory-running[aria-sort="descending"]`)))
	p.same(view(), want)
}

func TestALinkLandsOnWhatItsSenderSaw(t *testing.T) {
	p := newReportPage(t)
	file := p.show(priced, report.Input{Fleet: neglected(t)})
	const last = `tr[data-key$="pay/young/app"]`
	p.click(ledger + " button")
	p.click(last + " button")
	p.visit(p.Eval("location.href"))
	p.inWindow(last)
	p.same(p.Eval(`document.querySelectorAll(".detail").length`), "2")
	// The row has a finding for each of its three pods.
	p.same(p.Eval(`document.querySelector(".detail").innerText.match(/Pod ledger-\d/g).sort()`), "Pod ledger-0,Pod ledger-1,Pod ledger-2")

	p.visit(file)
	p.choose("namespace", "pay")
	p.click(`#filters a[href="#at=table"]`)
	p.visit(p.Eval("location.href"))
	p.inWindow(last)

	p.visit(file + "#namespace=gone&sort=nothing&open=%22]&at=table")
	p.says("#missing", "namespace “gone”", `container “"]”`)
	p.inWindow("#missing")
	p.same(p.Text("#table .count"), "29")
	p.Screenshot("missing")
}

func TestTheTableStaysNearItsFilter(t *testing.T) {
	p := newReportPage(t)
	p.Resize(390, 844)
	p.show(priced, report.Input{Fleet: neglected(t)})
	p.click(`#table a[href="#at=filters"]`)
	p.Do(chromedp.KeyEvent("ledger"))
	p.inWindow("#search")
	p.inWindow(ledger)
	p.Screenshot("phone-filtered")
	tabs := 0
	for ; tabs < 20 && p.Eval(`document.activeElement.closest("tr[data-key]") !== null`) != "true"; tabs++ {
		p.Do(chromedp.KeyEvent(kb.Tab))
	}
	if tabs == 20 {
		t.Error("Tab does not lead from the filter to the row")
	}
}

func TestALargePageDrawsAScreenfulAndReachesEveryRow(t *testing.T) {
	p := newReportPage(t)
	f := fleettest.New(t, 100)
	for i := range 300 {
		f.Deploy(fmt.Sprint("web-", i), 1, fmt.Sprintf("%dm/1Gi", 1000+i), "", 0.1, 200)
	}
	file := p.show(priced, report.Input{Fleet: f.Sized(false)})
	const rows = `document.querySelectorAll("tr[data-key]").length`
	p.same(p.Eval(rows), "50")
	p.click("#containers .more a")
	p.same(p.Eval(rows), "250")
	p.visit(file + "#open=Deployment:shop/web-0/app")
	p.inWindow(`tr[data-key$="/web-0/app"]`)
}

func TestReportPageFollowsTheFilter(t *testing.T) {
	p := newReportPage(t)
	address := p.show(priced, report.Input{Fleet: neglected(t)})
	p.same(p.Eval(`[...document.querySelectorAll("#actions li")].filter(a => a.checkVisibility()).length`), "10")
	team := p.Text(`tr[data-name="pay-team"]`)

	p.click(`tr[data-name="pay-team"] a`)
	p.same(p.Text(names), "ledger | checkout | fraud | young")
	p.same(p.Text(".lines tbody tr"), team) // the script's sums and their wording are the report's
	p.says("#selection", "4 of 29 containers: pay-team", "Requested 38 ", "Requested 66.1Gi", "5,453 EUR now")
	p.same(p.Text("#diagnosis"), "")
	p.says("#actions", "Raise memory limits that are too low", "pay/checkout/app", "Gather more history")
	const kinds = `details[data-kind="CPULimit"] .count, details[data-kind="NoLimitRange"] .count, details[data-kind="BestEffort"]`
	p.same(p.Text(kinds), "")
	p.click(".minor a")
	p.same(p.Text(kinds), "1 | 1")
	p.Eval("scrollTo(0, 0)")
	p.Screenshot("filtered")
	p.click("#filters .filtered")

	// Every choice and link leads to rows, under another filter too.
	leadsNowhere := `(() => {
		const controls = () => [...document.querySelectorAll("option, #findings a, #actions a, .lines a")].filter(e => !e.closest("[hidden]"));
		const before = location.hash || "#";
		return controls().map(e => e.textContent).filter((_, i) => {
			const e = controls()[i], select = e.closest("select");
			if (select) { select.value = e.value; select.dispatchEvent(new Event("input", {bubbles: true})); } else e.click();
			const empty = !document.querySelector("tr[data-key]") || e.hash?.startsWith("#open") && !document.querySelector(".detail");
			history.replaceState(null, "", before); dispatchEvent(new Event("hashchange"));
			return empty;
		});
	})()`
	p.choose("kind", "BestEffort")
	p.same(p.Eval(leadsNowhere), "")
	p.click("#filters .filtered")
	p.same(p.Eval(leadsNowhere), "")

	p.click(`details[data-kind="IdleAtMinReplicas"] summary`)
	p.click(`details[open] li a`)
	p.says(".detail", "IdleAtMinReplicas", "minimum of 6 pods")
	p.click(`details[open] .follow a`)
	p.same(p.Text(names+", #findings h2 .count"), "web | 1")
	p.click("#filters .filtered")

	p.choose("search", "ONERROR")
	p.same(p.Text(names), hostile)
	p.click("tr:not([hidden]) > .name > button")
	p.same(p.Eval(`document.title + " " + document.images.length + " " + document.scripts.length`), "Right-sizing report 0 1")
	p.choose("search", "zzz")
	p.click("#nothing a")
	p.same(p.Text("#table .count"), "29")
	p.same(strings.Join(p.Requests(), " "), address)
}

func TestReportPageCanBeReadAnywhere(t *testing.T) {
	p := newReportPage(t)
	address := p.show(priced, report.Input{Fleet: neglected(t)})
	p.says(".notice", "Could not read resourcequotas (forbidden)", "Pods were matched by name for 1 container")
	p.says("#diagnosis .cost", "Cost of nodes", "24,000 EUR now", "EUR to save")
	p.says("tr.guess", "young", "guess", "~120Mi")
	p.same(p.Text(ledger+` [data-tone="rise"].memory-target, `+ledger+` [data-tone="cut"].cpu-target`), "600m | 3Gi")
	p.same(p.Text(`tr[data-key*="/images/"] .cpu-throttled`), "31%")
	p.says("#diagnosis", "Gi to free", "can go")
	p.says("#nodes", "Once right-sized", "pod shop/images-0 has no controller")
	p.same(p.Text(`tr[data-key*="/cart/"] small`), "shop · proxy | shop · app")
	p.same(p.Text(`tr[data-key*="/fraud/"] :is(.memory-declared, .memory-running, .memory-target)`), "4Gi | 900Mi | 900Mi")

	for _, width := range []int64{390, 800, 1280} {
		p.Resize(width, 900)
		p.visit(address)
		p.Screenshot(fmt.Sprint("top-", width))
		p.click(`details[data-kind="CPULimit"] summary`)
		p.Do(chromedp.Focus(chromedp.CSS(ledger+" + tr button")),
			chromedp.KeyEvent(kb.Tab, chromedp.KeyModifiers(chromedp.ModifierShift)), chromedp.KeyEvent(" "))
		p.says(ledger, "ledger", "128Mi", "1 OOM")
		p.says(".detail", "Declared Running Target", "Why", "recent OOM kill at", "OOM kills: 1 on Mar 9", "UndersizedMemoryLimit")
		p.same(p.Eval(`document.querySelector(".days .used:is(path)").getAttribute("d").split("M").length - 1`), "13")
		p.same(p.CutOff(), "")
		p.Eval(`document.querySelector('` + ledger + `').scrollIntoView()`)
		p.Screenshot(fmt.Sprint("row-", width))
		p.Eval(`scrollBy(0, 400)`)
		p.same(p.Eval(`Math.round(document.querySelector("#containers th.name").getBoundingClientRect().top)`),
			map[bool]string{false: "0", true: "50"}[width > 940])
		p.Screenshot(fmt.Sprint("rows-", width))
	}
	p.same(p.LowContrast(), "")
	p.Media("screen", "dark")
	p.same(p.Eval(`getComputedStyle(document.body).backgroundColor`), "rgb(14, 17, 23)")
	p.Eval(`document.getElementById("actions").scrollIntoView()`)
	p.Screenshot("dark")

	// A4 less its margins is 703 pixels wide, and paper is white whatever the screen is.
	p.Resize(703, 1000)
	p.Media("print", "dark")
	p.same(p.CutOff()+p.Text("#filters")+p.Eval(`getComputedStyle(document.body).backgroundColor`), "rgb(255, 255, 255)")
	p.says(ledger, "128Mi")
	p.Resize(1280, 900)
	if sheets, size := p.Print("report"); sheets > 7 || size != "594×841" {
		t.Errorf("it prints on %d sheets of %s", sheets, size)
	}
}

func TestReportPageShowsEachVerdict(t *testing.T) {
	p := newReportPage(t)
	fleetOf := func(requests string, cores float64, hours int) *fleet.Fleet {
		f := fleettest.New(t, 10)
		f.Use(f.Deploy("web", 100, requests, "", 0, 0), hours, func(float64) (float64, float64) { return cores, 500 })
		return f.Sized(false)
	}
	check := func(name string, options report.Options, want []string, inputs ...report.Input) {
		t.Helper()
		p.show(options, inputs...)
		p.says("main", want...)
		p.Screenshot(name)
		p.Resize(390, 900)
		p.same(p.LowContrast()+p.CutOff(), "")
		p.Resize(1280, 900)
	}
	verdict := func(name string, f *fleet.Fleet, want ...string) {
		t.Helper()
		check(name, priced, want, report.Input{Fleet: f})
	}
	verdict("requests", fleetOf("940m/1Gi", 0.31, 48), "a problem of requests, not of capacity", "4 needed of 10 6 can go", "12,000 EUR to save")
	verdict("capacity", fleetOf("940m/1Gi", 0.9, 48), "a problem of capacity, not of requests", "13 needed of 10 3 to add", "6,000 EUR more")
	verdict("under-requested", fleetOf("100m/1Gi", 0.9, 48), "Low requests hide")
	verdict("healthy", fleetOf("700m/1Gi", 0.65, 48), "Neither requests nor capacity")
	verdict("spare", fleetOf("200m/600Mi", 0.19, 48), "capacity to spare")
	verdict("guess", fleetOf("940m/1Gi", 0.31, 2), "every recommendation here is a guess", "a month guess", "~310m")
	verdict("empty", fleettest.New(t, 1).Sized(false), "No running pods were found")
	team := fleetOf("940m/1Gi", 0.31, 48)
	team.Scope.Namespace = "shop"
	verdict("team", team, "These pods request 94 cores", "Cost of requests, a month", "11,900 EUR now")
	check("no-prices", report.Options{}, []string{"No prices were given", "--node-price"}, report.Input{Fleet: team})

	prod, edge := report.Input{Context: "prod", Fleet: fleetOf("940m/1Gi", 0.31, 48)}, report.Input{Context: "edge", Err: errors.New("timeout")}
	options := priced
	options.Old, _ = report.Build([]report.Input{prod}, priced)
	prod.Fleet = fleetOf("500m/1Gi", 0.31, 48)
	check("contexts", options, []string{"In 2 of 3 clusters", "Could not read context edge", "3 nodes can go at today's requests"},
		prod, edge, report.Input{Context: "dev", Fleet: neglected(t)})
	p.click(`tr[data-name="prod"] a`)
	p.same(p.Text("tr[data-key] small"), "prod · shop · app")
}
