package gencode

import (
	"slices"
	"strings"
)

// CMake returns the list as CUDAARCHS and CMAKE_CUDA_ARCHITECTURES take it, such as "70-real;70-virtual".
// CMake cannot say that machine code is compiled from another architecture's PTX.
func (l List) CMake() string {
	var names []string
	for _, c := range l.Sorted() {
		kind := "-real"
		if c.PTX {
			kind = "-virtual"
		}
		names = append(names, c.Arch.String()+kind)
	}
	return strings.Join(slices.Compact(names), ";")
}
