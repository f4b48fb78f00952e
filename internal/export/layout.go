package export

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/signing"
	"ncclbuild/internal/repository/store"
)

// This file delivers an image: to a registry, or into a folder in the OCI layout.

// imageWriter checks where an image is to go, before anything is built, and returns what puts it there.
func (r Request) imageWriter(ctx context.Context) (func(Build) ([]Written, error), error) {
	deliver := r.writeLayout
	if strings.Contains(r.Out, "://") {
		destination, err := store.OpenDestination(r.Out, r.Build.Offline)
		if err != nil {
			return nil, err
		}
		if r.Build.Sign != "" && r.Build.Store == "" {
			return nil, fault.Usage("an image in a registry cannot be signed with -sign").Fix("leave out -sign, and name the image by its digest or sign it with the registry's own tools")
		}
		deliver = func(a Build, image store.Image) (Written, error) {
			address, err := destination.Push(ctx, image, imageName(a))
			return Written{Path: address}, err
		}
	} else if _, err := earlierImage(r.Out); r.Out != "" && err != nil {
		return nil, err
	}
	return func(a Build) ([]Written, error) {
		scratch, err := r.Repository.Scratch(ctx)
		if err != nil {
			return nil, err
		}
		image, err := packImage(a, scratch)
		if err != nil {
			return nil, err
		}
		written, err := deliver(a, image)
		written.SHA256 = files.Digest(image.Manifest.Digest.Encoded())
		return []Written{written}, err
	}, nil
}

func blobsOf(dir string) store.Image {
	return store.Image{Dir: filepath.Join(dir, ocispec.ImageBlobsDir, "sha256")}
}

// earlierImage returns the paths of the blobs of an earlier export in a folder. It refuses a file, and a layout with any other image.
func earlierImage(dir string) (blobs []string, err error) {
	indexPath := filepath.Join(dir, ocispec.ImageIndexFile)
	if files.Exists(dir) && !files.IsDir(dir) {
		return nil, fault.Usage("%s is a file, and an image is a folder", dir).Fix("give -out a folder")
	}
	if !files.Exists(indexPath) {
		return nil, nil
	}
	index, _ := files.ReadJSON[ocispec.Index](indexPath)
	if len(index.Manifests) != 1 || index.Manifests[0].Annotations[keyAnnotation] == "" || index.Manifests[0].Digest.Validate() != nil {
		return nil, fault.Usage("%s exists, and is not an earlier export", indexPath).Fix("give -out another folder, or remove that first")
	}
	manifest, _ := files.ReadJSON[ocispec.Manifest](blobsOf(dir).Path(index.Manifests[0]))
	for _, d := range append(manifest.Layers, manifest.Config, index.Manifests[0]) {
		if d.Digest.Validate() == nil {
			blobs = append(blobs, blobsOf(dir).Path(d))
		}
	}
	return blobs, nil
}

// writeLayout makes -out the layout, or with no -out a new folder. The index comes last, so the folder always has a whole image.
func (r Request) writeLayout(a Build, image store.Image) (Written, error) {
	dir := cmp.Or(r.Out, imageName(a))
	indexPath, blobs := filepath.Join(dir, ocispec.ImageIndexFile), blobsOf(dir)
	stale, err := earlierImage(dir)
	if err == nil && r.Build.Sign != "" {
		err = signing.CheckPlace(indexPath)
	}
	if err != nil {
		return Written{}, err
	}
	err = os.MkdirAll(blobs.Dir, 0o755)
	for _, d := range append(image.Blobs, image.Manifest) {
		stale = slices.DeleteFunc(stale, func(path string) bool { return path == blobs.Path(d) })
		staged := files.TempName(blobs.Dir)
		if err = cmp.Or(err, files.Copy(image.Path(d), staged, 0o644)); err == nil {
			err = os.Rename(staged, blobs.Path(d))
		}
		_ = os.Remove(staged)
	}
	if err = cmp.Or(err, files.WriteJSON(filepath.Join(dir, ocispec.ImageLayoutFile), ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})); err != nil {
		return Written{}, fmt.Errorf("cannot write the image: %w", err)
	}
	tagged := image.Manifest
	tagged.Annotations = map[string]string{ocispec.AnnotationRefName: "latest", keyAnnotation: string(a.Key)}
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: []ocispec.Descriptor{tagged}}
	written, err := r.writeFile(a.Key, indexPath, asJSON(index))
	for i := 0; err == nil && i < len(stale); i++ {
		_ = os.Remove(stale[i])
	}
	written.Path = dir
	return written, err
}
