package commands

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/diagnose/selftest"
	"ncclbuild/internal/system/pyenv"
)

type selftestOutput struct{ selftest.Result }

func (o selftestOutput) writeText(w io.Writer) {
	writeRows(w, "library", "", o.Library)
	writeRows(w, "version", "unknown, because the library does not load", o.Version)
	outcome := string(o.AllReduce)
	if o.AllReduce == selftest.Passed {
		outcome += fmt.Sprintf(" on %d GPUs with %d ranks", o.GPUs, o.Ranks)
	}
	if o.Reason != "" {
		outcome += ": " + o.Reason
	}
	writeRows(w, "allreduce", "", outcome)
	if len(o.Collectives) > 0 {
		fmt.Fprintln(w)
	}
	for _, c := range o.Collectives {
		fmt.Fprintf(w, "  %-15s %s\n", c.Name, describeCollective(c))
	}
	if len(o.Log) > 0 {
		fmt.Fprintf(w, "\nFrom NCCL's log:\n  %s\n", strings.Join(o.Log, "\n  "))
	}
}

func describeCollective(c selftest.Collective) string {
	switch {
	case c.Outcome == selftest.Skipped:
		return "skipped: this release does not have it"
	case c.BusGBPerSecond == 0:
		return fmt.Sprintf("passed in %d cases", c.Cases)
	}
	return fmt.Sprintf("passed in %d cases; bus bandwidth %.2f GB/s", c.Cases, c.BusGBPerSecond)
}

func (s *session) selftest(ctx context.Context) (output, error) {
	test := selftest.Test{Machine: s.machine, Hardware: s.builder.Hardware(ctx), Python: s.machine.Env.Find("python3")}
	var err error
	if typed := s.text(optTimeout); typed != "" {
		if test.Timeout, err = time.ParseDuration(typed); err != nil || test.Timeout <= 0 {
			return nil, fault.Usage("-timeout=%.40q is not a length of time", typed).Fix("give a number and a unit, as in -timeout=90s or -timeout=5m")
		}
	}
	if test.Library, test.Partial, err = s.libraryToTest(ctx); err != nil {
		return nil, err
	}
	if python, _ := pyenv.Find(ctx, s.request.Python, s.machine.Env); python != nil {
		test.Python = python.Python
	}
	if test.Python == "" && s.has(optPath) && s.has(optTrust) {
		return nil, fault.Unable("with no Python, selftest would run the test program beside the library, which -trust has not checked").
			Fix("put python3 on PATH")
	}
	result, err := test.Run(ctx)
	return selftestOutput{result}, err
}

// namedLibrary returns the file that -path names.
func (s *session) namedLibrary(ctx context.Context) (string, error) {
	if slices.ContainsFunc(choosing, s.typed.has) || s.typed.has(optPrefix) {
		return "", fault.Usage("-path names the library to test, so it cannot be used with -prefix or with options that describe a build").
			Fix("to test that library, run `%sselftest -path=%s`", s.frontEnd, text.Quote(s.text(optPath)))
	}
	path, err := filepath.Abs(s.text(optPath))
	if err == nil && (files.IsDir(path) || !files.Exists(path)) {
		err = fault.Usage("-path names %s, which is not a file", path).Fix("name the library itself, as in -path=/opt/nccl/lib/libnccl.so.2, or its folder with -prefix=/opt/nccl")
	}
	if err == nil {
		// The copy is not the one that runs, since a library may find others relative to its own place.
		_, err = s.builder.TrustedCopy(ctx, s.request, path)
	}
	return path, err
}

// foreignLibrary returns the NCCL of an environment or a prefix in which ncclbuild has installed none.
func (s *session) foreignLibrary(ctx context.Context, target install.Target) (string, error) {
	library := artifact.LibraryIn(target.Base)
	if target.Env != nil {
		library = pyenv.FindNCCL(target.Env, s.machine.Loader(ctx), s.machine.Env)
	}
	if library == "" {
		return "", fault.Failed("there is no NCCL library to test in %s", target.Base).
			Fix("install one with `%sinstall`, or name a library with -path=FILE", s.frontEnd)
	}
	return library, nil
}

// choosing lists the options that choose among builds.
var choosing = []*option{optArch, optTag, optSource, optCUDA, optCXX, optOnly, optMake, optFast, optSymbols, optPatch, optLock}

// checkInstalledKey makes sure that an installed library is the build that the command line describes, if it describes one.
func (s *session) checkInstalledKey(ctx context.Context, installed files.Digest) error {
	if installed == "" || !slices.ContainsFunc(choosing, s.typed.has) { // a wheel leaves no record of its key
		return nil
	}
	described, err := s.builder.Build(ctx, s.request)
	if err != nil || described.Key == installed {
		return err
	}
	return fault.Usage("the installed NCCL is not the build that the options describe, whose key is %s", described.Key.Short()).
		Fix("to test the installed library, give only -python or -prefix. To test the other build, leave those two out")
}

// libraryToTest returns the library that was named or installed, or else the built one that the options describe.
func (s *session) libraryToTest(ctx context.Context) (path string, partial bool, err error) {
	if s.has(optPath) {
		path, err = s.namedLibrary(ctx)
		return path, false, err
	}
	r := s.request
	describesBuild := r.Arch+r.Tag+r.Source+r.CUDA+r.Only+r.Lock != "" || slices.ContainsFunc(choosing, s.typed.has)
	named := s.has(optPython) || s.has(optPrefix)
	active, _ := s.textOrConventional(optPython)
	if named || active != "" && !describesBuild {
		target, err := s.recordedTarget(ctx)
		if err != nil {
			return "", false, err
		}
		status, err := target.Status()
		if err != nil {
			return "", false, err
		}
		// An exported wheel leaves no record, but brings the program.
		if status.Installed || selftest.OwnProgram(status.Library) != "" {
			if err := status.Problem(); err != nil && status.State != install.Damaged { // the test needs no backup
				return "", false, err
			}
			return status.Library, status.Partial, s.checkInstalledKey(ctx, status.Key)
		}
		if named && !describesBuild {
			path, err = s.foreignLibrary(ctx, target)
			return path, false, err
		}
	}
	result, err := s.builder.Build(ctx, s.request)
	if err != nil {
		return "", false, err
	}
	return result.Library, result.Partial, nil
}
