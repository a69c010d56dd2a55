package promql

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestParseSelector(t *testing.T) {
	check := func(text, want string) {
		t.Helper()
		s, err := ParseSelector(text)
		if got := s.String(); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%s: got %s, %v; want %q", text, got, err, want)
		}
	}
	check(`up`, `up{}`)
	check(`up{job="kubernetes-pods"}[8d]`, `up{job="kubernetes-pods"}`)
	check(` a:b { x != 'y' , z =~ "eu-.*", } `, `a:b{x!="y",z=~"eu-.*"}`)
	check(`up{cluster=prod-1.eu}`, `up{cluster="prod-1.eu"}`)
	check("up{a=`\\d\"`}", `up{a="\\d\""}`)
	check(`up{a="x,y}"}`, `up{a="x,y}"}`)
	check(`up{a="x"} or down{b="y"}`, "")
	check(`up{a="x" b="y"}`, "")
	check(`up{a=~"("}`, "")
	check(`up{a="\d"}`, "")
	check(`up{__name__="down"}`, "")
	check(`sum(up)`, "")
	check(``, "")
}

func TestNamesStayText(t *testing.T) {
	s := Selector{Metric: "m"}.With(Is("a", `"}\`), StartsWith("pod", []string{"b.c-", "a|", "b.c-"}))
	if got, want := s.Over("rate", 1500*time.Millisecond), `rate(m{a="\"}\\",pod=~"(a\\||b\\.c-).*"}[2s])`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzMatchersRoundTrip(f *testing.F) {
	f.Add(`{a="b\n",c!~'d|e',f=g}`)
	f.Fuzz(func(t *testing.T, text string) {
		matchers, err := ParseMatchers(text)
		if err != nil {
			return
		}
		printed := Selector{Matchers: matchers}.String()
		if again, err := ParseMatchers(printed); err != nil || !slices.Equal(again, matchers) {
			t.Errorf("%s reads as %v, %v", printed, again, err)
		}
	})
}

func TestEachNameIsInOneHalf(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-z0-9][a-z0-9.-]{0,8}[a-z0-9]`).Draw(t, "name")
		depth := 0
		for shard := (Shard{}); shard.Halves() != nil; depth++ {
			holders := slices.DeleteFunc(shard.Halves(), func(s Shard) bool {
				return !regexp.MustCompile("^(?:" + s.Matchers("pod")[0].Value + ")$").MatchString(name)
			})
			if len(holders) != 1 {
				t.Fatalf("%d halves of %v hold it", len(holders), shard)
			}
			shard = holders[0]
		}
		if depth < 10 {
			t.Fatalf("only %d splits are possible", depth)
		}
	})
}
