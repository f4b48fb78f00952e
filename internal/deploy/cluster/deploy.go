package cluster

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/diagnose/selftest"
)

// lockOption names the lock in a job's payload.
const lockOption = "-lock=lock"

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
		if i := slices.IndexFunc(r.Builds, func(b *Build) bool { return slices.Contains(b.nodes, p.nodes[0]) }); i >= 0 && len(healthy(p.nodes)) > 0 {
			c.install(ctx, p, r.Builds[i])
		}
	})
	if !c.DryRun {
		inParallel(healthy(r.Nodes), func(n *Node) {
			result, err := runJob[selftest.Result](ctx, c.slurm, job{n, c.binaryOnly, 1, c.arguments("selftest", c.target(n))})
			if n.Selftest, n.Message = result.AllReduce, result.Reason; err != nil {
				n.Selftest = selftest.Failed
				n.fail(err)
			}
		})
	}
	return ctx.Err()
}

// prepare locks a kind's plan here, where there is a network, and puts what its build needs in the store.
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
		if err := c.publish(ctx, b, locked); err != nil {
			return err
		}
	}
	contents := map[string]string{"lock": b.lock}
	for i, patch := range c.Request.Patches {
		contents[fmt.Sprint("patch-", i)] = patch
	}
	b.payload, err = packPayload(c.Scratch, contents)
	return err
}

// publish puts the artifact in the store if this host has it, and otherwise what a node needs to build it.
func (c *Cluster) publish(ctx context.Context, b *Build, locked builder.Request) error {
	lock, err := lockfile.Read(b.lock)
	if err != nil {
		return err
	}
	if lock.Files == "" {
		return c.Builder.PublishInputs(ctx, locked)
	}
	b.Missing = false
	_, err = c.Builder.Build(ctx, locked)
	return err
}

// buildCPUs is as many as a build can keep busy.
const buildCPUs = 32

func (c *Cluster) build(ctx context.Context, b *Build) {
	if !b.Missing {
		return
	}
	n, args := b.nodes[0], c.arguments("build", lockOption)
	for i := range c.Request.Patches {
		args = append(args, fmt.Sprint("-patch=patch-", i))
	}
	fmt.Fprintf(c.Notes, "building for %s on %s\n", b.Targets, n.Name)
	result, err := runJob[builder.Result](ctx, c.slurm, job{n, b.payload, min(n.cpus, buildCPUs), args})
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
		result, err := runJob[install.Outcome](ctx, c.slurm, job{first, b.payload, 1, c.arguments("install", c.target(first), lockOption)})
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
		if _, err := runJob[install.Outcome](ctx, c.slurm, job{first, c.binaryOnly, 1, c.arguments("rollback", c.target(first))}); err != nil {
			failAll(p.nodes, err)
			return
		}
		outcome = RolledBack
	}
	for _, n := range p.nodes {
		n.Outcome = outcome
	}
}
