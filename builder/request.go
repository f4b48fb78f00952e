package builder

import (
	"context"
	"regexp"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

var onlyForm = regexp.MustCompile(`^[\w *|()]{1,500}$`)

func (b *Builder) readOptions(_ context.Context, p *Plan) (err error) {
	// NCCL matches these names in any case.
	p.Only = strings.ToLower(strings.Join(strings.Fields(text.Value(p.request.Only)), " "))
	p.Only = strings.NewReplacer(" | ", "|", " |", "|", "| ", "|").Replace(p.Only)
	if p.Only != "" && (!onlyForm.MatchString(p.Only) || strings.Count(p.Only, "(") != strings.Count(p.Only, ")")) {
		return fault.Usage("-only=%.80q is not a pattern of NCCL's functions", p.request.Only).
			Fix(`use names, spaces, *, | and parentheses, as in -only="AllReduce Sum f32 * *|SendRecv"`)
	}
	if p.request.Fast, err = ParseSwitch(string(p.request.Fast)); err != nil {
		return err
	}
	for _, path := range p.request.Patches {
		patch, err := source.ReadPatch(path)
		if err != nil {
			return err
		}
		p.patches = append(p.patches, patch)
	}
	if p.Jobs <= 0 {
		p.Jobs = b.machine.Jobs()
	}
	p.store, err = openStore(p.request)
	return err
}

func (b *Builder) fetcher(p *Plan) source.Fetcher {
	return source.Fetcher{Lease: b.lease, Env: b.machine.Env, Catalog: b.machine.Catalog, Store: p.store, Offline: p.request.Offline, Notes: b.notes}
}

func (b *Builder) readSource(ctx context.Context, p *Plan) (err error) {
	if p.origin, err = source.ParseOrigin(p.request.Source); err != nil {
		return err
	}
	switch {
	case p.request.Tag != "":
		if p.asked, err = recipes.Find(p.request.Tag); err != nil {
			return err
		}
		if !p.asked.Pinned() && p.asked.Commit == "" && !p.request.Force {
			return fault.Usage("NCCL %s is not pinned, so its source cannot be verified", p.asked.Tag).
				Fix("give its full commit hash as -tag, or add -force; `ncclbuild releases` lists the pinned releases")
		}
		p.Why.Release = "as -tag asks"
	case p.lock != nil:
		if p.lock.Release != "" {
			if p.asked, err = recipes.Find(p.lock.Release); err != nil {
				return err
			}
		}
		p.asked.Tree, p.Why.Release = files.Digest(p.lock.Inputs.Get(artifact.Source)), "as the lock asks"
	case p.origin.Own():
		p.Why.Release = "what -source holds"
	default:
		return nil
	}
	p.release, p.fixed = p.asked, true
	if _, pinned := recipes.ByTree(p.asked.Tree); !pinned {
		p.release.Tree = ""
	}
	if p.release.Pinned() && !p.origin.Own() {
		return nil // the key needs only its hash
	}
	tree, found, err := b.fetcher(p).Known(ctx, p.origin, p.asked)
	if found {
		p.setTree(tree)
	}
	return err
}

func (p *Plan) setTree(tree source.Tree) {
	p.tree, p.release, p.fixed = &tree, tree.Release, true
}

func (b *Builder) readDestination(ctx context.Context, p *Plan) (err error) {
	if p.lock != nil {
		return nil // a locked build does not depend on the machine that it is for
	}
	if p.request.For != nil {
		p.destination = *p.request.For
		return nil
	}
	p.destination.Hardware = b.Hardware(ctx)
	if p.request.NoPython {
		return nil
	}
	if p.python, err = pyenv.Find(ctx, p.request.Python, b.machine.Env); p.python == nil {
		return err
	}
	p.destination.Wish, p.torch = p.python.Requirements(), p.python.Torch()
	if p.torch != nil {
		p.destination.TorchCUDA = p.torch.CUDA
	}
	return nil
}
