package cache

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/files"
)

// Limits says what Clean keeps.
type Limits struct {
	Age  time.Duration // things unused for longer go; negative for no limit
	Size int64         // then the least recently used go until the cache is this small; negative for no limit
}

// Cleaned says what Clean did.
type Cleaned struct {
	Removed int   `json:"removed"`
	Freed   int64 `json:"freed_bytes"`
	Left    int64 `json:"left_bytes"`
	InUse   int   `json:"spared_in_use"`
}

type thing struct {
	area Area
	name string
	size int64
	used time.Time
}

// Clean trims the cache. It always removes what killed commands left, and never what a running one lease.
func (d Dir) Clean(limits Limits) (Cleaned, error) {
	var result Cleaned
	var things []thing
	for _, area := range Areas {
		entries, _ := os.ReadDir(d.Path(area))
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil {
				continue
			}
			t := thing{area, entry.Name(), files.Size(d.Path(area, entry.Name())), info.ModTime()}
			if area == Work || strings.HasPrefix(t.name, files.TempPrefix) {
				t.used = time.Time{}
			}
			things = append(things, t)
			result.Left += t.size
		}
	}
	slices.SortFunc(things, func(a, b thing) int { return a.used.Compare(b.used) })
	for _, t := range things {
		if !t.used.IsZero() && (limits.Age < 0 || time.Since(t.used) < limits.Age) && (limits.Size < 0 || result.Left <= limits.Size) {
			continue
		}
		switch err := d.remove(t); {
		case errors.Is(err, files.ErrBusy):
			result.InUse++
		case err != nil:
			return result, err
		default:
			result.Removed, result.Freed, result.Left = result.Removed+1, result.Freed+t.size, result.Left-t.size
		}
	}
	for _, path := range files.Glob(filepath.Join(string(d), "locks"), "*") {
		if lock, err := files.TryLock(path, files.Exclusive); err == nil {
			lock.Remove()
		}
	}
	return result, nil
}

func (d Dir) remove(t thing) error {
	for _, name := range []string{"", t.name} {
		lock, err := files.TryLock(d.UsePath(t.area, name), files.Exclusive)
		if err != nil {
			return err
		}
		defer lock.Remove()
	}
	return files.Discard(d.Path(t.area, t.name))
}

// sweep removes the staging folders that killed commands left in an area.
func (d Dir) sweep(area Area) {
	for _, path := range files.Glob(d.Path(area), files.TempPrefix+"*") {
		if lock, err := files.TryLock(d.UsePath(area, filepath.Base(path)), files.Exclusive); err == nil {
			_ = os.RemoveAll(path)
			lock.Remove()
		}
	}
}
