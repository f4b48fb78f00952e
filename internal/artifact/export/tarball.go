package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/klauspost/compress/gzip"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/origin"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/loader"
)

// tarballFormat is the version of the tarball. Version 1 held the artifact and nothing else, and so has no index.
const tarballFormat = 2

const (
	indexFile = "export.json"
	maxIndex  = 1 << 20
)

// index lists what a tarball holds besides the artifact.
type index struct {
	Format int        `json:"format"`
	Extras files.Tree `json:"extras"`
}

// PlainTarball returns the whole artifact with its build files and its origin, as `install -from` takes it.
func PlainTarball(a artifact.Artifact) (File, error) {
	extras, err := extrasOf(a)
	if err != nil {
		return File{}, err
	}
	top := fmt.Sprintf("nccl-%s-cuda%s-%s-%s", a.Version, a.CUDA(), loader.CPU(), a.Key.Short())
	return File{top + ".tar", func(w io.Writer) error { return archive.Pack(w, a.Dir, top, extras...) }}, nil
}

// Tarball is PlainTarball, compressed with gzip.
func Tarball(a artifact.Artifact) (File, error) {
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
	documents, err := origin.Documents(a)
	if err != nil {
		return nil, err
	}
	for _, d := range documents {
		extras = append(extras, archive.Extra{Path: path.Join(origin.Folder, d.Name), Data: d.Data})
	}
	list := index{Format: tarballFormat}
	for _, extra := range extras {
		entry := files.Entry{Path: extra.Path, Kind: files.Regular, SHA256: files.HashBytes(extra.Data)}
		if extra.Link != "" {
			entry.Kind, entry.SHA256 = files.Link, files.HashBytes([]byte(extra.Link))
		}
		list.Extras = append(list.Extras, entry)
	}
	data, err := json.MarshalIndent(list, "", "  ")
	return append(extras, archive.Extra{Path: indexFile, Data: append(data, '\n')}), err
}

// Open reads an unpacked tarball of any version, or a plain artifact, and checks every file in it.
func Open(dir string) (artifact.Artifact, error) {
	data, err := text.ReadLimited(filepath.Join(dir, indexFile), maxIndex)
	if errors.Is(err, fs.ErrNotExist) {
		return artifact.Open(dir)
	}
	if err != nil {
		return artifact.Artifact{}, err
	}
	var list index
	if err := json.Unmarshal(data, &list); err != nil {
		return artifact.Artifact{}, fmt.Errorf("%s is malformed: %w", indexFile, err)
	}
	if list.Format != tarballFormat {
		return artifact.Artifact{}, fault.Failed("%s has format %d, and this ncclbuild reads format %d", indexFile, list.Format, tarballFormat).
			Fix("use a newer ncclbuild")
	}
	others := []string{indexFile}
	for _, want := range list.Extras {
		if !filepath.IsLocal(want.Path) {
			return artifact.Artifact{}, fmt.Errorf("%s names %q, which is outside its folder", indexFile, want.Path)
		}
		got, err := files.Describe(filepath.Join(dir, want.Path))
		if err != nil || got.Kind != want.Kind || got.SHA256 != want.SHA256 {
			return artifact.Artifact{}, fmt.Errorf("%s does not match %s", want.Path, indexFile)
		}
		others = append(others, want.Path)
	}
	a, err := artifact.OpenAmong(dir, others)
	if err != nil {
		return a, err
	}
	a.Origin, err = origin.Read(filepath.Join(dir, origin.Folder), a.Manifest)
	return a, err
}
