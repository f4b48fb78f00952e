package toolchain

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/cache"
)

// Providable lists the toolkits that conda-forge has, in order of preference. It has no nvcc before CUDA 12.
var Providable = []string{"12.6", "12.9", "13.0", "12.8", "13.1", "13.2", "12.5", "12.4", "12.3", "12.2", "12.1", "12.0"}

// readyFile marks a prefix as complete. Conda writes a prefix's path into it, so it cannot be published by rename.
const readyFile = ".ncclbuild-ready"

// Package is an exact conda package, as name=version=build.
type Package string

var packageForm = regexp.MustCompile(`^\w[\w.+-]*=[\w.+!]+=[\w.+]+$`)

// Valid reports whether p has that form, and so cannot be taken for an option, a URL or another channel.
func (p Package) Valid() bool { return packageForm.MatchString(string(p)) }

// Order is a set of conda packages to be installed in the cache.
type Order struct {
	name, what string
	specs      []string
}

// ToolkitOrder asks for a toolkit with a compiler whose code runs on glibc 2.28 and later.
// GCC stays below 14, which refuses the C++11 of older releases.
func ToolkitOrder(cuda Version) Order {
	platform := "linux-64"
	if runtime.GOARCH == "arm64" {
		platform = "linux-aarch64"
	}
	return Order{"cuda-" + cuda.String(), fmt.Sprintf("CUDA %s with g++ and a glibc 2.28 sysroot %s", cuda, toolkitTerms), []string{
		"cuda-version=" + cuda.String(), "cuda-nvcc", "cuda-cuobjdump", "cuda-nvdisasm", "gxx_" + platform + "<14", "sysroot_" + platform + "=2.28",
	}}
}

const toolkitTerms = "(about 1 GB; CUDA comes under NVIDIA's End User License Agreement, https://docs.nvidia.com/cuda/eula/)"

// ExactOrder asks for the packages of a lock file.
func ExactOrder(packages []Package) Order {
	specs := make([]string, len(packages))
	for i, p := range packages {
		specs[i] = string(p)
	}
	return Order{"locked-" + files.HashWords(specs...).Short(), "the locked toolchain " + toolkitTerms, specs}
}

// ProgramOrder asks for make or python.
func ProgramOrder(name string) Order {
	return Order{name, name + " (under 200 MB; free software)", []string{name}}
}

// Name returns the name of the order's folder in the cache.
func (o Order) Name() string { return o.name }

func (o Order) String() string { return o.what }

// Installer returns micromamba, mamba or conda, or "" if the machine has none.
func (m Machine) Installer() string {
	for _, path := range []string{m.Env.Find("micromamba"), m.Env.Get("MAMBA_EXE"), m.Env.Find("mamba"), m.Env.Find("conda"), m.Env.Get("CONDA_EXE")} {
		if run.IsProgram(path) {
			return path
		}
	}
	return ""
}

// Provided returns the prefix of an order, and whether it is there already.
func (m Machine) Provided(o Order) (string, bool) {
	prefix := m.Home.Path(cache.Toolchains, o.name)
	return prefix, files.Exists(filepath.Join(prefix, readyFile))
}

// Provide installs an order from conda-forge, after saying so on notes, and returns its prefix.
func (m Machine) Provide(ctx context.Context, o Order, notes io.Writer) (string, error) {
	lock, err := files.WaitLock(ctx, m.Home.LockPath(cache.Toolchains, o.name), files.Exclusive, func() {
		fmt.Fprintln(notes, "waiting for another command that is installing", o.name)
	})
	if err != nil {
		return "", err
	}
	defer lock.Remove()
	prefix, ready := m.Provided(o)
	if ready {
		return prefix, nil
	}
	installer := m.Installer()
	if installer == "" {
		return "", fault.Unable("%s is needed, and there is no micromamba, mamba or conda to install it with", o.name).
			Fix("install micromamba, or install these yourself from conda-forge: %s", text.Command(o.specs...))
	}
	if _, err := m.Home.Make(cache.Toolchains); err != nil {
		return "", err
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	fmt.Fprintf(notes, "installing %s from conda-forge into %s\n", o.what, prefix)
	args := append([]string{"create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix", prefix}, o.specs...)
	// The last setting keeps the prefix out of the user's list of environments.
	if out, err := (run.Cmd{Path: installer, Args: args, Env: m.Env.With("CONDA_REGISTER_ENVS=false")}).Output(ctx); err != nil {
		_ = os.RemoveAll(prefix)
		return "", fault.Unable("could not install %s: %w\n%s", o.name, err, run.Redact(strings.TrimSpace(out.Stderr))).
			Fix("check the way to conda-forge, or name an installed toolkit with -cuda; the command was: %s", text.Command(append([]string{installer}, args...)...))
	}
	return prefix, os.WriteFile(filepath.Join(prefix, readyFile), nil, 0o644)
}

// Packages returns the exact packages of a provided toolkit, sorted.
func (t Toolkit) Packages() (packages []Package) {
	if !t.Provided {
		return nil
	}
	for _, path := range files.Glob(t.Root, "conda-meta/*.json") {
		// The name is <name>-<version>-<build>.json, and only the first part may hold hyphens.
		parts := strings.Split(strings.TrimSuffix(filepath.Base(path), ".json"), "-")
		if n := len(parts); n >= 3 {
			packages = append(packages, Package(strings.Join(parts[:n-2], "-")+"="+parts[n-2]+"="+parts[n-1]))
		}
	}
	slices.Sort(packages)
	return packages
}
