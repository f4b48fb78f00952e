// Package source gets NCCL's source into the cache, and proves by its hash what it is.
package source

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/secret"
)

// Kind is a sort of origin.
type Kind int

// The sorts of origin.
const (
	Upstream Kind = iota // NVIDIA's repository, or else Debian
	Debian
	Git
	Folder
	Tarball
)

// Origin is where a source comes from.
type Origin struct {
	Kind     Kind
	Location string
	// Ref is the tag, branch or short hash to take from a repository, if no pinned release was named.
	Ref string
}

var gitAddress = regexp.MustCompile(`^((https?|ssh|git)://[^-\s]\S*|file://.+|\w[\w.-]*@\w[\w.-]*:[^-\s]\S*)$`)

var archiveAddress = regexp.MustCompile(`(?i)^(https?|file)://[^?]+/[^?]+\.(zip|tgz|tar(\.(gz|bz2|xz|zst))?)(\?|$)`)

// ParseOrigin reads the value of -source.
func ParseOrigin(value string) (Origin, error) {
	switch {
	case value == "":
		return Origin{Kind: Upstream}, nil
	case strings.EqualFold(value, "debian"):
		return Origin{Kind: Debian}, nil
	case archiveAddress.MatchString(value):
		return Origin{}, fault.Usage("the source %s is the address of an archive, not of a git repository", value).
			Fix("download the archive, and give its path to -source")
	case gitAddress.MatchString(value):
		return Origin{Kind: Git, Location: value}, nil
	}
	path, err := filepath.Abs(value)
	if err != nil {
		return Origin{}, err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || !info.IsDir() && !info.Mode().IsRegular():
		return Origin{}, fault.Usage("the source %q is not a git URL, a folder or a tarball", value).
			Fix("give one of those, or -source=debian for Debian's source package")
	case !info.IsDir():
		return Origin{Kind: Tarball, Location: path}, nil
	case files.Exists(path+"/HEAD") && files.IsDir(path+"/objects"):
		return Origin{Kind: Git, Location: "file://" + path}, nil // a bare repository
	}
	return Origin{Kind: Folder, Location: path}, nil
}

// HasHistory reports whether the origin is a git repository, as the folder of a clone is too.
func (o Origin) HasHistory() bool {
	return o.Kind == Git || o.Kind == Upstream || o.Kind == Folder && files.Exists(filepath.Join(o.Location, ".git"))
}

// refForm is narrower than what git allows. It leaves out all that git would read as an option, a refspec or a revision.
var refForm = regexp.MustCompile(`^\w[\w./+-]{0,199}$`)

// At returns a repository at one of its tags, branches or commits.
func (o Origin) At(ref string) (Origin, error) {
	if !refForm.MatchString(ref) || strings.Contains(ref, "..") {
		return o, fault.Usage("%.80q is not a release of NCCL, a branch or a commit hash", ref).
			Fix("give -tag a release such as 2.21.5, or a name that `git branch` or `git log --oneline` shows")
	}
	o.Ref = ref
	return o, nil
}

// Local reports whether the source can be read with no network.
func (o Origin) Local() bool {
	return o.Kind == Folder || o.Kind == Tarball || strings.HasPrefix(o.Location, "file://")
}

// Own reports whether the origin is the user's choice of files, as opposed to a place that has releases.
func (o Origin) Own() bool { return o.Kind != Upstream && o.Kind != Debian }

func (o Origin) String() string {
	switch o.Kind {
	case Upstream:
		return "upstream"
	case Debian:
		return "Debian's source package"
	}
	return secret.Redact(o.Location)
}
