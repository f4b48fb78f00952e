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

// Kind is a sort of location.
type Kind int

// The sorts of location.
const (
	Upstream Kind = iota // NVIDIA's repository, or else Debian
	Debian
	Git
	Folder
	Tarball
)

// Location is where a source comes from.
type Location struct {
	Kind    Kind
	Address string
	// Ref is the tag, branch or short hash to take from a repository, if no pinned release was named.
	Ref string
}

var gitAddress = regexp.MustCompile(`^((https?|ssh|git)://[^-\s]\S*|file://.+|\w[\w.-]*@\w[\w.-]*:[^-\s]\S*)$`)

var archiveAddress = regexp.MustCompile(`(?i)^(https?|file)://[^?]+/[^?]+\.(zip|tgz|tar(\.(gz|bz2|xz|zst))?)(\?|$)`)

// ParseLocation reads the value of -source.
func ParseLocation(value string) (Location, error) {
	switch {
	case value == "":
		return Location{Kind: Upstream}, nil
	case strings.EqualFold(value, "debian"):
		return Location{Kind: Debian}, nil
	case archiveAddress.MatchString(value):
		return Location{}, fault.Usage("the source %s is the address of an archive, not of a git repository", value).
			Fix("download the archive, and give its path to -source")
	case gitAddress.MatchString(value):
		return Location{Kind: Git, Address: value}, nil
	}
	path, err := filepath.Abs(value)
	if err != nil {
		return Location{}, err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || !info.IsDir() && !info.Mode().IsRegular():
		return Location{}, fault.Usage("the source %q is not a git URL, a folder or a tarball", value).
			Fix("give one of those, or -source=debian for Debian's source package")
	case !info.IsDir():
		return Location{Kind: Tarball, Address: path}, nil
	case files.Exists(path+"/HEAD") && files.IsDir(path+"/objects"):
		return Location{Kind: Git, Address: "file://" + path}, nil // a bare repository
	}
	return Location{Kind: Folder, Address: path}, nil
}

// HasHistory reports whether the location is a git repository, as the folder of a clone is too.
func (o Location) HasHistory() bool {
	return o.Kind == Git || o.Kind == Upstream || o.Kind == Folder && files.Exists(filepath.Join(o.Address, ".git"))
}

// refForm is narrower than what git allows. It leaves out all that git would read as an option, a refspec or a revision.
var refForm = regexp.MustCompile(`^\w[\w./+-]{0,199}$`)

// At returns a repository at one of its tags, branches or commits.
func (o Location) At(ref string) (Location, error) {
	if !refForm.MatchString(ref) || strings.Contains(ref, "..") {
		return o, fault.Usage("%.80q is not a release of NCCL, a branch or a commit hash", ref).
			Fix("give -tag a release such as 2.21.5, or a name that `git branch` or `git log --oneline` shows")
	}
	o.Ref = ref
	return o, nil
}

// Local reports whether the source can be read with no network.
func (o Location) Local() bool {
	return o.Kind == Folder || o.Kind == Tarball || strings.HasPrefix(o.Address, "file://") || filepath.IsAbs(o.Address)
}

// Own reports whether the location is the user's choice of files, as opposed to a place that has releases.
func (o Location) Own() bool { return o.Kind != Upstream && o.Kind != Debian }

func (o Location) String() string {
	switch o.Kind {
	case Upstream:
		return "upstream"
	case Debian:
		return "Debian's source package"
	}
	return secret.Redact(o.Address)
}
