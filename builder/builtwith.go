package builder

import (
	"context"
	"slices"
	"strings"

	"ncclbuild/builder/internal/method"
	"ncclbuild/internal/artifact/receipt"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/toolchain"
)

// BuiltWith finds on this machine the toolchain that built an artifact, by the hashes in its spec.
// The request's CUDA and CXX say where to look, and what its Lock names is downloaded if need be.
// With Force, a toolchain of the same versions will do.
func (b *Builder) BuiltWith(ctx context.Context, request Request, built spec.Spec) (toolchain.Toolchain, error) {
	if built.Settings().Imported != "" {
		return toolchain.Toolchain{}, fault.Unable("ncclbuild did not build this library, so its toolchain is not known").Fix("leave out -toolchain")
	}
	t, err := b.read(ctx, request)
	if err != nil {
		return toolchain.Toolchain{}, err
	}
	if t.Lock != nil && t.Lock.Spec.Key() != built.Key() {
		return toolchain.Toolchain{}, fault.Usage("the lock %s is for another build, not for this library", t.Lock.Path).Fix("give the library's own lock, or none")
	}
	found, err := matchToolchain(ctx, b.machine, t, built.Settings())
	if err == nil && !found.isExact() && t.Lock != nil {
		if err = b.downloadLocked(ctx, t); err == nil {
			found, err = matchToolchain(ctx, b.machine, t, built.Settings())
		}
	}
	if err != nil {
		return toolchain.Toolchain{}, err
	}
	return b.acceptMatch(ctx, found, built.Settings().Toolchain, request.Force)
}

// match is a toolchain of the wanted versions, with the names of its parts that have other hashes.
type match struct {
	chain     toolchain.Toolchain
	differing []string
}

func (m *match) isExact() bool { return m != nil && len(m.differing) == 0 }

func (b *Builder) acceptMatch(ctx context.Context, found *match, want spec.Toolchain, force bool) (toolchain.Toolchain, error) {
	const remedy = "name it with -cuda and -cxx, or give the library's lock with -lock so that a downloaded toolchain is fetched again"
	if found == nil {
		return toolchain.Toolchain{}, fault.Unable("the library was built with CUDA %s and %s, and that toolchain was not found on this machine",
			want.CUDA, want.Compiler).Fix(remedy)
	}
	chain, parts := found.chain, strings.Join(found.differing, ", ")
	if !found.isExact() {
		if !force {
			return toolchain.Toolchain{}, fault.Unable("%s with %s is not the toolchain that built the library: it differs in %s", chain.Toolkit, chain.Compiler, parts).
				Fix("add -force to use it anyway; or, if the right one is elsewhere, " + remedy)
		}
		b.once.Say("warning: this toolchain differs in %s from the one that built the library", parts)
	}
	b.holdToolchain(ctx, chain)
	return chain, nil
}

// matchToolchain returns the nearest toolchain of the wanted versions, or nil.
func matchToolchain(ctx context.Context, m toolchain.Machine, t task, settings spec.Settings) (nearest *match, err error) {
	want := settings.Toolchain
	if !method.Exists(settings.Method) {
		return nil, fault.Unable("the library was built by method %d, which this version of ncclbuild does not have", settings.Method).Fix("use a newer ncclbuild")
	}
	last := m.LastPaths(want)
	toolkits, err := toolkitsToMatch(ctx, m, t.given.CUDA, last)
	if err != nil {
		return nil, err
	}
	for _, toolkit := range toolkits {
		if !toolkit.Version.Equal(want.CUDA.Series()) {
			continue
		}
		runtime, err := m.Runtime(toolkit, toolkits)
		if err != nil {
			continue
		}
		compilers, err := compilersToMatch(m, t.given.CXX, last, toolkit)
		if err != nil {
			return nil, err
		}
		for _, path := range compilers {
			compiler, err := m.ReadCompiler(ctx, path)
			if err != nil || compiler.Name() != want.Compiler {
				continue
			}
			chain := m.Join(ctx, toolkit, runtime, compiler)
			fingerprint, err := method.TakeFingerprint(ctx, m, chain)
			if err != nil {
				return nil, err
			}
			found := &match{chain, differingParts(want, fingerprint)}
			if found.isExact() {
				return found, nil
			}
			if nearest == nil || len(found.differing) < len(nearest.differing) {
				nearest = found
			}
		}
	}
	return nearest, ctx.Err()
}

func differingParts(want spec.Toolchain, have method.Fingerprint) (names []string) {
	for _, part := range want.Parts {
		if part.Name != spec.ClangPart && !slices.Contains(have.Parts, part) { // no program that links NCCL needs that clang
			names = append(names, part.Name)
		}
	}
	return names
}

func toolkitsToMatch(ctx context.Context, m toolchain.Machine, named string, last toolchain.Paths) ([]toolchain.Toolkit, error) {
	if _, isVersion := toolchain.ParseCUDAVersion(named); named != "" && !isVersion {
		toolkit, err := m.ToolkitAt(ctx, named, "-cuda")
		return []toolchain.Toolkit{toolkit}, err
	}
	toolkits, _ := m.Toolkits(ctx, last.NVCC)
	return toolkits, nil
}

func compilersToMatch(m toolchain.Machine, named string, last toolchain.Paths, toolkit toolchain.Toolkit) (paths []string, err error) {
	if named != "" {
		path, err := m.FindCompiler(named, "-cxx")
		return []string{path}, err
	}
	variable := firstSet(m.Env, toolchain.CXXVariables)
	if path, err := m.FindCompiler(variable.Value, variable.By); err == nil {
		paths = append(paths, path)
	}
	paths = append(paths, m.CompilerPaths(toolkit)...)
	if last.CXX != "" {
		paths = append(paths, last.CXX)
	}
	return paths, nil
}

// downloadLocked downloads again those parts of a lock's toolchain that the cache lacks.
func (b *Builder) downloadLocked(ctx context.Context, t task) error {
	for _, locked := range []receipt.Receipt{t.Lock.Toolkit, t.Lock.Compiler} {
		if locked.Empty() {
			continue
		}
		if _, offer := findLockedDownload(b.machine, locked); offer != nil {
			if _, err := b.download(ctx, t, offer.Download); err != nil {
				return err
			}
		}
	}
	return nil
}
