package builder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/diagnose/explain"
	"ncclbuild/internal/system/cache"
)

// errMemory marks a run of make that may succeed with fewer jobs.
var errMemory = errors.New("a compiler ran out of memory")

// compile builds a plan into the empty folder out. After a compiler is killed for memory it goes on with half the jobs.
func (b *Builder) compile(ctx context.Context, p *Plan, steps, out string) (artifact.Artifact, *Stats, error) {
	if _, err := b.machine.Home.Make(cache.Logs); err != nil {
		return artifact.Artifact{}, nil, err
	}
	log, err := os.CreateTemp(b.machine.Home.Path(cache.Logs), p.Key.Short()+"-*.log")
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer log.Close()
	b.lease.Hold(ctx, cache.Logs, filepath.Base(log.Name()))
	for jobs := p.Jobs; ; jobs /= 2 {
		built, stats, err := b.attempt(ctx, p, steps, out, jobs, log)
		if !errors.Is(err, errMemory) || jobs == 1 {
			return built, stats, err
		}
		b.say("%v with %d jobs; going on with %d", errMemory, jobs, jobs/2)
	}
}

// attempt starts from an empty workspace, so that it can only ever use objects that the shim saw finished.
func (b *Builder) attempt(ctx context.Context, p *Plan, steps, out string, jobs int, log *os.File) (artifact.Artifact, *Stats, error) {
	start := time.Now()
	root, err := b.lease.Scratch(ctx)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	defer os.RemoveAll(root)
	w, err := b.newWorkspace(ctx, p, root, steps)
	if err != nil {
		return artifact.Artifact{}, nil, err
	}
	if err := w.survey(ctx); err != nil {
		return artifact.Artifact{}, nil, err
	}
	fmt.Fprintf(b.notes, "building NCCL %s for %s with CUDA %s and %s, %d jobs\nlog: %s\n", p.Tag, p.Gencode.Names(), p.CUDA, p.chain.Compiler.Name(), jobs, log.Name())
	logStart, _ := log.Seek(0, io.SeekEnd)
	serial := time.Since(start)
	if err := w.run(ctx, jobs, log, b.notes); ctx.Err() != nil {
		return artifact.Artifact{}, nil, ctx.Err()
	} else if err != nil {
		return artifact.Artifact{}, nil, diagnose(log, logStart, err)
	}
	stats := &Stats{Log: log.Name()}
	var previous, last shim.Event
	for _, last = range shim.Events(root) {
		if last.Reused {
			stats.Reused++
		} else {
			stats.Compiled++
			fmt.Fprintf(log, "took %6.1f s: %s\n", last.Took.Seconds(), last.Output)
		}
		// The last object, the device link, counts among the steps that cannot be shared out.
		if previous.Took.Seconds() > stats.LongestSeconds {
			stats.Longest, stats.LongestSeconds = filepath.Base(previous.Output), previous.Took.Seconds()
		}
		previous = last
	}
	if last.Output == "" {
		last.End = time.Now()
	}
	built, err := w.collect(ctx, out)
	if err == nil {
		err = w.check(ctx, built)
	}
	stats.SerialSeconds = (serial + last.Took + time.Since(last.End)).Seconds()
	if err != nil && ctx.Err() == nil {
		err = fault.Failed("the library was built, but is refused: %w", err).Fix("read %s; a patch or a fork may be at fault", log.Name())
	}
	return built, stats, err
}

// diagnose turns a failure of make into the first real cause in its log.
func diagnose(log *os.File, from int64, failure error) error {
	report, err := explain.Log(io.NewSectionReader(log, from, 1<<62))
	if err != nil {
		return errors.Join(failure, err)
	}
	if slices.ContainsFunc(report.Findings, func(f explain.Finding) bool { return f.Kind == explain.OutOfMemory }) {
		failure = errMemory
	}
	if len(report.Findings) == 0 {
		return fault.Failed("%w; its first error:\n  %s", failure, report.FirstError).Fix("read the whole log, %s", log.Name())
	}
	first := report.Findings[0]
	if report.EarlierError() {
		first.Evidence += "\nafter an error of no known cause:\n  " + report.FirstError
	}
	return fault.Failed("%w: %s\n  %s\nthe whole log is %s", failure, first.Message, first.Evidence, log.Name()).Fix("%s", first.Fix)
}
