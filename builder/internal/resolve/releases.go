package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/internal/library"
	"ncclbuild/recipes"
)

// Suitability says whether a pinned release can serve a request.
type Suitability struct {
	recipes.Release
	Suits  bool            `json:"suits"`
	Why    string          `json:"why,omitempty"` // it does not
	Faults []recipes.Fault `json:"faults"`        // that it would have
	// PoolFallback is set if it suits only with the fallback for GPUs without memory pools.
	PoolFallback bool `json:"pool_fallback,omitempty"`
	// NotYetBuilt is set for a release that is pinned by its commit alone.
	NotYetBuilt bool `json:"not_yet_built,omitempty"`
}

// Releases judges each pinned release by the catalog alone, with no probe. The facts must have the toolkits.
func Releases(request Request, facts Facts, catalog recipes.Catalog) (list []Suitability, err error) {
	r, err := newResolver(request, facts, catalog)
	if err != nil {
		return nil, err
	}
	candidates, err := r.candidates()
	if err != nil {
		return nil, err
	}
	torchCannotRun := r.checkTorch()
	for _, release := range slices.Concat(catalog.Releases(), catalog.PinnedByCommit()) {
		j := r.judge(release, r.obtainable(candidates))
		if torchCannotRun != nil {
			j.Why = cmp.Or(j.Why, torchCannotRun.Error())
		}
		list = append(list, j)
	}
	return list, nil
}

// obtainable leaves out the toolkits that cannot be downloaded now, unless there is no other to judge by.
func (r resolver) obtainable(candidates []candidate) []candidate {
	left := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		return c.toolkit == nil && r.cannotDownload("", *c.offer, "") != nil
	})
	if len(left) == 0 {
		return candidates
	}
	return left
}

func (r resolver) judge(release recipes.Release, candidates []candidate) Suitability {
	r.request.Release, r.request.WhyRelease = release, "the one to be judged"
	r.facts.source = nil
	able, _ := r.rank(candidates)
	j := Suitability{Release: release, Faults: []recipes.Fault{}, NotYetBuilt: !release.Pinned()}
	if len(able) == 0 {
		j.Why = r.whyNoneBuilds(release, candidates)
		return j
	}
	a := able[0]
	j.Faults, j.PoolFallback = append(j.Faults, r.catalog.Faults(release, a.setup())...), a.poolFallback
	planned := r.planned(Choices{Release: release, CUDA: a.cuda.Version, Targets: a.targets, PoolFallback: a.poolFallback})
	planned.Stock = true
	switch problems := library.Judge(r.catalog, planned, r.host(a.targets)).Problems; {
	case len(problems) == 0:
		j.Suits = true
	case problems[0].Kind == library.LacksFunction:
		lacking := problems[0].Functions
		j.Why = "the environment needs " + strings.Join(lacking[:min(len(lacking), 2)], ", ")
	default:
		j.Why = problems[0].What
	}
	return j
}

// whyNoneBuilds gives the release's fault on a toolkit that suits the GPUs, or else the reason why none suits them.
func (r resolver) whyNoneBuilds(release recipes.Release, candidates []candidate) string {
	why := ""
	for _, c := range candidates {
		a, err := r.fit(c, release.Version)
		if err != nil {
			why = cmp.Or(why, fmt.Sprintf("CUDA %s %v", c.cuda.Version, err))
		} else if f, fails := r.catalog.Obstacle(release, a.setup(), recipes.Fails); fails {
			return f.What
		}
	}
	return cmp.Or(why, "there is no toolkit")
}
