package resolve

import (
	"fmt"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Need is a fact that the planner lacks. It is one of the types below.
type Need interface{ isNeed() }

// NeedToolkits asks which toolkits are installed, and which can be downloaded.
type NeedToolkits struct{}

// NeedRuntime asks for a toolkit's runtime, and for the compilers that might serve it.
type NeedRuntime struct {
	Toolkit toolchain.Toolkit
	Others  []toolchain.Toolkit // whose folders may hold its runtime
}

// NeedCompiler asks what a compiler is.
type NeedCompiler struct{ Path string }

// NeedProbe asks for a toolchain's hashes, and whether it compiles and links a small library.
type NeedProbe struct {
	Toolkit  toolchain.Toolkit
	Runtime  toolchain.Runtime
	Compiler toolchain.Compiler
	Target   gencode.Code
	Standard string
}

// NeedSource asks for NCCL's source.
type NeedSource struct {
	Location source.Location
	Release  recipes.Release
}

// NeedDownload asks for a toolkit or a compiler to be downloaded.
type NeedDownload struct{ Download toolchain.Download }

func (NeedToolkits) isNeed() {}
func (NeedRuntime) isNeed()  {}
func (NeedCompiler) isNeed() {}
func (NeedProbe) isNeed()    {}
func (NeedSource) isNeed()   {}
func (NeedDownload) isNeed() {}

type probeID struct {
	nvcc, compiler, standard string
	target                   gencode.Code
}

func (n NeedProbe) id() probeID {
	return probeID{n.Toolkit.NVCC, n.Compiler.Path, n.Standard, n.Target}
}

// missing carries a need up to Resolve, by the same way as an error.
type missing struct{ need Need }

func (m missing) Error() string { return fmt.Sprintf("the planner lacks a fact: %T", m.need) }

// lookUp returns a fact, or else the need for it.
func lookUp[K comparable, V any](known map[K]V, key K, need Need) (V, error) {
	value, found := known[key]
	if !found {
		return value, missing{need}
	}
	return value, nil
}
