// Package persist turns a sizing.History into a checkpoint's contents and back.
package persist

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rightsizer/rightsizer/checkpoint"
	"github.com/rightsizer/rightsizer/internal/sizing"
)

// Flags are the recommender's flags that shape its numbers. They are stored with
// each history, so that other commands can account for what it published.
type Flags struct {
	Sizing         map[string]string `json:"sizing,omitempty"`
	IgnoreNodeSize bool              `json:"ignoreNodeSize,omitempty"`
}

// Save returns the contents of a history's checkpoint. Its state is the flags as
// one line of JSON, then the history.
func Save(history *sizing.History, settings *sizing.Settings, flags Flags) (checkpoint.Contents, error) {
	header, headerErr := json.Marshal(flags)
	state, stateErr := history.MarshalBinary()
	return checkpoint.Contents{
		Usage: checkpoint.Usage(history.Summary(settings)),
		State: append(append(header, '\n'), state...),
	}, errors.Join(headerErr, stateErr)
}

// Origin says where a restored history came from.
type Origin struct {
	// Flags are those of the rightsizer that wrote it; zero if none did.
	Flags Flags
	// Foreign tells that rightsizer's own state was missing, unreadable, or older
	// than what the stock recommender has written.
	Foreign bool
}

// Restore reads a checkpoint into a history. Our own state replaces it, and the
// stock recommender's is adopted. With an error, all that was readable is restored.
func Restore(history *sizing.History, settings *sizing.Settings, stored checkpoint.Stored) (Origin, error) {
	contents, readErr := stored.Contents()
	origin, err := restore(history, settings, contents)
	return origin, errors.Join(readErr, err)
}

func restore(history *sizing.History, settings *sizing.Settings, contents checkpoint.Contents) (origin Origin, err error) {
	own := contents.State != nil
	if own {
		header, state, _ := bytes.Cut(contents.State, []byte{'\n'})
		if err = json.Unmarshal(header, &origin.Flags); err == nil {
			err = history.UnmarshalBinary(state)
		}
		if err != nil {
			own, origin, err = false, Origin{}, fmt.Errorf("rightsizer's state is unreadable: %w", err)
		}
	}
	origin.Foreign = !own || contents.Stale
	usage := contents.Usage
	// A stock recommender that was already running when it got the VPA back began
	// from nothing. Less than a day of that must not replace our history.
	afresh := own && usage.Last.Sub(usage.First) < 24*time.Hour && usage.First.After(history.Last().Add(-time.Minute))
	if origin.Foreign && !afresh && len(usage.CPU)+len(usage.MemoryPeaks) > 0 {
		history.Adopt(settings, sizing.Summary(usage))
	}
	return origin, err
}
