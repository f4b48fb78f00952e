package toolchain

import (
	"fmt"
	"strings"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/recipes"
)

// Providable lists the toolkits that conda-forge has, in order of preference. It has no nvcc before CUDA 12.
var Providable = []string{"12.6", "12.9", "13.0", "12.8", "13.1", "13.2", "12.5", "12.4", "12.3", "12.2", "12.1", "12.0", "13.3", "13.4"}

func condaPlatform() string {
	if cpu.Own == cpu.ARM64 {
		return "linux-aarch64"
	}
	return "linux-64"
}

// folderName keeps apart the downloads of the two processors, since an x86-64 login node may share its cache with Arm nodes.
func folderName(name string) string {
	if cpu.Own == cpu.AMD64 {
		return name
	}
	return name + "-" + string(cpu.Own)
}

const toolkitTerms = "(about 1 GB on disk; " + cudaLicence + ")"

// condaToolkit is a toolkit with a compiler whose code runs on glibc 2.28 and later.
// GCC stays below 14, which refuses the C++11 of older releases.
func condaToolkit(catalog recipes.Catalog, cuda Version) Download {
	name := "cuda-" + cuda.String()
	return Download{
		provider:    condaForge{},
		name:        folderName(name),
		what:        fmt.Sprintf("CUDA %s with g++ and a glibc 2.28 sysroot %s", cuda, toolkitTerms),
		cuda:        cuda,
		hasCompiler: true,
		glibc:       dotted.Find("2.28"),
		files:       catalog.Packages(name),
		specs: []string{
			"cuda-version=" + cuda.String(), "cuda-nvcc", "cuda-cuobjdump", "cuda-nvdisasm",
			"gxx_" + condaPlatform() + "<14", "sysroot_" + condaPlatform() + "=2.28",
		},
	}
}

// The range of g++ that is downloaded by itself. The newest serves every toolkit from CUDA 11.6 on, and conda-forge
// has none before the oldest.
const oldestGXX, newestGXX = 7, 11

// CompilerOffers returns, by its major version, each g++ that can be downloaded and is not in the cache.
// Its code runs on glibc 2.17 and later.
func (m Machine) CompilerOffers() map[int]Offer {
	offers, h := map[int]Offer{}, m.host()
	for major := oldestGXX; major <= newestGXX; major++ {
		name := fmt.Sprint("gxx-", major)
		d := Download{
			provider:    condaForge{},
			name:        folderName(name),
			what:        fmt.Sprintf("g++ %d with a glibc 2.17 sysroot (about 500 MB on disk; free software)", major),
			hasCompiler: true,
			glibc:       oldestGlibc,
			files:       m.Catalog.Packages(name),
			specs:       []string{fmt.Sprintf("gxx_%s=%d", condaPlatform(), major), "sysroot_" + condaPlatform() + "=2.17"},
		}
		if _, there := m.Provided(d); !there {
			offers[major] = h.offer(d)
		}
	}
	return offers
}

// CompilerFor returns the major version of the g++ to download for a toolkit.
func CompilerFor(cuda recipes.CUDA) int { return min(cuda.MaxGCC, newestGXX) }

// lockedPackages is the download of exactly those packages, which make up a toolkit or a compiler.
func lockedPackages(list []recipes.File) Download {
	d := Download{
		provider:    condaForge{},
		name:        "locked-" + files.HashWords(namesOf(list)...).Short(),
		what:        "the locked compiler (about 500 MB on disk; free software)",
		hasCompiler: true,
		files:       list,
	}
	for _, f := range list {
		switch name, version, _ := strings.Cut(f.Name, "="); name {
		case "cuda-version":
			d.cuda, d.what = dotted.Find(version), "the locked toolchain "+toolkitTerms
		case "sysroot_" + condaPlatform():
			d.glibc = dotted.Find(version)
		}
	}
	return d
}

// Program returns the download of make or python.
func Program(name string) Download {
	return Download{provider: condaForge{}, name: folderName(name), what: name + " (under 200 MB; free software)", specs: []string{name}}
}
