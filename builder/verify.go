package builder

import (
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"ncclbuild/builder/internal/method"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/cache"
	"ncclbuild/internal/verify"
	"ncclbuild/internal/verify/compare"
)

// Verification is the outcome of rebuilding an artifact, as `ncclbuild verify -json` prints it.
type Verification = verify.Report

// Verify builds a request again, in another folder and with no cached step, and compares the result with the artifact in the
// cache, with that in the store, and with the hashes in the lock. With none of those, it builds the artifact first.
//
// With plain, `make src.build` alone builds it too, and the two libraries are compared: their GPU code, what their host code
// registers, and what they export. The artifact is then never built first.
func (b *Builder) Verify(ctx context.Context, request Request, plain bool) (*Verification, error) {
	r, err := b.resolve(ctx, request, untilSource)
	if err != nil {
		return nil, err
	}
	// The cached files are compared as they are: were they checked first, a damaged one would be dropped unseen.
	earlier := verify.Earlier{Cached: b.client.Lease.Hold(ctx, cache.Artifacts, string(r.Spec.Key()))}
	if r.Lock != nil {
		earlier.Lock, earlier.LockPath = r.Lock.File, r.Lock.Path
	}
	if !files.Exists(earlier.Cached) && !r.HasStore && earlier.Lock.Files == "" && !plain {
		b.once.Say("there is nothing to compare with yet, so this builds twice")
		if _, _, err := b.buildOnce(ctx, r); err != nil {
			return nil, err
		}
	}
	scratch, err := b.client.Lease.Stage(ctx, cache.Work)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if r.HasStore {
		earlier.Store, earlier.Stored = r.repo.Store().String(), filepath.Join(scratch, "stored")
		if err := r.repo.Unpack(ctx, r.Spec.Key(), earlier.Stored); err != nil {
			return nil, err
		}
	}
	var rebuilt artifact.Artifact
	var comparison *verify.Comparison
	if plain {
		rebuilt, comparison, err = b.rebuildBesidePlain(ctx, r, scratch)
	} else {
		rebuilt, _, err = b.rebuild(ctx, r, scratch)
	}
	if err != nil {
		return nil, err
	}
	return verify.Compare(rebuilt, earlier, comparison)
}

// rebuild compiles a resolution in an empty folder, with no cached step and none of a store's objects.
func (b *Builder) rebuild(ctx context.Context, r resolution, scratch string) (artifact.Artifact, *Stats, error) {
	return b.compile(ctx, r, reuse{steps: filepath.Join(scratch, "steps")}, filepath.Join(scratch, "artifact"))
}

// rebuildBesidePlain builds a resolution in scratch with no cached step, builds it with plain make too, and compares them.
func (b *Builder) rebuildBesidePlain(ctx context.Context, r resolution, scratch string) (rebuilt artifact.Artifact, _ *verify.Comparison, _ error) {
	tools, err := verify.FindTools(r.Choices.Toolchain, b.machine.Env)
	if err != nil {
		return rebuilt, nil, err
	}
	root, err := b.client.Lease.Scratch(ctx)
	if err != nil {
		return rebuilt, nil, err
	}
	defer os.RemoveAll(root)
	peer, err := method.PreparePlain(ctx, *r.Spec, r.materials(), b.site(r, root, reuse{steps: filepath.Join(scratch, "steps")}))
	if err != nil {
		return rebuilt, nil, err
	}
	log, err := b.newLog(ctx, r)
	if err != nil {
		return rebuilt, nil, err
	}
	defer log.Close()
	b.once.Say("also building with plain make, for comparison; that takes longer\nlog: %s", log.Name())

	c := verify.Comparison{DeviceSHA256: r.facts.Source().DeviceDigest()}
	var plainLibrary string
	job := method.Job{Parallel: r.jobs(b.machine), Log: log}
	both, bothCtx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		ctx, meter := run.WithMeter(bothCtx)
		if plainLibrary, err = peer.Make(ctx, job); err != nil && ctx.Err() == nil {
			return fault.Failed("plain make cannot build this, so there is nothing to compare with: %w", diagnose(log, 0, err)).
				Fix("read %s; if memory ran out, give a smaller -jobs, since both builds run at once", log.Name())
		}
		c.Plain = verify.EffortOf(meter, peer.LongestSeconds())
		return err
	})
	both.Go(func() error {
		ctx, meter := run.WithMeter(bothCtx)
		built, stats, err := b.rebuild(ctx, r, scratch)
		if err == nil {
			rebuilt, c.Ours = built, verify.EffortOf(meter, stats.LongestSeconds)
			b.once.Say("waiting for plain make")
		}
		return err
	})
	if err := both.Wait(); err != nil {
		return rebuilt, nil, err
	}
	b.once.Say("comparing the two libraries")
	c.Checks, err = compare.Libraries(ctx, tools, root,
		compare.Library{Name: "plain make's library", Shared: plainLibrary}, compare.Library{Name: "ncclbuild's library", Shared: rebuilt.LibraryPath()})
	return rebuilt, &c, err
}
