package toolchain

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// LLVM is a clang with the programs that NCCL passes its bitcode through. The zero value is none.
type LLVM struct {
	Clang   string // its real path
	Version Version
	Headers string // the folder of clang's own
}

// LLVMPrograms are those that must lie beside clang.
var LLVMPrograms = []string{"opt", "llvm-dis", "llvm-as"}

// OldestLLVM is the first that compiles for sm_90, which NCCL's bitcode is for.
const OldestLLVM = 16

// Program returns the path of one of LLVMPrograms.
func (l LLVM) Program(name string) string { return filepath.Join(filepath.Dir(l.Clang), name) }

// LLVMs lists those that are whole and new enough, the newest first.
func (m Machine) LLVMs(ctx context.Context) (found []LLVM) {
	for _, dir := range append(m.Env.Folders("PATH"), m.glob("usr/lib/llvm-*/bin", "usr/lib64/llvm*/bin")...) {
		for _, path := range slices.Concat(files.Glob(dir, "clang"), files.Glob(dir, "clang-[0-9]*")) {
			l := LLVM{Clang: files.Real(path)}
			isPartial := slices.ContainsFunc(LLVMPrograms, func(name string) bool { return !run.IsProgram(l.Program(name)) })
			if isPartial || slices.ContainsFunc(found, func(other LLVM) bool { return other.Clang == l.Clang }) {
				continue
			}
			version, _ := m.askCompiler(ctx, Compiler{Path: l.Clang}, "-dumpversion")
			resources, _ := m.askCompiler(ctx, Compiler{Path: l.Clang}, "-print-resource-dir")
			l.Version, l.Headers = dotted.Find(version.Stdout), filepath.Join(strings.TrimSpace(resources.Stdout), "include")
			if l.Version.Major() >= OldestLLVM {
				found = append(found, l)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b LLVM) int { return b.Version.Compare(a.Version) })
	return found
}
