package install

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/files"
)

// Entry is one install that has not been undone.
type Entry struct {
	Time    time.Time    `json:"time"`
	Key     files.Digest `json:"key"`
	Tag     string       `json:"tag"`
	Gencode gencode.List `json:"gencode,omitempty"`
	Partial bool         `json:"partial,omitempty"`
	Build   *Build       `json:"build,omitempty"` // nil if the release that installed it did not record that
}

// entry takes the time of the record's file for a record that states none.
func (r *record) entry() Entry {
	e := Entry{Time: r.Time, Key: r.Key, Tag: r.Tag, Gencode: r.Gencode, Partial: r.Partial, Build: r.Build}
	if info, err := os.Stat(filepath.Join(r.dir, recordFile)); e.Time.IsZero() && err == nil {
		e.Time = toSecond(info.ModTime())
	}
	return e
}

func toSecond(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// history lists some installs, the latest first.
func history(records []*record) (list []Entry) {
	for _, r := range slices.Backward(records) {
		list = append(list, r.entry())
	}
	return list
}

// HasSourceOf reports whether two installs are of the same source, patches and make options, as far as they recorded those.
func (e Entry) HasSourceOf(other Entry) bool {
	a, b := cmp.Or(e.Build, &Build{}), cmp.Or(other.Build, &Build{})
	samePatch := func(x, y Patch) bool { return x.SHA256 == y.SHA256 }
	return e.Tag == other.Tag && a.Source == b.Source && slices.EqualFunc(a.Patches, b.Patches, samePatch) && slices.Equal(a.Make, b.Make)
}
