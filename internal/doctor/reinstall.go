package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/pyenv"
)

// installPackage has pip, uv or conda supply the library: the package that should own the file, or else the wheel that
// torch pins, or else a newer wheel.
func (x *exam) installPackage(t badLoad) string {
	if x.Python == "" || !x.canInstall(t) || x.status.Installed {
		return ""
	}
	own := x.describe(x.target.LibraryPath())
	x.findOwner(own)
	if wanted, found := x.rightfulOwner(own); found && !slices.Contains(own.owners, wanted) && x.packageServes(t, dotted.Find(wanted.Version), own) {
		return x.afterCause(t, x.reinstallCommand(wanted))
	}
	isUnowned := len(own.owners) == 0 && files.Exists(own.Path)
	if x.target.Kind != install.Wheel || !strings.HasSuffix(own.Path, "/"+pyenv.WheelLibrary) || isUnowned || !x.manager.HasPip && x.machine.Env.Find("uv") == "" {
		return ""
	}
	name := x.wheelName(own)
	if x.Torch != nil && x.Torch.Requirement != "" {
		// pip would complain of any other release, and uv would take it out again.
		isPinnedWheel := own.Version.Equal(x.Torch.NCCL) && slices.ContainsFunc(own.owners, isPublished)
		if isPinnedWheel || !x.packageServes(t, x.Torch.NCCL, own) {
			return ""
		}
		return x.afterCause(t, inTurn(x.keepNCCL(own), x.pip("install", "--force-reinstall", "--no-deps", x.Torch.Requirement)))
	}
	// The newest wheel is what pip takes. It adds code for new GPUs, but none for old ones, and for CUDA 11 there are no more.
	isOld := func(gpu gencode.Capability) bool {
		return gpu < 60 || len(own.Code) > 0 && own.Code.Serves(gpu) == gencode.NoCode && gpu < own.Code.Sorted()[len(own.Code)-1].Arch.Capability
	}
	if name == "" || name == "nvidia-nccl-cu11" || slices.ContainsFunc(x.host.Capabilities(), isOld) {
		return ""
	}
	for _, release := range x.machine.Catalog.Releases() {
		if !own.Version.Less(release.Version) || !x.packageServes(t, release.Version, own) {
			continue
		}
		if !own.Version.Known() {
			return x.afterCause(t, x.replaceWheel(own, "--force-reinstall", name))
		}
		return x.afterCause(t, x.replaceWheel(own, "--upgrade", name+">="+release.Version.String()))
	}
	return ""
}

// replaceWheel has pip or uv put another release in the place of the package that owns a library.
func (x *exam) replaceWheel(own *Copy, how, requirement string) string {
	return inTurn(x.keepNCCL(own), cmp.Or(x.manager.Add(requirement), x.pip("install", how, "--no-deps", requirement)))
}

// keepNCCL returns the commands that save what would be lost if another package took the place of those that list a library.
func (x *exam) keepNCCL(own *Copy) string {
	var keep []string
	for _, p := range own.claimants {
		keep = append(keep, x.keepIrreplaceable(p, true))
	}
	return inTurn(slices.Compact(keep)...)
}

// keepIrreplaceable returns the commands that copy those of a package's files which an index could not bring back, since pip
// and conda keep no backup. They are the edited ones, and an NCCL that came from no index, unless its own package is what is
// installed again.
func (x *exam) keepIrreplaceable(p pyenv.Package, byAnother bool) string {
	base := filepath.Dir(filepath.Dir(p.Record))
	hashes := p.Files()
	var commands []string
	for _, rel := range slices.Sorted(maps.Keys(hashes)) {
		path := filepath.Join(base, rel)
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if pyenv.IsNCCL(path) {
			c := x.describe(path)
			x.findOwner(c)
			comesBack := slices.ContainsFunc(c.owners, isPublished) || !byAnother && slices.Contains(c.owners, p)
			isOurInstall := x.status.Installed && sameFile(x.status.Library, path)
			if c.damage != nil || comesBack && !isOurInstall {
				continue
			}
		} else if p.Conda() || hashes[rel] == "" || !x.isEdited(path, hashes[rel]) { // conda rewrites files as it installs them
			continue
		}
		commands = append(commands, pyenv.KeepCommand(path))
	}
	return inTurn(commands...)
}

// isEdited reports whether a file has other bytes than were recorded for it, and is neither another package's nor just damaged.
func (x *exam) isEdited(path, recorded string) bool {
	sum, _ := files.Hash(path)
	hash := pyenv.RecordHash(sum)
	_, err := elfx.Read(path)
	return hash != recorded && !slices.ContainsFunc(x.listed(ncclPackages)[path], func(l listing) bool { return l.hash == hash }) &&
		(err == nil || !pyenv.IsLibraryName(filepath.Base(path)))
}

// isPublished reports whether a package's name and version are enough to get it again.
func isPublished(p pyenv.Package) bool {
	return p.Conda() || p.Source() == "" && !strings.Contains(p.Version, "+")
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

// packageServes reports whether a published package of a release would give a load, and those that work now, what they need, as far
// as the catalog can tell. The package is taken to be for the same CUDA as the file that is there, and to have code for each GPU from
// Maxwell on that this CUDA knows.
func (x *exam) packageServes(t badLoad, version dotted.Version, there *Copy) bool {
	catalog, cuda := x.machine.Catalog, there.CUDA
	if !cuda.Known() && x.Torch != nil {
		cuda = x.Torch.CUDA
	}
	oldest := gencode.Capability(50)
	if cuda.Major() >= 13 {
		oldest = 75
	}
	fails := func(l *load) bool {
		host := x.hostOf(l)
		_, allPinned := catalog.FirstWithAll(host.Needs.Symbols)
		return !allPinned && len(host.Needs.Symbols) > 0 || !library.Judge(catalog, library.Library{Version: version, CUDA: cuda, Stock: true}, host).Serves()
	}
	servesOthers := func() bool { return !slices.ContainsFunc(x.usersOf(there.Path), fails) }
	return !fails(t.load) && x.harmless.Get("release "+version.String(), servesOthers) &&
		!slices.ContainsFunc(x.host.Capabilities(), func(gpu gencode.Capability) bool { return gpu < oldest })
}

// reinstallCommand returns the command that puts a package's files back, and touches no other package. One that was built from
// source is never replaced by the index's.
func (x *exam) reinstallCommand(p pyenv.Package) string {
	return x.reinstalls.Get(p, func() string {
		from := p.Source()
		address, err := url.Parse(from)
		switch keep := x.keepIrreplaceable(p, false); {
		case p.Conda():
			return inTurn(keep, text.Command("conda", "install", "--force-reinstall", "--no-deps", "-p", x.env.Prefix, p.Name+"="+p.Version))
		case isPublished(p):
			return inTurn(keep, x.pip("install", "--force-reinstall", "--no-deps", p.Name+"=="+p.Version))
		case from == "":
			return inTurn(keep, x.pip("install", "--force-reinstall", "--no-deps", p.Name+"=="+p.Version)) + " # with the --index-url or the wheel that it came from"
		case err == nil && address.Scheme == "file" && strings.HasSuffix(address.Path, ".whl") && files.Exists(address.Path):
			return inTurn(keep, x.pip("install", "--force-reinstall", "--no-deps", address.Path))
		}
		return fmt.Sprintf("reinstall %s from %s, with pip's --force-reinstall and --no-deps", p, from)
	})
}

func (x *exam) pip(verb string, args ...string) string { return x.manager.Pip(verb, args...) }

var cudaWheel = regexp.MustCompile(`^nvidia-(?:cuda-)?(.+?)(?:-cu\d+)?$`)

// wheelStems has the CUDA libraries whose wheels are not named after them.
var wheelStems = map[string]string{"cudart": "runtime", "cublaslt": "cublas", "nvtoolsext": "nvtx"}

// restoreCUDALibrary brings back one library that torch needs. Reinstalling torch would do that too, but would also replace
// every package that torch requires, NCCL among them.
func (x *exam) restoreCUDALibrary(name string) string {
	stem := strings.ToLower(strings.FieldsFunc(strings.TrimPrefix(name, "lib"), func(c rune) bool { return c == '.' || c == '_' })[0])
	pins := x.Torch.Pins()
	for _, wheel := range slices.Sorted(maps.Keys(pins)) {
		if m := cudaWheel.FindStringSubmatch(wheel); m != nil && m[1] == cmp.Or(wheelStems[stem], stem) {
			return x.pip("install", "--force-reinstall", "--no-deps", wheel+"=="+pins[wheel])
		}
	}
	if there := x.inSites("nvidia/*/lib/" + name); len(there) > 0 {
		return x.prepend(filepath.Dir(there[0]))
	}
	for _, path := range slices.Sorted(maps.Keys(x.listed(allPackages))) {
		if p, _ := x.packageOf(path); filepath.Base(path) == name && !files.Exists(path) {
			return x.reinstallCommand(p)
		}
	}
	return "put the folder of the " + name + " that torch was built with in LD_LIBRARY_PATH, or install the package that has it"
}

// matchCUDALibrary changes the one package that holds a CUDA library of the wrong version.
func (x *exam) matchCUDALibrary(path string) string {
	p, found := x.packageOf(path)
	switch {
	case !found || p.Conda() || !isPublished(p):
		return "replace the package that holds " + tidy(path) + " by the one for the same version of CUDA"
	case x.Torch != nil && x.Torch.Pins()[p.Name] != "":
		return x.pip("install", "--force-reinstall", "--no-deps", p.Name+"=="+x.Torch.Pins()[p.Name])
	}
	return x.pip("install", "--upgrade", "--no-deps", p.Name)
}
