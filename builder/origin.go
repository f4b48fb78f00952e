package builder

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/origin"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
)

// completed adds to an artifact's origin what the catalog and the task know. A pinned release is named by upstream's
// address and commit wherever its files were fetched, since their hash shows that they are the same.
func (b *Builder) completed(t task, a artifact.Artifact) artifact.Artifact {
	settings := spec.Decode(a.Inputs).Settings()
	if release, pinned := b.machine.Catalog.ByTree(settings.Source); pinned {
		a.Origin.URL, a.Origin.Commit = recipes.Upstream, release.Commit
	}
	if len(a.Origin.PatchNames) == 0 && slices.Equal(t.Patches, settings.Patches) {
		for _, patch := range t.patches {
			a.Origin.PatchNames = append(a.Origin.PatchNames, filepath.Base(patch.Path))
		}
	}
	return a
}

// recordOrigin writes the provenance and the bill of materials of an artifact into the cache, in place of any that are
// there.
func (b *Builder) recordOrigin(ctx context.Context, a artifact.Artifact) error {
	dir := b.lease.Hold(ctx, cache.Origins, string(a.Key))
	if origin.Says(dir, a.Origin) && origin.ManifestHash(dir) == origin.ManifestHash(a.Dir) {
		return nil
	}
	staged, err := b.lease.Stage(ctx, cache.Origins)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	if err := errors.Join(origin.Write(staged, a), files.Discard(dir)); err != nil {
		return err
	}
	return files.Publish(staged, dir)
}

// withOrigin adds the recorded origin to an artifact from the cache, and returns the folder of its documents. That is
// "" if they are missing and the cache is read-only.
func (b *Builder) withOrigin(ctx context.Context, t task, a artifact.Artifact) (_ artifact.Artifact, dir string) {
	dir = b.lease.Hold(ctx, cache.Origins, string(a.Key))
	a.Origin, _ = origin.Read(dir, a.Manifest)
	if a = b.completed(t, a); b.recordOrigin(ctx, a) != nil {
		return a, ""
	}
	return a, dir
}

// storedOrigin returns what a store says of an artifact's origin. Stores that the first release filled say nothing.
func (b *Builder) storedOrigin(ctx context.Context, shared *store.Store, m artifact.Manifest) (found artifact.Origin) {
	dir, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return found
	}
	defer os.RemoveAll(dir)
	if err = shared.Get(ctx, store.OriginName(m.Key), dir, origin.Limits); err == nil {
		found, err = origin.Read(dir, m)
	}
	if err != nil && !errors.Is(err, store.ErrAbsent) {
		b.say("warning: ignoring the provenance file that the store has for this artifact: %v", err)
	}
	return found
}
