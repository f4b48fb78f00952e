// Package export writes an artifact as a tarball, a wheel, debs, rpms or a container image. The same artifact gives the same bytes.
package export

import (
	"archive/tar"
	"bufio"
	"io"
	"regexp"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/packages"
)

// File is an export that is ready to be written.
type File struct {
	Name  string
	Write func(io.Writer) error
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
	if packages.Detect(content) != "" {
		return packages.Maintainer(content) == maintainer // NVIDIA's own packages have the same file names
	}
	stream, err := archive.Decompress(content)
	if err != nil {
		return false
	}
	defer stream.Close()
	first, err := tar.NewReader(stream).Next()
	return err == nil && topFolder.MatchString(first.Name)
}
