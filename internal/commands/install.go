package commands

import (
	"context"
	"fmt"
	"io"

	"ncclbuild/builder"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/toolchain"
)

type installOutput struct {
	*builder.Installation
	DryRun bool          `json:"dry_run,omitempty"`
	Loader *loaderAdvice `json:"loader,omitempty"` // only for a prefix
	undo   string        // the command that rolls it back
}

func (o installOutput) writeText(w io.Writer) {
	name := o.Tag + departures(o.Build)
	switch {
	case !o.Changed:
		fmt.Fprintf(w, "NCCL %s is already installed as %s; nothing changed\n", name, o.Library)
	case o.DryRun:
		fmt.Fprintf(w, "would install NCCL %s as %s\n", name, o.Library)
	default:
		fmt.Fprintf(w, "installed NCCL %s as %s\n", name, o.Library)
		if o.Loaded != "" {
			fmt.Fprintln(w, "the interpreter loads that file, and it reports the right version")
		}
		fmt.Fprintln(w, "to undo this, run:", o.undo)
	}
	if o.Loader != nil {
		o.Loader.writeText(w)
	}
}

func (s *session) install(ctx context.Context) (output, error) {
	request := builder.InstallRequest{Request: s.request, Prefix: s.text(optPrefix), From: s.text(optFrom), DryRun: s.has(optDryRun)}
	if request.From != "" {
		if err := s.refuseBuildTools(); err != nil {
			return nil, err
		}
		if s.request.Store != "" {
			fmt.Fprintln(s.notes, "warning: with -from, nothing is taken from the store or put in it")
		}
	}
	done, err := s.builder.Install(ctx, request)
	if err != nil {
		return nil, err
	}
	result := installOutput{Installation: done, DryRun: request.DryRun, undo: s.rollbackCommand()}
	if request.Prefix != "" && !request.DryRun {
		result.Loader, err = s.adviseOnLoader(ctx, request.Prefix)
	}
	return result, err
}

// refuseBuildTools is for install -from, which builds nothing. An export records the content of its source and its
// toolchain, but not their places, so it cannot be checked against those. Variables do not count, since they may be set
// for the builds of a whole shell.
func (s *session) refuseBuildTools() error {
	tools := []*option{optSource, optCXX}
	if _, isVersion := toolchain.ParseCUDAVersion(s.text(optCUDA)); !isVersion {
		tools = append(tools, optCUDA)
	}
	for _, o := range tools {
		if s.typed.has(o) && s.has(o) {
			return fault.Usage("cannot use -%s with -from, which installs a library that is already built", o.name).Fix("leave out -%s", o.name)
		}
	}
	return nil
}

func (s *session) rollbackCommand() string {
	command := string(s.frontEnd) + "rollback"
	for _, o := range []*option{optPython, optPrefix} {
		if s.has(o) {
			command += " " + o.argumentFor(text.Quote(s.text(o)))
		}
	}
	return command
}

func (s *session) place() builder.Place {
	return builder.Place{Python: s.text(optPython), Prefix: s.text(optPrefix)}
}

// recordedTarget returns the place in which an earlier install would have left its record.
func (s *session) recordedTarget(ctx context.Context) (install.Target, error) {
	return install.Locate(ctx, install.Place(s.place()), s.machine.Env, install.Recorded)
}
