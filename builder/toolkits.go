package builder

import (
	"context"
	"slices"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/artifact/receipt"
	"ncclbuild/internal/base/files"
	"ncclbuild/toolchain"
)

// findToolkits lists the toolkits and the compilers that a task could use.
func findToolkits(ctx context.Context, m toolchain.Machine, r resolution) (found resolve.Toolkits, err error) {
	defer func() {
		for i, offer := range found.Offers {
			found.Offers[i] = orStored(ctx, r.task, offer)
		}
		for major, offer := range found.CompilerOffers {
			found.CompilerOffers[major] = orStored(ctx, r.task, offer)
		}
	}()
	found.Compilers, _ = compilerPaths(m, r.task) // findRuntime reports a named compiler that is missing
	if r.Lock == nil {
		found.CompilerOffers = m.CompilerOffers()
	} else if !r.Lock.Compiler.Empty() {
		_, found.LockedCompiler = findLockedDownload(m, r.Lock.Compiler)
	}

	path := r.CUDA.Value
	_, isVersion := toolchain.ParseCUDAVersion(path)
	switch {
	case r.Lock != nil && !r.Lock.Toolkit.Empty() && r.given.CUDA == "":
		var offer *toolchain.Offer
		if path, offer = findLockedDownload(m, r.Lock.Toolkit); offer != nil {
			found.Offers = []toolchain.Offer{*offer}
			return found, nil
		}
	case path == "" || isVersion:
		found.Installed, found.Skipped = m.Toolkits(ctx, r.prefixes()...)
		found.Offers = m.ToolkitOffers()
		return found, nil
	}
	toolkit, err := m.ToolkitAt(ctx, path, r.CUDA.By)
	found.Installed = []toolchain.Toolkit{toolkit}
	return found, err
}

// orStored lets the store stand in for a provider that cannot be used. With a lock, the planner counts on the store anyway.
func orStored(ctx context.Context, t task, offer toolchain.Offer) toolchain.Offer {
	if t.Lock == nil && t.TrustsStore() && (t.Offline || offer.Obstacle != nil) && !offer.CannotRun && t.repo.HasToolchain(ctx, offer.Download) {
		return toolchain.Offer{Download: offer.Download, IsLocal: true}
	}
	return offer
}

// findLockedDownload returns the prefix that has exactly the files of a lock's receipt, or else the offer of them.
func findLockedDownload(m toolchain.Machine, locked receipt.Receipt) (prefix string, offer *toolchain.Offer) {
	d, _ := toolchain.DownloadOf(locked) // the lock's reader has checked it
	if prefix, found := m.Find(d); found {
		return prefix, nil
	}
	return "", new(m.Offer(d))
}

// compilerPaths lists the compilers to try: the one that is named, or else those at hand. A lock that names a
// downloaded one gets no other, even of the same version.
func compilerPaths(m toolchain.Machine, t task, toolkits ...toolchain.Toolkit) ([]string, error) {
	if t.CXX.Value != "" {
		path, err := m.FindCompiler(t.CXX.Value, t.CXX.By)
		if err != nil {
			return nil, err
		}
		return []string{path}, nil
	}
	paths := m.CompilerPaths(toolkits...)
	if t.Lock == nil || t.Lock.Compiler.Empty() {
		return paths, nil
	}
	prefix, offer := findLockedDownload(m, t.Lock.Compiler)
	isOther := func(path string) bool { return offer != nil || !files.Within(files.Real(path), files.Real(prefix)) }
	return slices.DeleteFunc(paths, isOther), nil
}

func findRuntime(m toolchain.Machine, need resolve.NeedRuntime, t task) (c resolve.RuntimeAndCompilers) {
	if c.Runtime, c.Err = m.Runtime(need.Toolkit, need.Others); c.Err == nil {
		c.Compilers, c.Err = compilerPaths(m, t, need.Toolkit)
	}
	return c
}
