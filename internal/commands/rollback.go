package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"ncclbuild/internal/deploy/install"
)

type rollbackOutput struct {
	install.Outcome
	DryRun bool `json:"dry_run,omitempty"`
}

func (o rollbackOutput) writeText(w io.Writer) {
	switch {
	case !o.Changed:
		fmt.Fprintln(w, "there is no install to undo; nothing changed")
	case o.DryRun:
		fmt.Fprintf(w, "would undo the install of NCCL %s\n", o.Tag)
	default:
		fmt.Fprintf(w, "undid the install of NCCL %s\n", cmp.Or(o.Tag, "that was interrupted or overruled"))
	}
}

func (s *session) rollback(ctx context.Context) (output, error) {
	in, err := s.installer(ctx, install.Recorded)
	if err != nil {
		return nil, err
	}
	outcome, err := in.Rollback(ctx)
	if err != nil {
		return nil, err
	}
	return rollbackOutput{outcome, in.DryRun}, nil
}

type statusOutput struct{ install.Status }

func (o statusOutput) writeText(w io.Writer) {
	if !o.Installed {
		fmt.Fprintf(w, "ncclbuild has installed nothing here; it would install %s\n", o.Library)
		return
	}
	fmt.Fprintf(w, "NCCL %s for %s: %s\n", o.Tag, o.Gencode.Names(), o.State)
	writeRows(w, "library", "", o.Library)
	writeRows(w, "key", "", string(o.Key))
	if o.Partial {
		writeRows(w, "warning", "", "built with -only: the kernels left out do nothing, silently")
	}
	writeRows(w, "rollbacks", "", fmt.Sprint(o.Rollbacks))
}

func (s *session) status(ctx context.Context) (output, error) {
	in, err := s.installer(ctx, install.Recorded)
	if err != nil {
		return nil, err
	}
	status, err := in.Status()
	if err != nil {
		return nil, err
	}
	return statusOutput{status}, status.Problem()
}
