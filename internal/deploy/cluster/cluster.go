// Package cluster builds once for each kind of Slurm node, and installs on all of them.
package cluster

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Cluster describes one run.
type Cluster struct {
	Builder *builder.Builder
	Catalog recipes.Catalog
	Request builder.Request // its Python may hold %n, and its Store is required
	Prefix  string          // in place of Python; it may hold %n
	Glibc   dotted.Version  // this host's

	Nodes, Partition, Slurm string
	DryRun, Rollback        bool

	// Forward holds the user's options for each command that runs on nodes.
	Forward map[string][]string
	// FromMage is set when this program is a compiled magefile, and not the ncclbuild binary.
	FromMage bool

	Env     run.Env // for Slurm's commands, and through them for the nodes
	Scratch string  // an empty folder
	Notes   io.Writer

	slurm      *slurm
	binaryOnly string // the payload with nothing but this program
}

// Run does what is left to do. It goes on when nodes fail, and then returns both a report and an error.
func (c *Cluster) Run(ctx context.Context) (_ *Report, err error) {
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
	if c.binaryOnly, err = packPayload(c.Scratch, nil); err != nil {
		return nil, err
	}
	c.survey(ctx, healthy(r.Nodes))
	places := placesOf(r.Nodes)
	if c.Rollback {
		c.rollBack(ctx, places)
	} else if err := c.deploy(ctx, r, places); err != nil {
		return nil, err
	}
	if failed := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return n.Outcome != Failed }); len(failed) > 0 {
		fix := failed[0].Fix
		if c.Rollback {
			fix = fmt.Sprintf("repair those nodes, and roll back only them, with -nodes=%s. Do not do that if they share their environment "+
				"with a node that succeeded, because each rollback undoes one more install", text.Quote(namesOf(failed)))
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

func (c *Cluster) target(n *Node) string {
	if c.Prefix != "" {
		return "-prefix=" + strings.ReplaceAll(c.Prefix, "%n", n.Name)
	}
	return "-python=" + strings.ReplaceAll(c.Request.Python, "%n", n.Name)
}
