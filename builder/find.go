package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/origin"
	"ncclbuild/internal/artifact/signing"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/cache"
)

// openShared reads what a request says of sharing: its lock, its keys and its store.
func (b *Builder) openShared(ctx context.Context, r Request) (t task, err error) {
	t.given = r
	if t.Lock, err = readLock(r.Lock); err != nil {
		return t, err
	}
	if t.keys, err = b.keys(ctx, r); err != nil {
		return t, err
	}
	if err := b.checkCachedToolchains(t.keys); err != nil || r.Store == "" {
		return t, err
	}
	if r.Offline && strings.Contains(r.Store, "://") {
		return t, store.ErrOffline
	}
	if t.store, err = store.Open(r.Store); err == nil {
		// Someone who can sign makes their own copy, and then signs the store's if it is the same.
		t.store.Keys, t.store.PassesOver = t.keys, r.Rebuild || t.keys.Secret != nil
	}
	return t, err
}

// find looks for an artifact in the cache and then in the task's store. The lock may be nil.
func (b *Builder) find(ctx context.Context, key files.Digest, t task, lock *resolve.Lock) (artifact.Artifact, bool, error) {
	a, found, err := b.findCached(ctx, key, t.keys)
	if found || err != nil || t.store == nil {
		return a, found, err
	}
	a, err = b.take(ctx, key, t, lock)
	if errors.Is(err, store.ErrAbsent) {
		b.sayWhyAbsent(err)
		return a, false, nil
	}
	return a, err == nil, err
}

func (b *Builder) sayWhyAbsent(err error) {
	if why, isPassedOver := errors.AsType[store.PassedOver](err); isPassedOver {
		b.say("%s", why)
	}
}

func openArtifact(dir string, key files.Digest) (artifact.Artifact, error) {
	a, err := artifact.Open(dir)
	if err == nil && a.Key != key {
		err = fmt.Errorf("it has the key %s", a.Key.Short())
	}
	return a, err
}

// isCached reports whether the cache has an artifact that the keys accept, without checking its files.
func (b *Builder) isCached(key files.Digest, keys signing.Keys) bool {
	dir := b.machine.Home.Path(cache.Artifacts, string(key))
	return origin.VoucherOf(b.machine.Home, dir).Satisfies(keys) && files.IsDir(dir)
}

func (b *Builder) findCached(ctx context.Context, key files.Digest, keys signing.Keys) (artifact.Artifact, bool, error) {
	dir := b.lease.Hold(ctx, cache.Artifacts, string(key))
	if !files.Exists(dir) {
		return artifact.Artifact{}, false, nil
	}
	a, err := openArtifact(dir, key)
	switch {
	case files.Unreadable(err):
		return a, false, fault.Failed("the artifact %s in the cache cannot be read: %w", key.Short(), err).
			Fix("have its owner run `chmod -R a+rX %s`, or set NCCLBUILD_HOME to a cache of your own", text.Quote(dir))
	case err != nil:
		b.say("dropping the damaged artifact %s from the cache: %v", key.Short(), err)
		return artifact.Artifact{}, false, files.Discard(dir)
	case !b.isCached(key, keys):
		b.say("not using the cache's copy of %s, because nothing shows that it was built here or signed by a trusted key", key.Short())
		return artifact.Artifact{}, false, nil
	}
	return a, true, nil
}

// take copies an artifact from the store into the cache.
func (b *Builder) take(ctx context.Context, key files.Digest, t task, lock *resolve.Lock) (artifact.Artifact, error) {
	staged, err := b.lease.Stage(ctx, cache.Artifacts)
	if err != nil {
		return artifact.Artifact{}, err
	}
	defer os.RemoveAll(staged)
	signer, err := t.store.GetSigned(ctx, store.ArtifactName(key), staged, artifact.Limits)
	if err != nil {
		return artifact.Artifact{}, err
	}
	a, err := openArtifact(staged, key)
	if err != nil {
		return a, fault.Failed("%s in the store %s is damaged: %w", store.ArtifactName(key), t.store, err).Fix("remove it from the store, and build it again")
	}
	if lock != nil {
		if err := checkLocked(lock.File, a.Manifest); err != nil {
			return a, fmt.Errorf("the store %s: %w", t.store, err)
		}
	}
	a.Origin = b.storedOrigin(ctx, t.store, a.Manifest)
	if signer == nil {
		b.say("took %s from the store", key.Short())
		return b.keep(ctx, t, a, "")
	}
	b.say("took %s from the store, signed by the trusted key %s", key.Short(), signer.ID())
	return b.keep(ctx, t, a, origin.SignedBy(*signer))
}

// keep moves a staged artifact into the cache, with its origin and its voucher, which may be empty.
func (b *Builder) keep(ctx context.Context, t task, a artifact.Artifact, voucher origin.Voucher) (artifact.Artifact, error) {
	staged, dir := a.Dir, b.machine.Home.Path(cache.Artifacts, string(a.Key))
	if err := b.recordOrigin(ctx, b.completed(t, a)); err != nil {
		b.say("warning: cannot keep the artifact's provenance in the cache: %v", err)
	}
	origin.Vouch(b.machine.Home, staged, voucher) // an empty one too, since the provenance has just been replaced
	sum := origin.ManifestHash(staged)
	if there := origin.ManifestHash(dir); t.keys.Checks() && there != "" && there != sum {
		if err := files.Discard(dir); err != nil { // the copy that was not believed
			return a, err
		}
	}
	a.Dir = dir
	err := files.Publish(staged, dir)
	if err == nil && t.keys.Checks() && origin.ManifestHash(dir) != sum {
		err = fault.Failed("another command has just put other files into the cache as %s", a.Key.Short()).Fix("run this command again")
	}
	return a, err
}
