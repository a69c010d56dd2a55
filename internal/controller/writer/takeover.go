package writer

import (
	"slices"

	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/engine"
)

// announcedTakeovers is how many VPAs get an event and a checkpoint at once for the first target that replaces upstream's.
const announcedTakeovers = 50

// paceTakeover keeps the takeover of a large fleet to one write for each VPA, that of its status. The first move is in the
// log and the journal, and the checkpoint waits for its turn: if it is lost, upstream's gives the same target again.
// The VPA's lock must be held.
func (w *Writer) paceTakeover(v *served.VPA) {
	first := !v.Queued
	v.Queued = true
	unsaved := func(r *engine.Record) bool { return r.Unsaved() == engine.NewTarget }
	if !first || !v.Engine.Adopted() || len(v.Moves) == 0 && !slices.ContainsFunc(v.Engine.Records(), unsaved) {
		return
	}
	if w.takeovers.Add(1) <= announcedTakeovers {
		return
	}
	v.Moves = nil
	for _, r := range v.Engine.Records() {
		r.PostponeSaving()
	}
}
