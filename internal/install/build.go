package install

import (
	"strings"

	"github.com/dustin/go-humanize/english"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
)

// Build says what an installed library was built from. It is part of the install record.
type Build struct {
	// Imported means that ncclbuild did not build the library, so nothing else here is known.
	Imported bool         `json:"imported,omitempty"`
	URL      string       `json:"url,omitempty"`
	Commit   string       `json:"commit,omitempty"`
	Source   files.Digest `json:"source,omitempty"` // the hash of the source before the patches
	Pinned   bool         `json:"pinned"`           // that source is a release in the catalog
	Patches  []Patch      `json:"patches,omitempty"`
	// PatchCommits lists the commits that the patches say they hold.
	PatchCommits []string `json:"patch_commits,omitempty"`
	Make         []string `json:"make,omitempty"` // NCCL's own make options, as NAME=value
}

// Patch is one patch of a build.
type Patch struct {
	Name   string       `json:"name,omitempty"` // of its file, if that is known
	SHA256 files.Digest `json:"sha256"`
}

// BuildOf describes how an artifact was built.
func BuildOf(a artifact.Artifact) *Build {
	if a.Spec.Settings().Imported != "" {
		return &Build{Imported: true}
	}
	settings := a.Spec.Settings()
	b := &Build{URL: a.Origin.URL, Commit: a.Origin.Commit, Source: settings.Source, Pinned: a.Pinned, PatchCommits: a.Origin.PatchCommits}
	for i, sum := range settings.Patches {
		patch := Patch{SHA256: sum}
		if len(a.Origin.PatchNames) == len(settings.Patches) {
			patch.Name = a.Origin.PatchNames[i]
		}
		b.Patches = append(b.Patches, patch)
	}
	b.Make = spec.MakeWords(settings.Make)
	return b
}

// Departures says how a build differs from a stock release, as in "1 patch, TRACE=1". It is empty for a stock one, and
// if that is not known.
func (b *Build) Departures() string {
	if b == nil || b.Imported {
		return ""
	}
	var words []string
	if !b.Pinned {
		words = append(words, "unpinned source")
	}
	if len(b.Patches) > 0 {
		words = append(words, english.Plural(len(b.Patches), "patch", "patches"))
	}
	return strings.Join(append(words, b.Make...), ", ")
}

// describesAnotherBuild reports whether status would say something untrue of an artifact if this record stood for it.
// Two builds can give the same files, as an edited clone and the same edit as a patch do.
func (r *record) describesAnotherBuild(a artifact.Artifact) bool {
	return r.Key != a.Key && r.Build != nil && !BuildOf(a).Imported
}
