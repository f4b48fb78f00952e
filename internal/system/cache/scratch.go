package cache

import (
	"context"
	"os"
	"path/filepath"
	"regexp"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

var plainPath = regexp.MustCompile(`^[\w./+-]+$`)

// Scratch makes a private folder whose path means nothing to make or to a shell. It is in the cache unless the cache's
// own path has spaces or other such characters. The caller removes it.
func (l *Lease) Scratch(ctx context.Context) (string, error) {
	area, err := l.Dir.Make(Work)
	if err != nil {
		return "", err
	}
	if plainPath.MatchString(files.Real(area)) {
		dir, err := l.Stage(ctx, Work)
		return files.Real(dir), err
	}
	for _, parent := range []string{os.TempDir(), "/var/tmp"} {
		if parent = files.Real(parent); filepath.IsAbs(parent) && plainPath.MatchString(parent) {
			if dir, err := os.MkdirTemp(parent, "ncclbuild-"); err == nil {
				return dir, nil
			}
		}
	}
	return "", fault.Unable("make cannot build in %q or %q, because of the characters in those paths", l.Dir, os.TempDir()).
		Fix("set NCCLBUILD_HOME or TMPDIR to a folder whose path has only letters, digits and _ . + -")
}
