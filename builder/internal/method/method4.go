package method

import (
	"ncclbuild/builder/internal/batch"
	"ncclbuild/internal/base/dotted"
)

// lastForMethod3 is the newest release for which methods 3 and 4 make the same batches.
var lastForMethod3 = dotted.Find("2.30.4")

// method4 is method 3 with one correction. A kernel in which only one statement is for sm_90 still has code on older
// GPUs, so its file is not batched with the empty ones.
func method4() Method {
	m := method3()
	m.Number = 4
	m.group = func(w *Workspace) (batch.Result, error) { return w.pruneOrBatch(batch.AroundTheWork) }
	return m
}
