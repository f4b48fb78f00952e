package install

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
)

// Format is the version of install records and of the layout of their backups.
const Format = 1

// stateDir is the folder, in a target's base, that holds one numbered folder for each install:
//
//	record.json
//	old/<index of the change>  what stood there before
//	new/<index of the change>  what is about to be put there
//
// Backups have numbers for names, because torch preloads whatever looks like libnccl.so.*.
const stateDir = ".ncclbuild"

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
	// Owners is a hash of the package manager's records of NCCL, as the install left them.
	Owners  files.Digest `json:"owners"`
	Folders []string     `json:"folders"` // those that it made, parents first
	Changes []change     `json:"changes"`

	dir string
}

func (r *record) save() error {
	files.Checkpoint()
	if err := files.WriteJSON(filepath.Join(r.dir, "record.json"), r); err != nil {
		return err
	}
	return files.Sync(r.dir)
}

func (r *record) old(i int) string    { return filepath.Join(r.dir, "old", strconv.Itoa(i)) }
func (r *record) staged(i int) string { return filepath.Join(r.dir, "new", strconv.Itoa(i)) }

// records returns the installs of a target, oldest first.
func (t Target) records() (list []*record, err error) {
	for _, dir := range files.Glob(t.path(stateDir), "[0-9]*") {
		r, err := files.ReadJSON[record](filepath.Join(dir, "record.json"))
		if errors.Is(err, fs.ErrNotExist) {
			continue // killed before it changed anything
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
				Fix("move that folder away (its old/ holds the backups), and install again")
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

// owners hashes the records of the packages that own NCCL in the target. It changes when pip or conda touch them.
func (t Target) owners() files.Digest {
	var words []string
	for _, p := range pyenv.NCCLPackages(t.Base) {
		sum, _ := files.Hash(p.Record)
		words = append(words, p.String(), string(sum))
	}
	return files.HashWords(words...)
}

// overruled reports whether a package manager has replaced or removed NCCL since an install.
func (t Target) overruled(r *record) bool {
	if r.Phase == installed {
		return r.Owners != t.owners() && len(t.drift(r)) > 0
	}
	// An unfinished install has no hash of the owners, but it names their records.
	return slices.ContainsFunc(r.Changes, func(c change) bool {
		return strings.HasSuffix(c.Path, ".dist-info/RECORD") && !files.IsDir(filepath.Dir(t.path(c.Path)))
	})
}

// describe returns what stands at a path, or nil.
func describe(path string) (*files.Entry, error) {
	entry, err := files.Describe(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &entry, err
}

func same(a, b *files.Entry) bool { return a == b || a != nil && b != nil && *a == *b }

// drift lists the paths that are no longer as an install left them.
func (t Target) drift(r *record) (changed []string) {
	for _, c := range r.Changes {
		if c.Mirror {
			if info, err := os.Lstat(t.path(c.Path)); err != nil || !info.IsDir() {
				changed = append(changed, c.Path)
			}
		} else if now, err := describe(t.path(c.Path)); err != nil || !same(now, c.After) {
			changed = append(changed, c.Path)
		}
	}
	return changed
}
