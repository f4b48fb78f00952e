package recipes

import (
	"fmt"
	"testing"
	"testing/fstest"

	"ncclbuild/gencode"
)

// BenchmarkLargestCatalog loads tables that are as large as the limits allow, and asks about every release with every toolkit.
// It should take under a second.
func BenchmarkLargestCatalog(b *testing.B) {
	faults := []byte("nccl\tsm\teffect\twhat\n")
	for i := 0; len(faults) < maxTable-100; i++ {
		faults = fmt.Appendf(faults, ">= 2.%d.%d\t= 7.0\tnote\t%d\n", i%30, i, i)
	}
	for b.Loop() {
		catalog, err := Load(fstest.MapFS{"faults.tsv": {Data: faults}})
		if err != nil {
			b.Fatal(err)
		}
		for _, release := range catalog.Releases() {
			setup := Setup{Targets: gencode.ForGPUs(70)}
			for _, cuda := range catalog.CUDAs() {
				setup.CUDA = cuda.Version
				catalog.RuleOut(release, setup, Requirements{})
			}
			catalog.Faults(release, setup)
		}
	}
}
