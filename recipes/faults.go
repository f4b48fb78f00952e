package recipes

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
)

// Effect says how bad a fault is.
type Effect string

// The effects of a fault.
const (
	Fails Effect = "fails" // it does not compile
	Avoid Effect = "avoid" // it misbehaves at run time
	Note  Effect = "note"
)

// Trigger is what brings a fault out in a release. Of a fault's conditions, it is the one that comes last here.
type Trigger int

// The triggers.
const (
	Always       Trigger = iota // every build of the release has the fault
	ByBuild                     // the toolkit, the compiler or a make option
	ByDriver                    // the driver or the network
	ByGPU                       // the GPU, or the code that serves it
	ByVirtualGPU                // a virtual GPU, depending on settings of its host that a guest cannot see
	ByTorch                     // the release that torch was compiled with
)

// Fault is something known to go wrong with a release.
type Fault struct {
	Effect Effect `json:"effect"`
	What   string `json:"what"`
	// FixedBy is the commit of upstream's that removes it. What then ends with the option that applies it.
	FixedBy string  `json:"fixed_by,omitempty"`
	Trigger Trigger `json:"-"`
}

// Setup is what a release would be built with, and where it would run. A fault that depends on an unknown field does
// not apply.
type Setup struct {
	CUDA    Version
	Targets gencode.List
	GCC     Version
	Make    []string // NCCL's own options, as NAME=value
	Commits []string // that the source or its patches are known to have
	// Undeclared lists what the system's headers lack on the machine that builds.
	Undeclared []Declaration
	Driver     Version
	VirtualGPU bool
	CPU        cpu.Arch // this machine's if it is empty
	RDMA       bool     // the machine has InfiniBand or RoCE
	// TorchNCCL is the release that the environment's torch was compiled with.
	TorchNCCL Version
	// PoolFallback is set if ncclbuild's fallback for GPUs without memory pools is linked in.
	PoolFallback bool
	// NoPoolFallback keeps Choose from counting on that fallback.
	NoPoolFallback bool
}

// Declaration is a name in one of the system's headers.
type Declaration struct{ Header, Name string }

// faultRow is a fault with the conditions under which it applies.
type faultRow struct {
	Fault
	nccl, cuda, gcc, driver, headers dotted.Constraint
	target, compiledAs               capabilities
	make                             []makeCondition
	undeclared                       Declaration
	cpu                              cpu.Arch
	onVirtualGPU, onRDMA             bool
	fixedByPoolFallback              bool
	prefersNewer                     bool
}

func (t *tables) addFault(r *row) {
	workaround := r.oneOf("workaround", "", "pool-fallback", "newer-release")
	f := faultRow{
		Fault:               Fault{Effect: Effect(r.oneOf("effect", string(Fails), string(Avoid), string(Note))), What: r.text("what")},
		nccl:                r.constraint("nccl", 3),
		cuda:                r.constraint("cuda", 2),
		gcc:                 r.constraint("gcc", 3),
		driver:              r.constraint("driver", 3),
		headers:             r.constraint("headers", 3),
		target:              r.capabilities("sm"),
		compiledAs:          r.capabilities("compiled_as"),
		make:                r.makeConditions("make"),
		undeclared:          r.declaration("undeclared"),
		cpu:                 cpu.Arch(r.oneOf("cpu", "", "amd64", "arm64")),
		onRDMA:              r.oneOf("network", "", "rdma") != "",
		onVirtualGPU:        r.oneOf("gpu", "", "virtual") != "",
		fixedByPoolFallback: workaround == "pool-fallback",
		prefersNewer:        workaround == "newer-release",
	}
	if f.undeclared.Name != "" && f.Effect != Fails {
		r.reject("effect", `"fails", since the system's headers are looked at only before a build`)
	}
	if r.has("fixed_by") {
		f.FixedBy = r.matching("fixed_by", commitForm, "a commit hash of 40 hexadecimal digits")
		f.What += " (-patch=" + f.FixedBy + " applies the fix)"
	}
	f.Trigger = f.trigger()
	t.faults = append(t.faults, f)
}

func (f *faultRow) trigger() Trigger {
	switch {
	case !f.headers.Empty():
		return ByTorch
	case f.onVirtualGPU:
		return ByVirtualGPU
	case f.dependsOnTarget():
		return ByGPU
	case !f.driver.Empty() || f.onRDMA:
		return ByDriver
	case !f.cuda.Empty() || !f.gcc.Empty() || len(f.make) > 0 || f.undeclared.Name != "":
		return ByBuild
	}
	return Always
}

func (f *faultRow) dependsOnTarget() bool { return f.target != nil || f.compiledAs != nil }

func (f *faultRow) appliesToBuild(s Setup) bool {
	withOptions := !slices.ContainsFunc(f.make, func(c makeCondition) bool { return !c.holds(s.Make) })
	withHeaders := f.undeclared.Name == "" || slices.Contains(s.Undeclared, f.undeclared)
	return withOptions && withHeaders && f.gcc.Allows(s.GCC) && f.cuda.Allows(s.CUDA) && (f.FixedBy == "" || !slices.Contains(s.Commits, f.FixedBy))
}

func (f *faultRow) appliesToMachine(s Setup, isOlderThanTorchs bool) bool {
	if f.fixedByPoolFallback && s.PoolFallback {
		return false
	}
	onTarget := !f.dependsOnTarget() || slices.ContainsFunc(s.Targets, func(c gencode.Code) bool {
		return f.target.has(c.Arch) && f.compiledAs.has(c.From)
	})
	onCPU := f.cpu == "" || f.cpu == cmp.Or(s.CPU, cpu.Own)
	withTorch := f.headers.Empty() || f.headers.Allows(s.TorchNCCL) && isOlderThanTorchs
	return onTarget && onCPU && withTorch && (s.VirtualGPU || !f.onVirtualGPU) && (s.RDMA || !f.onRDMA) && f.driver.Allows(s.Driver)
}

// mostAlike is how many faults with one effect and one trigger are told one by one.
const mostAlike = 10

// Faults returns what is known to go wrong when a release is built that way. Many alike are summed up in one.
func (c Catalog) Faults(r Release, s Setup) (faults []Fault) {
	rows, counts := c.applying(r, s), map[Fault]int{}
	for i := range rows.BitLen() {
		if rows.Bit(i) == 0 {
			continue
		}
		f := c.tables().faults[i].Fault
		sort := Fault{Effect: f.Effect, Trigger: f.Trigger, What: "faults.tsv has more such faults"}
		if counts[sort]++; counts[sort] <= mostAlike {
			faults = append(faults, f)
		} else if counts[sort] == mostAlike+1 {
			faults = append(faults, sort)
		}
	}
	return faults
}

// Obstacle returns the first fault that has one of those effects.
func (c Catalog) Obstacle(r Release, s Setup, effects ...Effect) (Fault, bool) {
	return c.first(r, s, fmt.Sprint("have the effects ", effects), func(f *faultRow) bool { return slices.Contains(effects, f.Effect) })
}

// RulesOut reports whether a fault keeps a release from being used. An environment has lived with the faults that every
// build of its torch's own release has, so those do not.
func (f Fault) RulesOut(release, ofTorch Version) bool {
	livedWith := f.Trigger == Always && ofTorch.Known() && release.Equal(ofTorch)
	return f.Effect == Fails || f.Effect == Avoid && !livedWith
}

// NeedsPoolFallback reports whether a release runs on the setup's GPUs only with the fallback for memory pools.
func (c Catalog) NeedsPoolFallback(r Release, s Setup) bool {
	s.PoolFallback = false
	_, found := c.first(r, s, "need the fallback", func(f *faultRow) bool { return f.fixedByPoolFallback })
	return found
}

// Shortcoming returns a fault for which a newer release is preferred, where nothing asks for this one.
func (c Catalog) Shortcoming(r Release, s Setup) (Fault, bool) {
	return c.first(r, s, "prefer a newer release", func(f *faultRow) bool { return f.prefersNewer })
}

// LeavesOutFeatures reports whether the setup's toolkit is too old for a feature of the release, such as NVLS.
func (c Catalog) LeavesOutFeatures(r Release, s Setup) bool {
	_, found := c.first(r, s, "leave out a feature", func(f *faultRow) bool { return f.Effect == Note && !f.cuda.Empty() })
	return found
}

// Declarations lists the names in the system's headers on which a fault depends.
func (c Catalog) Declarations() (list []Declaration) {
	seen := map[Declaration]bool{{}: true}
	for _, f := range c.tables().faults {
		if !seen[f.undeclared] {
			list, seen[f.undeclared] = append(list, f.undeclared), true
		}
	}
	return list
}
