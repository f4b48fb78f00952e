package builder

import (
	"context"
	"slices"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/base/files"
	"ncclbuild/toolchain"
)

// findToolkits lists the toolkits and the compilers that a task could use.
func (b *Builder) findToolkits(ctx context.Context, r resolution) (found resolve.Toolkits, err error) {
	found.Compilers, _ = b.compilerPaths(r.task) // findCompanions reports a named compiler that is missing
	if r.Lock == nil {
		found.CompilerOffers = b.machine.CompilerOffers()
	} else if !r.Lock.Compiler.Empty() {
		_, found.LockedCompiler = b.findLockedDownload(r.Lock.Compiler)
	}

	path := r.CUDA.Value
	_, isVersion := toolchain.ParseCUDAVersion(path)
	switch {
	case r.Lock != nil && !r.Lock.Toolkit.Empty() && r.given.CUDA == "":
		var offer *toolchain.Offer
		if path, offer = b.findLockedDownload(r.Lock.Toolkit); offer != nil {
			found.Offers = []toolchain.Offer{*offer}
			return found, nil
		}
	case path == "" || isVersion:
		found.Installed, found.Skipped = b.machine.Toolkits(ctx, r.prefixes()...)
		found.Offers = b.machine.ToolkitOffers()
		return found, nil
	}
	toolkit, err := b.machine.ToolkitAt(ctx, path, r.CUDA.By)
	found.Installed = []toolchain.Toolkit{toolkit}
	return found, err
}

// findLockedDownload returns the prefix that has exactly the files of a lock's receipt, or else the offer of them.
func (b *Builder) findLockedDownload(receipt toolchain.Receipt) (prefix string, offer *toolchain.Offer) {
	d, _ := receipt.Download() // the lock's reader has checked it
	if prefix, found := b.machine.Find(d); found {
		return prefix, nil
	}
	return "", new(b.machine.Offer(d))
}

// compilerPaths lists the compilers to try: the one that is named, or else those at hand. A lock that names a
// downloaded one gets no other, even of the same version.
func (b *Builder) compilerPaths(t task, toolkits ...toolchain.Toolkit) ([]string, error) {
	if t.CXX.Value != "" {
		path, err := b.machine.FindCompiler(t.CXX.Value, t.CXX.By)
		if err != nil {
			return nil, err
		}
		return []string{path}, nil
	}
	paths := b.machine.CompilerPaths(toolkits...)
	if t.Lock == nil || t.Lock.Compiler.Empty() {
		return paths, nil
	}
	prefix, offer := b.findLockedDownload(t.Lock.Compiler)
	isOther := func(path string) bool { return offer != nil || !files.Within(files.Real(path), files.Real(prefix)) }
	return slices.DeleteFunc(paths, isOther), nil
}

func (b *Builder) findCompanions(need resolve.NeedCompanions, t task) (c resolve.Companions) {
	if c.Runtime, c.Err = b.machine.Runtime(need.Toolkit, need.Others); c.Err == nil {
		c.Compilers, c.Err = b.compilerPaths(t, need.Toolkit)
	}
	return c
}

// downloadedPrefixes returns the folders in the cache that hold a toolchain's toolkit and, if that came apart from it,
// its compiler. Each is empty if there is none.
func downloadedPrefixes(chain toolchain.Toolchain) (toolkit, compiler string) {
	if chain.Toolkit.Provided {
		toolkit = chain.Toolkit.Root
	}
	if prefix := chain.Compiler.Prefix; prefix != "" && files.Real(prefix) != toolkit {
		compiler = prefix
	}
	return toolkit, compiler
}
