package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/deploy/cluster"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

type clusterOutput struct{ *cluster.Report }

func (o clusterOutput) writeText(w io.Writer) {
	for _, b := range o.Builds {
		how := "is in the store"
		switch {
		case b.Built:
			how = "was built on " + b.On
		case b.Missing && b.On == "":
			how = "would be built"
		case b.Missing:
			how = "was asked of " + b.On
		}
		fmt.Fprintf(w, "NCCL %s for %s %s\n", o.Tag, b.Targets, how)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tGPUS\tOUTCOME\tKEY\tALL-REDUCE")
	for _, n := range o.Nodes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", n.Name, cmp.Or(n.GPUs, "-"), n.Outcome, cmp.Or(n.Key.Short(), "-"), cmp.Or(string(n.Selftest), "-"))
	}
	_ = table.Flush()
	for _, n := range o.Nodes {
		if n.Outcome == cluster.Failed {
			writeRows(w, n.Name, "", n.Message, "fix: "+n.Fix)
		}
	}
}

func (s *session) cluster(ctx context.Context) (output, error) {
	c := cluster.Cluster{
		Builder: s.builder, Request: s.request, Prefix: s.values[optPrefix], Nodes: s.values[optNodes], Partition: text.Value(s.values[optPartition]),
		Slurm: s.values[optSlurm], DryRun: s.flag(optDryRun), Rollback: s.flag(optRollback), Notes: s.notes,
	}
	r := &c.Request
	if c.Prefix == "" {
		r.Python = cmp.Or(r.Python, s.machine.Env.Get("VIRTUAL_ENV"), s.machine.Env.Get("CONDA_PREFIX"))
	}
	switch {
	case c.Nodes == "" && c.Partition == "":
		return nil, fault.Usage("no nodes are chosen").Fix("give -nodes or -partition")
	case (r.Python == "") == (c.Prefix == ""):
		return nil, fault.Usage("cluster needs one place to install into").Fix("give -python or -prefix; %%n in it stands for the node's name")
	case r.Store == "" && !c.Rollback:
		return nil, fault.Usage("cluster needs a store that the nodes can reach").Fix("give -store a shared folder or oci://HOST/REPOSITORY")
	case r.Lock != "":
		return nil, fault.Usage("cluster makes a lock for each kind of node, so it takes none").Fix("leave out -lock; to use one lock everywhere, run `ncclbuild install -lock` through srun")
	case r.Only != "" && !r.Partial:
		return nil, artifact.RefusePartial("install")
	}
	// Jobs do not start in this folder.
	for _, path := range []*string{&r.Python, &r.Store, &c.Prefix} {
		if isProgramName := path == &r.Python && strings.HasPrefix(*path, "python") && !strings.Contains(*path, "/"); *path != "" && !isProgramName && !strings.Contains(*path, "://") {
			*path, _ = filepath.Abs(*path)
		}
	}
	// The jobs are told all that they need by options, and get no variable that chooses a toolchain.
	for _, name := range toolchain.CUDAVariables {
		r.CUDA = cmp.Or(r.CUDA, s.machine.Env.Get(name))
	}
	for _, name := range toolchain.CXXVariables {
		r.CXX = cmp.Or(r.CXX, s.machine.Env.Get(name))
	}
	c.Env = s.machine.Env.Without(toolchain.CUDAVariables...).Without(toolchain.CXXVariables...)
	for o := range optionHelp {
		c.Env = c.Env.Without(o.variable())
	}
	lease := &cache.Lease{Dir: s.machine.Home}
	defer lease.Close()
	var err error
	if c.Scratch, err = lease.Stage(ctx, cache.Work); err != nil {
		return nil, err
	}
	defer os.RemoveAll(c.Scratch)
	report, err := c.Run(ctx)
	if report == nil {
		return nil, err
	}
	return clusterOutput{report}, err
}

// surveyCommand is what cluster runs on each node. It is not part of the interface.
var surveyCommand = command{name: cluster.SurveyCommand, options: only(optPython, optPrefix, optJSON), run: (*session).survey}

type surveyOutput struct{ cluster.Survey }

func (o surveyOutput) writeText(w io.Writer) { fmt.Fprintln(w, o.Place.Path) }

func (s *session) survey(ctx context.Context) (output, error) {
	in, err := s.installer(ctx, install.Recorded)
	if err != nil {
		return nil, err
	}
	survey, err := cluster.TakeSurvey(ctx, s.machine, in.Target)
	return surveyOutput{survey}, err
}
