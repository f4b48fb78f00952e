package builder

import (
	"cmp"
	"context"

	"ncclbuild/builder/internal/method"
	"ncclbuild/builder/internal/resolve"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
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
		return nil, fault.Unable("the lock names build method %d, which this ncclbuild lacks", locked.Method).Fix("use a newer ncclbuild")
	}
	if locked.Platform != platform {
		return nil, fault.Unable("the lock is for %s, and this machine is %s", locked.Platform, platform).Fix("write a lock for each platform")
	}
	return &resolve.Lock{File: file, Path: path, Method: m}, nil
}

// Lock writes the lock file for a request, after downloading its toolchain if need be. It holds the artifact's hashes if
// that has been built. The request's own Lock is ignored.
func (b *Builder) Lock(ctx context.Context, request Request, path string) (*Plan, error) {
	request.Lock = ""
	r, err := b.resolve(ctx, request, untilSpec)
	if err == nil && !r.FixesRelease() {
		// A lock that names a release whose source cannot be had would be of no use.
		r, err = b.advance(ctx, r, untilSource)
	}
	if err != nil {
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
	built, found, err := b.find(ctx, r.Spec.Key(), r.store, nil)
	if err != nil {
		return nil, err
	}
	if found {
		lock.Record(built.Manifest)
	} else if old, err := lockfile.Read(path); err == nil && old.Spec.Key() == r.Spec.Key() {
		lock.Library, lock.Files = old.Library, old.Files
	}
	return b.describe(r), files.Write(path, lock.Bytes())
}

// settleLock checks an artifact against a lock's hashes, or adds them to a lock that has none yet.
func (b *Builder) settleLock(lock *resolve.Lock, a artifact.Artifact) error {
	if lock == nil {
		return nil
	}
	if err := lock.Check(a.Manifest); err != nil || lock.Files != "" || !a.Reproducible {
		return err
	}
	file := lock.File
	file.Record(a.Manifest)
	if err := files.Write(files.Real(lock.Path), file.Bytes()); err != nil {
		b.say("could not add the artifact's hashes to the lock: %v", err)
	} else {
		b.say("added the artifact's hashes to %s", lock.Path)
	}
	return nil
}
