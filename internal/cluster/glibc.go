package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/library"
)

// builderOf chooses the node for a build. A plan that uses the system's compiler names this host's C library, so a node
// with the same glibc is best. After that comes the newest, on which a downloaded toolchain is most likely to run.
func (c *Cluster) builderOf(b *Build) *Node {
	differs := func(n *Node) int {
		if n.Glibc.Equal(c.Glibc) {
			return 0
		}
		return 1
	}
	return slices.MinFunc(b.nodes, func(x, y *Node) int {
		return cmp.Or(differs(x)-differs(y), y.Glibc.Compare(x.Glibc), cmp.Compare(c.starter.readiness(x), c.starter.readiness(y)))
	})
}

// installerOf chooses the node that changes a place. The install checks the system's libraries of that node alone, so it
// is one with the oldest glibc.
func (c *Cluster) installerOf(p *place) *Node {
	return slices.MinFunc(p.nodes, func(x, y *Node) int {
		return cmp.Or(x.Glibc.Compare(y.Glibc), cmp.Compare(c.starter.readiness(x), c.starter.readiness(y)))
	})
}

// checkGlibc fails the places that have a node on which a build's library cannot load. Only the library can tell, so
// it is fetched from the store, if some node's glibc is older than this host's or the building node's.
func (c *Cluster) checkGlibc(ctx context.Context, b *Build, places []*place) error {
	newest := slices.MaxFunc([]dotted.Version{c.Glibc, c.builderOf(b).Glibc}, dotted.Version.Compare)
	older := olderThan(newest, healthy(b.nodes))
	if len(older) == 0 || c.Request.Force {
		return nil
	}
	if c.DryRun {
		fmt.Fprintf(c.Notes, "warning: the glibc of %s is older than %s, and may be too old for the library; a real run checks that before it installs\n", namesOf(older), newest)
		return nil
	}
	built, err := c.Builder.Build(ctx, b.locked)
	if err != nil {
		return err
	}
	l, err := library.Read(built.Library, "")
	if err != nil {
		return err
	}
	for _, p := range places {
		if p.kind == nil || p.kind.build != b {
			continue
		}
		for _, n := range p.nodes {
			verdict := library.Judge(c.Catalog, l, c.host(n)).Except(func(p library.Problem) bool { return p.Kind != library.SystemTooOld })
			if !verdict.Serves() {
				failAll(p.nodes, fault.Failed("the library cannot load on %s: %s", n.Name, verdict.Why()).
					Fix("run cluster with %s -tag=%s from a host with glibc %s, or with a toolchain that ncclbuild downloads, which builds libraries that work with glibc 2.28 and later",
						c.only(p.nodes), built.Tag, n.Glibc))
				break
			}
		}
	}
	return nil
}

func olderThan(glibc dotted.Version, nodes []*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return !n.Glibc.Known() || !n.Glibc.Less(glibc) })
}
