package apilist

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func encodings(t *testing.T, names ...string) map[string][]byte {
	t.Helper()
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "more"}}
	for _, name := range names {
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	var binary bytes.Buffer
	if err := protobuf.NewSerializer(nil, nil).Encode(list, &binary); err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(list)
	if err != nil {
		t.Fatal(err)
	}
	return map[string][]byte{"protobuf": binary.Bytes(), "JSON": text}
}

func read(answer []byte) (names []string, meta metav1.ListMeta, err error) {
	meta, err = Read(bytes.NewReader(answer), func(item Item) (err error) {
		var pod corev1.Pod
		if item.Protobuf {
			err = pod.Unmarshal(item.Data)
		} else {
			err = json.Unmarshal(item.Data, &pod)
		}
		names = append(names, pod.Name)
		return err
	})
	return names, meta, err
}

func TestAListGivesItsItemsAndMetadata(t *testing.T) {
	for _, want := range [][]string{nil, {"a", "b"}} {
		for encoding, answer := range encodings(t, want...) {
			names, meta, err := read(answer)
			if err != nil || !slices.Equal(names, want) || meta.ResourceVersion != "7" || meta.Continue != "more" {
				t.Errorf("%s: got %q, %+v and %v, want %q", encoding, names, meta, err, want)
			}
		}
	}
}

func TestAnAnswerThatIsCutShortLosesNoItemInSilence(t *testing.T) {
	for encoding, answer := range encodings(t, "a", "b") {
		for length := range answer {
			if names, _, err := read(answer[:length]); err == nil && len(names) < 2 {
				t.Errorf("%s: the first %d bytes gave %q and no error", encoding, length, names)
			}
		}
	}
}

func TestWhatIsNoListIsAnError(t *testing.T) {
	for _, answer := range []string{"<html>", "null", "[]", `{"items":3}`, "k8s\x00\x08\x01"} {
		if _, _, err := read([]byte(answer)); err == nil {
			t.Errorf("%q gave no error", answer)
		}
	}
}
