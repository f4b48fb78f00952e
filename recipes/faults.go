package recipes

import (
	"runtime"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
)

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

// faultRow is a fault with the conditions under which it applies.
type faultRow struct {
	Fault
	nccl, cuda, target, gcc dotted.Constraint
	cpu                     string
}

func (t *tables) addFault(r *row) {
	effect := r.oneOf("effect", string(Fails), string(Avoid), string(Note))
	t.faults = append(t.faults, faultRow{
		Fault:  Fault{Effect(effect), r.text("what")},
		nccl:   r.constraint("nccl"),
		cuda:   r.constraint("cuda"),
		target: r.constraint("sm"),
		gcc:    r.constraint("gcc"),
		cpu:    r.oneOf("cpu", "", "amd64", "arm64"),
	})
}

func (f faultRow) applies(r Release, s Setup) bool {
	onTarget := f.target.Empty() || slices.ContainsFunc(s.Targets, func(c gencode.Code) bool {
		return f.target.Allows(dotted.Find(c.From.Capability.String()))
	})
	onCPU := f.cpu == "" || f.cpu == runtime.GOARCH
	return onTarget && onCPU && f.nccl.Allows(r.Version) && f.cuda.Allows(s.CUDA) && f.gcc.Allows(s.GCC)
}

// Faults returns what is known to go wrong when a release is built that way.
func (c Catalog) Faults(r Release, s Setup) (faults []Fault) {
	for _, f := range c.tables().faults {
		if f.applies(r, s) {
			faults = append(faults, f.Fault)
		}
	}
	return faults
}

// Obstacle returns the first fault that has one of those effects.
func (c Catalog) Obstacle(r Release, s Setup, effects ...Effect) (Fault, bool) {
	for _, f := range c.Faults(r, s) {
		if slices.Contains(effects, f.Effect) {
			return f, true
		}
	}
	return Fault{}, false
}
