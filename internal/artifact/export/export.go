// Package export writes an artifact as a tarball or a wheel. The same artifact gives the same bytes.
package export

import (
	"errors"
	"fmt"
	"io"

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

// Tarball returns the whole artifact, as `install -from` takes it.
func Tarball(a artifact.Artifact) (File, error) {
	name := fmt.Sprintf("nccl-%s-cuda%s-%s-%s", a.Version, a.CUDA(), loader.CPU(), a.Key.Short())
	return File{name + ".tar.gz", func(w io.Writer) error {
		packer := gzip.NewWriter(w)
		return errors.Join(archive.Pack(packer, a.Dir, name), packer.Close())
	}}, nil
}
