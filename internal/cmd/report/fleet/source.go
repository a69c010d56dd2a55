package fleet

import (
	"strings"

	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/load"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/resource/units"
)

// Provenance says where usage came from.
type Provenance struct {
	// Source served the most containers.
	Source load.Source `json:"source"`
	// Containers counts what each source served.
	Containers map[load.Source]int `json:"containers"`
	// TooLittle is true when no container has enough history to be sized from.
	TooLittle   bool   `json:"tooLittle"`
	Description string `json:"description"`
}

// Provenance counts the containers of each source. Call it after Size.
func (f *Fleet) Provenance() Provenance {
	p := Provenance{Source: load.FromNowhere, Containers: map[load.Source]int{}, TooLittle: true}
	unread := map[engine.Evidence]int{engine.Kills: 0, engine.Owners: 0}
	for _, w := range f.Workloads {
		for _, c := range w.Containers {
			p.Containers[c.Source]++
			for evidence := range unread {
				if c.Evidence[resource.Memory].Unread&evidence != 0 && c.Source != load.FromNowhere {
					unread[evidence]++
				}
			}
			p.TooLittle = p.TooLittle && !Enough(c.Confidence)
		}
	}
	names := map[load.Source]string{
		load.FromPrometheus: "Prometheus (" + f.Prometheus + ")", load.FromCheckpoints: "VPA checkpoints", load.FromLiveSample: "one live sample",
	}
	var parts []string
	most := 0
	for _, source := range []load.Source{load.FromPrometheus, load.FromCheckpoints, load.FromLiveSample} {
		n := p.Containers[source]
		if n > most {
			p.Source, most = source, n
		}
		if n > 0 {
			parts = append(parts, names[source]+" for "+units.Count(n, "container"))
		}
	}
	p.Description = "No usage was found."
	if len(parts) > 0 {
		p.Description = "Usage comes from " + strings.Join(parts, ", ") + "."
		if n := p.Containers[load.FromNowhere]; n > 0 {
			p.Description += " There is none for " + units.Count(n, "container") + "."
		}
	}
	if n := unread[engine.Kills]; n > 0 {
		p.Description += " Past OOM kills could not be read for " + units.Count(n, "container") + "."
	}
	if n := unread[engine.Owners]; n > 0 {
		p.Description += " Pods were matched by name for " + units.Count(n, "container") + ", since their owners could not be read."
	}
	if p.TooLittle && len(parts) > 0 {
		p.Description += " That is too little history, so every recommendation here is a guess."
	}
	if p.TooLittle && len(f.Workloads) > 0 {
		p.Description += " Pass --prometheus-address, or run the recommender with --create-vpas for a day."
	}
	return p
}
