package builder

import (
	"cmp"
	"context"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/install"
)

// foresee is Build for a dry run. It refuses what Build would refuse before the compile, and takes an artifact only from the cache.
func (b *Builder) foresee(ctx context.Context, request Request) (f install.Forecast, err error) {
	if request.NoBuild && request.Rebuild {
		return f, errNoBuildAndRebuild
	}
	defer func() {
		if err == nil && f.Where == InStore && len(request.Trust) > 0 {
			b.once.Say("the signature in the store was not checked, since that takes a download")
		}
	}()
	if request.goesByLockedKey() {
		if f, err = b.foreseeLocked(ctx, request); f.Where == Cached || f.Where == InStore || err != nil {
			return f, err
		}
	}
	p, err := b.Plan(ctx, request)
	if err != nil {
		return f, err
	}
	r := *p.from
	if err := b.announce(r); err != nil {
		return f, err
	}
	f = install.Forecast{Where: p.Artifact, Tag: p.Tag}
	if len(p.Missing) > 0 {
		b.once.Say("warning: before the build, %s", p.HowToGetThem)
	}
	switch {
	case r.Spec == nil && f.Where == ToCompile && !request.mayBuild():
		return f, fault.Failed("the cache is empty, and this command may not build").Fix("leave out -nobuild")
	case r.Spec == nil:
		return f, nil
	}
	f.Key = r.Spec.Key()
	if f, err = withCached(ctx, r.task, f); err == nil && f.Where == ToCompile {
		err = b.checkBuildable(ctx, r.task, *r.Spec)
	}
	return f, err
}

// foreseeLocked goes by the key of a lock alone, as findLocked does.
func (b *Builder) foreseeLocked(ctx context.Context, request Request) (f install.Forecast, err error) {
	t, err := b.open(ctx, request)
	if err != nil {
		return f, err
	}
	locked := t.Lock.Spec
	f = install.Forecast{Key: locked.Key(), Tag: cmp.Or(t.Lock.Release, "of the lock")}
	if f.Where, err = t.repo.Locate(ctx, &f.Key); err == nil {
		f, err = withCached(ctx, t, f)
	}
	switch {
	case err != nil:
	case f.Where == ToCompile:
		err = b.checkBuildable(ctx, t, locked)
	case !request.leavesAllToLock() || request.contradictsFallback(locked):
		f.Where = NotKnown // the planner will show any difference from the lock
	case f.Where == InStore:
		_, planned, err := b.ReadLock(request.Lock)
		if err != nil {
			return f, err
		}
		return f, request.check(planned)
	}
	return f, err
}

// withCached opens the artifact of a forecast, if the cache has it whole.
func withCached(ctx context.Context, t task, f install.Forecast) (_ install.Forecast, err error) {
	if f.Where != Cached {
		return f, nil
	}
	var found bool
	switch f.Cached, found, err = t.repo.FindCached(ctx, f.Key); {
	case !found:
		f.Where = ToCompile
	case t.Lock != nil && err == nil:
		err = checkLocked(t.Lock.File, f.Cached.Manifest)
	}
	return f, err
}
