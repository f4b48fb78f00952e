package doctor

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/library"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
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
			x.tellUnresolved(u)
		}
		for _, o := range l.process.Objects {
			if err := x.symbolsOf(o.Path).damage; err != nil && o != l.process.Main {
				x.malformed(o.Path, err)
			}
			if o != l.nccl() && (usesNCCL(o) || isCUDA(o.Path)) { // checkNCCLs judges NCCL itself
				x.tellUnmet(l, o)
			}
			if strings.HasPrefix(o.Soname, "libcuda.") && filepath.Base(filepath.Dir(tidy(o.Path))) == "stubs" {
				x.find("stub-driver", "a CUDA toolkit's stub library is loaded instead of the real driver"+noRebuild,
					fmt.Sprintf("%s, by %s", tidy(o.Path), o.Reason), x.withoutEntry(o.Reason, "remove that link to the stub"))
			}
		}
	}
}

func (x *exam) tellFailure(l *load, f loader.Failure) {
	evidence := fmt.Sprintf("%s needs %s, which is not in any folder that the loader searches", tidy(f.By.Path), f.Name)
	switch {
	case errors.Is(f.Err, elfx.ErrMalformed):
		x.malformed(f.Found.Path, f.Err)
	case errors.Is(f.Err, loader.ErrPageSize):
		fix := "install a newer release of the package that holds it, or boot a kernel with pages of 4 KB"
		if pyenv.IsNCCL(f.Name) {
			fix = x.cheapestFix(l)
		}
		x.find("page-size", fmt.Sprintf("%s cannot load: %s was linked for smaller memory pages than this kernel's", l.name, f.Name), f.Err.Error(), fix)
	case pyenv.IsNCCL(f.Name):
		message := fmt.Sprintf("%s cannot load: %s was not found", l.name, f.Name)
		if !slices.Contains(f.By.Needed, f.Name) {
			message = fmt.Sprintf("%s cannot find %s, so it cannot work across GPUs", l.name, f.Name)
			evidence = f.Name + " is not in any folder that the loader searches"
			if filepath.IsAbs(f.Name) {
				evidence = "there is no library for this machine at " + f.Name
			}
		}
		x.find("nccl-missing", message, evidence, x.cheapestFix(l))
	case f.By == l.nccl(): // checkNCCLs tells of it
	case x.Python == "":
		x.find("library-missing", fmt.Sprintf("%s cannot load: %s was not found", l.name, f.Name), evidence,
			"install that library, or add its folder to LD_LIBRARY_PATH")
	case isCUDA(f.Name) && l.name == "torch":
		// Other packages may load their CUDA libraries by themselves.
		x.find("cuda-library-missing", fmt.Sprintf("torch cannot load: %s was not found%s", f.Name, noRebuild), evidence, x.restoreCUDALibrary(f.Name))
	}
}

func (x *exam) tellUnresolved(u unresolved) {
	for _, w := range u.wants {
		evidence := fmt.Sprintf("%s: undefined symbol: %s", tidy(u.by.Path), w.name)
		switch {
		case strings.HasPrefix(w.name, torchNCCL):
			x.find("torch-own-symbol", "this build of torch fails to export a symbol of its own, which no NCCL can supply, so a fixed torch package is needed"+noRebuild,
				evidence, x.anotherTorch())
		case library.IsFunction(w.name): // checkNCCLs tells of it
		default:
			if provider := providerOf(u.by, w); provider != nil {
				x.tellMismatch(u.by, provider, w.name)
			}
		}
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
	fix := x.matchCUDALibrary(provider.Path)
	x.find("cuda-library-mismatch", fmt.Sprintf("%s loads %s, which belongs to another version of CUDA, through %s%s", tidy(by.Path), tidy(provider.Path), provider.Reason, noRebuild),
		fmt.Sprintf("%s lacks %s", tidy(provider.Path), lacking), x.withoutEntry(provider.Reason, fix))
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
	message, fix := fmt.Sprintf("%s cannot load: %s was built for a newer %s", l.name, tidy(o.Path), need.Library),
		"install a build of that package for this system, or a newer "+need.Library
	if pyenv.IsNCCL(o.Path) {
		fix = x.cheapestFix(l)
	} else {
		message += noRebuild
	}
	x.find("system-too-old", message, fmt.Sprintf("%s lacks version %s", tidy(provider.Path), need.Version), x.withoutEntry(provider.Reason, fix))
}

// checkCUDALibraries loads each CUDA library of the environment alone. They find each other by DT_RUNPATH, which
// LD_LIBRARY_PATH overrides.
func (x *exam) checkCUDALibraries() {
	if x.machine.Env.Get("LD_LIBRARY_PATH") == "" {
		return
	}
	fresh := &load{process: loader.Start(x.system, x.env.Python, x.machine.Env)}
	for _, cuda := range x.libraries {
		if cuda.Err != nil || !isCUDA(cuda.Path) || !slices.ContainsFunc(cuda.File.Needed, isCUDA) {
			continue
		}
		l := fresh.fork(filepath.Base(cuda.Path))
		l.open(cuda.Path, l.process.Main, loader.Local)
		if !slices.ContainsFunc(l.process.Objects, func(o *loader.Object) bool { return isCUDA(o.Path) && o.Reason.Rule == loader.ByLibraryPath }) {
			continue
		}
		for _, u := range x.unresolvedIn(l) {
			x.tellUnresolved(u)
		}
		x.tellUnmet(l, l.opened[0])
	}
}
