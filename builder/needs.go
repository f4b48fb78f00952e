package builder

import (
	"context"
	"errors"
	"fmt"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
)

// meet finds out or downloads what the planner needs, and returns the facts with the answer in them.
func (b *Builder) meet(ctx context.Context, r resolution) (resolve.Facts, error) {
	switch need := r.Need.(type) {
	case resolve.NeedToolkits:
		toolkits, err := b.findToolkits(ctx, r)
		return r.facts.WithToolkits(toolkits), err
	case resolve.NeedCompanions:
		return r.facts.WithCompanions(need, b.findCompanions(need, r.task)), nil
	case resolve.NeedCompiler:
		compiler, err := b.machine.ReadCompiler(ctx, need.Path)
		return r.facts.WithCompiler(need, resolve.Compiler{Compiler: compiler, Err: err}), nil
	case resolve.NeedProbe:
		return r.facts.WithProbe(need, b.probe(ctx, need)), nil
	case resolve.NeedDownload:
		_, err := b.download(ctx, r.task, need.Download)
		if fault.StatusOf(err) == fault.StatusUnable {
			return r.facts.WithFailedDownload(need, err), nil // another provider may serve
		}
		return r.facts.WithDownload(need), err
	case resolve.NeedSource:
		tree, err := b.fetcher(r.task).Get(ctx, need.Origin, need.Release)
		if offer, hasOther := errors.AsType[source.NotOffered](err); hasOther {
			return r.facts.WithUnavailableSource(need, offer.Instead, err), nil
		}
		return r.facts.WithSource(tree), err
	}
	return r.facts, fmt.Errorf("the need %T cannot be met", r.Need)
}
