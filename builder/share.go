package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
)

func openStore(request Request) (*store.Store, error) {
	if request.Store == "" {
		return nil, nil
	}
	if request.Offline && strings.Contains(request.Store, "://") {
		return nil, fault.Usage("-offline forbids a store that is a registry").Fix("leave out one of the two, or use a folder as the store")
	}
	return store.Open(request.Store)
}

// find looks for an artifact in the cache and then in the store, which may be nil, as may the lock.
func (b *Builder) find(ctx context.Context, key files.Digest, shared *store.Store, lock *resolve.Lock) (artifact.Artifact, bool, error) {
	open := func(dir string) (artifact.Artifact, error) {
		a, err := artifact.Open(dir)
		if err == nil && a.Key != key {
			err = fmt.Errorf("it has the key %s", a.Key.Short())
		}
		return a, err
	}
	dir := b.lease.Hold(ctx, cache.Artifacts, string(key))
	if files.Exists(dir) {
		a, err := open(dir)
		if err == nil {
			return a, true, nil
		}
		if files.Unreadable(err) {
			return a, false, fault.Failed("the artifact %s in the cache cannot be read: %w", key.Short(), err).
				Fix("make %s readable for this user, or set NCCLBUILD_HOME to a cache of your own", dir)
		}
		b.say("dropping the damaged artifact %s from the cache: %v", key.Short(), err)
		if err := files.Discard(dir); err != nil {
			return artifact.Artifact{}, false, err
		}
	}
	if shared == nil {
		return artifact.Artifact{}, false, nil
	}
	staged, err := b.lease.Stage(ctx, cache.Artifacts)
	if err != nil {
		return artifact.Artifact{}, false, err
	}
	defer os.RemoveAll(staged)
	if err := shared.Get(ctx, store.ArtifactName(key), staged, artifact.Limits); errors.Is(err, store.ErrAbsent) {
		return artifact.Artifact{}, false, nil
	} else if err != nil {
		return artifact.Artifact{}, false, err
	}
	a, err := open(staged)
	if err != nil {
		return a, false, fault.Failed("%s in the store %s is damaged: %w", store.ArtifactName(key), shared, err).Fix("remove it from the store, and build it again")
	}
	if lock != nil {
		if err := checkLocked(lock.File, a.Manifest); err != nil {
			return a, false, fmt.Errorf("the store %s: %w", shared, err)
		}
	}
	b.say("took %s from the store", key.Short())
	a.Dir = dir
	return a, true, files.Publish(staged, dir)
}

func (b *Builder) publish(ctx context.Context, t task, a artifact.Artifact) error {
	if t.store == nil {
		return nil
	}
	if a.Partial() && !t.given.Partial {
		b.say("not publishing a library built with -only; -partial allows it")
		return nil
	}
	err := b.put(ctx, t.store, store.ArtifactName(a.Key), a.Dir)
	if errors.Is(err, store.ErrReadOnly) {
		b.say("not publishing: %v", err)
		return nil
	}
	return err
}

func (b *Builder) put(ctx context.Context, shared *store.Store, name store.Name, dir string) error {
	scratch, err := b.machine.Home.Make(cache.Work)
	if err != nil {
		return err
	}
	published, err := shared.Put(ctx, name, dir, scratch)
	if published {
		b.say("published %.24s in %s", name, shared)
	}
	return err
}

// PublishInputs puts the source and the downloaded toolchain of a request in its store, so that a machine with no
// network can build it from a lock.
func (b *Builder) PublishInputs(ctx context.Context, request Request) error {
	if request.Store == "" {
		return fault.Usage("no store is named").Fix("give -store")
	}
	r, err := b.resolve(ctx, request, untilSource)
	if err != nil {
		return err
	}
	// A copy, because a folder of the user's holds more than its source.
	copied, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return err
	}
	defer os.RemoveAll(copied)
	tree := r.facts.Source()
	if err := tree.CopyTo(copied); err != nil {
		return err
	}
	if err := b.put(ctx, r.store, store.SourceName(tree.Digest), copied); err != nil {
		return err
	}
	toolkit, compiler := downloadedPrefixes(r.Choices.Toolchain)
	return errors.Join(b.publishDownload(ctx, r.store, toolkit), b.publishDownload(ctx, r.store, compiler))
}

// publishDownload puts a prefix in the store, under the name by which a lock will ask for it.
func (b *Builder) publishDownload(ctx context.Context, shared *store.Store, prefix string) error {
	receipt := b.machine.Receipt(prefix)
	if receipt.Empty() {
		return nil
	}
	d, err := receipt.Download()
	if err != nil {
		return err
	}
	return b.put(ctx, shared, store.ToolchainName(d.Name()), prefix)
}

// Stock is the earlier name of PublishInputs.
func (b *Builder) Stock(ctx context.Context, request Request) error {
	return b.PublishInputs(ctx, request)
}
