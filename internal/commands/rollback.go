package commands

import (
	"context"
	"fmt"
	"io"

	"ncclbuild/builder"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/install"
)

type rollbackOutput struct {
	*builder.RolledBack
	DryRun bool `json:"dry_run,omitempty"`
}

func (o rollbackOutput) WriteText(w io.Writer) {
	verb := func(done, planned string) string {
		if o.DryRun {
			return "would " + planned
		}
		return done
	}
	installs, their := "the install of NCCL "+o.Tag+departures(o.Build), "its"
	if o.Undone > 1 {
		installs, their = fmt.Sprintf("%s and %d before it", installs, o.Undone-1), "their"
	}
	switch {
	case !o.Changed:
		fmt.Fprintln(w, "there is no install to undo; nothing changed")
	case o.Overruled:
		fmt.Fprintf(w, "%s the record of %s, because a package manager has changed NCCL since\n", verb("removed", "remove"), installs)
	case o.NotRestored > 0:
		fmt.Fprintf(w, "%s %s, without restoring %d of %s files\n", verb("gave up", "give up"), installs, o.NotRestored, their)
	default:
		fmt.Fprintf(w, "%s %s\n", verb("undid", "undo"), installs)
	}
	o.writeInPlace(w)
}

func (o rollbackOutput) writeInPlace(w io.Writer) {
	p, is := o.InPlace, "is"
	if o.DryRun && o.Changed {
		is = "would then be"
	}
	nccl := "NCCL " + p.Version.String()
	if !p.Version.Known() {
		nccl = "an NCCL of unknown version"
	}
	switch p.From {
	case install.ByInstall:
		fmt.Fprintf(w, "%s %s NCCL %s, from the install of %s\n", p.Library, is, describeInstall(*p.Install), installTime(*p.Install))
	case install.ByPackage:
		fmt.Fprintf(w, "%s %s %s, from the package %s\n", p.Library, is, nccl, p.Package)
	case install.ByOther:
		fmt.Fprintf(w, "%s %s %s, which matches no package and no recorded install\n", p.Library, is, nccl)
	case install.ByNothing:
		fmt.Fprintf(w, "there %s no NCCL at %s\n", is, p.Library)
	}
}

func (s *session) rollback(ctx context.Context) (cli.Output, error) {
	request := builder.RollbackRequest{Place: s.place(), Force: s.Has(optForce), DryRun: s.Has(optDryRun), All: s.Has(optAll)}
	done, err := s.builder.Rollback(ctx, request)
	if err != nil {
		return nil, err
	}
	return rollbackOutput{done, request.DryRun}, nil
}
