package recipes

import (
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
)

// targetsRow is the default value of NVCC_GENCODE in some releases, for some toolkits.
type targetsRow struct {
	nccl, cuda dotted.Constraint
	targets    gencode.List
}

func (t *tables) addTargets(r *row) {
	asked, err := gencode.Parse(r.text("targets"), gencode.Usual)
	if err != nil || len(asked.Codes) == 0 {
		r.reject("targets", `a list such as "7.0 8.0 9.0+PTX"`)
	}
	t.targets = append(t.targets, targetsRow{r.constraint("nccl", 3), r.constraint("cuda", 2), asked.Codes})
}

// DefaultTargets returns the GPU code that a release's makefiles compile with a toolkit, unless they are told otherwise. A release
// whose version is not known is taken for the default one.
func (c Catalog) DefaultTargets(nccl, cuda Version) gencode.List {
	if !nccl.Known() {
		nccl = c.Default(cuda).Version
	}
	for _, row := range slices.Backward(c.tables().targets) {
		if row.nccl.Allows(nccl) && row.cuda.Allows(cuda.Series()) {
			return slices.Clone(row.targets)
		}
	}
	return nil
}
