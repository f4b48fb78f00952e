// Package files writes, copies, hashes and locks files so that a crash never leaves a half-made one in view.
package files

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// TempPrefix starts the name of everything that is still being written.
const TempPrefix = ".tmp-"

// TempName returns an unused path in dir.
func TempName(dir string) string { return filepath.Join(dir, TempPrefix+rand.Text()) }

var tempName = regexp.MustCompile(`^\.tmp-[A-Z2-7]{26}$`)

// IsTempName reports whether TempName could have made the last element of a path.
func IsTempName(path string) bool { return tempName.MatchString(filepath.Base(path)) }

// Create makes a new file with exactly that mode, whatever the umask. It never writes through a link.
func Create(path string, mode fs.FileMode, content io.Reader) error {
	return create(path, mode, func(f *os.File) error {
		_, err := io.Copy(f, content)
		return err
	})
}

func create(path string, mode fs.FileMode, fill func(*os.File) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	Checkpoint()
	if err = errors.Join(fill(f), f.Chmod(mode), f.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

// Replace puts what fill writes at path, durably and in one step.
func Replace(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	temp := TempName(filepath.Dir(path))
	err := create(temp, mode, func(f *os.File) error {
		if err := fill(f); err != nil {
			return err
		}
		return f.Sync()
	})
	if err == nil {
		Checkpoint()
		if err = os.Rename(temp, path); err != nil {
			_ = os.Remove(temp)
		}
	}
	return err
}

// Write is Replace for content in memory.
func Write(path string, data []byte) error {
	return Replace(path, 0o644, func(w io.Writer) error {
		_, err := io.Copy(w, bytes.NewReader(data))
		return err
	})
}

// Rewrite is Write for a file of the user's, which keeps its mode. If the path is a link, its target is written.
func Rewrite(path string, data []byte) error {
	path, mode := Real(path), fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	return Replace(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteJSON is Write for an indented JSON value.
func WriteJSON[T any](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'))
}

// Copy makes a new file with the content of another.
func Copy(from, to string, mode fs.FileMode) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	return Create(to, mode, f)
}

// Sync flushes a file or a folder's entries to disk.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// Publish renames a finished folder into place. The first writer wins: a later one's folder is dropped.
// A group that may write to that place may remove the folder again.
func Publish(staged, final string) error {
	ShareFolders(staged, filepath.Dir(final))
	Checkpoint()
	err := os.Rename(staged, final)
	if err != nil && IsDir(final) {
		return os.RemoveAll(staged)
	}
	return err
}

// Discard removes a folder so that nobody sees it half removed.
func Discard(dir string) error {
	doomed := TempName(filepath.Dir(dir))
	if err := os.Rename(dir, doomed); err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	Checkpoint()
	return os.RemoveAll(doomed)
}

// Exists reports whether path, followed through links, names something.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// IsDir reports whether path, followed through links, is a folder.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Real resolves the links in path, or returns it cleaned if that fails.
func Real(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}

// Nearest returns path if it exists, or else its nearest ancestor that does. Path is absolute.
func Nearest(path string) string {
	for !Exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return path
}

// Within reports whether path is dir or lies below it, judging by the names alone.
func Within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// Glob matches pattern below dir, whose own name is never read as a pattern.
func Glob(dir, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(dir), pattern)
	for i, match := range matches {
		matches[i] = filepath.Join(dir, match)
	}
	return matches
}

// IsOwn reports whether a path belongs to the user who runs this program, or to root.
func IsOwn(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	return owner == os.Getuid() || owner == 0
}

// RealFolders returns the distinct real paths of those folders that exist.
func RealFolders(dirs ...string) (list []string) {
	for _, dir := range dirs {
		if resolved := Real(dir); filepath.IsAbs(dir) && IsDir(resolved) && !slices.Contains(list, resolved) {
			list = append(list, resolved)
		}
	}
	return list
}

// passing lists the errors that say nothing about what a file holds.
var passing = []error{fs.ErrPermission, syscall.EIO, syscall.ESTALE, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}

// Unreadable reports whether err means that a file could not be read just now, and not that it is missing or damaged.
func Unreadable(err error) bool {
	return slices.ContainsFunc(passing, func(cause error) bool { return errors.Is(err, cause) })
}

// NearlyFull reports whether the file system of a path has too little room for a compiler's files. A program that
// fails for want of room often removes what it wrote, so a little may be free again.
func NearlyFull(path string) bool {
	const fewBytes, fewFiles = 8 << 20, 16
	var s syscall.Statfs_t
	if syscall.Statfs(path, &s) != nil {
		return false
	}
	// File systems with no fixed size report totals of zero.
	return s.Blocks > 0 && s.Bavail*uint64(s.Bsize) < fewBytes || s.Files > 0 && s.Ffree < fewFiles
}
