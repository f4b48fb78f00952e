package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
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
func (b *Builder) find(ctx context.Context, key files.Digest, shared *store.Store, lock *lockfile.File) (artifact.Artifact, bool, error) {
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
		if err := lock.Check(a.Manifest); err != nil {
			return a, false, fmt.Errorf("the store %s: %w", shared, err)
		}
	}
	b.say("took %s from the store", key.Short())
	a.Dir = dir
	return a, true, files.Publish(staged, dir)
}

func (b *Builder) publish(ctx context.Context, p *Plan, a artifact.Artifact) error {
	if p.store == nil {
		return nil
	}
	if a.Partial() && !p.request.Partial {
		b.say("not publishing a library built with -only; -partial allows it")
		return nil
	}
	err := b.put(ctx, p.store, store.ArtifactName(a.Key), a.Dir)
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

// Stock publishes the source and the provided toolchain of a request in its store, so that a machine with no
// network can build it from a lock.
func (b *Builder) Stock(ctx context.Context, request Request) error {
	p, err := b.readRequest(ctx, request)
	if err != nil {
		return err
	}
	if p.store == nil {
		return fault.Usage("no store is named").Fix("give -store")
	}
	if err := b.resolve(ctx, p); err != nil {
		return err
	}
	if err := b.getSource(ctx, p); err != nil {
		return err
	}
	// A copy, because a folder of the user's holds more than its source.
	clean, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return err
	}
	defer os.RemoveAll(clean)
	if err := p.tree.CopyTo(clean); err != nil {
		return err
	}
	if err := b.put(ctx, p.store, store.SourceName(p.tree.Digest), clean); err != nil || !p.chain.Toolkit.Provided {
		return err
	}
	return b.put(ctx, p.store, store.ToolchainName(toolchain.ExactOrder(p.chain.Toolkit.Packages()).Name()), p.chain.Toolkit.Root)
}

var toolchainLimits = archive.Limits{Bytes: 16 << 30, Entries: 500000}

// trustsStore reports whether a toolchain may come from the store. It is run before it can be checked, and a lock with
// the artifact's hashes promises that nothing of the store's need be trusted.
func (p *Plan) trustsStore() bool { return p.store != nil && (p.lock == nil || p.lock.Files == "") }

// provide gets an order into the cache, from the store if that has it, and returns its prefix.
func (b *Builder) provide(ctx context.Context, p *Plan, order toolchain.Order) (string, error) {
	prefix := b.lease.Hold(ctx, cache.Toolchains, order.Name())
	if _, there := b.machine.Provided(order); there {
		return prefix, nil
	}
	if p.trustsStore() && !files.Exists(prefix) {
		staged, err := b.lease.Stage(ctx, cache.Toolchains)
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(staged)
		if err := p.store.Get(ctx, store.ToolchainName(order.Name()), staged, toolchainLimits); err == nil {
			b.say("took the toolchain from the store")
			return prefix, files.Publish(staged, prefix)
		} else if !errors.Is(err, store.ErrAbsent) {
			return "", err
		}
	}
	if p.request.Offline {
		return "", fault.Unable("%s is needed, and -offline forbids fetching it", order).Fix("install it, or run once without -offline")
	}
	return b.machine.Provide(ctx, order, b.notes)
}
