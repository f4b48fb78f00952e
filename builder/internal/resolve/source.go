package resolve

import (
	"errors"
	"slices"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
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
func (r resolver) nextDownload(outcome Outcome) (Need, error) {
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

// standsIn reports whether a release that the planner did not choose is good enough for the destination.
func (r resolver) standsIn(c Choices) bool {
	library := recipes.Library{Version: c.Release.Version, CUDA: c.CUDA, Code: c.Targets, PoolFallback: c.PoolFallback}
	isTheReleasesFault := func(p recipes.Problem) bool { return p.Kind == recipes.BrokenOnGPU || p.Kind == recipes.OlderThanTorch }
	lacking := r.catalog.Lacks(c.Release, r.facts.Destination.Needed.Symbols)
	return len(lacking) == 0 && !slices.ContainsFunc(r.catalog.Problems(library, c.Host), isTheReleasesFault)
}

// substitute resolves the request again for the release that Debian has, if the planner's own choice cannot be had.
func (r resolver) substitute(chosen recipes.Release) (Outcome, error) {
	lost := r.facts.unavailable
	if r.request.FixesRelease() || r.request.KeepRelease {
		return Outcome{}, lost.err
	}
	r.request.Origin = source.Origin{Kind: source.Debian}
	r.request.Release, r.request.WhyRelease = lost.instead, "the only release whose source could be downloaded"
	r.facts.unavailable = nil
	if !r.hasSource(lost.instead) {
		r.facts.source = nil
	}
	outcome, err := r.resolve()
	if _, isMissing := errors.AsType[missing](err); isMissing {
		return Outcome{}, err
	}
	if err != nil || !r.standsIn(*outcome.Choices) {
		return Outcome{}, lost.err
	}
	outcome.Choices.Replaces = &chosen
	return outcome, nil
}
