package builder

import (
	"context"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/recipes"
)

// Suitability says whether a pinned release can serve a machine.
type Suitability struct {
	recipes.Release
	Suits  bool            `json:"suits"`
	Why    string          `json:"why,omitempty"` // it does not
	Faults []recipes.Fault `json:"faults"`
	// PoolFallback is set if it suits only with the fallback for GPUs without memory pools.
	PoolFallback bool `json:"pool_fallback,omitempty"`
	// NotYetBuilt is set for a release that is pinned by its commit alone.
	NotYetBuilt bool `json:"not_yet_built,omitempty"`
}

// Releases judges each pinned release for the request's targets and Python environment, with the toolkits that are
// installed or can be provided. It goes by what is known, and compiles no probe.
func (b *Builder) Releases(ctx context.Context, request Request) ([]Suitability, error) {
	r, err := b.start(ctx, request)
	if err != nil {
		return nil, err
	}
	toolkits, err := b.findToolkits(ctx, r)
	if err != nil {
		return nil, err
	}
	judgements, err := resolve.Releases(r.Request, r.facts.WithToolkits(toolkits), b.machine.Catalog)
	var list []Suitability
	for _, j := range judgements {
		list = append(list, Suitability{
			Release:      j.Release,
			Suits:        j.Refusal == "",
			Why:          j.Refusal,
			Faults:       append([]recipes.Fault{}, j.Faults...),
			PoolFallback: j.PoolFallback,
			NotYetBuilt:  !j.Release.Pinned(),
		})
	}
	return list, err
}
