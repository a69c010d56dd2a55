package checkout

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	apiresource "k8s.io/apimachinery/pkg/api/resource"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/sizing"
	"github.com/rightsizer/rightsizer/internal/yamledit"
)

// Ref names an object.
type Ref struct {
	Kind, Namespace, Name string
}

func (r Ref) String() string { return r.Kind + " " + r.Name }

// mayBe reports whether two names agree, as far as both have a namespace.
func (r Ref) mayBe(other Ref) bool {
	return r.Kind == other.Kind && r.Name == other.Name && (r.Namespace == other.Namespace || r.Namespace == "" || other.Namespace == "")
}

func (r Ref) anywhere() Ref { return Ref{Kind: r.Kind, Name: r.Name} }

// object is a rendered object of any kind, as it was decoded. It is never changed once made.
type object = map[string]any

// valueAt returns the value under keys of nested maps, if it has that type.
func valueAt[T any](value any, keys []string) T {
	for _, key := range keys {
		entries, _ := value.(map[string]any)
		value = entries[key]
	}
	typed, _ := value.(T)
	return typed
}

func textAt(root any, keys ...string) string        { return valueAt[string](root, keys) }
func listAt(root any, keys ...string) []any         { return valueAt[[]any](root, keys) }
func mapAt(root any, keys ...string) map[string]any { return valueAt[map[string]any](root, keys) }

func has(root any, path yamledit.Path) bool {
	_, found := yamledit.Lookup(root, path)
	return found
}

func refOf(o object) Ref {
	return Ref{Kind: textAt(o, "kind"), Namespace: textAt(o, "metadata", "namespace"), Name: textAt(o, "metadata", "name")}
}

func justObjects(documents []any) (objects []object) {
	for _, o := range yamledit.Objects(documents...) {
		objects = append(objects, o.Fields)
	}
	return objects
}

func decodeObjects(text []byte) ([]object, error) {
	documents, err := yamledit.Decode(text)
	return justObjects(documents), err
}

// quantity reads a decoded string or number.
func quantity(value any) (apiresource.Quantity, bool) {
	q, err := resource.ParseQuantity(scalarText(value))
	return q, err == nil && q.Sign() >= 0
}

// Size reads the CPU and memory in a container's decoded resources, as they are spelled.
func Size(resources any) (size sizing.Size, err error) {
	for side, amounts := range map[string]*resource.Amounts{"requests": &size.Request, "limits": &size.Limit} {
		for r := range resource.Kinds {
			value := mapAt(resources, side)[r.String()]
			amount, ok := quantity(value)
			if !ok && value != nil {
				return size, fmt.Errorf("gives its %s as %.40q, which is not a quantity", r, fmt.Sprint(value))
			}
			amounts.Set(r, r.Amount(amount))
		}
	}
	return size, nil
}

func scalarText(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// sameValue takes two spellings of a quantity for the same.
func sameValue(a, b any) bool {
	first, ok1 := quantity(a)
	second, ok2 := quantity(b)
	return ok1 && ok2 && first.Equal(second) || reflect.DeepEqual(a, b)
}

// holds reports whether an object is as an edit would make it.
func holds(o object, edit yamledit.Edit) bool {
	value, found := yamledit.Lookup(o, edit.Path)
	return edit.Remove && !found || !edit.Remove && found && sameValue(value, edit.Value)
}

// differences returns the paths of the innermost values that differ.
func differences(a, b any, at yamledit.Path) (paths []yamledit.Path) {
	if reflect.DeepEqual(a, b) {
		return nil
	}
	firstList, secondList := listAt(a), listAt(b)
	if len(firstList) == len(secondList) {
		for i := range firstList {
			paths = append(paths, differences(firstList[i], secondList[i], at.To(yamledit.Index(i)))...)
		}
	}
	if first, second := mapAt(a), mapAt(b); (first != nil || a == nil) && (second != nil || b == nil) {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(first)), maps.Keys(second))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			one, inFirst := first[key]
			other, inSecond := second[key]
			if one == nil && other == nil && inFirst != inSecond {
				paths = append(paths, at.Keys(key))
			}
			paths = append(paths, differences(one, other, at.Keys(key))...)
		}
	}
	if paths == nil {
		return []yamledit.Path{at}
	}
	return paths
}

// walk visits a value and all below it, in order.
func walk(value any, at yamledit.Path, visit func(path yamledit.Path, value any)) {
	visit(at, value)
	entries := mapAt(value)
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		walk(entries[key], at.Keys(key), visit)
	}
	for i, item := range listAt(value) {
		walk(item, at.To(yamledit.Index(i)), visit)
	}
}

// merged lays values over others, as helm does with its files: maps merge, and everything else replaces.
func merged(below, above map[string]any) map[string]any {
	result := map[string]any{}
	maps.Copy(result, below)
	for key, value := range above {
		if over, under := mapAt(value), mapAt(below[key]); over != nil && under != nil {
			value = merged(under, over)
		}
		result[key] = value
	}
	return result
}

// below returns edits with a path in front of each.
func below(prefix yamledit.Path, edits []yamledit.Edit) []yamledit.Edit {
	moved := slices.Clone(edits)
	for i := range moved {
		moved[i].Path = prefix.To(moved[i].Path...)
	}
	return moved
}

// mapStrings returns a copy of a value with each string replaced.
func mapStrings(value any, at yamledit.Path, replace func(at yamledit.Path, text string) any) any {
	switch value := value.(type) {
	case string:
		return replace(at, value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = mapStrings(item, append(at, yamledit.Index(i)), replace)
		}
		return list
	case map[string]any:
		entries := make(map[string]any, len(value))
		for key, entry := range value {
			entries[key] = mapStrings(entry, append(at, yamledit.Key(key)), replace)
		}
		return entries
	}
	return value
}

// nested returns maps that have a value at a path of keys.
func nested(path yamledit.Path, value any) map[string]any {
	root, _ := yamledit.Edit{Path: path, Value: value}.On(nil)
	return mapAt(root)
}
