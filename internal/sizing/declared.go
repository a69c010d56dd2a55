package sizing

import (
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/settings"
)

const (
	// A template that rises by more than templateRise is a floor for raiseLasts.
	templateRise = 1.1
	raiseLasts   = day
	// sameSize allows for the rounding of a limit that is scaled with its request.
	sameSize = 1.01
)

// Declared is a container's resources in the pod template: the one size that its owner vouches for.
type Declared struct {
	Request, Limit resource.Amounts
	// Known is false until a template has been seen. One that sets no resources is known.
	Known bool
}

// Size returns the limit of each resource, or else its request.
func (d Declared) Size() resource.Amounts { return d.Limit.Or(d.Request) }

// raisedAlone reports whether a memory limit is above the declared one, and its request has not brought it there.
func (d Declared) raisedAlone(request, limit int64) bool {
	return d.Limit.Memory > 0 && limit > d.Limit.Memory && limit > scale(request, d.memoryRatio()*sameSize)
}

// trimmed reports whether a memory limit is above the declared one, and below where its request would bring it.
func (d Declared) trimmed(request, limit int64) bool {
	return d.Limit.Memory > 0 && limit > d.Limit.Memory && limit < scale(request, d.memoryRatio()/sameSize)
}

func (d Declared) memoryRatio() float64 {
	return float64(d.Limit.Memory) / float64(max(d.Request.Memory, 1))
}

// Declare takes in the template's resources. They stand until the next call, also across a restart.
func (h *History) Declare(request, limit resource.Amounts) {
	next := Declared{Request: inRange(request), Limit: inRange(limit), Known: true}
	if next == h.declared {
		return
	}
	rose := func(before, now int64) bool { return before > 0 && now > scale(before, templateRise) }
	for r := range resource.Kinds {
		if rose(h.declared.Request.Get(r), next.Request.Get(r)) || rose(h.declared.Size().Get(r), next.Size().Get(r)) {
			h.templateRose[r] = future
		}
	}
	if h.declared.Known {
		h.ceiling.redeclare(h.declared.Size().Memory, next.Size().Memory)
	} else {
		h.ceiling.original = 0
	}
	h.declared = next
	h.revision++
}

func inRange(a resource.Amounts) resource.Amounts {
	return resource.Amounts{CPU: min(max(a.CPU, 0), maxAmount), Memory: min(max(a.Memory, 0), maxAmount)}
}

// target returns the requests that give pods like the present ones both the declared request and the declared limit.
func (d Declared) target(p *Present) resource.Amounts {
	target := d.Request
	for r := range resource.Kinds {
		target.Set(r, max(target.Get(r), p.requestFor(r, d.Limit.Get(r))))
	}
	return target
}

// belowDeclared reports whether a container had less of a resource than it declares, and a higher target can give it more.
func (h *History) belowDeclared(s *settings.Settings, r resource.Kind, request, limit int64) bool {
	_, maxAllowed := s.Allowed()
	if most := maxAllowed.Get(r); !s.Controls(r) || request <= 0 || most > 0 && request >= most {
		return false
	}
	return scale(request, sameSize) < h.declared.Request.Get(r) || limit > 0 && scale(limit, sameSize) < h.declared.Limit.Get(r)
}

// requestFor returns the request that gives the pods a limit, or 0 if their limit does not follow their request.
func (p *Present) requestFor(r resource.Kind, limit int64) int64 {
	if p.Ratio[r] <= 0 {
		return 0
	}
	return scale(limit, 1/max(p.Ratio[r], 1))
}

// Declared returns the template's resources.
func (h *History) Declared() Declared { return h.declared }
