// Package builder plans a build of NCCL, runs `make src.build` for it, keeps the result in the cache, and installs it.
//
// A Request is first read, together with its lock and the conventional variables. The planner then turns it into a
// spec, the complete description of one build, whose hash is the key of the artifact. The planner is pure: when it lacks
// a fact, such as whether a compiler works, it says so, and one loop finds out or downloads what it needs. If neither
// the cache nor the store has the key, the spec's build method compiles it. docs/architecture.md follows a whole run.
//
// A program that imports this package also serves as the compiler shim: during a build it is started again under
// the names nvcc, c++, ar and ld, and then does that work and exits before its main function runs.
//
// The names that the examples use are kept from one version to the next. The others may change.
package builder

import (
	"io"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/repository"
	"ncclbuild/toolchain"
)

// Builder plans and builds on one machine.
type Builder struct {
	machine toolchain.Machine
	client  *repository.Client
	notes   io.Writer
	once    progress.Notes // for what the planner's loop would otherwise repeat

	// A URL or a branch may change at any moment, so a Builder asks once, and all its work then has the same answer.
	fetchedPatches map[string]source.Patch
	branches       map[string]string
}

// New returns a Builder that writes its notes and progress to notes. What it takes from the cache is safe from
// `ncclbuild clean` until Close.
func New(machine toolchain.Machine, notes io.Writer) *Builder {
	b := &Builder{notes: secret.NewWriter(notes), fetchedPatches: map[string]source.Patch{}, branches: map[string]string{}}
	b.once = progress.NewNotes(b.notes)
	b.client, b.machine = repository.NewClient(machine.Remembering(), b.once)
	return b
}

// Close releases what the Builder used in the cache.
func (b *Builder) Close() { b.client.Close() }

// ExitStatus says what sort of failure an error is. The commands exit with it.
type ExitStatus int

// The sorts of failure.
const (
	Done     = ExitStatus(fault.Done)         // there is no error
	Failed   = ExitStatus(fault.StatusFailed) // the work failed, or a check found a fault
	BadInput = ExitStatus(fault.StatusUsage)  // the request, or a file that it names, is wrong
	Unable   = ExitStatus(fault.StatusUnable) // this machine cannot do it, which was found before compiling
)

// StatusOf returns the sort of any error from this module.
func StatusOf(err error) ExitStatus { return ExitStatus(fault.StatusOf(err)) }

// FixOf returns what the user can do about any error from this module, or "" if there is no error.
func FixOf(err error) string {
	if err == nil {
		return ""
	}
	return fault.FixOf(err)
}
