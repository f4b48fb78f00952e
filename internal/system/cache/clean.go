package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// Limits says what Clean keeps.
type Limits struct {
	Age    time.Duration // entries unused for longer go; negative for no limit
	Size   int64         // then the least recently used go until the cache is this small; negative for no limit
	DryRun bool          // count what would go, and remove nothing
}

// Cleaned says what Clean did.
type Cleaned struct {
	Removed int      `json:"removed"`
	Freed   int64    `json:"freed_bytes"`
	Left    int64    `json:"left_bytes"`
	InUse   int      `json:"spared_in_use"`
	Failed  int      `json:"failed"`                 // entries or areas that could not be removed or read
	Linked  []string `json:"linked_areas,omitempty"` // areas that were left alone because they are links
}

// entry is one thing that ncclbuild made in an area.
type entry struct {
	area Area
	name string
	size int64
	used time.Time // zero for what a killed command left
}

func (l Limits) keeps(e entry, total int64) bool {
	return !e.used.IsZero() && (l.Age < 0 || time.Since(e.used) < l.Age) && (l.Size < 0 || total <= l.Size)
}

// Clean trims the cache. It always removes what killed commands left, and never what a running one uses or what
// ncclbuild did not make. It goes on past an entry that it cannot remove, and then returns both a result and an error.
func (d Dir) Clean(ctx context.Context, limits Limits) (Cleaned, error) {
	var result Cleaned
	var entries []entry
	var problems []error
	for _, area := range Areas {
		if isLink(d.Path(area)) {
			result.Linked = append(result.Linked, d.Path(area))
			continue
		}
		found, err := d.list(ctx, area)
		if err != nil {
			problems = append(problems, err)
		}
		entries = append(entries, found...)
	}
	for _, e := range entries {
		result.Left += e.size
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.used.Compare(b.used) })
	for _, e := range entries {
		if ctx.Err() != nil || limits.keeps(e, result.Left) {
			continue
		}
		switch err := d.remove(e, limits.DryRun); {
		case errors.Is(err, files.ErrBusy):
			result.InUse++
		case err != nil:
			problems = append(problems, err)
		default:
			result.Removed++
			result.Freed += e.size
			result.Left -= e.size
		}
	}
	if !limits.DryRun {
		d.removeLocks(ctx)
	}
	if ctx.Err() != nil {
		return result, ctx.Err()
	}
	if result.Failed = len(problems); result.Failed > 0 {
		return result, fault.Failed("%d of the cache's entries cannot be removed; the first: %w", result.Failed, problems[0]).
			Fix("run clean as the user who owns them")
	}
	return result, nil
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// list returns what ncclbuild made in an area.
func (d Dir) list(ctx context.Context, area Area) (entries []entry, err error) {
	if _, err := os.Stat(d.Path(area)); !files.Unreadable(err) && !files.IsDir(d.Path(area)) {
		return nil, nil
	}
	found, err := os.ReadDir(d.Path(area))
	for _, f := range found {
		if ctx.Err() != nil {
			break
		}
		if name, isClaim := strings.CutPrefix(f.Name(), claimPrefix); isClaim && area == Toolchains {
			if _, err := os.Lstat(d.Path(area, name)); errors.Is(err, fs.ErrNotExist) {
				entries = append(entries, entry{area: area, name: name}) // the download was killed before it made its folder
			}
			continue
		}
		info, err := f.Info()
		if err != nil || !d.owns(area, info) {
			continue
		}
		e := entry{area, f.Name(), files.Size(d.Path(area, f.Name())), info.ModTime()}
		if files.IsTempName(e.name) || area == Toolchains && d.isClaimed(e.name) && !d.isReady(e.name) {
			e.used = time.Time{}
		}
		entries = append(entries, e)
	}
	return entries, err
}

// remove returns files.ErrBusy for an entry that is in use.
func (d Dir) remove(e entry, dryRun bool) error {
	locks := []string{d.UsePath(e.area, ""), d.UsePath(e.area, e.name)}
	if e.area == Toolchains {
		locks = append(locks, d.LockPath(e.area, e.name))
	}
	for _, path := range locks {
		if dryRun && !files.Exists(path) {
			continue
		}
		lock, err := files.TryLock(path, files.Exclusive)
		if err != nil {
			return err
		}
		if dryRun {
			defer lock.Release()
		} else {
			defer lock.Remove()
		}
	}
	path := d.Path(e.area, e.name)
	// Discard could rename another user's folder, and would then have spoilt it without freeing anything.
	if err := unix.Access(path, unix.R_OK|unix.W_OK|unix.X_OK); err != nil && files.IsDir(path) {
		return fmt.Errorf("%s: %w", path, err)
	}
	if dryRun {
		return nil
	}
	err := files.Discard(path)
	if err == nil && e.area == Toolchains {
		_ = os.Remove(d.claimPath(e.name))
	}
	return err
}

// removeLocks removes the lock files that nobody holds.
func (d Dir) removeLocks(ctx context.Context) {
	if isLink(d.locks()) {
		return
	}
	for _, path := range files.Glob(d.locks(), "*") {
		if info, err := os.Lstat(path); ctx.Err() != nil || err != nil || !isOwnLock(info) {
			continue
		}
		if lock, err := files.TryLock(path, files.Exclusive); err == nil {
			lock.Remove()
		}
	}
}

// sweep removes the staging folders that killed commands left in an area.
func (d Dir) sweep(area Area) {
	if isLink(d.Path(area)) {
		return // another cache may use that folder too, and its locks cannot be seen from here
	}
	for _, path := range files.Glob(d.Path(area), files.TempPrefix+"*") {
		name := filepath.Base(path)
		if !files.IsTempName(name) || isLink(path) {
			continue
		}
		if lock, err := files.TryLock(d.UsePath(area, name), files.Exclusive); err == nil {
			_ = os.RemoveAll(path)
			lock.Remove()
		}
	}
}
