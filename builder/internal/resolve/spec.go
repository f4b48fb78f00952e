package resolve

import (
	"slices"
	"strings"

	"ncclbuild/builder/internal/method"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
)

// poolFallback reports whether the fallback for GPUs without memory pools is linked in.
func (r resolver) poolFallback(release recipes.Release, setup recipes.Setup) bool {
	if lock := r.request.Lock; lock != nil {
		return lock.Spec.Settings().PoolFallback
	}
	return r.catalog.NeedsPoolFallback(release, setup)
}

// method returns the build method that the lock names, or else the one that the build needs.
func (r resolver) method(poolFallback bool) method.Method {
	if lock := r.request.Lock; lock != nil {
		return lock.Method
	}
	return method.For(poolFallback)
}

func (r resolver) spec(c Choices) spec.Spec {
	tree := c.Release.Tree
	if r.hasSource(c.Release) {
		tree = r.facts.source.Digest
	}
	return spec.New(spec.Settings{
		Method:       r.method(c.PoolFallback).Number,
		Platform:     r.facts.Platform,
		Source:       tree,
		Patches:      r.request.Patches,
		Targets:      c.Targets,
		Only:         r.request.Only,
		Fast:         c.Fast,
		Symbols:      r.request.Symbols,
		PoolFallback: c.PoolFallback,
		Toolchain:    spec.Identify(c.Toolchain, c.Fingerprint),
	})
}

func (r resolver) checkLock(s spec.Spec) error {
	lock := r.request.Lock
	if lock == nil || lock.Spec.Key() == s.Key() {
		return nil
	}
	remedy := "install what the lock names, or write it again with `ncclbuild lock`"
	if !slices.Equal(lock.Spec.Settings().Patches, r.request.Patches) {
		remedy = "give the lock's patches with -patch, in their order"
	}
	differences := strings.Join(lock.Spec.Lines().Diff(s.Lines()), "\n")
	return fault.Unable("this build (+) would differ from the lock %s (-):\n%s", lock.Path, differences).Fix("%s", remedy)
}
