// Package selftest runs an NCCL library on the machine's GPUs, with one process for each rank, and checks its results.
package selftest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/diagnose/explain"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Outcome is how a part of the test ended.
type Outcome string

// The outcomes. A part that was skipped has not passed.
const (
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
	Skipped Outcome = "skipped"
)

// Result is what the test found.
type Result struct {
	Library   string  `json:"library"`
	Version   string  `json:"version"`
	AllReduce Outcome `json:"allreduce"`
	GPUs      int     `json:"gpus"`             // that took part; each MIG instance counts as one
	Reason    string  `json:"reason,omitempty"` // why the test was skipped, or what limits it

	Ranks       int          `json:"ranks"`
	Collectives []Collective `json:"collectives"`
	// Log is the end of NCCL's own log, after a failure.
	Log []string `json:"log,omitempty"`
}

// Collective is the result for one of NCCL's operations.
type Collective struct {
	Name    string  `json:"collective"`
	Outcome Outcome `json:"outcome"`
	Cases   int     `json:"cases"` // the combinations of a type and a size that were checked
	// BusGBPerSecond is the bus bandwidth as NVIDIA's nccl-tests define it, for a buffer of 64 MiB.
	BusGBPerSecond float64 `json:"bus_gb_per_s"`
}

// Test describes one run.
type Test struct {
	Machine  toolchain.Machine
	Hardware toolchain.Hardware
	Library  string
	// Partial is set for a library that was built with few kernels. It gets only an all-reduce of floats.
	Partial bool
	// Python is the interpreter that runs the ranks. With none, only an artifact's own program can test it.
	Python string
	// Timeout bounds the collectives. Zero allows for a driver that must compile PTX first.
	Timeout time.Duration
}

const (
	defaultTimeout = 15 * time.Minute
	loadTimeout    = 5 * time.Minute
)

// The reasons for a test that was skipped, or that shows little.
const (
	noGPU       = "there is no GPU"
	noDriver    = "the driver's libcuda.so.1 is not installed"
	noUsableGPU = "CUDA sees no usable GPU (a Slurm job must ask for one, with --gpus)"
	onlyACopy   = "an all-reduce with one rank only copies data, so none of NCCL's kernels has run"
)

// Run loads the library and, if the machine has GPUs that can be used, checks each collective on them.
func (t Test) Run(ctx context.Context) (Result, error) {
	result := Result{Library: t.Library, AllReduce: Skipped, Collectives: []Collective{}}
	if t.Timeout == 0 {
		t.Timeout = defaultTimeout
	}
	if t.Python == "" {
		return t.runOwnProgram(ctx, result)
	}
	dir, err := os.MkdirTemp("", "ncclbuild-selftest-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(dir)

	first := process{name: "survey"}
	if len(t.Hardware.GPUs) == 0 {
		first.name = "load"
	}
	found := t.start(ctx, dir, first, loadTimeout)
	if found.Version > 0 {
		result.Version = versionOf(found.Version)
	}
	switch {
	case found.err != nil:
		if result.Log = excerpt(found.log); found.Version > 0 {
			result.AllReduce = Failed
		}
		return result, found.failure(ctx)
	case len(t.Hardware.GPUs) == 0:
		result.Reason = noGPU
	case found.NoDriver:
		result.Reason = noDriver
	case found.Devices == 0:
		result.Reason = noUsableGPU
	default:
		return t.runRanks(ctx, dir, t.place(found.report, t.Machine.MIGInstances(ctx)), result)
	}
	return result, nil
}

// explained adds to a failure what `explain` makes of the log.
func explained(err error, log string) error {
	failure := fault.Failed("the self-test failed: %w", err).Fix("read NCCL's log, and run `ncclbuild doctor`")
	if report, _ := explain.Log(strings.NewReader(log+"\n"+err.Error()), recipes.Catalog{}); len(report.Findings) > 0 && !report.Findings[0].Symptom {
		return fault.Failed("%w: %s", failure, report.Findings[0].Message).Fix("%s", report.Findings[0].Fix)
	}
	return failure
}

// excerpt returns the first of NCCL's warnings, which tend to name the cause, and the last lines of its log.
func excerpt(log string) (kept []string) {
	const warnings, last = 10, 20
	lines := strings.FieldsFunc(log, func(r rune) bool { return r == '\n' })
	for i, line := range lines {
		if i >= len(lines)-last || len(kept) < warnings && strings.Contains(line, "NCCL WARN") {
			kept = append(kept, line)
		}
	}
	return kept
}

// versionOf reverses recipes.VersionCode.
func versionOf(code int) string {
	if code < 10000 {
		return fmt.Sprintf("%d.%d.%d", code/1000, code/100%10, code%100)
	}
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
}
