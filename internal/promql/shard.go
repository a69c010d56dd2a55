package promql

import "strings"

const nameAlphabet = "0123456789abcdefghijklmnopqrstuvwxyz.-"

// Shard is a share of all object names, told by their last two characters,
// which Kubernetes draws at random. It divides a query without a list of the
// names. The zero value is every name.
type Shard struct{ last, beforeLast string }

// Halves returns two shards that together hold every name of s, or nil if s
// cannot be divided.
func (s Shard) Halves() []Shard {
	if s == (Shard{}) {
		s = Shard{strings.TrimRight(nameAlphabet, ".-"), nameAlphabet}
	}
	if n := len(s.last) / 2; n > 0 {
		return []Shard{{s.last[:n], s.beforeLast}, {s.last[n:], s.beforeLast}}
	}
	if n := len(s.beforeLast) / 2; n > 0 {
		return []Shard{{s.last, s.beforeLast[:n]}, {s.last, s.beforeLast[n:]}}
	}
	return nil
}

// Matchers selects the shard's names in a label. A name of one character can
// be in several shards.
func (s Shard) Matchers(label string) []Matcher {
	if s == (Shard{}) {
		return nil
	}
	return []Matcher{{label, "=~", "(.*[" + s.beforeLast + "])?[" + s.last + "]"}}
}
