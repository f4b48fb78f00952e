package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"aead.dev/minisign"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/logs"
	"ncclbuild/internal/dev/parts"
)

// command prepares a run of the binary with the cache of that name.
func (b *Bench) command(ctx context.Context, cache string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.Binary, args...)
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH"), "NCCLBUILD_HOME=" + filepath.Join(b.Dir, cache)}
	return cmd
}

// plainMake prepares a run of `make src.build` in a new copy of the source, with the plan's toolchain.
func (b *Bench) plainMake(ctx context.Context, targets gencode.List, only string, patches ...string) (*exec.Cmd, error) {
	dir, err := os.MkdirTemp(b.Dir, "plain")
	if err = cmp.Or(err, os.CopyFS(dir, os.DirFS(b.Source))); err != nil {
		return nil, err
	}
	for _, patch := range patches {
		if _, err := (run.Cmd{Path: "git", Args: []string{"apply", patch}, Dir: dir}).Output(ctx); err != nil {
			return nil, err
		}
	}
	p := b.Plan
	cmd := exec.CommandContext(ctx, "make", fmt.Sprint("-j", p.Jobs), "src.build", "CUDA_HOME="+b.toolkit(), "CUDA_INC="+p.Cudart.Headers,
		"CUDA_LIB="+filepath.Dir(p.Cudart.Path), "CXX="+p.CXX, "NVCC_GENCODE="+targets.String(), "ONLY_FUNCS="+only)
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	return cmd, nil
}

// median measures five commands, and returns the one in the middle by wall time, with the largest memory of all.
func median(next func(i int) *exec.Cmd) (cost, error) {
	var costs []cost
	var peak int64
	for i := range 5 {
		c, err := measure(next(i))
		if err != nil {
			return c, err
		}
		costs, peak = append(costs, c), max(peak, c.peak)
	}
	slices.SortFunc(costs, func(a, b cost) int { return int((a.wall - b.wall) * 1e9) })
	costs[2].peak = peak
	return costs[2], nil
}

// quickCommands measures those that need no build. It comes first: Linux counts our own memory in a child's peak.
func (b *Bench) quickCommands(ctx context.Context) error {
	torch, err := parts.Torch210.Get(ctx)
	if err != nil {
		return err
	}
	c, err := median(func(int) *exec.Cmd { return b.command(ctx, "quick", "detect", "-cuda="+b.toolkit()) })
	if err != nil {
		return err
	}
	b.claim(c.wall < 1, "detect takes %.2f s (under 1)", c.wall)

	if c, err = median(func(int) *exec.Cmd { return b.command(ctx, "quick", "doctor", "-python="+torch) }); err != nil {
		return err
	}
	b.claim(c.wall < 2 && c.peak < 200e6, "doctor takes %.2f s and %s on %s of PyTorch (under 2 s and 200 MB)", c.wall, progress.Bytes(c.peak), progress.Bytes(files.Size(torch)))

	library := files.Real(torch + "/lib/libnccl.so.2")
	if c, err = median(func(int) *exec.Cmd { return b.command(ctx, "quick", "inspect", "-arch=80", library) }); err != nil {
		return err
	}
	b.claim(c.wall < 1, "inspect takes %.2f s on a library of %s (under 1)", c.wall, progress.Bytes(files.Size(library)))

	for _, kind := range logs.Kinds {
		explain := b.command(ctx, "quick", "explain", "-log=-")
		explain.Stdin = gigabyteOf(logs.Make(kind, 10e6))
		if c, err = measure(explain); err != nil {
			return err
		}
		b.claim(1000/c.wall >= 50 && c.peak < 100e6, "explain reads 1 GB of %s at %.0f MB/s, in %s (at least 50 MB/s, under 100 MB)",
			kind, 1000/c.wall, progress.Bytes(c.peak))
	}
	return nil
}

// gigabyteOf repeats a log of 10 MB.
func gigabyteOf(log []byte) io.Reader {
	var copies []io.Reader
	for range 100 {
		copies = append(copies, bytes.NewReader(log))
	}
	return io.MultiReader(copies...)
}

// fromStore installs the first build as a node would, into a prefix, so that no interpreter's time is counted.
func (b *Bench) fromStore(ctx context.Context, _ cost) error {
	shared := []string{"-lock=" + filepath.Join(b.Dir, "lock"), "-store=" + filepath.Join(b.Dir, "store"), "-partial"}
	options := slices.Concat(b.arguments(b.First, "-source="+b.Source, "-cuda="+b.toolkit())[1:], shared)
	for _, name := range []string{"lock", "build"} {
		if _, err := measure(b.command(ctx, "first", append([]string{name}, options...)...)); err != nil {
			return err
		}
	}
	if err := b.installFromStore(ctx, "an install", shared); err != nil {
		return err
	}
	public, secret, err := minisign.GenerateKey(nil)
	if err != nil {
		return err
	}
	keyText, err := secret.MarshalText()
	keyFile := filepath.Join(b.Dir, "key")
	if err := errors.Join(err, os.WriteFile(keyFile, keyText, 0o600)); err != nil {
		return err
	}
	if _, err := measure(b.command(ctx, "first", append([]string{"build", "-sign=" + keyFile}, shared...)...)); err != nil {
		return err
	}
	return b.installFromStore(ctx, "a signed install", append(shared, "-trust="+public.String()))
}

func (b *Bench) installFromStore(ctx context.Context, what string, options []string) error {
	c, err := median(func(i int) *exec.Cmd {
		node := fmt.Sprint("node", len(options), "-", i)
		return b.command(ctx, node, append([]string{"install", "-prefix=" + filepath.Join(b.Dir, node, "prefix")}, options...)...)
	})
	b.claim(err == nil && c.wall < 3, "%s from a store into an empty cache takes %.2f s (under 3)", what, c.wall)
	return err
}
