package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/cluster"
	"ncclbuild/internal/install"
	"ncclbuild/internal/selftest"
	"ncclbuild/internal/system/pyenv"
)

type clusterOutput struct {
	*cluster.Report
	isRollback bool
}

func (o clusterOutput) WriteText(w io.Writer) {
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
	header := "NODE\tGPUS\tOUTCOME\tKEY\tALL-REDUCE\tGLIBC"
	if o.isRollback {
		header = "NODE\tGPUS\tOUTCOME\tLEFT WITH"
		if u := o.Upgrade; u != nil {
			fmt.Fprintf(w, "the upgrade to undo is NCCL %s%s, of %s\n", u.Tag, departures(u.Build), installTime(*u))
		} else {
			fmt.Fprintln(w, "no node has an upgrade to undo that the options describe")
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	down := 0
	for _, n := range o.Nodes {
		rest := []string{cmp.Or(n.Key.Short(), "-"), cmp.Or(string(n.Selftest), "-"), cmp.Or(n.Glibc.String(), "-")}
		if o.isRollback {
			rest = []string{leftWith(n.InPlace)}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", n.Name, cmp.Or(n.GPUs, "-"), n.Outcome, strings.Join(rest, "\t"))
		if n.Outcome == cluster.PoweredDown {
			down++
		}
	}
	_ = table.Flush()
	if down > 0 {
		fmt.Fprintf(w, "The plan leaves out the powered-down nodes (%d). Without -dryrun they are booted, and may need other builds.\n", down)
	}
	for _, a := range o.Across {
		switch a.AllReduce { // the nodes' own rows tell of a failure
		case selftest.Skipped:
			cli.WriteRows(w, "allreduce", "", describeOutcome(&a.Result))
		case selftest.Passed:
			cli.WriteRows(w, "allreduce", "", fmt.Sprintf("%s of %s; bus bandwidth %.2f GB/s", describeOutcome(&a.Result), a.Partition, a.Collectives[0].BusGBPerSecond))
			cli.WriteRows(w, "transport", "", describeRoute(a.Route))
		}
	}
	for _, n := range o.Nodes {
		if n.Outcome == cluster.Failed {
			cli.WriteRows(w, n.Name, "", n.Message, "fix: "+n.Fix)
		}
	}
}

func leftWith(p *install.InPlace) string {
	switch {
	case p == nil:
		return "-"
	case p.From == install.ByInstall:
		return "NCCL " + describeInstall(*p.Install)
	case p.From == install.ByNothing:
		return "no NCCL"
	}
	return cmp.Or(p.Package, "NCCL "+cmp.Or(p.Version.String(), "of unknown version"))
}

func (s *session) cluster(ctx context.Context) (cli.Output, error) {
	c := cluster.Cluster{
		Builder:   s.builder,
		Catalog:   s.machine.Catalog,
		Request:   s.request,
		Prefix:    absolute(s.Text(optPrefix)),
		Glibc:     s.machine.Glibc(),
		Nodes:     s.Text(optNodes),
		Partition: s.Text(optPartition),
		Slurm:     s.Text(optSlurm),
		DryRun:    s.Has(optDryRun),
		Rollback:  s.Has(optRollback),
		FromMage:  s.Through == s.Program.Mage(),
		Notes:     s.Notes,
	}
	// A locked build reads no conventional variable, so these become options.
	c.Request.CUDA, _ = s.OrConventional(optCUDA)
	c.Request.CXX, _ = s.OrConventional(optCXX)
	if c.Prefix == "" {
		c.Request.Python, _ = pyenv.Choose(s.Text(optPython), s.machine.Env)
	}
	if name := c.Request.Python; !strings.HasPrefix(name, "python") || strings.Contains(name, "/") {
		c.Request.Python = absolute(name)
	}
	if err := c.Check(); err != nil {
		return nil, err
	}
	c.Forward, c.Env = s.forNodes()
	var err error
	if c.Repository, err = s.openRepository(ctx); err != nil {
		return nil, err
	}
	report, err := c.Run(ctx)
	if report == nil {
		return nil, err
	}
	return clusterOutput{report, c.Rollback}, err
}

// absolute makes a path good for a job, which does not start in this folder.
func absolute(location string) string {
	if path, err := filepath.Abs(location); err == nil && location != "" && !strings.Contains(location, "://") {
		return path
	}
	return location
}

// forNodes returns the arguments for each command that runs on nodes, and the jobs' environment. The jobs are told all
// that they need by options and by the lock, so they get no variable that stands for a forwarded option.
func (s *session) forNodes() (forward map[string][]string, env run.Env) {
	forward, env = map[string][]string{}, s.machine.Env
	for _, o := range s.Program.Options {
		env = env.Without(o.Variable)
		if len(o.Forward) == 0 {
			continue
		}
		env = env.Without(o.Conventional...)
		value, _ := s.OrConventional(o)
		// The lock has a tool's version, so only a path need be passed on. That path must be on the nodes too.
		if value == "" || o.Kind == cli.Tool && !files.Exists(value) {
			continue
		}
		if o.Kind == cli.Location || o.Kind == cli.Tool {
			value = absolute(value)
		}
		for _, command := range o.Forward {
			forward[command] = append(forward[command], o.With(value))
		}
	}
	return forward, env
}

// nodeCommands are what only cluster runs, on nodes. They are not part of the interface.
var nodeCommands = map[string]*cli.Command{
	cluster.SurveyCommand: {Name: cluster.SurveyCommand, Run: inSession((*session).survey)},
	cluster.AcrossCommand: {Name: "selftest", Run: inSession((*session).selftestAcross)},
	cluster.BuildToSignCommand: {Name: "build", Run: inSession(func(s *session, ctx context.Context) (cli.Output, error) {
		s.request.SignedLater, s.request.Rebuild = true, true
		return s.build(ctx)
	})},
}

type surveyOutput struct{ cluster.Survey }

func (o surveyOutput) WriteText(w io.Writer) {
	fmt.Fprintln(w, o.Place.Path)
	if o.Glibc.Known() {
		fmt.Fprintln(w, "glibc", o.Glibc)
	}
}

func (s *session) survey(ctx context.Context) (cli.Output, error) {
	target, err := install.Locate(ctx, s.place(), s.machine.Env, install.Recorded)
	if err != nil {
		return nil, err
	}
	survey, err := cluster.TakeSurvey(ctx, s.machine, target)
	return surveyOutput{survey}, err
}

type acrossOutput struct{ cluster.Across }

func (o acrossOutput) WriteText(w io.Writer) { selftestOutput{Result: &o.Result}.WriteText(w) }

func (s *session) selftestAcross(ctx context.Context) (cli.Output, error) {
	request, err := s.selftestRequest(ctx)
	if err != nil {
		return nil, err
	}
	across, err := cluster.TakePart(ctx, request)
	return acrossOutput{across}, err
}
