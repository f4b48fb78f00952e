package files

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Kind is what a tree entry is, written as git's mode.
type Kind string

// The kinds of entry that a tree holds.
const (
	Regular    Kind = "100644"
	Executable Kind = "100755"
	Link       Kind = "120000"
)

// Mode returns the permissions that a file of this kind gets.
func (k Kind) Mode() fs.FileMode {
	if k == Executable {
		return 0o755
	}
	return 0o644
}

// Entry is a file or a symbolic link of a tree.
type Entry struct {
	Path   string `json:"path"`
	Kind   Kind   `json:"mode"`
	SHA256 Digest `json:"sha256"` // of the content, or of the link's target
}

// Tree lists a folder by content, sorted by path.
type Tree []Entry

// Describe reads one entry. Its Path is left to the caller.
func Describe(path string) (Entry, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Entry{}, err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(path)
		return Entry{Kind: Link, SHA256: HashBytes([]byte(target))}, err
	}
	if !info.Mode().IsRegular() {
		return Entry{}, fmt.Errorf("%s is neither a file nor a link", path)
	}
	entry := Entry{Kind: Regular}
	if info.Mode()&0o100 != 0 {
		entry.Kind = Executable
	}
	entry.SHA256, err = Hash(path)
	return entry, err
}

// DescribeAll is Describe for several paths, which it reads at the same time: on a processor with no SHA instructions,
// hashing is most of what an install costs. The error is that of the first path that has one.
func DescribeAll(paths []string) ([]Entry, error) {
	entries, errs := make([]Entry, len(paths)), make([]error, len(paths))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range paths {
		readers.Go(func() error {
			entries[i], errs[i] = Describe(path)
			return nil
		})
	}
	_ = readers.Wait()
	return entries, cmp.Or(errs...)
}

// Walk calls visit with the relative path of each file and link below dir, less those that skip names. Skip may be nil.
func Walk(dir string, skip func(rel string) bool, visit func(rel string, d fs.DirEntry) error) error {
	dir = Real(dir)
	return filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		rel := strings.TrimPrefix(path[len(dir):], "/")
		skipped := skip != nil && skip(rel)
		if skipped && d.IsDir() {
			return filepath.SkipDir
		}
		if skipped || d.IsDir() {
			return nil
		}
		return visit(rel, d)
	})
}

// ReadTree lists and hashes what Walk finds.
func ReadTree(dir string, skip func(rel string) bool) (Tree, error) {
	var names, paths []string
	err := Walk(dir, skip, func(rel string, _ fs.DirEntry) error {
		names, paths = append(names, rel), append(paths, filepath.Join(dir, rel))
		return nil
	})
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	tree, err := DescribeAll(paths)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		tree[i].Path = name
	}
	slices.SortFunc(tree, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return tree, nil
}

// Digest hashes one line for each entry: "<mode> <sha256> <path>\n". Releases are pinned by it.
func (t Tree) Digest() Digest {
	var lines []byte
	for _, e := range t {
		lines = fmt.Appendf(lines, "%s %s %s\n", e.Kind, e.SHA256, e.Path)
	}
	return HashBytes(lines)
}

// Find returns the entry with that path.
func (t Tree) Find(path string) (Entry, bool) {
	i, found := slices.BinarySearchFunc(t, path, func(e Entry, p string) int { return strings.Compare(e.Path, p) })
	if !found {
		return Entry{}, false
	}
	return t[i], true
}

// Differing returns the sorted paths that are in one tree only, or differ between the two.
func (t Tree) Differing(other Tree) []string {
	var paths []string
	for _, e := range t {
		if o, _ := other.Find(e.Path); o != e {
			paths = append(paths, e.Path)
		}
	}
	for _, o := range other {
		if _, found := t.Find(o.Path); !found {
			paths = append(paths, o.Path)
		}
	}
	slices.Sort(paths)
	return paths
}

// CopyTo copies the tree's entries from one folder into another, with plain modes.
func (t Tree) CopyTo(from, to string) error {
	for _, e := range t {
		target := filepath.Join(to, e.Path)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := CopyEntry(filepath.Join(from, e.Path), target, e.Kind); err != nil {
			return err
		}
	}
	return nil
}

// CopyEntry copies a file, or makes a link like another.
func CopyEntry(from, to string, kind Kind) error {
	if kind != Link {
		return Copy(from, to, kind.Mode())
	}
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	return os.Symlink(target, to)
}

// Size adds up the sizes of the files at or below path.
func Size(path string) (total int64) {
	_ = filepath.WalkDir(path, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			if info, err := d.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}
