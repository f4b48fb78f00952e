package builder

import (
	"context"
	"os"

	"ncclbuild/internal/system/cache"
)

// withSourceAtHand adds the source of the chosen release to a resolution, if it can be had with no download.
func (b *Builder) withSourceAtHand(ctx context.Context, r resolution) resolution {
	if r.facts.Source() != nil || r.MustReadSource(b.machine.Catalog) { // start has looked for it
		return r
	}
	need := r.SourceOf(*r.Choices)
	if tree, found, _ := b.fetcher(r.task).Known(ctx, need.Origin, need.Release); found {
		r.facts = r.facts.WithSource(tree)
	}
	return r
}

// checkPatches refuses patches that do not apply, if the source is at hand. Otherwise the build refuses them.
func (b *Builder) checkPatches(ctx context.Context, r resolution) error {
	if len(r.patches) == 0 {
		return nil
	}
	tree := b.withSourceAtHand(ctx, r).facts.Source()
	if tree == nil {
		return nil
	}
	scratch, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	return tree.CheckPatches(ctx, b.machine.Env, scratch, r.patches)
}
