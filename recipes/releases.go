// Package recipes knows NCCL's releases: their pins, what each builds with, and their known faults.
// It is pure, and all that it knows is in the tables under data.
package recipes

import (
	_ "embed"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
)

// Version is a dotted version number, whose zero value means unknown.
type Version = dotted.Version

// Digest is a SHA-256 in hexadecimal.
type Digest = files.Digest

// Upstream is the repository of NCCL.
const Upstream = "https://github.com/NVIDIA/nccl.git"

// Release is a state of NCCL's source. An unpinned one has no Tree, and may lack any other field.
type Release struct {
	Tag     string  `json:"tag"`
	Version Version `json:"version"`
	Commit  string  `json:"commit"`
	Tree    Digest  `json:"tree_sha256"`
	Date    string  `json:"date"`
}

var (
	//go:embed data/releases.tsv
	releaseData string
	//go:embed data/fast.tsv
	fastData string
)

var releaseRows = sync.OnceValue(func() [][]string { return text.Table(releaseData) })

// Releases returns the pinned releases, oldest first.
func Releases() []Release {
	var list []Release
	for _, row := range releaseRows() {
		list = append(list, Release{Tag: row[0], Version: dotted.Find(row[0]), Commit: row[1], Tree: Digest(row[2]), Date: row[3]})
	}
	return list
}

func newest(match func(Release) bool) (Release, bool) {
	for _, r := range slices.Backward(Releases()) {
		if match(r) {
			return r, true
		}
	}
	return Release{}, false
}

// ByTree returns the pinned release whose files have that hash.
func ByTree(tree Digest) (Release, bool) {
	return newest(func(r Release) bool { return r.Tree == tree })
}

// Default returns the release for a toolkit when nothing else decides. 2.21.5 is the last that upstream tested on CUDA 11.
func Default(cuda Version) Release {
	tag := "v2.29.7-1"
	if cuda.Known() && cuda.Major() < 12 {
		tag = "v2.21.5-1"
	}
	release, _ := newest(func(r Release) bool { return r.Tag == tag })
	return release
}

var (
	tagForm    = regexp.MustCompile(`^(?:nccl[ _-]?)?v?(\d{1,3}\.\d{1,3})(?:(\.\d{1,3})(?:[-.](\d{1,3}))?)?$`)
	commitForm = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// Find reads a release's name: v2.21.5-1, 2.21.5, 2.21 (its newest) or a full commit hash.
// A well-formed name that is not pinned gives an unpinned Release.
func Find(name string) (Release, error) {
	clean := strings.ToLower(text.Value(name))
	if commitForm.MatchString(clean) {
		if r, ok := newest(func(r Release) bool { return r.Commit == clean }); ok {
			return r, nil
		}
		return Release{Commit: clean}, nil
	}
	const remedy = "name one as in -tag=2.21.5, or give a full commit hash; `ncclbuild releases` lists the pinned ones"
	m := tagForm.FindStringSubmatch(clean)
	if m == nil {
		return Release{}, fault.Usage("%.80q is not a release of NCCL", name).Fix(remedy)
	}
	tag := "v" + m[1] + m[2] + "-" + m[3]
	if r, ok := newest(func(r Release) bool {
		return r.Tag == tag || m[3] == "" && strings.HasPrefix(r.Tag, tag) || m[2] == "" && strings.HasPrefix(r.Tag, "v"+m[1]+".")
	}); ok {
		return r, nil
	}
	if m[2] == "" {
		return Release{}, fault.Usage("no release of NCCL %s is pinned", m[1]).Fix(remedy)
	}
	if m[3] == "" {
		tag += "1"
	}
	return Release{Tag: tag, Version: dotted.Find(tag)}, nil
}

// Pinned reports whether the release's files are known by hash.
func (r Release) Pinned() bool { return r.Tree != "" }

// Name returns the tag, or whatever else is known of an unpinned release.
func (r Release) Name() string {
	switch {
	case r.Tag != "":
		return r.Tag
	case r.Commit != "":
		return r.Commit
	case r.Version.Known():
		return r.Version.String()
	}
	return "unknown"
}

// traits returns the row of the newest pinned release that is not newer than r; of the newest of all if r's version is unknown.
func (r Release) traits() []string {
	rows := releaseRows()
	for _, row := range slices.Backward(rows) {
		if !r.Version.Known() || !r.Version.Less(dotted.Find(row[0])) {
			return row
		}
	}
	return rows[0]
}

// Generated reports whether a Python script writes the release's kernels, as from 2.19. Only then does ONLY_FUNCS exist.
func (r Release) Generated() bool { return r.traits()[4] == "generate.py" }

// Standard returns the C++ standard that the release's makefiles ask of a toolkit, such as "c++14".
func (r Release) Standard(cuda Version) string {
	if cuda.Major() >= 13 {
		return r.traits()[6]
	}
	return r.traits()[5]
}

// FastVerified reports whether the speed-ups were shown to leave the release's machine code as it is.
func (r Release) FastVerified(cuda Version) bool {
	return r.Pinned() && slices.ContainsFunc(text.Table(fastData), func(row []string) bool {
		return row[0] == r.Tag && row[1] == strconv.Itoa(cuda.Major())
	})
}

// VersionCode returns what ncclGetVersion gives for a version. The formula changed with 2.9.
func VersionCode(v Version) int {
	if v.Major() == 2 && v.Minor() <= 8 {
		return v.Major()*1000 + v.Minor()*100 + v.Patch()
	}
	return v.Major()*10000 + v.Minor()*100 + v.Patch()
}
