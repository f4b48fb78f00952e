package artifact

import (
	"path/filepath"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/recipes"
)

// CodeIn lists the GPU code in any library. Kinds with under a tenth of the bytes of the largest of their sort are
// left out, if strays is false: NCCL holds empty images for nvcc's default target, and a few kernels for sm_100.
func CodeIn(path string, strays bool) (list gencode.List, err error) {
	images, err := elfx.ReadImages(path)
	largest := map[bool]int64{}
	for image, size := range images {
		largest[image.PTX] = max(largest[image.PTX], size)
	}
	for image, size := range images {
		if strays || size*10 >= largest[image.PTX] && size*200 >= largest[false] {
			arch := gencode.Arch{Capability: gencode.Capability(image.SM), Variant: gencode.Variant(image.Variant)}
			list = append(list, gencode.Code{From: arch, Arch: arch, PTX: image.PTX})
		}
	}
	return list.Sorted(), err
}

// HasPoolFallback reports whether the fallback for GPUs without memory pools is linked into a library.
func HasPoolFallback(path string) bool { return elfx.HasText(path, "ncclbuild pool fallback") }

// ReadLibrary describes any NCCL library, without loading it.
func ReadLibrary(path string) (recipes.Library, error) {
	banner, err := elfx.ReadBanner(path)
	if err != nil {
		return recipes.Library{}, err
	}
	library := recipes.Library{Version: banner.NCCL, CUDA: banner.CUDA, PoolFallback: HasPoolFallback(path)}
	if suffix := strings.TrimPrefix(filepath.Base(files.Real(path)), LinkName); !library.Version.Known() && strings.Count(suffix, ".") == 3 {
		library.Version = dotted.Find(suffix)
	}
	library.Code, err = CodeIn(path, false)
	return library, err
}

// Describe returns what the manifest says of its library.
func (m Manifest) Describe() recipes.Library {
	return recipes.Library{Version: m.Version, CUDA: m.CUDA(), Code: m.Targets(), PoolFallback: m.Inputs.Get(PoolFallback) != ""}
}

// libraryFolders are where a prefix, a wheel or a tree that make has built keeps NCCL's library.
var libraryFolders = []string{"lib", "lib64", "lib/*-linux-gnu", "nvidia/nccl/lib", "build/lib", "targets/*/lib", "."}

// LibraryIn returns the path of the shared NCCL below a folder, or "".
func LibraryIn(dir string) string {
	if dir == "" {
		return ""
	}
	for _, name := range []string{Soname, Soname + ".*[0-9]", LinkName} {
		for _, folder := range libraryFolders {
			if found := files.Glob(dir, filepath.Join(folder, name)); len(found) > 0 {
				return found[len(found)-1]
			}
		}
	}
	return ""
}
