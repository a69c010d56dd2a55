package patch

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rightsizer/rightsizer/internal/yamledit"
)

// containerPatch is a container in a strategic merge patch. The API's own types cannot say "remove this limit", which takes a null.
type containerPatch struct {
	Name      string `json:"name"`
	Resources struct {
		Requests corev1.ResourceList                        `json:"requests,omitempty"`
		Limits   map[corev1.ResourceName]*resource.Quantity `json:"limits,omitempty"`
	} `json:"resources,omitzero"`
	ResizePolicy []corev1.ContainerResizePolicy `json:"resizePolicy,omitempty"`
}

// mergePatch returns the strategic merge patch of a built-in kind. Kustomize moves the containers that a patch
// names to the front, in the patch's order, so it names all that come before a patched one too.
func (c Change) mergePatch() any {
	spec := map[string][]containerPatch{}
	nested := map[string]any{"spec": spec}
	annotations := map[string]*string{}
	for _, container := range c.Containers {
		if container.injector != nil {
			maps.Copy(annotations, container.injector.annotations(container.To))
			continue
		}
		if key, value := container.anchorAnnotation(); key != "" {
			annotations[key] = &value
		}
		list, order := container.list(), c.order[container.list()]
		at := slices.Index(order, container.Name)
		for i := len(spec[list]); i <= at; i++ {
			spec[list] = append(spec[list], containerPatch{Name: order[i]})
		}
		patch := &spec[list][at]
		patch.ResizePolicy, patch.Resources.Requests = container.resizePolicy(), container.To.Request.List()
		patch.Resources.Limits = map[corev1.ResourceName]*resource.Quantity{corev1.ResourceCPU: nil}
		for name, limit := range container.To.Limit.List() {
			patch.Resources.Limits[name] = &limit
		}
	}
	if len(annotations) > 0 {
		nested["metadata"] = map[string]map[string]*string{"annotations": annotations}
	}
	for _, key := range slices.Backward(c.template) {
		nested = map[string]any{key: nested}
	}
	nested["apiVersion"], nested["kind"], nested["metadata"] = c.APIVersion, c.Kind, map[string]string{"namespace": c.Namespace, "name": c.Name}
	return nested
}

func (c ContainerChange) resizePolicy() []corev1.ContainerResizePolicy {
	onMemory := corev1.NotRequired
	if c.Restart {
		onMemory = corev1.RestartContainer
	}
	return []corev1.ContainerResizePolicy{
		{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.NotRequired}, {ResourceName: corev1.ResourceMemory, RestartPolicy: onMemory},
	}
}

// operation is a step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// operations returns the JSON patch of a custom kind, whose lists a merge patch would replace. It
// fails if another container is at the index. A custom kind's schema may not know resizePolicy, so that is set only where it matters.
func (c Change) operations() (operations []operation) {
	for _, container := range c.Containers {
		at := yamledit.Keys(c.template...).Keys("spec", container.list()).To(yamledit.Index(slices.Index(c.order[container.list()], container.Name)))
		resources := container.spelled
		resources.Requests, resources.Limits = withOthers(container.To.Request.List(), resources.Requests), withOthers(container.To.Limit.List(), resources.Limits)
		operations = append(operations,
			operation{Op: "test", Path: at.Keys("name").Pointer(), Value: container.Name},
			operation{Op: "add", Path: at.Keys("resources").Pointer(), Value: resources})
		if container.Restart {
			operations = append(operations, operation{Op: "add", Path: at.Keys("resizePolicy").Pointer(), Value: container.resizePolicy()})
		}
	}
	return operations
}

// withOthers adds the resources that are neither CPU nor memory.
func withOthers(sized, spelled corev1.ResourceList) corev1.ResourceList {
	for name, amount := range spelled {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
			sized[name] = amount
		}
	}
	return sized
}
