package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ncclbuild/builder"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/install"
)

// A rollback undoes one upgrade: the latest install on any node, or the latest that the options describe. A node that was down
// during that upgrade, or has had another since, is left alone.

func (c *Cluster) rollBack(ctx context.Context, r *Report, places []*place) error {
	upgraded, err := c.withUpgrade(ctx, r, places)
	if err != nil {
		return err
	}
	for _, p := range places {
		if p.end(Unchanged, ""); !slices.Contains(upgraded, p) {
			p.leaveWith(p.nodes[0].survey.InPlace)
		}
	}
	c.rollBackEach(ctx, upgraded, true)
	if !c.Request.Force {
		c.spareOnlyLibraries(upgraded, places)
	}
	if !c.DryRun {
		c.rollBackEach(ctx, upgraded, false)
	}
	return ctx.Err()
}

func (p *place) history() []install.Entry { return p.nodes[0].survey.Status.History }

// withUpgrade chooses the upgrade, and returns the places whose latest install it is.
func (c *Cluster) withUpgrade(ctx context.Context, r *Report, places []*place) ([]*place, error) {
	isDescribed, err := c.Builder.Matcher(ctx, c.Request)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(slices.Clone(places), func(p *place) bool { return len(p.history()) == 0 || !isDescribed(p.history()[0]) })
	if len(found) == 0 {
		return nil, nil
	}
	newest := slices.MaxFunc(found, func(a, b *place) int {
		return cmp.Or(a.history()[0].Time.Compare(b.history()[0].Time), len(a.history())-len(b.history()))
	})
	upgrade := newest.history()[0]
	r.Upgrade, r.Tag = &upgrade, upgrade.Tag
	// Nodes of different kinds have different keys, so the source tells the upgrade. One may also change only the toolkit or
	// the targets, and then a node that missed it still has the key that the newest had before.
	return slices.DeleteFunc(found, func(p *place) bool {
		latest := p.history()[0]
		isEarlier := slices.ContainsFunc(newest.history()[1:], func(e install.Entry) bool { return e.Key == latest.Key })
		return latest.Key != upgrade.Key && (isEarlier || !latest.HasSourceOf(upgrade))
	}), nil
}

// rollBackEach undoes the latest install of each place that has not failed, or only asks what that would leave.
func (c *Cluster) rollBackEach(ctx context.Context, places []*place, dryRun bool) {
	c.starter.refresh(ctx)
	outcome := RolledBack
	if dryRun {
		outcome = WouldRollBack
	}
	var jobs []*job
	for _, p := range places {
		if len(healthy(p.nodes)) == 0 {
			continue
		}
		n := c.installerOf(p)
		args := c.arguments("rollback", c.target(n), fmt.Sprint("-dryrun=", dryRun))
		jobs = append(jobs, newJob(n, c.binaryOnly, args, func(done builder.RolledBack, err error) {
			if p.end(outcome, ""); err != nil {
				p.failOn(n, err)
				p.leaveWith(n.survey.InPlace)
			} else {
				p.leaveWith(&done.InPlace)
			}
		}))
	}
	c.starter.runAll(ctx, jobs)
}

func (p *place) leaveWith(left *install.InPlace) {
	for _, n := range p.nodes {
		n.InPlace = left
	}
}

// spareOnlyLibraries fails the places that would be left with no NCCL while others go back to an earlier install. Those joined
// the cluster later, or missed the install before.
func (c *Cluster) spareOnlyLibraries(upgraded, all []*place) {
	isLeftWith := func(p *place, from install.Owner) bool {
		return p.nodes[0].InPlace != nil && p.nodes[0].InPlace.From == from
	}
	if !slices.ContainsFunc(all, func(p *place) bool { return isLeftWith(p, install.ByInstall) }) {
		return
	}
	for _, p := range upgraded {
		if isLeftWith(p, install.ByNothing) && len(healthy(p.nodes)) > 0 {
			failAll(p.nodes, fault.Failed("it has no earlier NCCL to go back to, and would be left with none").
				Fix("install the earlier build there with %s, or add -force to remove its NCCL", c.only(p.nodes)))
			p.leaveWith(p.nodes[0].survey.InPlace)
		}
	}
}

// nameAgain continues a remedy with the way to finish a rollback, and undo nothing else.
func (c *Cluster) nameAgain(upgrade *install.Entry, failed []*Node) string {
	if upgrade == nil {
		return ""
	}
	return fmt.Sprintf(". To finish this rollback, run it again with %s -tag=%s", c.only(failed), text.Quote(upgrade.Tag))
}
