package method

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"ncclbuild/builder/internal/batch"
	"ncclbuild/builder/internal/makeopt"
	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// make runs `make src.build` under the shim's guard, which ends every compiler when we end.
// Without slots, the flags say how many jobs make has.
func (w *Workspace) make(ctx context.Context, output io.Writer, slots *shim.Slots, flags ...string) error {
	return w.runMake(ctx, output, slots, slices.Concat(flags, []string{"src.build"}, w.variables))
}

func (w *Workspace) runMake(ctx context.Context, output io.Writer, slots *shim.Slots, args []string) error {
	lifeline, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer lifeline.Close()
	defer held.Close()
	guard := run.Cmd{
		Path: w.path("bin", shim.Guard), Args: args,
		Dir: w.path("nccl"), Env: w.env, Stdin: lifeline,
	}
	if slots != nil {
		guard.Env, guard.Files = w.env.With(slots.Variables()...), slots.Files()
	}
	err = guard.Stream(ctx, output, output)
	if code := run.ExitCode(err); code > 0 {
		return fmt.Errorf("make ended with status %d", code)
	}
	return err
}

// ErrGenerator is in the chain of the error of a build whose kernels' sources could not be written.
var ErrGenerator = errors.New("NCCL's kernel generator failed")

var objectOutput = regexp.MustCompile(`\s-o\s+(\S+\.o)\b`)

// listObjects has make generate the kernels' sources, groups them for a fast build, and lists what make will compile.
func (w *Workspace) listObjects(ctx context.Context) error {
	var commands bytes.Buffer
	dryRun := func() error {
		commands.Reset()
		return w.make(ctx, &commands, nil, "--dry-run")
	}
	// Even in a dry run make remakes the makefiles that it includes, which runs the generators. If one fails it goes on.
	err := dryRun()
	deviceDir := w.path("build", "obj", "device")
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if makefile, _ := os.ReadFile(w.path("nccl", "src", "device", "Makefile")); bytes.Contains(makefile, []byte("gensrc/rules.mk")) {
		if !files.Exists(deviceDir + "/gensrc/rules.mk") {
			return fault.Unable("%w: %s", ErrGenerator, generatorError(commands.String())).Fix("check python3, the patches and -only")
		}
		if w.settings.Only != "" && len(files.Glob(deviceDir, "gensrc/*.cu")) < 2 {
			return fault.Usage("-only=%q matches none of NCCL's functions", w.settings.Only).Fix(`use a pattern such as "SendRecv" or "AllReduce Sum f32 * *"`)
		}
	}
	var batches batch.Result
	if w.settings.Fast {
		if batches, err = w.addSpeedUps(); err != nil {
			return err
		}
		err = dryRun()
	}
	w.objects = objects{selftestObject: {onDevice: true, weight: batch.FixedWeight}}
	for line := range strings.Lines(commands.String()) {
		for _, m := range objectOutput.FindAllStringSubmatch(line, -1) {
			o := object{onDevice: strings.Contains(line, w.path("bin", shim.NVCC)), weight: 1}
			if o.onDevice {
				o.weight = cmp.Or(batches.Weights[filepath.Base(m[1])], deviceWeight)
			}
			w.objects[strings.TrimPrefix(m[1], w.root+"/")] = o
		}
	}
	if err != nil && strings.Contains(commands.String(), "No rule to make target 'src.build'") {
		return fault.Usage("the source's Makefile has no target src.build").Fix("point -source at the top folder of NCCL's source")
	}
	return ctx.Err() // any other failure of the dry run will show in the real one, with its log
}

var pythonError = regexp.MustCompile(`(?m)^[\w.]*(Error|error|Exception)\b.*$`)

func generatorError(output string) string {
	if line := pythonError.FindString(output); line != "" {
		return line
	}
	return text.FirstError(output)
}

func (w *Workspace) addSpeedUps() (batch.Result, error) {
	batches, err := w.groupKernels()
	if errors.Is(err, batch.ErrLayout) {
		return batches, fault.Usage("this source cannot be built with the speed-ups: %w", err).Fix("use -fast=off")
	}
	w.variables = append(w.variables, batches.Variables...)
	return batches, err
}

// groupKernels groups the generated kernel files, and adds the rules for the groups to the device makefile. In the layout before
// 2.19, it leaves out the empty ones instead.
func (w *Workspace) groupKernels() (batch.Result, error) {
	layout := batch.BodyTwins
	if w.method.furtherSpeedUps {
		if dir := w.path("nccl", "src", "collectives", "device"); files.IsDir(dir) {
			return batch.Prune(dir, w.path("build", "obj", "collectives", "device"))
		}
		layout = batch.TypeTwins
	}
	batches, err := batch.Write(w.path("nccl", "src", "device"), w.path("build", "obj", "device"), w.settings.Targets, layout, w.method.batches)
	if err != nil {
		return batches, err
	}
	path := w.path("nccl", "src", "device", "Makefile")
	makefile, err := os.ReadFile(path)
	if err != nil {
		return batches, err
	}
	return batches, files.Write(path, append(append(makefile, '\n'), batches.Rules...))
}

// Job says how make is run.
type Job struct {
	Parallel int
	Log      io.Writer
	Progress io.Writer
}

// Make builds the library, and shows the progress.
func (w *Workspace) Make(ctx context.Context, job Job) error {
	if w.hasFallback() {
		if err := w.addPoolFallback(); err != nil {
			return err
		}
	}
	done := make(chan error, 1)
	go func() { done <- w.compileAll(ctx, job) }()
	meter := progress.NewMeter(job.Progress)
	defer meter.Stop()
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			if err == nil {
				meter.Update(w.objects.count(shim.Events(w.root), job.Parallel))
			}
			return err
		case <-ticker.C:
			meter.Update(w.objects.count(shim.Events(w.root), job.Parallel))
		}
	}
}

// compileAll runs make, and builds the self-test meanwhile in a slot that make then gets, if there is more than one.
func (w *Workspace) compileAll(ctx context.Context, job Job) error {
	slots, err := shim.NewSlots(max(job.Parallel-1, 1))
	if err != nil {
		return err
	}
	defer slots.Close()
	var selftest sync.WaitGroup
	defer selftest.Wait()
	selftest.Go(func() {
		if w.selftestErr = w.buildSelftest(ctx); job.Parallel > 1 {
			_ = slots.Add(1)
		}
	})
	if job.Parallel == 1 {
		selftest.Wait()
	}
	if err := w.make(ctx, job.Log, &slots); err != nil || !makeopt.WantsBitcode(w.settings.Make) {
		return err
	}
	return w.makeBitcode(ctx, job.Log)
}
