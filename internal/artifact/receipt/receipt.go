// Package receipt describes the downloads from which a toolchain was made. A lock holds receipts, so that another machine can
// download the same.
package receipt

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
)

// The providers of downloads, as locks and messages name them.
const (
	CondaForge = "conda-forge"
	NVIDIA     = "NVIDIA"
)

// Receipt lists the files of a toolkit or a compiler. The zero value stands for one that was not downloaded.
type Receipt struct {
	Provider string
	Files    []File
}

// File is one download: a conda package as name=version=build, or the path of one of NVIDIA's archives.
type File struct {
	Name   string       `json:"name"`
	SHA256 files.Digest `json:"sha256"`
	Size   int64        `json:"size"`
}

// Neither form can be taken for an option or a URL, or lead to another channel or folder.
var (
	packageForm = regexp.MustCompile(`^\w[\w.+-]*=[\w.+!]+=[\w.+]+$`)
	archiveForm = regexp.MustCompile(`^(\w[\w.+-]*/)*\w[\w.+-]*\.tar\.[a-z]+$`)
)

// IsPackage reports whether the file's name is that of an exact conda package.
func (f File) IsPackage() bool { return packageForm.MatchString(f.Name) }

// IsArchive reports whether the file's name is the relative path of a compressed tarball.
func (f File) IsArchive() bool { return archiveForm.MatchString(f.Name) }

// Empty reports whether nothing was downloaded.
func (r Receipt) Empty() bool { return len(r.Files) == 0 }

// Check makes sure that the provider is known, and that each file could be one of its own.
func (r Receipt) Check() error {
	switch {
	case strings.EqualFold(r.Provider, CondaForge):
		if i := slices.IndexFunc(r.Files, func(f File) bool { return !f.IsPackage() }); i >= 0 {
			return fmt.Errorf("%.80q is not a conda package", r.Files[i].Name)
		}
	case strings.EqualFold(r.Provider, NVIDIA):
		if i := slices.IndexFunc(r.Files, func(f File) bool { return !f.IsArchive() || !f.SHA256.Valid() || f.Size <= 0 }); i >= 0 {
			return fmt.Errorf("%.80q is not one of NVIDIA's archives with its hash and size", r.Files[i].Name)
		}
		if !CUDAOfArchives(r.Files).Known() {
			return errors.New("none of NVIDIA's archives in it holds nvcc")
		}
	default:
		return fmt.Errorf("%.80q is not a provider that this ncclbuild knows", r.Provider)
	}
	return nil
}

var nvccArchive = regexp.MustCompile(`cuda_nvcc-\S*?-(\d+\.\d+)\.`)

// CUDAOfArchives returns the version of the nvcc among NVIDIA's archives.
func CUDAOfArchives(list []File) dotted.Version {
	for _, f := range list {
		if m := nvccArchive.FindStringSubmatch(f.Name); m != nil {
			return dotted.Find(m[1])
		}
	}
	return dotted.Version{}
}
