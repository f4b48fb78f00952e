// Package cluster builds once for each kind of Slurm node, and installs on all of them.
package cluster

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/library"
	"ncclbuild/internal/repository"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Cluster describes one run.
type Cluster struct {
	Builder    *builder.Builder
	Repository *repository.Repository // with the store and the keys of Request
	Catalog    recipes.Catalog
	Request    builder.Request // its Python may hold %n, and its Store is required
	Prefix     string          // in place of Python; it may hold %n
	Glibc      dotted.Version  // this host's

	Nodes, Partition, Slurm string
	DryRun, Rollback        bool

	// Forward holds the user's options for each command that runs on nodes.
	Forward map[string][]string
	// FromMage is set when this program is a compiled magefile, and not the ncclbuild binary.
	FromMage bool

	Env   run.Env // for Slurm's commands, and through them for the nodes
	Notes io.Writer

	slurm      *slurm
	scratch    string
	binaryOnly string // the payload with nothing but this program
}

// Check refuses a run that lacks a choice, or has one too many.
func (c *Cluster) Check() error {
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

// Run does what is left to do. It goes on when nodes fail, and then returns both a report and an error.
func (c *Cluster) Run(ctx context.Context) (_ *Report, err error) {
	if c.scratch, err = c.Repository.Scratch(ctx); err != nil {
		return nil, err
	}
	// The nodes get the text of the public keys, since they may not see their files.
	for _, key := range c.Repository.AcceptedKeys() {
		for _, command := range []string{"build", "install"} {
			c.Forward[command] = append(c.Forward[command], "-trust="+key)
		}
	}
	// The nodes need not see the catalog's folder. All that it decided reaches them in the lock.
	env := c.Env.Without(toolchain.CatalogVariable)
	if c.slurm, err = newSlurm(env, c.Partition, c.Slurm); err != nil {
		return nil, err
	}
	c.slurm.fromMage, c.slurm.bootNone, c.slurm.notes = c.FromMage, c.DryRun, c.Notes
	defer func() {
		if ctx.Err() != nil {
			c.slurm.cancel()
		}
	}()
	r := &Report{Builds: []*Build{}}
	if r.Nodes, err = c.slurm.nodes(ctx, c.Nodes); err != nil {
		return nil, err
	}
	if c.binaryOnly, err = packPayload(c.scratch, nil); err != nil {
		return nil, err
	}
	c.survey(ctx, healthy(r.Nodes))
	places := placesOf(r.Nodes)
	work := c.deploy
	if c.Rollback {
		work = c.rollBack
	}
	if err := work(ctx, r, places); err != nil {
		return nil, err
	}
	if failed := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return n.Outcome != Failed }); len(failed) > 0 {
		fix := failed[0].Fix
		if c.Rollback {
			fix += nameAgain(r.Upgrade, failed)
		}
		return r, fault.Failed("%d of %d nodes failed: %s", len(failed), len(r.Nodes), namesOf(failed)).Fix("%s", fix)
	}
	return r, ctx.Err()
}

// survey asks each node to describe itself.
func (c *Cluster) survey(ctx context.Context, nodes []*Node) {
	fmt.Fprintf(c.Notes, "surveying %d nodes; waiting up to %s for any that is busy\n", len(nodes), c.slurm.patience)
	var jobs []*job
	down := 0
	for _, n := range nodes {
		if c.slurm.readiness(n) == poweredDown {
			down++
		}
		jobs = append(jobs, newJob(n, c.binaryOnly, []string{SurveyCommand, c.target(n)}, func(s Survey, err error) {
			n.survey, n.Glibc, n.GPUs = s, s.Glibc, toolchain.DescribeGPUs(s.Destination.Hardware.GPUs)
			if s.Existing != nil {
				n.Existing = library.Judge(c.Catalog, *s.Existing, c.host(n)).Summary()
			}
			if err != nil {
				n.fail(err)
			}
		}))
	}
	if down > 0 && !c.DryRun {
		fmt.Fprintf(c.Notes, "booting the powered-down nodes (%d), which takes minutes\n", down)
	}
	c.slurm.runAll(ctx, jobs)
	local := slices.DeleteFunc(healthy(nodes), func(n *Node) bool { return !n.booted || n.survey.Place.Machine == "" })
	if len(local) > 0 && !c.Rollback {
		fmt.Fprintf(c.Notes, "warning: on the nodes that were booted (%d, such as %s), %s is on a local disk, which a cloud node may lose when it powers down\n",
			len(local), local[0].Name, local[0].survey.Place.Path)
	}
}

// arguments returns the command line of a job.
func (c *Cluster) arguments(command string, own ...string) []string {
	return slices.Concat([]string{command}, own, c.Forward[command])
}

// place returns the option that names the place to install into, with any %n still in it.
func (c *Cluster) place() string {
	if c.Prefix != "" {
		return "-prefix=" + c.Prefix
	}
	return "-python=" + c.Request.Python
}

func (c *Cluster) target(n *Node) string { return onNode(c.place(), n.Name) }

func onNode(pattern, name string) string { return strings.ReplaceAll(pattern, "%n", name) }
