package builder

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
	"ncclbuild/internal/repository"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// These compare a request with a library that exists already.

// checkPrebuilt makes sure that a library from elsewhere is the build that the request describes, as far as it describes one.
func (b *Builder) checkPrebuilt(ctx context.Context, r Request, a artifact.Artifact) error {
	if r.Lock != "" {
		lock, err := lockfile.Read(r.Lock)
		if err != nil {
			return err
		}
		if err := checkLocked(lock, a.Manifest); err != nil {
			return err
		}
	}
	t := task{given: r, repo: &repository.Repository{}}
	if err := b.readSettings(ctx, &t); err != nil {
		return err
	}
	built := a.Spec.Settings()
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
	case t.PoolFallback != nil && *t.PoolFallback != built.PoolFallback:
		return disagrees("-poolfallback", "was built with the other setting")
	case t.Symbols && !built.Symbols:
		return disagrees("-symbols", "was built without debug symbols")
	case namesVersion && !cuda.Allows(a.CUDA()):
		return disagrees("-cuda", "was built with CUDA "+a.CUDA().String())
	}
	return cmp.Or(checkPrebuiltRelease(b.machine.Catalog, a, r.Tag), checkPrebuiltTargets(b.machine.Catalog, a, r.Arch))
}

func disagrees(option, fact string) error {
	return fault.Usage("cannot use %s: the library given with -from %s", option, fact).
		Fix("leave out %s to install that library as it is, or leave out -from to build a new one", option)
}

func checkPrebuiltRelease(catalog recipes.Catalog, a artifact.Artifact, tag string) error {
	if tag == "" {
		return nil
	}
	release, err := catalog.Find(tag)
	switch {
	case err != nil:
		return err
	case !release.Version.Known():
		return disagrees("-tag", "does not record its commit")
	case !release.Version.Equal(a.Version):
		return disagrees("-tag", "is NCCL "+a.Version.String())
	case release.Pinned() && a.Spec.Settings().Imported == "" && release.Tree != a.Spec.Settings().Source:
		return disagrees("-tag", "was built from another source than "+release.Tag)
	}
	return nil
}

// checkPrebuiltTargets leaves -arch=native to the installer, which checks every library against the machine's GPUs.
func checkPrebuiltTargets(catalog recipes.Catalog, a artifact.Artifact, arch string) error {
	if arch == "" {
		return nil
	}
	asked, err := gencode.Parse(arch, dialects["-arch"])
	if err != nil {
		return fmt.Errorf("-arch: %w", err)
	}
	wanted, _, err := asked.Fit(catalog.AboutCUDA(a.CUDA()).Abilities, catalog.DefaultTargets(a.Version, a.CUDA()))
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

// CheckSameBuild makes sure that a library is the build that a request describes. It builds and downloads nothing.
func (b *Builder) CheckSameBuild(ctx context.Context, request Request, l library.Library) error {
	var key *recipes.Digest
	if request.leavesAllToLock() {
		lock, err := readLock(request.Lock)
		if err != nil || lock.Library != "" && isFile(l.Path, lock.Library) {
			return err
		}
		if lock.Library == "" {
			key = new(lock.Spec.Key())
		}
	} else {
		if request.Arch == "" && request.Lock == "" {
			request.Keep = install.Status{Gencode: l.Code}.BuiltTargets()
		}
		p, err := b.Plan(ctx, request)
		if err != nil {
			return err
		}
		key = p.Key
	}
	if key != nil && l.Key != "" && strings.HasPrefix(string(*key), string(l.Key)) {
		return nil
	}
	return fault.Usage("%s is not the build that the options describe", l.Path).
		Fix("to test that library, give only -python or -prefix. To test the other build, leave those two out")
}

func isFile(path string, sum files.Digest) bool {
	found, _ := files.Hash(path)
	return found == sum
}

// Matcher returns a test of whether an install is of the release, the source, the patches and the make options that a request
// names. What it does not name may be anything.
func (b *Builder) Matcher(ctx context.Context, request Request) (func(install.Entry) bool, error) {
	t := task{given: request, repo: &repository.Repository{}}
	t.Offline, t.Force = request.Offline, request.Force || request.Source == "" // any release may have been installed
	if err := cmp.Or(t.readMakeOptions(b.machine.Env), b.readPatches(ctx, &t), b.readRelease(ctx, &t)); err != nil {
		return nil, err
	}
	var tree source.Tree
	if t.Location.Own() {
		var err error
		if tree, err = b.fetcher(t).Get(ctx, t.Location, resolve.Fetches(t.Release)); err != nil {
			return nil, err
		}
	}
	return func(e install.Entry) bool {
		built := cmp.Or(e.Build, &install.Build{})
		isPatch := func(p install.Patch, sum recipes.Digest) bool { return p.SHA256 == sum }
		isRelease := t.Release.Version.Equal(dotted.Find(e.Tag)) || t.Release.Commit == built.Commit && built.Commit != ""
		return (request.Tag == "" || t.Location.Own() || isRelease) && (!t.Location.Own() || tree.Digest == built.Source) &&
			(len(t.Patches) == 0 || slices.EqualFunc(built.Patches, t.Patches, isPatch)) &&
			(len(t.Make) == 0 || slices.Equal(built.Make, spec.MakeWords(t.Make)))
	}, nil
}
