package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// stateDir is the folder, in a target's base, that holds one numbered folder for each install:
//
//	lock                           held while an install or a rollback runs
//	<n>/record.json
//	<n>/old/<index of the change>  what stood there before
//	<n>/new/<index of the change>  what is about to be put there
//	kept-<hash>-<name>             a backup that outlived its install, or an edited file that a rollback replaced
//
// Backups never have their own names, because torch preloads whatever looks like libnccl.so.*. Nothing with
// another name is ever removed from the folder.
const stateDir = ".ncclbuild"

const (
	lockFile   = "lock"
	recordFile = "record.json"
)

var (
	numberName = regexp.MustCompile(`^(0|[1-9][0-9]{0,8})$`)
	tempName   = regexp.MustCompile(`^` + regexp.QuoteMeta(files.TempPrefix) + `[A-Z2-7]{26}$`)
)

// named lists the entries of a folder that have one of some forms of name. It does not look through a link.
func named(dir string, forms ...*regexp.Regexp) (paths []string) {
	if !isFolder(dir) {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if slices.ContainsFunc(forms, func(form *regexp.Regexp) bool { return form.MatchString(entry.Name()) }) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// isFolder reports whether path is a folder, and not a link to one.
func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// checkStateDir refuses a state folder that is a link or a file. A link may lead to another environment's backups.
func (t Target) checkStateDir() error {
	state := t.path(stateDir)
	if info, err := os.Lstat(state); err != nil || info.IsDir() {
		return nil
	}
	return fault.Unable("%s is a link or a file, and ncclbuild needs a real folder there for its backups", state).
		Fix("move it away; if it is a link to this environment's backups, put their folder in its place")
}

// locked runs work alone in the target, with the records of its installs.
func (in Installer) locked(ctx context.Context, work func(records []*record) error) error {
	access, err := in.access()
	if err := errors.Join(err, in.checkStateDir()); err != nil {
		return err
	}
	state := in.path(stateDir)
	lock, err := in.lock(ctx, access)
	if err != nil {
		return err
	}
	defer func() {
		if files.Size(filepath.Join(state, lockFile)) == 0 {
			lock.Remove()
		} else {
			lock.Release() // somebody's own file has that name
		}
		_ = unix.Rmdir(state)
	}()
	records, err := in.records()
	if err != nil {
		return err
	}
	for _, dir := range named(state, numberName, tempName) {
		if !slices.ContainsFunc(records, func(r *record) bool { return r.dir == dir }) {
			if err := clearInstall(dir); err != nil {
				return err
			}
		}
	}
	return work(records)
}

// lock takes the target's lock. The file gets the target's access, because a kill leaves it for the next user.
func (in Installer) lock(ctx context.Context, access access) (*files.Lock, error) {
	state := in.path(stateDir)
	if err := access.makeFolder(state); err != nil && !errors.Is(err, fs.ErrNotExist) { // another install may have just removed it
		return nil, err
	}
	path := filepath.Join(state, lockFile)
	lock, err := files.WaitLock(ctx, path, files.Exclusive, func() {
		fmt.Fprintln(in.Notes, "waiting for another install into", in.Base)
	})
	if err != nil {
		return nil, err
	}
	// These fail only on what another user made, who has set the same access.
	if files.Size(path) == 0 {
		_, _ = access.give(path), os.Chmod(path, 0o644|access.shared.Perm())
	}
	if entries, _ := os.ReadDir(state); len(entries) == 1 { // waiting for the lock may have made the folder anew
		_, _ = access.give(state), os.Chmod(state, 0o755|access.shared)
	}
	return lock, nil
}

// running reports whether an install or a rollback holds the target's lock. It needs no right to write.
func (t Target) running() bool {
	fd, err := unix.Open(filepath.Join(t.path(stateDir), lockFile), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return errors.Is(unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// nextDir returns an unused folder for the install that follows those recorded.
func (t Target) nextDir(records []*record) string {
	number := 1
	if len(records) > 0 {
		number = latest(records).number() + 1
	}
	for ; ; number++ {
		dir := filepath.Join(t.path(stateDir), strconv.Itoa(number))
		if _, err := os.Lstat(dir); err != nil {
			return dir
		}
	}
}

// clearInstall removes what ncclbuild put in one install's folder, and the folder if that empties it.
// The record goes last, so that a kill never leaves backups without one.
func clearInstall(dir string) error {
	if !isFolder(dir) {
		return nil
	}
	for _, part := range []string{dir + "/new", dir + "/old"} {
		for _, path := range named(part, numberName, tempName) {
			if err := removeStaged(path); err != nil {
				return err
			}
		}
		_ = unix.Rmdir(part)
	}
	files.Checkpoint()
	for _, path := range append(named(dir, tempName), filepath.Join(dir, recordFile)) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	_ = unix.Rmdir(dir)
	return nil
}

func removeStaged(path string) error {
	if isFolder(path) {
		return removeMirror(path)
	}
	return os.Remove(path)
}

// lostRecord reports whether a folder with no record holds backups that may be the only copies. An early build of 0.1
// also left such a folder when it was killed while staging, but then each backup was a second name of a file in use.
func lostRecord(dir string) bool {
	staging := slices.ContainsFunc(named(dir+"/new", numberName), func(path string) bool {
		info, err := os.Lstat(path)
		return err == nil && info.Mode().IsRegular()
	})
	return slices.ContainsFunc(named(dir+"/old", numberName), func(path string) bool {
		info, err := os.Lstat(path)
		return err == nil && !info.IsDir() && (!staging || info.Mode().IsRegular() && names(info) == 1)
	})
}
