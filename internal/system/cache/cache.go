// Package cache lays out the cache folder.
package cache

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// Dir is the cache folder. The zero value stands for no cache: nothing is found in it, and nothing can be kept.
type Dir string

// ErrNone is the error of a command that needs a cache on a machine that has no place for one.
var ErrNone error = fault.Usage("neither NCCLBUILD_HOME nor HOME is set").Fix("set NCCLBUILD_HOME to a folder for the cache")

// root keeps the paths of the zero Dir out of the working folder. Nothing can exist below the null device.
func (d Dir) root() string { return cmp.Or(string(d), os.DevNull) }

// Area is a folder of the cache. Each entry in it can be made again, and may be removed when not in use.
type Area string

// The areas of the cache.
const (
	Artifacts  Area = "artifacts"  // by key
	Origins    Area = "origins"    // the provenance and the bill of materials of each artifact, by its key
	Sources    Area = "sources"    // by tree hash
	Toolchains Area = "toolchains" // conda prefixes
	Steps      Area = "steps"      // compiled objects and steps, by content
	Work       Area = "work"       // the private folders of running builds
	BuildFiles Area = "buildfiles" // what the `env` of version 0.1 left, which only clean still touches
	Logs       Area = "logs"
	Memos      Area = "memos" // file hashes, probe results and resolved commits
)

// Areas lists every area.
var Areas = []Area{Artifacts, Origins, Sources, Toolchains, Steps, Work, BuildFiles, Logs, Memos}

// Find returns NCCLBUILD_HOME, or else ncclbuild under the user's cache folder.
func Find(env run.Env) (Dir, error) {
	dir, err := env.ExpandHome(env.Get("NCCLBUILD_HOME"))
	if err != nil {
		return "", fmt.Errorf("NCCLBUILD_HOME %w", err)
	}
	if xdg := env.Get("XDG_CACHE_HOME"); dir == "" && filepath.IsAbs(xdg) {
		dir = filepath.Join(xdg, "ncclbuild")
	}
	if user := env.Get("HOME"); dir == "" && user != "" {
		dir = filepath.Join(user, ".cache", "ncclbuild")
	}
	if dir == "" {
		return "", ErrNone
	}
	abs, err := filepath.Abs(dir)
	return Dir(abs), err
}

// Path returns the place of an area, or of an entry in it.
func (d Dir) Path(area Area, names ...string) string {
	return filepath.Join(append([]string{d.root(), string(area)}, names...)...)
}

// Make creates an area, and returns its path.
func (d Dir) Make(area Area) (string, error) {
	if d == "" {
		return "", ErrNone
	}
	return d.Path(area), files.MkdirShared(d.Path(area))
}

// CheckWritable creates an area, and makes sure that entries can be added to it.
func (d Dir) CheckWritable(area Area) error {
	path, err := d.Make(area)
	if err == nil {
		err = unix.Access(path, unix.W_OK)
	}
	if err == nil || d == "" {
		return err
	}
	return fault.Unable("the cache %s cannot be written to: %w", d, err).Fix("set NCCLBUILD_HOME to a folder that can")
}

func (d Dir) locks() string { return filepath.Join(d.root(), "locks") }

const useSuffix = ".use"

// LockPath returns the lock of an entry in an area.
func (d Dir) LockPath(area Area, name string) string {
	return filepath.Join(d.locks(), string(area)+"-"+name)
}

// UsePath returns the lock that commands share while they use the cache, and that keeps clean away.
func (d Dir) UsePath(area Area, name string) string { return d.LockPath(area, name) + useSuffix }

// Touch records that an entry was used now, for clean.
func Touch(path string) {
	// With no time given, whoever may write to the entry may do this, and not only its owner.
	_ = unix.UtimesNanoAt(unix.AT_FDCWD, path, nil, 0) // a read-only cache still serves
}
