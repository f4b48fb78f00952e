package builder

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/recipes"
)

// InstallRequest says what to install, and where: into Prefix, or else into the Python environment of the Request.
type InstallRequest struct {
	Request
	Prefix string
	From   string // an exported tarball, an artifact's folder, or any NCCL library, prefix or wheel, to install in place of a build
	DryRun bool   // get and check the library, and change nothing
}

// Installation says what Install did.
type Installation struct {
	Changed bool   `json:"changed"`
	Library string `json:"library"`
	Tag     string `json:"tag,omitempty"`
	// Loaded is the file that the environment's interpreter loaded afterwards.
	Loaded string          `json:"loaded,omitempty"`
	Key    recipes.Digest  `json:"key"`
	SHA256 recipes.Digest  `json:"sha256"`
	Build  *InstalledBuild `json:"build"`
}

// InstalledBuild says what an installed library was built from: the source's URL and Commit, the Patches and the Make options.
type InstalledBuild = install.Build

// Install builds a library if need be, checks that it suits the place, and puts it there. It keeps a backup of all
// that it replaces, and takes itself back if the environment's interpreter does not load the new library.
func (b *Builder) Install(ctx context.Context, request InstallRequest) (*Installation, error) {
	if request.Only != "" && !request.Partial {
		return nil, artifact.RefusePartial("install")
	}
	target, err := install.Locate(ctx, install.Place{Python: request.Python, Prefix: request.Prefix}, b.machine.Env, install.ForEnv)
	if err != nil {
		return nil, err
	}
	in := b.installer(target)
	in.Force, in.Partial, in.DryRun = request.Force, request.Partial, request.DryRun
	if err := in.CheckTarget(); err != nil {
		return nil, err
	}
	in.Hardware = b.Hardware(ctx)
	if request.From != "" {
		if request.From, err = b.TrustedCopy(ctx, request.Request, request.From); err != nil {
			return nil, err
		}
		return b.installExport(ctx, in, request)
	}
	return b.installBuild(ctx, in, request.Request)
}

func (b *Builder) installer(target install.Target) install.Installer {
	return install.Installer{Target: target, Catalog: b.machine.Catalog, Environ: b.machine.Env, Notes: b.notes}
}

func (b *Builder) place(ctx context.Context, in install.Installer, a artifact.Artifact, targetsFrom string) (*Installation, error) {
	if runtime := b.lastPlace(spec.Decode(a.Inputs).Settings().Toolchain).Runtime; files.Exists(runtime) {
		in.CUDALib = filepath.Dir(runtime)
	}
	a = b.named(a)
	done, err := in.Install(ctx, a, targetsFrom)
	if err != nil {
		return nil, err
	}
	return &Installation{
		Changed: done.Changed, Library: done.Library, Tag: done.Tag, Loaded: done.Loaded, Key: a.Key, SHA256: a.SHA256(),
		Build: install.BuildOf(a),
	}, nil
}

// installBuild refuses before the compile what the installer would refuse after it.
func (b *Builder) installBuild(ctx context.Context, in install.Installer, request Request) (*Installation, error) {
	if err := in.CheckEffect(b.machine.Loader(ctx)); err != nil {
		return nil, err
	}
	request.NoGuess = true
	request.NoPython = request.NoPython || in.Kind == install.Prefix
	callers := request.Approve
	request.Approve = func(p *Plan) error {
		if err := checkPlan(in, p, len(request.Patches) > 0); err != nil || callers == nil {
			return err
		}
		return callers(p)
	}
	result, err := b.Build(ctx, request)
	if result == nil || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	if err != nil {
		fmt.Fprintln(b.notes, "warning:", err) // it is built, and only publishing failed
	}
	a, err := artifact.ReadManifest(result.Dir)
	if err != nil {
		return nil, err
	}
	a.Origin = result.Origin
	return b.place(ctx, in, a, result.Why.Targets)
}

func checkPlan(in install.Installer, p *Plan, patched bool) error {
	if p.Only != "" && !in.Partial {
		return artifact.RefusePartial("install")
	}
	// Only the library itself can tell which functions a fork or a patched release has.
	return in.CheckOffer(install.Offer{Library: p.Library(), Name: p.Tag, IsStock: p.Pinned && !patched, TargetsFrom: p.Why.Targets})
}
