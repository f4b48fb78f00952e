package doctor

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
)

// load is what happens when one package is imported into a fresh interpreter.
type load struct {
	name     string
	process  *loader.Process
	opened   []*loader.Object
	failures []loader.Failure
}

func (l *load) open(name string, from *loader.Object, scope loader.Scope) *loader.Object {
	o, failures := l.process.Open(name, from, scope)
	if l.failures = append(l.failures, failures...); o != nil {
		l.opened = append(l.opened, o)
	}
	return o
}

func (l *load) fork(name string) *load { return &load{name: name, process: l.process.Fork()} }

// nccls returns the copies of NCCL in the process. The first is the one whose symbols are used.
func (l *load) nccls() []*loader.Object {
	return slices.DeleteFunc(slices.Clone(l.process.Objects), func(o *loader.Object) bool { return !pyenv.IsNCCL(o.Path) && !pyenv.IsNCCL(o.Soname) })
}

// lateLoader is a package that opens NCCL while it runs, so that no library of its names NCCL as needed.
type lateLoader struct {
	folder     string // in site-packages
	caller     string // the library that calls dlopen, below site-packages; "" for Python's ctypes
	variable   string // names a file to open instead
	afterTorch bool
	wheelFirst bool // it tries nvidia/nccl/lib before the loader's own search
}

var lateLoaders = []lateLoader{
	{folder: "vllm", variable: "VLLM_NCCL_SO_PATH", afterTorch: true},
	{folder: "jax_plugins", caller: "jax_plugins/xla_cuda*/xla_cuda_plugin.so"},
	{folder: "xgboost", caller: "xgboost/lib/libxgboost.so", wheelFirst: true},
}

// selfPreloading are the packages whose Python code loads nvidia/nccl/lib when their libraries would find no NCCL.
var selfPreloading = []string{"cupy", "cupy_backends"}

// loadAll imports, each into a fresh interpreter, every package that uses NCCL.
func (x *exam) loadAll(environ run.Env) (loads []*load) {
	fresh := &load{process: loader.Start(x.system, x.env.Python, environ)}
	withTorch := fresh
	if x.Torch != nil {
		withTorch = x.importTorch(fresh)
		loads = append(loads, withTorch)
	}
	for _, library := range x.libraries {
		if !library.NeedsNCCL() || library.Package == "torch" || x.Torch != nil && hasFile(withTorch.process, library.Path) {
			continue
		}
		name := cmp.Or(library.Package, filepath.Base(library.Path))
		l := fresh.fork(name)
		l.open(library.Path, l.process.Main, loader.Local)
		needsTorch := slices.ContainsFunc(library.File.Needed, func(n string) bool { return strings.HasPrefix(n, "libtorch") || strings.HasPrefix(n, "libc10") })
		if len(l.nccls()) == 0 || needsTorch {
			// Such a library is meant to be imported after something that has loaded NCCL for it.
			l = withTorch.fork(name)
			if wheel := x.wheelFile("nccl", artifact.Soname); wheel != "" && slices.Contains(selfPreloading, name) && len(l.nccls()) == 0 {
				l.open(wheel, l.process.Main, loader.Local)
			}
			l.open(library.Path, l.process.Main, loader.Local)
		}
		loads = append(loads, l)
	}
	for _, late := range lateLoaders {
		start := fresh
		if late.afterTorch {
			start = withTorch
		}
		if l := x.loadLate(late, start, environ); l != nil && !slices.ContainsFunc(loads, func(other *load) bool { return other.name == l.name }) {
			loads = append(loads, l)
		}
	}
	return loads
}

func hasFile(p *loader.Process, path string) bool {
	return slices.ContainsFunc(p.Objects, func(o *loader.Object) bool { return sameFile(o.Path, path) })
}

func sameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}

func (x *exam) inSites(pattern string) (matches []string) {
	for _, site := range x.env.Sites {
		matches = append(matches, files.Glob(site, pattern)...)
	}
	return matches
}

// wheelFile returns the first file of that name, which may be a pattern, in NVIDIA's wheels, or "".
func (x *exam) wheelFile(wheel, name string) string {
	return cmp.Or(x.inSites("nvidia/" + wheel + "/lib/" + name)...)
}

func (x *exam) loadLate(late lateLoader, start *load, environ run.Env) *load {
	if len(x.inSites(late.folder)) == 0 {
		return nil
	}
	l := start.fork(late.folder)
	caller := l.process.Main
	if late.caller != "" {
		if caller = l.open(cmp.Or(append(x.inSites(late.caller), "/")...), caller, loader.Local); caller == nil {
			return nil // a build with no GPU support
		}
	}
	name, known := artifact.Soname, len(l.failures)
	if late.wheelFirst {
		name = cmp.Or(x.wheelFile("nccl", name), name)
	}
	if named := environ.Get(late.variable); late.variable != "" && named != "" {
		l.open(named, caller, loader.Local)
	} else if l.open(name, caller, loader.Local) == nil && l.failures[known].Found.Path == "" {
		l.failures = l.failures[:known] // it runs without NCCL until that is asked for
	}
	return l
}

// importTorch does what torch/__init__.py does. It opens libtorch_global_deps.so for all to use; if that fails it
// loads the libraries of NVIDIA's wheels by path and tries again; then it imports torch._C.
func (x *exam) importTorch(fresh *load) *load {
	l, dir := fresh.fork("torch"), x.Torch.Dir
	if globalDeps := dir + "/lib/libtorch_global_deps.so"; files.Exists(globalDeps) {
		l.open(globalDeps, l.process.Main, loader.Global)
		if code, _ := os.ReadFile(dir + "/__init__.py"); len(l.failures) > 0 && bytes.Contains(code, []byte("_preload_cuda_deps")) {
			l = fresh.fork("torch")
			for _, name := range torchPreloads {
				if path := x.wheelFile("*", "lib"+name+".so.*[0-9]"); path != "" {
					l.open(path, l.process.Main, loader.Local)
				}
			}
			l.open(globalDeps, l.process.Main, loader.Global)
		}
	}
	for _, path := range slices.Concat(files.Glob(dir, "_C*.so"), files.Glob(dir, "lib/libtorch_python.so"), []string{x.Torch.Library}) {
		if path != "" {
			l.open(path, l.process.Main, loader.Local)
		}
	}
	return l
}

// torchPreloads are in torch's own order.
var torchPreloads = strings.Fields("cublas cudnn nvrtc cudart cupti cufft curand nvJitLink cusparse cusparseLt cusolver nccl nvshmem_host cufile nvToolsExt")
