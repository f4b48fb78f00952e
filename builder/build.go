package builder

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/origin"
	"ncclbuild/internal/artifact/spec"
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
	NVCC         string         `json:"nvcc,omitempty"`   // empty if a lock's artifact was found with no toolchain
	Why          Reasons        `json:"why"`
	Notes        []string       `json:"notes"`
	Stats        *Stats         `json:"stats,omitempty"` // nil if nothing was compiled
	Origin       Origin         `json:"origin"`
	// Provenance and SBOM are the paths of those documents. They are empty if a read-only cache lacks them.
	Provenance string `json:"provenance,omitempty"`
	SBOM       string `json:"sbom,omitempty"`
	// ManifestSHA256 stands for every file of the artifact.
	ManifestSHA256 recipes.Digest `json:"manifest_sha256"`
}

// Origin has the URL and the Commit of an artifact's source, and its PatchNames, as far as they are known.
type Origin = artifact.Origin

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
	if request.leavesAllToLock() {
		if result, err := b.findLocked(ctx, request); result != nil || err != nil {
			return result, err
		}
	}
	r, err := b.resolve(ctx, request, untilSpec)
	if err != nil {
		return nil, err
	}
	return b.build(ctx, r)
}

// BuildPlan is Build for a plan that Plan or Lock returned. It builds that plan or nothing: it fails if the toolchain
// or the source has changed since, and it takes no other release when the source of the planned one cannot be had.
func (b *Builder) BuildPlan(ctx context.Context, plan *Plan) (*Result, error) {
	const remedy = "make the plan again with Builder.Plan"
	if plan == nil || plan.from == nil {
		return nil, fault.Usage("the plan was not made by a Builder of this process").Fix(remedy)
	}
	planned := *plan.from
	r := planned
	r.facts = r.facts.WithoutProbes()
	r.KeepRelease = planned.Choices.Replaces == nil
	r, err := b.advance(ctx, r, untilSpec)
	if err != nil {
		return nil, err
	}
	if planned.Spec != nil && planned.Spec.Key() != r.Spec.Key() {
		differences := strings.Join(planned.Spec.Lines().Diff(r.Spec.Lines()), "\n")
		return nil, fault.Unable("the toolchain or the source has changed since the plan was made (- planned, + now):\n%s", differences).Fix(remedy)
	}
	return b.build(ctx, r)
}

// findLocked looks for the artifact of a lock by its key alone, so that a node needs no toolchain.
func (b *Builder) findLocked(ctx context.Context, request Request) (*Result, error) {
	t, err := b.openShared(ctx, request)
	if err != nil {
		return nil, err
	}
	a, found, err := b.find(ctx, t.Lock.Spec.Key(), t, t.Lock)
	if !found || err != nil {
		return nil, err
	}
	return b.deliver(ctx, t, a, Result{Why: Reasons{asLocked, asLocked, asLocked}, Notes: []string{}})
}

// build takes a resolution that has a spec. The source is fetched only if the artifact is nowhere to be found.
func (b *Builder) build(ctx context.Context, r resolution) (*Result, error) {
	if err := b.checkAgainstSource(ctx, r); err != nil {
		return nil, err
	}
	key := r.Spec.Key()
	a, found, err := b.find(ctx, key, r.task, r.Lock)
	if !found && err == nil {
		r, err = b.advance(ctx, r, untilSource)
	}
	if err == nil && r.Spec.Key() != key { // another release stands in
		a, found, err = b.find(ctx, r.Spec.Key(), r.task, r.Lock)
	}
	var stats *Stats
	if !found && err == nil {
		a, stats, err = b.buildOnce(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	b.rememberPlace(r.Spec.Settings().Toolchain, r.Choices.Toolchain)
	plan := b.describe(r)
	return b.deliver(ctx, r.task, a, Result{NVCC: plan.NVCC, Why: plan.Why, Notes: plan.Notes, Stats: stats})
}

// deliver checks an artifact against the lock, publishes it, and adds it to a result that says how it came about.
func (b *Builder) deliver(ctx context.Context, t task, a artifact.Artifact, result Result) (*Result, error) {
	if err := b.settleLock(t.Lock, a); err != nil {
		return nil, err
	}
	if !a.Reproducible {
		b.say("warning: this artifact is not reproducible: %s", a.Reason)
	}
	a, documents := b.withOrigin(ctx, t, a)
	if documents != "" {
		result.Provenance, result.SBOM = filepath.Join(documents, origin.Provenance), filepath.Join(documents, origin.SBOM)
	}
	result.Origin, result.ManifestSHA256 = a.Origin, origin.ManifestHash(a.Dir)
	a = b.named(a)
	result.Key, result.Dir = a.Key, a.Dir
	result.Library, result.SHA256 = a.LibraryPath(), a.SHA256()
	result.Tag, result.Pinned = a.Tag, a.Pinned
	result.Gencode, result.Partial = a.Targets(), a.Partial()
	result.Reproducible, result.Reason = a.Reproducible, a.Reason
	result.Cached = result.Stats == nil
	return &result, b.publish(ctx, t, a, documents)
}

// named gives an artifact the name that the catalog now has for its source. The manifest on disk never changes.
func (b *Builder) named(a artifact.Artifact) artifact.Artifact {
	if release, pinned := b.machine.Catalog.ByTree(spec.Decode(a.Inputs).Settings().Source); pinned {
		a.Tag, a.Pinned = release.Tag, true
	}
	return a
}

// buildOnce compiles a resolution that has its source, unless another process is at it, whose result it then takes.
func (b *Builder) buildOnce(ctx context.Context, r resolution) (artifact.Artifact, *Stats, error) {
	key := r.Spec.Key()
	lock, err := files.WaitLock(ctx, b.machine.Home.LockPath(cache.Artifacts, string(key)), files.Exclusive, func() {
		b.say("waiting for another ncclbuild, which is building the same library")
	})
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer lock.Remove()
	if built, found, err := b.findCached(ctx, key, r.keys); found || err != nil {
		return built, nil, err
	}
	staged, err := b.lease.Stage(ctx, cache.Artifacts)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer os.RemoveAll(staged)
	start := time.Now()
	built, stats, err := b.compile(ctx, r, b.lease.Hold(ctx, cache.Steps, ""), staged)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	stats.Seconds = time.Since(start).Seconds()
	need := r.SourceOf(*r.Choices)
	built.Dir = staged
	built.Origin.URL, built.Origin.Commit = b.fetcher(r.task).Identify(ctx, need.Origin, need.Release, *r.facts.Source())
	built, err = b.keep(ctx, r.task, built, voucherFor(r.Choices.Toolchain))
	return built, stats, err
}
