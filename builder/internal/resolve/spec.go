package resolve

import (
	"slices"
	"strings"

	"ncclbuild/builder/internal/method"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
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
func (r resolver) method(s spec.Settings) method.Method {
	if lock := r.request.Lock; lock != nil {
		return lock.Method
	}
	return method.For(s)
}

func (r resolver) spec(c Choices) spec.Spec {
	tree := c.Release.Tree
	if r.hasSource(c.Release) {
		tree = r.facts.source.Digest
	}
	s := spec.Settings{
		Platform:     r.facts.Platform,
		Source:       tree,
		Patches:      r.request.Patches,
		Targets:      c.Targets,
		Only:         r.request.Only,
		Fast:         c.Fast,
		Symbols:      r.request.Symbols,
		PoolFallback: c.PoolFallback,
		Make:         r.request.Make,
		Toolchain:    spec.Identify(c.Toolchain, c.Fingerprint),
	}
	s.Method = r.method(s).Number
	return spec.New(s)
}

func (r resolver) checkLock(s spec.Spec) error {
	lock := r.request.Lock
	if lock == nil || lock.Spec.Key() == s.Key() {
		return nil
	}
	remedy := "install what the lock names, or write the lock again with `ncclbuild lock -lock=" + text.Quote(lock.Path) + "` and this build's options"
	if !slices.Equal(lock.Spec.Settings().Patches, r.request.Patches) {
		remedy = "give the lock's patches with -patch, in their order"
	}
	differences := strings.Join(lock.Spec.Lines().Diff(s.Lines()), "\n")
	return fault.Unable("this build would differ from the lock %s (- locked, + this build):\n%s", lock.Path, differences).Fix("%s", remedy)
}
