// Package store shares artifacts, sources and toolchains between machines, through a folder or an OCI registry.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/klauspost/compress/zstd"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// Name identifies a thing in a store. It serves as a folder's name and as an OCI tag.
type Name string

// ArtifactName names an artifact.
func ArtifactName(key files.Digest) Name { return Name("artifact-" + key) }

// SourceName names a source tree.
func SourceName(tree files.Digest) Name { return Name("source-" + tree) }

// ToolchainName names a provided toolchain.
func ToolchainName(order string) Name { return Name("toolchain-" + order) }

// Errors that callers may act on.
var (
	ErrAbsent   = errors.New("not in the store")
	ErrReadOnly = errors.New("the store is read-only for this user")
)

// blob describes a packed folder.
type blob struct {
	sha256 files.Digest
	size   int64
}

type backend interface {
	// stat returns ErrAbsent if the name is not there.
	stat(ctx context.Context, name Name) (blob, error)
	open(ctx context.Context, name Name, b blob) (io.ReadCloser, error)
	put(ctx context.Context, name Name, b blob, content *os.File) error
	// remedy says what to do about an error of this backend.
	remedy(name Name, err error) string
}

// Store is a shared store.
type Store struct {
	backend
	location string
}

// remoteForm is how a registry or another machine's folder is written for docker or scp.
var remoteForm = regexp.MustCompile(`^(\w[\w.-]*(\.(io|com|org|net|dev|edu|gov)|:\d*)/|[^/]+@[\w.-]+:)`)

// Open reads a store's location: a folder, oci://HOST/REPOSITORY, or oci+http://… for a registry with no TLS.
func Open(location string) (*Store, error) {
	scheme, rest, isURL := strings.Cut(location, "://")
	if !isURL {
		if first, _, _ := strings.Cut(location, "/"); remoteForm.MatchString(location) && !files.Exists(first) {
			return nil, fault.Usage("the store %s looks like an address, but has no scheme", location).
				Fix("write a registry as oci://HOST/REPOSITORY, or start a folder's name with ./")
		}
		dir, err := filepath.Abs(location)
		return &Store{folder(dir), dir}, err
	}
	if scheme = strings.ToLower(scheme); scheme != "oci" && scheme != "oci+http" {
		return nil, fault.Usage("%s is not a store", location).Fix("give a folder, or oci://HOST/REPOSITORY")
	}
	r, err := openRegistry(rest, scheme == "oci+http")
	if err != nil {
		return nil, err
	}
	return &Store{r, location}, nil
}

func (s *Store) String() string { return s.location }

func (s *Store) explain(verb string, name Name, err error) error {
	if err == nil || errors.Is(err, ErrAbsent) || errors.Is(err, ErrReadOnly) {
		return err
	}
	return fault.Failed("cannot %s %s in the store %s: %w", verb, name, s, err).Fix("%s", s.remedy(name, err))
}

// Has reports whether the store holds a thing.
func (s *Store) Has(ctx context.Context, name Name) (bool, error) {
	_, err := s.stat(ctx, name)
	if errors.Is(err, ErrAbsent) {
		return false, nil
	}
	return err == nil, s.explain("look for", name, err)
}

var errDamaged = errors.New("its bytes do not have their recorded hash")

// Get unpacks a thing into an empty folder, once its hash is checked.
func (s *Store) Get(ctx context.Context, name Name, dir string, limits archive.Limits) error {
	return s.explain("read", name, withTemp(dir, func(temp *os.File) error {
		b, err := s.stat(ctx, name)
		if err != nil {
			return err
		}
		if b.size > limits.Bytes {
			return fmt.Errorf("it is larger than the limit of %d MiB", limits.Bytes>>20)
		}
		if err := s.download(ctx, name, b, temp); err != nil {
			return err
		}
		return archive.Unpack(io.NewSectionReader(temp, 0, b.size), dir, limits)
	}))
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

// Put publishes a folder, unless the store has that name already. It packs it in scratch first.
func (s *Store) Put(ctx context.Context, name Name, dir, scratch string) (published bool, err error) {
	if has, err := s.Has(ctx, name); has || err != nil {
		return false, err
	}
	err = withTemp(scratch, func(temp *os.File) error {
		packer, err := zstd.NewWriter(temp, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		if err != nil {
			return err
		}
		if err := errors.Join(archive.Pack(packer, dir, ""), packer.Close()); err != nil {
			return err
		}
		var b blob
		if b.size, err = temp.Seek(0, io.SeekCurrent); err != nil {
			return err
		}
		if b.sha256, err = files.HashReader(io.NewSectionReader(temp, 0, b.size)); err != nil {
			return err
		}
		return s.put(ctx, name, b, temp)
	})
	return err == nil, s.explain("publish", name, err)
}

// withTemp lends a file that has no name, so that nothing is left of it after a kill.
func withTemp(dir string, use func(*os.File) error) error {
	temp, err := os.OpenFile(files.TempName(dir), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer temp.Close()
	if err := os.Remove(temp.Name()); err != nil {
		return err
	}
	return use(temp)
}
