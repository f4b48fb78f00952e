package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/library"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// place is one environment or prefix, with the nodes that use it.
type place struct {
	nodes       []*Node
	destination builder.Destination
	kind        *kind
}

// kind is the places that one artifact serves.
type kind struct {
	request builder.Request
	plan    *builder.Plan
	lock    string // the path of the lock that it is to have, if the user named one
	build   *Build
	nodes   []*Node
}

// placesOf groups the nodes that are still healthy. A shared place needs code for all its nodes, and the oldest of their drivers.
func placesOf(nodes []*Node) (places []*place) {
	for _, n := range healthy(nodes) {
		i := slices.IndexFunc(places, func(p *place) bool { return p.nodes[0].survey.Place.is(n.survey.Place) })
		if i < 0 {
			places = append(places, &place{nodes: []*Node{n}, destination: n.survey.Destination})
			continue
		}
		all, own := &places[i].destination.Hardware, n.survey.Destination.Hardware
		places[i].nodes, all.GPUs = append(places[i].nodes, n), slices.Concat(all.GPUs, own.GPUs)
		all.RDMA = all.RDMA || own.RDMA
		if own.Driver.Known() && (!all.Driver.Known() || own.Driver.Less(all.Driver)) {
			all.Driver = own.Driver
		}
	}
	return places
}

// keepTargets makes a shared place go on serving the nodes that are down, or were not asked for.
func (c *Cluster) keepTargets(p *place) {
	survey, all := p.nodes[0].survey, &p.destination.Hardware
	if c.Request.Force || c.Request.Arch != "" || len(p.nodes) == 1 && survey.Place.Machine != "" {
		return
	}
	seen := all.Capabilities()
	for _, code := range survey.Status.BuiltTargets() {
		if !slices.Contains(seen, code.Arch.Capability) {
			fmt.Fprintf(c.Notes, "keeping the code for %s in %s, as other nodes may need it; -force drops it\n", code.Name(), survey.Place.Path)
			all.GPUs = append(slices.Clip(all.GPUs), toolchain.GPU{Name: code.Name(), Capability: code.Arch.Capability})
		}
	}
}

// planFor plans a place, and makes the checks that the install on its first node cannot make for the others.
func (c *Cluster) planFor(ctx context.Context, p *place) (k *kind, err error) {
	k = &kind{request: c.Request}
	k.request.For, k.request.NoGuess, k.request.Python = &p.destination, true, ""
	if len(c.locks) > 0 {
		return k, c.chooseLock(k)
	}
	if k.plan, err = c.Builder.Plan(ctx, k.request); err != nil {
		return nil, err
	}
	return k, c.judge(k, k.plan.Library()).Refusal("install", library.Consent{Force: c.Request.Force})
}

// judge gives the verdict on a library for all the nodes of a kind.
func (c *Cluster) judge(k *kind, l library.Library) library.Verdict {
	host := library.HostOf(c.Request.WithKnownPools(k.request.For.Hardware))
	host.Needs, l.Partial = k.request.For.Needed, false // the command has asked for -partial already
	return library.Judge(c.Catalog, l, host)
}

// kindOf is equal for destinations that get the same plan.
func kindOf(d builder.Destination) string {
	return fmt.Sprint(d.Hardware.Capabilities(), library.HostOf(d.Hardware).HasVirtualGPU(), d.Hardware.Driver,
		d.Needed.Version, d.Needed.Exact, d.Needed.Symbols, d.Needed.CapturesGraphs, d.TorchCUDA)
}

// plan chooses one release for all the places, and a plan for each kind of place.
func (c *Cluster) plan(ctx context.Context, places []*place) ([]*kind, error) {
	byNeed := map[string]*kind{}
	var kinds []*kind
	for _, p := range places {
		c.keepTargets(p)
		need := kindOf(p.destination)
		if byNeed[need] == nil {
			k, err := c.planFor(ctx, p)
			if fault.StatusOf(err) == fault.StatusUnable {
				failAll(p.nodes, fmt.Errorf("no library can be built for %s: %w", describe(p), err))
				continue
			} else if err != nil {
				return nil, err
			}
			byNeed[need], kinds = k, append(kinds, k)
		}
		p.kind = byNeed[need]
		p.kind.nodes = append(p.kind.nodes, p.nodes...)
	}
	if len(c.locks) > 0 || !slices.ContainsFunc(kinds, func(k *kind) bool { return k.plan.Tag != kinds[0].plan.Tag }) {
		return kinds, nil
	}
	// Jobs span nodes, so all must run one release: one that some of them chose if possible, or else the newest that suits.
	// One that needs the pool fallback comes after all that do not.
	releases := c.Catalog.Releases()
	slices.Reverse(releases)
	var chosen []recipes.Release
	for _, r := range slices.Concat(c.Catalog.PinnedByCommit(), releases) {
		if slices.ContainsFunc(kinds, func(k *kind) bool { return k.plan.Tag == r.Tag }) {
			chosen = append(chosen, r)
		}
	}
	for _, withFallback := range []bool{false, true} {
		for _, release := range slices.Concat(chosen, releases) {
			if c.planAll(ctx, kinds, release, withFallback) {
				return kinds, nil
			}
		}
	}
	return nil, c.split(kinds)
}

// planAll gives every kind a plan for a release, or leaves them as they are if it does not suit one.
func (c *Cluster) planAll(ctx context.Context, kinds []*kind, release recipes.Release, withFallback bool) bool {
	for _, k := range kinds {
		// The toolkit is not known yet. This spares a plan for most of the releases that will not do.
		foreseen := library.Library{Version: release.Version, Code: k.plan.Gencode, Commits: k.plan.Library().Commits, PoolFallback: withFallback, Stock: true}
		isTooOld := release.Version.Less(k.request.For.Needed.Version) && !c.Request.Force
		if isTooOld || !c.judge(k, foreseen).Serves() {
			return false
		}
	}
	plans := make([]*builder.Plan, len(kinds))
	for i, k := range kinds {
		request := k.request
		request.Tag = release.Tag
		p, err := c.Builder.Plan(ctx, request)
		if err != nil || !c.judge(k, p.Library()).Serves() {
			return false
		}
		plans[i] = p
	}
	for i, k := range kinds {
		k.plan, k.request.Tag = plans[i], release.Tag
	}
	return true
}

func (c *Cluster) split(kinds []*kind) error {
	var runs []string
	for _, k := range kinds {
		runs = append(runs, fmt.Sprintf("%s -tag=%s", c.only(k.nodes), k.plan.Tag))
	}
	return fault.Unable("no single release of NCCL works on all the nodes, and all ranks of a job must use the same release").
		Fix("keep jobs within these groups, and run cluster once for each: %s", strings.Join(runs, "; "))
}

func describe(p *place) string {
	if len(p.nodes) > 1 {
		return "the environment that " + namesOf(p.nodes) + " share"
	}
	return p.nodes[0].Name
}

func namesOf(nodes []*Node) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return strings.Join(names, ",")
}
