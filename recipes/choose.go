package recipes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Requirements is what a Python environment asks of NCCL.
type Requirements struct {
	Version Version  // what its torch pins, or was compiled against
	Symbols []string // what its libraries need
}

// Wish is the earlier name of Requirements.
type Wish = Requirements

// Choose returns the release for a setup: the required one or else the default, or else the nearest newer one that
// builds, has no bad fault and has every symbol. An older one is the last resort.
func (c Catalog) Choose(s Setup, needed Requirements) (Release, error) {
	start := needed.Version
	if !start.Known() {
		start = c.Default(s.CUDA).Version
	}
	all := c.Releases()
	split := slices.IndexFunc(all, func(r Release) bool { return !r.Version.Less(start) })
	if split < 0 {
		split = len(all)
	}
	slices.Reverse(all[:split])
	var newestBuilding Release
	var obstacle Fault
	for _, r := range slices.Concat(all[split:], all[:split]) {
		effects := []Effect{Fails, Avoid}
		if r.Version.Equal(needed.Version) {
			effects = effects[:1] // the environment has lived with this release's faults
		}
		if f, blocked := c.Obstacle(r, s, effects...); blocked {
			obstacle = f
		} else if len(c.Lacks(r, needed.Symbols)) == 0 {
			return r, nil
		} else if newestBuilding.Version.Less(r.Version) {
			newestBuilding = r
		}
	}
	if !newestBuilding.Pinned() {
		return Release{}, errors.New(obstacle.What)
	}
	return Release{}, fmt.Errorf("the newest pinned release that it builds, %s, lacks %s, which the Python environment needs",
		newestBuilding.Tag, strings.Join(c.Lacks(newestBuilding, needed.Symbols), ", "))
}
