package builder

import (
	"context"
	"errors"
	"os"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/system/cache"
)

// publish puts an artifact in the task's store, after the folder of its documents, which may be "".
func (b *Builder) publish(ctx context.Context, t task, a artifact.Artifact, documents string) error {
	if t.store == nil {
		return nil
	}
	if a.Partial() && !t.given.Partial {
		b.say("not publishing a library built with -only; -partial allows it")
		return nil
	}
	name := store.ArtifactName(a.Key)
	if has, err := t.store.Has(ctx, name); err != nil || has && t.keys.Secret == nil {
		return err
	}
	var err error
	if documents != "" {
		err = b.put(ctx, t.store, store.OriginName(a.Key), documents)
	}
	if errors.Is(err, store.ErrDiffers) {
		b.say("warning: the store keeps its earlier record of how this library was built, and this run did not sign that record. The library itself is not affected")
		err = nil
	}
	if err == nil {
		err = b.put(ctx, t.store, name, a.Dir)
	}
	if errors.Is(err, store.ErrReadOnly) {
		b.say("not publishing: %v", err)
		return nil
	}
	return err
}

func (b *Builder) put(ctx context.Context, shared *store.Store, name store.Name, dir string) error {
	scratch, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	change, err := shared.Put(ctx, name, dir, scratch)
	switch {
	case change == store.Unchanged || name.Kind() == store.Origin:
	case shared.Keys.Secret == nil:
		b.say("published %s in %s", name.Short(), shared)
	default:
		b.say("%s %s in %s, using the signing key %s", change, name.Short(), shared, shared.Keys.Secret.Public().ID())
	}
	return err
}

var errNoStore error = fault.Usage("no store was given").Fix("add -store=FOLDER or -store=oci://HOST/REPOSITORY")

// PublishInputs puts the source and the downloaded toolchain of a request in its store, so that a machine with no
// network can build it from a lock.
func (b *Builder) PublishInputs(ctx context.Context, request Request) error {
	if request.Store == "" {
		return errNoStore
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
	if err := refuseSecretKeys(tree); err != nil {
		return err
	}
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
