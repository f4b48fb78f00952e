// Package library reads any NCCL library, and gives the one verdict on whether it serves a machine.
//
// Every command that plans, builds, installs, exports, describes or tests a library asks Judge, so they cannot disagree.
// Judge takes a Library and a Host. A Library is read from a file with Read, or is filled in by the planner for one that
// does not exist yet. A Host is the GPUs, the driver and the Python environment that the library must serve. What is not
// known of either breaks no rule.
package library

import (
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/recipes"
)

// Library is what is known of an NCCL, whether it exists or is only planned.
type Library struct {
	Path         string // empty if it is only planned
	CPU          cpu.Arch
	Version      dotted.Version
	CUDA         dotted.Version
	Code         gencode.List
	PoolFallback bool
	OldFallback  bool // the fallback is the one that can hang
	Partial      bool // it was built with few kernels, and the others do nothing
	Bitcode      bool // it comes with the bitcode of the device API
	GCC          dotted.Version
	Make         []string // NCCL's own options, as NAME=value
	// Commits lists those that it is known to have, as its source or in its patches. They may fix a fault.
	Commits []string
	// Functions lists those of NCCL's functions that the file exports.
	Functions []string
	// Stock means that a planned library is an unpatched release, whose functions the catalog knows.
	Stock bool
	// Glibc and GlibCXX are the oldest that the file can run with.
	Glibc, GlibCXX dotted.Version
	// LargestPage is the size of the largest memory pages with which the file can be loaded.
	LargestPage uint64
	// Key is that of the build, if ncclbuild built the library. A wheel records only its first digits.
	Key files.Digest
	// Recipe is equal for builds of ours that have the same source, patches and make options, whatever GPUs they are for.
	Recipe files.Digest
	// Manifest is nil unless one was found that has the file's hash.
	Manifest *artifact.Manifest `json:"-"`
}

// Read describes any NCCL library without loading it. If ncclbuild has made or installed those very bytes, it adds what
// the records near the file, or those in a cache, say of them.
func Read(path string, home cache.Dir) (Library, error) {
	l, err := readFile(path)
	if err == nil {
		l.recognise(home)
	}
	return l, err
}

// OfArtifact describes the library of an artifact whose files have been checked.
func OfArtifact(a artifact.Artifact) (Library, error) {
	l, err := readFile(a.LibraryPath())
	l.adopt(a.Manifest)
	l.addCommits(a.Origin)
	return l, err
}

func readFile(path string) (Library, error) {
	l := Library{Path: path}
	file, err := elfx.ReadAny(path)
	if err != nil {
		return l, err
	}
	l.CPU, l.LargestPage = file.CPU, file.LargestPage
	l.Bitcode = files.Exists(filepath.Join(filepath.Dir(path), filepath.Base(artifact.DeviceBitcode)))
	banner, err := elfx.ReadBanner(path)
	if err != nil {
		return l, err
	}
	l.Version, l.CUDA, l.PoolFallback = banner.NCCL, banner.CUDA, artifact.HasPoolFallback(path)
	l.OldFallback = l.PoolFallback && artifact.HasOldPoolFallback(path)
	if suffix := strings.TrimPrefix(filepath.Base(files.Real(path)), artifact.LinkName); !l.Version.Known() && strings.Count(suffix, ".") == 3 {
		l.Version = dotted.Find(suffix)
	}
	versions, err := elfx.ReadVersions(path)
	if err != nil {
		return l, err
	}
	l.Glibc, l.GlibCXX = elfx.Newest(versions.Needed, elfx.Glibc), elfx.Newest(versions.Needed, elfx.GlibCXX)
	l.Partial = lacksKernels(path)
	if l.Code, err = artifact.CodeIn(path, false); err != nil {
		return l, err
	}
	err = elfx.EachSymbol(path, func(s elfx.Symbol) {
		if s.Defined && IsFunction(string(s.Name)) {
			l.Functions = append(l.Functions, string(s.Name))
		}
	})
	return l, err
}

// IsFunction reports whether a symbol is named like one of NCCL's functions.
func IsFunction(symbol string) bool {
	return strings.HasPrefix(strings.TrimPrefix(symbol, "p"), "nccl")
}

// lacksKernels tells from NCCL's own table whether it was built with ONLY_FUNCS, which gives every row that was left out
// the same empty function. In a whole build of any release from 2.19.1 to 2.30.7, at most two rows share a function.
func lacksKernels(path string) bool {
	const mostThatShare = 16
	rows, _ := elfx.ReadFunctionRows(path)
	sharing := map[int32]int{}
	for _, function := range rows {
		if sharing[function]++; function >= 0 && sharing[function] > mostThatShare {
			return true
		}
	}
	return false
}

// Name is what messages call the library.
func (l Library) Name() string {
	if !l.Version.Known() {
		return "an NCCL of unknown version"
	}
	return "NCCL " + l.Version.String()
}

// lacks returns those of some functions that the library is known not to have.
func (l Library) lacks(catalog recipes.Catalog, functions []string) []string {
	switch {
	case l.Path != "":
		return slices.DeleteFunc(slices.Clone(functions), func(f string) bool { return slices.Contains(l.Functions, f) })
	case l.Stock:
		release, _ := catalog.Find(l.Version.String())
		return catalog.Lacks(release, functions)
	}
	return nil // only the library itself can tell what a fork or a patched release has
}

// LostGPUs lists the capabilities for which a library has machine code, and its replacement has none.
func LostGPUs(old, replacement gencode.List) []gencode.Capability {
	return slices.DeleteFunc(gencode.Capabilities(), func(c gencode.Capability) bool {
		return old.Serves(c) != gencode.MachineCode || replacement.Serves(c) == gencode.MachineCode
	})
}
