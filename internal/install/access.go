package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"ncclbuild/internal/base/files"
)

// owner is the user and the group of a file.
type owner struct{ user, group int }

func ownerOf(info fs.FileInfo) owner {
	stat := info.Sys().(*syscall.Stat_t)
	return owner{int(stat.Uid), int(stat.Gid)}
}

// give makes path the owner's. Only root can give a file away, so anyone else sets the group, if they are in it.
func (o owner) give(path string) error {
	info, err := os.Lstat(path)
	if err != nil || ownerOf(info) == o {
		return err
	}
	if os.Geteuid() != 0 {
		_ = os.Lchown(path, -1, o.group)
		return nil
	}
	if err := os.Lchown(path, o.user, o.group); !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil // the owner has no number inside this container
}

// access is what an install's files and folders get, so that whoever could change the target before still can.
// It comes from the target's base, and owes nothing to the caller or the caller's umask.
type access struct {
	owner
	shared fs.FileMode // the base's write bits for the group and for others, and its set-group-ID bit
}

func (t Target) access() (access, error) {
	info, err := os.Stat(files.Nearest(t.Base))
	if err != nil {
		return access{}, err
	}
	if info.Mode()&fs.ModeSticky != 0 { // in a folder like /tmp, each user's files are their own
		own := access{owner{os.Geteuid(), os.Getegid()}, info.Mode() & fs.ModeSetgid}
		if own.shared != 0 {
			own.group = ownerOf(info).group
		}
		return own, nil
	}
	return access{ownerOf(info), info.Mode() & (0o022 | fs.ModeSetgid)}, nil
}

// makeFolder makes a folder and its missing parents.
func (a access) makeFolder(dir string) error {
	if files.IsDir(dir) {
		return nil
	}
	if err := a.makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		if files.IsDir(dir) {
			return nil // another install has just made it
		}
		return err
	}
	return errors.Join(a.give(dir), os.Chmod(dir, 0o755|a.shared))
}
