package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/loader"
)

// OwnProgram returns the test program that came with a library of ours, or "".
func OwnProgram(library string) string {
	top := filepath.Dir(filepath.Dir(library))
	if strings.HasSuffix(filepath.Dir(library), "-linux-gnu") { // as in a deb
		top = filepath.Dir(top)
	}
	if program := filepath.Join(top, artifact.Selftest); files.Exists(program) {
		return program
	}
	return ""
}

// runOwnProgram serves a machine with no Python. The artifact's program checks one all-reduce, in a single process.
func (t Test) runOwnProgram(ctx context.Context, result Result) (Result, error) {
	program := OwnProgram(t.Library)
	if program == "" {
		return result, fault.Unable("testing %s needs Python", t.Library).Fix("put python3 on PATH")
	}
	cmd := run.Cmd{Path: program, Args: []string{t.Library}, Env: append(run.Env{"NCCL_DEBUG=WARN"}, t.Machine.Env...), Timeout: t.timeLeft()}
	out, err := cmd.Output(ctx)
	if err != nil {
		return result.failed(explained(err, out.All()))
	}
	result.Version = versionOf(numberAfter("version", out.Stdout))
	if result.Reason = t.whySkipped(); result.Reason != "" {
		return result, nil
	}
	process := loader.Start(t.Machine.Loader(ctx), program, t.Machine.Env)
	if driver, _ := process.Open("libcuda.so.1", process.Main, loader.Local); driver == nil {
		return t.unusable(result, noDriver)
	}
	cmd.Args, cmd.Timeout = append(cmd.Args, "allreduce"), t.timeLeft()
	out, err = cmd.Output(ctx)
	result.GPUs = numberAfter("allreduce", out.Stdout)
	switch result.Ranks = result.GPUs; {
	case strings.Contains(out.Stderr, "cudaGetDeviceCount: no CUDA-capable device"):
		return t.unusable(result, noUsableGPU)
	case err != nil || result.GPUs == 0:
		result.Log = excerpt(out.All())
		return result.failed(explained(cmp.Or(err, errors.New("no GPU took part")), out.All()))
	case result.GPUs == 1:
		result.Reason = needsTwoRanks + "; with python3 on PATH, the test runs kernels on one GPU too"
	default:
		result.AllReduce, result.Reason = Passed, "with python3 on PATH, the test checks the other collectives too"
	}
	return result, nil
}

// numberAfter returns the number on the line of the program's output that starts with a word, or zero.
func numberAfter(word, output string) (number int) {
	for line := range strings.Lines(output) {
		if _, err := fmt.Sscanf(line, word+" %d", &number); err == nil {
			break
		}
	}
	return number
}
