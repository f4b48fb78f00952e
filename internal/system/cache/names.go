package cache

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/files"
)

// The cache may be any folder, with its owner's files in it. So only names that ncclbuild would have made itself are
// ever removed, and this file says which those are.

var digestName = regexp.MustCompile(`^[0-9a-f]{64}$`)

// entryNames has the form of the names in each area. Work has temporary names only.
var entryNames = map[Area]*regexp.Regexp{
	Artifacts: digestName, Origins: digestName, Sources: digestName, Steps: digestName, Memos: digestName, BuildFiles: digestName,
	Logs: regexp.MustCompile(`^[0-9a-f]{12}-\d+\.log$`),
	// The other toolchains have names that a person might choose too, and are known by their marks.
	Toolchains: regexp.MustCompile(`^(locked|nvidia)-[0-9a-f]{12}$`),
}

func isOwnName(area Area, name string) bool {
	form := entryNames[area]
	return files.IsTempName(name) || form != nil && form.MatchString(name)
}

// owns reports whether ncclbuild made an entry of an area. It never makes a link there.
func (d Dir) owns(area Area, info fs.FileInfo) bool {
	if info.Mode()&fs.ModeSymlink != 0 {
		return false
	}
	name := info.Name()
	return isOwnName(area, name) || area == Toolchains && info.IsDir() && (d.isReady(name) || d.isClaimed(name))
}

// isOwnLock reports whether a file in the folder of locks is one that LockPath or UsePath names.
func isOwnLock(info fs.FileInfo) bool {
	area, name, found := strings.Cut(strings.TrimSuffix(info.Name(), useSuffix), "-")
	if !found || !info.Mode().IsRegular() || info.Size() > 0 {
		return false
	}
	if name == "" {
		return slices.Contains(Areas, Area(area))
	}
	return Area(area) == Toolchains || isOwnName(Area(area), name)
}
