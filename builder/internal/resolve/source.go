package resolve

import (
	"errors"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
)

// fixedRelease returns what is known of the release that the request fixes.
func (r resolver) fixedRelease() recipes.Release {
	if tree := r.facts.source; tree != nil {
		return tree.Release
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
	return r.hasSource(release) || !r.request.MustReadSource(r.catalog)
}

// nextDownload returns the next need of an outcome whose choices are made, or nil.
func (r resolver) nextDownload(outcome Outcome) (Need, error) {
	c := outcome.Choices
	// The source is the smaller download, so its failures come first. But with a store, the key may be enough.
	sourceFirst := c.Download != nil && !r.request.HasStore
	wantsSource := sourceFirst || !r.sourceIsKnown(c.Release) || c.Download == nil && r.request.WithSource
	switch {
	case wantsSource && !r.hasSource(c.Release) && r.request.FixesRelease():
		return NeedSource{c.Origin, r.request.Release}, nil
	case wantsSource && !r.hasSource(c.Release):
		return NeedSource{c.Origin, c.Release}, nil
	case c.Download == nil:
		return nil, nil
	case r.facts.downloaded:
		return nil, fault.Unable("the toolkit that was provided is not usable:\n  %s", strings.Join(c.Notes, "\n  ")).
			Fix("name an installed toolkit with -cuda")
	}
	return NeedDownload{*c.Download}, nil
}

// substitute resolves the request again for the release that Debian has, if the planner's own choice cannot be had.
func (r resolver) substitute(chosen recipes.Release) (Outcome, error) {
	lost := r.facts.unavailable
	lacking := r.catalog.Lacks(lost.instead, r.facts.Destination.Needed.Symbols)
	if r.request.FixesRelease() || r.request.KeepRelease || len(lacking) > 0 {
		return Outcome{}, lost.err
	}
	r.request.Origin = source.Origin{Kind: source.Debian}
	r.request.Release, r.request.WhyRelease = lost.instead, "the only release whose source can be had"
	r.facts.unavailable = nil
	if !r.hasSource(lost.instead) {
		r.facts.source = nil
	}
	outcome, err := r.resolve()
	if _, isMissing := errors.AsType[missing](err); isMissing {
		return Outcome{}, err
	}
	if err != nil {
		return Outcome{}, lost.err
	}
	outcome.Choices.Replaces = &chosen
	return outcome, nil
}
