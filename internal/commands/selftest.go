package commands

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/diagnose/selftest"
)

type selftestOutput struct{ selftest.Result }

func (o selftestOutput) writeText(w io.Writer) {
	writeRows(w, "library", "", o.Library)
	writeRows(w, "version", "it does not load", o.Version)
	outcome := string(o.AllReduce)
	if o.Reason != "" {
		outcome += ": " + o.Reason
	} else if o.AllReduce == selftest.Passed {
		outcome += fmt.Sprintf(" on %d GPUs", o.GPUs)
	}
	writeRows(w, "allreduce", "", outcome)
}

func (s *session) selftest(ctx context.Context) (output, error) {
	library, err := s.libraryToTest(ctx)
	if err != nil {
		return nil, err
	}
	program := filepath.Join(filepath.Dir(library), "..", artifact.Selftest)
	result, err := selftest.Run(ctx, s.machine, s.builder.Hardware(ctx), program, library)
	return selftestOutput{result}, err
}

// choosing lists the options that choose among builds.
var choosing = []*option{optArch, optTag, optSource, optCUDA, optCXX, optOnly, optFast, optSymbols, optPatch, optLock}

// checkInstalledKey makes sure that an installed library is the build that the command line describes, if it describes one.
func (s *session) checkInstalledKey(ctx context.Context, installed files.Digest) error {
	if installed == "" || !slices.ContainsFunc(choosing, s.typed.has) { // a wheel leaves no record of its key
		return nil
	}
	described, err := s.builder.Build(ctx, s.request)
	if err != nil || described.Key == installed {
		return err
	}
	return fault.Usage("the installed NCCL is another build than the one that the options describe (key %s)", described.Key.Short()).
		Fix("give only -python or -prefix to test the installed library, or leave those out to test the other")
}

// libraryToTest returns the installed library, or else the built one that the options describe.
func (s *session) libraryToTest(ctx context.Context) (string, error) {
	r := s.request
	describesBuild := r.Arch+r.Tag+r.Source+r.CUDA+r.Only+r.Lock != "" || slices.ContainsFunc(choosing, s.typed.has)
	named := s.has(optPython) || s.has(optPrefix)
	active, _ := s.textOrConventional(optPython)
	if named || active != "" && !describesBuild {
		target, err := s.recordedTarget(ctx)
		if err != nil {
			return "", err
		}
		status, err := target.Status()
		if err != nil {
			return "", err
		}
		// An exported wheel leaves no record, but brings the program.
		if files.Exists(filepath.Join(filepath.Dir(status.Library), "..", artifact.Selftest)) {
			if err := status.Problem(); err != nil && status.State != install.Damaged { // the test needs no backup
				return "", err
			}
			return status.Library, s.checkInstalledKey(ctx, status.Key)
		}
		if named && !describesBuild {
			return "", fault.Failed("ncclbuild has installed no NCCL in %s, so the test program is not there", target.Base).
				Fix("run `ncclbuild install` first; `ncclbuild doctor` examines any NCCL")
		}
	}
	result, err := s.builder.Build(ctx, s.request)
	if err != nil {
		return "", err
	}
	return result.Library, nil
}
