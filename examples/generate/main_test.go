package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"testing"
)

func TestShippedTraceIsWhatTheGeneratorMakes(t *testing.T) {
	packed, err := os.ReadFile("../simulated.csv.gz")
	if err != nil {
		t.Fatal(err)
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	shipped, err := io.ReadAll(unpacker)
	if err != nil {
		t.Fatal(err)
	}
	var made bytes.Buffer
	if err := generate(&made); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(shipped, made.Bytes()) {
		t.Error("stale: go run ./examples/generate > examples/simulated.csv.gz")
	}
}
