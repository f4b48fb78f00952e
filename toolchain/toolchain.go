package toolchain

import (
	"context"
	"encoding/json"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
)

// Toolchain is everything that turns NCCL's source into a library.
type Toolchain struct {
	Toolkit  Toolkit
	Runtime  Runtime
	Compiler Compiler
	Linker   string
	Archiver string
	LLVM     LLVM // only for a build with bitcode
}

// Join puts a toolchain together.
func (m Machine) Join(ctx context.Context, t Toolkit, r Runtime, c Compiler) Toolchain {
	return Toolchain{Toolkit: t, Runtime: r, Compiler: c, Linker: m.CompilerFile(ctx, c, "prog", "ld"), Archiver: m.CompilerFile(ctx, c, "prog", "ar")}
}

// Prefixes returns the folders in the cache that hold the toolkit and, if that came apart from it, the compiler. Each is empty if
// there is none.
func (tc Toolchain) Prefixes() (toolkit, compiler string) {
	if tc.Toolkit.Provided {
		toolkit = tc.Toolkit.Root
	}
	if prefix := tc.Compiler.Prefix; prefix != "" && files.Real(prefix) != toolkit {
		compiler = prefix
	}
	return toolkit, compiler
}

// Paths is where a toolchain was last used on this machine. A key names files by their hashes alone, so this is the only way back
// to a toolchain that lies in no usual folder. It is a hint, and may be out of date.
type Paths struct{ NVCC, CXX, Runtime string }

func pathsQuestion(t spec.Toolchain) []string { return []string{"place", spec.TextOf(t.Lines())} }

// RememberPaths records where the toolchain of a spec lies.
func (m Machine) RememberPaths(t spec.Toolchain, chain Toolchain) {
	paths := Paths{chain.Toolkit.NVCC, chain.Compiler.Path, chain.Runtime.Path}
	if data, err := json.Marshal(paths); err == nil && paths != m.LastPaths(t) {
		m.Home.Remember(string(data), pathsQuestion(t)...)
	}
}

// LastPaths returns the zero value for a toolchain that has not been used here.
func (m Machine) LastPaths(t spec.Toolchain) (paths Paths) {
	_ = json.Unmarshal([]byte(m.Home.Recall(pathsQuestion(t)...)), &paths)
	return paths
}
