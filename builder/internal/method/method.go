// Package method turns a spec into an artifact.
//
// A method is everything that decides the artifact's bytes besides the spec: what the compiler shim does, make's
// arguments and environment, the self-test's source, and the artifact's layout. Locks name their method by number, so
// a method never changes. A change in behaviour is a new method, which starts as a copy of an earlier one's value and
// replaces only the steps that differ.
package method

import (
	"context"
	"slices"

	"ncclbuild/builder/internal/batch"
	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/toolchain"
)

// Method is one way of building.
type Method struct {
	Number int
	// Fingerprint hashes those parts of a toolchain that can change what the method makes.
	Fingerprint func(toolchain.Machine, context.Context, toolchain.Toolchain) (toolchain.Fingerprint, error)
	// Standard returns the C++ standard that takes the place of a release's C++11, or "" if that stays.
	Standard func(nccl, cuda dotted.Version, compiler toolchain.Compiler) string

	configure   func(*Workspace) shim.Config
	environment []string                               // for make, besides the toolchain's own
	variables   func(*Workspace) []string              // make's arguments
	group       func(*Workspace) (batch.Result, error) // arranges the kernel files for the speed-ups
	run         func(*Workspace, context.Context, Job) error
	selftest    []byte // the source of the test program
	collect     func(w *Workspace, ctx context.Context, out string) (artifact.Artifact, error)
}

// all lists every method that a lock may name.
var all = []Method{method1, method2(), method3(), method4()}

// For returns the method of a build that has no lock. It is the oldest that does what is needed, so that keys stay as
// they were wherever they can.
func For(s spec.Settings) Method {
	switch {
	case s.Fast:
		return method4()
	case len(s.Make) > 0:
		return method3()
	case s.PoolFallback:
		return method2()
	}
	return method1
}

// Find returns the method with that number.
func Find(number int) (Method, bool) {
	i := slices.IndexFunc(all, func(m Method) bool { return m.Number == number })
	if i < 0 {
		return Method{}, false
	}
	return all[i], true
}
