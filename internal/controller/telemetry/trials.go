package telemetry

import (
	"io"

	"github.com/rightsizer/rightsizer/internal/controller/served"
)

// writeFailedTrials writes a series for each container whose lower limit has done harm. They are few, so no flag turns them off.
// Their labels stand still for as long as the series lasts.
func writeFailedTrials(out io.Writer, vpas []*served.VPA) {
	l := &lines{out: out, vpas: vpas}
	defer l.send()
	l.family(func(v *served.VPA) {
		for i := range v.Sizes {
			if t := v.Sizes[i].FailedTrial; t != nil {
				l.begin("rightsizer_trial_failed", v, "container", v.Sizes[i].Container, "tried", t.Tried, "harm", t.Harm, "restored", t.Restored)
				l.count(1)
			}
		}
	})
}
