package recipes

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/text"
)

//go:embed data/cuda.tsv
var cudaData string

// CUDA is what is known of a version of the toolkit.
type CUDA struct {
	Version      Version
	Abilities    gencode.Abilities
	MaxGCC       int
	DriverToRun  Version // the oldest driver that runs its machine code
	DriverForPTX Version // the oldest driver that compiles its PTX
}

// CUDAs returns the known versions of the toolkit, oldest first.
func CUDAs() (list []CUDA) {
	for _, row := range text.Table(cudaData) {
		c := CUDA{Version: dotted.Find(row[0]), DriverForPTX: dotted.Find(row[3]), DriverToRun: dotted.Find(row[4])}
		c.MaxGCC, _ = strconv.Atoi(row[2])
		c.Abilities = gencode.Abilities{ArchOnly: c.Version.Satisfies(">= 12"), Families: c.Version.Satisfies(">= 12.9")}
		for number := range strings.SplitSeq(row[1], ",") {
			n, _ := strconv.Atoi(number)
			c.Abilities.Capabilities = append(c.Abilities.Capabilities, gencode.Capability(n))
		}
		list = append(list, c)
	}
	return list
}

// AboutCUDA returns the facts of the newest known version that is not newer than v, or of the oldest of all.
func AboutCUDA(v Version) CUDA {
	all := CUDAs()
	for _, c := range slices.Backward(all) {
		if !v.Less(c.Version) {
			return c
		}
	}
	return all[0]
}

// RunsOn reports whether programs of this toolkit run on a driver. An unknown driver is taken to be new enough.
func (c CUDA) RunsOn(driver Version) bool { return !driver.Known() || !driver.Less(c.DriverToRun) }
