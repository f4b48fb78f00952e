package home

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"ncclbuild/internal/files"
)

// Uses holds the things that a command is using, so that clean spares them.
type Uses struct {
	Dir    Dir
	mutex  sync.Mutex
	locks  []*files.Lock
	stages []string // the locks that nobody will ask for again
}

// Use marks a thing as in use until Close, whether or not it exists yet, and returns its path.
// With the name "" it marks a whole area.
func (u *Uses) Use(ctx context.Context, area Area, name string) string {
	// Where no lock can be taken the cache is read-only, and clean cannot remove anything either.
	if lock, err := files.WaitLock(ctx, u.Dir.UsePath(area, name), files.Shared, nil); err == nil {
		u.mutex.Lock()
		u.locks = append(u.locks, lock)
		u.mutex.Unlock()
	}
	path := u.Dir.Path(area, name)
	Touch(path)
	return path
}

// Stage makes a folder in which a thing of the area can be put together and then published by rename.
// The caller removes it; if the caller dies first, the next one does.
func (u *Uses) Stage(ctx context.Context, area Area) (string, error) {
	u.Dir.sweep(area)
	name := filepath.Base(files.TempName(""))
	dir := u.Use(ctx, area, name)
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.stages = append(u.stages, u.Dir.UsePath(area, name))
	return dir, os.MkdirAll(dir, 0o755)
}

// Close ends every use.
func (u *Uses) Close() {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	for _, lock := range u.locks {
		lock.Release()
	}
	for _, path := range u.stages {
		_ = os.Remove(path)
	}
	u.locks, u.stages = nil, nil
}
