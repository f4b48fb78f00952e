package recipes

import (
	_ "embed"
	"runtime"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/text"
)

//go:embed data/faults.tsv
var faultData string

// Effect says how bad a fault is.
type Effect string

// The effects of a fault.
const (
	Fails Effect = "fails" // it does not compile
	Avoid Effect = "avoid" // it misbehaves at run time, or is reported not to compile
	Note  Effect = "note"
)

// Fault is something known to go wrong with a release.
type Fault struct {
	Effect Effect `json:"effect"`
	What   string `json:"what"`
}

// Setup is what a release would be built with. A fault that depends on an unknown field does not apply.
type Setup struct {
	CUDA    Version
	Targets gencode.List
	GCC     Version
}

// Faults returns what is known to go wrong when the release is built that way.
func (r Release) Faults(s Setup) (faults []Fault) {
	for _, row := range text.Table(faultData) {
		onTarget := row[2] == "" || slices.ContainsFunc(s.Targets, func(c gencode.Code) bool {
			return dotted.Find(c.From.Capability.String()).Satisfies(row[2])
		})
		if r.Version.Satisfies(row[0]) && s.CUDA.Satisfies(row[1]) && onTarget &&
			(row[3] == "" || row[3] == runtime.GOARCH) && s.GCC.Satisfies(row[4]) {
			faults = append(faults, Fault{Effect(row[5]), row[6]})
		}
	}
	return faults
}

// Obstacle returns the first fault that has one of those effects.
func (r Release) Obstacle(s Setup, effects ...Effect) (Fault, bool) {
	for _, f := range r.Faults(s) {
		if slices.Contains(effects, f.Effect) {
			return f, true
		}
	}
	return Fault{}, false
}
