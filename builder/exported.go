package builder

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/foreign"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// installExport installs a library that was built elsewhere, by ncclbuild or not.
func (b *Builder) installExport(ctx context.Context, in install.Installer, request InstallRequest) (*Installation, error) {
	dir, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	// No build is at stake, so the install itself may show what LD_PRELOAD does.
	withoutPreload := in
	withoutPreload.Environ = in.Environ.Without("LD_PRELOAD")
	if err := withoutPreload.CheckEffect(b.machine.Loader(ctx)); err != nil {
		return nil, err
	}
	a, err := foreign.Open(request.From, dir)
	if err != nil {
		return nil, err
	}
	if err := b.checkExport(a, request.Request); err != nil {
		return nil, err
	}
	return b.place(ctx, in, a, "as it was built")
}

// checkExport makes sure that an export is the build that the request describes, as far as it describes one.
func (b *Builder) checkExport(a artifact.Artifact, r Request) error {
	if r.Lock != "" {
		lock, err := lockfile.Read(r.Lock)
		if err != nil {
			return err
		}
		if err := checkLocked(lock, a.Manifest); err != nil {
			return err
		}
	}
	t := task{given: r}
	if err := cmp.Or(readOptions(&t), b.readMakeOptions(&t), readPatches(&t)); err != nil {
		return err
	}
	built := spec.Decode(a.Inputs).Settings()
	condition, namesVersion := toolchain.ParseCUDAVersion(r.CUDA)
	cuda, _ := dotted.ParseConstraint(condition)
	switch {
	case len(t.Patches) > 0 && !slices.Equal(t.Patches, built.Patches):
		return disagrees("-patch", "was not built with exactly those patches")
	case t.Only != "" && t.Only != built.Only:
		return disagrees("-only", "has other kernels")
	case len(t.Make) > 0 && !slices.Equal(t.Make, built.Make):
		return disagrees("-make", "was not built with exactly those options")
	case t.Fast != nil && *t.Fast != built.Fast:
		return disagrees("-fast", "was built with the other setting")
	case t.Symbols && !built.Symbols:
		return disagrees("-symbols", "was built without debug symbols")
	case namesVersion && !cuda.Allows(a.CUDA()):
		return disagrees("-cuda", "was built with CUDA "+a.CUDA().String())
	}
	return cmp.Or(b.checkExportedRelease(a, r.Tag), b.checkExportedTargets(a, r.Arch))
}

func disagrees(option, fact string) error {
	return fault.Usage("cannot use %s: the library given with -from %s", option, fact).
		Fix("leave out %s to install that library as it is, or leave out -from to build a new one", option)
}

func (b *Builder) checkExportedRelease(a artifact.Artifact, tag string) error {
	if tag == "" {
		return nil
	}
	release, err := b.machine.Catalog.Find(tag)
	switch {
	case err != nil:
		return err
	case !release.Version.Known():
		return disagrees("-tag", "does not record its commit")
	case !release.Version.Equal(a.Version):
		return disagrees("-tag", "is NCCL "+a.Version.String())
	case release.Pinned() && a.Inputs.Get(artifact.Imported) == "" && release.Tree != spec.Decode(a.Inputs).Settings().Source:
		return disagrees("-tag", "was built from another source than "+release.Tag)
	}
	return nil
}

// checkExportedTargets leaves -arch=native to the installer, which checks every library against the machine's GPUs.
func (b *Builder) checkExportedTargets(a artifact.Artifact, arch string) error {
	if arch == "" {
		return nil
	}
	asked, err := gencode.Parse(arch, dialects["-arch"])
	if err != nil {
		return fmt.Errorf("-arch: %w", err)
	}
	wanted, _, err := asked.Fit(b.machine.Catalog.AboutCUDA(a.CUDA()).Abilities)
	built := a.Targets()
	isLacking := func(want gencode.Code) bool {
		if want.PTX { // a list of GPUs gets PTX for its newest only, so any will do
			return !slices.ContainsFunc(built, func(has gencode.Code) bool { return has.PTX })
		}
		return !slices.Contains(built, want) && built.Serves(want.Arch.Capability) != gencode.MachineCode
	}
	if err != nil || slices.ContainsFunc(wanted, isLacking) {
		return disagrees("-arch", "has code only for "+built.Names())
	}
	return nil
}
