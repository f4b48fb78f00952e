package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// groupMayWrite reports whether the members of a folder's group may add and remove each other's entries.
func groupMayWrite(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o020 != 0 && info.Mode()&fs.ModeSticky == 0
}

// Grant adds permissions to those that a file or a folder has. A folder keeps its setgid bit.
func Grant(path string, more fs.FileMode) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&more == more {
		return err
	}
	return os.Chmod(path, info.Mode()|more)
}

// MkdirShared makes a folder if it is not there. Where the group may write to its parent, the group may write to the
// new folder too, whatever the umask. Missing parents are made as the umask says.
func MkdirShared(dir string) error {
	parent := filepath.Dir(dir)
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return err
	}
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrExist) && IsDir(dir) {
		return nil
	}
	if err == nil && groupMayWrite(parent) {
		_ = Grant(dir, 0o070) // some file systems have no modes
	}
	return err
}

// ShareFolders lets the group write to dir and each folder below it, if it may write to the folder like. Any member
// can then remove them. The files keep their modes.
func ShareFolders(dir, like string) {
	if !groupMayWrite(like) {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = Grant(path, 0o070) // some file systems have no modes
		}
		return nil
	})
}
