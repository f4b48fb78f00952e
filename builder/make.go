package builder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbuild/builder/internal/batch"
	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// make runs `make src.build` under the shim's guard, which ends every compiler when we end.
func (w *workspace) make(ctx context.Context, output io.Writer, flags ...string) error {
	lifeline, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer lifeline.Close()
	defer held.Close()
	err = run.Cmd{
		Path: w.path("bin", shim.Guard), Args: slices.Concat(flags, []string{"src.build"}, w.variables),
		Dir: w.path("nccl"), Env: w.env, Stdin: lifeline,
	}.Stream(ctx, output, output)
	if code := run.ExitCode(err); code > 0 {
		return fmt.Errorf("make ended with status %d", code)
	}
	return err
}

var objectOutput = regexp.MustCompile(`\s-o\s+(\S+\.o)\b`)

// The weights of objects that are not batches, in the same unit.
const (
	hostWeight   = 1.5
	deviceWeight = 8
)

// survey has make generate the kernels' sources, groups them if the plan is fast, and lists what make will compile.
func (w *workspace) survey(ctx context.Context) error {
	var commands bytes.Buffer
	dryRun := func() error {
		commands.Reset()
		return w.make(ctx, &commands, "--dry-run")
	}
	// Even in a dry run make remakes the makefiles that it includes, which runs the generators. If one fails it goes on.
	err := dryRun()
	deviceDir := w.path("build", "obj", "device")
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if makefile, _ := os.ReadFile(w.path("nccl", "src", "device", "Makefile")); bytes.Contains(makefile, []byte("gensrc/rules.mk")) {
		if !files.Exists(deviceDir + "/gensrc/rules.mk") {
			return fault.Unable("NCCL's kernel generator failed: %s", generatorError(commands.String())).Fix("check python3, the patches and -only")
		}
		if w.plan.Only != "" && len(files.Glob(deviceDir, "gensrc/*.cu")) < 2 {
			return fault.Usage("-only=%q matches none of NCCL's functions", w.plan.Only).Fix(`use a pattern such as "SendRecv" or "AllReduce Sum f32 * *"`)
		}
	}
	var batches batch.Result
	if w.plan.Fast {
		if batches, err = w.addBatches(deviceDir); err != nil {
			return err
		}
		err = dryRun()
	}
	w.weights = map[string]float64{}
	for line := range strings.Lines(commands.String()) {
		for _, m := range objectOutput.FindAllStringSubmatch(line, -1) {
			weight, isBatch := batches.Weights[filepath.Base(m[1])]
			if !isBatch {
				if weight = hostWeight; strings.Contains(line, w.path("bin", shim.NVCC)) {
					weight = deviceWeight
				}
			}
			w.weights[strings.TrimPrefix(m[1], w.root+"/")] = weight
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

func (w *workspace) addBatches(deviceDir string) (batch.Result, error) {
	batches, err := batch.Write(w.path("nccl", "src", "device"), deviceDir, w.plan.Gencode)
	if errors.Is(err, batch.ErrLayout) {
		return batches, fault.Usage("the speed-ups cannot apply to this source: %w", err).Fix("use -fast=off")
	}
	if err != nil {
		return batches, err
	}
	w.variables = append(w.variables, batches.Variables...)
	path := w.path("nccl", "src", "device", "Makefile")
	makefile, err := os.ReadFile(path)
	if err != nil {
		return batches, err
	}
	return batches, files.Write(path, append(append(makefile, '\n'), batches.Rules...))
}

// run makes the library, and shows the progress.
func (w *workspace) run(ctx context.Context, jobs int, log, notes io.Writer) error {
	done := make(chan error, 1)
	go func() { done <- w.make(ctx, log, fmt.Sprint("-j", jobs)) }()
	meter := progress.NewMeter(notes)
	defer meter.Stop()
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			if err == nil {
				meter.Update(w.count())
			}
			return err
		case <-ticker.C:
			meter.Update(w.count())
		}
	}
}

func (w *workspace) count() progress.Count {
	events := shim.Events(w.root)
	count := progress.Count{Done: len(events), Total: max(len(w.weights), len(events))}
	for _, weight := range w.weights {
		count.WorkLeft += weight
	}
	for _, event := range events {
		if count.WorkLeft -= w.weights[event.Output]; !event.Reused {
			count.WorkDone += w.weights[event.Output]
		}
	}
	return count
}
