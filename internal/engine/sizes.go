package engine

import (
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Sizes puts a container's three sizes side by side.
type Sizes struct {
	// Declared is the template's, and zero if that is unknown.
	Declared sizing.Size
	// Running is that of the largest pod, and zero if there is none.
	Running sizing.Size
	// Target is the decided size. A resource without a target stays as it is.
	Target sizing.Size
}

func (m *member) sizes() Sizes {
	present := sizing.Size{Request: m.Present.Request, Limit: m.Present.Limit}
	s := Sizes{Declared: sizing.Size{Request: m.Need.Declared.Request, Limit: m.Need.Declared.Limit}, Target: present}
	if m.running {
		s.Running = present
	}
	for r := range resource.Kinds {
		if decided := m.Need.Size; decided.Request.Get(r) > 0 {
			s.Target.Request.Set(r, decided.Request.Get(r))
			s.Target.Limit.Set(r, decided.Limit.Get(r))
		}
	}
	return s
}
