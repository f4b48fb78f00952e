package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/transfer"
	"ncclbuild/internal/repository/signing"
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
	if err == nil {
		s.MarkUsed(name)
	}
	if errors.Is(err, signing.ErrUntrusted) && s.PassesOver {
		return nil, PassedOver(fmt.Sprintf("not taking %s from the store, because %v", name.Short(), err))
	}
	return signer, s.explain("read", name, err)
}

// Check unpacks an entry into an empty folder as any machine with the store's keys would, and fails unless isRight approves
// of its files.
func (s *Store) Check(ctx context.Context, name Name, dir string, isRight func(dir string) bool) error {
	strict := *s
	strict.PassesOver = false
	switch err := strict.Get(ctx, name, dir, Limits); {
	case errors.Is(err, ErrAbsent):
		return fault.Failed("the store %s does not show %s after it was published", s, name.Short()).Fix("check that this user may read the store")
	case err != nil || isRight(dir):
		return err
	}
	return s.explain("publish", name, ErrDiffers)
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
		if _, local := errors.AsType[*os.PathError](err); err == nil || local || errors.Is(err, transfer.ErrStalled) {
			return err
		}
	}
	return err
}
