package cache

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"ncclbuild/internal/base/files"
)

// Lease holds the entries that a command is using, so that clean spares them.
type Lease struct {
	Dir    Dir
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
	path := l.Dir.Path(area, name)
	Touch(path)
	return path
}

// Stage makes a folder in which an entry of the area can be put together and then published by rename.
// The caller removes it; if the caller dies first, the next one does.
func (l *Lease) Stage(ctx context.Context, area Area) (string, error) {
	if l.Dir == "" && area == Work {
		return os.MkdirTemp("", "ncclbuild-") // nothing in it is kept, so it needs no cache
	}
	if _, err := l.Dir.Make(area); err != nil {
		return "", err
	}
	l.Dir.sweep(area)
	name := filepath.Base(files.TempName(""))
	dir := l.Hold(ctx, area, name)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.stages = append(l.stages, l.Dir.UsePath(area, name))
	return dir, files.MkdirShared(dir)
}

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
	l.locks, l.stages = nil, nil
}
