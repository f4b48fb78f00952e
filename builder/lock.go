package builder

import (
	"cmp"
	"context"

	"ncclbuild/builder/internal/method"
	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/fault"
)

// asLocked is the reason for every choice that a lock makes.
const asLocked = "as the lock asks"

// readLock reads a lock that this machine can build. With no path it returns nil.
func readLock(path string) (*resolve.Lock, error) {
	if path == "" {
		return nil, nil
	}
	file, err := lockfile.Read(path)
	if err != nil {
		return nil, err
	}
	locked := file.Spec.Settings()
	m, known := method.Find(locked.Method)
	if !known {
		return nil, fault.Unable("the lock names build method %d, which this version of ncclbuild does not have", locked.Method).Fix("use a newer ncclbuild")
	}
	if locked.Platform != platform {
		return nil, fault.Unable("the lock is for %s, and this machine is %s", locked.Platform, platform).Fix("write a lock for each platform")
	}
	return &resolve.Lock{File: file, Path: path, Method: m}, nil
}

// Lock writes the lock file for a request, after downloading its toolchain if need be. It holds the artifact's hashes if
// that has been built. The request's own Lock is ignored. Nothing but an earlier lock is replaced, and the hashes that
// it has for the same key are kept.
func (b *Builder) Lock(ctx context.Context, request Request, path string) (*Plan, error) {
	if err := lockfile.CheckPlace(path); err != nil {
		return nil, err
	}
	request.Lock = ""
	r, err := b.resolve(ctx, request, untilSpec)
	if err == nil && !r.FixesRelease() {
		// A lock that names a release whose source cannot be had would be of no use.
		r, err = b.advance(ctx, r, untilSource)
	}
	if err != nil {
		return nil, err
	}
	if err := b.checkAgainstSource(ctx, r); err != nil {
		return nil, err
	}
	fetched := r.SourceOf(*r.Choices).Release
	toolkit, compiler := downloadedPrefixes(r.Choices.Toolchain)
	lock := lockfile.File{
		Release:  cmp.Or(resolve.Fetches(r.Choices.Release).Tag, fetched.Commit, fetched.Tag),
		Spec:     *r.Spec,
		Toolkit:  b.machine.Receipt(toolkit),
		Compiler: b.machine.Receipt(compiler),
	}
	if old, err := lockfile.Read(path); err == nil && old.Spec.Key() == r.Spec.Key() {
		lock.Library, lock.Files = old.Library, old.Files
	}
	built, found, err := b.find(ctx, r.Spec.Key(), r.task, &resolve.Lock{File: lock})
	if found && err == nil {
		err = checkLocked(lock, built.Manifest)
	}
	switch {
	case err != nil:
		return nil, err
	case found && built.Reproducible:
		lock.Record(built.Manifest)
	case found:
		b.say("warning: the artifact's hashes are left out of the lock, since it is not reproducible: %s", built.Reason)
	}
	return b.describe(r), lock.Write(path)
}

// checkLocked checks an artifact against a lock. The lock's hashes leave out the manifest, which is therefore checked
// against what they do cover.
func checkLocked(lock lockfile.File, m artifact.Manifest) error {
	if err := lock.Check(m); err != nil {
		return err
	}
	if err := method.CheckManifest(m); err != nil {
		return fault.Failed("the artifact's %s has been edited: %w", artifact.ManifestFile, err).
			Fix("do not use it: remove it from the cache and the store, and build it again")
	}
	return nil
}

// settleLock checks an artifact against a lock's hashes, or adds them to a lock that has none yet.
func (b *Builder) settleLock(lock *resolve.Lock, a artifact.Artifact) error {
	if lock == nil {
		return nil
	}
	if err := checkLocked(lock.File, a.Manifest); err != nil || lock.Files != "" || !a.Reproducible {
		return err
	}
	file := lock.File
	file.Record(a.Manifest)
	if err := file.Write(lock.Path); err != nil {
		b.say("could not add the artifact's hashes to the lock: %v", err)
	} else {
		b.say("added the artifact's hashes to %s", lock.Path)
	}
	return nil
}
