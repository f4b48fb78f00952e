package repository

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/store"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// Terms say on what conditions an artifact is published.
type Terms struct {
	// Required is set if it is a failure unless other machines can then take the artifact. Only then is a missing store made.
	Required bool
	// Partial lets an artifact with few kernels be published.
	Partial bool
	// SignedLater lets an unsigned artifact be published although keys are trusted, for another machine to sign.
	SignedLater bool
	// Quiet is for a temporary store, which means nothing to the user.
	Quiet bool
}

// Publish puts an artifact in the store, if there is one, after the folder of its documents, which may be "".
func (r *Repository) Publish(ctx context.Context, a artifact.Artifact, documents string, terms Terms) error {
	if r.store == nil {
		return nil
	}
	err := r.add(ctx, a, documents, terms)
	if !terms.Required {
		if err != nil && ctx.Err() == nil {
			r.notes.Say("warning: not publishing: %v", err)
		}
		return ctx.Err()
	}
	if err != nil || terms.SignedLater || r.taken == a.Key {
		return err
	}
	return r.checkStored(ctx, a)
}

// CheckCanPublish refuses before a compile what Publish would refuse after it.
func (r *Repository) CheckCanPublish(s spec.Spec, terms Terms) error {
	if !terms.Required {
		return nil
	}
	return cmp.Or(terms.refusePartial(s), r.store.CheckWritable())
}

func (r *Repository) add(ctx context.Context, a artifact.Artifact, documents string, terms Terms) error {
	name := store.ArtifactName(a.Key)
	has, err := r.store.Has(ctx, name)
	switch {
	case err != nil:
		return err
	case has && r.keys.Secret == nil:
		r.store.MarkUsed(name)
		return r.checkPublishable(a)
	case r.wouldLackSignature(terms):
		return fault.Failed("the store %s lacks %s, and machines that have -trust would refuse an unsigned copy", r.store, name.Short()).
			Fix("add -sign=KEY to publish it, or -rebuild to have it only on this machine")
	case !terms.Required && !has && !warrantOf(r.machine.Home, a.Dir).isOwn():
		return nil // it may have been withdrawn from this very store
	case !terms.Required:
		err = r.store.CheckPresent(ctx) // the place of a store that is not mounted must stay empty
	}
	if err := cmp.Or(err, terms.refusePartial(a.Spec), r.checkPublishable(a)); err != nil {
		return err
	}
	if documents != "" {
		err = r.put(ctx, store.OriginName(a.Key), documents)
	}
	if errors.Is(err, store.ErrDiffers) {
		r.notes.Say("warning: the store keeps its earlier record of how this library was built, and this run did not sign that record. The library itself is not affected")
	} else if err != nil {
		return err
	}
	if terms.Quiet {
		_, err := r.putQuietly(ctx, name, a.Dir)
		return err
	}
	return r.put(ctx, name, a.Dir)
}

// wouldLackSignature reports whether the keys would refuse what was published now.
func (r *Repository) wouldLackSignature(terms Terms) bool {
	return r.keys.Checks() && r.keys.Secret == nil && !terms.SignedLater
}

func (t Terms) refusePartial(s spec.Spec) error {
	if s.Settings().Only == "" || t.Partial {
		return nil
	}
	return fault.Usage("a library built with -only lacks some kernels, so it is not put in the store").
		Fix("write -store= to build it only for this machine, or add -partial to publish it anyway")
}

// checkStored takes an artifact from the store as another machine would, and compares it with ours.
func (r *Repository) checkStored(ctx context.Context, a artifact.Artifact) error {
	return r.inScratch(ctx, func(scratch string) error {
		return r.store.Check(ctx, store.ArtifactName(a.Key), scratch, func(dir string) bool {
			stored, err := openArtifact(dir, a.Key)
			return err == nil && (!a.Reproducible || stored.Files.Digest() == a.Files.Digest())
		})
	})
}

func (r *Repository) putQuietly(ctx context.Context, name store.Name, dir string) (change store.Change, err error) {
	err = r.inScratch(ctx, func(scratch string) error {
		change, err = r.store.Put(ctx, name, dir, scratch)
		return err
	})
	return change, err
}

func (r *Repository) put(ctx context.Context, name store.Name, dir string) error {
	change, err := r.putQuietly(ctx, name, dir)
	switch {
	case change == store.Unchanged || name.Kind() == store.Origin || name.Kind() == store.Objects:
	case r.keys.Secret == nil:
		r.notes.Say("published %s in %s", name.Short(), r.store)
	default:
		r.notes.Say("%s %s in %s, using the signing key %s", change, name.Short(), r.store, r.keys.Secret.Public().ID())
	}
	return err
}

// PublishSource puts a folder that holds only a source tree in the store.
func (r *Repository) PublishSource(ctx context.Context, tree files.Digest, dir string) error {
	return r.put(ctx, store.SourceName(tree), dir)
}

// PublishToolchain puts those parts of a toolchain that were downloaded in the store, under the names by which a lock asks for them.
func (r *Repository) PublishToolchain(ctx context.Context, chain toolchain.Toolchain) error {
	toolkit, compiler := chain.Prefixes()
	for _, prefix := range []string{toolkit, compiler} {
		receipt := r.machine.Receipt(prefix)
		if receipt.Empty() {
			continue
		}
		d, err := toolchain.DownloadOf(receipt)
		if err = cmp.Or(err, toolchain.RemoveLogins(prefix)); err == nil {
			err = r.put(ctx, store.ToolchainName(d.Name()), prefix)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func toolchainName(d toolchain.Download) store.Name {
	return store.ToolchainName(cmp.Or(d.Exact().Name(), d.Name()))
}

// HasToolchain reports whether a download can come from the store.
func (r *Repository) HasToolchain(ctx context.Context, d toolchain.Download) bool {
	has, _ := r.store.Has(ctx, toolchainName(d))
	return has
}

// TakeToolchain copies a download from the store to its prefix in the cache, and marks it with its signer. It reports whether the
// store has it.
func (r *Repository) TakeToolchain(ctx context.Context, d toolchain.Download, prefix string) (bool, error) {
	staged, err := r.Lease.Stage(ctx, cache.Toolchains)
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(staged)
	signer, err := r.store.GetSigned(ctx, toolchainName(d), staged, store.Limits)
	if r.sayWhyAbsent(err); errors.Is(err, store.ErrAbsent) {
		return false, nil
	}
	var key string
	if signer != nil {
		key = signer.String()
	}
	if err == nil {
		err = files.Write(filepath.Join(staged, store.TakenFile), []byte(key))
	}
	if err != nil {
		return false, err
	}
	r.notes.Say("took the toolchain from the store")
	return true, files.Publish(staged, prefix)
}
