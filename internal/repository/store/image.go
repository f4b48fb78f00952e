package store

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"ncclbuild/internal/base/fault"
)

// Image is a container image whose blobs lie in a folder, under their hashes.
type Image struct {
	Dir      string
	Manifest ocispec.Descriptor
	Blobs    []ocispec.Descriptor // those that the manifest names
}

// Path returns the place of a blob.
func (i Image) Path(d ocispec.Descriptor) string { return filepath.Join(i.Dir, d.Digest.Encoded()) }

// Destination is a repository for images, which is reached as a store's is.
type Destination struct {
	registry      *registry
	location, tag string
}

// OpenDestination reads an address such as oci://HOST/REPOSITORY:TAG, whose tag may be left out.
func OpenDestination(address string, offline bool) (Destination, error) {
	const form = "write it as oci://HOST/REPOSITORY:TAG, and log in with `docker login HOST`"
	if offline {
		return Destination{}, fault.Usage("an image cannot be pushed with -offline").Fix("leave out -offline, or give -out a folder")
	}
	parent, last := path.Split(address)
	name, tag, hasTag := strings.Cut(last, ":")
	s, err := Open(parent + name)
	if err != nil {
		return Destination{}, fault.Usage("%s is not the address of an image", address).Fix(form)
	}
	d := Destination{s.backend.(*registry), parent + name, tag}
	reference := d.registry.Reference
	if reference.Reference = tag; hasTag && reference.ValidateReferenceAsTag() != nil || Name(tag).Kind() != "" {
		return Destination{}, fault.Usage("%.80q cannot be the tag of an image", tag).Fix(form)
	}
	return d, nil
}

// Push uploads an image, and returns its address. It gets the usual tag unless the destination has one.
func (d Destination) Push(ctx context.Context, image Image, usualTag string) (address string, err error) {
	r, tag := d.registry, cmp.Or(d.tag, usualTag)
	address = d.location + ":" + tag
	_ = r.checkPresent(ctx) // which finds out whether a registry on this machine has TLS
	for _, blob := range append(image.Blobs, image.Manifest) {
		if err == nil {
			err = r.uploadFile(ctx, blob, image.Path(blob))
		}
	}
	if err == nil {
		err = r.Tag(ctx, image.Manifest, tag)
	}
	if err != nil {
		return "", fault.Failed("cannot push %s: %w", address, err).Fix("%s", r.remedy("", err))
	}
	return address, nil
}

func (r *registry) uploadFile(ctx context.Context, blob ocispec.Descriptor, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.upload(ctx, blob, file)
}
