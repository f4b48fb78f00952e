// Package method turns a spec into an artifact.
//
// It holds everything that decides an artifact's key and bytes besides the spec: how a toolchain is hashed, what the compiler shim
// is told, make's arguments and environment, the sources that ncclbuild adds, and the artifact's layout. It cannot see the request
// or the catalog, so neither can change a build.
//
// Locks name their method by number, so a method never changes. A change in behaviour is a new row of the table below, with a new
// column that leaves the earlier rows as they were.
package method

import (
	"slices"

	"ncclbuild/builder/internal/batch"
	"ncclbuild/internal/artifact/spec"
)

// method is one way of building.
type method struct {
	number int
	// fallback is for GPUs that have no memory pools, and is linked in if the spec asks for it.
	fallback *fallback
	// takesOptions is set if NCCL's own make options are passed on.
	takesOptions bool
	// With furtherSpeedUps, the speed-ups serve the layout before 2.19 too, the host twins hold only types, and the headers that
	// kernel files start with are preprocessed once.
	furtherSpeedUps bool
	// batches says which kernel files may be compiled as one. With batch.Loose, some machine code differs from plain make's.
	batches batch.Criteria
	// neverPrunes is set if the makefiles cannot reach a real nvprune.
	neverPrunes bool
}

// all lists every method that a lock may name.
var all = []method{
	{number: 1, batches: batch.Loose},
	{number: 2, batches: batch.Loose, fallback: freesAtOnce},
	{number: 3, batches: batch.Loose, fallback: freesAtOnce, takesOptions: true, furtherSpeedUps: true},
	{number: 4, batches: batch.Strict, fallback: freesAtOnce, takesOptions: true, furtherSpeedUps: true},
	{number: 5, batches: batch.Strict, fallback: keepsBlocks, takesOptions: true, furtherSpeedUps: true},
	{number: 6, batches: batch.Strict, fallback: keepsBlocks, takesOptions: true, furtherSpeedUps: true, neverPrunes: true},
}

// For returns the number of the method for a build that has no lock. It is the oldest that does what is needed, so that keys stay
// as they were wherever they can. MayPrune says that the makefiles may use nvprune.
func For(s spec.Settings, mayPrune bool) int {
	return all[slices.IndexFunc(all, func(m method) bool {
		return (!s.Fast || m.batches == batch.Strict) && (len(s.Make) == 0 || m.takesOptions) && (!s.PoolFallback || m.fallback == keepsBlocks) &&
			(!mayPrune || m.neverPrunes)
	})].number
}

// Exists reports whether there is a method with that number.
func Exists(number int) bool { return number >= 1 && number <= len(all) }
