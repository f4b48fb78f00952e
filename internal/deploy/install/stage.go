package install

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// stage prepares every change in the record's folder, with its backup, and touches nothing else.
func (t Target) stage(r *record, items []item) error {
	if err := errors.Join(makeFolder(r.dir+"/old"), makeFolder(r.dir+"/new")); err != nil {
		return err
	}
	for _, it := range items {
		files.Checkpoint()
		rel, now, err := t.clearWay(r, it.path)
		if err != nil {
			return err
		}
		c, i := change{Path: rel}, len(r.Changes)
		if c.Before, err = describe(now); err != nil {
			return err
		}
		if c.Before != nil {
			if err := backUp(now, r.old(i), c.Before.Kind); err != nil {
				return err
			}
		}
		if err := it.write(r.staged(i)); err != nil {
			return err
		}
		if c.After, err = describe(r.staged(i)); err != nil {
			return err
		}
		r.Changes = append(r.Changes, c)
	}
	return nil
}

func (it item) write(path string) error {
	switch {
	case it.link != "":
		return os.Symlink(it.link, path)
	case it.data != nil:
		return files.Create(path, 0o644, bytes.NewReader(it.data))
	case it.from == "":
		return nil
	}
	info, err := os.Stat(it.from)
	if err != nil {
		return err
	}
	if err := files.Copy(it.from, path, info.Mode().Perm()); err != nil {
		return err
	}
	// A power cut must not leave the name of a library on an empty file. Headers are not worth the wait.
	if strings.HasSuffix(it.path, "h") {
		return nil
	}
	return files.Sync(path)
}

// backUp keeps the very file, by a hard link, so that a rollback brings back its owner and times too.
func backUp(path, backup string, kind files.Kind) error {
	if os.Link(path, backup) == nil {
		return nil
	}
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if err := files.CopyEntry(path, backup, kind); err != nil || kind == files.Link {
		return err
	}
	return errors.Join(os.Chmod(backup, info.Mode()), os.Chtimes(backup, info.ModTime(), info.ModTime()), files.Sync(backup))
}

// clearWay makes sure that no link will lie on the way to a path, and notes the folders to be made. It returns
// the path to record, and where what now stands there can be read: a staged mirror may hold it.
func (t Target) clearWay(r *record, path string) (rel, now string, err error) {
	parts := strings.Split(path, "/")
	now, mirrored := t.Base, false
	for _, part := range parts[:len(parts)-1] {
		rel, now = filepath.Join(rel, part), filepath.Join(now, part)
		if i := slices.IndexFunc(r.Changes, func(c change) bool { return c.Mirror && c.Path == rel }); i >= 0 {
			now, mirrored = r.staged(i), true
			continue
		}
		info, err := os.Lstat(now)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if !slices.Contains(r.Folders, rel) {
				r.Folders = append(r.Folders, rel)
			}
		case err != nil:
			return "", "", err
		case info.Mode()&fs.ModeSymlink == 0:
		case mirrored:
			folder := files.Real(now)
			if err := errors.Join(os.Remove(now), mirror(folder, now)); err != nil {
				return "", "", err
			}
		case t.Kind == Wheel:
			i := len(r.Changes)
			before, err := describe(now)
			if err := errors.Join(err, backUp(now, r.old(i), files.Link), mirror(files.Real(now), r.staged(i))); err != nil {
				return "", "", err
			}
			r.Changes = append(r.Changes, change{Path: rel, Before: before, Mirror: true})
			now, mirrored = r.staged(i), true
		case files.IsDir(now) && files.Within(files.Real(now), t.Base):
			now = files.Real(now) // such as lib, a link to lib64
			rel, _ = filepath.Rel(t.Base, now)
		default:
			return "", "", fault.Unable("%s is a link that leads out of %s, and nothing is written through a link", now, t.Base).
				Fix("install with -prefix into the tree that it leads to")
		}
	}
	return filepath.Join(rel, parts[len(parts)-1]), filepath.Join(now, parts[len(parts)-1]), nil
}

// mirror makes a folder with a link to each entry of another, which may be missing.
func mirror(folder, dir string) error {
	err := makeFolder(dir)
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Name() != "__pycache__" {
			err = errors.Join(err, os.Symlink(filepath.Join(folder, entry.Name()), filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// makeFolder makes a folder and its missing parents. Everyone may read them, like the files in them, whatever the
// umask, which still decides whether the group may write.
func makeFolder(dir string) error {
	if files.IsDir(dir) {
		return nil
	}
	if err := makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o775); err != nil && !files.IsDir(dir) {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	return os.Chmod(dir, info.Mode()|0o755)
}
