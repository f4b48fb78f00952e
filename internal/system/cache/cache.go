// Package cache lays out the cache folder.
package cache

import (
	"os"
	"path/filepath"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
)

// Dir is the cache folder.
type Dir string

// Area is a folder of the cache. Each entry in it can be made again, and may be removed when not in use.
type Area string

// The areas of the cache.
const (
	Artifacts  Area = "artifacts"  // by key
	Sources    Area = "sources"    // by tree hash
	Toolchains Area = "toolchains" // conda prefixes
	Steps      Area = "steps"      // compiled objects and steps, by content
	Work       Area = "work"       // the private folders of running builds
	Logs       Area = "logs"
	Memos      Area = "memos" // file hashes, probe results and resolved commits
)

// Areas lists every area.
var Areas = []Area{Artifacts, Sources, Toolchains, Steps, Work, Logs, Memos}

// Find returns NCCLBUILD_HOME, or else ncclbuild under the user's cache folder.
func Find(env run.Env) (Dir, error) {
	dir := env.Get("NCCLBUILD_HOME")
	if xdg := env.Get("XDG_CACHE_HOME"); dir == "" && filepath.IsAbs(xdg) {
		dir = filepath.Join(xdg, "ncclbuild")
	}
	if user := env.Get("HOME"); dir == "" && user != "" {
		dir = filepath.Join(user, ".cache", "ncclbuild")
	}
	if dir == "" {
		return "", fault.Usage("neither NCCLBUILD_HOME nor HOME is set").Fix("set NCCLBUILD_HOME to a folder for the cache")
	}
	abs, err := filepath.Abs(dir)
	return Dir(abs), err
}

// Path returns the place of an area, or of an entry in it.
func (d Dir) Path(area Area, names ...string) string {
	return filepath.Join(append([]string{string(d), string(area)}, names...)...)
}

// Make creates an area, and returns its path.
func (d Dir) Make(area Area) (string, error) {
	return d.Path(area), os.MkdirAll(d.Path(area), 0o755)
}

// LockPath returns the lock of an entry in an area.
func (d Dir) LockPath(area Area, name string) string {
	return filepath.Join(string(d), "locks", string(area)+"-"+name)
}

// UsePath returns the lock that commands share while they use the cache, and that keeps clean away.
func (d Dir) UsePath(area Area, name string) string { return d.LockPath(area, name) + ".use" }

// Touch records that an entry was used now, for clean.
func Touch(path string) {
	now := time.Now()
	_ = os.Chtimes(path, now, now) // a read-only cache still serves
}
