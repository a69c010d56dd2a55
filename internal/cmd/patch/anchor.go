package patch

import (
	"context"
	"fmt"

	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/yamledit"
)

// anchorAnnotation returns the annotation that keeps a raised memory limit from becoming the ceiling's anchor. Its key is empty if none is needed.
func (c ContainerChange) anchorAnnotation() (key, value string) {
	if c.anchor == 0 || c.To.Limit.Memory <= c.anchor {
		return "", ""
	}
	return kuberules.AnchorAnnotation(c.Name, c.anchor, c.To.Limit.Memory)
}

// anchorByHand is the note for a template that cannot be given that annotation.
func anchorByHand(key, value string) string {
	return fmt.Sprintf("annotate the pod template with %s: %q by hand, or a later run may take the raised memory limit for yours, and raise it further.", key, value)
}

// anchor writes that annotation into the pod template at a path.
func (e *editor) anchor(ctx context.Context, template yamledit.Path, c ContainerChange) {
	key, value := c.anchorAnnotation()
	at := template.Keys("metadata", "annotations", key)
	if now, _ := e.object.Lookup(at); key == "" || now == value {
		return
	}
	if e.set(ctx, e.object, yamledit.Edit{Path: at, Value: value}) != nil {
		e.notes = append(e.notes, anchorByHand(key, value))
	}
}
