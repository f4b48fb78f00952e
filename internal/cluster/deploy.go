package cluster

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/install"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/repository/store"
	"ncclbuild/internal/selftest"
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
		c.build(ctx, r.Builds)
		c.sign(ctx, r.Builds)
	}
	for _, b := range r.Builds {
		if err := c.checkGlibc(ctx, b, places); err != nil {
			failAll(healthy(b.nodes), fmt.Errorf("cannot tell which glibc the library needs: %w", err))
		}
	}
	c.install(ctx, places)
	if c.DryRun {
		return ctx.Err()
	}
	c.leaveLocks(ctx, r.Builds)
	c.selftest(ctx, healthy(r.Nodes))
	return cmp.Or(c.testAcross(ctx, r), ctx.Err())
}

// prepare locks a kind's plan here, where there is a network, and puts what its build needs in the store.
func (c *Cluster) prepare(ctx context.Context, r *Report, k *kind) (err error) {
	b, lock := &Build{nodes: k.nodes, Missing: true}, filepath.Join(c.scratch, fmt.Sprint("lock-", len(r.Builds)))
	if err := c.lock(ctx, r, k, lock); err != nil {
		return err
	}
	b.Lock = k.lock
	k.build, b.locked = b, k.request
	b.locked.Lock = lock
	r.Tag, b.Targets = k.plan.Tag, k.plan.Gencode.Names()
	if k.plan.Key != nil {
		b.Key = *k.plan.Key
		if i := slices.IndexFunc(r.Builds, func(other *Build) bool { return other.Key == b.Key }); i >= 0 {
			k.build = r.Builds[i]
			k.build.nodes = append(k.build.nodes, k.nodes...)
			return nil
		}
		if shared := c.Repository.Store(); shared != nil {
			has, err := shared.Has(ctx, store.ArtifactName(b.Key))
			if b.Missing = !has; err != nil {
				return err
			}
		}
	}
	r.Builds = append(r.Builds, b)
	if c.DryRun {
		return nil
	}
	if b.Missing && c.Request.Sign == "" && len(c.Request.Trust) > 0 {
		return fault.Usage("the store has no artifact for %s yet, and with -trust the nodes would refuse one that is not signed", b.Targets).
			Fix("add -sign with the secret key, which stays on this host")
	}
	if c.Request.Store == "" {
		return c.buildHere(ctx, b)
	}
	// With a key, an artifact that is in the store may still lack its signature.
	if b.Missing = b.Missing || c.Request.Sign != ""; b.Missing {
		if err := c.publish(ctx, b); err != nil {
			return err
		}
	}
	contents := map[string]string{"lock": lock}
	if b.payload, err = packPayload(c.scratch, contents); err != nil || b.ownSource == "" {
		return err
	}
	contents[sourceInPayload] = b.ownSource
	b.payloadWithSource, err = packPayload(c.scratch, contents)
	return err
}

// lock writes a kind's lock to a path: a copy of the one that the user named, or else that of its plan.
func (c *Cluster) lock(ctx context.Context, r *Report, k *kind, path string) (err error) {
	switch {
	case c.DryRun:
		return nil
	case k.lock != "":
		return files.Copy(k.lock, path, 0o644)
	case k.request.Tag == "" && r.Tag != "" && k.plan.Pinned:
		k.request.Tag = r.Tag // the first kind may have had to fall back to another release
	}
	k.plan, err = c.Builder.Lock(ctx, k.request, path)
	return err
}

const sourceInPayload, storeInPayload = "source", "store"

// buildHere is for nodes that share no store. This host builds, and each install gets a store of its own in its payload.
func (c *Cluster) buildHere(ctx context.Context, b *Build) (err error) {
	request := b.locked
	request.Store = b.locked.Lock + "-store"
	if b.result, err = c.Builder.BuildToCarry(ctx, request); err != nil {
		return err
	}
	b.Missing, b.Built, b.On = false, !b.result.Cached, "this machine"
	b.payload, err = packPayload(c.scratch, map[string]string{"lock": b.locked.Lock, storeInPayload: request.Store})
	return err
}

// publish puts the artifact in the store if this host has it, and otherwise what a node needs to build it.
func (c *Cluster) publish(ctx context.Context, b *Build) error {
	lock, err := lockfile.Read(b.locked.Lock)
	if err != nil {
		return err
	}
	if lock.Files == "" || b.Lock != "" && !c.isAtHand(ctx, b) {
		b.ownSource, err = c.Builder.PublishInputs(ctx, b.locked)
		return err
	}
	b.Missing = false
	_, err = c.Builder.Build(ctx, b.locked)
	return err
}

// isAtHand reports whether the cache or the store has the artifact of a lock that the user named, which may be from another machine.
func (c *Cluster) isAtHand(ctx context.Context, b *Build) bool {
	where, _ := c.Repository.Locate(ctx, &b.Key)
	return where != repository.ToCompile
}

// BuildToSignCommand is build for a node whose result this host will sign.
const BuildToSignCommand = "build-to-sign"

// buildCPUs is as many as a build can keep busy.
const buildCPUs = 32

func (c *Cluster) build(ctx context.Context, builds []*Build) {
	args := c.arguments("build", lockOption)
	if c.Request.Sign != "" {
		args[0] = BuildToSignCommand
	}
	c.starter.refresh(ctx)
	var jobs []*job
	for _, b := range builds {
		if !b.Missing {
			continue
		}
		n := c.builderOf(b)
		fmt.Fprintf(c.Notes, "building for %s on %s\n", b.Targets, n.Name)
		payload, args := b.payload, args
		if b.ownSource != "" {
			payload, args = b.payloadWithSource, append(slices.Clip(args), "-source="+sourceInPayload)
		}
		j := newJob(n, payload, args, func(result builder.Result, err error) {
			b.result = result
			if b.On, b.Built = n.Name, err == nil && !result.Cached; err != nil {
				failAll(b.nodes, fmt.Errorf("on %s: %w", n.Name, err))
			}
		})
		j.cpus = min(n.cpus, buildCPUs)
		jobs = append(jobs, j)
	}
	c.starter.runAll(ctx, jobs)
}

// sign signs on this host what nodes have built, so that the secret key never leaves it.
func (c *Cluster) sign(ctx context.Context, builds []*Build) {
	for _, b := range builds {
		if c.Request.Sign == "" || !b.Missing || len(healthy(b.nodes)) == 0 {
			continue
		}
		if err := c.Repository.SignPublished(ctx, b.result.Key, b.result.ManifestSHA256, b.result.Origin); err != nil {
			failAll(b.nodes, err)
		} else if objects := b.result.ObjectsToSign; objects != nil {
			c.Repository.SignObjects(ctx, *objects)
		}
	}
}

func (c *Cluster) install(ctx context.Context, places []*place) {
	c.starter.refresh(ctx)
	var jobs []*job
	for _, p := range places {
		if len(healthy(p.nodes)) == 0 {
			continue
		}
		n, b := c.installerOf(p), p.kind.build
		switch status := n.survey.Status; {
		// A key names a build's inputs, so only the node's own install can tell whether the files there are the signed ones.
		case status.Intact && len(status.Problems) == 0 && status.Key == b.Key && (c.DryRun || c.Request.Sign == "" && len(c.Request.Trust)+len(c.locks) == 0):
			p.end(Unchanged, b.Key)
		case c.DryRun:
			p.end(WouldInstall, b.Key)
		default:
			jobs = append(jobs, newJob(n, b.payload, c.arguments("install", c.target(n), lockOption), func(result install.Result, err error) {
				switch {
				case err != nil:
					p.failOn(n, err)
				case result.Changed:
					p.end(Installed, b.Key)
				default:
					p.end(Unchanged, b.Key)
				}
			}))
		}
	}
	c.starter.runAll(ctx, jobs)
}

func (c *Cluster) selftest(ctx context.Context, nodes []*Node) {
	var jobs []*job
	for _, n := range nodes {
		jobs = append(jobs, newJob(n, c.binaryOnly, c.arguments("selftest", c.target(n)), func(result selftest.Result, err error) {
			n.hasRun, n.lacksPython = result.GPUs > 0, len(result.Collectives) == 0
			if n.Selftest, n.Message = result.AllReduce, result.Reason; err != nil {
				n.Selftest = selftest.Failed
				n.fail(err)
			}
		}))
	}
	c.starter.runAll(ctx, jobs)
}

func (p *place) end(outcome Outcome, key files.Digest) {
	for _, n := range p.nodes {
		n.Outcome, n.Key = outcome, key
	}
}

// failOn fails all the nodes of a place, for what happened on one of them.
func (p *place) failOn(n *Node, err error) {
	if len(p.nodes) > 1 {
		err = fmt.Errorf("on %s: %w", n.Name, err)
	}
	failAll(p.nodes, err)
}
