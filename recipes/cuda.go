package recipes

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/gencode"
)

// CUDA is what is known of a version of the toolkit.
type CUDA struct {
	Version      Version
	Abilities    gencode.Abilities
	MaxGCC       int
	DriverToRun  Version // the oldest driver that runs its machine code
	DriverForPTX Version // the oldest driver that compiles its PTX
}

var targetListForm = regexp.MustCompile(`^\d{2,3}( *, *\d{2,3})*$`)

func (t *tables) addCUDA(r *row) {
	c := CUDA{
		Version:      r.version("cuda"),
		MaxGCC:       r.number("max_gcc"),
		DriverForPTX: r.version("driver_for_ptx"),
		DriverToRun:  r.version("driver_to_run"),
	}
	c.Abilities = gencode.Abilities{ArchOnly: c.Version.Satisfies(">= 12"), Families: c.Version.Satisfies(">= 12.9")}
	for number := range strings.SplitSeq(r.matching("targets", targetListForm, "a list such as 70,75,80"), ",") {
		n, _ := strconv.Atoi(strings.TrimSpace(number))
		c.Abilities.Capabilities = append(c.Abilities.Capabilities, gencode.Capability(n))
	}
	slices.Sort(c.Abilities.Capabilities)
	t.cudas = replace(t.cudas, c, func(other CUDA) bool { return other.Version.Equal(c.Version) })
}

// CUDAs returns the known versions of the toolkit, oldest first.
func (c Catalog) CUDAs() (list []CUDA) {
	for _, cuda := range c.tables().cudas {
		cuda.Abilities.Capabilities = slices.Clone(cuda.Abilities.Capabilities)
		list = append(list, cuda)
	}
	return list
}

// AboutCUDA returns the facts of the newest known version that is not newer than v, or of the oldest of all.
func (c Catalog) AboutCUDA(v Version) (found CUDA) {
	for _, found = range slices.Backward(c.tables().cudas) {
		if !v.Less(found.Version) {
			break
		}
	}
	found.Abilities.Capabilities = slices.Clone(found.Abilities.Capabilities)
	return found
}

// NewestCUDA returns the newest version of the toolkit that is known.
func (c Catalog) NewestCUDA() Version {
	cudas := c.tables().cudas
	return cudas[len(cudas)-1].Version
}

// RunsOn reports whether programs of this toolkit run on a driver. An unknown driver is taken to be new enough.
func (c CUDA) RunsOn(driver Version) bool { return !driver.Known() || !driver.Less(c.DriverToRun) }
