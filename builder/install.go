package builder

import (
	"cmp"
	"context"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
	"ncclbuild/internal/repository"
)

// InstallRequest says what to install, and where: into Prefix, or else into the Python environment of the Request.
type InstallRequest struct {
	Request
	Prefix string
	From   string // an exported tarball, an artifact's folder, or any NCCL library, prefix or wheel, to install in place of a build
	DryRun bool   // check the library as far as that takes no compile and no download, and change nothing
	// System has the system's loader find the library in Prefix. Program, or else torch, must then load it.
	System  bool
	Program string
}

// Installation says what Install did, as `ncclbuild install -json` does.
type Installation = install.Result

// Install builds a library if need be, checks that it suits the place, and puts it there. It keeps a backup of all
// that it replaces, and takes itself back if the environment's interpreter does not load the new library.
//
// A request for no particular build changes nothing if the NCCL that loads there serves the machine. Unless Arch or
// Lock names the targets, a new build also gets those of the earlier install.
func (b *Builder) Install(ctx context.Context, request InstallRequest) (*Installation, error) {
	if request.Only != "" && !request.Partial {
		return nil, artifact.RefusePartial("install")
	}
	r := request.Request
	order := install.Request{
		Place: Place{Python: r.Python, Prefix: request.Prefix}, Force: r.Force, Partial: r.Partial, DryRun: request.DryRun,
		System: request.System, Program: request.Program,
		Hardware: r.WithKnownPools(b.machine.Hardware(ctx)), KeepsTargets: request.From+r.Arch+r.Lock == "", IsPrebuilt: request.From != "",
		Get: func(ctx context.Context, need install.Need) (artifact.Artifact, error) {
			return b.obtain(ctx, request, need)
		},
	}
	if request.DryRun && request.From == "" {
		order.Foresee = func(ctx context.Context, need install.Need) (install.Forecast, error) {
			return b.foresee(ctx, r.meeting(need))
		}
	}
	var err error
	if order.GPUs, _, err = library.ParseGPUs(r.Arch); err != nil {
		return nil, err
	}
	if !r.DescribesBuild() && r.Sign == "" && len(r.Trust) == 0 {
		order.AnyFor = func() ([]gencode.Capability, error) {
			var t task
			err := t.readTargets(b.machine.Env)
			return t.Targets.Codes.Capabilities(), err
		}
	}
	if r.leavesAllToLock() && r.Sign+request.From == "" {
		if lock, err := readLock(r.Lock); err == nil && !r.contradictsFallback(lock.Spec) { // obtain reports any fault
			order.Lock = &lock.File
		}
	}
	done, err := install.Run(ctx, b.machine, b.once, order)
	if err == nil && order.Lock != nil && !request.DryRun {
		repository.MarkUsed(r.Store, done.Key)
	}
	return done, err
}

// meeting returns the request for the build that a place needs.
func (r Request) meeting(need install.Need) Request {
	r.NoGuess, r.NoPython, r.use, r.check = true, r.NoPython || need.IsPrefix, toInstall, need.Check
	if r.Python = cmp.Or(need.Python, r.Python); len(need.Keep) > 0 {
		r.Keep = need.Keep
	}
	return r
}

// obtain gets the library that is to be installed.
func (b *Builder) obtain(ctx context.Context, request InstallRequest, need install.Need) (a artifact.Artifact, err error) {
	if request.From != "" {
		return b.openPrebuilt(ctx, request.Request, request.From)
	}
	result, err := b.Build(ctx, request.meeting(need))
	if err != nil {
		return a, err
	}
	return result.Artifact()
}

// openPrebuilt opens a library from elsewhere, after checking its signature, and compares it with what the request says.
func (b *Builder) openPrebuilt(ctx context.Context, r Request, from string) (a artifact.Artifact, err error) {
	path, err := b.client.TrustedCopy(ctx, r.Trust, from)
	if err != nil {
		return a, err
	}
	scratch, err := b.client.Scratch(ctx)
	if err != nil {
		return a, err
	}
	if a, err = install.OpenPrebuilt(path, scratch, b.machine.Home); err != nil {
		// The copy will be gone when the user reads this.
		return a, fault.Reworded(err, strings.NewReplacer(path, from).Replace, strings.NewReplacer(text.Quote(path), text.Quote(from)).Replace)
	}
	return a, b.checkPrebuilt(ctx, r, a)
}

// Place is a Python environment or a plain Prefix. The zero value is the active Python environment.
type Place = install.Place

// RollbackRequest says in which Place to undo an install. Its other fields mean what the options of the same names do.
type RollbackRequest = install.RollbackRequest

// RolledBack says what Rollback did, as `ncclbuild rollback -json` does.
type RolledBack = install.RolledBack

// Rollback undoes the latest install, or all of them. With nothing to undo it changes nothing.
func (b *Builder) Rollback(ctx context.Context, request RollbackRequest) (*RolledBack, error) {
	return install.Undo(ctx, b.machine, b.once, request)
}
