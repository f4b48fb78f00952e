package install

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// Format is the version of install records and of the layout of their backups.
const Format = 1

// phase says how far an install has come.
type phase string

const (
	unfinished phase = "unfinished" // being done or being undone: the next command undoes it
	installed  phase = "installed"
)

// change is one path that an install alters.
type change struct {
	Path   string       `json:"path"`
	Before *files.Entry `json:"before"` // nil if nothing was there
	After  *files.Entry `json:"after"`  // nil if it is removed, or is a mirror
	// Mirror means that a link to a folder became a folder of links, so that nothing is written through it.
	Mirror bool `json:"mirror,omitempty"`
}

// record describes one install.
type record struct {
	Format  int            `json:"format"`
	Phase   phase          `json:"phase"`
	Key     files.Digest   `json:"key"`
	Files   files.Digest   `json:"files"`
	Tag     string         `json:"tag"`
	Version dotted.Version `json:"version"`
	Gencode gencode.List   `json:"gencode"`
	Partial bool           `json:"partial"`
	Top     string         `json:"top"`
	// Time, Build and System are optional.
	System bool      `json:"system,omitempty"` // the system's loader is to know the prefix
	Time   time.Time `json:"time,omitzero"`
	Build  *Build    `json:"build,omitempty"`
	// Owners is a hash of the package manager's records of NCCL, as the install left them.
	Owners  files.Digest `json:"owners"`
	Folders []string     `json:"folders"` // those that it made, parents first
	Changes []change     `json:"changes"`

	dir string
	// borrowed has the backups that the dry run of a merge has left in a later install's folder, by the index of the change.
	borrowed map[int]string
}

func (t Target) save(r *record) error {
	access, err := t.access()
	if err != nil {
		return err
	}
	files.Checkpoint()
	path := filepath.Join(r.dir, recordFile)
	if err := files.WriteJSON(path, r); err != nil {
		return err
	}
	return errors.Join(access.give(path), files.Sync(r.dir))
}

func (r *record) old(i int) string {
	return cmp.Or(r.borrowed[i], filepath.Join(r.dir, "old", strconv.Itoa(i)))
}

func (r *record) staged(i int) string { return filepath.Join(r.dir, "new", strconv.Itoa(i)) }

// records returns the installs of a target, oldest first.
func (t Target) records() (list []*record, err error) {
	state := t.path(stateDir)
	entries, err := os.ReadDir(state)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, err
	}
	for _, entry := range entries {
		dir := filepath.Join(state, entry.Name())
		if !numberName.MatchString(entry.Name()) || !files.IsDir(dir) {
			continue
		}
		r, err := files.ReadJSON[record](filepath.Join(dir, recordFile))
		if errors.Is(err, fs.ErrNotExist) && !lostRecord(dir) {
			continue // killed before it changed anything, or not ours
		}
		if err == nil && !entry.IsDir() {
			err = errors.New("the folder is a link")
		}
		if err == nil && (r.Format == 0 || r.Format == Format && len(r.Changes) == 0) {
			err = errors.New("it is incomplete")
		}
		if err == nil && r.Format != Format {
			return nil, fault.Failed("%s has format %d, and this ncclbuild reads format %d", dir, r.Format, Format).Fix("use a newer ncclbuild")
		}
		paths := slices.Clone(r.Folders)
		for _, c := range r.Changes {
			paths = append(paths, c.Path)
		}
		if err == nil && slices.ContainsFunc(paths, func(p string) bool { return !filepath.IsLocal(p) }) {
			err = errors.New("it names a path outside the environment")
		}
		if err != nil {
			return nil, fault.Failed("the install record in %s cannot be read: %w", dir, err).
				Fix("move that folder elsewhere, keeping the backups in its old/ folder, and install again")
		}
		r.dir = dir
		list = append(list, &r)
	}
	slices.SortFunc(list, func(a, b *record) int { return cmp.Compare(a.number(), b.number()) })
	return list, nil
}

func (r *record) number() int {
	n, _ := strconv.Atoi(filepath.Base(r.dir))
	return n
}

func latest(records []*record) *record { return records[len(records)-1] }

// describe returns what stands at a path, or nil.
func describe(path string) (*files.Entry, error) {
	entry, err := files.Describe(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &entry, err
}

func same(a, b *files.Entry) bool { return a == b || a != nil && b != nil && *a == *b }

// holds reports whether one of some entries stands at a path. Nil stands for nothing.
func holds(path string, entries ...*files.Entry) bool {
	now, err := describe(path)
	return err == nil && slices.ContainsFunc(entries, func(e *files.Entry) bool { return same(now, e) })
}

// drift lists the paths that are no longer as an install left them.
func (t Target) drift(r *record) (changed []string) {
	for _, c := range r.Changes {
		if c.Mirror {
			if !isFolder(t.path(c.Path)) {
				changed = append(changed, c.Path)
			}
		} else if !holds(t.path(c.Path), c.After) {
			changed = append(changed, c.Path)
		}
	}
	return changed
}
