package builder

import (
	"context"
	"errors"
	"os"
	"time"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
)

// Result is a finished artifact.
type Result struct {
	Key          recipes.Digest `json:"key"`
	Library      string         `json:"library"`
	SHA256       recipes.Digest `json:"sha256"`
	Cached       bool           `json:"cached"` // it came from the cache or a store
	Dir          string         `json:"dir"`
	Tag          string         `json:"tag"`
	Pinned       bool           `json:"pinned"`
	Gencode      gencode.List   `json:"gencode"`
	Partial      bool           `json:"partial"`
	Reproducible bool           `json:"reproducible"`
	Reason       string         `json:"reason,omitempty"` // why it is not reproducible
	Why          Reasons        `json:"why"`
	Notes        []string       `json:"notes"`
	Stats        *Stats         `json:"stats,omitempty"` // nil if nothing was compiled
}

// Stats describes the work of a build.
type Stats struct {
	Compiled int    `json:"compiled"`
	Reused   int    `json:"reused"`
	Log      string `json:"log"`
	// Longest is the object that took the most time. With enough cores, it and the steps that cannot be
	// shared out (Serial) are all that a build takes: its critical path.
	Longest        string  `json:"longest"`
	LongestSeconds float64 `json:"longest_seconds"`
	SerialSeconds  float64 `json:"serial_seconds"`
	Seconds        float64 `json:"seconds"`
}

// Build returns the artifact for a request, from the cache, from the store, or by building it.
// If only publishing it fails, there is both a result and an error.
func (b *Builder) Build(ctx context.Context, request Request) (*Result, error) {
	p, built, found, err := b.prepare(ctx, request)
	if err != nil {
		return nil, err
	}
	var stats *Stats
	if !found {
		if built, stats, err = b.buildOnce(ctx, p); err != nil {
			return nil, err
		}
	}
	if err := b.settleLock(p, built); err != nil {
		return nil, err
	}
	if !built.Reproducible {
		b.say("warning: this artifact is not reproducible: %s", built.Reason)
	}
	return &Result{
		Key: built.Key, Library: built.LibraryPath(), SHA256: built.SHA256(), Cached: stats == nil, Dir: built.Dir,
		Tag: built.Tag, Pinned: built.Pinned, Gencode: built.Targets(), Partial: built.Partial(),
		Reproducible: built.Reproducible, Reason: built.Reason, Why: p.Why, Notes: p.Notes, Stats: stats,
	}, b.publish(ctx, p, built)
}

// prepare finds the artifact, or else gets all that is needed to build it.
func (b *Builder) prepare(ctx context.Context, request Request) (p *Plan, built artifact.Artifact, found bool, err error) {
	if p, built, found, err = b.findLocked(ctx, request); found || err != nil {
		return p, built, found, err
	}
	if p, err = b.readRequest(ctx, request); err != nil {
		return nil, built, false, err
	}
	if err := b.resolve(ctx, p); err != nil {
		return nil, built, false, err
	}
	for {
		key := *p.Key
		if built, found, err = b.find(ctx, key, p.store, p.lock); found || err != nil {
			return p, built, found, err
		}
		if err := b.getSource(ctx, p); err != nil || *p.Key == key {
			return p, built, false, err
		}
	}
}

// findLocked finds the artifact of a lock by its key alone, so that a node needs no toolchain.
func (b *Builder) findLocked(ctx context.Context, request Request) (p *Plan, built artifact.Artifact, found bool, err error) {
	r := request
	if r.Lock == "" || r.Arch+r.Tag+r.Only+r.CUDA+r.CXX != "" || r.Symbols || len(r.Patches) > 0 || r.Fast == On || r.Fast == Off {
		return nil, built, false, nil
	}
	p = &Plan{request: request, Notes: []string{}, Why: Reasons{"as the lock asks", "as the lock asks", "as the lock asks"}}
	if err := b.readLock(ctx, p); err != nil {
		return nil, built, false, err
	}
	if p.store, err = openStore(request); err != nil {
		return nil, built, false, err
	}
	built, found, err = b.find(ctx, p.lock.Inputs.Key(), p.store, p.lock)
	return p, built, found, err
}

// resolve completes a plan until it has a key, by fetching a source that is not pinned and providing a toolkit.
func (b *Builder) resolve(ctx context.Context, p *Plan) error {
	for provided := false; ; {
		if err := b.complete(ctx, p); err != nil {
			return err
		}
		for _, note := range p.Notes {
			b.say("%s", note)
		}
		if approve := p.request.Approve; approve != nil {
			if err := approve(p); err != nil {
				return err
			}
		}
		switch {
		case p.Key != nil:
			return nil
		case p.tree == nil && (p.store == nil || !p.Pinned || p.origin.Own()):
			// The source is the smaller download, so its failures come first.
			return b.getSource(ctx, p)
		case provided:
			return fault.Unable("the toolkit that was provided is not usable").Fix("see the notes above, or name an installed one with -cuda")
		}
		if _, err := b.provide(ctx, p, *p.order); err != nil {
			return err
		}
		provided = true
	}
}

// getSource fetches the plan's source and resolves the plan again. If the release was the planner's own choice and
// only another can be had, that one is taken.
func (b *Builder) getSource(ctx context.Context, p *Plan) error {
	if p.tree != nil {
		return nil
	}
	tree, err := b.fetcher(p).Get(ctx, p.origin, p.asked)
	if offer, isOffer := errors.AsType[source.NotOffered](err); isOffer && !p.fixed && len(offer.Instead.Lacks(p.destination.Wish.Symbols)) == 0 {
		other := *p
		other.asked, other.release, other.fixed, other.origin, other.Key = offer.Instead, offer.Instead, true, source.Origin{Kind: source.Debian}, nil
		other.Why.Release = "the only release whose source can be had"
		if b.complete(ctx, &other) != nil {
			return err
		}
		b.say("warning: the source of NCCL %s cannot be had, so %s is built instead; -tag prevents that", p.Tag, other.Tag)
		*p = other
		return b.getSource(ctx, p)
	}
	if err != nil {
		return err
	}
	p.setTree(tree)
	return b.resolve(ctx, p)
}

// buildOnce builds the plan, unless another process is at it, whose result it then takes.
func (b *Builder) buildOnce(ctx context.Context, p *Plan) (artifact.Artifact, *Stats, error) {
	key := string(*p.Key)
	lock, err := files.WaitLock(ctx, b.machine.Home.LockPath(cache.Artifacts, key), files.Exclusive, func() {
		b.say("waiting for another build of the same key")
	})
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer lock.Remove()
	if built, found, err := b.find(ctx, *p.Key, nil, nil); found || err != nil {
		return built, nil, err
	}
	staged, err := b.lease.Stage(ctx, cache.Artifacts)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer os.RemoveAll(staged)
	start := time.Now()
	built, stats, err := b.compile(ctx, p, b.lease.Hold(ctx, cache.Steps, ""), staged)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	stats.Seconds = time.Since(start).Seconds()
	built.Dir = b.machine.Home.Path(cache.Artifacts, key)
	return built, stats, files.Publish(staged, built.Dir)
}
