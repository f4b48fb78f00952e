package shim

import (
	"bytes"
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
	Took   time.Duration
	End    time.Time
	Reused bool   // it came from the cache
	Flaw   string // why it may not be reproducible
	// Outside lists the files that it read beyond the workspace and the toolchain.
	Outside []Input `json:",omitempty"`
}

func (s *shim) report(output string, start time.Time, reused bool, e entry) error {
	if !filepath.IsAbs(output) {
		output = filepath.Join(s.cwd, output)
	}
	rel, err := filepath.Rel(s.root, output)
	if err != nil {
		return err
	}
	outside := slices.DeleteFunc(slices.Clone(e.Inputs), func(in Input) bool { return !filepath.IsAbs(in.Path) })
	line, err := json.Marshal(Event{rel, time.Since(start), time.Now(), reused, e.Flaw, outside})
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
