package store

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/signing"
	"ncclbuild/internal/system/cache"
)

// Limits bounds any packed thing. The largest are toolchains.
var Limits = archive.Limits{Bytes: 16 << 30, Entries: 500000}

// TakenFile marks a folder that came from a store, and is no part of its content. It holds the public key whose signature
// was checked then, or nothing.
const TakenFile = ".ncclbuild-from-store"

// Change is what Put did to the store.
type Change string

// The changes that Put makes.
const (
	Unchanged Change = ""
	Published Change = "published"
	Signed    Change = "signed" // the store had the same files already
)

// Put publishes a folder, unless the store has that name already. With a secret key it makes sure that the entry is
// signed, and fails with ErrDiffers rather than sign other files than the folder's. It works in scratch.
func (s *Store) Put(ctx context.Context, name Name, dir, scratch string) (Change, error) {
	has, err := s.Has(ctx, name)
	if err != nil {
		return Unchanged, err
	}
	change := Unchanged
	if !has {
		err = withTemp(scratch, func(temp *os.File) error { return s.publish(ctx, name, dir, temp) })
		if err != nil {
			return Unchanged, s.explain("publish", name, err)
		}
		change = Published
	}
	if s.Keys.Secret == nil {
		return change, nil
	}
	// Even after publishing, the entry may be that of a writer who came first.
	added, err := s.Sign(ctx, name, scratch, func(stored string) (bool, error) { return sameFiles(dir, stored) })
	if added && !has {
		return Published, err
	} else if added {
		return Signed, err
	}
	return change, err
}

func (s *Store) publish(ctx context.Context, name Name, dir string, temp *os.File) error {
	packer, err := zstd.NewWriter(temp, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	if err := errors.Join(archive.Pack(packer, dir), packer.Close()); err != nil {
		return err
	}
	var b blob
	if b.size, err = temp.Seek(0, io.SeekCurrent); err != nil {
		return err
	}
	if b.sha256, err = files.HashReader(b.in(temp)); err != nil {
		return err
	}
	var signature signing.Signature
	if s.Keys.Secret != nil {
		if signature, err = s.Keys.Secret.Sign(string(name), b.in(temp)); err != nil {
			return err
		}
	}
	return s.put(ctx, name, b, temp, signature)
}

// Sign adds the secret key's signature to an entry that lacks it, if isGood approves of the unpacked files.
func (s *Store) Sign(ctx context.Context, name Name, scratch string, isGood func(dir string) (bool, error)) (added bool, err error) {
	err = withTemp(scratch, func(temp *os.File) error {
		b, err := s.fetch(ctx, name, temp, Limits)
		if err != nil {
			return err
		}
		if _, err := s.verify(ctx, signing.Keys{Secret: s.Keys.Secret}, name, b, temp); !errors.Is(err, signing.ErrUntrusted) {
			return err
		}
		dir, err := os.MkdirTemp(scratch, "")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := archive.Unpack(b.in(temp), dir, Limits); err != nil {
			return err
		}
		if good, err := isGood(dir); err != nil || !good {
			return errors.Join(ErrDiffers, err)
		}
		signature, err := s.Keys.Secret.Sign(string(name), b.in(temp))
		if err != nil {
			return err
		}
		added = true
		return s.addSignature(ctx, name, b, signature)
	})
	return added && err == nil, s.explain("sign", name, err)
}

func sameFiles(first, second string) (bool, error) {
	isMark := func(rel string) bool { return rel == TakenFile || rel == cache.ReadyFile }
	a, firstErr := files.ReadTree(first, isMark)
	b, secondErr := files.ReadTree(second, isMark)
	return len(a.Differing(b)) == 0, errors.Join(firstErr, secondErr)
}
