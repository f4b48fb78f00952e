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
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/system/cache"
)

var (
	// errMemory marks a run of make that may succeed with fewer jobs.
	errMemory = errors.New("a compiler ran out of memory")
	// errNotLocked marks one that may succeed without the store's objects.
	errNotLocked = errors.New("the store's compiled objects did not give the library that the lock names")
)

// reuse is the finished work that a build may use.
type reuse struct {
	steps   string // the folder in which the shim keeps its own
	objects repository.Objects
}

// compile builds a resolution that has its source into the empty folder out. After a compiler is killed for memory it goes on with half the jobs.
func (b *Builder) compile(ctx context.Context, r resolution, earlier reuse, out string) (artifact.Artifact, *Stats, error) {
	log, err := b.newLog(ctx, r)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer log.Close()
	for jobs := r.jobs(b.machine); ; {
		switch built, stats, err := b.attempt(ctx, r, earlier, out, jobs, log); {
		case errors.Is(err, errMemory) && jobs > 1:
			b.once.Say("%v with %d jobs; continuing with %d", errMemory, jobs, jobs/2)
			jobs /= 2
		case errors.Is(err, errNotLocked):
			b.once.Say("warning: %v; compiling without them", err)
			earlier.objects = repository.Objects{}
			for _, path := range files.Glob(out, "*") {
				if err := os.RemoveAll(path); err != nil {
					return built, stats, err
				}
			}
		default:
			return built, stats, err
		}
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

func (b *Builder) site(r resolution, root string, earlier reuse) method.Site {
	program := func(ctx context.Context, name string) (string, error) { return b.program(ctx, r.task, name) }
	return method.Site{Env: b.machine.Env, Root: root, Steps: earlier.steps, FromStore: earlier.objects.Dir, Program: program}
}

// attempt starts from an empty workspace, so that it can only ever use objects that the shim saw finished.
func (b *Builder) attempt(ctx context.Context, r resolution, earlier reuse, out string, jobs int, log *os.File) (_ artifact.Artifact, _ *Stats, err error) {
	start := time.Now()
	root, err := b.client.Lease.Scratch(ctx)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer os.RemoveAll(root)
	c, materials := r.Choices, r.materials()
	w, err := method.Prepare(ctx, *r.Spec, materials, b.site(r, root, earlier))
	if errors.Is(err, method.ErrGenerator) {
		err = blameLineEnds(err, materials.Source)
	}
	if err != nil {
		return artifact.Artifact{}, nil, cmp.Or(blameDisk(err, root, false), err)
	}
	preparing := time.Since(start)

	defer func() {
		if err != nil && ctx.Err() == nil && earlier.objects.Dir != "" && !errors.Is(err, errNotLocked) && !errors.Is(err, errMemory) {
			b.once.Say("this build used compiled objects from the store; to rule those out, run it again with -store=")
		}
	}()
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

	stats, lastEnd := count(shim.Events(root), log)
	if stats.making.Toolchain = c.Toolchain; stats.FromStore > 0 {
		stats.making.Objects = earlier.objects
	}
	built, err := w.Collect(out)
	// A lock's hashes promise that nothing of a store's need be trusted, so they are checked before the library is loaded.
	if err == nil && stats.FromStore > 0 && r.Lock != nil && r.Lock.Check(built.Manifest) != nil {
		return built, stats, errNotLocked
	}
	if err == nil {
		err = w.Check(ctx, built)
	}
	stats.SerialSeconds += (preparing + time.Since(lastEnd)).Seconds()
	fmt.Fprintf(log, "took %6.1f s: preparing\ntook %6.1f s: linking and checking\n", preparing.Seconds(), time.Since(lastEnd).Seconds())
	if err != nil && ctx.Err() == nil {
		refused := fault.Failed("the library was built, but failed ncclbuild's checks: %w", err).Fix("read %s; a patch or a fork may be at fault", log.Name())
		err = cmp.Or(blameDisk(err, root, watched.full), error(refused))
	}
	return built, stats, err
}

// count sums up the objects of a build, and writes their times to its log. It also returns when the last was finished.
func count(events []shim.Event, log *os.File) (stats *Stats, lastEnd time.Time) {
	stats, lastEnd = &Stats{Log: log.Name(), objects: shim.ObjectsOf(events)}, time.Now()
	for _, event := range events {
		for _, header := range event.Outside {
			if !slices.Contains(stats.making.Outside, header) {
				stats.making.Outside = append(stats.making.Outside, header)
			}
		}
		if event.FromStore {
			stats.FromStore++
		}
		if event.Reused {
			stats.Reused++
		} else {
			stats.Compiled++
			fmt.Fprintf(log, "took %6.1f s, of which %.1f s on its critical path: %s\n", event.Work.Seconds(), event.Path.Seconds(), event.Output)
		}
		if lastEnd = event.End; event.IsLink {
			stats.SerialSeconds += event.Path.Seconds()
		} else if event.Path.Seconds() > stats.LongestSeconds {
			stats.Longest, stats.LongestSeconds = filepath.Base(event.Output), event.Path.Seconds()
		}
	}
	return stats, lastEnd
}
