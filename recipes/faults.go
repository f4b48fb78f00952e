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
	// Headers is the release that the environment's torch was compiled with.
	Headers Version
	// PoolFallback is set if ncclbuild's fallback for GPUs without memory pools is linked in.
	PoolFallback bool
}

// faultRow is a fault with the conditions under which it applies.
type faultRow struct {
	Fault
	nccl, cuda, gcc, headers dotted.Constraint
	target, compiledAs       capabilities
	cpu                      string
	fixedByPoolFallback      bool
}

// capabilities is a condition on a GPU's capability. Nil allows every one.
type capabilities func(gencode.Capability) bool

func (allows capabilities) has(a gencode.Arch) bool { return allows == nil || allows(a.Capability) }

func (t *tables) addFault(r *row) {
	effect := r.oneOf("effect", string(Fails), string(Avoid), string(Note))
	t.faults = append(t.faults, faultRow{
		Fault:               Fault{Effect(effect), r.text("what")},
		nccl:                r.constraint("nccl"),
		cuda:                r.constraint("cuda"),
		gcc:                 r.constraint("gcc"),
		headers:             r.constraint("headers"),
		target:              r.capabilities("sm"),
		compiledAs:          r.capabilities("compiled_as"),
		cpu:                 r.oneOf("cpu", "", "amd64", "arm64"),
		fixedByPoolFallback: r.oneOf("workaround", "", "pool-fallback") != "",
	})
}

func (f faultRow) dependsOnGPU() bool { return f.target != nil || f.compiledAs != nil }

// isUniversal reports whether the fault is in every build of a release, whatever the toolchain and the GPU.
func (f faultRow) isUniversal() bool {
	return !f.dependsOnGPU() && f.cuda.Empty() && f.gcc.Empty() && f.headers.Empty()
}

func (f faultRow) applies(r Release, s Setup) bool {
	onTarget := !f.dependsOnGPU() || slices.ContainsFunc(s.Targets, func(c gencode.Code) bool {
		return f.target.has(c.Arch) && f.compiledAs.has(c.From)
	})
	onCPU := f.cpu == "" || f.cpu == runtime.GOARCH
	workedAround := f.fixedByPoolFallback && s.PoolFallback
	if !onTarget || !onCPU || workedAround {
		return false
	}
	withHeaders := f.headers.Empty() || f.headers.Allows(s.Headers) && r.Version.Known() && r.Version.Less(s.Headers)
	return withHeaders && f.gcc.Allows(s.GCC) && f.cuda.Allows(s.CUDA) && f.nccl.Allows(r.Version)
}

func (c Catalog) faultRows(r Release, s Setup) (rows []faultRow) {
	for _, f := range c.tables().faults {
		if f.applies(r, s) {
			rows = append(rows, f)
		}
	}
	return rows
}

// Faults returns what is known to go wrong when a release is built that way.
func (c Catalog) Faults(r Release, s Setup) (faults []Fault) {
	for _, f := range c.faultRows(r, s) {
		faults = append(faults, f.Fault)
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

// NeedsPoolFallback reports whether a release runs on the setup's targets only with the fallback for memory pools.
func (c Catalog) NeedsPoolFallback(r Release, s Setup) bool {
	s.PoolFallback = false
	return slices.ContainsFunc(c.faultRows(r, s), func(f faultRow) bool { return f.fixedByPoolFallback })
}
