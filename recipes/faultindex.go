package recipes

import (
	"fmt"
	"math/big"
	"slices"
)

// One plan asks about thousands of combinations of a release, a toolkit and a machine, and a site's table may have thousands of
// rows. So each part of a question is put to the rows only once, and the answers are sets, with one bit for each row.

// rowsThat returns the rows of faults.tsv for which a test holds. The question must tell that test from every other.
func (c Catalog) rowsThat(question string, holds func(*faultRow) bool) *big.Int {
	t := c.tables()
	return t.faultSets.Get(question, func() *big.Int {
		rows := new(big.Int)
		for i := range slices.Backward(t.faults) { // so that the set grows only once
			if holds(&t.faults[i]) {
				rows.SetBit(rows, i, 1)
			}
		}
		return rows
	})
}

// applying returns the rows whose conditions all hold.
func (c Catalog) applying(r Release, s Setup) *big.Int {
	isOlder := r.Version.Known() && r.Version.Less(s.TorchNCCL)
	ofRelease := c.rowsThat("release "+r.Version.String(), func(f *faultRow) bool { return f.nccl.Allows(r.Version) })
	ofBuild := c.rowsThat(fmt.Sprintln("build", s.CUDA, s.GCC, s.Make, s.Undeclared, s.Commits), func(f *faultRow) bool { return f.appliesToBuild(s) })
	ofMachine := c.rowsThat(fmt.Sprintln("machine", s.Targets, s.Driver, s.TorchNCCL, s.VirtualGPU, s.CPU, s.RDMA, s.PoolFallback, isOlder),
		func(f *faultRow) bool { return f.appliesToMachine(s, isOlder) })
	rows := new(big.Int).And(ofRelease, ofBuild)
	return rows.And(rows, ofMachine)
}

// first returns the first fault that applies, and for which a test holds.
func (c Catalog) first(r Release, s Setup, question string, holds func(*faultRow) bool) (Fault, bool) {
	rows := c.applying(r, s)
	if rows.And(rows, c.rowsThat(question, holds)).Sign() == 0 {
		return Fault{}, false
	}
	return c.tables().faults[rows.TrailingZeroBits()].Fault, true
}
