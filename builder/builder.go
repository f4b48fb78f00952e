// Package builder plans a build of NCCL, runs `make src.build` for it, checks the result and keeps it in the cache.
//
// A program that imports this package also serves as the compiler shim: during a build it is started again under
// the names nvcc, c++, ar and ld, and then does that work and exits before its main function runs.
package builder

import (
	"context"
	"fmt"
	"io"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Switch is a setting that may be left to the tool.
type Switch string

// The values of a Switch. The empty one means Auto.
const (
	Auto Switch = "auto"
	On   Switch = "on"
	Off  Switch = "off"
)

// Request says what to build. The zero value asks for the default release for this machine's GPUs.
// The fields mean what the options of the same names do.
type Request struct {
	Arch, Tag, Source string
	CUDA, CXX         string
	Python            string
	Only              string
	Patches           []string
	Fast              Switch
	Symbols           bool
	Lock, Store       string
	Jobs              int
	Partial           bool
	Offline, Force    bool

	// For, if set, describes the machines that will use the library, in place of this one.
	For *Destination
	// NoGuess refuses to assume a target when there is no GPU and none is named.
	NoGuess bool
	// NoPython leaves the active Python environment out of the plan.
	NoPython bool
	// Approve, if set, may refuse a plan before anything is downloaded or compiled for it.
	Approve func(*Plan) error
}

// Destination is what a library is built for.
type Destination struct {
	Hardware toolchain.Hardware
	Wish     recipes.Wish
	// TorchCUDA is the CUDA that the destination's torch was built with, if it has one.
	TorchCUDA toolchain.Version
}

// Builder plans and builds on one machine.
type Builder struct {
	machine  toolchain.Machine
	notes    io.Writer
	lease    *cache.Lease
	hardware *toolchain.Hardware
	said     map[string]bool
}

// New returns a Builder that writes its notes and progress to notes. What it takes from the cache is safe from
// `ncclbuild clean` until Close.
func New(machine toolchain.Machine, notes io.Writer) *Builder {
	return &Builder{machine: machine, notes: notes, lease: &cache.Lease{Dir: machine.Home}, said: map[string]bool{}}
}

// Close releases what the Builder used in the cache.
func (b *Builder) Close() { b.lease.Close() }

// Hardware returns the machine's GPUs and driver, which it looks for only once.
func (b *Builder) Hardware(ctx context.Context) toolchain.Hardware {
	if b.hardware == nil {
		b.hardware = new(b.machine.Hardware(ctx))
	}
	return *b.hardware
}

// say writes a note, unless it has been written before.
func (b *Builder) say(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !b.said[line] {
		b.said[line] = true
		fmt.Fprintln(b.notes, line)
	}
}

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
