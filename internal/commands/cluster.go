package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/cluster"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
	"ncclbuild/internal/selftest"
	"ncclbuild/internal/system/pyenv"
)

type clusterOutput struct {
	*cluster.Report
	isRollback, isStatus bool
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
		case b.On != "":
			how = "is on " + b.On
		}
		fmt.Fprintf(w, "NCCL %s for %s %s\n", o.Tag, b.Targets, how)
		cli.WriteRows(w, "lock", "", b.Lock)
	}
	header := "NODE\tGPUS\tOUTCOME\tKEY\tALL-REDUCE\tGLIBC"
	if o.isStatus {
		header = "NODE\tGPUS\tOUTCOME\tNCCL\tSHA-256\tLOADS"
	} else if o.isRollback {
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
		} else if o.isStatus {
			rest = []string{cmp.Or(cmp.Or(n.Existing, &library.Summary{}).Version.String(), "-"), cmp.Or(n.SHA256.Short(), "-"), cmp.Or(n.Loads, "-")}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", n.Name, cmp.Or(n.GPUs, "-"), n.Outcome, strings.Join(rest, "\t"))
		if n.Outcome == cluster.PoweredDown {
			down++
		}
	}
	_ = table.Flush()
	if down > 0 && !o.isStatus {
		fmt.Fprintf(w, "The plan leaves out the powered-down nodes (%d). Without -dryrun they are booted, and may need other builds.\n", down)
	}
	for _, a := range o.Across {
		switch a.AllReduce { // the nodes' own rows tell of a failure
		case selftest.Skipped:
			cli.WriteRows(w, "allreduce", "", describeOutcome(&a.Result))
		case selftest.Passed:
			cli.WriteRows(w, "allreduce", "", fmt.Sprintf("%s; bus bandwidth %.2f GB/s",
				strings.TrimSuffix(describeOutcome(&a.Result)+" of "+a.Partition, " of "), a.Collectives[0].BusGBPerSecond))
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
		Hosts:     s.Text(optHosts),
		Locks:     s.Values[optClusterLocks],
		Status:    s.Has(optStatus),
		DryRun:    s.Has(optDryRun),
		Rollback:  s.Has(optRollback),
		FromMage:  s.Through == s.Program.Mage(),
		Notes:     s.Notes,
	}
	if err := s.settleCluster(&c); err != nil {
		return nil, err
	}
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
	return clusterOutput{report, c.Rollback, c.Status}, err
}

// settleCluster lets what the command line says prevail over what variables and files say for other runs.
func (s *session) settleCluster(c *cluster.Cluster) error {
	forSlurm := len(s.typedOf(optNodes, optPartition, optSlurm)) > 0
	if s.Typed.Has(optHosts) && !forSlurm {
		c.Nodes, c.Partition, c.Slurm = "", "", ""
	} else if forSlurm && !s.Typed.Has(optHosts) {
		c.Hosts = ""
	}
	if c.Rollback && !s.Typed.Has(optClusterLocks) {
		c.Locks = nil
	}
	if len(c.Locks) == 0 {
		// A locked build reads no conventional variable, so these become options.
		c.Request.CUDA, _ = s.OrConventional(optCUDA)
		c.Request.CXX, _ = s.OrConventional(optCXX)
		return nil
	}
	// The others say where to find what the lock names.
	if choices := slices.DeleteFunc(s.typedDescription(), func(o *cli.Option) bool { return o == optSource || o == optCUDA || o == optCXX }); len(choices) > 0 {
		return fault.Usage("-lock names the builds, so it cannot be used with -%s", choices[0].Name).Fix("leave out one of them")
	}
	return nil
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
