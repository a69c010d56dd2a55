// Package apilist reads a list from the API server item by item, as it streams in.
// client-go holds the whole answer twice, and then all of its objects.
package apilist

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Item is one encoded object. Its Data is overwritten by the next.
type Item struct {
	Data     []byte
	Protobuf bool // or else JSON
}

const (
	protobufMagic = "k8s\x00"
	// maxItem is far more than etcd stores.
	maxItem = 16 << 20

	envelopeRaw             = 2 // runtime.Unknown
	listMetadata, listItems = 1, 2
)

var errNoList = errors.New("the answer is not a list in JSON or protobuf")

// Read visits each item of a list. An answer that is cut short is an error.
func Read(body io.Reader, visit func(Item) error) (meta metav1.ListMeta, err error) {
	buffered := bufio.NewReaderSize(body, 32<<10)
	start, err := buffered.Peek(len(protobufMagic))
	switch {
	case string(start) == protobufMagic:
		err = readProtobuf(buffered, &meta, visit)
	case err == nil || errors.Is(err, io.EOF):
		err = readJSON(buffered, &meta, visit)
	}
	if errors.Is(err, io.EOF) {
		return meta, io.ErrUnexpectedEOF
	}
	if err == nil {
		_, _ = io.CopyN(io.Discard, buffered, 1<<10) // a connection is used again only if the answer was read to its end
	}
	return meta, err
}

func readProtobuf(body *bufio.Reader, meta *metav1.ListMeta, visit func(Item) error) error {
	if _, err := body.Discard(len(protobufMagic)); err != nil {
		return err
	}
	var data []byte
	for inList, left := false, 0; !inList || left > 0; {
		tag, tagErr := binary.ReadUvarint(body)
		size, sizeErr := binary.ReadUvarint(body)
		if err := errors.Join(tagErr, sizeErr); err != nil {
			return err
		}
		field, kind := protowire.DecodeTag(tag)
		if !inList && field == envelopeRaw && kind == protowire.BytesType && size < 1<<31 {
			inList, left = true, int(size)
			continue
		}
		if kind != protowire.BytesType || size > maxItem {
			return errNoList
		}
		data = slices.Grow(data[:0], int(size))[:size]
		_, err := io.ReadFull(body, data)
		left -= protowire.SizeVarint(tag) + protowire.SizeBytes(len(data))
		switch {
		case err != nil || !inList:
		case field == listMetadata:
			err = meta.Unmarshal(data)
		case field == listItems:
			err = visit(Item{Data: data, Protobuf: true})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// items stands in for a JSON array, and hands each value on instead of keeping it.
type items func(Item) error

func (visit items) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	start, err := decoder.ReadToken()
	if err != nil || start.Kind() == 'n' {
		return err
	}
	if start.Kind() != '[' {
		return errNoList
	}
	for decoder.PeekKind() != ']' {
		data, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		if err := visit(Item{Data: data}); err != nil {
			return err
		}
	}
	_, err = decoder.ReadToken()
	return err
}

func readJSON(body io.Reader, meta *metav1.ListMeta, visit items) error {
	decoder := jsontext.NewDecoder(body, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if decoder.PeekKind() != '{' {
		return errNoList
	}
	return json.UnmarshalDecode(decoder, &struct {
		Metadata *metav1.ListMeta `json:"metadata"`
		Items    items            `json:"items"`
	}{meta, visit})
}
