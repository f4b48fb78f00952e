// Package cluster builds once for each kind of node, and installs on all of them. Each step is a job on some nodes, which Slurm or ssh
// starts.
package cluster

import (
	"cmp"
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
	"ncclbuild/internal/base/text"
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
	Request    builder.Request // its Python may hold %n
	Prefix     string          // in place of Python; it may hold %n
	Glibc      dotted.Version  // this host's

	Nodes, Partition, Slurm  string
	Hosts                    string   // in place of those three
	Locks                    []string // the paths of the only builds to install, or to accept with Status
	DryRun, Rollback, Status bool

	// Forward holds the user's options for each command that runs on nodes.
	Forward map[string][]string
	// FromMage is set when this program is a compiled magefile, and not the ncclbuild binary.
	FromMage bool

	Env   run.Env // for ssh or for Slurm's commands, and through those for the nodes
	Notes io.Writer

	starter    starter
	locks      []qualified
	scratch    string
	binaryOnly string // the payload with nothing but this program
}

// starter is a way to start jobs on nodes.
type starter interface {
	// nodes lists the chosen ones. Those that cannot take a job have failed already.
	nodes(ctx context.Context, list string) ([]*Node, error)
	// runAll returns when every job's done has been called, one after another.
	runAll(ctx context.Context, jobs []*job)
	// readiness is as of the last refresh, which may rely on a recent one, or recheck.
	readiness(*Node) readiness
	refresh(context.Context)
	recheck(context.Context)
	// cancel ends every job of this run.
	cancel()
	// surveyNote continues the line that says how many nodes are surveyed.
	surveyNote() string
}

// Check refuses a run that lacks a choice, or has one too many.
func (c *Cluster) Check() error {
	switch r := c.Request; {
	case c.Nodes+c.Partition+c.Hosts == "":
		return fault.Usage("no nodes are chosen").Fix("give -nodes or -partition for Slurm, or -hosts for ssh")
	case c.Hosts != "" && c.Nodes+c.Partition+c.Slurm != "":
		return fault.Usage("-hosts is for ssh, and -nodes, -partition and -slurm are for Slurm").Fix("use one of the two ways")
	case (r.Python == "") == (c.Prefix == ""):
		return fault.Usage("cluster needs one place to install into").Fix("give -python or -prefix; %%n in it stands for the node's name")
	case c.Status && c.Rollback:
		return fault.Usage("-status changes nothing, so it cannot be used with -rollback").Fix("leave out one of them")
	case r.Store == "" && c.Hosts == "" && !c.Rollback && !c.Status:
		return fault.Usage("cluster needs a store that the nodes can reach").Fix("give -store a shared folder or oci://HOST/REPOSITORY")
	case len(c.Locks) > 0 && c.Rollback:
		return fault.Usage("-rollback takes no lock").Fix("name the upgrade with -tag, -source, -patch and -make")
	case r.Only != "" && !r.Partial:
		return artifact.RefusePartial("install")
	}
	return nil
}

func (c *Cluster) newStarter() (starter, error) {
	// The nodes need not see the catalog's folder. All that it decided reaches them in the lock.
	env, target := c.Env.Without(toolchain.CatalogVariable), ""
	if c.FromMage {
		target = mageTarget()
	}
	if c.Hosts != "" {
		return newSSH(env, target, c.Notes)
	}
	s, err := newSlurm(env, c.Partition, c.Slurm)
	if err == nil {
		s.mageTarget, s.bootNone, s.notes = target, c.DryRun || c.Status, c.Notes
	}
	return s, err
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
	if c.Request.Store == "" {
		c.Forward["install"] = append(c.Forward["install"], "-store="+storeInPayload)
	}
	if c.starter, err = c.newStarter(); err != nil {
		return nil, err
	}
	if c.locks, err = c.readLocks(); err != nil {
		return nil, err
	}
	defer func() {
		if ctx.Err() != nil {
			c.starter.cancel()
		}
	}()
	r := &Report{Builds: []*Build{}}
	if r.Nodes, err = c.starter.nodes(ctx, cmp.Or(c.Hosts, c.Nodes)); err != nil {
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
	} else if c.Status {
		work = c.compare
	}
	if err := work(ctx, r, places); err != nil {
		return nil, err
	}
	if failed := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return n.Outcome != Failed }); len(failed) > 0 {
		fix := failed[0].Fix
		if c.Rollback {
			fix += c.nameAgain(r.Upgrade, failed)
		}
		return r, fault.Failed("%d of %d nodes failed: %s", len(failed), len(r.Nodes), namesOf(failed)).Fix("%s", fix)
	}
	return r, ctx.Err()
}

// survey asks each node to describe itself.
func (c *Cluster) survey(ctx context.Context, nodes []*Node) {
	fmt.Fprintf(c.Notes, "surveying %d nodes%s\n", len(nodes), c.starter.surveyNote())
	var jobs []*job
	down := 0
	for _, n := range nodes {
		if c.starter.readiness(n) == poweredDown {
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
	if down > 0 && !c.DryRun && !c.Status {
		fmt.Fprintf(c.Notes, "booting the powered-down nodes (%d), which takes minutes\n", down)
	}
	c.starter.runAll(ctx, jobs)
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

// onNode leaves out the user of a name such as me@spark1.
func onNode(pattern, name string) string {
	return strings.ReplaceAll(pattern, "%n", name[strings.IndexByte(name, '@')+1:])
}

// only returns the option that chooses just some nodes.
func (c *Cluster) only(nodes []*Node) string {
	if c.Hosts != "" {
		return "-hosts=" + text.Quote(namesOf(nodes))
	}
	return "-nodes=" + text.Quote(namesOf(nodes))
}
