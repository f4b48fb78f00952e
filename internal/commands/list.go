package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/repository"
)

type listOutput struct{ repository.Listing }

func (o listOutput) WriteText(w io.Writer) {
	if len(o.Artifacts) == 0 {
		fmt.Fprintf(w, "%s holds no artifacts\n", o.Location)
	} else {
		o.writeArtifacts(w)
	}
	for _, other := range o.Others {
		fmt.Fprintf(w, "it also holds %s (%s)\n", other.Name.Short(), progress.Bytes(other.Size))
	}
}

func (o listOutput) writeArtifacts(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tRELEASE\tTARGETS\tCUDA\tPATCHES\tSIZE\tDATE")
	for _, a := range o.Artifacts {
		date := "-"
		if !a.Date.IsZero() {
			date = a.Date.Format(time.DateOnly)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\t%s\n", a.Key.Short(), cmp.Or(a.Tag, "?"), cmp.Or(a.Gencode.Names(), "?"),
			cmp.Or(a.CUDA.String(), "?"), len(a.Patches), progress.Bytes(a.Size), date)
	}
	_ = table.Flush()
	for _, a := range o.Artifacts {
		for _, remark := range remarksOn(a) {
			cli.WriteWrapped(w, a.Key.Short()+": ", remark)
		}
	}
}

func remarksOn(a repository.Listed) (remarks []string) {
	if a.BuiltHere {
		remarks = append(remarks, "built here")
	} else if len(a.Signers) > 0 {
		remarks = append(remarks, "signed with the key "+strings.Join(a.Signers, " and the key "))
	}
	if a.CPU.IsForeign() {
		remarks = append(remarks, fmt.Sprintf("for %s processors, so this machine cannot use it", a.CPU))
	}
	if len(a.Patches) > 0 {
		names := cli.Each(a.Patches, func(p repository.Patch) string { return cmp.Or(p.Name, p.SHA256.Short()) })
		remarks = append(remarks, "patched with "+strings.Join(names, ", "))
	}
	if len(a.Make) > 0 {
		remarks = append(remarks, "built with "+strings.Join(a.Make, " "))
	}
	if a.Partial {
		remarks = append(remarks, "built with -only, so most of its kernels do nothing")
	}
	if a.Problem != "" {
		remarks = append(remarks, "cannot be read: "+a.Problem)
	}
	return remarks
}

func (s *session) list(ctx context.Context) (cli.Output, error) {
	listing, err := s.client.List(ctx, s.Text(optWhichStore), s.request.Offline)
	if err != nil {
		return nil, err
	}
	return listOutput{listing}, nil
}
