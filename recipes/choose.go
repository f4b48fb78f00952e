package recipes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Requirements is what a Python environment asks of NCCL.
type Requirements struct {
	Version Version // what its torch pins, or was compiled against
	// Exact is set if torch pins that very release, so that a package manager accepts no other.
	Exact   bool
	Symbols []string // what its libraries need
	// NeededBy has the path of a library that needs each of the symbols.
	NeededBy map[string]string
	// CapturesGraphs is set if a package, such as vLLM, captures NCCL's calls in CUDA graphs.
	CapturesGraphs bool
}

// Choose returns the release for a setup. That is the required one, or else the default, if it builds, has no bad
// fault and has every symbol; or else the nearest newer one that does. A release that needs the pool fallback comes
// after those that do not, as does one with a Shortcoming unless some release is required. One that is older than the required one is
// the last resort.
func (c Catalog) Choose(s Setup, needed Requirements) (Release, error) {
	s.PoolFallback = !s.NoPoolFallback
	physical := s // a virtual GPU may well have pools, so it is no reason for an older release
	physical.VirtualGPU = false
	var lastResort, newestBuilding Release
	var obstacle Fault
	for _, r := range c.inOrderOfPreference(s.CUDA, needed.Version) {
		_, fallsShort := c.Shortcoming(r, s)
		switch f, blocked := c.RuleOut(r, s, needed); {
		case blocked:
			obstacle = f
		case len(c.Lacks(r, needed.Symbols)) > 0:
			if newestBuilding.Version.Less(r.Version) {
				newestBuilding = r
			}
		case !r.Version.Less(needed.Version) && !c.NeedsPoolFallback(r, physical) && (!fallsShort || needed.Version.Known()):
			return r, nil
		default:
			lastResort = cmp.Or(lastResort, r)
		}
	}
	switch {
	case lastResort.Tag != "":
		return lastResort, nil
	case !newestBuilding.Pinned():
		return Release{}, errors.New(obstacle.What)
	}
	return Release{}, fmt.Errorf("the newest pinned release that it can build, %s, lacks %s, which the Python environment needs",
		newestBuilding.Tag, strings.Join(c.Lacks(newestBuilding, needed.Symbols), ", "))
}

// inOrderOfPreference lists the releases from the required or the default one upwards, and then the older ones
// downwards. Those that were never built are there only for an environment that asks for more than the others have.
func (c Catalog) inOrderOfPreference(cuda, required Version) []Release {
	all := c.Releases()
	if all[len(all)-1].Version.Less(required) {
		all = append(all, c.PinnedByCommit()...)
	}
	start := required
	if !start.Known() {
		start = c.Default(cuda).Version
	}
	split, _ := slices.BinarySearchFunc(all, start, func(r Release, v Version) int { return r.Version.Compare(v) })
	slices.Reverse(all[:split])
	return slices.Concat(all[split:], all[:split])
}

// RuleOut returns a fault that keeps Choose from taking a release.
func (c Catalog) RuleOut(r Release, s Setup, needed Requirements) (Fault, bool) {
	isTorchs := needed.Version.Known() && r.Version.Equal(needed.Version)
	return c.first(r, s, fmt.Sprint("rule out ", isTorchs), func(f *faultRow) bool { return f.RulesOut(r.Version, needed.Version) })
}
