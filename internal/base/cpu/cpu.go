// Package cpu names the two kinds of processor that NCCL is built for.
package cpu

import "runtime"

// Arch is a kind of processor, as Go and Debian name it. The empty one is unknown.
type Arch string

// The kinds of processor, and the one that this program runs on.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
	Own        = Arch(runtime.GOARCH)
)

// All lists the kinds.
var All = []Arch{AMD64, ARM64}

// GNU returns the name that uname prints, which rpms and wheels use too. It is empty for any other processor.
func (a Arch) GNU() string { return map[Arch]string{AMD64: "x86_64", ARM64: "aarch64"}[a] }

// Multiarch returns the name of Debian's folder for its libraries.
func (a Arch) Multiarch() string { return a.GNU() + "-linux-gnu" }

// IsForeign reports whether it is known, and is not this machine's.
func (a Arch) IsForeign() bool { return a != "" && a != Own }
