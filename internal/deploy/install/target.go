// Package install puts an artifact where programs load it, as a transaction that can be undone.
package install

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
)

// Kind is a sort of place to install into.
type Kind string

// The sorts of place.
const (
	Wheel  Kind = "site-packages"
	Conda  Kind = "conda"
	Prefix Kind = "prefix"
)

// Target is a place to install into.
type Target struct {
	Kind Kind
	Base string // the folder that is changed, and that holds the records
	Top  string // below Base, the folder that gets lib, include and bin
	Env  *pyenv.Env
}

const wheelTop = "nvidia/nccl"

// Place is a Python environment or a plain prefix, as the user names it. The zero value is the active environment.
type Place struct{ Python, Prefix string }

// Locate returns the target for a place. InEnv finds it in a Python environment, and is ForEnv or Recorded.
func Locate(ctx context.Context, place Place, environ run.Env, inEnv func(context.Context, *pyenv.Env) Target) (Target, error) {
	if place.Prefix != "" && place.Python != "" {
		return Target{}, fault.Usage("both -prefix and -python are set").Fix("give one of the two")
	}
	if place.Prefix != "" {
		return ForPrefix(place.Prefix)
	}
	env, err := pyenv.Require(ctx, place.Python, environ)
	if err != nil {
		return Target{}, err
	}
	return inEnv(ctx, env), nil
}

// ForPrefix returns the target for a plain tree.
func ForPrefix(dir string) (Target, error) {
	abs, err := filepath.Abs(dir)
	existing := files.Nearest(abs)
	return Target{Kind: Prefix, Base: filepath.Join(files.Real(existing), strings.TrimPrefix(abs, existing))}, err
}

// ForEnv returns the place from which an environment's torch loads NCCL, or else the usual one for that sort of environment.
func ForEnv(ctx context.Context, env *pyenv.Env) Target {
	conda := Target{Kind: Conda, Base: env.Prefix, Env: env}
	if torch := env.Torch(); torch != nil && torch.SharedNCCL {
		// Only torch's own search path counts here: LD_LIBRARY_PATH comes and goes.
		process := loader.Start(loader.ReadSystem(ctx, "/"), "", nil)
		if library, _ := process.Open(torch.Library, process.Main, loader.Local); library != nil {
			for _, c := range process.Candidates(artifact.Soname, library) {
				dir, site := filepath.Dir(filepath.Clean(c.Path)), filepath.Dir(torch.Dir)
				switch {
				case c.Reason.Owner == "":
				case dir == filepath.Join(site, wheelTop, "lib"):
					return Target{Wheel, site, wheelTop, env}
				case env.Conda && files.Real(dir) == files.Real(env.Prefix+"/lib") && (torch.Requirement == "" || files.Exists(c.Path)):
					return conda
				case files.Within(dir, site) && filepath.Base(dir) == "lib" && files.Exists(c.Path) && files.Within(files.Real(c.Path), site):
					return Target{Wheel, site, strings.TrimPrefix(filepath.Dir(dir), site+"/"), env}
				}
			}
		}
		if env.Conda && torch.Requirement == "" {
			return conda
		}
	}
	for _, site := range ownSites(env) {
		if files.Exists(filepath.Join(site, wheelTop)) {
			return Target{Wheel, site, wheelTop, env}
		}
	}
	if env.Conda {
		return conda
	}
	return Target{Wheel, env.Purelib, wheelTop, env}
}

// ownSites leaves out the base interpreter's site-packages, which a venv may see but which is not its to change.
func ownSites(env *pyenv.Env) []string {
	return slices.DeleteFunc(slices.Clone(env.Sites), func(site string) bool {
		return !files.Within(site, env.Prefix) && files.Exists(env.Prefix+"/pyvenv.cfg")
	})
}

// Recorded returns the target in an environment that has install records, or else the one that an install would use.
func Recorded(ctx context.Context, env *pyenv.Env) Target {
	usual := ForEnv(ctx, env)
	for _, base := range slices.Concat([]string{usual.Base}, ownSites(env), []string{env.Prefix}) {
		if files.IsDir(filepath.Join(base, stateDir)) {
			usual.Base = base
			break
		}
	}
	return usual
}

// LibraryPath returns the path by which the loader knows the installed library.
func (t Target) LibraryPath() string { return filepath.Join(t.Base, t.Top, "lib", artifact.Soname) }

func (t Target) path(rel string) string { return filepath.Join(t.Base, rel) }
