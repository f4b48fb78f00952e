// Package bench runs plain make and ncclbuild side by side, and prints the table of docs/reference/performance.md.
package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"ncclbuild/builder"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/dev/vary"
	"ncclbuild/internal/verify/compare"
)

// Bench describes one run of the benchmark.
type Bench struct {
	Binary, Source string
	Plan           *builder.Plan // for the first target; its toolkit and -only apply throughout
	First, Second  string        // the targets
	SecondOnly     string        // if set, a pattern for -only that shortens the runs with the second target
	Cases          string        // what to measure: names between commas, or "" for all
	Dir            string        // empty, and reachable by every user
	Out            io.Writer

	missed []string
	first  *cost // of the cold build, once a case has needed it
}

// wantedRatio is the target for plain make's CPU time over ours, in a cold build for one target. nvcc's own work allows 1.69.
const wantedRatio = 1.4

func (b *Bench) arguments(arch string, more ...string) []string {
	return append([]string{"build", "-json", "-tag=" + b.Plan.Tag, "-arch=" + arch, "-only=" + b.Plan.Only}, more...)
}

func (b *Bench) toolkit() string { return filepath.Dir(filepath.Dir(b.Plan.NVCC)) }

// build measures ncclbuild with the cache of that name.
func (b *Bench) build(ctx context.Context, cache, arch string, more ...string) (cost, error) {
	return measure(b.command(ctx, cache, b.arguments(arch, append(more, "-source="+b.Source, "-cuda="+b.toolkit())...)...))
}

func (b *Bench) row(name string, c cost) {
	fmt.Fprintf(b.Out, "| %s | %.0f | %.0f | %s | %.0f |\n", name, c.cpu, c.wall, progress.Bytes(c.peak), c.others)
}

// claim prints a figure beside its target, and notes a miss.
func (b *Bench) claim(holds bool, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if !holds {
		b.missed = append(b.missed, line)
	}
	fmt.Fprintf(b.Out, "    %s: %s\n", map[bool]string{true: "holds", false: "MISSED"}[holds], line)
}

// benchCase is one thing to measure.
type benchCase struct {
	name string
	run  func(ctx context.Context) error
}

// chosen returns the cases that b.Cases names.
func (b *Bench) chosen() (cases []benchCase, err error) {
	all := []benchCase{
		{"quick", b.quickCommands}, {"plain", b.afterCold(b.againstPlain)}, {"repeated", b.afterCold(b.repeated)}, {"store", b.afterCold(b.fromStore)},
		{"patched", b.afterCold(b.patched)}, {"objects", b.afterCold(b.patchedElsewhere)}, {"killed", b.afterCold(b.killed)},
		{"second", b.afterCold(b.secondTarget)}, {"fleet", b.fleet}, {"path", b.criticalPath},
	}
	if b.Cases == "" {
		return all, nil
	}
	var names []string
	for _, c := range all {
		names = append(names, c.name)
	}
	for name := range strings.SplitSeq(b.Cases, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no case %q; choose among %s", name, strings.Join(names, ","))
		}
		cases = append(cases, all[i])
	}
	return cases, nil
}

// afterCold makes a case of one that needs the cold build in the cache named first.
func (b *Bench) afterCold(run func(ctx context.Context, cold cost) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if b.first == nil {
			cold, err := b.build(ctx, "first", b.First)
			if err != nil {
				return err
			}
			b.first = &cold
			b.row("ncclbuild, empty cache", cold)
			b.claimMemory(cold)
			b.claimEstimates(cold)
		}
		return run(ctx, *b.first)
	}
}

func (b *Bench) claimMemory(c cost) {
	b.claim(c.peak < 1.5e9 && c.own < 100e6, "largest process %s (under 1.5 GB), ncclbuild itself %s (under 100 MB)", progress.Bytes(c.peak), progress.Bytes(c.own))
}

var estimateLine = regexp.MustCompile(`(?m)^compiled \S+ in (\S+), about (\d+) minutes left$`)

// claimEstimates compares each estimate that a build showed with the time that it still took.
func (b *Bench) claimEstimates(c cost) {
	lines := estimateLine.FindAllStringSubmatch(c.notes, -1)
	if len(lines) == 0 {
		fmt.Fprintf(b.Out, "    skipped: the build of %.0f s showed no estimate of its time\n", c.wall)
		return
	}
	var worst float64
	for _, m := range lines {
		elapsed, _ := time.ParseDuration(m[1])
		shown, _ := time.ParseDuration(m[2] + "m")
		worst = max(worst, math.Abs(shown.Seconds()/(c.wall-elapsed.Seconds())-1))
	}
	b.claim(worst <= 1.0/3, "the %d estimates of the time left, the first after %s, were off by at most %.0f%% (at most a third)", len(lines), lines[0][1], 100*worst)
}

// Run takes about three hours on two cores. It fails if a target is missed.
func (b *Bench) Run(ctx context.Context) error {
	cases, err := b.chosen()
	if err != nil {
		return err
	}
	fmt.Fprintf(b.Out, "NCCL %s, CUDA %s, %s, %d CPUs, %d jobs\n\n", b.Plan.Tag, b.Plan.CUDA, b.Plan.Gencode.Names(), runtime.NumCPU(), b.Plan.Jobs)
	fmt.Fprintln(b.Out, "| Build | CPU s | Wall s | Largest process | CPU s of other programs |\n|---|---|---|---|---|")
	for _, c := range cases {
		if err := c.run(ctx); err != nil {
			return err
		}
	}
	if len(b.missed) > 0 {
		return fmt.Errorf("missed: %q", b.missed)
	}
	return nil
}

// againstPlain has `verify -plain` run both builds at once, since a machine's speed drifts by as much as some of the gains.
func (b *Bench) againstPlain(ctx context.Context, cold cost) error {
	packaged, err := parts.NCCL229.Get(ctx)
	if err != nil {
		return err
	}
	verdict, err := b.verifyPlain(ctx, "first", b.First)
	if err != nil {
		return err
	}
	ours, plain := verdict.Plain.Ours, verdict.Plain.Plain
	b.claim(plain.CPUSeconds >= wantedRatio*ours.CPUSeconds, "%.0f CPU s against plain make's %.0f: %.2f times as fast (at least %.1f)",
		ours.CPUSeconds, plain.CPUSeconds, plain.CPUSeconds/ours.CPUSeconds, wantedRatio)
	b.claim(ours.LongestSeconds <= 1.5*plain.LongestSeconds, "longest compile %.0f s against %.0f s (at most 1.5 times)", ours.LongestSeconds, plain.LongestSeconds)
	size := func(library string) string { return progress.Bytes(files.Size(files.Real(library))) }
	fmt.Fprintf(b.Out, "    library: %s; conda-forge's 2.29.3, for every target, has %s\n", size(cold.result.Library), size(packaged+"/lib/libnccl.so.2"))
	return nil
}

// verifyPlain runs `verify -plain`, and claims that each of its checks passes.
func (b *Bench) verifyPlain(ctx context.Context, cache, arch string, more ...string) (verdict builder.Verification, _ error) {
	args := slices.Concat([]string{"verify", "-plain"}, b.arguments(arch, "-source="+b.Source, "-cuda="+b.toolkit())[1:], more)
	out, err := b.command(ctx, cache, args...).Output()
	if json.Unmarshal(out, &verdict) != nil || verdict.Plain == nil {
		return verdict, fmt.Errorf("verify -plain: %w\n%s", err, out)
	}
	for _, check := range verdict.Plain.Checks {
		b.claim(check.Skipped == "" && len(check.Differences) == 0, "%s: %s", check.Check, check.Summary())
	}
	return verdict, nil
}

func (b *Bench) repeated(ctx context.Context, _ cost) error {
	again, err := median(func(int) *exec.Cmd {
		return b.command(ctx, "first", b.arguments(b.First, "-source="+b.Source, "-cuda="+b.toolkit())...)
	})
	b.claim(err == nil && again.wall < 0.5, "a repeated build takes %.2f s (under 0.5)", again.wall)
	return err
}

// killed runs two builds with everything varied from the first, and kills one of them. They share the processors,
// so they are half way when the first had ended.
func (b *Bench) killed(ctx context.Context, cold cost) error {
	spared, errSpared := vary.New(ctx, filepath.Join(b.Dir, "spared"), b.Binary, b.Source, b.toolkit())
	victim, errVictim := vary.New(ctx, filepath.Join(b.Dir, "victim"), b.Binary, b.Source, b.toolkit())
	if err := errors.Join(errSpared, errVictim); err != nil {
		return err
	}
	args := b.arguments(b.First)
	unbroken, broken, err := beside(spared.Command(ctx, args...), func() (cost, error) {
		half, errHalf := watch(victim.Command(ctx, args...), time.Duration(cold.wall*float64(time.Second)))
		rest, errRest := watch(victim.Command(ctx, args...), 0)
		return half.plus(rest), errors.Join(errHalf, errRest)
	})
	if err != nil {
		return err
	}
	b.claim(broken.cpu <= 1.1*unbroken.cpu, "killed at half way and run again: %.0f CPU s against %.0f unbroken, %.2f times (at most 1.1)", broken.cpu, unbroken.cpu, broken.cpu/unbroken.cpu)
	for _, c := range []cost{unbroken, broken} {
		differences, err := compare.Folders(cold.result.Dir, c.result.Dir)
		if err != nil {
			return err
		}
		b.claim(len(differences) == 0, "with everything varied, every file is equal to the first build's %q; library %s", differences, c.result.SHA256)
	}
	return nil
}

func (b *Bench) secondTarget(ctx context.Context, _ cost) error {
	only, kernels := "-only="+cmp.Or(b.SecondOnly, b.Plan.Only), ""
	if b.SecondOnly != "" {
		kernels = ", fewer kernels"
	}
	if _, err := b.build(ctx, "first", b.First, only); err != nil {
		return err
	}
	added, err := b.build(ctx, "first", b.First+";"+b.Second, only)
	if err != nil {
		return err
	}
	b.row("sm_"+b.Second+" added to the cached build"+kernels, added)
	alone, err := b.build(ctx, "second", b.Second, only)
	if err != nil {
		return err
	}
	b.row("sm_"+b.Second+" alone, empty cache"+kernels, alone)
	b.claim(added.cpu <= 1.1*alone.cpu, "adding costs %.2f times the CPU time of that target alone (at most 1.1)", added.cpu/alone.cpu)
	return nil
}
