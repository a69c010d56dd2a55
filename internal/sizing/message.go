package sizing

import (
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rightsizer/rightsizer/histogram"
	"github.com/rightsizer/rightsizer/internal/resource"
)

// message reads or writes tagged fields in protobuf's wire format. A zero is not written. A value
// that is out of range is skipped like an unknown field, since a later release may allow more.
type message struct {
	reading bool
	data    []byte  // what has been written
	found   []field // what there is to read
	err     error
}

type field struct {
	tag    protowire.Number
	kind   protowire.Type
	number uint64
	bytes  []byte
}

// readMessage splits data into its fields, and lets visit pick those that it knows.
func readMessage(data []byte, visit func(*message)) error {
	m := message{reading: true}
	for len(data) > 0 {
		tag, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		f, value := field{tag: tag, kind: kind}, data[tagSize:size]
		switch kind {
		case protowire.VarintType:
			f.number, _ = protowire.ConsumeVarint(value)
		case protowire.BytesType:
			f.bytes, _ = protowire.ConsumeBytes(value)
		}
		m.found, data = append(m.found, f), data[size:]
	}
	visit(&m)
	return m.err
}

// bounded passes a number from 0 to most.
func bounded[T ~int64 | ~uint8 | ~uint32 | ~uint64](m *message, tag protowire.Number, v *T, most T) {
	if !m.reading && *v != 0 {
		m.data = protowire.AppendVarint(protowire.AppendTag(m.data, tag, protowire.VarintType), uint64(*v))
	}
	for _, f := range m.found {
		if f.tag == tag && f.kind == protowire.VarintType && f.number <= uint64(most) {
			*v = T(f.number)
		}
	}
}

// whole passes a number that may have any value of its type.
func whole[T ~uint32 | ~uint64](m *message, tag protowire.Number, v *T) { bounded(m, tag, v, ^T(0)) }

func (m *message) bool(tag protowire.Number, v *bool) {
	var bit uint8
	if *v {
		bit = 1
	}
	if bounded(m, tag, &bit, 1); m.reading {
		*v = bit == 1
	}
}

// float passes a number from 0 to maxMemory. Positive floats sort as their bits do.
func (m *message) float(tag protowire.Number, v *float32) {
	bits := math.Float32bits(*v)
	bounded(m, tag, &bits, math.Float32bits(maxMemory))
	*v = math.Float32frombits(bits)
}

// time passes a moment or a duration in seconds.
func (m *message) time(tag protowire.Number, v *int64) { bounded(m, tag, v, future) }

func (m *message) amount(tag protowire.Number, v *int64) { bounded(m, tag, v, 2*maxAmount) }

func (m *message) amounts(tag protowire.Number, v *resource.Amounts) {
	m.nested(tag, func(m *message) {
		m.amount(1, &v.CPU)
		m.amount(2, &v.Memory)
	})
}

func (m *message) mark(tag protowire.Number, v *mark) { m.nested(tag, v.fields) }

func (v *mark) fields(m *message) {
	m.time(1, &v.at)
	m.amount(2, &v.value)
}

// nested passes a message inside this one. When reading, it calls visit for each one with that tag.
func (m *message) nested(tag protowire.Number, visit func(*message)) {
	if !m.reading {
		var inner message
		if visit(&inner); len(inner.data) > 0 {
			m.data = protowire.AppendBytes(protowire.AppendTag(m.data, tag, protowire.BytesType), inner.data)
		}
	}
	for _, f := range m.found {
		if f.tag == tag && f.kind == protowire.BytesType {
			m.err = errors.Join(m.err, readMessage(f.bytes, visit))
		}
	}
}

// optional passes a message that is nil unless it was stored.
func optional[T any](m *message, tag protowire.Number, v **T, visit func(*T, *message)) {
	if m.reading || *v != nil {
		m.nested(tag, func(m *message) {
			if *v == nil {
				*v = new(T)
			}
			visit(*v, m)
		})
	}
}

// peaks passes whole amounts with their times.
func (m *message) peaks(tag protowire.Number, p *histogram.Peaks) {
	if m.reading {
		m.nested(tag, func(m *message) {
			var step mark
			step.fields(m)
			p.Add(moment(step.at), float64(step.value))
		})
		return
	}
	for at, value := range steps(p) {
		m.mark(tag, &mark{at: at.Unix(), value: int64(value)})
	}
}

// repeated passes a list of messages, and reads no more than most.
func repeated[T any](m *message, tag protowire.Number, list *[]T, most int, visit func(*T, *message)) {
	if m.reading {
		m.nested(tag, func(m *message) {
			if len(*list) < most {
				*list = append(*list, *new(T))
				visit(&(*list)[len(*list)-1], m)
			}
		})
		return
	}
	for i := range *list {
		m.nested(tag, func(m *message) { visit(&(*list)[i], m) })
	}
}
