package patch

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rightsizer/rightsizer/internal/kuberules/names"
	"github.com/rightsizer/rightsizer/internal/yamledit"
)

const (
	// mark is a line at the top of every file of a patch.
	mark = "# Written by rightsizer patch.\n"
	// targetMark begins the second line of a JSON patch's file. It says what that patches, as a merge patch does by itself.
	targetMark = "# A JSON patch of "
)

type form uint8

const (
	mergePatch form = iota
	jsonPatch
	newManifest
)

// piece is one patch or new object. In a directory it has a file of its own.
type piece struct {
	Ref
	form form
	body any // nil for the file of an earlier run
}

// lazyMergePatch is made when it is written, so that a large fleet's patches are not all held at once.
type lazyMergePatch struct{ change *Change }

func (p lazyMergePatch) MarshalJSON() ([]byte, error) { return json.Marshal(p.change.mergePatch()) }

// pieces returns the plan's patches, each HPA's after its workload's, and then its objects.
func (p *Plan) pieces() (pieces []piece) {
	patched := map[Ref]bool{}
	for i := range p.Changes {
		change := &p.Changes[i]
		if change.custom {
			pieces = append(pieces, piece{Ref: change.Ref, form: jsonPatch, body: change.operations()})
		} else {
			pieces = append(pieces, piece{Ref: change.Ref, form: mergePatch, body: lazyMergePatch{change}})
		}
		operations := map[Ref][]operation{}
		for _, scaler := range change.Scalers {
			operations[scaler.Object] = append(operations[scaler.Object], scaler.operations()...)
		}
		for _, scaler := range change.Scalers {
			if !patched[scaler.Object] {
				patched[scaler.Object] = true
				pieces = append(pieces, piece{Ref: scaler.Object, form: jsonPatch, body: operations[scaler.Object]})
			}
		}
	}
	for _, object := range p.Objects {
		pieces = append(pieces, piece{Ref: Ref{TypeMeta: object.TypeMeta, Namespace: object.Namespace, Name: object.Name}, form: newManifest, body: object})
	}
	return pieces
}

// path keeps the name of the object's file within the 255 bytes that file systems allow.
func (r Ref) path() string {
	return path.Join(r.Namespace, strings.ToLower(r.Kind)+"-"+names.Fit(r.Name, 200)+".yaml")
}

// file returns the text of the piece's file.
func (p piece) file() ([]byte, error) {
	text, err := marked(p.body)
	if err != nil || p.form != jsonPatch {
		return text, err
	}
	target, err := json.Marshal(p.Ref)
	return slices.Concat([]byte(mark+targetMark), target, []byte("\n"), text[len(mark):]), err
}

// marked returns a value as YAML under the mark.
func marked[T any](value T) ([]byte, error) {
	text, err := toYAML(value)
	return append([]byte(mark), text...), err
}

// toYAML follows the value's JSON tags. sigs.k8s.io/yaml gives the same text, but reads the JSON with its much slower YAML parser.
func toYAML[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	return yaml.Marshal(tree)
}

func isMarked(text []byte) bool { return bytes.Contains(text, []byte(strings.TrimSpace(mark))) }

// pieceIn reads the file of an earlier run. It reports false if that is no piece's.
func pieceIn(text []byte) (piece, bool) {
	if _, rest, found := bytes.Cut(text, []byte(targetMark)); found {
		p := piece{form: jsonPatch}
		return p, json.NewDecoder(bytes.NewReader(rest)).Decode(&p.Ref) == nil
	}
	documents, _ := yamledit.Decode(text)
	if len(documents) == 0 {
		return piece{}, false
	}
	object, err := yamledit.Convert[metav1.PartialObjectMetadata](documents[0])
	p := piece{Ref: Ref{TypeMeta: object.TypeMeta, Namespace: object.Namespace, Name: object.Name}}
	if object.Labels[originLabel] == origin {
		p.form = newManifest
	}
	return p, err == nil && p.Name != ""
}
