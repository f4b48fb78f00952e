package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/klauspost/compress/gzip"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/repository/provenance"
)

// PlainTarball returns the whole artifact with its build files and its origin, as `install -from` takes it.
func PlainTarball(a Build) (File, error) {
	extras, err := extrasOf(a.Artifact)
	if err != nil {
		return File{}, err
	}
	top := fmt.Sprintf("nccl-%s-cuda%s-%s-%s", a.Version, a.CUDA(), a.CPU().GNU(), a.Key.Short())
	// The folder of an artifact that came from a tarball has the extras already.
	isOwn := func(rel string) bool {
		_, isListed := a.Files.Find(rel)
		return isListed || rel == artifact.ManifestFile
	}
	tarball := archive.Tarball{Prefix: top, Date: a.date(), Extras: extras, Only: isOwn}
	return File{top + ".tar", func(w io.Writer) error { return tarball.Pack(w, a.Dir) }}, nil
}

// Tarball is PlainTarball, compressed with gzip.
func Tarball(a Build) (File, error) {
	plain, err := PlainTarball(a)
	return File{plain.Name + ".gz", func(w io.Writer) error {
		packer := gzip.NewWriter(w)
		return errors.Join(plain.Write(packer), packer.Close())
	}}, err
}

// extrasOf returns the files that a tarball adds to the artifact, with their index last.
func extrasOf(a artifact.Artifact) (extras []archive.Extra, err error) {
	for _, f := range a.BuildFiles(artifact.Layout{}) {
		if path.Dir(f.Path) == path.Dir(artifact.PkgConfig) {
			// The artifact's own nccl.pc has to stay as it is. pkg-config's other usual folder is equally deep.
			f.Path = path.Join("share/pkgconfig", path.Base(f.Path))
		}
		if _, taken := a.Files.Find(f.Path); !taken {
			extras = append(extras, archive.Extra(f))
		}
	}
	documents, err := provenance.Documents(a)
	if err != nil {
		return nil, err
	}
	for _, d := range documents {
		extras = append(extras, archive.Extra{Path: path.Join(provenance.Folder, d.Name), Data: d.Data})
	}
	list := repository.Index{Format: repository.TarballFormat}
	for _, extra := range extras {
		entry := files.Entry{Path: extra.Path, Kind: files.Regular, SHA256: files.HashBytes(extra.Data)}
		if extra.Link != "" {
			entry.Kind, entry.SHA256 = files.Link, files.HashBytes([]byte(extra.Link))
		}
		list.Extras = append(list.Extras, entry)
	}
	data, err := json.MarshalIndent(list, "", "  ")
	return append(extras, archive.Extra{Path: repository.IndexFile, Data: append(data, '\n')}), err
}
