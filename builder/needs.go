package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
	"ncclbuild/toolchain"
)

// meet finds out or downloads what the planner needs, and returns the facts with the answer in them.
func (b *Builder) meet(ctx context.Context, r resolution) (resolve.Facts, error) {
	switch need := r.Need.(type) {
	case resolve.NeedToolkits:
		toolkits, err := b.findToolkits(ctx, r)
		return r.facts.WithToolkits(toolkits), err
	case resolve.NeedCompanions:
		return r.facts.WithCompanions(need, b.findCompanions(need, r.CXX)), nil
	case resolve.NeedCompiler:
		compiler, err := b.machine.ReadCompiler(ctx, need.Path)
		return r.facts.WithCompiler(need, resolve.Compiler{Compiler: compiler, Err: err}), nil
	case resolve.NeedProbe:
		return r.facts.WithProbe(need, b.probe(ctx, need)), nil
	case resolve.NeedDownload:
		_, err := b.download(ctx, r.task, need.Download)
		return r.facts.WithDownload(), err
	case resolve.NeedSource:
		tree, err := b.fetcher(r.task).Get(ctx, need.Origin, need.Release)
		if offer, hasOther := errors.AsType[source.NotOffered](err); hasOther {
			return r.facts.WithUnavailableSource(need, offer.Instead, err), nil
		}
		return r.facts.WithSource(tree), err
	}
	return r.facts, fmt.Errorf("the need %T cannot be met", r.Need)
}

func (b *Builder) findToolkits(ctx context.Context, r resolution) (found resolve.Toolkits, err error) {
	_, isVersion := toolchain.ParseCUDAVersion(r.CUDA.Value)
	switch {
	case r.Lock != nil && len(r.Lock.Packages) > 0 && r.given.CUDA == "":
		return b.findLockedToolkit(ctx, r.Lock.Packages)
	case r.CUDA.Value != "" && !isVersion:
		toolkit, err := b.machine.ToolkitAt(ctx, r.CUDA.Value, r.CUDA.By)
		return resolve.Toolkits{Installed: []toolchain.Toolkit{toolkit}}, err
	}
	found.Installed, found.Skipped = b.machine.Toolkits(ctx, r.prefixes...)
	found.Offers = b.machine.ToolkitOffers()
	return found, nil
}

// findLockedToolkit returns the downloaded toolkit that has exactly those packages, or else the offer of one.
func (b *Builder) findLockedToolkit(ctx context.Context, packages []toolchain.Package) (resolve.Toolkits, error) {
	exact := toolchain.ExactOrder(packages)
	for _, d := range []toolchain.Download{toolchain.ToolkitOrder(exact.CUDA()), exact} {
		prefix, there := b.machine.Provided(d)
		if !there {
			continue
		}
		toolkit, err := b.machine.ToolkitAt(ctx, prefix, "the lock")
		if d.Name() == exact.Name() || err == nil && slices.Equal(toolkit.Packages(), packages) {
			return resolve.Toolkits{Installed: []toolchain.Toolkit{toolkit}}, err
		}
	}
	return resolve.Toolkits{Offers: []toolchain.Offer{b.machine.Offer(exact)}}, nil
}

func (b *Builder) findCompanions(need resolve.NeedCompanions, cxx resolve.Named) (c resolve.Companions) {
	if c.Runtime, c.Err = b.machine.Runtime(need.Toolkit, need.Others); c.Err != nil {
		return c
	}
	if cxx.Value == "" {
		c.Compilers = b.machine.CompilerPaths(need.Toolkit)
		return c
	}
	path, err := b.machine.FindCompiler(cxx.Value, cxx.By)
	c.Compilers, c.Err = []string{path}, err
	return c
}

// probe hashes a toolchain, and tries it unless the same files have passed before.
func (b *Builder) probe(ctx context.Context, need resolve.NeedProbe) (p resolve.Probe) {
	p.Toolchain = b.machine.Join(ctx, need.Toolkit, need.Runtime, need.Compiler)
	if p.Fingerprint, p.Err = need.Method.Fingerprint(b.machine, ctx, p.Toolchain); p.Err != nil {
		return p
	}
	question := []string{"probe", fmt.Sprint(p.Fingerprint.Parts), need.Standard, need.Target.Name()}
	if b.machine.Home.Recall(question...) != "" {
		return p
	}
	if p.Err = b.compileProbe(ctx, need, p.Toolchain); p.Err == nil {
		b.machine.Home.Remember("passes", question...)
	}
	return p
}

func (b *Builder) compileProbe(ctx context.Context, need resolve.NeedProbe, chain toolchain.Toolchain) error {
	dir, err := b.lease.Scratch(ctx)
	if err != nil {
		return fault.Failed("cannot make a folder to work in: %w", err).Fix("%s", fault.FixOf(err))
	}
	defer os.RemoveAll(dir)
	if err := b.machine.Probe(ctx, chain, need.Target, need.Standard, dir); err != nil {
		cause := strings.ReplaceAll(err.Error(), dir+"/home", chain.Toolkit.Root)
		return fmt.Errorf("%s fails the probe: %s", chain.Compiler, cause)
	}
	return nil
}
