package builder

import (
	"context"
	"os"

	"ncclbuild/builder/internal/makeopt"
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

// checkAgainstSource refuses patches that do not apply and make options that do not exist, if the source is at hand.
// Otherwise the build refuses them. It also judges the options of a patched source, since a patch may add some.
func (b *Builder) checkAgainstSource(ctx context.Context, r resolution) error {
	if len(r.patches) == 0 && len(r.Make) == 0 {
		return nil
	}
	tree := b.withSourceAtHand(ctx, r).facts.Source()
	if tree == nil {
		return nil
	}
	if len(r.patches) == 0 {
		return makeopt.Check(r.Make, tree.Dir)
	}
	scratch, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	return tree.CheckPatches(ctx, b.machine.Env, scratch, r.patches)
}
