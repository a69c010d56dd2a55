package kuberules

import (
	"testing"
	"time"

	"github.com/rightsizer/rightsizer/internal/resource"
)

func TestGrowthIsFollowedFurtherAboveTheUsualUsage(t *testing.T) {
	c, at := Container{ActualLimit: resource.Amounts{Memory: 100}}, time.Unix(1000, 0)
	for _, test := range []struct {
		before, now int64
		near        bool
	}{{90, 90, true}, {89, 89, false}, {75, 80, false}, {70, 80, true}, {83, 86, true}, {85, 86, false}, {40, 69, false}} {
		if near := c.Nearing(MemoryUse{at, test.before}, MemoryUse{at.Add(15 * time.Second), test.now}); near != test.near {
			t.Errorf("from %d%% to %d%% of the limit in 15 s, near is %t", test.before, test.now, near)
		}
	}
}
