package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/base/files"
)

// mirror makes the folder dir, which is to take the place of a link that holds target and leads to folder. It gets
// a link to each entry of that folder, which may be missing. The new links are relative if the old one is, so they
// survive every move that it would have survived.
func (a access) mirror(folder, target, dir string) error {
	if !filepath.IsAbs(target) {
		target = "../" + target
	}
	err := a.makeFolder(dir)
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if name := entry.Name(); name != "__pycache__" {
			link := filepath.Join(dir, name)
			err = errors.Join(err, os.Symlink(strings.TrimSuffix(target, "/")+"/"+name, link), a.give(link))
		}
	}
	return err
}

// partOfMirror reports whether a file in a mirror is one of its links, or is what Python has compiled there.
// Name is the file's name in the mirror, and path is where it can be read.
func partOfMirror(name, path string) bool {
	if target, err := os.Readlink(path); err == nil {
		return strings.HasSuffix(target, "/"+name)
	}
	return strings.HasSuffix(name, ".pyc")
}

// removeMirror removes a mirror that is no longer in use, except for what others have added to it.
func removeMirror(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() {
			err = errors.Join(err, removeMirror(path))
		} else if partOfMirror(entry.Name(), path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	_ = unix.Rmdir(dir)
	return err
}

// addedToMirror lists what others have put into one of an install's mirrors.
func (t Target) addedToMirror(r *record, mirror change) (added []string) {
	if !isFolder(t.at(mirror.Path)) {
		return nil
	}
	var inside []string
	_ = files.Walk(t.path(mirror.Path), nil, func(rel string, _ fs.DirEntry) error {
		inside = append(inside, filepath.Join(mirror.Path, rel))
		return nil
	})
	for path := range t.overlay {
		if files.Within(path, t.path(mirror.Path)) {
			inside = append(inside, strings.TrimPrefix(path, t.Base+"/"))
		}
	}
	for _, rel := range slices.Compact(slices.Sorted(slices.Values(inside))) {
		isOurs := partOfMirror(filepath.Base(rel), t.at(rel)) || slices.ContainsFunc(r.Changes, func(c change) bool { return c.Path == rel })
		if !isOurs && t.at(rel) != "" && t.direct(rel) {
			added = append(added, rel)
		}
	}
	return added
}

// inMirror reports whether a change lies inside one of the install's own mirrors.
func (r *record) inMirror(c change) bool {
	return slices.ContainsFunc(r.Changes, func(m change) bool { return m.Mirror && strings.HasPrefix(c.Path, m.Path+"/") })
}
