package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/foreign"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/diagnose/inspect"
	"ncclbuild/internal/system/loader"
	"ncclbuild/recipes"
)

type inspectOutput struct{ inspect.Report }

func (o inspectOutput) writeText(w io.Writer) {
	writeRows(w, "library", "", o.Library)
	writeRows(w, "release", "", fmt.Sprintf("NCCL %s, built with CUDA %s", cmp.Or(o.Version.String(), "unknown"), cmp.Or(o.CUDA.String(), "unknown")))
	writeRows(w, "GPU code", "none", o.Code.Names())
	var needs []string
	for _, need := range [][2]string{{"driver", o.Driver.String()}, {"glibc", o.Glibc.String()}, {"libstdc++ with GLIBCXX", o.GlibCXX.String()}} {
		if need[1] != "" {
			needs = append(needs, need[0]+" "+need[1]+" or later")
		}
	}
	writeRows(w, "needs", "", needs...)
	writeRows(w, "faults", "none known", o.Faults...)
	writeRows(w, "your GPUs", "", each(o.GPUs, func(a inspect.Answer) string {
		return fmt.Sprintf("for compute capability %s it has %s", a.Capability, a.Has)
	})...)
	switch {
	case o.Serves == nil:
		fmt.Fprintln(w, "\nThis machine has no GPU. To check the library against one, name it,\nas in -arch=v100.")
	case *o.Serves:
		fmt.Fprintln(w, "\nThis library supports those GPUs, so you need not build one.")
	}
}

func (s *session) inspect(ctx context.Context) (output, error) {
	path := s.text(optPath)
	if path == "" {
		return nil, fault.Usage("there is nothing to inspect").Fix("name a library, a wheel or a folder, as in `%sinspect -path=libnccl.so.2`", s.frontEnd)
	}
	host, err := s.hostToJudgeFor(ctx)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "ncclbuild-inspect-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	found, err := foreign.Find(path, scratch)
	if err != nil {
		return nil, err
	}
	report, err := inspect.Describe(found, host, s.machine.Catalog)
	if err != nil {
		return nil, err
	}
	if host.Driver.Known() { // so it is for this machine
		report.CheckSystem(loader.Start(s.machine.Loader(ctx), "", s.machine.Env))
	}
	if files.Within(report.Library, scratch) {
		report.Library = path + ": " + strings.TrimPrefix(report.Library, scratch+"/")
	}
	if len(report.Problems) > 0 {
		command := string(s.frontEnd) + "build"
		if s.has(optArch) {
			command += " " + optArch.argumentFor(text.Quote(s.text(optArch)))
		}
		err = fault.Failed("this library does not support those GPUs: %s", strings.Join(report.Problems, "; ")).
			Fix("build one that does with `%s`", command)
	}
	return inspectOutput{report}, err
}

// hostToJudgeFor returns the GPUs that -arch names, or else this machine's with its driver.
func (s *session) hostToJudgeFor(ctx context.Context) (host recipes.Host, err error) {
	asked := gencode.Request{Native: true}
	if s.has(optArch) {
		if asked, err = gencode.Parse(s.text(optArch), gencode.Usual); err != nil {
			return host, fmt.Errorf("-arch: %w", err)
		}
	}
	if asked.Native {
		hardware := s.builder.Hardware(ctx)
		host = recipes.Host{GPUs: hardware.Capabilities(), Driver: hardware.Driver}
	}
	for _, code := range asked.Codes {
		host.GPUs = append(host.GPUs, code.Arch.Capability)
	}
	if s.has(optArch) && len(host.GPUs) == 0 {
		return host, fault.Usage("-arch=%s matches no GPU on this machine", s.text(optArch)).Fix("name the GPUs, as in -arch=v100")
	}
	host.GPUs = slices.Compact(slices.Sorted(slices.Values(host.GPUs)))
	return host, nil
}
