// Package cluster builds once for each kind of Slurm node, and installs on all of them.
package cluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"ncclbuild/builder"
	"ncclbuild/internal/fault"
	"ncclbuild/internal/files"
	"ncclbuild/internal/install"
	"ncclbuild/internal/run"
	"ncclbuild/internal/selftest"
	"ncclbuild/internal/store"
	"ncclbuild/toolchain"
)

// Cluster describes one run.
type Cluster struct {
	Builder *builder.Builder
	Request builder.Request // its Python may hold %n, and its Store is required
	Prefix  string          // in place of Python; it may hold %n

	Nodes, Partition, Slurm string
	DryRun, Rollback        bool

	Env     run.Env // for Slurm's commands, and through them for the nodes
	Scratch string  // an empty folder
	Notes   io.Writer

	slurm *slurm
	plain string // the parcel with nothing but this program
}

// Outcome is how a node ended.
type Outcome string

// The outcomes.
const (
	Installed     Outcome = "installed"
	Unchanged     Outcome = "unchanged"
	RolledBack    Outcome = "rolled back"
	WouldInstall  Outcome = "would install"
	WouldRollBack Outcome = "would roll back"
	Failed        Outcome = "failed"
)

// Node is one node's row of the report.
type Node struct {
	Name     string           `json:"name"`
	GPUs     string           `json:"gpus"`
	Outcome  Outcome          `json:"outcome"`
	Key      files.Digest     `json:"key,omitempty"`
	Selftest selftest.Outcome `json:"selftest,omitempty"`
	Message  string           `json:"message,omitempty"`
	Fix      string           `json:"fix,omitempty"`

	partition string
	cpus      int
	survey    Survey
}

// Build is one artifact of the run.
type Build struct {
	Key     files.Digest `json:"key"` // empty in a dry run that has no toolkit yet
	Targets string       `json:"targets"`
	Missing bool         `json:"missing"` // the store lacked it
	Built   bool         `json:"built"`
	On      string       `json:"on,omitempty"`

	nodes  []*Node
	lock   string
	parcel string
}

// Report is what a run did.
type Report struct {
	Tag    string   `json:"tag"`
	Builds []*Build `json:"builds"`
	Nodes  []*Node  `json:"nodes"`
}

func (n *Node) fail(err error) { n.Outcome, n.Message, n.Fix = Failed, err.Error(), fault.FixOf(err) }

func failAll(nodes []*Node, err error) {
	for _, n := range nodes {
		n.fail(err)
	}
}

func well(nodes []*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n.Outcome == Failed })
}

// maxJobs bounds the srun processes that run at once.
const maxJobs = 64

func inParallel[T any](list []T, work func(T)) {
	var group errgroup.Group
	group.SetLimit(maxJobs)
	for _, element := range list {
		group.Go(func() error {
			work(element)
			return nil
		})
	}
	_ = group.Wait()
}

// Run does what is left to do. It goes on when nodes fail, and then returns both a report and an error.
func (c *Cluster) Run(ctx context.Context) (_ *Report, err error) {
	if c.slurm, err = newSlurm(c.Env, c.Partition, c.Slurm); err != nil {
		return nil, err
	}
	defer func() {
		if ctx.Err() != nil {
			c.slurm.cancel()
		}
	}()
	r := &Report{Builds: []*Build{}}
	if r.Nodes, err = c.slurm.nodes(ctx, c.Nodes); err != nil {
		return nil, err
	}
	if c.plain, err = parcel(c.Scratch, nil); err != nil {
		return nil, err
	}
	fmt.Fprintf(c.Notes, "surveying %d nodes\n", len(well(r.Nodes)))
	inParallel(well(r.Nodes), func(n *Node) {
		var err error
		if n.survey, err = runJob[Survey](ctx, c.slurm, job{n, c.plain, 1, []string{SurveyCommand, c.target(n)}}); err != nil {
			n.fail(err)
		}
		n.GPUs = toolchain.DescribeGPUs(n.survey.Destination.Hardware.GPUs)
	})
	places := placesOf(r.Nodes)
	if c.Rollback {
		inParallel(places, func(p *place) { c.rollBack(ctx, p) })
	} else if err := c.deploy(ctx, r, places); err != nil {
		return nil, err
	}
	if failed := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return n.Outcome != Failed }); len(failed) > 0 {
		return r, fault.Failed("%d of %d nodes failed: %s", len(failed), len(r.Nodes), namesOf(failed)).Fix("%s", failed[0].Fix)
	}
	return r, ctx.Err()
}

func (c *Cluster) target(n *Node) string {
	if c.Prefix != "" {
		return "-prefix=" + strings.ReplaceAll(c.Prefix, "%n", n.Name)
	}
	return "-python=" + strings.ReplaceAll(c.Request.Python, "%n", n.Name)
}

// shared returns the options that every job which uses a lock gets.
func (c *Cluster) shared() []string {
	return []string{"-lock=lock", "-store=" + c.Request.Store, fmt.Sprint("-partial=", c.Request.Partial), fmt.Sprint("-force=", c.Request.Force)}
}

func (c *Cluster) deploy(ctx context.Context, r *Report, places []*place) error {
	kinds, err := c.plan(ctx, places)
	if err != nil {
		return err
	}
	for _, k := range kinds {
		if err := c.prepare(ctx, r, k); err != nil {
			return err
		}
	}
	if !c.DryRun {
		inParallel(r.Builds, func(b *Build) { c.build(ctx, b) })
	}
	inParallel(places, func(p *place) {
		if i := slices.IndexFunc(r.Builds, func(b *Build) bool { return slices.Contains(b.nodes, p.nodes[0]) }); i >= 0 && len(well(p.nodes)) > 0 {
			c.install(ctx, p, r.Builds[i])
		}
	})
	if !c.DryRun {
		inParallel(well(r.Nodes), func(n *Node) {
			result, err := runJob[selftest.Result](ctx, c.slurm, job{n, c.plain, 1, []string{"selftest", c.target(n)}})
			if n.Selftest, n.Message = result.AllReduce, result.Reason; err != nil {
				n.Selftest = selftest.Failed
				n.fail(err)
			}
		})
	}
	return ctx.Err()
}

// prepare locks a kind's plan here, where there is a network, and stocks the store with what its build needs.
func (c *Cluster) prepare(ctx context.Context, r *Report, k *kind) (err error) {
	b := &Build{nodes: k.nodes, lock: filepath.Join(c.Scratch, fmt.Sprint("lock-", len(r.Builds))), Missing: true}
	if !c.DryRun {
		if k.request.Tag == "" && r.Tag != "" && k.plan.Pinned {
			k.request.Tag = r.Tag // the first kind may have had to fall back to another release
		}
		if k.plan, err = c.Builder.Lock(ctx, k.request, b.lock); err != nil {
			return err
		}
	}
	r.Tag, b.Targets = k.plan.Tag, k.plan.Gencode.Names()
	if k.plan.Key != nil {
		b.Key = *k.plan.Key
		if i := slices.IndexFunc(r.Builds, func(other *Build) bool { return other.Key == b.Key }); i >= 0 {
			r.Builds[i].nodes = append(r.Builds[i].nodes, k.nodes...)
			return nil
		}
		shared, err := store.Open(c.Request.Store)
		if err != nil {
			return err
		}
		has, err := shared.Has(ctx, store.ArtifactName(b.Key))
		if b.Missing = !has; err != nil {
			return err
		}
	}
	r.Builds = append(r.Builds, b)
	if c.DryRun {
		return nil
	}
	if b.Missing {
		locked := k.request
		locked.Lock = b.lock
		if err := c.Builder.Stock(ctx, locked); err != nil {
			return err
		}
	}
	contents := map[string]string{"lock": b.lock}
	for i, patch := range c.Request.Patches {
		contents[fmt.Sprint("patch-", i)] = patch
	}
	b.parcel, err = parcel(c.Scratch, contents)
	return err
}

// buildCPUs is as many as a build can keep busy.
const buildCPUs = 32

func (c *Cluster) build(ctx context.Context, b *Build) {
	if !b.Missing {
		return
	}
	n, args := b.nodes[0], append([]string{"build"}, c.shared()...)
	for i := range c.Request.Patches {
		args = append(args, fmt.Sprint("-patch=patch-", i))
	}
	if c.Request.Jobs > 0 {
		args = append(args, fmt.Sprint("-jobs=", c.Request.Jobs))
	}
	// A toolkit or compiler that is named by its path must be on the nodes too.
	for _, option := range [][2]string{{"cuda", c.Request.CUDA}, {"cxx", c.Request.CXX}} {
		if _, err := os.Stat(option[1]); err == nil {
			path, _ := filepath.Abs(option[1])
			args = append(args, "-"+option[0]+"="+path)
		}
	}
	fmt.Fprintf(c.Notes, "building for %s on %s\n", b.Targets, n.Name)
	result, err := runJob[builder.Result](ctx, c.slurm, job{n, b.parcel, min(n.cpus, buildCPUs), args})
	if b.On, b.Built = n.Name, err == nil && !result.Cached; err != nil {
		failAll(b.nodes, fmt.Errorf("on %s: %w", n.Name, err))
	}
}

func (c *Cluster) install(ctx context.Context, p *place, b *Build) {
	first, outcome := p.nodes[0], Unchanged
	switch status := first.survey.Status; {
	case status.Intact && status.Key == b.Key:
	case c.DryRun:
		outcome = WouldInstall
	default:
		result, err := runJob[install.Outcome](ctx, c.slurm, job{first, b.parcel, 1, append([]string{"install", c.target(first)}, c.shared()...)})
		if err != nil {
			failAll(p.nodes, err)
			return
		}
		if result.Changed {
			outcome = Installed
		}
	}
	for _, n := range p.nodes {
		n.Outcome, n.Key = outcome, b.Key
	}
}

func (c *Cluster) rollBack(ctx context.Context, p *place) {
	first, outcome := p.nodes[0], Unchanged
	switch {
	case !first.survey.Status.Installed:
	case c.DryRun:
		outcome = WouldRollBack
	default:
		if _, err := runJob[install.Outcome](ctx, c.slurm, job{first, c.plain, 1, []string{"rollback", c.target(first), fmt.Sprint("-force=", c.Request.Force)}}); err != nil {
			failAll(p.nodes, err)
			return
		}
		outcome = RolledBack
	}
	for _, n := range p.nodes {
		n.Outcome = outcome
	}
}
