package library

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Host is where a library is to run.
type Host struct {
	GPUs   []toolchain.GPU
	Driver dotted.Version
	RDMA   bool // it has InfiniBand or RoCE
	// Needs is what the Python environment asks of NCCL.
	Needs recipes.Requirements
	// Process is the program that would load the library, if that is on this machine. It shows what the system lacks.
	Process *loader.Process
	// Glibc is that of another machine, for which there is no Process.
	Glibc dotted.Version
}

// HostOf returns the host with some hardware. It leaves out the GPUs whose capability is not known.
func HostOf(hardware toolchain.Hardware) Host {
	h := Host{Driver: hardware.Driver, RDMA: hardware.RDMA}
	for _, gpu := range hardware.GPUs {
		isSame := func(other toolchain.GPU) bool {
			return other.Capability == gpu.Capability && other.Virtual == gpu.Virtual
		}
		if gpu.Capability != 0 && !slices.ContainsFunc(h.GPUs, isSame) {
			h.GPUs = append(h.GPUs, gpu)
		}
	}
	return h
}

// Here returns the host of a library that is loaded on this machine, by a Python environment if that is not nil.
func Here(ctx context.Context, machine toolchain.Machine, hardware toolchain.Hardware, env *pyenv.Env) Host {
	h, system := HostOf(hardware), machine.Loader(ctx)
	if env == nil {
		h.Process = loader.Start(system, "", machine.Env)
		return h
	}
	h.Process = loader.Start(system, env.Python, machine.Env)
	h.Needs = requirements(env, h.Process, machine.Catalog)
	// By the time that NCCL is loaded, these have brought in the environment's own libstdc++ and CUDA runtime.
	if env.Conda {
		h.Process.Open(env.Prefix+"/lib/libstdc++.so.6", h.Process.Main, loader.Local)
	}
	if torch := env.Torch(); torch != nil && torch.SharedNCCL {
		h.Process.Open(torch.Library, h.Process.Main, loader.Local)
	}
	return h
}

// HereFor is Here for a library that belongs to no Python environment. The usual environment counts only if it loads that
// very file.
func HereFor(ctx context.Context, machine toolchain.Machine, hardware toolchain.Hardware, path string) Host {
	env, _ := pyenv.Find(ctx, "", machine.Env)
	if env != nil && (path == "" || files.Real(pyenv.FindNCCL(env, machine.Loader(ctx), machine.Env)) != files.Real(path)) {
		env = nil
	}
	return Here(ctx, machine, hardware, env)
}

// With returns a host that also has GPUs of some capabilities.
func (h Host) With(capabilities ...gencode.Capability) Host {
	h.GPUs = slices.Clone(h.GPUs)
	for _, c := range capabilities {
		if !slices.Contains(h.Capabilities(), c) {
			h.GPUs = append(h.GPUs, toolchain.GPU{Capability: c})
		}
	}
	return h
}

// Elsewhere returns the host of another machine that has the same Python packages, and GPUs of some capabilities.
func (h Host) Elsewhere(capabilities ...gencode.Capability) Host {
	return Host{Needs: h.Needs}.With(capabilities...)
}

// Capabilities returns those of the GPUs, in ascending order.
func (h Host) Capabilities() []gencode.Capability {
	return toolchain.Hardware{GPUs: h.GPUs}.Capabilities()
}

// HasVirtualGPU reports whether one of the GPUs is a virtual one.
func (h Host) HasVirtualGPU() bool {
	return slices.ContainsFunc(h.GPUs, func(gpu toolchain.GPU) bool { return gpu.Virtual })
}

// requirements returns what an environment asks of NCCL. Its libraries are opened in forks of a fresh interpreter.
func requirements(env *pyenv.Env, fresh *loader.Process, catalog recipes.Catalog) recipes.Requirements {
	needs := recipes.Requirements{NeededBy: map[string]string{}, CapturesGraphs: env.CapturesGraphs()}
	if torch := env.Torch(); torch != nil {
		needs.Version, needs.Exact = torch.NCCL, torch.Requirement != ""
	}
	for _, consumer := range pyenv.Consumers(env.Libraries()) {
		for _, symbol := range consumer.Symbols {
			_, isPublic := catalog.FirstWith(symbol)
			if needs.NeededBy[symbol] == "" && (isPublic || !mayComeFromElsewhere(symbol, consumer.Path, fresh.Fork())) {
				needs.NeededBy[symbol] = consumer.Path
			}
		}
	}
	needs.Symbols = slices.Sorted(maps.Keys(needs.NeededBy))
	return needs
}

// mayComeFromElsewhere tells a function that a package has merely named nccl… from one that is newer than the catalog.
func mayComeFromElsewhere(symbol, consumer string, process *loader.Process) bool {
	o, failures := process.Open(consumer, process.Main, loader.Local)
	if o == nil || slices.ContainsFunc(failures, func(f loader.Failure) bool { return !pyenv.IsNCCL(f.Name) }) {
		return true
	}
	return slices.ContainsFunc(o.Closure(), func(dependency *loader.Object) bool {
		if pyenv.IsNCCL(dependency.Path) {
			return false
		}
		exports, _ := elfx.Exports(dependency.Path)
		return exports[symbol]
	})
}

// ParseGPUs reads the value of -arch for a command that only judges. Native is set if it asks for this machine's GPUs too.
func ParseGPUs(arch string) (named []gencode.Capability, native bool, err error) {
	if arch == "" {
		return nil, true, nil
	}
	asked, err := gencode.Parse(arch, gencode.Usual)
	if err != nil {
		return nil, false, fmt.Errorf("-arch: %w", err)
	}
	return asked.Codes.Capabilities(), asked.Native, nil
}
