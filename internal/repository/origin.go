package repository

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/provenance"
	"ncclbuild/internal/repository/store"
	"ncclbuild/internal/system/cache"
)

// OriginFunc returns an artifact's origin as one command knows it, given what is recorded. Many sources and patch files have one
// key, and what an earlier command said of its own must not be passed on for this one's.
type OriginFunc func(artifact.Artifact) artifact.Origin

func (f OriginFunc) apply(a artifact.Artifact) artifact.Artifact {
	if f != nil {
		a.Origin = f(a)
	}
	return a
}

// recordOrigin writes the provenance and the bill of materials of an artifact into the cache, in place of any that are
// there.
func (r *Repository) recordOrigin(ctx context.Context, a artifact.Artifact) error {
	dir := r.Lease.Hold(ctx, cache.Origins, string(a.Key))
	if provenance.Says(dir, a.Origin) && artifact.ManifestHash(dir) == artifact.ManifestHash(a.Dir) {
		return nil
	}
	staged, err := r.Lease.Stage(ctx, cache.Origins)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	dir = filepath.Join(filepath.Dir(staged), string(a.Key))
	if err := errors.Join(provenance.Write(staged, a), files.Discard(dir)); err != nil {
		return err
	}
	return files.Publish(staged, dir)
}

// WithOrigin adds the recorded origin to an artifact from the cache, and returns the folder of its documents. That is
// "" if they cannot be written.
func (r *Repository) WithOrigin(ctx context.Context, a artifact.Artifact, origin OriginFunc) (_ artifact.Artifact, dir string) {
	a.Origin, _ = provenance.Read(r.Lease.Hold(ctx, cache.Origins, string(a.Key)), a.Manifest)
	if a = origin.apply(a); r.recordOrigin(ctx, a) != nil {
		return a, ""
	}
	return a, r.Lease.Hold(ctx, cache.Origins, string(a.Key))
}

// storedOrigin returns what the store says of an artifact's origin, which may be nothing.
func (r *Repository) storedOrigin(ctx context.Context, m artifact.Manifest) (found artifact.Origin) {
	err := r.inScratch(ctx, func(dir string) (err error) {
		if err = r.store.Get(ctx, store.OriginName(m.Key), dir, provenance.Limits); err == nil {
			found, err = provenance.Read(dir, m)
		}
		return err
	})
	if err != nil && !errors.Is(err, store.ErrAbsent) {
		r.notes.Say("warning: ignoring the provenance file that the store has for this artifact: %v", err)
	}
	return found
}
