package method

import "ncclbuild/builder/internal/batch"

// method4 is method 3 with two corrections to its batches, without which some machine code differs from plain make's.
// A kernel in which only one statement is for sm_90 still has code on older GPUs, so its file is not batched with the
// empty ones. And files share a batch only if their functions are for the same algorithms and protocols.
func method4() Method {
	m := method3()
	m.Number = 4
	m.group = func(w *Workspace) (batch.Result, error) { return w.pruneOrBatch(batch.Strict) }
	return m
}
