package builder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/origin"
	"ncclbuild/internal/artifact/signing"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// keys reads the keys that a request names. A secret key is opened only once, since that takes a password and seconds.
func (b *Builder) keys(ctx context.Context, r Request) (keys signing.Keys, err error) {
	for _, value := range r.Trust {
		found, err := signing.ReadPublic(value)
		if err != nil {
			return keys, err
		}
		keys.Trusted = append(keys.Trusted, found...)
	}
	if r.Sign != "" && b.secrets[r.Sign] == nil {
		b.secrets[r.Sign], err = signing.ReadSecret(r.Sign, func() (string, error) {
			if b.password != "" {
				return b.password, nil
			}
			return signing.AskPassword(ctx, r.Sign)
		})
	}
	keys.Secret = b.secrets[r.Sign]
	return keys, err
}

// AcceptedKeys returns the public keys whose signatures count for a request: those of Trust, and that of Sign.
func (b *Builder) AcceptedKeys(ctx context.Context, request Request) (accepted []string, err error) {
	keys, err := b.keys(ctx, request)
	for _, key := range keys.Accepted() {
		accepted = append(accepted, key.String())
	}
	return accepted, err
}

// SignFile signs an export of the artifact that has a key, and returns the path of the signature.
func (b *Builder) SignFile(ctx context.Context, request Request, path string, key recipes.Digest) (string, error) {
	keys, err := b.keys(ctx, request)
	if err != nil {
		return "", err
	}
	if keys.Secret == nil {
		return "", errNoSecretKey
	}
	return keys.Secret.SignFile(path, "export of "+string(store.ArtifactName(key)))
}

var errNoSecretKey error = fault.Usage("no secret key was given").Fix("add -sign=FILE, with the secret key that `minisign -G` wrote")

// SignPublished signs an artifact that another machine has built and put in the request's store, so that the secret key
// need not go there. It signs nothing but the files that the other machine's result describes.
func (b *Builder) SignPublished(ctx context.Context, request Request, built Result) error {
	t, err := b.openShared(ctx, request)
	switch {
	case err != nil:
		return err
	case t.store == nil:
		return errNoStore
	case t.keys.Secret == nil:
		return errNoSecretKey
	}
	scratch, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	_, err = t.store.Sign(ctx, store.OriginName(built.Key), scratch, func(dir string) (bool, error) {
		return origin.ManifestHash(dir) == built.ManifestSHA256 && origin.Says(dir, built.Origin), nil
	})
	if err != nil {
		b.say("warning: the artifact's provenance could not be signed: %v", err)
	}
	_, err = t.store.Sign(ctx, store.ArtifactName(built.Key), scratch, func(dir string) (bool, error) {
		a, err := artifact.Open(dir)
		return a.Key == built.Key && origin.ManifestHash(dir) == built.ManifestSHA256, err
	})
	return err
}

// TrustedCopy checks the signature beside a file against the request's Trust, and returns a copy that cannot be swapped
// afterwards. The copy lasts until Close. With no Trust it returns the path as it is.
func (b *Builder) TrustedCopy(ctx context.Context, request Request, path string) (string, error) {
	if len(request.Trust) == 0 {
		return path, nil
	}
	keys, err := b.keys(ctx, Request{Trust: request.Trust})
	if err != nil {
		return "", err
	}
	dir, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return "", err
	}
	b.scratch = append(b.scratch, dir)
	copied := filepath.Join(dir, filepath.Base(files.Real(path)))
	key, err := keys.CopyVerified(path, copied, artifact.Limits.Bytes)
	if err == nil {
		b.say("%s is signed by the trusted key %s", path, key.ID())
	}
	return copied, err
}

func markFromStore(prefix string, signer *signing.PublicKey) error {
	var key string
	if signer != nil {
		key = signer.String()
	}
	return files.Write(filepath.Join(prefix, store.TakenFile), []byte(key))
}

// checkCachedToolchains refuses a cache into which an earlier command took a toolchain that these keys would not accept.
// The search for toolkits runs every nvcc in the cache, so this has to come before it.
func (b *Builder) checkCachedToolchains(keys signing.Keys) error {
	if !keys.Checks() {
		return nil
	}
	for _, prefix := range files.Glob(b.machine.Home.Path(cache.Toolchains), "[^.]*") {
		signer, err := os.ReadFile(filepath.Join(prefix, store.TakenFile))
		if errors.Is(err, fs.ErrNotExist) || !files.IsDir(prefix) || keys.Accepts(string(signer)) {
			continue
		}
		return fault.Failed("a toolchain in the cache came from a store, and its signature was not checked against a trusted key: %s", prefix).
			Fix("empty the cache, since that toolchain may have been run, and then try again: ncclbuild clean -size=0")
	}
	return nil
}

// voucherFor returns the voucher of what a toolchain has just built. That is only as good as the toolchain.
func voucherFor(chain toolchain.Toolchain) origin.Voucher {
	toolkit, compiler := downloadedPrefixes(chain)
	for _, prefix := range []string{toolkit, compiler} {
		if signer, err := os.ReadFile(filepath.Join(prefix, store.TakenFile)); prefix != "" && err == nil && len(signer) == 0 {
			return ""
		}
	}
	return origin.BuiltHere
}

// refuseSecretKeys keeps a key that lies in a source folder from being published with it.
func refuseSecretKeys(tree *source.Tree) error {
	const largestKey = 1 << 10
	for _, e := range tree.Files {
		path := filepath.Join(tree.Dir, e.Path)
		if data, err := text.ReadLimited(path, largestKey); err == nil && secret.HoldsKey(text.Decode(data)) {
			return fault.Usage("the source would be published in the store, and it holds a secret key: %s", path).Fix("move the key out of the source's folder")
		}
	}
	return nil
}
