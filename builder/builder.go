// Package builder plans a build of NCCL, runs `make src.build` for it, keeps the result in the cache, and installs it.
//
// A Request is first read, together with its lock and the conventional variables. The planner then turns it into a
// spec, the complete description of one build, whose hash is the key of the artifact. The planner is pure: when it lacks
// a fact, such as whether a compiler works, it says so, and one loop finds out or downloads what it needs. If neither
// the cache nor the store has the key, the spec's build method compiles it. docs/architecture.md follows a whole run.
//
// A program that imports this package also serves as the compiler shim: during a build it is started again under
// the names nvcc, c++, ar and ld, and then does that work and exits before its main function runs.
package builder

import (
	"context"
	"fmt"
	"io"
	"os"

	"ncclbuild/internal/artifact/signing"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// Builder plans and builds on one machine.
type Builder struct {
	machine  toolchain.Machine
	notes    io.Writer
	lease    *cache.Lease
	hardware *toolchain.Hardware
	said     map[string]bool
	scratch  []string                      // folders to remove at Close
	secrets  map[string]*signing.SecretKey // by path
	password string                        // of a secret key
}

// New returns a Builder that writes its notes and progress to notes. What it takes from the cache is safe from
// `ncclbuild clean` until Close.
func New(machine toolchain.Machine, notes io.Writer) *Builder {
	b := &Builder{
		machine: machine, notes: secret.NewWriter(notes), lease: &cache.Lease{Dir: machine.Home}, said: map[string]bool{},
		secrets: map[string]*signing.SecretKey{}, password: machine.Env.Get(signing.PasswordVariable),
	}
	b.machine.Env = machine.Env.Without(signing.PasswordVariable) // no program that is run may see it
	return b
}

// Close releases what the Builder used in the cache.
func (b *Builder) Close() {
	for _, dir := range b.scratch {
		_ = os.RemoveAll(dir)
	}
	b.lease.Close()
}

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
