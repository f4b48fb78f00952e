package commands

import (
	"context"
	"fmt"
	"io"

	"ncclbuild/builder"
	"ncclbuild/internal/deploy/install"
)

type rollbackOutput struct {
	*builder.RolledBack
	DryRun bool `json:"dry_run,omitempty"`
}

func (o rollbackOutput) writeText(w io.Writer) {
	verb := func(done, planned string) string {
		if o.DryRun {
			return "would " + planned
		}
		return done
	}
	switch {
	case !o.Changed:
		fmt.Fprintln(w, "there is no install to undo; nothing changed")
	case o.Discarded > 0:
		fmt.Fprintf(w, "there is no install to undo; %s the kept backups (%d)\n", verb("discarded", "discard"), o.Discarded)
	case o.Overruled:
		fmt.Fprintf(w, "%s the install of NCCL %s, which a package manager had overruled\n", verb("forgot", "forget"), o.Tag)
	case o.NotRestored > 0:
		fmt.Fprintf(w, "%s the install of NCCL %s, without restoring %d of its files\n",
			verb("gave up", "give up"), o.Tag, o.NotRestored)
	default:
		fmt.Fprintf(w, "%s the install of NCCL %s\n", verb("undid", "undo"), o.Tag)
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
	switch {
	case o.Installed, o.State == install.OwnWheel:
		o.writeInstall(w)
	case o.State != install.Running:
		fmt.Fprintf(w, "ncclbuild has installed nothing here; it would install %s\n", o.Library)
	}
	writeRows(w, "kept", "", o.KeptBackups...)
}

func (o statusOutput) writeInstall(w io.Writer) {
	fmt.Fprintf(w, "NCCL %s for %s: %s\n", o.Tag, o.Gencode.Names(), o.State)
	writeRows(w, "library", "", o.Library)
	if o.Wheel != "" {
		writeRows(w, "package", "", o.Wheel+", which ncclbuild exported; pip or uv removes it")
	}
	writeRows(w, "key", "", string(o.Key))
	if o.Partial {
		writeRows(w, "warning", "", "built with -only: the kernels left out do nothing, silently")
	}
	writeRows(w, "rollbacks", "", fmt.Sprint(o.Rollbacks))
	writeRows(w, "damaged", "", each(o.DamagedBackups, func(path string) string { return "the backup of " + path })...)
}

func (s *session) status(ctx context.Context) (output, error) {
	status, err := s.builder.Status(ctx, s.place())
	if err != nil {
		return nil, err
	}
	return statusOutput{status}, status.Problem()
}
