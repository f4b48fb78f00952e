package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

// installPackage has pip, uv or conda supply the library: the package that should own the file, or else the wheel that
// torch pins, or else a newer wheel.
func (x *exam) installPackage(t trouble) string {
	if x.Python == "" || !x.canInstall(t) || x.status.Installed {
		return ""
	}
	own := x.describe(x.target.LibraryPath())
	x.findOwner(own)
	if wanted, found := x.rightfulOwner(own); found && !slices.Contains(own.owners, wanted) && x.packageServes(t, dotted.Find(wanted.Version), own) {
		return x.afterCause(t, keepUnowned(own)+x.reinstallCommand(wanted))
	}
	isUnowned := len(own.owners) == 0 && files.Exists(own.Path)
	if x.target.Kind != install.Wheel || !strings.HasSuffix(own.Path, wheelLibrary) || isUnowned || !x.hasPip() && x.machine.Env.Find("uv") == "" {
		return ""
	}
	name := x.wheelName(own)
	if x.Torch != nil && x.Torch.Requirement != "" && !own.Version.Equal(x.Torch.NCCL) && x.packageServes(t, x.Torch.NCCL, own) {
		return x.afterCause(t, x.pip("install", "--force-reinstall", "--no-deps", x.Torch.Requirement))
	}
	// The newest wheel is what pip takes. It adds code for new GPUs, but none for old ones, and for CUDA 11 there are no more.
	isOld := func(gpu gencode.Capability) bool {
		return gpu < 60 || len(own.Code) > 0 && own.Code.Serves(gpu) == gencode.NoCode && gpu < own.Code.Sorted()[len(own.Code)-1].Arch.Capability
	}
	if name == "" || name == "nvidia-nccl-cu11" || slices.ContainsFunc(x.Hardware.Capabilities(), isOld) || x.breaksGraphs(own) {
		return ""
	}
	for _, release := range x.machine.Catalog.Releases() {
		if !own.Version.Less(release.Version) || !x.packageServes(t, release.Version, own) {
			continue
		}
		if !own.Version.Known() {
			return x.afterCause(t, x.pip("install", "--force-reinstall", "--no-deps", name))
		}
		return x.afterCause(t, x.pip("install", "--upgrade", "--no-deps", name+">="+release.Version.String()))
	}
	return ""
}

// keepUnowned starts a command with a backup of a library that is no package's. It may be somebody's own build, and pip
// and conda would keep none.
func keepUnowned(c *Copy) string {
	info, err := os.Lstat(c.Path)
	if err != nil || !info.Mode().IsRegular() || c.damage != nil || len(c.owners) > 0 {
		return ""
	}
	return text.Command("cp", "--backup=numbered", c.Path, filepath.Join(filepath.Dir(c.Path), "kept-libnccl")) + " && "
}

// wheelName returns NVIDIA's wheel for the environment's CUDA, or "" if that is not known.
func (x *exam) wheelName(own *Copy) string {
	major := own.CUDA.Major()
	if plugins := x.inSites("jax_plugins/xla_cuda[0-9]*"); len(plugins) > 0 {
		major = dotted.Find(filepath.Base(plugins[0])).Major()
	}
	if x.Torch != nil && x.Torch.CUDA.Known() {
		major = x.Torch.CUDA.Major()
	}
	if major < 11 {
		return ""
	}
	return fmt.Sprint("nvidia-nccl-cu", major)
}

// packageServes reports whether a published package of a release would give a load what it needs, as far as the catalog
// can tell. The package is taken to be for the same CUDA as the file that is there, and to have code for each GPU from
// Maxwell on that this CUDA knows.
func (x *exam) packageServes(t trouble, version dotted.Version, there *Copy) bool {
	catalog, cuda := x.machine.Catalog, there.CUDA
	if !cuda.Known() && x.Torch != nil {
		cuda = x.Torch.CUDA
	}
	oldest := gencode.Capability(50)
	if cuda.Major() >= 13 {
		oldest = 75
	}
	wanted := x.wantedOfNCCL(t.load)
	_, allPinned := catalog.FirstWithAll(wanted)
	return (allPinned || len(wanted) == 0) && len(catalog.Lacks(recipes.Release{Version: version}, wanted)) == 0 &&
		len(x.problems(&Copy{Version: version, CUDA: cuda}, t.name)) == 0 &&
		!slices.ContainsFunc(x.Hardware.Capabilities(), func(gpu gencode.Capability) bool { return gpu < oldest })
}

// reinstallCommand returns the command that puts a package's files back.
func (x *exam) reinstallCommand(p pyenv.Package) string {
	if p.Conda() {
		return fmt.Sprintf("conda install --force-reinstall -p %s %s", text.Quote(x.env.Prefix), text.Quote(p.Name+"="+p.Version))
	}
	return x.pip("install", "--force-reinstall", "--no-deps", p.Name+"=="+p.Version)
}

func (x *exam) hasPip() bool { return len(x.inSites("pip-*.dist-info")) > 0 }

// pip returns a command of pip's, or of uv's in an environment that has no pip.
func (x *exam) pip(verb string, args ...string) string {
	if x.hasPip() {
		return text.Command(append([]string{x.env.Python, "-m", "pip", verb}, args...)...)
	}
	return text.Command(append([]string{"uv", "pip", verb, "--python", x.env.Python}, args...)...)
}

func (x *exam) reinstallTorch() string {
	if x.env.Conda && x.Torch.Requirement == "" {
		return "conda install --force-reinstall -p " + text.Quote(x.env.Prefix) + " pytorch"
	}
	// torch's own idea of its version names a CUDA even when its package's does not.
	version := x.Torch.Version
	for _, wheel := range pyenv.WheelsIn(filepath.Dir(x.Torch.Dir), "torch-*") {
		version = wheel.Version
	}
	fix := x.pip("install", "--force-reinstall", "torch=="+version)
	if strings.Contains(version, "+") {
		fix += " # with the --index-url that it came from"
	}
	return fix
}
