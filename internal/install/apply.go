package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/base/files"
)

// apply puts the staged changes in place, each by one rename.
func (t Target) apply(r *record) error {
	access, err := t.access()
	if err != nil {
		return err
	}
	for i, c := range r.Changes {
		for _, folder := range r.Folders {
			if files.Within(c.Path, folder) && !files.IsDir(t.path(folder)) {
				files.Checkpoint()
				if err := access.makeFolder(t.path(folder)); err != nil {
					return err
				}
			}
		}
		files.Checkpoint()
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
