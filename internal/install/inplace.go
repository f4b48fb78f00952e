package install

import (
	"maps"
	"regexp"
	"slices"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/pyenv"
)

// Owner says where the library in a target comes from.
type Owner string

// The providers of a library.
const (
	ByInstall Owner = "install" // an earlier install, which the next rollback undoes
	ByPackage Owner = "package" // a package of pip's or conda's, whose record has the library's hash
	ByOther   Owner = "other"   // neither of those accounts for the library
	ByNothing Owner = "nothing" // there is no library
)

// InPlace describes the library that a rollback leaves.
type InPlace struct {
	From    Owner          `json:"from"`
	Library string         `json:"library"`
	Version dotted.Version `json:"version,omitzero"`  // if the library states one
	Package string         `json:"package,omitempty"` // its name and version, with ByPackage
	Install *Entry         `json:"install,omitempty"` // with ByInstall
}

// inPlace describes the target's library, given the installs that remain.
func (t Target) inPlace(records []*record) InPlace {
	if len(records) > 0 {
		t.Top = latest(records).Top
	}
	found := InPlace{From: ByOther, Library: t.LibraryPath()}
	file := t.overlay.follow(found.Library)
	if !files.Exists(file) {
		found.From = ByNothing
		return found
	}
	sum, err := files.Hash(file)
	if err != nil {
		return found
	}
	if len(records) > 0 && latest(records).wrote(sum) {
		entry := latest(records).entry()
		found.From, found.Version, found.Install = ByInstall, latest(records).Version, &entry
		return found
	}
	banner, _ := elfx.ReadBanner(file)
	found.Version = banner.NCCL
	for _, p := range t.packages() {
		// An install that was given up leaves its own hash in the RECORD, so the versions must agree too.
		sameRelease := !found.Version.Known() || releaseOf(p).Equal(found.Version)
		if sameRelease && slices.Contains(slices.Collect(maps.Values(p.Files())), pyenv.RecordHash(sum)) {
			found.From, found.Package = ByPackage, p.String()
		}
	}
	return found
}

// wrote reports whether an install put a file with some content in place.
func (r *record) wrote(sum files.Digest) bool {
	return slices.ContainsFunc(r.Changes, func(c change) bool { return c.After != nil && c.After.SHA256 == sum })
}

var threeNumbers = regexp.MustCompile(`^\d+\.\d+\.\d+`)

// releaseOf returns NCCL's version in a package's, which may go on with a build number.
func releaseOf(p pyenv.Package) dotted.Version {
	return dotted.Find(threeNumbers.FindString(p.Version))
}

// InPlace describes the target's library as it is now.
func (t Target) InPlace() InPlace {
	records, _ := t.records()
	return t.inPlace(records)
}
