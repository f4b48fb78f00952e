package archive

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// isMacMetadata reports whether a name is one that macOS adds to the archives made there.
func isMacMetadata(name string) bool {
	return strings.HasPrefix(name, "._") || name == "__MACOSX" || name == ".DS_Store"
}

// RemoveMacMetadata removes from an unpacked archive the files that macOS added to it.
func RemoveMacMetadata(dir string) error {
	return filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == dir || !isMacMetadata(d.Name()) {
			return err
		}
		if err := os.RemoveAll(path); err != nil || !d.IsDir() {
			return err
		}
		return filepath.SkipDir
	})
}
