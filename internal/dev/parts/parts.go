// Package parts fetches the real things that the tests and the benchmark use, and keeps them between runs.
package parts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Dir returns the folder that holds the parts: NCCLBUILD_PARTS, or ncclbuild-parts in the user's cache folder.
func Dir() string {
	userCache, _ := os.UserCacheDir()
	return cmp.Or(os.Getenv("NCCLBUILD_PARTS"), filepath.Join(userCache, "ncclbuild-parts"))
}

// Home returns the ncclbuild cache that holds the provided toolkits and NCCL's source.
func Home() cache.Dir { return cache.Dir(filepath.Join(Dir(), "home")) }

// NoNVIDIA is the variable that keeps ncclbuild away from NVIDIA's archive server.
const NoNVIDIA = toolchain.MirrorVariable + "=/nonexistent"

// Part is a conda prefix.
type Part struct {
	name  string
	specs []string
	cuda  string // the CUDA that the solver is told the driver has
}

// The conda parts.
var (
	Torch21   = Part{"torch-2.1", []string{"pytorch=2.1.2=cuda118*"}, "11.8"}
	Torch210  = Part{"torch-2.10", []string{"pytorch=2.10.0=cuda129*"}, "12.9"}
	NCCL299   = Part{"nccl-2.9.9", []string{"--no-deps", "nccl=2.9.9"}, "11.8"}
	NCCL229   = Part{"nccl-2.29.3", []string{"--no-deps", "nccl=2.29.3", "cuda-version=12"}, "12.9"}
	Runtime11 = Part{"cudatoolkit-11.3", []string{"--no-deps", "cudatoolkit=11.3.1"}, "11.8"}
	// Frameworks has XGBoost as a library alone, since no Python package of it for CUDA 12 is at hand.
	Frameworks = Part{"frameworks", []string{"python=3.12", "cuda-version=12.9", "cupy=13.6", "jaxlib=0.10.2=cuda129*", "jax", "libxgboost=3.2.0=cuda129*", "nccl"}, "12.9"}
	LLVM       = Part{"llvm", []string{"clang>=19", "llvm-tools>=19"}, ""}
	Tools      = Part{"tools", []string{"uv", "cmake", "pkg-config"}, ""}
)

// The linters are pinned, so that a new release of one cannot fail code that has not changed.
var (
	GoLinter      = pinned("golangci-lint=2.12.2")
	PythonLinters = pinned("ruff=0.16.9", "mypy=2.3.0", "python=3.11")
)

// pinned returns a part that is named after its versions, so that it is installed again when one of them changes.
func pinned(specs ...string) Part {
	return Part{name: strings.ReplaceAll(strings.Join(specs, "-"), "=", "-"), specs: specs}
}

// Get returns the part's prefix, which it installs on first use.
func (p Part) Get(ctx context.Context) (string, error) { return once(ctx, p.name, p.create) }

// once returns the folder of a part, which it has filled on first use.
func once(ctx context.Context, name string, fill func(ctx context.Context, dir string) error) (string, error) {
	dir := filepath.Join(Dir(), name)
	lock, err := files.WaitLock(ctx, dir+".lock", files.Exclusive, nil)
	if err != nil {
		return "", err
	}
	defer lock.Release()
	if files.Exists(dir + ".ready") {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(ctx, dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(dir+".ready", nil, 0o644)
}

// Remove deletes the part, so that it is installed again at its next use.
func (p Part) Remove() error {
	prefix := filepath.Join(Dir(), p.name)
	return errors.Join(os.RemoveAll(prefix+".ready"), os.RemoveAll(prefix))
}

func (p Part) create(ctx context.Context, prefix string) error {
	installer := Installer()
	if installer == "" {
		return fmt.Errorf("%s needs micromamba, mamba or conda", p.name)
	}
	// The downloads weigh gigabytes, and the prefix holds hard links to all that it needs of them.
	downloads := prefix + ".downloads"
	defer os.RemoveAll(downloads)
	_, err := run.Cmd{
		Path: installer, Env: append(os.Environ(), "CONDA_OVERRIDE_CUDA="+p.cuda, "CONDA_PKGS_DIRS="+downloads),
		Args: append([]string{"create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix", prefix}, p.specs...),
	}.Output(ctx)
	return err
}

// Installer returns micromamba, mamba or conda, or "".
func Installer() string { return toolchain.Machine{Env: os.Environ()}.Installer() }

// Binary compiles the ncclbuild binary of this checkout to a path.
func Binary(ctx context.Context, path string) error {
	_, err := run.Cmd{Path: "go", Args: []string{"build", "-o", path, "ncclbuild/cmd/ncclbuild"}, Env: append(os.Environ(), "CGO_ENABLED=0")}.Output(ctx)
	return err
}

// LockedToolkit returns the prefix of the toolchain that a lock names, which it downloads on first use.
func LockedToolkit(ctx context.Context, lock lockfile.File) (string, error) {
	machine := toolchain.Machine{Env: os.Environ(), Home: cache.Dir(filepath.Join(Dir(), "locked"))}
	download, err := toolchain.DownloadOf(lock.Toolkit)
	if err != nil {
		return "", err
	}
	return machine.Provide(ctx, download, io.Discard)
}

// Toolkit has the binary provide a version of CUDA and fetch NCCL from Debian, and returns the two folders.
func Toolkit(ctx context.Context, binary, version string) (toolkit, source string, err error) {
	lock := filepath.Join(Dir(), "cuda-"+version+".lock")
	if err := os.MkdirAll(Dir(), 0o755); err != nil {
		return "", "", err
	}
	ncclbuild := func(args ...string) (run.Result, error) {
		args = append(args, "-cuda="+version, "-arch=80", "-source=debian")
		env := run.Env(os.Environ()).Without("VIRTUAL_ENV", "CONDA_PREFIX", "CXX").With("NCCLBUILD_HOME="+string(Home()), NoNVIDIA)
		return run.Cmd{Path: binary, Args: args, Env: env}.Output(ctx)
	}
	if _, err := ncclbuild("lock", "-lock="+lock); err != nil {
		return "", "", err
	}
	out, err := ncclbuild("plan", "-json")
	if err != nil {
		return "", "", err
	}
	var plan struct{ NVCC string }
	err = json.Unmarshal([]byte(out.Stdout), &plan)
	return filepath.Dir(filepath.Dir(plan.NVCC)), Home().Path(cache.Sources, string((recipes.Catalog{}).Default(recipes.Version{}).Tree)), err
}
