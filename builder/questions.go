package builder

import (
	"cmp"
	"context"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/gencode"
	"ncclbuild/toolchain"
)

// These answer from what is known of the machine, and compile nothing.

// Gencode returns the value of NVCC_GENCODE for a request, and notes on it. When the request's CUDA is a version,
// or when the machine has no toolkit for the targets, it goes by what is known of CUDA's versions.
func (b *Builder) Gencode(ctx context.Context, request Request) (gencode.List, []string, error) {
	t, err := b.read(ctx, Request{Arch: request.Arch, Driver: request.Driver, CUDA: request.CUDA, For: request.For, NoGuess: true, Force: request.Force})
	if err != nil {
		return nil, nil, err
	}
	r := resolution{task: t}
	if t.TargetsBy != resolve.ByArch || t.Targets.Native {
		r.facts.Destination.Hardware = b.machine.Hardware(ctx)
	}
	if _, isVersion := toolchain.ParseCUDAVersion(t.CUDA.Value); !isVersion {
		toolkits, err := findToolkits(ctx, b.machine, r)
		if err != nil {
			return nil, nil, err
		}
		r.facts = r.facts.WithToolkits(toolkits)
	}
	list, notes, err := resolve.Gencode(t.Request, r.facts, b.machine.Catalog)
	return list, notes, cmp.Or(ctx.Err(), err)
}

// Suitability says whether a pinned release can serve a machine.
type Suitability = resolve.Suitability

// Releases judges each pinned release for the request's targets and Python environment, with the toolkits that are
// installed or can be provided. It goes by what is known, and compiles no probe.
func (b *Builder) Releases(ctx context.Context, request Request) ([]Suitability, error) {
	r, err := b.start(ctx, request)
	if err != nil {
		return nil, err
	}
	toolkits, err := findToolkits(ctx, b.machine, r)
	if err != nil {
		return nil, err
	}
	list, err := resolve.Releases(r.Request, r.facts.WithToolkits(toolkits), b.machine.Catalog)
	if err == nil && r.TargetsBy == "" && len(r.facts.Destination.Hardware.GPUs) == 0 {
		b.once.Say("no GPU was found and no -arch was given, so the releases are judged for an A100")
	}
	return list, err
}
