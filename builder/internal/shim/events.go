package shim

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// Event reports one finished object.
type Event struct {
	Output string // relative to the workspace
	Took   time.Duration
	End    time.Time
	Reused bool   // it came from the cache
	Flaw   string // why it may not be reproducible
}

func (s *shim) report(output string, start time.Time, reused bool, flaw string) error {
	if !filepath.IsAbs(output) {
		output = filepath.Join(s.cwd, output)
	}
	rel, err := filepath.Rel(s.root, output)
	if err != nil {
		return err
	}
	line, err := json.Marshal(Event{rel, time.Since(start), time.Now(), reused, flaw})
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
