package builder

import (
	"context"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

// Whereabouts says where a plan's artifact is.
type Whereabouts string

// The places of an artifact.
const (
	Cached    Whereabouts = "cached"
	InStore   Whereabouts = "in the store"
	ToCompile Whereabouts = "to be compiled"
	// NotKnown is for a plan that has no key yet, while there are artifacts that it might turn out to be.
	NotKnown Whereabouts = "not known yet"
)

// Download is one thing that a build would download.
type Download struct {
	What  string `json:"what"`
	From  string `json:"from"`
	Bytes int64  `json:"bytes,omitempty"` // zero if it is not known
}

// Existing is the NCCL that programs load today.
type Existing struct {
	Library string          `json:"library"`
	Version recipes.Version `json:"version"`
	// Serves is set if it breaks no rule on the plan's GPUs, so that they need no build. Otherwise Why says what is wrong.
	Serves bool   `json:"serves"`
	Why    string `json:"why,omitempty"`
}

// addCost says what it would take to carry a plan out, and whether that is needed.
func (b *Builder) addCost(ctx context.Context, p *Plan, r resolution) {
	p.Artifact, p.Existing = b.whereabouts(ctx, p, r), b.existing(ctx, r)
	p.Downloads = []Download{}
	if p.Artifact == Cached || p.Artifact == InStore {
		return
	}
	if r.facts.Source() == nil {
		from := strings.Replace(p.Source, "upstream", "NVIDIA's repository", 1)
		p.Downloads = append(p.Downloads, Download{What: "the source of NCCL " + p.Tag, From: from})
	}
	for _, d := range r.Choices.Downloads {
		p.Downloads = append(p.Downloads, Download{What: d.String(), From: d.From(), Bytes: d.Size()})
	}
	for _, name := range []string{"make", "python3"} {
		d := programDownload(name)
		_, there := b.machine.Provided(d)
		isUsed := name == "make" || b.machine.Catalog.Generated(r.Choices.Release)
		if isUsed && !there && b.machine.Env.Find(name) == "" {
			p.Downloads = append(p.Downloads, Download{What: d.String(), From: d.From()})
		}
	}
}

func (b *Builder) whereabouts(ctx context.Context, p *Plan, r resolution) Whereabouts {
	key := p.Key
	if r.Lock != nil {
		key = new(r.Lock.Spec.Key())
	}
	switch {
	case key == nil && (r.store != nil || len(files.Glob(b.machine.Home.Path(cache.Artifacts), "*")) > 0):
		return NotKnown
	case key == nil:
		return ToCompile
	case b.isCached(*key, r.keys):
		return Cached
	case r.store == nil:
		return ToCompile
	}
	has, err := r.store.Has(ctx, store.ArtifactName(*key))
	switch {
	case err != nil:
		p.Notes = append(p.Notes, "warning: "+err.Error())
		return NotKnown
	case has:
		return InStore
	}
	return ToCompile
}

// existing judges the NCCL that the environment loads, or that any program would, by the rules that a new one must meet.
func (b *Builder) existing(ctx context.Context, r resolution) *Existing {
	if r.ForOthers || r.Lock != nil || r.given.NoPython {
		return nil
	}
	path := pyenv.FindNCCL(r.python, b.machine.Loader(ctx), b.machine.Env)
	library, err := artifact.ReadLibrary(path)
	if path == "" || err != nil {
		return nil
	}
	e := &Existing{Library: path, Version: library.Version}
	exports, _ := elfx.Exports(path)
	lacking := slices.DeleteFunc(slices.Clone(r.facts.Destination.Needed.Symbols), func(symbol string) bool {
		_, isNCCLs := b.machine.Catalog.FirstWith(symbol)
		return exports[symbol] || !isNCCLs
	})
	problems := b.machine.Catalog.Problems(library, r.Choices.Host)
	switch {
	case len(library.Code) == 0:
		e.Why = "it has no GPU code"
	case len(lacking) > 0:
		e.Why = "it lacks " + lacking[0]
	case len(problems) > 0:
		e.Why = problems[0].String()
	}
	e.Serves = e.Why == ""
	return e
}
