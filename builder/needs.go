package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/builder/internal/makeopt"
	"ncclbuild/builder/internal/method"
	"ncclbuild/builder/internal/resolve"
	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// meet finds out or downloads what the planner needs, and returns the facts with the answer in them.
func (b *Builder) meet(ctx context.Context, r resolution) (resolve.Facts, error) {
	switch need := r.Need.(type) {
	case resolve.NeedToolkits:
		if makeopt.WantsBitcode(r.Make) && len(b.machine.LLVMs(ctx)) == 0 { // before a toolkit is downloaded in vain
			return r.facts, noClang(fmt.Sprintf("this machine has none of version %d or later", toolchain.OldestLLVM))
		}
		toolkits, err := findToolkits(ctx, b.machine, r)
		return r.facts.WithToolkits(toolkits), err
	case resolve.NeedRuntime:
		return r.facts.WithRuntime(need, findRuntime(b.machine, need, r.task)), nil
	case resolve.NeedCompiler:
		compiler, err := b.machine.ReadCompiler(ctx, need.Path)
		return r.facts.WithCompiler(need, resolve.Compiler{Compiler: compiler, Err: err}), nil
	case resolve.NeedProbe:
		probe := b.probe(ctx, need)
		if probe.Err == nil && makeopt.WantsBitcode(r.Make) {
			probe = b.withClang(ctx, r, probe)
		}
		return r.facts.WithProbe(need, probe), nil
	case resolve.NeedDownload:
		_, err := b.download(ctx, r.task, need.Download)
		if fault.StatusOf(err) == fault.StatusUnable {
			return r.facts.WithFailedDownload(need, err), nil // another provider may serve
		}
		return r.facts.WithDownload(need), err
	case resolve.NeedSource:
		tree, err := b.fetcher(r.task).Get(ctx, need.Location, need.Release)
		if offer, hasOther := errors.AsType[source.NotOffered](err); hasOther {
			return r.facts.WithUnavailableSource(need, offer.Instead, err), nil
		}
		return r.facts.WithSource(tree), err
	}
	return r.facts, fmt.Errorf("the need %T cannot be met", r.Need)
}

// probe hashes a toolchain, and tries it unless the same files have passed before.
func (b *Builder) probe(ctx context.Context, need resolve.NeedProbe) (p resolve.Probe) {
	p.Toolchain = b.machine.Join(ctx, need.Toolkit, need.Runtime, need.Compiler)
	if p.Fingerprint, p.Err = method.TakeFingerprint(ctx, b.machine, p.Toolchain); p.Err != nil {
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
	dir, err := b.client.Lease.Scratch(ctx)
	if err != nil {
		return fault.Failed("cannot make a folder to work in: %w", err).Fix("%s", fault.FixOf(err))
	}
	defer os.RemoveAll(dir)
	if err := method.Probe(ctx, b.machine.Env, chain, need.Target, need.Standard, dir); err != nil {
		if full := blameDisk(err, dir, false); full != nil {
			return full
		}
		cause := strings.ReplaceAll(err.Error(), dir+"/home", chain.Toolkit.Root)
		return fmt.Errorf("%s cannot compile a test program: %s", chain.Compiler, cause)
	}
	return nil
}

// download gets a toolchain or a program into the cache, from the store if that has it, and returns its prefix.
func (b *Builder) download(ctx context.Context, t task, d toolchain.Download) (string, error) {
	prefix := b.client.Lease.Hold(ctx, cache.Toolchains, d.Name())
	if _, there := b.machine.Provided(d); there {
		return prefix, nil
	}
	if err := b.machine.Home.CheckWritable(cache.Toolchains); err != nil {
		return "", err
	}
	take := func() (bool, error) {
		if !t.TrustsStore() || files.Exists(prefix) {
			return false, nil
		}
		return t.repo.TakeToolchain(ctx, d, prefix)
	}
	// Without a lock, the provider comes first if it can be reached, since its files are checked against their pins.
	isStoreFirst := t.Lock != nil || t.Offline
	if isStoreFirst {
		if taken, err := take(); taken || err != nil {
			return prefix, err
		}
	}
	if t.Offline && !b.machine.Offer(d).IsLocal {
		return "", fault.Unable("%s is needed, and cannot be downloaded with -offline", d).Fix("install it, or run once without -offline")
	}
	_, err := b.machine.Provide(ctx, d, b.notes)
	if !isStoreFirst && fault.StatusOf(err) == fault.StatusUnable {
		if taken, storeErr := take(); taken || storeErr != nil {
			return prefix, storeErr
		}
	}
	return prefix, err
}

func programDownload(name string) toolchain.Download {
	return toolchain.Program(strings.TrimSuffix(name, "3"))
}

// program returns make or python3 from PATH, or else downloads the conda package that has it.
func (b *Builder) program(ctx context.Context, t task, name string) (string, error) {
	if path := b.machine.Env.Find(name); path != "" {
		return path, nil
	}
	prefix, err := b.download(ctx, t, programDownload(name))
	if err != nil {
		return "", fault.Unable("%s is not on PATH, and could not be downloaded: %w", name, err).Fix("%s", toolchain.HowToInstall(b.machine.Env, name))
	}
	return filepath.Join(prefix, "bin", name), nil
}
