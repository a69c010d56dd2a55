package settings

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules"
)

// Level is an object above a VPA whose annotations are settings too: its workload or its namespace.
type Level struct {
	Object      string // for messages, such as "Deployment web" or "namespace shop"
	Annotations map[string]string
}

// Origin is the value that a setting has for one container, and where it is set.
type Origin struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// From is "default", "flag", "VPA field NAME" or "annotation KEY on OBJECT".
	From string `json:"from"`
}

// FromDefault is the From of a setting that is set nowhere.
const FromDefault = "default"

// annotation is a setting as one object has it.
type annotation struct {
	*Setting
	object, key, value string
}

// annotations yields those that concern a container, each after all that it wins over. above is nearest first.
func annotations(vpa *vpav1.VerticalPodAutoscaler, container string, above []Level) iter.Seq[annotation] {
	return func(yield func(annotation) bool) {
		for i := len(above); i >= 0; i-- {
			level := Level{"the VPA", vpa.Annotations}
			if i > 0 {
				level = above[i-1]
			}
			for _, a := range level.settings(container) {
				if !yield(a) {
					return
				}
			}
		}
	}
}

// settings returns the level's annotations for all containers, and then those for one, each in the order of the table.
func (l Level) settings(container string) (found []annotation) {
	for _, prefix := range [...]string{annotationPrefix, container + "." + annotationPrefix} {
		var keys []string
		for key := range l.Annotations {
			if strings.HasPrefix(key, prefix) {
				keys = append(keys, key)
			}
		}
		if keys == nil {
			continue
		}
		table := sharedTable()
		for i := range table {
			if at := slices.IndexFunc(keys, func(key string) bool { return key[len(prefix):] == table[i].Name }); at >= 0 {
				found = append(found, annotation{&table[i], l.Object, keys[at], strings.TrimSpace(l.Annotations[keys[at]])})
			}
		}
	}
	return found
}

// Origins lists every setting as For gives it, in the order of Table. One with no value has an empty Value.
func (s *Settings) Origins(vpa *vpav1.VerticalPodAutoscaler, container string, above ...Level) []Origin {
	table := Table()
	origins := make([]Origin, len(table))
	note := func(name, value, from string) {
		setting := &table[slices.IndexFunc(table, func(s Setting) bool { return s.Name == name })]
		for i := range table {
			if table[i].Name == name || slices.Contains(setting.alsoSets, table[i].Name) {
				origins[i].Value, origins[i].From = value, from
			}
		}
	}
	for i, setting := range table {
		origins[i] = Origin{setting.Name, setting.Default, FromDefault}
	}
	for _, setting := range table {
		if value, ok := s.given[setting.Name]; ok {
			note(setting.Name, value, "flag")
		}
	}
	r := *s.rule
	for a := range annotations(vpa, container, above) {
		if a.set(&r, a.value) == nil {
			note(a.Name, a.value, "annotation "+a.key+" on "+a.object)
		}
	}
	if p := kuberules.ContainerPolicy(vpa, container); p != nil {
		r.applyPolicy(p, func(setting, field string, value float64) {
			text := strconv.FormatFloat(value, 'f', -1, 64)
			if setting == "memory-aggregation-interval" {
				text += "s"
			}
			note(setting, text, "VPA field "+field)
		})
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if least := p.MinAllowed[name]; least.Sign() > 0 {
				note("min-allowed-"+string(name), least.String(), "VPA field minAllowed")
			}
			if most := p.MaxAllowed[name]; most.Sign() > 0 {
				note("max-allowed-"+string(name), most.String(), "VPA field maxAllowed")
			}
		}
	}
	return origins
}
