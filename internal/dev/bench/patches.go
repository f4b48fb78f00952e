package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
)

// hostPatch writes a patch that changes one host file of NCCL.
func (b *Bench) hostPatch() (path string, err error) {
	original, err := os.ReadFile(filepath.Join(b.Source, "src/misc/utils.cc"))
	if err != nil {
		return "", err
	}
	patch := []byte("--- a/src/misc/utils.cc\n+++ b/src/misc/utils.cc\n@@ -1,2 +1,3 @@\n+int ncclBenchPatched = 1;\n")
	for _, line := range slices.Collect(bytes.Lines(original))[:2] {
		patch = append(append(patch, ' '), line...)
	}
	path = filepath.Join(b.Dir, "host.patch")
	return path, os.WriteFile(path, patch, 0o644)
}

func (b *Bench) patched(ctx context.Context, cold cost) error {
	patch, err := b.hostPatch()
	if err != nil {
		return err
	}
	c, err := b.build(ctx, "first", b.First, "-patch="+patch)
	if err == nil {
		b.row("then a patch to one host file", c)
		b.claim(c.cpu < cold.cpu/10 && c.wall < cold.wall/10, "%.1f%% of a cold build's CPU time and %.1f%% of its wall time (under 10)", 100*c.cpu/cold.cpu, 100*c.wall/cold.wall)
	}
	return err
}

// patchedElsewhere publishes the cold build. A machine with an empty cache then builds it with a patch, beside plain make.
func (b *Bench) patchedElsewhere(ctx context.Context, _ cost) error {
	store := filepath.Join(b.Dir, "team")
	shared := []string{"-store=" + store, "-partial"}
	patch, patchErr := b.hostPatch()
	publishing, err := b.build(ctx, "first", b.First, shared...)
	if err := errors.Join(patchErr, err); err != nil {
		return err
	}
	stock, objects := files.Size(store), files.Size(cmp.Or(files.Glob(store, "objects-*")...))
	plainMake, err := b.plainMake(ctx, b.Plan.Gencode, b.Plan.Only, patch)
	if err != nil {
		return err
	}
	plain, ours, err := beside(plainMake, func() (cost, error) { return b.build(ctx, "colleague", b.First, append(shared, "-patch="+patch)...) })
	if err != nil {
		return err
	}
	b.row("plain make with a patch to one host file", plain)
	b.row("ncclbuild with that patch, an empty cache and a store", ours)
	b.claim(plain.cpu >= 30*ours.cpu, "%.1f CPU s against plain make's %.0f: %.0f times as fast (at least 30); %d objects came from the store",
		ours.cpu, plain.cpu, plain.cpu/ours.cpu, ours.result.Stats.FromStore)
	b.claim(files.Size(store) < 150e6, "the store holds %s (under 150 MB); the stock build takes %s, of which its objects take %s",
		progress.Bytes(files.Size(store)), progress.Bytes(stock), progress.Bytes(objects))
	ours.own = max(ours.own, publishing.own)
	b.claimMemory(ours)
	return nil
}
