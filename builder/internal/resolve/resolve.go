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
	"ncclbuild/internal/base/fault"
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
	// Download is set if the toolchain is not here yet. Toolchain and Fingerprint are then empty.
	Download    *toolchain.Download
	Toolchain   toolchain.Toolchain
	Fingerprint toolchain.Fingerprint
	Fast        bool
	Why         Reasons
	Notes       Notes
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
	if r.facts.unavailable != nil && r.facts.unavailable.release.Tag == choices.Release.Tag {
		return r.substitute(choices.Release)
	}
	outcome := Outcome{Choices: &choices}
	if choices.Download == nil && r.sourceIsKnown(choices.Release) {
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
		c.Notes.addf("the source is still to be fetched from %s", c.Origin)
	} else if !c.Release.Pinned() {
		c.Notes.add("this source is unpinned: it is not one of the releases known by hash, and is built under its own")
	}
	if c.Fast, err = r.chooseFast(c); err != nil {
		return Choices{}, err
	}
	setup := recipes.Setup{CUDA: c.CUDA, Targets: c.Targets, GCC: c.Toolchain.Compiler.Version}
	for _, f := range r.catalog.Faults(c.Release, setup) {
		c.Notes.addf("known fault of NCCL %s: %s", c.Release.Name(), f.What)
	}
	c.Notes.add(torchWarnings(r.facts.Torch, c)...)
	return c, nil
}

// chooseFast decides about the speed-ups, and refuses the options that the release's layout cannot serve.
func (r resolver) chooseFast(c Choices) (bool, error) {
	fast, generated := r.request.Fast, r.catalog.Generated(c.Release)
	switch {
	case r.request.Only != "" && !generated:
		return false, fault.Usage("NCCL %s has no ONLY_FUNCS, so -only cannot apply", c.Release.Name()).
			Fix("leave out -only, or use a release from 2.19 on")
	case fast == nil:
		return r.catalog.FastVerified(c.Release, c.CUDA), nil
	case *fast && !generated:
		return false, fault.Usage("-fast=on needs the layout of NCCL 2.19 or later, which %s lacks", c.Release.Name()).
			Fix("leave out -fast")
	}
	return *fast, nil
}

// torchWarnings tells of what a new NCCL cannot fix.
func torchWarnings(torch *Torch, c Choices) (notes Notes) {
	if torch == nil {
		return nil
	}
	if torch.CUDA.Known() && torch.CUDA.Major() != c.CUDA.Major() {
		notes.addf("warning: torch %s was built with CUDA %s, and this NCCL is built with CUDA %s", torch.Version, torch.CUDA, c.CUDA)
	}
	for _, target := range c.Targets {
		if gpu := target.Arch.Capability; len(torch.Code) > 0 && torch.Code.Serves(gpu) == gencode.NoCode {
			notes.addf("warning: torch %s has no code of its own for capability %s (it has %s), and no NCCL can mend that: "+
				"it needs a torch built for that GPU", torch.Version, gpu, torch.Code.Names())
		}
	}
	return notes
}
