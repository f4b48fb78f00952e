package recipes

import (
	"fmt"
	"slices"

	"ncclbuild/gencode"
)

// Library is what is known of an NCCL library, whether it exists or is only planned. Unknown fields break no rule.
type Library struct {
	Version      Version
	CUDA         Version
	Code         gencode.List
	PoolFallback bool
}

// Host is where a library is to run.
type Host struct {
	GPUs   []gencode.Capability
	Driver Version
	// Headers is the release that the environment's torch was compiled with.
	Headers Version
}

// ProblemKind is a sort of problem.
type ProblemKind int

// The sorts of problem.
const (
	NoCode       ProblemKind = iota // the library has nothing that a GPU can run
	DriverTooOld                    // for the CUDA that built the library
	BrokenOnGPU                     // it loads, and is known to fail or to give wrong results on a GPU
	OlderThanTorch
)

// Problem is one reason why a library cannot serve a host.
type Problem struct {
	Kind ProblemKind
	GPU  gencode.Capability // zero if the problem is not one of a GPU
	What string
}

// Problems applies the rules on which the commands plan, releases, install, cluster and doctor all agree.
func (c Catalog) Problems(l Library, h Host) (problems []Problem) {
	for _, gpu := range h.GPUs {
		problems = append(problems, c.problemsOnGPU(l, gpu, h.Driver)...)
	}
	if cuda := c.AboutCUDA(l.CUDA); l.CUDA.Known() && !cuda.RunsOn(h.Driver) {
		what := fmt.Sprintf("it is built with CUDA %s, which needs driver %s or later, and the driver is %s", l.CUDA, cuda.DriverToRun, h.Driver)
		problems = append(problems, Problem{Kind: DriverTooOld, What: what})
	}
	for _, f := range c.faultRows(Release{Version: l.Version}, Setup{Headers: h.Headers}) {
		if f.Effect == Avoid && !f.headers.Empty() {
			problems = append(problems, Problem{Kind: OlderThanTorch, What: fmt.Sprintf("%s (torch was compiled with NCCL %s)", f.What, h.Headers)})
		}
	}
	return problems
}

func (c Catalog) problemsOnGPU(l Library, gpu gencode.Capability, driver Version) (problems []Problem) {
	used := gencode.Machine(gencode.Arch{Capability: gpu})
	if len(l.Code) > 0 {
		code, err := c.codeFor(l, gpu, driver)
		if err != nil {
			return []Problem{{NoCode, gpu, err.Error()}}
		}
		used.From = code.From
	}
	setup := Setup{CUDA: l.CUDA, Targets: gencode.List{used}, PoolFallback: l.PoolFallback}
	for _, f := range c.faultRows(Release{Version: l.Version}, setup) {
		if f.Effect == Avoid && f.dependsOnGPU() {
			problems = append(problems, Problem{BrokenOnGPU, gpu, f.What})
		}
	}
	return problems
}

// codeFor returns the code that the driver would take for a GPU: the newest machine code, or else the newest PTX.
func (c Catalog) codeFor(l Library, gpu gencode.Capability, driver Version) (gencode.Code, error) {
	support := l.Code.Serves(gpu)
	forPTX := c.AboutCUDA(l.CUDA).DriverForPTX
	switch {
	case support == gencode.NoCode:
		return gencode.Code{}, fmt.Errorf("it has %s", l.Code.Names())
	case support == gencode.OnlyPTX && driver.Known() && l.CUDA.Known() && driver.Less(forPTX):
		return gencode.Code{}, fmt.Errorf("it has %s, and its PTX needs driver %s", l.Code.Names(), forPTX)
	}
	usable := slices.DeleteFunc(l.Code.Sorted(), func(code gencode.Code) bool {
		return !code.RunsOn(gpu) || code.PTX && support == gencode.MachineCode
	})
	return usable[len(usable)-1], nil
}

func (p Problem) String() string {
	switch p.Kind {
	case NoCode:
		return fmt.Sprintf("it has no code for capability %s (%s)", p.GPU, p.What)
	case BrokenOnGPU:
		return fmt.Sprintf("it does not work on capability %s: %s", p.GPU, p.What)
	}
	return p.What
}
