package shim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Event reports one finished object.
type Event struct {
	Output string // relative to the workspace
	IsLink bool   // it is the device link, which needs the other GPU objects
	Effort
	End       time.Time
	Reused    bool     // it was not compiled
	FromStore bool     // it was among the store's objects, and not in the cache
	Object    ObjectID // zero if it cannot be cached
	Flaw      string   // why it may not be reproducible
	// Outside lists the files that it read beyond the workspace and the toolchain.
	Outside []Input `json:",omitempty"`
}

// report completes an event, and records it.
func (s *shim) report(output string, start time.Time, event Event, e entry) error {
	if !filepath.IsAbs(output) {
		output = filepath.Join(s.cwd, output)
	}
	rel, err := filepath.Rel(s.root, output)
	if err != nil {
		return err
	}
	event.Output, event.End, event.Flaw = rel, time.Now(), e.Flaw
	event.Effort = cmp.Or(s.effort, Effort{time.Since(start), time.Since(start)})
	event.Outside = slices.DeleteFunc(slices.Clone(e.Inputs), func(in Input) bool { return !filepath.IsAbs(in.Path) })
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(s.root, eventsFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(append(line, '\n'))
	return errors.Join(err, f.Close())
}

// Events returns what has been reported in a workspace so far.
func Events(root string) (events []Event) {
	data, _ := os.ReadFile(filepath.Join(root, eventsFile))
	for line := range bytes.Lines(data) {
		var event Event
		if json.Unmarshal(line, &event) == nil {
			events = append(events, event)
		}
	}
	return events
}
