package kuberules

import (
	"fmt"
	"math"
)

// A memory limit that patch has raised is no proof of need. An annotation of the template says so, since history can be lost.
// It names the limit that it was written for, so that one which the owner sets later is the owner's.

const anchorFormat = "%dMi for %dMi"

func anchorKey(container string) string { return container + "." + ourPrefix + "anchor" }

func mebibytes(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

// AnchorAnnotation returns the annotation which says that a container's memory limit was raised from an anchor.
func AnchorAnnotation(container string, anchor, limit int64) (key, value string) {
	return anchorKey(container), fmt.Sprintf(anchorFormat, mebibytes(anchor), mebibytes(limit))
}

// Anchor returns the size from which patch has raised the memory limit of a template's container, or 0.
func (c *Container) Anchor() int64 { return int64(c.anchorMi) << 20 }

// readAnchor passes over an annotation that is malformed, or is for another limit.
func (c *Container) readAnchor(annotations map[string]string) {
	text := annotations[anchorKey(c.Name)]
	if text == "" {
		return
	}
	var anchor, limit int64
	_, err := fmt.Sscanf(text, anchorFormat, &anchor, &limit)
	if err == nil && limit == mebibytes(c.Limit.Memory) && anchor > 0 && anchor < min(limit, math.MaxUint32) {
		c.anchorMi = uint32(anchor)
	}
}
