package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"ncclbuild/builder"
)

type rollbackOutput struct {
	*builder.RolledBack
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
	request := builder.RollbackRequest{Place: s.place(), Force: s.has(optForce), DryRun: s.has(optDryRun)}
	done, err := s.builder.Rollback(ctx, request)
	if err != nil {
		return nil, err
	}
	return rollbackOutput{done, request.DryRun}, nil
}

type statusOutput struct{ builder.InstallStatus }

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
	status, err := s.builder.Status(ctx, s.place())
	if err != nil {
		return nil, err
	}
	return statusOutput{status}, status.Problem()
}
