package install

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
)

// direct reports whether a path can be reached without passing through a link.
func (t Target) direct(rel string) bool {
	for dir := filepath.Dir(rel); dir != "."; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(t.at(dir)); err == nil && !info.IsDir() {
			return false
		}
	}
	return true
}

// blocked reports whether a link on the way, or a folder in the place, keeps a change from being undone.
func (t Target) blocked(c change) bool {
	return !t.direct(c.Path) || !c.Mirror && isFolder(t.at(c.Path))
}

// undo takes an install back, from whatever point it or an earlier undo reached. What others have put in the place
// of our files stays, unless overwrite is set.
func (in Installer) undo(r *record, overwrite bool) error {
	if !in.isDryRun() {
		r.Phase = unfinished
		if err := in.save(r); err != nil && !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
			return err // renames need no space, so a full disk must not stop the undoing
		}
	}
	for _, i := range r.undoOrder() {
		files.Checkpoint()
		if err := in.undoChange(r, i, overwrite); err != nil {
			return err
		}
	}
	return in.forget(r, in.orphaned)
}

// undoOrder returns the indexes of the changes, the last first. A library file that the install added goes after all
// the rest, because the soname is a link to it until then.
func (r *record) undoOrder() []int {
	var first, last []int
	for i, c := range slices.Backward(r.Changes) {
		if c.Before == nil && strings.HasPrefix(filepath.Base(c.Path), artifact.Soname+".") {
			last = append(last, i)
		} else {
			first = append(first, i)
		}
	}
	return append(first, last...)
}

func (t Target) undoChange(r *record, i int, overwrite bool) error {
	c := r.Changes[i]
	path := t.path(c.Path)
	if t.blocked(c) || t.orphaned(c) || c.Before != nil && !r.sound(i) {
		return nil // not reached yet, undone already, or given up with -force
	}
	if c.Mirror {
		return t.undoMirror(r.old(i), path, overwrite)
	}
	now, err := describe(t.at(c.Path))
	switch {
	case err != nil:
		return err
	case now != nil && !same(now, c.After) && !overwrite, now == nil && c.Before == nil:
		return nil
	case t.isDryRun() && c.Before == nil:
		t.overlay[path] = ""
		return nil
	case t.isDryRun():
		t.overlay[path] = r.old(i)
		return nil
	case c.Before == nil:
		return os.Remove(path)
	}
	access, err := t.access()
	if err != nil {
		return err
	}
	if err := access.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	return t.restore(r.old(i), path, c.Before.Kind)
}

func (t Target) undoMirror(backup, path string, overwrite bool) error {
	if info, err := os.Lstat(t.overlay.at(path)); err == nil && !info.IsDir() {
		return nil
	}
	if t.isDryRun() {
		t.overlay[path] = backup
		return nil
	}
	if err := swap(backup, path); err != nil || !overwrite {
		return err
	}
	return os.RemoveAll(backup)
}

// forget ends an install's record. It sets aside the backups that are neither restored nor expendable, and removes
// the folders that the install made, if they are empty.
func (in Installer) forget(r *record, expendable func(change) bool) error {
	if in.isDryRun() {
		return nil
	}
	if err := in.keepUnrestored(r, expendable); err != nil {
		return err
	}
	for _, folder := range slices.Backward(r.Folders) {
		if files.Checkpoint(); in.direct(folder) {
			_ = unix.Rmdir(in.path(folder))
		}
	}
	files.Checkpoint()
	return clearInstall(r.dir)
}
