package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/deploy/cluster"
	"ncclbuild/internal/system/cache"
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
	fmt.Fprintln(table, "NODE\tGPUS\tOUTCOME\tKEY\tALL-REDUCE\tGLIBC")
	down := 0
	for _, n := range o.Nodes {
		glibc := "-"
		if n.Glibc.Known() {
			glibc = n.Glibc.String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", n.Name, cmp.Or(n.GPUs, "-"), n.Outcome, cmp.Or(n.Key.Short(), "-"), cmp.Or(string(n.Selftest), "-"), glibc)
		if n.Outcome == cluster.PoweredDown {
			down++
		}
	}
	_ = table.Flush()
	if down > 0 {
		fmt.Fprintf(w, "The plan leaves out the powered-down nodes (%d). Without -dryrun they are booted, and may need other builds.\n", down)
	}
	for _, n := range o.Nodes {
		if n.Outcome == cluster.Failed {
			writeRows(w, n.Name, "", n.Message, "fix: "+n.Fix)
		}
	}
}

func (s *session) cluster(ctx context.Context) (output, error) {
	c := cluster.Cluster{
		Builder:   s.builder,
		Catalog:   s.machine.Catalog,
		Request:   s.request,
		Prefix:    absolute(s.text(optPrefix)),
		Glibc:     s.machine.Glibc(),
		Nodes:     s.text(optNodes),
		Partition: s.text(optPartition),
		Slurm:     s.text(optSlurm),
		DryRun:    s.has(optDryRun),
		Rollback:  s.has(optRollback),
		FromMage:  s.frontEnd == mage,
		Notes:     s.notes,
	}
	// A locked build reads no conventional variable, so these become options.
	c.Request.CUDA, _ = s.textOrConventional(optCUDA)
	c.Request.CXX, _ = s.textOrConventional(optCXX)
	if c.Prefix == "" {
		c.Request.Python, _ = s.textOrConventional(optPython)
	}
	if name := c.Request.Python; !strings.HasPrefix(name, "python") || strings.Contains(name, "/") {
		c.Request.Python = absolute(name)
	}
	if err := checkCluster(c); err != nil {
		return nil, err
	}
	if c.Rollback && slices.ContainsFunc(choosing, s.typed.has) {
		// This is no error, since a rollback is often the install's own command line with -rollback added.
		fmt.Fprintln(s.notes, "warning: -rollback undoes each node's latest install, whichever build the other options describe")
	}
	c.Forward, c.Env = s.forNodes()
	// The nodes get the text of the public keys, since they may not see their files.
	accepted, err := s.builder.AcceptedKeys(ctx, s.request)
	if err != nil {
		return nil, err
	}
	for _, key := range accepted {
		for _, command := range []string{"build", "install"} {
			c.Forward[command] = append(c.Forward[command], optTrust.argumentFor(key))
		}
	}
	if s.has(optSign) {
		c.Forward["build"] = append(c.Forward["build"], optRebuild.argumentFor(""))
	}
	lease := &cache.Lease{Dir: s.machine.Home}
	defer lease.Close()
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

func checkCluster(c cluster.Cluster) error {
	switch r := c.Request; {
	case c.Nodes == "" && c.Partition == "":
		return fault.Usage("no nodes are chosen").Fix("give -nodes or -partition")
	case (r.Python == "") == (c.Prefix == ""):
		return fault.Usage("cluster needs one place to install into").Fix("give -python or -prefix; %%n in it stands for the node's name")
	case r.Store == "" && !c.Rollback:
		return fault.Usage("cluster needs a store that the nodes can reach").Fix("give -store a shared folder or oci://HOST/REPOSITORY")
	case r.Lock != "":
		return fault.Usage("cluster makes a lock for each kind of node, so it takes none").
			Fix("leave out -lock; to use one lock everywhere, run `ncclbuild install -lock` through srun")
	case r.Only != "" && !r.Partial:
		return artifact.RefusePartial("install")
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
	for _, o := range options {
		env = env.Without(o.variable())
		if len(o.forward) == 0 {
			continue
		}
		env = env.Without(o.conventional...)
		value, _ := s.textOrConventional(o)
		// The lock has a tool's version, so only a path need be passed on. That path must be on the nodes too.
		if value == "" || o.kind == tool && !files.Exists(value) {
			continue
		}
		if o.kind == location || o.kind == tool {
			value = absolute(value)
		}
		for _, command := range o.forward {
			forward[command] = append(forward[command], o.argumentFor(value))
		}
	}
	return forward, env
}

// surveyCommand is what cluster runs on each node. It is not part of the interface.
var surveyCommand = command{name: cluster.SurveyCommand, run: (*session).survey}

type surveyOutput struct{ cluster.Survey }

func (o surveyOutput) writeText(w io.Writer) {
	fmt.Fprintln(w, o.Place.Path)
	if o.Glibc.Known() {
		fmt.Fprintln(w, "glibc", o.Glibc)
	}
}

func (s *session) survey(ctx context.Context) (output, error) {
	target, err := s.recordedTarget(ctx)
	if err != nil {
		return nil, err
	}
	survey, err := cluster.TakeSurvey(ctx, s.machine, target)
	return surveyOutput{survey}, err
}
