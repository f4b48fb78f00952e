// Package resolve makes the planner's decisions: the targets, the toolkit, the compiler and the release.
//
// It is pure. It runs no program and reads no file, and when it lacks a fact it returns a Need for it. The caller meets
// the need, adds the answer to the facts, and asks again.
package resolve

import (
	"errors"
	"fmt"
	"slices"

	"ncclbuild/builder/internal/method"
	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/library"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Decision is how far a request could be resolved. It is finished when there is no Need.
type Decision struct {
	// Need is what must be found out or downloaded before the next try.
	Need Need
	// Choices is nil while the need is one of looking at this machine.
	Choices *Choices
	// Spec is nil while a toolchain is still to be downloaded, or a source that is not pinned is still to be fetched.
	Spec *spec.Spec
}

// Choices is what the planner decided, and why.
type Choices struct {
	Release  recipes.Release
	Location source.Location
	// Replaces is the release that was chosen first, if its source could not be had.
	Replaces *recipes.Release
	Targets  gencode.List
	CUDA     recipes.Version
	// Downloads are the parts of the toolchain that are not here yet. If there are any, Toolchain and Fingerprint are empty.
	Downloads    []toolchain.Download
	Toolchain    toolchain.Toolchain
	Fingerprint  method.Fingerprint
	Fast         bool
	WhyNotFast   string
	PoolFallback bool
	// Library is what the build will give, and Host is where that is meant to run.
	Library library.Library
	Host    library.Host
	Why     Reasons
	Notes   Notes
}

// Reasons says how each choice was made.
type Reasons struct {
	Release string `json:"release"`
	Targets string `json:"targets"`
	Toolkit string `json:"toolkit"`
}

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
	own := &facts.Destination.Hardware.Driver
	if ownIsTheLimit := request.ServesOwn && own.Known() && own.Less(request.Driver); request.Driver.Known() && !ownIsTheLimit {
		*own = request.Driver
	}
	targets, err := chooseTargets(request, facts.Destination.Hardware, catalog)
	return resolver{request, facts, catalog, targets}, err
}

// driverBinds reports whether the library must run on the destination's driver.
func (r resolver) driverBinds() bool { return r.targets.forOwnGPUs || r.request.Driver.Known() }

// Resolve returns the spec for a request, or else the next thing that is needed to know it.
func Resolve(request Request, facts Facts, catalog recipes.Catalog) (Decision, error) {
	r, err := newResolver(request, facts, catalog)
	if err != nil {
		return Decision{}, err
	}
	outcome, err := r.resolve()
	if m, isMissing := errors.AsType[missing](err); isMissing {
		return Decision{Need: m.need}, nil
	}
	return outcome, err
}

func (r resolver) resolve() (Decision, error) {
	choices, err := r.choose()
	if err != nil {
		return Decision{}, err
	}
	if r.facts.unavailable != nil && r.facts.unavailable.release == r.request.SourceOf(choices).Release {
		return r.substitute(choices.Release)
	}
	outcome := Decision{Choices: &choices}
	if len(choices.Downloads) == 0 && r.sourceIsKnown(choices.Release) {
		outcome.Spec = new(r.spec(choices))
	}
	if err := r.checkLock(outcome); err != nil {
		return outcome, err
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
		c.Notes.addf("the source will be fetched from %s", c.Location)
	} else if !c.Release.Pinned() && c.Release.Commit == "" {
		c.Notes.add("this source is unpinned: its files match no release that ncclbuild knows, so the build is identified by their hash")
	}
	if c.Fast, c.WhyNotFast, err = r.chooseFast(c); err != nil {
		return Choices{}, err
	}
	c.Library = r.planned(c)
	verdict := library.Judge(r.catalog, c.Library, c.Host)
	// A lock keeps giving its bytes, whatever the catalog has learnt since. What would use them asks for a verdict itself.
	if err := verdict.Refusal("build", library.Consent{Partial: true, Force: r.request.Force || r.request.Lock != nil}); err != nil {
		return Choices{}, err
	}
	c.Notes.add(r.warnings(c, verdict)...)
	c.Notes.add(r.request.Ignored...)
	return c, nil
}
