package dist

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/commands"
)

// Revision says which source is being built. It is empty for a tree that is not a git checkout.
type Revision struct {
	Commit string
	Time   time.Time // when it was committed
	Dirty  bool      // the tree has uncommitted changes
}

// ReadRevision asks git about the checkout at root. What an earlier run wrote to the folder out is not a change.
func ReadRevision(ctx context.Context, root, out string) (Revision, error) {
	// Without this, git would answer for any other project's repository that the tree was unpacked into.
	if !files.Exists(filepath.Join(root, ".git")) {
		return Revision{}, nil
	}
	git := func(args ...string) (string, error) {
		env := run.Env(os.Environ()).Without("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE") // a git hook sets these
		result, err := run.Cmd{Path: "git", Args: args, Dir: root, Env: env}.Output(ctx)
		return result.Stdout, err
	}
	var r Revision
	var seconds int64
	head, err := git("-c", "log.showSignature=false", "log", "-1", "--format=%H %ct")
	if err == nil {
		_, err = fmt.Sscan(head, &r.Commit, &seconds)
	}
	if err != nil {
		return r, fmt.Errorf("cannot tell which commit is checked out: %w", err)
	}
	r.Time = time.Unix(seconds, 0).UTC()

	status, err := git("status", "--porcelain", "-z", "--untracked-files=all")
	for entry := range strings.SplitSeq(status, "\x00") {
		path, isNew := strings.CutPrefix(entry, "?? ")
		isOwn := isNew && isOutput(filepath.Base(path)) && sameFolder(filepath.Join(root, filepath.Dir(path)), out)
		r.Dirty = r.Dirty || entry != "" && !isOwn
	}
	return r, err
}

func sameFolder(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// version is valid in a wheel, a deb and an rpm alike. The time makes the package of a later commit an upgrade.
func (r Revision) version() string {
	if r.Commit == "" {
		return commands.Version
	}
	version := fmt.Sprintf("%s+%s.g%.7s", commands.Version, r.Time.Format("20060102150405"), r.Commit)
	if r.Dirty {
		version += ".dirty"
	}
	return version
}

// stamp is the value of the variable that `ncclbuild --version` reads.
func (r Revision) stamp() string {
	if r.Dirty {
		return r.Commit + "-dirty"
	}
	return r.Commit
}

// sentence says where a package came from.
func (r Revision) sentence() string {
	switch {
	case r.Commit == "":
		return "Built outside a git checkout, so the commit is not known."
	case r.Dirty:
		return fmt.Sprintf("Built with uncommitted changes on top of %.12s.", r.Commit)
	}
	return "Built from commit " + r.Commit + "."
}
