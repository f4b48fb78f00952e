package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
)

// apply puts the staged changes in place, each by one rename.
func (t Target) apply(r *record) error {
	for i, c := range r.Changes {
		for _, folder := range r.Folders {
			if files.Within(c.Path, folder) && !files.IsDir(t.path(folder)) {
				files.Checkpoint()
				if err := makeFolder(t.path(folder)); err != nil {
					return err
				}
			}
		}
		files.Checkpoint()
		var err error
		switch {
		case c.Mirror:
			err = swap(r.staged(i), t.path(c.Path))
		case c.After == nil:
			err = os.Remove(t.path(c.Path))
		default:
			err = os.Rename(r.staged(i), t.path(c.Path))
		}
		if err != nil {
			return err
		}
	}
	return files.Sync(filepath.Dir(t.LibraryPath()))
}

// swap puts a folder where a link is, or the reverse, which a plain rename refuses. Where the file system cannot
// do that in one step, as on NFS, path is missing for a moment.
func swap(staged, path string) error {
	if unix.Renameat2(unix.AT_FDCWD, staged, unix.AT_FDCWD, path, unix.RENAME_EXCHANGE) == nil {
		return nil
	}
	if err := os.Rename(path, files.TempName(filepath.Dir(staged))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(staged, path)
}

// direct reports whether a path can be reached without passing through a link.
func (t Target) direct(rel string) bool {
	dir := filepath.Dir(t.path(rel))
	return files.Real(dir) == dir
}

// undo takes an install back, from whatever point it or an earlier undo reached. What others have put in the place
// of our files stays, unless overwrite is set.
func (t Target) undo(r *record, overwrite bool) error {
	r.Phase = unfinished
	if err := r.save(); err != nil && !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
		return err // renames need no space, so a full disk must not stop the undoing
	}
	for i, c := range slices.Backward(r.Changes) {
		files.Checkpoint()
		if err := t.undoChange(c, r.old(i), overwrite); err != nil {
			return err
		}
	}
	return t.forget(r)
}

func (t Target) undoChange(c change, backup string, overwrite bool) error {
	path := t.path(c.Path)
	saved, err := os.Lstat(backup)
	if !t.direct(c.Path) || c.Before != nil && (err != nil || saved.IsDir()) {
		return nil // not reached yet, or undone already
	}
	if c.Mirror {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return nil
		}
		return swap(backup, path)
	}
	now, err := describe(path)
	switch {
	case err != nil:
		return err
	case now != nil && !same(now, c.After) && !overwrite, now == nil && c.Before == nil:
		return nil
	case c.Before == nil:
		return os.Remove(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.Rename(backup, path)
}

// abandon drops an install that a package manager has overruled. Its backups belong to a package that is gone, so
// only the files that it added, and that no package now owns, are taken away.
func (t Target) abandon(r *record) error {
	owned := map[string]bool{}
	for _, p := range pyenv.NCCLPackages(t.Base) {
		for path := range p.Files() {
			owned[path] = true
		}
	}
	for i, c := range slices.Backward(r.Changes) {
		if files.Checkpoint(); c.Before == nil && !owned[c.Path] {
			if err := t.undoChange(c, r.old(i), false); err != nil {
				return err
			}
		}
	}
	return t.forget(r)
}

// forget removes the folders that an install made, if they are empty, and then its record.
func (t Target) forget(r *record) error {
	for _, folder := range slices.Backward(r.Folders) {
		if files.Checkpoint(); t.direct(folder) {
			_ = unix.Rmdir(t.path(folder))
		}
	}
	files.Checkpoint()
	return files.Discard(r.dir)
}
