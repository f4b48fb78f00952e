package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"ncclbuild/internal/artifact/signing"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
)

// Get unpacks a thing into an empty folder, once its hash is checked, and its signature if the store's Keys ask for that.
func (s *Store) Get(ctx context.Context, name Name, dir string, limits archive.Limits) error {
	_, err := s.GetSigned(ctx, name, dir, limits)
	return err
}

// GetSigned is Get that also returns the key whose signature was checked, or nil.
func (s *Store) GetSigned(ctx context.Context, name Name, dir string, limits archive.Limits) (signer *signing.PublicKey, err error) {
	err = withTemp(dir, func(temp *os.File) error {
		b, err := s.fetch(ctx, name, temp, limits)
		if err != nil {
			return err
		}
		if s.Keys.Checks() {
			key, err := s.verify(ctx, s.Keys, name, b, temp)
			if err != nil {
				return err
			}
			signer = &key
		}
		return archive.Unpack(b.in(temp), dir, limits)
	})
	if errors.Is(err, signing.ErrUntrusted) && s.PassesOver {
		return nil, PassedOver(fmt.Sprintf("not taking %s from the store, because %v", name.Short(), err))
	}
	return signer, s.explain("read", name, err)
}

func (s *Store) verify(ctx context.Context, keys signing.Keys, name Name, b blob, content *os.File) (signing.PublicKey, error) {
	signatures, err := s.signatures(ctx, name, b, keys.Accepted())
	if err != nil {
		return signing.PublicKey{}, err
	}
	return keys.Verify(string(name), b.in(content), signatures)
}

// fetch copies the blob that has a name into a file.
func (s *Store) fetch(ctx context.Context, name Name, to *os.File, limits archive.Limits) (blob, error) {
	b, err := s.stat(ctx, name)
	if err != nil {
		return b, err
	}
	if b.size > limits.Bytes {
		return b, fmt.Errorf("it is larger than the limit of %d MiB", limits.Bytes>>20)
	}
	return b, s.download(ctx, name, b, to)
}

// download tries again when a connection drops part way, which the HTTP client's own retries do not cover.
func (s *Store) download(ctx context.Context, name Name, b blob, to *os.File) (err error) {
	const attempts = 3
	for range attempts {
		var content io.ReadCloser
		if content, err = s.open(ctx, name, b); err != nil {
			return err
		}
		var sum files.Digest
		sum, err = files.HashReader(io.TeeReader(io.LimitReader(content, b.size+1), io.NewOffsetWriter(to, 0)))
		_ = content.Close()
		if err == nil && sum != b.sha256 {
			return errDamaged
		}
		if _, local := errors.AsType[*os.PathError](err); err == nil || local {
			return err
		}
	}
	return err
}
