// Package selftest runs the test program that comes with each artifact.
package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/diagnose/explain"
	"ncclbuild/internal/system/loader"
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
	Reason    string  `json:"reason,omitempty"` // why the all-reduce was skipped, or shows little
}

// timeout bounds the all-reduce. It allows for a driver that must compile PTX first.
var timeout = 15 * time.Minute

// Run loads a library with the test program and, if the machine has GPUs that can be used, checks an all-reduce on them.
func Run(ctx context.Context, machine toolchain.Machine, hardware toolchain.Hardware, program, library string) (Result, error) {
	result := Result{Library: library, AllReduce: Skipped}
	cmd := run.Cmd{Path: program, Args: []string{library}, Env: append(run.Env{"NCCL_DEBUG=WARN"}, machine.Env...), Timeout: 5 * time.Minute}
	out, err := cmd.Output(ctx)
	if err != nil {
		return result, explained(out, err)
	}
	result.Version = versionOf(numberAfter("version", out))
	process := loader.Start(loader.ReadSystem(ctx, "/"), program, machine.Env)
	if len(hardware.GPUs) == 0 {
		result.Reason = "there is no GPU"
	} else if driver, _ := process.Open("libcuda.so.1", process.Main, loader.Local); driver == nil {
		result.Reason = "the driver's libcuda.so.1 is not installed"
	}
	if result.Reason != "" {
		return result, nil
	}
	cmd.Args, cmd.Timeout = append(cmd.Args, "allreduce"), timeout
	out, err = cmd.Output(ctx)
	switch result.GPUs = numberAfter("allreduce", out); {
	case strings.Contains(out.Stderr, "cudaGetDeviceCount: no CUDA-capable device"):
		result.Reason = "CUDA can use none of the GPUs, as when a job was given none"
	case err != nil || result.GPUs == 0:
		result.AllReduce = Failed
		return result, explained(out, cmp.Or(err, errors.New("no GPU took part")))
	case result.GPUs == 1:
		result.AllReduce, result.Reason = Passed, "with one GPU a sum is a copy, so no kernel of NCCL's has run"
	default:
		result.AllReduce = Passed
	}
	return result, nil
}

// numberAfter returns the number on the line of the program's output that starts with a word, or zero.
func numberAfter(word string, out run.Result) (number int) {
	for line := range strings.Lines(out.Stdout) {
		if _, err := fmt.Sscanf(line, word+" %d", &number); err == nil {
			break
		}
	}
	return number
}

func explained(out run.Result, err error) error {
	failure := fault.Failed("the self-test failed: %w", err).Fix("run it again with NCCL_DEBUG=INFO, and see `ncclbuild doctor`")
	if report, _ := explain.Log(strings.NewReader(out.All())); len(report.Findings) > 0 {
		return fault.Failed("%w: %s", failure, report.Findings[0].Message).Fix("%s", report.Findings[0].Fix)
	}
	return failure
}

// versionOf reverses recipes.VersionCode.
func versionOf(code int) string {
	if code < 10000 {
		return fmt.Sprintf("%d.%d.%d", code/1000, code/100%10, code%100)
	}
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
}
