package builder

import (
	"cmp"
	"context"
	"path/filepath"
	"runtime"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/library"
	"ncclbuild/internal/system/cache"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

// platform is that of this machine, as a key names it.
const platform = runtime.GOOS + "/" + runtime.GOARCH

// resolution is a task with the facts that are known so far, and what the planner makes of them. It is passed by
// value, so a step that takes one further leaves the earlier one as it was.
type resolution struct {
	task
	facts  resolve.Facts
	python *pyenv.Env // nil if no environment counts
	resolve.Decision
}

// start reads a request, and gathers the facts that every plan needs.
func (b *Builder) start(ctx context.Context, request Request) (r resolution, err error) {
	if r.task, err = b.read(ctx, request); err != nil {
		return r, err
	}
	r.facts.Platform, r.facts.Undeclared = platform, b.machine.Undeclared()
	if r.MustReadSource(b.machine.Catalog) {
		tree, found, err := b.fetcher(r.task).Known(ctx, r.Location, resolve.Fetches(r.Release))
		if err != nil {
			return r, err
		}
		if found {
			r.facts = r.facts.WithSource(tree)
		}
	}
	switch d := request.For; {
	case r.Lock != nil: // a locked build does not depend on the machine that it is for
	case d != nil:
		r.facts.Destination = *d
		r.facts.Destination.Hardware = request.WithKnownPools(d.Hardware)
	default:
		r.facts.Destination.Hardware = request.WithKnownPools(b.machine.Hardware(ctx))
		if !request.NoPython {
			return r.withPython(ctx, b.machine)
		}
	}
	return r, ctx.Err()
}

func (r resolution) withPython(ctx context.Context, m toolchain.Machine) (resolution, error) {
	python, err := pyenv.Find(ctx, r.given.Python, m.Env)
	if python == nil {
		return r, cmp.Or(err, ctx.Err())
	}
	r.python = python
	r.facts.Destination.Needed = library.Here(ctx, m, toolchain.Hardware{}, python).Needs
	if torch := python.Torch(); torch != nil {
		r.facts.Destination.TorchCUDA = torch.CUDA
		if torch.Library != "" {
			r.facts.Torch = &resolve.Torch{Version: torch.Version, CUDA: torch.CUDA, Code: torch.Code(), Setup: python.TorchSetup()}
		}
	}
	return r, nil
}

// prefixes are further places in which to look for a toolkit.
func (r resolution) prefixes() []string {
	if r.python == nil {
		return nil
	}
	return []string{r.python.Prefix}
}

// goal says how far to take a resolution.
type goal int

const (
	untilChoices goal = iota // look at this machine, and download nothing
	untilSpec                // download what it takes to know the key
	untilSource              // have all that a build needs
)

// advance is the planner's one loop. It resolves the task, meets the need that comes back, and tries again.
func (b *Builder) advance(ctx context.Context, r resolution, until goal) (_ resolution, err error) {
	r.WithSource = until == untilSource
	for {
		r.tree = r.facts.Source()
		if r.Decision, err = resolve.Resolve(r.Request, r.facts, b.machine.Catalog); err != nil {
			return r, err
		}
		if r.Choices != nil {
			b.holdToolchain(ctx, r.Choices.Toolchain)
			if until == untilChoices {
				return r, nil
			}
			if err := b.announce(r); err != nil {
				return r, err
			}
		}
		if r.Need == nil {
			return r, nil
		}
		if r.facts, err = b.meet(ctx, r); err != nil {
			return r, err
		}
		if err := ctx.Err(); err != nil {
			return r, err // a cancelled probe may have returned part of its output, so it is not recorded
		}
	}
}

// resolve takes a request as far as a goal.
func (b *Builder) resolve(ctx context.Context, request Request, until goal) (resolution, error) {
	r, err := b.start(ctx, request)
	if err != nil {
		return r, err
	}
	return b.advance(ctx, r, until)
}

// holdToolchain keeps clean away from a downloaded toolchain.
func (b *Builder) holdToolchain(ctx context.Context, chain toolchain.Toolchain) {
	toolkit, compiler := chain.Prefixes()
	for _, prefix := range []string{toolkit, compiler} {
		if prefix != "" {
			b.client.Lease.Hold(ctx, cache.Toolchains, filepath.Base(prefix))
		}
	}
}

// announce tells the user of the choices, and lets the caller refuse them.
func (b *Builder) announce(r resolution) error {
	if c := r.Choices; c.Replaces != nil {
		b.once.Say("warning: the source of NCCL %s could not be downloaded, so %s is built instead; add -tag=%[1]s to fail in that case", c.Replaces.Name(), c.Release.Name())
	}
	for _, note := range r.Choices.Notes {
		b.once.Say("%s", note)
	}
	if r.given.check == nil {
		return nil
	}
	return r.given.check(r.Choices.Library)
}
