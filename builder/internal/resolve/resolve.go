// Package resolve makes the planner's decisions: the targets, the toolkit, the compiler and the release.
//
// It is pure. It runs no program and reads no file, and when it lacks a fact it returns a Need for it. The caller meets
// the need, adds the answer to the facts, and asks again.
package resolve

import (
	"errors"
	"fmt"
	"slices"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Outcome is how far a request could be resolved. It is finished when there is no Need.
type Outcome struct {
	// Need is what must be found out or downloaded before the next try.
	Need Need
	// Choices is nil while the need is one of looking at this machine.
	Choices *Choices
	// Spec is nil while a toolchain is still to be downloaded, or a source that is not pinned is still to be fetched.
	Spec *spec.Spec
}

// Choices is what the planner decided, and why.
type Choices struct {
	Release recipes.Release
	Origin  source.Origin
	// Replaces is the release that was chosen first, if its source could not be had.
	Replaces *recipes.Release
	Targets  gencode.List
	CUDA     recipes.Version
	// Downloads are the parts of the toolchain that are not here yet. If there are any, Toolchain and Fingerprint are empty.
	Downloads    []toolchain.Download
	Toolchain    toolchain.Toolchain
	Fingerprint  toolchain.Fingerprint
	Fast         bool
	WhyNotFast   string
	PoolFallback bool
	// Host is where the library is meant to run.
	Host  recipes.Host
	Why   Reasons
	Notes Notes
}

// Reasons says how each choice was made.
type Reasons struct{ Release, Targets, Toolkit string }

// Notes are lines for the user, each of which stands once.
type Notes []string

func (n *Notes) add(lines ...string) {
	for _, line := range lines {
		if !slices.Contains(*n, line) {
			*n = append(*n, line)
		}
	}
}

func (n *Notes) addf(format string, args ...any) { n.add(fmt.Sprintf(format, args...)) }

// resolver holds the inputs of one resolution. Its methods take it by value, and none changes it.
type resolver struct {
	request Request
	facts   Facts
	catalog recipes.Catalog
	targets targets
}

func newResolver(request Request, facts Facts, catalog recipes.Catalog) (resolver, error) {
	targets, err := chooseTargets(request, facts.Destination.Hardware)
	return resolver{request, facts, catalog, targets}, err
}

// Resolve returns the spec for a request, or else the next thing that is needed to know it.
func Resolve(request Request, facts Facts, catalog recipes.Catalog) (Outcome, error) {
	r, err := newResolver(request, facts, catalog)
	if err != nil {
		return Outcome{}, err
	}
	outcome, err := r.resolve()
	if m, isMissing := errors.AsType[missing](err); isMissing {
		return Outcome{Need: m.need}, nil
	}
	return outcome, err
}

func (r resolver) resolve() (Outcome, error) {
	choices, err := r.choose()
	if err != nil {
		return Outcome{}, err
	}
	if r.facts.unavailable != nil && r.facts.unavailable.release == r.request.SourceOf(choices).Release {
		return r.substitute(choices.Release)
	}
	outcome := Outcome{Choices: &choices}
	if len(choices.Downloads) == 0 && r.sourceIsKnown(choices.Release) {
		outcome.Spec = new(r.spec(choices))
		if err := r.checkLock(*outcome.Spec); err != nil {
			return outcome, err
		}
	}
	outcome.Need, err = r.nextDownload(outcome)
	return outcome, err
}

// choose makes every choice that the facts allow.
func (r resolver) choose() (Choices, error) {
	c, err := r.chooseToolchain()
	if err != nil {
		return Choices{}, err
	}
	if !r.sourceIsKnown(c.Release) {
		c.Notes.addf("the source will be fetched from %s", c.Origin)
	} else if !c.Release.Pinned() && c.Release.Commit == "" {
		c.Notes.add("this source is unpinned: its files match no release that ncclbuild knows, so the build is identified by their hash")
	}
	if c.Fast, c.WhyNotFast, err = r.chooseFast(c); err != nil {
		return Choices{}, err
	}
	c.Notes.add(r.warnings(c)...)
	c.Notes.add(r.request.Ignored...)
	return c, nil
}
