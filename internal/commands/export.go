package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/export"
)

type exportOutput struct{ *export.Result }

func (o exportOutput) WriteText(w io.Writer) {
	for _, file := range o.Files {
		fmt.Fprintln(w, file.Path)
	}
}

func (s *session) export(ctx context.Context) (cli.Output, error) {
	revision, err := s.revision()
	if err != nil {
		return nil, err
	}
	if err := s.refuseBuildTools(optExportFrom); err != nil {
		return nil, err
	}
	repo, err := s.openRepository(ctx)
	if err != nil {
		return nil, err
	}
	result, err := export.Run(ctx, export.Request{
		Builder: s.builder, Repository: repo, Env: s.machine.Env, Notes: s.Notes,
		Build: s.request, From: s.Text(optExportFrom), Format: s.Text(optFormat), Out: s.Text(optOut), Revision: revision,
	})
	if err != nil {
		return nil, err
	}
	return exportOutput{result}, nil
}

func (s *session) revision() (uint, error) {
	number, err := strconv.ParseUint(cmp.Or(text.Value(s.Text(optRevision)), "0"), 10, 30)
	if err != nil {
		return 0, fault.Usage("-revision=%.40q is not a whole number below a billion", s.Text(optRevision)).Fix("give one, as in -revision=2")
	}
	if format := export.FormatOf(s.Text(optFormat)); s.Typed.Has(optRevision) && (format == "tarball" || format == "oci") {
		return 0, fault.Usage("a tarball or an image has no version for -revision to change").Fix("leave out -revision, or use -format=wheel, deb or rpm")
	}
	return uint(number), nil
}
