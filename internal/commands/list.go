package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"ncclbuild/internal/artifact/inventory"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/system/cache"
)

type listOutput struct{ inventory.Listing }

func (o listOutput) writeText(w io.Writer) {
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
			writeWrapped(w, a.Key.Short()+": ", remark)
		}
	}
}

func remarksOn(a inventory.Artifact) (remarks []string) {
	if a.BuiltHere {
		remarks = append(remarks, "built here")
	} else if len(a.Signers) > 0 {
		remarks = append(remarks, "signed with the key "+strings.Join(a.Signers, " and the key "))
	}
	if len(a.Patches) > 0 {
		names := each(a.Patches, func(p inventory.Patch) string { return cmp.Or(p.Name, p.SHA256.Short()) })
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

// openStore opens the store that list or clean is pointed at.
func (s *session) openStore() (*store.Store, error) {
	location := s.text(optWhichStore)
	isRegistry := strings.Contains(location, "://")
	if isRegistry && s.request.Offline {
		return nil, store.ErrOffline
	}
	shared, err := store.Open(location)
	if err == nil && !isRegistry && !files.IsDir(location) {
		return nil, fault.Usage("-store names %s, but there is no folder there", location).Fix("correct the path, or mount the file system that holds the store")
	}
	return shared, err
}

func (s *session) list(ctx context.Context) (output, error) {
	if !s.has(optWhichStore) {
		return listOutput{inventory.OfCache(s.machine.Home, s.machine.Catalog)}, nil
	}
	shared, err := s.openStore()
	if err != nil {
		return nil, err
	}
	lease := &cache.Lease{Dir: s.machine.Home}
	defer lease.Close()
	scratch, err := lease.Stage(ctx, cache.Work)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	listing, err := inventory.OfStore(ctx, shared, s.machine.Catalog, scratch)
	if err != nil {
		return nil, err
	}
	return listOutput{listing}, nil
}
