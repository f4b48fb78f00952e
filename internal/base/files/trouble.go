package files

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"
)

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
