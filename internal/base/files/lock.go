package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// LockMode says who else may hold a lock.
type LockMode int

// The modes of a lock.
const (
	Shared    LockMode = syscall.LOCK_SH
	Exclusive LockMode = syscall.LOCK_EX
)

// ErrBusy means that another process holds the lock.
var ErrBusy = errors.New("in use by another process")

// Lock is an advisory lock that ends with its process. Its file may be removed by an exclusive holder,
// which general lock libraries do not allow for: a waiter then notices, and locks the new file.
type Lock struct{ file *os.File }

// TryLock takes the lock at path, making its folder if need be, or returns ErrBusy.
func TryLock(path string, mode LockMode) (*Lock, error) {
	for attempt := 0; ; attempt++ {
		if err := MkdirShared(filepath.Dir(path)); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o666)
		if errors.Is(err, fs.ErrNotExist) && attempt < 100 {
			continue // the last holder has just removed the folder
		}
		if err != nil {
			return nil, err
		}
		if err := syscall.Flock(int(f.Fd()), int(mode)|syscall.LOCK_NB); err != nil {
			_ = f.Close()
			if errors.Is(err, syscall.EWOULDBLOCK) {
				return nil, ErrBusy
			}
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		held, _ := f.Stat()
		if named, err := os.Stat(path); err == nil && os.SameFile(held, named) {
			if held.Mode()&0o060 != 0o060 && groupMayWrite(filepath.Dir(path)) {
				_ = f.Chmod(held.Mode() | 0o060) // only its owner can
			}
			return &Lock{f}, nil
		}
		_ = f.Close()
	}
}

// WaitLock is TryLock that waits. It calls waiting, if not nil, once before it does.
func WaitLock(ctx context.Context, path string, mode LockMode, waiting func()) (*Lock, error) {
	for {
		lock, err := TryLock(path, mode)
		if !errors.Is(err, ErrBusy) {
			return lock, err
		}
		if waiting != nil {
			waiting()
			waiting = nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Release gives the lock up.
func (l *Lock) Release() { _ = l.file.Close() }

// Remove gives an exclusive lock up and removes its file.
func (l *Lock) Remove() {
	_ = os.Remove(l.file.Name())
	l.Release()
}
