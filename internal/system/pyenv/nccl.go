package pyenv

import (
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/loader"
)

// Search lists the places in which importing torch looks for NCCL, in order. They need not exist. The list is empty for
// a torch that does not load NCCL as a library.
func (t *Torch) Search(python string, system loader.System, environ run.Env) (places []loader.Candidate) {
	if t == nil || !t.SharedNCCL {
		return nil
	}
	process := loader.Start(system, python, environ)
	if o := process.Loaded(artifact.Soname); o != nil {
		return []loader.Candidate{{Path: o.Path, Reason: o.Reason}}
	}
	// torch opens the first of these before anything else, so if that needs NCCL, its search decides.
	for _, path := range []string{t.Dir + "/lib/libtorch_global_deps.so", t.Library} {
		if o, _ := process.Open(path, process.Main, loader.Local); o != nil && slices.ContainsFunc(o.Needed, IsNCCL) {
			return process.Candidates(artifact.Soname, o)
		}
	}
	return nil
}

// FindNCCL returns the NCCL that an environment's programs load: the one that torch or another library of it finds, or
// else the environment's own, or else the one that any program would get. It returns "" if there is none, or if torch
// would not use it. The environment may be nil.
func FindNCCL(e *Env, system loader.System, environ run.Env) string {
	var paths []string
	process := loader.Start(system, "", environ)
	if o := process.Loaded(artifact.Soname); o != nil {
		paths = []string{o.Path}
	}
	if e != nil {
		torch := e.Torch()
		if torch != nil && torch.Library != "" && !torch.SharedNCCL {
			return ""
		}
		places := torch.Search(e.Python, system, environ)
		if len(places) == 0 {
			places = e.searchOfOthers(system, environ)
		}
		for _, place := range places {
			paths = append(paths, place.Path)
		}
		for _, site := range e.Sites {
			paths = append(paths, site+"/"+WheelLibrary)
		}
		paths = append(paths, e.Prefix+"/lib/"+artifact.Soname)
	}
	for _, place := range process.Candidates(artifact.Soname, process.Main) {
		paths = append(paths, place.Path)
	}
	if i := slices.IndexFunc(paths, files.Exists); i >= 0 {
		return filepath.Join(files.Real(paths[i][:strings.LastIndexByte(paths[i], '/')+1]), filepath.Base(paths[i]))
	}
	return ""
}

// searchOfOthers is Search for the first other library that is linked with NCCL.
func (e *Env) searchOfOthers(system loader.System, environ run.Env) []loader.Candidate {
	process := loader.Start(system, e.Python, environ)
	for _, consumer := range Consumers(e.Libraries()) {
		if first := e.OpenedFirst(consumer.Package); first != "" {
			return []loader.Candidate{{Path: first}}
		}
		if o, _ := process.Open(consumer.Path, process.Main, loader.Local); o != nil && slices.ContainsFunc(o.Needed, IsNCCL) {
			return process.Candidates(artifact.Soname, o)
		}
	}
	return nil
}

// hasPackage reports whether one of some folders is in site-packages.
func (e *Env) hasPackage(folders ...string) bool {
	return slices.ContainsFunc(e.Sites, func(site string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return files.Exists(filepath.Join(site, folder)) })
	})
}

// CapturesGraphs reports whether the environment has a server that captures NCCL in CUDA graphs unless told not to.
func (e *Env) CapturesGraphs() bool { return e.hasPackage("vllm", "sglang") }

// HasOnlyCPUTorch reports whether the environment's torch has no CUDA, and no other package there would load NCCL.
func (e *Env) HasOnlyCPUTorch() bool {
	return e.Torch().LacksCUDA() && !e.hasPackage("jax_plugins", "xgboost") && len(Consumers(e.Libraries())) == 0
}
