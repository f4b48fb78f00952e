package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
)

// This file follows, on the model of the loader, what torch and the other packages that pyenv knows do to load NCCL.

func (x *exam) loadLate(opener pyenv.Opener, environ run.Env) *load {
	if len(x.inSites(opener.Folder)) == 0 {
		return nil
	}
	start := x.startPython(environ).fresh
	if opener.AfterTorch {
		start = x.startPython(environ).withTorch
	}
	l := start.fork(opener.Folder)
	name, caller := cmp.Or(x.env.OpenedFirst(opener.Folder), artifact.Soname), l.process.Main
	if opener.Caller != "" {
		if caller = l.open(cmp.Or(append(x.inSites(opener.Caller), "/")...), caller, loader.Local); caller == nil {
			return nil // a build with no GPU support
		}
	}
	known := len(l.failures)
	if named := environ.Get(opener.Variable); opener.Variable != "" && named != "" {
		l.variable = opener.Variable
		l.open(named, caller, loader.Local)
	} else if l.open(name, caller, loader.Local) == nil && l.failures[known].Found.Path == "" {
		if !opener.NeedsIt || len(x.Hardware.GPUs) == 1 || hasNCCLInside(caller.Path) {
			l.failures = l.failures[:known] // it runs without NCCL until that is asked for, or has its own inside
		}
	}
	return l
}

func hasNCCLInside(library string) bool {
	banner, _ := elfx.ReadBanner(library)
	return banner.NCCL.Known()
}

// preload is one of the libraries that torch loads from NVIDIA's wheels by its path.
type preload struct{ folder, pattern string }

// preloadInSource matches an entry of the list in torch/__init__.py, which is a dictionary or a list of pairs.
var preloadInSource = regexp.MustCompile(`(?m)^ +\(?["'](\w+)["'][:,] ["'](lib[\w-]+\.so\.\*\[0-9\])["']`)

// torchLoader is what a torch's __init__.py says of how it loads its libraries.
type torchLoader struct {
	*exam
	code     string
	preloads []preload
}

// importTorch does what torch/__init__.py does. It opens libtorch_global_deps.so for all to use. If that fails, it loads
// the libraries of NVIDIA's wheels by path and tries again; from 2.6 it loads some or all of them after a success too.
// Then it imports torch._C.
func (x *exam) importTorch(fresh *load) *load {
	l, dir := fresh.fork("torch"), x.Torch.Dir
	code, _ := files.Read(dir + "/__init__.py")
	t := torchLoader{exam: x, code: string(code)}
	for _, m := range preloadInSource.FindAllStringSubmatch(t.code, -1) {
		t.preloads = append(t.preloads, preload{m[1], m[2]})
	}
	if t.preloads == nil && t.has("_preload_cuda_deps") {
		t.preloads = []preload{{"nccl", "libnccl.so.*[0-9]"}}
	}
	if globalDeps := dir + "/lib/libtorch_global_deps.so"; files.Exists(globalDeps) {
		if l.open(globalDeps, l.process.Main, loader.Global); len(l.failures) == 0 {
			t.preloadAfterSuccess(l)
		} else if t.preloads != nil {
			l = fresh.fork("torch")
			t.preload(l, t.preloads, false)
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

func (t torchLoader) has(text string) bool { return strings.Contains(t.code, text) }

func (t torchLoader) preloadAfterSuccess(l *load) {
	mapped := func(text string) bool {
		return slices.ContainsFunc(l.process.Objects, func(o *loader.Object) bool { return strings.Contains(files.Real(o.Path), text) })
	}
	switch {
	case !t.has("/proc/self/maps") || !mapped("libcudart.so"):
	case t.has("def _preload_cuda_lib"): // from 2.10, the whole list
		t.preload(l, t.preloads, !t.has("_preload_cuda_deps(required=False)"))
	case !t.has("nvidia/cuda_runtime/lib/libcudart.so") || mapped("nvidia/cuda_runtime/lib/libcudart.so"): // 2.6 to 2.9
		t.preload(l, []preload{{"cuda_nvrtc", "libnvrtc.so.*[0-9]"}, {"nvjitlink", "libnvJitLink.so.*[0-9]"}}, true)
	}
}

// preload opens each library that a wheel has. With stopAtMissing, the first that none has ends the list.
func (t torchLoader) preload(l *load, list []preload, stopAtMissing bool) {
	for _, p := range list {
		folders := []string{"nvidia/" + p.folder}
		if t.has("maj_cuda_version") {
			folders = append(folders, fmt.Sprint("nvidia/cu", t.Torch.CUDA.Major()))
		}
		var found []string
		for _, folder := range append(folders, p.folder) {
			found = append(found, t.inSites(filepath.Join(folder, "lib", p.pattern))...)
		}
		if len(found) > 0 {
			l.open(found[0], l.process.Main, loader.Local)
		} else if stopAtMissing {
			return
		}
	}
}
