package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ncclbuild/builder/internal/method"
	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/system/cache"
)

// errMemory marks a run of make that may succeed with fewer jobs.
var errMemory = errors.New("a compiler ran out of memory")

// compile builds a resolution that has its source into the empty folder out. After a compiler is killed for memory it goes on with half the jobs.
func (b *Builder) compile(ctx context.Context, r resolution, steps, out string) (artifact.Artifact, *Stats, error) {
	log, err := b.newLog(ctx, r)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer log.Close()
	for jobs := r.jobs(b.machine); ; jobs /= 2 {
		built, stats, err := b.attempt(ctx, r, steps, out, jobs, log)
		if !errors.Is(err, errMemory) || jobs == 1 {
			return built, stats, err
		}
		b.once.Say("%v with %d jobs; continuing with %d", errMemory, jobs, jobs/2)
	}
}

// newLog makes the file for make's output.
func (b *Builder) newLog(ctx context.Context, r resolution) (*os.File, error) {
	if _, err := b.machine.Home.Make(cache.Logs); err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(b.machine.Home.Path(cache.Logs), r.Spec.Key().Short()+"-*.log")
	if err == nil {
		b.client.Lease.Hold(ctx, cache.Logs, filepath.Base(log.Name()))
	}
	return log, err
}

func (r resolution) materials() method.Materials {
	return method.Materials{Source: *r.facts.Source(), Patches: r.patches, Toolchain: r.Choices.Toolchain, Fingerprint: r.Choices.Fingerprint}
}

func (b *Builder) site(r resolution, root, steps string) method.Site {
	program := func(ctx context.Context, name string) (string, error) { return b.program(ctx, r.task, name) }
	return method.Site{Env: b.machine.Env, Root: root, Steps: steps, Program: program}
}

// attempt starts from an empty workspace, so that it can only ever use objects that the shim saw finished.
func (b *Builder) attempt(ctx context.Context, r resolution, steps, out string, jobs int, log *os.File) (artifact.Artifact, *Stats, error) {
	start := time.Now()
	root, err := b.client.Lease.Scratch(ctx)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer os.RemoveAll(root)
	c, materials := r.Choices, r.materials()
	w, err := method.Prepare(ctx, *r.Spec, materials, b.site(r, root, steps))
	if errors.Is(err, method.ErrGenerator) {
		err = blameLineEnds(err, materials.Source)
	}
	if err != nil {
		return artifact.Artifact{}, nil, cmp.Or(blameDisk(err, root, false), err)
	}
	preparing := time.Since(start)

	fmt.Fprintf(b.notes, "building NCCL %s for %s with CUDA %s and %s, %d jobs\nlog: %s\n",
		c.Release.Name(), c.Targets.Names(), c.CUDA, c.Toolchain.Compiler.Name(), jobs, log.Name())
	logStart, _ := log.Seek(0, io.SeekEnd)
	watched := &watchedLog{log: log}
	err = w.Make(ctx, method.Job{Parallel: jobs, Log: watched, Progress: b.notes})
	if ctx.Err() != nil {
		return artifact.Artifact{}, nil, ctx.Err()
	}
	if err != nil {
		explained := blameLineEnds(diagnose(log, logStart, err), materials.Source)
		return artifact.Artifact{}, nil, cmp.Or(blameDisk(err, root, watched.full), explained)
	}

	stats, lastStepStart := count(shim.Events(root), log)
	built, err := w.Finish(ctx, out)
	stats.SerialSeconds = (preparing + time.Since(lastStepStart)).Seconds()
	if err != nil && ctx.Err() == nil {
		refused := fault.Failed("the library was built, but failed ncclbuild's checks: %w", err).Fix("read %s; a patch or a fork may be at fault", log.Name())
		err = cmp.Or(blameDisk(err, root, watched.full), error(refused))
	}
	return built, stats, err
}

// count sums up the objects of a build, and writes their times to its log. The last object is the device link, which
// counts among the steps that cannot be shared out, so its start is returned too.
func count(events []shim.Event, log *os.File) (stats *Stats, lastStepStart time.Time) {
	stats, lastStepStart = &Stats{Log: log.Name()}, time.Now()
	for i, event := range events {
		for _, header := range event.Outside {
			if !slices.Contains(stats.outside, header) {
				stats.outside = append(stats.outside, header)
			}
		}
		if event.Reused {
			stats.Reused++
		} else {
			stats.Compiled++
			fmt.Fprintf(log, "took %6.1f s: %s\n", event.Took.Seconds(), event.Output)
		}
		if i == len(events)-1 {
			lastStepStart = event.End.Add(-event.Took)
		} else if event.Took.Seconds() > stats.LongestSeconds {
			stats.Longest, stats.LongestSeconds = filepath.Base(event.Output), event.Took.Seconds()
		}
	}
	return stats, lastStepStart
}
