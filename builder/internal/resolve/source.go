package resolve

import (
	"errors"
	"slices"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/library"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// fixedRelease returns what is known of the release that the request fixes.
func (r resolver) fixedRelease() recipes.Release {
	if tree := r.facts.source; tree != nil {
		if tree.Release.Pinned() || !r.request.isPinnedByCommit() {
			return tree.Release
		}
	}
	release := r.request.Release
	if _, pinned := r.catalog.ByTree(release.Tree); !pinned {
		release.Tree = "" // a lock gives the hash of any source
	}
	return release
}

// hasSource reports whether the source of the chosen release has been read.
func (r resolver) hasSource(release recipes.Release) bool {
	return r.facts.source != nil && r.facts.source.Release.Tree == release.Tree
}

// sourceIsKnown reports whether the hash of the chosen release's source is known.
func (r resolver) sourceIsKnown(release recipes.Release) bool {
	return r.hasSource(release) || release.Pinned() && !r.request.MustReadSource(r.catalog)
}

// nextDownload returns the next need of an outcome whose choices are made, or nil.
func (r resolver) nextDownload(outcome Decision) (Need, error) {
	c := outcome.Choices
	hasToolchain := len(c.Downloads) == 0
	// The source is the smaller download, so its failures come first. But with a store, the key may be enough.
	sourceFirst := !hasToolchain && !r.request.HasStore
	wantsSource := sourceFirst || !r.sourceIsKnown(c.Release) || hasToolchain && r.request.WithSource
	switch {
	case wantsSource && !r.hasSource(c.Release):
		return r.request.SourceOf(*c), nil
	case hasToolchain:
		return nil, nil
	}
	next := c.Downloads[0]
	isRepeat := func(d toolchain.Download) bool {
		return d.Name() == next.Name() || d.CUDA().Known() && next.CUDA().Known()
	}
	if slices.ContainsFunc(r.facts.arrived, isRepeat) {
		return nil, fault.Unable("the toolchain that was downloaded is not usable:\n  %s", strings.Join(c.Notes, "\n  ")).
			Fix("name an installed toolkit with -cuda, and a compiler that works with it with -cxx")
	}
	return NeedDownload{next}, nil
}

// substitute resolves the request again for the release that Debian has, if the planner's own choice cannot be had.
// It does not where torch pins a release, since pip and uv accept no other.
func (r resolver) substitute(chosen recipes.Release) (Decision, error) {
	lost := r.facts.unavailable
	if r.request.FixesRelease() || r.request.KeepRelease || r.facts.Destination.Needed.Exact {
		return Decision{}, lost.err
	}
	r.request.Location = source.Location{Kind: source.Debian}
	r.request.Release, r.request.WhyRelease = lost.instead, "the only release whose source could be downloaded"
	r.facts.unavailable = nil
	if !r.hasSource(lost.instead) {
		r.facts.source = nil
	}
	outcome, err := r.resolve()
	if _, isMissing := errors.AsType[missing](err); isMissing {
		return Decision{}, err
	}
	// The stand-in must serve even with -force, which was not given for it.
	if err != nil || !r.serves(*outcome.Choices) {
		return Decision{}, lost.err
	}
	outcome.Choices.Replaces = &chosen
	return outcome, nil
}

func (r resolver) serves(c Choices) bool {
	isNotTheReleases := func(p library.Problem) bool { return p.Kind == library.FewKernels || p.Kind == library.DriverTooOld }
	return library.Judge(r.catalog, c.Library, c.Host).Except(isNotTheReleases).Serves()
}
