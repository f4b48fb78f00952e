package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/base/files"
)

// names returns how many hard links a file has.
func names(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }

// backUp keeps what stands at path. If one of the records has an equal backup, the two share one file. Otherwise it
// keeps the very file, by a hard link, so that a rollback brings back its owner and times too.
func backUp(path, backup string, content *files.Entry, records []*record) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() && names(info) == 1 { // a file with another name takes its space in any case
		if twin := equalBackup(info, content, records); twin != "" && os.Link(twin, backup) == nil {
			return nil
		}
	}
	if os.Link(path, backup) == nil {
		return nil
	}
	return duplicate(path, backup, content.Kind)
}

// equalBackup returns a sound backup with the content, mode and owner of a file, or "".
func equalBackup(file fs.FileInfo, content *files.Entry, records []*record) string {
	for _, r := range records {
		for i, c := range r.Changes {
			if !same(c.Before, content) {
				continue
			}
			info, err := os.Lstat(r.old(i))
			if err == nil && info.Mode() == file.Mode() && ownerOf(info) == ownerOf(file) && r.sound(i) {
				return r.old(i)
			}
		}
	}
	return ""
}

// duplicate copies a file or a link, with its owner, mode and time.
func duplicate(from, to string, kind files.Kind) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if err := files.CopyEntry(from, to, kind); err != nil {
		return err
	}
	if err := ownerOf(info).give(to); err != nil || kind == files.Link {
		return err
	}
	return errors.Join(files.Sync(to), os.Chmod(to, info.Mode()), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// sound reports whether the backup of a change is what the record says that it is.
func (r *record) sound(i int) bool {
	return isFolder(filepath.Dir(r.old(i))) && holds(r.old(i), r.Changes[i].Before)
}

// unreadable returns the error if this user may not read the backup of a change. That is no sign of damage.
func (r *record) unreadable(i int) error {
	info, err := os.Lstat(r.old(i))
	if err == nil && info.Mode().IsRegular() {
		err = unix.Access(r.old(i), unix.R_OK)
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot read the backup of %s in %s: %w", r.Changes[i].Path, r.dir, fs.ErrPermission)
	}
	return nil
}

// restore puts a backup back. One that shares its file with other backups is copied first, so that an edit of the
// restored file cannot damage them.
func (t Target) restore(backup, path string, kind files.Kind) error {
	if kind != files.Link && t.shared(backup) {
		temp := files.TempName(filepath.Dir(backup))
		if duplicate(backup, temp, kind) == nil { // a full disk must not stop the undoing
			if err := os.Rename(temp, backup); err != nil {
				return err
			}
		}
	}
	return os.Rename(backup, path)
}

func (t Target) shared(backup string) bool {
	info, err := os.Lstat(backup)
	if err != nil || names(info) == 1 {
		return false
	}
	return slices.ContainsFunc(append(files.Glob(t.path(stateDir), "*/old/*"), t.kept()...), func(path string) bool {
		other, err := os.Lstat(path)
		return err == nil && path != backup && os.SameFile(info, other)
	})
}

// damaged lists the paths whose backups are needed to undo the latest install, and are missing or altered.
func (t Target) damaged(r *record) (paths []string) {
	for i, c := range r.Changes {
		if c.Before != nil && !r.sound(i) && r.unreadable(i) == nil && t.needsBackup(r, c) {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

func (t Target) needsBackup(r *record, c change) bool {
	path := t.at(c.Path)
	switch {
	case holds(path, c.Before), t.orphaned(c):
		return false
	case r.Phase == installed:
		return true
	case c.Mirror:
		return isFolder(path)
	}
	// An interrupted rollback has used some of the backups up, and it leaves other people's files in place.
	return t.direct(c.Path) && (holds(path, c.After) || holds(path, nil))
}

// allDamaged is damaged for every install. A file that several backups share is read once.
func (t Target) allDamaged(records []*record) []string {
	paths := t.damaged(latest(records))
	var checked []fs.FileInfo
	for _, r := range records[:len(records)-1] {
		for i, c := range r.Changes {
			if c.Before == nil || same(c.Before, c.After) || r.unreadable(i) != nil {
				continue
			}
			info, err := os.Lstat(r.old(i))
			switch {
			case err == nil && slices.ContainsFunc(checked, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
			case err == nil && r.sound(i):
				checked = append(checked, info)
			case !slices.Contains(paths, c.Path):
				paths = append(paths, c.Path)
			}
		}
	}
	return paths
}
