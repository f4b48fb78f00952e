package export

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/provenance"
	"ncclbuild/internal/repository/store"
)

// An image has one layer, which holds a prefix: the shared library, its headers and its documents. It has no program to run, and
// no static library, which would double its size.

// imagePrefix is where that lies, so that the layer can be put on top of any other image.
const imagePrefix = "opt/nccl"

// keyAnnotation has the artifact's key, and formatAnnotation the version of all that this file writes.
const keyAnnotation, formatAnnotation, imageFormat = "ncclbuild.key", "ncclbuild.format", "1"

// imageName is the name of an image's folder, and its tag in a registry, unless the user gives one.
func imageName(a Build) string {
	return fmt.Sprintf("nccl-%s-cuda%s-%s-%s", a.Version, a.CUDA(), a.CPU(), a.Key.Short())
}

// layerFile is a file or a link of the layer.
type layerFile struct {
	kind files.Kind
	from string // a file or a link on the disk
	data []byte // if there is none
}

func layerFiles(a Build) (map[string]layerFile, error) {
	all := map[string]layerFile{path.Join(provenance.Folder, artifact.ManifestFile): {kind: files.Regular, from: filepath.Join(a.Dir, artifact.ManifestFile)}}
	shared := a.Manifest
	shared.Files = slices.DeleteFunc(slices.Clone(a.Files), func(e files.Entry) bool { return e.Path == artifact.StaticLibrary })
	for _, e := range shared.Files {
		name := e.Path
		if !strings.Contains(name, "/") { // a licence
			name = path.Join(provenance.Folder, name)
		}
		all[name] = layerFile{kind: e.Kind, from: filepath.Join(a.Dir, e.Path)}
	}
	for _, f := range shared.BuildFiles(artifact.Layout{}) {
		all[f.Path] = layerFile{kind: files.Regular, data: f.Data}
	}
	documents, err := provenance.Documents(a.Artifact)
	for _, d := range documents {
		all[path.Join(provenance.Folder, d.Name)] = layerFile{kind: files.Regular, data: d.Data}
	}
	return all, err
}

// writeLayer writes a tar stream that names each folder before what is in it, since some tools would give a missing one no access.
func writeLayer(w io.Writer, a Build) error {
	all, err := layerFiles(a)
	out, folders := tar.NewWriter(w), map[string]bool{".": true}
	var addFolder func(name string) error
	addFolder = func(name string) error {
		if folders[name] {
			return nil
		}
		folders[name] = true
		return cmp.Or(addFolder(path.Dir(name)), out.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, ModTime: a.date()}))
	}
	for _, rel := range slices.Sorted(maps.Keys(all)) {
		name := path.Join(imagePrefix, rel)
		if err = cmp.Or(err, addFolder(path.Dir(name))); err == nil {
			err = all[rel].write(out, &tar.Header{Name: name, Mode: 0o777, ModTime: a.date()})
		}
	}
	return cmp.Or(err, out.Close())
}

func (f layerFile) write(out *tar.Writer, header *tar.Header) (err error) {
	if f.kind == files.Link {
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(f.from)
		return cmp.Or(err, out.WriteHeader(header))
	}
	var content io.Reader = bytes.NewReader(f.data)
	header.Typeflag, header.Mode, header.Size = tar.TypeReg, int64(f.kind.Mode()), int64(len(f.data))
	if f.from != "" {
		file, err := os.Open(f.from)
		if err != nil {
			return err
		}
		defer file.Close()
		content, header.Size = file, files.Size(f.from)
	}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return err
}

// packImage writes the blobs of an artifact's image into an empty folder.
func packImage(a Build, dir string) (image store.Image, err error) {
	image.Dir = dir
	addBlob := func(mediaType string, write func(io.Writer) error) (d ocispec.Descriptor) {
		hash, staged := sha256.New(), filepath.Join(dir, "blob")
		err = cmp.Or(err, files.Replace(staged, 0o644, func(w io.Writer) error { return write(io.MultiWriter(w, hash)) }))
		d = ocispec.Descriptor{MediaType: mediaType, Digest: digest.NewDigest(digest.SHA256, hash), Size: files.Size(staged)}
		err = cmp.Or(err, os.Rename(staged, image.Path(d)))
		return d
	}
	unpacked := sha256.New()
	layer := addBlob(ocispec.MediaTypeImageLayerGzip, func(w io.Writer) error {
		packer := gzip.NewWriter(w)
		return errors.Join(writeLayer(io.MultiWriter(packer, unpacked), a), packer.Close())
	})
	labels := map[string]string{
		ocispec.AnnotationTitle: "NCCL for " + a.Targets().Names(), ocispec.AnnotationVersion: a.Version.String(),
		keyAnnotation: string(a.Key), formatAnnotation: imageFormat,
	}
	config := addBlob(ocispec.MediaTypeImageConfig, asJSON(ocispec.Image{
		Created: new(a.date()), Platform: ocispec.Platform{OS: runtime.GOOS, Architecture: string(a.CPU())}, Config: ocispec.ImageConfig{Labels: labels},
		RootFS:  ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.NewDigest(digest.SHA256, unpacked)}},
		History: []ocispec.History{{Created: new(a.date()), CreatedBy: "ncclbuild export"}},
	}))
	image.Blobs = []ocispec.Descriptor{layer, config}
	image.Manifest = addBlob(ocispec.MediaTypeImageManifest, asJSON(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, Config: config, Layers: []ocispec.Descriptor{layer}, Annotations: labels,
	}))
	return image, err
}

func asJSON[T any](value T) func(io.Writer) error {
	return func(w io.Writer) error { return json.NewEncoder(w).Encode(value) }
}
