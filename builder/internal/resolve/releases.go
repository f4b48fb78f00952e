package resolve

import (
	"fmt"
	"slices"
	"strings"

	"ncclbuild/recipes"
)

// Judgement says whether a pinned release can serve a request.
type Judgement struct {
	Release recipes.Release
	Refusal string          // why it cannot; "" if it can
	Faults  []recipes.Fault // that it would have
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
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.toolkit == nil && r.canDownload(c) != nil })
	for _, release := range catalog.Releases() {
		list = append(list, r.judge(release, candidates))
	}
	return list, nil
}

func (r resolver) judge(release recipes.Release, candidates []candidate) Judgement {
	r.request.Release, r.request.WhyRelease = release, "the one to be judged"
	r.facts.source = nil
	j := Judgement{Release: release, Refusal: "there is no toolkit"}
	for i, c := range candidates {
		a, err := r.assess(c)
		if err == nil {
			j.Refusal, j.Faults = "", r.catalog.Faults(release, a.setup())
			break
		}
		if i > 0 {
			continue // the first candidate's refusal is the one to tell
		}
		j.Refusal = fmt.Sprintf("CUDA %s %v", c.cuda.Version, err)
		if f, fails := r.catalog.Obstacle(release, a.setup(), recipes.Fails); fails {
			j.Refusal = f.What
		}
	}
	lacking := r.catalog.Lacks(release, r.facts.Destination.Needed.Symbols)
	if j.Refusal == "" && len(lacking) > 0 {
		j.Refusal = "the environment needs " + strings.Join(lacking[:min(len(lacking), 2)], ", ")
	}
	return j
}
