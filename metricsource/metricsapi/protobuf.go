package metricsapi

import (
	"iter"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rightsizer/rightsizer/metricsource/observed"
)

// The generated code would allocate a map for each container and for each pod's labels. These are the fields that are read.
const (
	podMetadata, podTimestamp, podContainers = 1, 2, 4 // PodMetrics
	metaName, metaNamespace                  = 1, 3    // ObjectMeta
	containerName, containerUsage            = 1, 2    // ContainerMetrics
	entryKey, entryValue                     = 1, 2    // of a map
	quantityText                             = 1       // Quantity
)

func readProtobufPod(pod []byte, emit func(observed.Sample)) {
	meta := protobufField(pod, podMetadata)
	sample := observed.Sample{Namespace: string(protobufField(meta, metaNamespace)), Pod: string(protobufField(meta, metaName))}
	stamp := protobufField(pod, podTimestamp)
	if number, kind, n := protowire.ConsumeTag(stamp); number == 1 && kind == protowire.VarintType {
		seconds, _ := protowire.ConsumeVarint(stamp[n:])
		sample.Time = time.Unix(int64(seconds), 0)
	}
	for container := range protobufFields(pod, podContainers) {
		var cpu, memory amount
		for entry := range protobufFields(container, containerUsage) {
			switch text := protobufField(protobufField(entry, entryValue), quantityText); string(protobufField(entry, entryKey)) {
			case "cpu":
				cpu.parse(string(text))
			case "memory":
				memory.parse(string(text))
			}
		}
		sample.Container, sample.CPU, sample.Memory = string(protobufField(container, containerName)), cpu.float(), memory.float()
		emit(sample)
	}
}

// protobufFields yields each string or message with a number, up to any damage.
func protobufFields(message []byte, want protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := message; ; {
			number, kind, length := protowire.ConsumeField(rest)
			if length < 0 {
				return
			}
			if number == want && kind == protowire.BytesType {
				if value, _ := protowire.ConsumeBytes(rest[protowire.SizeTag(number):]); !yield(value) {
					return
				}
			}
			rest = rest[length:]
		}
	}
}

func protobufField(message []byte, number protowire.Number) []byte {
	for value := range protobufFields(message, number) {
		return value
	}
	return nil
}
