package toolchain

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// Providable lists the toolkits that conda-forge has, in order of preference. It has no nvcc before CUDA 12.
var Providable = []string{"12.6", "12.9", "13.0", "12.8", "13.1", "13.2", "12.5", "12.4", "12.3", "12.2", "12.1", "12.0"}

// Package is an exact conda package, as name=version=build.
type Package string

var packageForm = regexp.MustCompile(`^\w[\w.+-]*=[\w.+!]+=[\w.+]+$`)

// Valid reports whether p has that form, and so cannot be taken for an option, a URL or another channel.
func (p Package) Valid() bool { return packageForm.MatchString(string(p)) }

// ToolkitOrder asks for a toolkit with a compiler whose code runs on glibc 2.28 and later.
// GCC stays below 14, which refuses the C++11 of older releases.
func ToolkitOrder(cuda Version) Download {
	platform := "linux-64"
	if runtime.GOARCH == "arm64" {
		platform = "linux-aarch64"
	}
	return Download{
		provider: condaForge{},
		name:     "cuda-" + cuda.String(),
		what:     fmt.Sprintf("CUDA %s with g++ and a glibc 2.28 sysroot %s", cuda, toolkitTerms),
		cuda:     cuda,
		specs: []string{
			"cuda-version=" + cuda.String(), "cuda-nvcc", "cuda-cuobjdump", "cuda-nvdisasm",
			"gxx_" + platform + "<14", "sysroot_" + platform + "=2.28",
		},
	}
}

const toolkitTerms = "(about 1 GB; CUDA comes under NVIDIA's End User License Agreement, https://docs.nvidia.com/cuda/eula/)"

// ExactOrder asks for the packages of a lock file.
func ExactOrder(packages []Package) Download {
	d := Download{provider: condaForge{}, what: "the locked toolchain " + toolkitTerms}
	for _, p := range packages {
		d.specs = append(d.specs, string(p))
		if version, isCUDA := strings.CutPrefix(string(p), "cuda-version="); isCUDA {
			d.cuda = dotted.Find(version)
		}
	}
	d.name = "locked-" + files.HashWords(d.specs...).Short()
	return d
}

// ProgramOrder asks for make or python.
func ProgramOrder(name string) Download {
	return Download{provider: condaForge{}, name: name, what: name + " (under 200 MB; free software)", specs: []string{name}}
}

// Installer returns micromamba, mamba or conda, or "" if the machine has none.
func (m Machine) Installer() string {
	for _, path := range []string{m.Env.Find("micromamba"), m.Env.Get("MAMBA_EXE"), m.Env.Find("mamba"), m.Env.Find("conda"), m.Env.Get("CONDA_EXE")} {
		if run.IsProgram(path) {
			return path
		}
	}
	return ""
}

// condaForge provides packages through the user's own conda client, which knows the user's mirrors.
type condaForge struct{}

func (condaForge) name() string { return "conda-forge" }

func (condaForge) toolkits(Machine) (list []Download) {
	for _, version := range Providable {
		list = append(list, ToolkitOrder(dotted.Find(version)))
	}
	return list
}

func (condaForge) obstacle(m Machine, _ Download) error {
	if m.Installer() == "" {
		return fault.Unable("there is no micromamba, mamba or conda").Fix("install micromamba")
	}
	return nil
}

func (condaForge) fetch(ctx context.Context, m Machine, d Download, prefix string, notes io.Writer) error {
	installer := m.Installer()
	if installer == "" {
		return fault.Unable("%s is needed, and there is no micromamba, mamba or conda to install it with", d.name).
			Fix("install micromamba, or install these yourself from conda-forge: %s", text.Command(d.specs...))
	}
	fmt.Fprintf(notes, "installing %s from conda-forge into %s\n", d.what, prefix)
	args := append([]string{"create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix", prefix}, d.specs...)
	// This setting keeps the prefix out of the user's list of environments.
	env := m.Env.With("CONDA_REGISTER_ENVS=false")
	out, err := run.Cmd{Path: installer, Args: args, Env: env}.Output(ctx)
	if err != nil {
		command := text.Command(append([]string{installer}, args...)...)
		return fault.Unable("could not install %s: %w\n%s", d.name, err, run.Redact(strings.TrimSpace(out.Stderr))).
			Fix("check the way to conda-forge, or name an installed toolkit with -cuda; the command was: %s", command)
	}
	return nil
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
