package builder

import (
	"context"
	"fmt"
	"slices"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Plan is what would be built, and why.
type Plan struct {
	// Key is nil while a toolchain is still to be provided, or a source that is not pinned is still to be fetched.
	Key     *recipes.Digest   `json:"key"`
	Tag     string            `json:"tag"`
	Version recipes.Version   `json:"version"`
	Pinned  bool              `json:"pinned"`
	Source  string            `json:"source"`
	Gencode gencode.List      `json:"gencode"`
	CUDA    toolchain.Version `json:"cuda"`
	NVCC    string            `json:"nvcc"`
	CXX     string            `json:"cxx"`
	Cudart  toolchain.Runtime `json:"cudart"`
	Only    string            `json:"only,omitempty"`
	Fast    bool              `json:"fast"`
	Jobs    int               `json:"jobs"`
	Why     Reasons           `json:"why"`
	Notes   []string          `json:"notes"`
	KeyText string            `json:"key_text,omitempty"`

	request Request
	lock    *lockfile.File
	store   *store.Store
	patches []source.Patch

	requestNotes []string // those that hold whatever the toolchain

	destination Destination
	python      *pyenv.Env
	torch       *pyenv.Torch
	targets     gencode.Request
	forOwnGPUs  bool // the targets are the destination's GPUs, so its driver must suffice

	origin  source.Origin
	asked   recipes.Release // what to ask the origin for; zero for whatever it holds
	release recipes.Release
	fixed   bool // the release is not the planner's to choose
	tree    *source.Tree

	order       *toolchain.Order // a toolkit that is still to be provided
	chain       toolchain.Toolchain
	fingerprint toolchain.Fingerprint
	standard    string // replaces the release's C++11, if set
	inputs      artifact.Inputs
}

// Reasons says how each choice of a plan was made.
type Reasons struct {
	Release string `json:"release"`
	Targets string `json:"targets"`
	Toolkit string `json:"toolkit"`
}

func (p *Plan) note(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, line) {
		p.Notes = append(p.Notes, line)
	}
}

// Plan works out what a request would build, and tries the toolchain. It downloads nothing.
func (b *Builder) Plan(ctx context.Context, request Request) (*Plan, error) {
	p, err := b.readRequest(ctx, request)
	if err != nil {
		return nil, err
	}
	return p, b.complete(ctx, p)
}

// readRequest settles all of a plan that does not depend on the toolchain.
func (b *Builder) readRequest(ctx context.Context, request Request) (*Plan, error) {
	p := &Plan{request: request, Notes: []string{}, Jobs: request.Jobs}
	for _, step := range []func(context.Context, *Plan) error{b.readLock, b.readOptions, b.readSource, b.readDestination, b.readTargets} {
		if err := step(ctx, p); err != nil {
			return nil, err
		}
	}
	p.requestNotes = slices.Clip(p.Notes)
	return p, nil
}

// complete chooses the toolchain and the release. It is called again when a toolkit or a source has arrived.
func (b *Builder) complete(ctx context.Context, p *Plan) error {
	p.Notes = p.requestNotes
	if err := b.chooseToolchain(ctx, p); err != nil {
		return err
	}
	p.Tag, p.Version, p.Pinned, p.Source = p.release.Name(), p.release.Version, p.release.Pinned(), p.origin.String()
	unknown := p.tree == nil && (!p.Pinned || p.origin.Own())
	if unknown {
		p.note("the source is still to be fetched from %s", p.origin)
	} else if !p.Pinned {
		p.note("this source is unpinned: it is not one of the releases known by hash, and is built under its own")
	}
	if p.Only != "" && !p.release.Generated() {
		return fault.Usage("NCCL %s has no ONLY_FUNCS, so -only cannot apply", p.Tag).Fix("leave out -only, or use a release from 2.19 on")
	}
	if p.request.Fast == On && !p.release.Generated() {
		return fault.Usage("-fast=on needs the layout of NCCL 2.19 or later, which %s lacks", p.Tag).Fix("leave out -fast")
	}
	p.Fast = p.request.Fast == On || p.request.Fast == Auto && p.release.FastVerified(p.CUDA)
	for _, f := range p.release.Faults(recipes.Setup{CUDA: p.CUDA, Targets: p.Gencode, GCC: p.chain.Compiler.Version}) {
		p.note("known fault of NCCL %s: %s", p.Tag, f.What)
	}
	p.noteTorch()
	if p.order != nil || unknown {
		return nil
	}
	p.inputs = p.keyInputs()
	p.Key, p.KeyText = new(p.inputs.Key()), p.inputs.Text()
	return p.checkLock()
}

// noteTorch warns of what a new NCCL cannot mend.
func (p *Plan) noteTorch() {
	if p.torch == nil || p.torch.Library == "" {
		return
	}
	if p.torch.CUDA.Known() && p.torch.CUDA.Major() != p.CUDA.Major() {
		p.note("warning: torch %s was built with CUDA %s, and this NCCL is built with CUDA %s", p.torch.Version, p.torch.CUDA, p.CUDA)
	}
	code := p.torch.Code()
	for _, target := range p.Gencode {
		if gpu := target.Arch.Capability; len(code) > 0 && code.Serves(gpu) == gencode.NoCode {
			p.note("warning: torch %s has no code of its own for capability %s (it has %s), and no NCCL can mend that: it needs a torch built for that GPU",
				p.torch.Version, gpu, code.Names())
		}
	}
}
