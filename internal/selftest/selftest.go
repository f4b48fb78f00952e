// Package selftest runs the test program that comes with each artifact.
package selftest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"ncclbuild/internal/explain"
	"ncclbuild/internal/fault"
	"ncclbuild/internal/loader"
	"ncclbuild/internal/run"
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
	GPUs      int     `json:"gpus"`             // that took part
	Reason    string  `json:"reason,omitempty"` // why the all-reduce was skipped
}

// timeout allows for a driver that must compile PTX first.
const timeout = 15 * time.Minute

// Run loads a library with the test program and, if the machine has GPUs that can be used, checks an all-reduce on them.
func Run(ctx context.Context, machine toolchain.Machine, hardware toolchain.Hardware, program, library string) (Result, error) {
	result := Result{Library: library, AllReduce: Skipped}
	process := loader.Start(loader.ReadSystem(ctx, "/"), program, machine.Env)
	driver, _ := process.Open("libcuda.so.1", process.Main, loader.Local)
	args := []string{library}
	switch {
	case len(hardware.GPUs) == 0:
		result.Reason = "there is no GPU"
	case driver == nil:
		result.Reason = "the driver's libcuda.so.1 is not installed"
	default:
		args = append(args, "allreduce")
	}
	out, err := run.Cmd{Path: program, Args: args, Env: append(run.Env{"NCCL_DEBUG=WARN"}, machine.Env...), Timeout: timeout}.Output(ctx)
	for line := range strings.Lines(out.Stdout) {
		var code int
		if _, err := fmt.Sscanf(line, "version %d", &code); err == nil {
			result.Version = versionOf(code)
		}
		if _, err := fmt.Sscanf(line, "allreduce %d", &result.GPUs); err == nil {
			result.AllReduce = Passed
		}
	}
	switch {
	case err == nil:
		return result, nil
	case strings.Contains(out.Stderr, "cudaGetDeviceCount: no CUDA-capable device"):
		result.Reason = "CUDA can use none of the GPUs, as when a job was given none"
		return result, nil
	case result.Version != "":
		result.AllReduce, result.Reason = Failed, ""
	}
	failure := fault.Failed("the self-test failed: %w", err).Fix("run it again with NCCL_DEBUG=INFO, and see `ncclbuild doctor`")
	if report, _ := explain.Log(strings.NewReader(out.All())); len(report.Findings) > 0 {
		failure = fault.Failed("%w: %s", failure, report.Findings[0].Message).Fix("%s", report.Findings[0].Fix)
	}
	return result, failure
}

// versionOf reverses recipes.VersionCode.
func versionOf(code int) string {
	if code < 10000 {
		return fmt.Sprintf("%d.%d.%d", code/1000, code/100%10, code%100)
	}
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
}
