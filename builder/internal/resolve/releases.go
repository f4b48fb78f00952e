package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/recipes"
)

// Judgement says whether a pinned release can serve a request.
type Judgement struct {
	Release      recipes.Release
	Refusal      string          // why it cannot; "" if it can
	Faults       []recipes.Fault // that it would have
	PoolFallback bool
}

// Releases judges each pinned release by the catalog alone, with no probe. The facts must have the toolkits.
func Releases(request Request, facts Facts, catalog recipes.Catalog) (list []Judgement, err error) {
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
			j.Refusal = cmp.Or(j.Refusal, torchCannotRun.Error())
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

func (r resolver) judge(release recipes.Release, candidates []candidate) Judgement {
	r.request.Release, r.request.WhyRelease = release, "the one to be judged"
	r.facts.source = nil
	able, _ := r.rank(candidates)
	if len(able) == 0 {
		return Judgement{Release: release, Refusal: r.whyNoneBuilds(release, candidates)}
	}
	a := able[0]
	j := Judgement{Release: release, Faults: r.catalog.Faults(release, a.setup()), PoolFallback: a.poolFallback}
	library := recipes.Library{Version: release.Version, CUDA: a.cuda.Version, Code: a.targets, PoolFallback: a.poolFallback}
	host := r.host(a.targets)
	host.Driver = recipes.Version{} // the toolkit was chosen for it, or -force was given
	lacking := r.catalog.Lacks(release, r.facts.Destination.Needed.Symbols)
	if problems := r.catalog.Problems(library, host); len(lacking) > 0 {
		j.Refusal = "the environment needs " + strings.Join(lacking[:min(len(lacking), 2)], ", ")
	} else if len(problems) > 0 {
		j.Refusal = problems[0].What
	}
	return j
}

// whyNoneBuilds gives the release's fault on a toolkit that suits the GPUs, or else the reason why none suits them.
func (r resolver) whyNoneBuilds(release recipes.Release, candidates []candidate) string {
	why := ""
	for _, c := range candidates {
		a, err := r.fit(c)
		if err != nil {
			why = cmp.Or(why, fmt.Sprintf("CUDA %s %v", c.cuda.Version, err))
		} else if f, fails := r.catalog.Obstacle(release, a.setup(), recipes.Fails); fails {
			return f.What
		}
	}
	return cmp.Or(why, "there is no toolkit")
}
