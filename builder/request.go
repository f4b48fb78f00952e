package builder

import (
	"regexp"
	"slices"
	"strings"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/library"
	"ncclbuild/internal/repository"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Request says what to build. The zero value asks for the default release for this machine's GPUs.
// The fields mean what the options of the same names do.
type Request struct {
	Arch, Tag, Source string
	Driver            string
	CUDA, CXX         string
	Python            string
	Only              string
	Make              string
	Patches           []string
	Fast              Switch
	PoolFallback      Switch
	Symbols           bool
	Lock, Store       string
	Jobs              int
	Partial           bool
	Offline, Force    bool
	Sign              string   // the path of a secret key
	Trust             []string // public keys, or the paths of their files
	Rebuild, NoBuild  bool

	// For, if set, describes the machines that will use the library, in place of this one.
	For *Destination
	// Keep is GPU code to build besides that of the machine, such as that of an install which the library replaces.
	Keep gencode.List
	// NoGuess refuses to assume a target when there is no GPU and none is named.
	NoGuess bool
	// NoPython leaves the active Python environment out of the plan.
	NoPython bool
	// SignedLater lets an unsigned artifact be published in spite of Trust, for another machine to sign.
	SignedLater bool

	isCarried bool
	use       Use // empty unless the library is wanted for something besides the cache and the store
	// check, if set, may refuse the planned library before anything is downloaded or compiled for it. It is asked again after each
	// download.
	check func(library.Library) error
}

// Destination is what a library is built for: some Hardware, what its Python environment has Needed of NCCL, and its TorchCUDA.
type Destination = resolve.Destination

// Switch is a setting that may be left to the tool.
type Switch string

// The values of a Switch. The empty one means Auto.
const (
	Auto Switch = "auto"
	On   Switch = "on"
	Off  Switch = "off"
)

// ParseSwitch reads auto, on or off, or one of the usual words for the last two.
func ParseSwitch(value string) (Switch, error) {
	switch isOn, known := text.OnOff(value); {
	case isOn:
		return On, nil
	case known:
		return Off, nil
	case slices.Contains([]string{"", "auto"}, strings.ToLower(strings.TrimSpace(value))):
		return Auto, nil
	}
	return "", fault.Usage("%q is not auto, on or off", value).Fix("use one of those")
}

// leavesAllToLock reports whether the request names a lock, and nothing that could disagree with it.
// PoolFallback is left out, since a node that only installs needs it for its verdict.
func (r Request) leavesAllToLock() bool { return r.Lock != "" && !r.choosesSettings() }

// DescribesBuild reports whether the request asks for a particular build, and not just for an NCCL that works.
func (r Request) DescribesBuild() bool {
	return r.Lock+r.Source+r.Driver != "" || r.choosesSettings() || r.PoolFallback.choice() != nil
}

func (r Request) choosesSettings() bool {
	namesText := r.Arch+r.Tag+r.Only+r.Make+r.CUDA+r.CXX != ""
	return namesText || r.Symbols || len(r.Patches) > 0 || r.Fast.choice() != nil
}

var driverForm = regexp.MustCompile(`^r?([3-9]\d\d|[1-9]\d{3})((?:\.\d{1,4}){0,2})$`)

// driver returns the driver that the request names, if any. A series such as 525 stands for a release of it, and no release of
// a series is older than the one that a CUDA needs of it.
func (r Request) driver(catalog recipes.Catalog) (dotted.Version, error) {
	if r.Driver == "" {
		return dotted.Version{}, nil
	}
	m := driverForm.FindStringSubmatch(strings.ToLower(text.Value(r.Driver)))
	if m == nil {
		return dotted.Version{}, fault.Usage("-driver=%.40q is not the version of a driver", r.Driver).
			Fix("give the \"Driver Version\" that nvidia-smi shows on that machine, as in -driver=470 or -driver=535.183.01")
	}
	named, err := dotted.Parse(m[1] + m[2])
	for _, cuda := range catalog.CUDAs() {
		if m[2] == "" && cuda.DriverToRun.Major() == named.Major() && named.Less(cuda.DriverToRun) {
			named = cuda.DriverToRun
		}
	}
	return named, err
}

// choice returns nil for a switch that is left to the tool.
func (s Switch) choice() *bool {
	if parsed, _ := ParseSwitch(string(s)); parsed == On || parsed == Off {
		return new(parsed == On)
	}
	return nil
}

// WithKnownPools returns the hardware that a library is judged for. Whoever turns the fallback off knows that their virtual
// GPUs have memory pools, which are all that sets those apart.
func (r Request) WithKnownPools(hardware toolchain.Hardware) toolchain.Hardware {
	if choice := r.PoolFallback.choice(); choice != nil && !*choice {
		hardware.GPUs = slices.Clone(hardware.GPUs)
		for i := range hardware.GPUs {
			hardware.GPUs[i].Virtual = false
		}
	}
	return hardware
}

// mayBuild is false if the artifact must come from the cache or the store. So it must where the store is to have a signed
// one, and a new one would not be signed or would be compiled on a node.
func (r Request) mayBuild() bool {
	wantsSigned := r.Store != "" && len(r.Trust) > 0 && (r.use == toInstall || r.use == "" && r.Sign == "")
	return !r.NoBuild && (r.Rebuild || !wantsSigned)
}

// terms says how the artifact is published. That is required unless the library is wanted only on this machine.
func (r Request) terms() repository.Terms {
	wouldLackSignature := len(r.Trust) > 0 && r.Sign == "" && !r.SignedLater
	isOnlyForHere := r.use != "" || r.Rebuild && wouldLackSignature
	return repository.Terms{Required: r.Store != "" && (r.Sign != "" || !isOnlyForHere), Partial: r.Partial, SignedLater: r.SignedLater, Quiet: r.isCarried}
}

// contradictsFallback reports whether the request asks for another setting of the fallback than a lock has.
func (r Request) contradictsFallback(locked spec.Spec) bool {
	asked := r.PoolFallback.choice()
	return asked != nil && *asked != locked.Settings().PoolFallback
}
