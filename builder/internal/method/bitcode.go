package method

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// This file builds libnccl_device.bc, with NCCL's own target ir.build. That runs clang, which the shim does not stand in front of.

// WithLLVM adds a clang and its programs to a fingerprint.
func (f Fingerprint) WithLLVM(ctx context.Context, home cache.Dir, llvm toolchain.LLVM) (Fingerprint, error) {
	programs := append(named(llvm.Program, toolchain.LLVMPrograms...), member{"clang", llvm.Clang})
	headers := headerFiles(files.RealFolders(llvm.Headers), func(string) func(string) bool { return nil })
	sum, err := hashMembers(home, append(withOwnLibraries(ctx, programs...), headers...))
	f.Parts = append(slices.Clone(f.Parts), spec.Part{Name: spec.ClangPart, SHA256: sum})
	return f, errors.Join(err, ctx.Err())
}

// clangHome makes, in a new folder, a toolkit in the one layout that clang knows. It returns the flags that keep clang to the headers
// which the key covers, and keep paths out of its output.
func clangHome(chain toolchain.Toolchain, dir string) (flags []string, err error) {
	// clang includes a header of cuRAND's, which NCCL does not use and a small toolkit lacks.
	err = errors.Join(os.MkdirAll(dir+"/nvvm", 0o755), os.Mkdir(dir+"/lib", 0o755), os.Mkdir(dir+"/empty", 0o755),
		os.WriteFile(dir+"/empty/curand_mtgp32_kernel.h", nil, 0o644))
	links := map[string]string{"bin": chain.Toolkit.Root + "/bin", "include": chain.Runtime.Headers, "nvvm/libdevice": chain.Toolkit.Libdevice}
	flags = []string{"--no-default-config", "-nostdlibinc", "-I" + dir + "/empty", "-fuse-cuid=none", "-Wno-unknown-cuda-version", "-ffile-prefix-map=" + chain.LLVM.Headers + "=/clang"}
	for i, headers := range chain.Compiler.Includes {
		if !files.Exists(headers + "/stdarg.h") { // clang has its own of those that belong to the compiler
			links[fmt.Sprint("host", i)] = headers
			flags = append(flags, "-idirafter", fmt.Sprint(dir, "/host", i))
		}
	}
	for link, target := range links {
		err = errors.Join(err, os.Symlink(target, filepath.Join(dir, link)))
	}
	return flags, err
}

// ProbeBitcode compiles a small kernel to bitcode, in an empty folder.
func ProbeBitcode(ctx context.Context, users run.Env, chain toolchain.Toolchain, dir string) error {
	flags, err := clangHome(chain, dir+"/cuda")
	if err != nil {
		return err
	}
	const source = "#include <cuda/atomic>\n#include <cuda_fp16.h>\n__device__ __half twice(__half h) { return __hadd(h, h); }\n"
	flags = append(flags, "-std=gnu++17", "-x", "cuda", "--cuda-path=cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_90", "-D_NV_RSQRT_SPECIFIER=",
		"-Icuda/include", "-Icuda/include/cccl", "-Icuda/later", "-c", "-emit-llvm", "probe.cu")
	// Newer releases of NCCL bring this header themselves, which clang includes and CUDA 13 lacks.
	if err := errors.Join(os.WriteFile(dir+"/probe.cu", []byte(source), 0o644), os.Mkdir(dir+"/cuda/later", 0o755),
		os.WriteFile(dir+"/cuda/later/texture_fetch_functions.h", nil, 0o644)); err != nil {
		return err
	}
	if out, err := (run.Cmd{Path: chain.LLVM.Clang, Args: flags, Dir: dir, Env: environment(users, dir)}).Output(ctx); err != nil {
		return fmt.Errorf("clang %s does not work with CUDA %s: %s", chain.LLVM.Version, chain.Toolkit.Version, text.FirstError(out.All()))
	}
	return nil
}

// makeBitcode comes after the library, whose headers it needs.
func (w *Workspace) makeBitcode(ctx context.Context, log io.Writer) error {
	chain, home := w.materials.Toolchain, w.path("tools", "clang")
	flags, err := clangHome(chain, home)
	err = errors.Join(err, os.Symlink(chain.LLVM.Clang, home+"/clang"))
	// make hands its variables to a shell, so the flags, which hold the user's paths, go through a file.
	var quoted []string
	for _, flag := range append(flags, "-ffile-prefix-map="+w.root+"=.") {
		quoted = append(quoted, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(flag)+`"`)
	}
	err = errors.Join(err, os.WriteFile(home+"/flags", []byte(strings.Join(quoted, "\n")), 0o644))
	args := slices.Concat([]string{"--old-file=src.build", "ir.build"}, w.variables, []string{"CUDA_HOME=" + home, "CLANG=" + home + "/clang @" + home + "/flags"})
	for _, name := range toolchain.LLVMPrograms {
		err = errors.Join(err, os.Symlink(chain.LLVM.Program(name), filepath.Join(home, name)))
		args = append(args, strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+filepath.Join(home, name))
	}
	if err != nil {
		return err
	}
	return w.runMake(ctx, log, nil, args)
}
