package engine

import "time"

// shrinkPause is how long a shrink that a kubelet has refused is news.
const shrinkPause = time.Hour

func (w *workload) shrinkPaused() bool {
	return w.RefusedShrink != nil && w.Now.Sub(w.RefusedShrink.Time) < shrinkPause && w.applies()
}
