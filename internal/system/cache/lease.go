package cache

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// Lease holds the entries that a command is using, so that clean spares them. If there is no cache, or it cannot be
// written to, new entries go into a temporary folder that lasts until Close.
type Lease struct {
	Dir    Dir
	spare  Dir // that temporary folder, once it is needed
	mutex  sync.Mutex
	locks  []*files.Lock
	stages []string // the locks that nobody will ask for again
}

// Hold marks an entry as in use until Close, whether or not it exists yet, and returns its path.
// With the name "" it marks a whole area.
func (l *Lease) Hold(ctx context.Context, area Area, name string) string {
	// Where no lock can be taken the cache is read-only, and clean cannot remove anything either.
	if lock, err := files.WaitLock(ctx, l.Dir.UsePath(area, name), files.Shared, nil); err == nil {
		l.mutex.Lock()
		l.locks = append(l.locks, lock)
		l.mutex.Unlock()
	}
	if spare := l.spareDir(); name != "" && files.Exists(spare.Path(area, name)) {
		return spare.Path(area, name)
	}
	path := l.Dir.Path(area, name)
	Touch(path)
	return path
}

// Stage makes a folder in which an entry of the area can be put together, and then published by a rename to a name beside
// it. The caller removes it; if the caller dies first, the next one does.
func (l *Lease) Stage(ctx context.Context, area Area) (string, error) {
	if l.Dir.CheckWritable(area) != nil {
		return l.stageInSpare(area)
	}
	l.Dir.sweep(area)
	name := filepath.Base(files.TempName(""))
	dir := l.Hold(ctx, area, name)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.stages = append(l.stages, l.Dir.UsePath(area, name))
	if area == Work {
		return dir, os.Mkdir(dir, 0o700) // it may get a copy of a folder of the user's, with their private files
	}
	return dir, files.MkdirShared(dir)
}

func (l *Lease) stageInSpare(area Area) (string, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.spare == "" {
		dir, err := os.MkdirTemp("", "ncclbuild-")
		if err != nil {
			return "", fault.Unable("neither the cache nor the temporary folder can be written to: %w", err).
				Fix("set NCCLBUILD_HOME or TMPDIR to a folder that can")
		}
		l.spare = Dir(dir)
	}
	dir := files.TempName(l.spare.Path(area))
	return dir, os.MkdirAll(dir, 0o755)
}

func (l *Lease) spareDir() Dir {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.spare
}

// IsTemporary reports whether Close will remove a path.
func (l *Lease) IsTemporary(path string) bool { return files.Within(path, l.spareDir().root()) }

// Close releases every entry.
func (l *Lease) Close() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, lock := range l.locks {
		lock.Release()
	}
	for _, path := range l.stages {
		_ = os.Remove(path)
	}
	if l.spare != "" {
		_ = os.RemoveAll(string(l.spare))
	}
	l.locks, l.stages, l.spare = nil, nil, ""
}

var plainPath = regexp.MustCompile(`^[\w./+-]+$`)

// Scratch makes a private folder whose path means nothing to make or to a shell. It is in the cache unless the cache's
// own path has spaces or other such characters. The caller removes it.
func (l *Lease) Scratch(ctx context.Context) (string, error) {
	if l.Dir.CheckWritable(Work) == nil && plainPath.MatchString(files.Real(l.Dir.Path(Work))) {
		dir, err := l.Stage(ctx, Work)
		return files.Real(dir), err
	}
	for _, parent := range []string{os.TempDir(), "/var/tmp"} {
		if parent = files.Real(parent); filepath.IsAbs(parent) && plainPath.MatchString(parent) {
			if dir, err := os.MkdirTemp(parent, "ncclbuild-"); err == nil {
				return dir, nil
			}
		}
	}
	return "", fault.Unable("make cannot build in %q or %q, because of the characters in those paths", l.Dir, os.TempDir()).
		Fix("set NCCLBUILD_HOME or TMPDIR to a folder whose path has only letters, digits and _ . + -")
}
