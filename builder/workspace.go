package builder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/toolchain"
)

// workspace is the private folder of one run of make:
//
//	nccl/   a copy of the source
//	build/  BUILDDIR
//	tools/  links to the toolchain
//	bin/    the shim, first on PATH
//	tmp/
type workspace struct {
	root      string
	plan      *Plan
	tools     toolchain.Mounted
	env       run.Env
	variables []string           // make's arguments
	weights   map[string]float64 // of the objects that make will compile, by their path in the workspace
}

func (w *workspace) path(parts ...string) string {
	return filepath.Join(append([]string{w.root}, parts...)...)
}

// newWorkspace fills root. Steps is the folder in which the shim keeps finished work.
func (b *Builder) newWorkspace(ctx context.Context, p *Plan, root, steps string) (_ *workspace, err error) {
	w := &workspace{root: root, plan: p}
	if err := errors.Join(os.Mkdir(w.path("tmp"), 0o755), os.MkdirAll(steps, 0o755)); err != nil {
		return nil, err
	}
	headerNames, err := b.placeSource(ctx, w)
	if err != nil {
		return nil, err
	}
	if w.tools, err = p.chain.Mount(w.path("tools")); err != nil {
		return nil, err
	}
	makeProgram, err := b.program(ctx, p, "make", "make")
	if err != nil {
		return nil, err
	}
	config := shim.Config{
		Tools: w.tools, Linker: p.chain.Linker, Archiver: p.chain.Archiver, Make: w.path("bin", "make"), Cache: steps,
		PathMaps: w.pathMaps(), Standard: p.standard, Symbols: p.request.Symbols, Fast: p.Fast,
		// A precompiled header would carry the workspace's path into debug information.
		Precompile:   p.Fast && !p.request.Symbols && p.chain.Compiler.Family == toolchain.GCC,
		StaticStdlib: p.chain.Compiler.Private, SharedRuntime: !p.chain.Runtime.Static,
	}
	// A new header could hide one that a cached step read, so their names count too.
	config.Salt = files.HashWords(slices.Concat([]string{method, onOff(config.Symbols)}, p.toolchainInputs(), headerNames)...)
	marker, err := shim.Install(root, config, p.fingerprint.Headers)
	if err != nil {
		return nil, err
	}
	if err := os.Symlink(makeProgram, config.Make); err != nil {
		return nil, err
	}
	w.env = b.machine.BuildEnv(w.path("tmp"))
	// With no repository to find, the releases that embed `git describe` embed "unknown".
	w.env = w.env.With(marker, "PATH="+w.path("bin")+":"+w.env.Get("PATH"), "GIT_DIR="+os.DevNull, "PYTHONHASHSEED=0", "PYTHONDONTWRITEBYTECODE=1")
	if _, err := (run.Cmd{Path: w.path("bin", "which"), Env: w.env}).Output(ctx); errors.Is(err, fs.ErrPermission) {
		return nil, fault.Unable("programs cannot be run in %s, so NCCL's generator cannot: is it mounted noexec?", filepath.Dir(root)).
			Fix("set NCCLBUILD_HOME to a folder on another file system")
	}
	if files.Exists(w.path("nccl", generator)) {
		if err := b.placePython(ctx, w); err != nil {
			return nil, err
		}
	}
	cuda := p.chain.Toolkit.Version
	w.variables = []string{
		"BUILDDIR=" + w.path("build"), "CUDA_HOME=" + w.tools.Home, "CUDA_INC=" + w.tools.Include, "CUDA_LIB=" + w.tools.Lib,
		"NVCC=" + w.path("bin", shim.NVCC), "CXX=" + w.path("bin", shim.CXX), "NVCC_GENCODE=" + p.Gencode.String(), "ONLY_FUNCS=" + p.Only,
		// The makefiles would ask nvcc for these again in every recipe.
		"CUDA_VERSION=" + cuda.String(), fmt.Sprint("CUDA_MAJOR=", cuda.Major()), fmt.Sprint("CUDA_MINOR=", cuda.Minor()),
	}
	if config.SharedRuntime {
		w.variables = append(w.variables, "CUDARTLIB=cudart")
	}
	return w, nil
}

// generator is the script that writes the kernels, from 2.19.
const generator = "src/device/generate.py"

// placeSource copies and patches the source, and returns the names of the files in it that could be included.
func (b *Builder) placeSource(ctx context.Context, w *workspace) (names []string, err error) {
	dir := w.path("nccl")
	if err := w.plan.tree.CopyTo(dir); err != nil {
		return nil, err
	}
	for _, patch := range w.plan.patches {
		if err := b.fetcher(w.plan).Apply(ctx, patch, dir); err != nil {
			return nil, err
		}
	}
	err = files.Walk(dir, nil, func(rel string, d fs.DirEntry) error {
		switch path := filepath.Join(dir, rel); filepath.Ext(rel) {
		case ".cc", ".cu", ".cpp", ".md":
		case ".py", ".sh":
			// A source that came through a zip file or Windows has lost its execute bits.
			if data, _ := os.ReadFile(path); d.Type().IsRegular() && bytes.HasPrefix(data, []byte("#!")) {
				return os.Chmod(path, 0o755)
			}
		default:
			names = append(names, rel)
		}
		return nil
	})
	return names, err
}

// program returns a program from PATH, or provides the conda package that has it.
func (b *Builder) program(ctx context.Context, p *Plan, name, condaPackage string) (string, error) {
	if path := b.machine.Env.Find(name); path != "" {
		return path, nil
	}
	prefix, err := b.provide(ctx, p, toolchain.ProgramOrder(condaPackage))
	if err != nil {
		return "", fault.Unable("%s is not on PATH, and could not be provided: %w", name, err).Fix("install %s", name)
	}
	return filepath.Join(prefix, "bin", name), nil
}

// placePython links the interpreter itself, since a launcher such as pyenv's needs the user's environment.
func (b *Builder) placePython(ctx context.Context, w *workspace) error {
	python, err := b.program(ctx, w.plan, "python3", "python")
	if err != nil {
		return err
	}
	out, err := run.Cmd{Path: python, Args: []string{"-I", "-S", "-c", "import sys; print(sys.executable)"}, Env: b.machine.Env, Timeout: time.Minute}.Output(ctx)
	if err != nil || !run.IsProgram(text.LastLine(out.Stdout)) {
		return fault.Unable("NCCL's kernel generator needs python3, and %s does not run: %v", python, err).Fix("put a working python3 first on PATH")
	}
	return os.Symlink(files.Real(text.LastLine(out.Stdout)), w.path("bin", "python3"))
}

// pathMaps returns the flags that keep the places of the workspace and the toolchain out of __FILE__ and debug information.
// GCC may name a system header by its real path, and takes the last map that fits.
func (w *workspace) pathMaps() (flags []string) {
	p := w.plan
	flag, c := "-ffile-prefix-map=", p.chain.Compiler
	if c.Family == toolchain.GCC && c.Version.Major() < 8 || c.Family == toolchain.Clang && c.Version.Major() < 10 {
		flag = "-fdebug-prefix-map="
	}
	add := func(dir, name string) {
		if dir != "/usr" && !strings.HasPrefix(dir, "/usr/include") && !strings.Contains(dir, "=") {
			flags = append(flags, flag+dir+"="+name)
		}
	}
	add(p.chain.Toolkit.Root, "/cuda")
	for _, dir := range p.fingerprint.HeaderFolders {
		add(dir, "/host/"+filepath.Base(dir))
		add(files.Real(dir), "/host/"+filepath.Base(dir))
	}
	add(w.root, ".")
	return flags
}
