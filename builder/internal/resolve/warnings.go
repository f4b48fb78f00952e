package resolve

import (
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/recipes"
)

// warnings tells of all that is known to be wrong with the library that was chosen, or with what will load it.
func (r resolver) warnings(c Choices) (notes Notes) {
	name, ofTorch := c.Release.Name(), r.facts.Destination.Needed.Version
	if !c.Release.Pinned() && c.Release.Tag != "" && c.Release.Commit != "" {
		notes.addf("NCCL %s has not been tested with ncclbuild yet, and its source is checked only by its commit hash", name)
	}
	if c.PoolFallback {
		notes.addf("NCCL %s needs CUDA memory pools, which Kepler and Maxwell GPUs lack, so ncclbuild's fallback to plain "+
			"allocations is linked in. It has never been run on such a GPU: check it with `ncclbuild selftest`", name)
	}
	faults := r.catalog.Faults(c.Release, recipes.Setup{
		CUDA: c.CUDA, Targets: c.Targets, GCC: c.Toolchain.Compiler.Version, Headers: ofTorch, PoolFallback: c.PoolFallback,
	})
	for _, f := range faults {
		notes.addf("known fault of NCCL %s: %s", name, f.What)
	}
	// The targets may have been named for other GPUs, and still be taken to serve those that are here.
	library := recipes.Library{Version: c.Release.Version, CUDA: c.CUDA, Code: c.Targets, PoolFallback: c.PoolFallback}
	for _, p := range r.catalog.Problems(library, recipes.Host{GPUs: r.facts.Destination.Hardware.Capabilities()}) {
		isTold := slices.ContainsFunc(faults, func(f recipes.Fault) bool { return f.What == p.What })
		if p.Kind == recipes.BrokenOnGPU && !isTold {
			notes.addf("warning: the library will not work on this machine, because %s", p)
		}
	}
	if c.Release.Version.Known() && c.Release.Version.Less(ofTorch) {
		notes.addf("warning: NCCL %s is older than the %s that torch expects", name, ofTorch)
	}
	return append(notes, r.torchWarnings(c)...)
}

// torchWarnings tells of what a new NCCL cannot fix.
func (r resolver) torchWarnings(c Choices) (notes Notes) {
	torch := r.facts.Torch
	if torch == nil {
		return nil
	}
	if torch.CUDA.Known() && torch.CUDA.Major() != c.CUDA.Major() {
		notes.addf("warning: torch %s was built with CUDA %s, and this NCCL is built with CUDA %s", torch.Version, torch.CUDA, c.CUDA)
	}
	for _, gpu := range c.Host.GPUs {
		if len(torch.Code) > 0 && torch.Code.Serves(gpu) == gencode.NoCode {
			notes.addf("warning: torch %s has no code of its own for capability %s (it has %s), and no NCCL can fix that: install %s",
				torch.Version, gpu, torch.Code.Names(), r.torchThatWorks())
		}
	}
	return notes
}

// host returns the GPUs that the library is for, and their driver if they are the destination's own.
func (r resolver) host(code gencode.List) recipes.Host {
	d := r.facts.Destination
	h := recipes.Host{Headers: d.Needed.Version}
	if r.targets.forOwnGPUs {
		h.Driver = d.Hardware.Driver
		h.GPUs = slices.DeleteFunc(d.Hardware.Capabilities(), func(gpu gencode.Capability) bool { return code.Serves(gpu) == gencode.NoCode })
		return h
	}
	for _, c := range code {
		h.GPUs = append(h.GPUs, c.Arch.Capability)
	}
	slices.Sort(h.GPUs)
	h.GPUs = slices.Compact(h.GPUs)
	return h
}
