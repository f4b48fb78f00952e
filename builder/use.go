package builder

import (
	"cmp"
	"context"
	"slices"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/library"
	"ncclbuild/internal/system/pyenv"
)

// Use says what a library is built for, which decides the machine that it must serve.
type Use string

// The uses. Each is the verb with which a refusal names it.
const (
	// ToExport must serve the GPUs that it is built for, and this machine if they are its own.
	ToExport Use = "export"
	// ToLinkWith must also load here, and must serve this machine unless Arch names another's GPUs.
	ToLinkWith Use = "use"
	// ToTest must serve this machine, and may have few kernels.
	ToTest Use = "test"

	toInstall Use = "install"
)

// BuildFor is Build for a library that will leave the cache or be run. It refuses one that does not serve its machine,
// before the compile if that can be known then. Unless it is to sign, a failure to publish is only a warning. Any further
// checks may refuse the library in the same way.
func (b *Builder) BuildFor(ctx context.Context, request Request, use Use, further ...func(library.Library) error) (*Result, error) {
	consent := library.Consent{Force: request.Force, Partial: request.Partial || use == ToTest}
	if request.Only != "" && !consent.Partial {
		return nil, artifact.RefusePartial(string(use))
	}
	named, native, err := library.ParseGPUs(request.Arch)
	if err != nil {
		return nil, err
	}
	var python *pyenv.Env
	if !request.NoPython {
		if python, err = pyenv.Find(ctx, request.Python, b.machine.Env); err != nil {
			return nil, err
		}
	}
	here := library.Here(ctx, b.machine, request.WithKnownPools(b.machine.Hardware(ctx)), python)
	check := func(l library.Library) error {
		gpus := slices.Concat(named, l.Code.Capabilities())
		host := here.With(gpus...)
		isForHere := use == ToTest || native && (use == ToLinkWith || request.Lock == "") || resolve.AreFor(l.Code, here.Capabilities())
		if !isForHere {
			host = here.Elsewhere(gpus...)
		}
		if use == ToLinkWith {
			host.Process = here.Process
		}
		verdict := library.Judge(b.machine.Catalog, l, host)
		if use == ToTest {
			verdict = verdict.Except(func(p library.Problem) bool { return p.Unsure })
		}
		if err := verdict.Refusal(string(use), consent); err != nil {
			return err
		}
		for _, line := range verdict.Warnings() {
			b.once.Say("%s", line)
		}
		for _, check := range further {
			if err := check(l); err != nil {
				return err
			}
		}
		return nil
	}
	request.NoGuess, request.use, request.check = request.NoGuess || use != ToTest, use, check
	result, err := b.Build(ctx, request)
	if err != nil {
		return nil, err
	}
	a, err := result.Artifact()
	if err != nil {
		return nil, err
	}
	built, err := library.OfArtifact(a)
	if err = cmp.Or(err, check(built)); err != nil {
		return nil, err
	}
	return result, nil
}
