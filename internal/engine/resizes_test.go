package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// A real kubelet reports an Error if the container dies again while it is being resized, and then tries again.
func TestReliefThatFailsOnceIsNotTakenBack(t *testing.T) {
	s := newBurstable(t)
	s.fail(kuberules.OOMKill).wants("web-0 OOMKilled " + limitsBack).write(kuberules.Failed).wants()
}

func TestARefusedReliefIsTriedAgainSoonAndThenEverMoreSeldom(t *testing.T) {
	tries := func(cause ResizeCause) (seconds []int) {
		e, z, start := &Engine{}, Resize{Pod: "web-0", Cause: cause}, time.Unix(1e9, 0)
		for second := range 700 {
			if now := start.Add(time.Duration(second) * time.Second); !e.writes[z.Pod].wasRefused(z, now) {
				e.NoteResize(z, true, now)
				seconds = append(seconds, second)
			}
		}
		return seconds
	}
	same(t, "tries of a relief", fmt.Sprint(tries(OOMKilled)), "[0 5 10 20 40 80 160 320 620]")
	same(t, "tries of any other resize", fmt.Sprint(tries(Limits)), "[0 300 600]")
}
