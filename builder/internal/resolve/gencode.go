package resolve

import (
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Gencode returns the value of NVCC_GENCODE for a request, and notes on it. The facts must have the toolkits, unless
// the request names CUDA by its version.
func Gencode(request Request, facts Facts, catalog recipes.Catalog) (gencode.List, Notes, error) {
	r, err := newResolver(request, facts, catalog)
	if err != nil {
		return nil, nil, err
	}
	candidates, err := r.gencodeCandidates()
	if err != nil {
		return nil, nil, err
	}
	var refusal error
	var best *assessment
	for _, c := range candidates {
		list, notes, err := r.targets.Fit(c.cuda.Abilities, catalog.DefaultTargets(recipes.Version{}, c.cuda.Version))
		switch {
		case err != nil && refusal == nil:
			refusal = fault.Unable("%s %w", c, err).Fix("%s", r.whatWouldWork())
		case err != nil:
		// As in a plan, an installed toolkit that knows every target beats one that does not.
		case best == nil, len(best.notes) > 0 && len(notes) == 0 && c.toolkit != nil:
			best = &assessment{candidate: c, targets: list, notes: notes}
		}
	}
	if best == nil {
		return nil, nil, refusal
	}
	list, leftOut := r.merged(*best)
	return list, slices.Concat(r.targets.notes, best.notes, leftOut, r.noteNewerCUDA(best.cuda.Version)), nil
}

// gencodeCandidates needs no toolkit to be at hand: it falls back on what is known of CUDA's versions.
func (r resolver) gencodeCandidates() ([]candidate, error) {
	named := r.request.CUDA
	if constraint, isVersion := toolchain.ParseCUDAVersion(named.Value); isVersion {
		list := r.knownVersions(constraint)
		if version := dotted.Find(constraint); list == nil && r.catalog.NewestCUDA().Less(version) {
			cuda := r.catalog.AboutCUDA(version)
			cuda.Version = version
			list = []candidate{{cuda: cuda}}
		}
		if list == nil {
			return nil, fault.Usage("CUDA %s is not a known version", named.Value).
				Fix("give a version from %s to %s that NVIDIA has released, or the folder of a toolkit",
					r.catalog.CUDAs()[0].Version, r.catalog.NewestCUDA())
		}
		return list, nil
	}
	list, err := r.candidates()
	list = slices.DeleteFunc(list, func(c candidate) bool { return c.toolkit == nil })
	if named.By == "" {
		list = append(list, r.knownVersions("")...)
	}
	return list, err
}
