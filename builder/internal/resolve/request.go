package resolve

import (
	"slices"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
)

// Request is what the user asked for, with the options, the variables and the lock already read.
type Request struct {
	Targets   gencode.Request
	TargetsBy string // the option, variable or lock that named them; "" if none did
	// Kept is the code of the install that is being replaced, which other machines may depend on.
	Kept gencode.List
	// Driver is that of the machines that the library is for, if it was named. With ServesOwn, the destination's counts too.
	Driver    recipes.Version
	ServesOwn bool

	Location source.Location
	// Release is what to ask the location for. It is zero for whatever the location holds, or for the planner's choice.
	Release recipes.Release
	// WhyRelease says what fixed the release. It is "" if the planner may choose.
	WhyRelease string

	CUDA, CXX    Named
	Only         string
	Fast         *bool // nil leaves it to the catalog
	PoolFallback *bool // nil leaves it to the catalog
	Symbols      bool
	Patches      []recipes.Digest
	Make         []spec.MakeOption
	Lock         *Lock

	PatchesDeviceCode, PatchesMentionNVPrune bool

	PatchCommits []string // that the patches say they hold
	Ignored      []string // notes on the variables that plain make would have followed

	Offline, Force   bool
	HasStore         bool
	ChecksSignatures bool
	NoGuess          bool // refuse to assume a target
	ForOthers        bool // other machines will use the library
	WithSource       bool // the source itself is needed, and not only its hash
	KeepRelease      bool // no other release may stand in for the chosen one
}

// Named is a value with the option or variable that gave it. Both are empty if none did.
type Named struct{ Value, By string }

// Lock is a lock file that has been read.
type Lock struct {
	lockfile.File
	Path string
}

// TrustsStore reports whether a toolchain may come from the store. Only a signature can check it before it is run, and a
// lock with the artifact's hashes promises that nothing of the store's need be trusted.
func (r Request) TrustsStore() bool {
	return r.HasStore && (r.ChecksSignatures || r.Lock == nil || r.Lock.Files == "")
}

// commits lists those that the build is known to have.
func (r Request) commits() []string { return append(slices.Clone(r.PatchCommits), r.Release.Commit) }

// FixesRelease reports whether the release is not the planner's to choose.
func (r Request) FixesRelease() bool { return r.WhyRelease != "" }

// MustReadSource reports whether only the source itself can tell its hash.
func (r Request) MustReadSource(catalog recipes.Catalog) bool {
	_, pinned := catalog.ByTree(r.Release.Tree)
	return r.FixesRelease() && (!pinned || r.Location.Own())
}

// isPinnedByCommit reports whether the request names a release of which the catalog has only the commit.
func (r Request) isPinnedByCommit() bool {
	return r.Release.Tag != "" && r.Release.Commit != "" && !r.Release.Pinned()
}

// Fetches returns what to ask a location for. A tag can be moved, so where no hash of the files would show that, it is
// the commit that is asked for.
func Fetches(release recipes.Release) recipes.Release {
	if !release.Pinned() && release.Commit != "" {
		release.Tag = ""
	}
	return release
}

// SourceOf returns the need for the source of what was chosen.
func (r Request) SourceOf(c Choices) NeedSource {
	if r.FixesRelease() {
		return NeedSource{c.Location, Fetches(r.Release)}
	}
	return NeedSource{c.Location, Fetches(c.Release)}
}

// asTyped gives a named toolkit as the user wrote it.
func (n Named) asTyped() string {
	if n.By == ByLock {
		return "CUDA " + n.Value + ", which the lock asks for"
	}
	return n.By + "=" + text.Quote(n.Value)
}

// ByLock is the By of a value that a lock names, and ByArch that of the targets which -arch names.
const (
	ByLock = "the lock"
	ByArch = "-arch"
)

// TargetsAreAnotherTools reports whether the targets come from a variable that may have been set for something else.
func (r Request) TargetsAreAnotherTools() bool {
	return !slices.Contains([]string{"", ByArch, ByLock}, r.TargetsBy)
}
