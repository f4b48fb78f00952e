package source

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/secret"
)

var commitForm = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// checkedOut returns the commit of a fresh clone, whose HEAD is detached, or "" for any other folder.
func checkedOut(dir string) string {
	head, _ := files.Read(filepath.Join(dir, ".git", "HEAD"))
	return commitForm.FindString(strings.TrimSpace(string(head)))
}

// Identify returns the address and the commit of the source with some hash, as far as they are known to be true. A path on
// this machine is no address. The tree is nil if the source has not been read.
func (f Fetcher) Identify(ctx context.Context, from Location, tree *Tree, digest files.Digest) (url, commit string) {
	switch {
	case tree != nil && tree.Commit != "":
		commit = tree.Commit
	case from.Kind == Folder && tree != nil && from.HasHistory():
		commit = f.headIfEqual(ctx, *tree)
	case from.Kind != Folder:
		commit = f.Lease.Dir.Recall(commitQuestion(from, digest)...)
	}
	if from.Kind == Upstream && commit != "" { // otherwise the files may have come into the cache from anywhere
		from = f.upstream()
	}
	return from.address(), commit
}

// commitQuestion asks the cache at which commit a location was seen to have some files.
func commitQuestion(from Location, digest files.Digest) []string {
	return []string{"commit", from.Address, string(digest)}
}

// scpForm is the short address of a repository that is reached by ssh.
var scpForm = regexp.MustCompile(`^[\w.-]+@([\w.-]+):/?(.*)$`)

// address returns the URL of a repository on another machine, with no login, or "".
func (o Location) address() string {
	if o.Kind != Git || o.Local() || !gitAddress.MatchString(o.Address) {
		return ""
	}
	return secret.Strip(scpForm.ReplaceAllString(o.Address, "ssh://$1/$2"))
}

// headIfEqual returns the HEAD of a clone if that commit holds exactly the tree's files. `git status` cannot tell, since it
// passes over ignored files and over those that are marked as unchanged.
func (f Fetcher) headIfEqual(ctx context.Context, tree Tree) string {
	head, headErr := git(ctx, f.Env, tree.Dir, "rev-parse", "HEAD")
	commit := strings.TrimSpace(head.Stdout)
	if headErr != nil || !commitForm.MatchString(commit) {
		return ""
	}
	listing, err := git(ctx, f.Env, tree.Dir, "ls-tree", "-r", "-z", commit)
	matched := 0
	for row := range strings.SplitSeq(listing.Stdout, "\x00") {
		about, path, _ := strings.Cut(row, "\t")
		fields := strings.Fields(about) // the mode, the type and the hash
		if len(fields) != 3 || fields[1] != "blob" || files.Within(path, "build") {
			continue
		}
		if e, _ := tree.Files.Find(path); string(e.Kind) != fields[0] || blobID(tree.Dir, e, len(commit)) != fields[2] {
			return ""
		}
		matched++
	}
	if err != nil || matched != len(tree.Files) {
		return ""
	}
	return commit
}

// blobID returns git's hash of an entry, with that many digits, or "" if the file has changed since it was listed.
func blobID(dir string, e files.Entry, digits int) string {
	content, _ := files.Read(filepath.Join(dir, e.Path))
	if target, err := os.Readlink(filepath.Join(dir, e.Path)); err == nil {
		content = []byte(target)
	}
	if files.HashBytes(content) != e.SHA256 {
		return ""
	}
	hash := sha1.New()
	if digits == 2*sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00%s", len(content), content)
	return hex.EncodeToString(hash.Sum(nil))
}
