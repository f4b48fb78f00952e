package builder

import (
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Request says what to build. The zero value asks for the default release for this machine's GPUs.
// The fields mean what the options of the same names do.
type Request struct {
	Arch, Tag, Source string
	CUDA, CXX         string
	Python            string
	Only              string
	Make              string
	Patches           []string
	Fast              Switch
	Symbols           bool
	Lock, Store       string
	Jobs              int
	Partial           bool
	Offline, Force    bool
	Sign              string   // the path of a secret key
	Trust             []string // public keys, or the paths of their files
	Rebuild           bool

	// For, if set, describes the machines that will use the library, in place of this one.
	For *Destination
	// NoGuess refuses to assume a target when there is no GPU and none is named.
	NoGuess bool
	// NoPython leaves the active Python environment out of the plan.
	NoPython bool
	// Approve, if set, may refuse a plan before anything is downloaded or compiled for it. It is asked again after
	// each download. To look at a plan once, call Plan and then BuildPlan.
	Approve func(*Plan) error
}

// Destination is what a library is built for.
type Destination struct {
	Hardware toolchain.Hardware
	// Wish is what the destination's Python environment asks of NCCL.
	Wish recipes.Requirements
	// TorchCUDA is the CUDA that the destination's torch was built with, if it has one.
	TorchCUDA toolchain.Version
}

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
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "", "auto":
		return Auto, nil
	case "on", "true", "yes", "1":
		return On, nil
	case "off", "false", "no", "0":
		return Off, nil
	}
	return "", fault.Usage("%q is not auto, on or off", value).Fix("use one of those")
}

// leavesAllToLock reports whether the request names a lock, and nothing that could disagree with it.
func (r Request) leavesAllToLock() bool {
	namesText := r.Arch+r.Tag+r.Only+r.Make+r.CUDA+r.CXX != ""
	namesMore := r.Symbols || len(r.Patches) > 0 || r.Fast == On || r.Fast == Off
	return r.Lock != "" && !namesText && !namesMore
}
