package patch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rightsizer/rightsizer/internal/cmd/report/fleet"
	"github.com/rightsizer/rightsizer/internal/engine"
	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/internal/yamledit"
)

// injector has the annotations of a pod template by which a mesh sizes the proxy that it injects.
type injector struct{ request, limit [resource.Kinds]string }

// injectors are by the name of the container.
var injectors = map[string]*injector{
	"istio-proxy": {
		request: [...]string{resource.CPU: "sidecar.istio.io/proxyCPU", resource.Memory: "sidecar.istio.io/proxyMemory"},
		limit:   [...]string{resource.CPU: "sidecar.istio.io/proxyCPULimit", resource.Memory: "sidecar.istio.io/proxyMemoryLimit"},
	},
	"linkerd-proxy": {
		request: [...]string{resource.CPU: "config.linkerd.io/proxy-cpu-request", resource.Memory: "config.linkerd.io/proxy-memory-request"},
		limit:   [...]string{resource.CPU: "config.linkerd.io/proxy-cpu-limit", resource.Memory: "config.linkerd.io/proxy-memory-limit"},
	},
}

// annotations returns all four. One that is to be removed is nil.
func (in *injector) annotations(size sizing.Size) map[string]*string {
	all := map[string]*string{}
	add := func(key string, amounts resource.Amounts, r resource.Kind) {
		all[key] = nil
		if amounts.Get(r) > 0 {
			all[key] = new(spell(amounts, r))
		}
	}
	for r := range resource.Kinds {
		add(in.request[r], size.Request, r)
		add(in.limit[r], size.Limit, r)
	}
	return all
}

// byHand lists the annotations to set.
func (in *injector) byHand(size sizing.Size) string {
	var pairs []string
	for key, value := range in.annotations(size) {
		if value != nil {
			pairs = append(pairs, fmt.Sprintf("%s: %q", key, *value))
		}
	}
	slices.Sort(pairs)
	return "annotate the pod template with " + strings.Join(pairs, ", ")
}

// proxy edits the annotations of the pod template at a path, and returns the change as it was made, from the checkout's size.
func (e *editor) proxy(ctx context.Context, template yamledit.Path, c ContainerChange) (ContainerChange, error) {
	at := func(key string) yamledit.Path { return template.Keys("metadata", "annotations", key) }
	read := func(keys [resource.Kinds]string) resource.Amounts {
		var amounts resource.Amounts
		for r := range resource.Kinds {
			value, _ := e.object.Lookup(at(keys[r]))
			if quantity, err := resource.ParseQuantity(fmt.Sprint(value)); err == nil { // any other is replaced
				amounts = amounts.Or(resource.FromList(corev1.ResourceList{corev1.ResourceName(r.String()): quantity}))
			}
		}
		return amounts
	}
	c.From = sizing.Size{Request: read(c.injector.request), Limit: read(c.injector.limit)}
	c.To = withoutSmall(c.From, c.To, e.minChange)
	if c.From == c.To {
		return c, nil
	}
	var edits []yamledit.Edit
	from, to := c.injector.annotations(c.From), c.injector.annotations(c.To)
	for _, key := range slices.Sorted(maps.Keys(to)) {
		switch {
		case ptr.Equal(from[key], to[key]):
		case to[key] == nil:
			edits = append(edits, yamledit.Edit{Path: at(key), Remove: true})
		default:
			edits = append(edits, yamledit.Edit{Path: at(key), Value: *to[key]})
		}
	}
	return c, e.set(ctx, e.object, edits...)
}

// addProxy adds an injected container. A custom kind's JSON patch cannot add to a map that may be absent, so its annotations are only named.
func (p *Plan) addProxy(change *Change, w *fleet.Workload, manifest *engine.Manifest, c *fleet.Container) {
	proxy := ContainerChange{Name: c.Name, From: sizing.Size{Request: c.Request, Limit: c.Limit}, injector: injectors[c.Name], evidence: newEvidence(c)}
	proxy.To.Request, proxy.To.Limit = manifest.Resize(c.Container)
	if change.custom {
		p.skip(w, "container "+c.Name+" is not patched, because it is injected. To size it, "+proxy.injector.byHand(proxy.To)+".")
		return
	}
	change.Containers = append(change.Containers, proxy)
}
