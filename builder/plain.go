package builder

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"ncclbuild/builder/internal/method"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/compare"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/recipes"
)

// Comparison is the outcome of comparing our build with plain make's.
type Comparison struct {
	Checks []Check `json:"checks"`
	// DeviceSHA256 is the hash of the GPU code's sources, as the catalog's fast.tsv names them.
	DeviceSHA256 recipes.Digest `json:"device_sha256"`
	// Ours and Plain are what the two builds cost. They run at the same time, so that their ratio does not depend on how
	// fast the machine is at that hour.
	Ours  Effort `json:"ours"`
	Plain Effort `json:"plain"`
}

// Check is the result of comparing two libraries in one respect, such as their machine code.
type Check = compare.Outcome

// Effort is what a build cost.
type Effort struct {
	CPUSeconds     float64 `json:"cpu_seconds"`     // of make and all that it ran
	LongestSeconds float64 `json:"longest_seconds"` // the wall time of the slowest compile
	PeakBytes      int64   `json:"peak_bytes"`      // of the largest process
}

func effort(meter *run.Meter, longestSeconds float64) Effort {
	usage := meter.Usage()
	return Effort{usage.CPUSeconds, longestSeconds, usage.PeakBytes}
}

// compareTools finds the programs that the comparison needs, before anything is compiled for it.
func (b *Builder) compareTools(r resolution) (compare.Tools, error) {
	chain := r.Choices.Toolchain
	cuobjdump := cmp.Or(chain.Toolkit.Program("cuobjdump"), b.machine.Env.Find("cuobjdump"))
	beside := run.Env{"PATH=" + filepath.Dir(cuobjdump) + ":/usr/bin:/bin"}
	if cuobjdump == "" || beside.Find("nvdisasm") == "" {
		return compare.Tools{}, fault.Unable("-plain needs cuobjdump and nvdisasm to read GPU code, and %s does not have both", chain.Toolkit).
			Fix("put them on PATH; conda-forge's packages are cuda-cuobjdump and cuda-nvdisasm, and their version must know your GPU")
	}
	return compare.Tools{Cuobjdump: cuobjdump, CXX: chain.Compiler.Path}, nil
}

// rebuildBesidePlain builds a resolution in scratch with no cached step, builds it with plain make too, and compares them.
func (b *Builder) rebuildBesidePlain(ctx context.Context, r resolution, scratch string) (rebuilt artifact.Artifact, _ *Comparison, _ error) {
	tools, err := b.compareTools(r)
	if err != nil {
		return rebuilt, nil, err
	}
	root, err := b.lease.Scratch(ctx)
	if err != nil {
		return rebuilt, nil, err
	}
	defer os.RemoveAll(root)
	peer, err := method.PreparePlain(ctx, *r.Spec, r.materials(), b.site(r, root, filepath.Join(scratch, "steps")))
	if err != nil {
		return rebuilt, nil, err
	}
	log, err := b.newLog(ctx, r)
	if err != nil {
		return rebuilt, nil, err
	}
	defer log.Close()
	b.say("also building with plain make, for comparison; that takes longer\nlog: %s", log.Name())

	c := Comparison{DeviceSHA256: r.facts.Source().DeviceDigest()}
	var plainLibrary string
	job := method.Job{Parallel: b.jobs(r.task), Log: log}
	both, bothCtx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		ctx, meter := run.WithMeter(bothCtx)
		if plainLibrary, err = peer.Make(ctx, job); err != nil && ctx.Err() == nil {
			return fault.Failed("plain make cannot build this, so there is nothing to compare with: %w", diagnose(log, 0, err)).
				Fix("read %s; if memory ran out, give a smaller -jobs, since both builds run at once", log.Name())
		}
		c.Plain = effort(meter, peer.LongestSeconds())
		return err
	})
	both.Go(func() error {
		ctx, meter := run.WithMeter(bothCtx)
		built, stats, err := b.rebuild(ctx, r, scratch)
		if err == nil {
			rebuilt, c.Ours = built, effort(meter, stats.LongestSeconds)
			b.say("waiting for plain make")
		}
		return err
	})
	if err := both.Wait(); err != nil {
		return rebuilt, nil, err
	}
	b.say("comparing the two libraries")
	c.Checks, err = compare.Libraries(ctx, tools, root,
		compare.Library{Name: "plain make's library", Shared: plainLibrary}, compare.Library{Name: "ncclbuild's library", Shared: rebuilt.LibraryPath()})
	return rebuilt, &c, err
}

func (c *Comparison) differs() bool {
	return c != nil && slices.ContainsFunc(c.Checks, func(check Check) bool { return len(check.Differences) > 0 })
}

func differsFromPlain(r resolution) error {
	remedy := "do not use this library, and report the differences above"
	if r.Choices.Fast {
		remedy = "build with -fast=off, and report the differences above"
	}
	return fault.Failed("the library differs from plain make's").Fix("%s", remedy)
}

// incomplete returns an error if a check was skipped, since the libraries have then not been shown to be equal.
func (c *Comparison) incomplete() error {
	if c == nil {
		return nil
	}
	for _, check := range c.Checks {
		if check.Skipped != "" {
			return fault.Failed("no difference was found, but the %s could not be compared: %s", check.Check, check.Skipped).
				Fix("if the build has a sanitizer, compare one without it")
		}
	}
	return nil
}
