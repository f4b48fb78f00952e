package builder

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/recipes"
)

// Suitability says whether a pinned release can serve a machine.
type Suitability struct {
	recipes.Release
	Suits  bool            `json:"suits"`
	Why    string          `json:"why,omitempty"` // it does not
	Faults []recipes.Fault `json:"faults"`
}

// Releases judges each pinned release for the request's targets and Python environment, with the toolkits that are
// installed or can be provided. It goes by what is known, and compiles no probe.
func (b *Builder) Releases(ctx context.Context, request Request) ([]Suitability, error) {
	p, err := b.readRequest(ctx, request)
	if err != nil {
		return nil, err
	}
	search, err := b.findToolkits(ctx, p)
	if err != nil {
		return nil, err
	}
	options := slices.Concat(search.installed, slices.DeleteFunc(search.providable, func(o option) bool { return b.canProvide(p, o) != nil }))
	var list []Suitability
	for _, release := range recipes.Releases() {
		s := Suitability{Release: release, Why: "there is no toolkit", Faults: []recipes.Fault{}}
		p.release, p.fixed = release, true
		for _, o := range slices.Backward(options) {
			assessed, err := p.assess(o)
			if err == nil {
				s.Suits, s.Why = true, ""
				s.Faults = append(s.Faults[:0], release.Faults(recipes.Setup{CUDA: o.cuda.Version, Targets: assessed.list})...)
			} else if f, fails := release.Obstacle(recipes.Setup{CUDA: o.cuda.Version, Targets: assessed.list}, recipes.Fails); !s.Suits && fails {
				s.Why = f.What
			} else if !s.Suits {
				s.Why = fmt.Sprintf("CUDA %s %v", o.cuda.Version, err)
			}
		}
		if lacking := release.Lacks(p.destination.Wish.Symbols); s.Suits && len(lacking) > 0 {
			s.Suits, s.Why = false, "the environment needs "+strings.Join(lacking[:min(len(lacking), 2)], ", ")
		}
		list = append(list, s)
	}
	return list, nil
}
