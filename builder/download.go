package builder

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// download gets a toolchain or a program into the cache, from the store if that has it, and returns its prefix.
func (b *Builder) download(ctx context.Context, t task, d toolchain.Download) (string, error) {
	prefix := b.lease.Hold(ctx, cache.Toolchains, d.Name())
	if _, there := b.machine.Provided(d); there {
		return prefix, nil
	}
	if t.TrustsStore() && !files.Exists(prefix) {
		if err := b.takeToolchain(ctx, t.store, d, prefix); !errors.Is(err, store.ErrAbsent) {
			return prefix, err
		}
	}
	if t.Offline {
		return "", fault.Unable("%s is needed, and cannot be downloaded with -offline", d).Fix("install it, or run once without -offline")
	}
	return b.machine.Provide(ctx, d, b.notes)
}

func (b *Builder) takeToolchain(ctx context.Context, shared *store.Store, d toolchain.Download, prefix string) error {
	staged, err := b.lease.Stage(ctx, cache.Toolchains)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	signer, err := shared.GetSigned(ctx, store.ToolchainName(d.Name()), staged, store.Limits)
	if err != nil {
		b.sayWhyAbsent(err)
		return err
	}
	if err := markFromStore(staged, signer); err != nil {
		return err
	}
	b.say("took the toolchain from the store")
	return files.Publish(staged, prefix)
}

func programDownload(name string) toolchain.Download {
	return toolchain.ProgramOrder(strings.TrimSuffix(name, "3"))
}

// program returns make or python3 from PATH, or else downloads the conda package that has it.
func (b *Builder) program(ctx context.Context, t task, name string) (string, error) {
	if path := b.machine.Env.Find(name); path != "" {
		return path, nil
	}
	prefix, err := b.download(ctx, t, programDownload(name))
	if err != nil {
		return "", fault.Unable("%s is not on PATH, and could not be downloaded: %w", name, err).Fix("install %s", name)
	}
	return filepath.Join(prefix, "bin", name), nil
}
