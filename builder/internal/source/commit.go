package source

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/secret"
	"ncclbuild/recipes"
)

var commitForm = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// checkedOut returns the commit of a fresh clone, whose HEAD is detached, or "" for any other folder.
func checkedOut(dir string) string {
	head, _ := os.ReadFile(filepath.Join(dir, ".git", "HEAD"))
	return commitForm.FindString(strings.TrimSpace(string(head)))
}

// Identify returns the address and the commit of a source, as far as they are known. A path on this machine is no
// address, and a folder with changes that are not committed has no commit.
func (f Fetcher) Identify(ctx context.Context, origin Origin, want recipes.Release, tree Tree) (url, commit string) {
	if origin.Kind == Upstream {
		origin = f.upstream()
	}
	if origin.Kind == Git && !origin.Local() && gitAddress.MatchString(origin.Location) {
		url = secret.Strip(origin.Location)
	}
	switch {
	case tree.Commit != "":
		return url, tree.Commit
	case origin.Kind != Folder || tree.Dir != origin.Location:
		return url, want.Commit
	case !origin.HasHistory():
		return "", ""
	}
	changes, statusErr := git(ctx, f.Env, tree.Dir, "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal", "--", ":!build")
	head, headErr := git(ctx, f.Env, tree.Dir, "rev-parse", "HEAD")
	if statusErr != nil || headErr != nil || changes.Stdout != "" {
		return "", ""
	}
	return "", strings.TrimSpace(head.Stdout)
}
