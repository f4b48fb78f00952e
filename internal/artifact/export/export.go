// Package export writes an artifact as a tarball or a wheel. The same artifact gives the same bytes.
package export

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/klauspost/compress/gzip"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/system/loader"
)

// File is an export that is ready to be written.
type File struct {
	Name  string
	Write func(io.Writer) error
}

// PlainTarball returns the whole artifact, as `install -from` takes it.
func PlainTarball(a artifact.Artifact) (File, error) {
	top := fmt.Sprintf("nccl-%s-cuda%s-%s-%s", a.Version, a.CUDA(), loader.CPU(), a.Key.Short())
	return File{top + ".tar", func(w io.Writer) error { return archive.Pack(w, a.Dir, top) }}, nil
}

// Tarball is PlainTarball, compressed with gzip.
func Tarball(a artifact.Artifact) (File, error) {
	plain, err := PlainTarball(a)
	return File{plain.Name + ".gz", func(w io.Writer) error {
		packer := gzip.NewWriter(w)
		return errors.Join(plain.Write(packer), packer.Close())
	}}, err
}

var topFolder = regexp.MustCompile(`^nccl-[\d.]*-cuda[\d.]*-\w+-[\da-f]+/`)

// wheelStart matches the header of a zip file's first entry, if that is a file of NVIDIA's package.
var wheelStart = regexp.MustCompile(`(?s)^PK\x03\x04.{4,26}nvidia[/_]nccl`)

// Recognise reports whether a file starts as one of the exports does.
func Recognise(file io.Reader) bool {
	content := bufio.NewReader(file)
	if start, _ := content.Peek(64); wheelStart.Match(start) {
		return true
	}
	stream, err := archive.Decompress(content)
	if err != nil {
		return false
	}
	defer stream.Close()
	first, err := tar.NewReader(stream).Next()
	return err == nil && topFolder.MatchString(first.Name)
}
