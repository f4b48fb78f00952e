package doctor

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

var cudaLibrary = regexp.MustCompile(`^lib(cu(dart|blas|dnn|fft|rand|solver|sparse|pti|file)|nv(rtc|JitLink|ToolsExt|shmem))`)

func isCUDA(path string) bool { return cudaLibrary.MatchString(filepath.Base(path)) }

// checkLoads tells why an import would fail.
func (x *exam) checkLoads() {
	for _, l := range x.loads {
		for _, f := range l.failures {
			x.tellFailure(l, f)
		}
		for _, u := range x.unresolvedIn(l) {
			x.tellUnresolved(l, u)
		}
		for _, o := range l.process.Objects {
			if pyenv.IsNCCL(o.Path) || isCUDA(o.Path) || slices.ContainsFunc(o.Needed, pyenv.IsNCCL) {
				x.tellUnmet(l, o)
			}
			if strings.HasPrefix(o.Soname, "libcuda.") && filepath.Base(filepath.Dir(tidy(o.Path))) == "stubs" {
				x.find("stub-driver", "a toolkit's stub is loaded in place of the driver"+noRebuild,
					fmt.Sprintf("%s, by %s", tidy(o.Path), o.Reason), x.withoutEntry(o.Reason, "remove that link to the stub"))
			}
		}
	}
}

func (x *exam) tellFailure(l *load, f loader.Failure) {
	evidence := fmt.Sprintf("%s needs %s, which is in none of the places searched", tidy(f.By.Path), f.Name)
	switch {
	case errors.Is(f.Err, elfx.ErrMalformed):
		x.malformed(f.Found.Path, f.Err)
	case pyenv.IsNCCL(f.Name):
		fix := x.installCommand()
		if len(x.Copies) > 0 && f.Name == artifact.Soname {
			fix = "export LD_PRELOAD=" + text.Quote(x.newest(x.Copies).Path)
		}
		x.find("nccl-missing", fmt.Sprintf("%s cannot load: it finds no %s", l.name, f.Name), evidence, fix)
	case isCUDA(f.Name) && l.name == "torch":
		// Other packages may load their CUDA libraries by themselves.
		x.find("cuda-library-missing", fmt.Sprintf("torch cannot load: it finds no %s%s", f.Name, noRebuild), evidence, x.reinstallTorch())
	}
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

func (x *exam) tellUnresolved(l *load, u unresolved) {
	var ofNCCL []string
	for _, w := range u.wants {
		evidence := fmt.Sprintf("%s: undefined symbol: %s", tidy(u.by.Path), w.name)
		switch {
		case strings.HasPrefix(w.name, torchNCCL):
			x.find("torch-own-symbol", "this build of torch fails to export a symbol of its own, which no NCCL can supply"+noRebuild+", a fixed torch package is needed",
				evidence, x.pip("install", "--upgrade", "--ignore-installed", "torch"))
		case strings.HasPrefix(strings.TrimPrefix(w.name, "p"), "nccl"):
			ofNCCL = append(ofNCCL, w.name)
		default:
			if provider := providerOf(u.by, w); provider != nil {
				x.tellMismatch(u.by, provider, w.name)
			}
		}
	}
	if loaded := l.nccls(); len(ofNCCL) > 0 && len(loaded) > 0 {
		x.tellTooOld(l, u.by, loaded[0], ofNCCL)
	}
}

// providerOf returns the CUDA library that should have had a symbol, or nil.
func providerOf(by *loader.Object, w want) (provider *loader.Object) {
	longest := 0
	for _, name := range by.Needed {
		stem, _, _ := strings.Cut(strings.TrimPrefix(name, "lib"), ".")
		if stem == "cudart" {
			stem = "cuda"
		}
		if fits := name == w.library || w.library == "" && strings.HasPrefix(strings.TrimLeft(w.name, "_"), stem); fits && isCUDA(name) && len(stem) > longest {
			provider, longest = by.Deps[name], len(stem)
		}
	}
	return provider
}

func (x *exam) tellMismatch(by, provider *loader.Object, lacking string) {
	fix := "reinstall the package that holds " + tidy(provider.Path)
	if p, found := x.packageOf(provider.Path); found {
		fix = x.pip("install", "--upgrade", p.Name)
	}
	x.find("cuda-library-mismatch", fmt.Sprintf("%s is loaded with %s, of another CUDA, through %s%s", tidy(by.Path), tidy(provider.Path), provider.Reason, noRebuild),
		fmt.Sprintf("%s lacks %s", tidy(provider.Path), lacking), x.withoutEntry(provider.Reason, fix))
}

func (x *exam) tellTooOld(l *load, by, loaded *loader.Object, symbols []string) {
	c, since := x.copyAt(loaded.Path), "which no pinned release has"
	fix := x.installCommand() + " -tag=COMMIT_THAT_HAS_IT"
	if first, known := x.machine.Catalog.FirstWithAll(symbols); known {
		since, fix = "first in NCCL "+first.Version.String(), x.installCommand()
	}
	if variable := x.withoutEntry(loaded.Reason, ""); variable != "" {
		fix = variable + " && " + fix
		if x.mendedWithout(l.name, loaded.Reason) {
			fix = variable
		}
	} else if wheel, found := x.displacedWheel(c); found && x.hasAll(wheel, symbols) {
		fix = x.reinstallCommand(wheel)
	}
	x.find("nccl-too-old", fmt.Sprintf("%s cannot load: it gets %s through %s, and needs %s, %s", l.name, c, loaded.Reason, strings.Join(symbols, ", "), since),
		fmt.Sprintf("%s: undefined symbol: %s", tidy(by.Path), symbols[0]), fix)
}

// hasAll reports whether the release in a package of NCCL has every one of the symbols.
func (x *exam) hasAll(p pyenv.Package, symbols []string) bool {
	release := recipes.Release{Version: dotted.Find(p.Version)}
	return len(x.machine.Catalog.Lacks(release, symbols)) == 0
}

func (x *exam) tellUnmet(l *load, o *loader.Object) {
	unmet, _ := o.UnmetVersions()
	if len(unmet) == 0 {
		return
	}
	need := unmet[len(unmet)-1]
	provider := o.Deps[need.Library]
	if isCUDA(need.Library) {
		x.tellMismatch(o, provider, "version "+need.Version)
		return
	}
	message, fix := fmt.Sprintf("%s cannot load: %s was built for a newer %s", l.name, tidy(o.Path), need.Library), x.installCommand()
	if !pyenv.IsNCCL(o.Path) {
		message, fix = message+noRebuild, "install a build of that package for this system, or a newer "+need.Library
	}
	x.find("system-too-old", message, fmt.Sprintf("%s lacks version %s", tidy(provider.Path), need.Version), x.withoutEntry(provider.Reason, fix))
}

// corrected returns the variable that a reason rests on, and its value without the entry at fault. The name is "" for other reasons.
func (x *exam) corrected(reason loader.Reason) (name, value string) {
	separators := map[loader.Rule]string{loader.ByLibraryPath: ":;", loader.ByPreload: ": "}[reason.Rule]
	if separators == "" {
		return "", ""
	}
	name = string(reason.Rule)
	entries := strings.FieldsFunc(x.machine.Env.Get(name), func(r rune) bool { return strings.ContainsRune(separators, r) })
	return name, strings.Join(slices.DeleteFunc(entries, func(entry string) bool { return entry == reason.Entry || sameFile(entry, reason.Entry) }), ":")
}

// withoutEntry returns the command that takes a reason's entry out of its variable, or else the other fix.
func (x *exam) withoutEntry(reason loader.Reason, otherwise string) string {
	switch name, value := x.corrected(reason); {
	case name == "":
		return otherwise
	case value == "":
		return "unset " + name
	default:
		return "export " + name + "=" + text.Quote(value)
	}
}

// mendedWithout reports whether a package loads once a reason's entry is out of its variable.
func (x *exam) mendedWithout(name string, reason loader.Reason) bool {
	variable, value := x.corrected(reason)
	return !slices.ContainsFunc(x.loadAll(x.machine.Env.With(variable+"="+value)), func(l *load) bool {
		return l.name == name && (len(l.nccls()) == 0 || len(x.unresolvedIn(l)) > 0)
	})
}

// checkCUDALibraries loads each CUDA library of the environment alone. They find each other by DT_RUNPATH, which
// LD_LIBRARY_PATH overrides.
func (x *exam) checkCUDALibraries() {
	if x.machine.Env.Get("LD_LIBRARY_PATH") == "" {
		return
	}
	fresh := &load{process: loader.Start(x.system, x.env.Python, x.machine.Env)}
	for _, library := range x.libraries {
		if library.Err != nil || !isCUDA(library.Path) || !slices.ContainsFunc(library.File.Needed, isCUDA) {
			continue
		}
		l := fresh.fork(filepath.Base(library.Path))
		l.open(library.Path, l.process.Main, loader.Local)
		if !slices.ContainsFunc(l.process.Objects, func(o *loader.Object) bool { return isCUDA(o.Path) && o.Reason.Rule == loader.ByLibraryPath }) {
			continue
		}
		for _, u := range x.unresolvedIn(l) {
			x.tellUnresolved(l, u)
		}
		x.tellUnmet(l, l.opened[0])
	}
}
