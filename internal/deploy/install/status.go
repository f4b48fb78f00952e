package install

import (
	"fmt"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// State is the condition of a target.
type State string

// The conditions of a target.
const (
	None        State = "none"
	Intact      State = "intact"
	Changed     State = "changed"  // files were edited or removed
	Replaced    State = "replaced" // pip or conda has installed or removed NCCL since
	Interrupted State = "interrupted"
)

// Status says what is installed in a target.
type Status struct {
	State     State          `json:"state"`
	Installed bool           `json:"installed"`
	Intact    bool           `json:"intact"`
	Library   string         `json:"library"`
	Key       files.Digest   `json:"key,omitempty"`
	Tag       string         `json:"tag,omitempty"`
	Version   dotted.Version `json:"version,omitzero"`
	Gencode   gencode.List   `json:"gencode,omitempty"`
	Partial   bool           `json:"partial,omitempty"`
	Changed   []string       `json:"changed,omitempty"`
	Rollbacks int            `json:"rollbacks"` // how many installs can be undone
}

// Status reads the target's records, and checks the files against them. It changes nothing.
func (t Target) Status() (Status, error) {
	records, err := t.records()
	if err != nil || len(records) == 0 {
		return Status{State: None, Library: t.LibraryPath()}, err
	}
	r := records[len(records)-1]
	t.Top = r.Top
	s := Status{
		State: Intact, Installed: true, Library: t.LibraryPath(), Key: r.Key, Tag: r.Tag, Version: r.Version,
		Gencode: r.Gencode, Partial: r.Partial, Changed: t.drift(r), Rollbacks: len(records),
	}
	switch {
	case r.Phase != installed:
		s.State = Interrupted
	case t.overruled(r):
		s.State = Replaced
	case len(s.Changed) > 0:
		s.State = Changed
	}
	s.Intact = s.State == Intact
	return s, nil
}

// Problem describes a status that is neither None nor Intact, and otherwise returns nil.
func (s Status) Problem() error {
	const again = "run the same `ncclbuild install` again: it takes the library from the cache"
	switch s.State {
	case Interrupted:
		return fault.Failed("an install or a rollback of NCCL %s was interrupted", s.Tag).Fix("run `ncclbuild install` or `ncclbuild rollback`: either one undoes it first")
	case Replaced:
		return fault.Failed("a package manager has replaced or removed the NCCL %s that ncclbuild installed (%s)", s.Tag, some(s.Changed)).Fix(again)
	case Changed:
		return fault.Failed("the NCCL %s that ncclbuild installed has been changed (%s)", s.Tag, some(s.Changed)).Fix(again)
	}
	return nil
}

// some names the first of several paths.
func some(paths []string) string {
	if len(paths) > 1 {
		return fmt.Sprintf("%s and %d more", paths[0], len(paths)-1)
	}
	return paths[0]
}
